"""What a run believes about each image's label, and what follows from it."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.labels import WeakLabels


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """The inputs of an audit. Row `i` of every array describes `files[i]`."""

    root: Path  # the image folder
    files: Sequence[str]  # the images that were read, relative to `root`
    class_names: Sequence[str]
    labels: WeakLabels  # as given; the union where annotators differ
    posterior: np.ndarray  # float[N, C]: belief about the true class, given image and label
    score: np.ndarray  # float[N]: probability that no candidate is right; 0 if unlabeled
    history: Sequence[Mapping[str, Any]] = ()  # the records of metrics.jsonl
    unreadable: Mapping[str, str] = dataclasses.field(default_factory=dict)  # file -> cause

    def __post_init__(self) -> None:
        rows, classes = len(self.files), len(self.class_names)
        for name, array, shape in [
            ("labels.candidates", self.labels.candidates, (rows, classes)),
            ("labels.labeled", self.labels.labeled, (rows,)),
            ("posterior", self.posterior, (rows, classes)),
            ("score", self.score, (rows,)),
        ]:
            if array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}, but must have {shape}.")
            if not np.isfinite(array).all():
                raise ValueError(f"{name} holds values that are not finite.")

    @functools.cached_property
    def suggested(self) -> np.ndarray:
        return self.posterior.argmax(axis=1)

    @functools.cached_property
    def confidence(self) -> np.ndarray:
        """The belief in the suggested class."""
        return self.posterior.max(axis=1)

    @functools.cached_property
    def ambiguous(self) -> np.ndarray:
        """Whether a row is labeled with several classes."""
        return self.labels.labeled & (self.labels.candidates.sum(axis=1) > 1)

    @functools.cached_property
    def disputed(self) -> np.ndarray:
        """Whether the suggestion lies outside a row's label."""
        return ~self.labels.candidates[np.arange(len(self.files)), self.suggested]

    @functools.cached_property
    def flagged(self) -> np.ndarray:
        """Whether a row's label is disputed, or more likely wrong than right."""
        return self.disputed | (self.score >= 0.5)

    @functools.cached_property
    def ranking(self) -> np.ndarray:
        """Every row, most suspect first. Among equals, the least confident comes first."""
        return np.lexsort((self.confidence, -self.score))

    @property
    def error_rate(self) -> float:
        """The expected share of the given labels that are wrong."""
        scores = self.score[self.labels.labeled]
        return float(scores.mean(dtype=np.float64)) if len(scores) else 0.0

    @functools.cached_property
    def confusion(self) -> np.ndarray:
        """Expected counts of labeled images, `float[given class, true class]`.

        A label of several classes counts on the diagonal as far as it holds the true class.
        The rest of it is split evenly among its classes.
        """
        sets = self.labels.candidates[self.labels.labeled]
        belief = self.posterior[self.labels.labeled]
        shares = sets / sets.sum(axis=1, keepdims=True, dtype=np.float32)
        return shares.T @ (belief * ~sets) + np.diag((belief * sets).sum(axis=0, dtype=np.float64))

    def given(self, row: int) -> list[str]:
        """The classes in a row's label; none if it is blank."""
        if not self.labels.labeled[row]:
            return []
        return [self.class_names[int(c)] for c in np.flatnonzero(self.labels.candidates[row])]

    def reason(self, row: int) -> str:
        """Why a row got its suggestion, in a few words."""
        best = f"{self.class_names[self.suggested[row]]} ({percent(self.confidence[row])})"
        if not self.labels.labeled[row]:
            return f"no label; looks like {best}"
        if self.disputed[row]:
            which = "none of the given classes fits" if self.ambiguous[row] else "label disputed"
            return f"{which}; looks like {best}"
        if self.flagged[row]:
            return f"label doubtful, but no other class fits better than {best}"
        if self.ambiguous[row]:
            return f"several classes given; most likely {best}"
        return "label agrees with the image"


def percent(probability: float) -> str:
    """A whole percentage that never rounds an estimate up to certainty or down to nothing."""
    if probability >= 0.995:
        return ">99%"
    return "<1%" if probability <= 0.005 else f"{probability:.0%}"
