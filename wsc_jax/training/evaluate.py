"""Predictions for every example of a split, and what is measured from them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from wsc_jax.labels import WeakLabels
from wsc_jax.training.sharding import Layout
from wsc_jax.training.step import Learner

logger = logging.getLogger(__name__)


class Examples(NamedTuple):
    """Rows in order, whose last batch is padded, with the labels to score them against."""

    batches: Callable[[], Iterator[Mapping[str, np.ndarray]]]
    labels: WeakLabels


class Evaluator:
    def __init__(self, learner: Learner, layout: Layout) -> None:
        self.layout = layout
        self.predict = jax.jit(learner.predict, out_shardings=layout.replicated)

    def probabilities(self, variables: Mapping[str, Any], examples: Examples) -> np.ndarray:
        return self._collect(variables, examples, output=0)

    def features(self, variables: Mapping[str, Any], examples: Examples) -> np.ndarray:
        return self._collect(variables, examples, output=1)

    def _collect(self, variables: Mapping[str, Any], examples: Examples, output: int) -> np.ndarray:
        inputs = self.layout.prefetch(batch["inputs"] for batch in examples.batches())
        parts = [self.predict(variables, batch)[output] for batch in inputs]
        return np.concatenate(jax.device_get(parts))[: len(examples.labels.labeled)]


def vanished_classes(predicted: np.ndarray, class_shares: np.ndarray) -> list[int]:
    """Classes never predicted, though their share of the labels calls for five rows or more."""
    counts = np.bincount(predicted, minlength=len(class_shares))
    return np.flatnonzero((counts == 0) & (class_shares * len(predicted) >= 5)).tolist()


def warn_of_vanished(names: Sequence[str], epoch: float) -> None:
    listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
    logger.warning(
        f"At epoch {epoch:.0f}, these classes have vanished from the predictions: {listed}. If "
        "that lasts with WSC, raise wsc.weights.balance or set wsc.ramps.consistency=(0,1)."
    )
