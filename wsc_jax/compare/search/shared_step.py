"""One compiled train step for trials that differ only in their rates and weights.

A config's numbers are constants of the program, so each trial would compile its own, which for a
small network takes longer than training it. Here they come with the batch instead, and the
compilation cache finds the same program every time.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from wsc_jax.config.settings import Settings, flatten
from wsc_jax.data.feeds import Feed
from wsc_jax.experiment.learner import build_learner, learner_and_feed
from wsc_jax.experiment.training_data import Facts, Prepared
from wsc_jax.training.step import Learner, Metrics, RawBatch, TrainState

COLUMN = "searched"


def sharing_learner_and_feed(
    settings: Settings, prepared: Prepared, keys: Sequence[str]
) -> tuple[Learner, Feed]:
    """As `learner_and_feed`, with the numbers under `keys` as arguments of the step."""
    learner, feed = learner_and_feed(settings, prepared)
    own = flatten(settings.to_dict())
    values = {key: own[key] for key in keys if own[key]}  # A weight of 0 leaves its term out.
    if not values:
        return learner, feed
    row = np.array(list(values.values()), np.float32)
    feed.columns[COLUMN] = np.broadcast_to(row, (len(prepared.train), len(row)))
    fields = {field.name: getattr(learner, field.name) for field in dataclasses.fields(learner)}
    return _Sharing(**fields, settings=settings, facts=prepared.facts, values=values), feed


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class _Sharing(Learner):
    settings: Settings
    facts: Facts
    values: dict[str, float]

    def train_step(self, state: TrainState, raw: RawBatch) -> tuple[TrainState, Metrics]:
        settings = self.settings
        for (key, value), traced in zip(self.values.items(), raw[COLUMN][0], strict=True):
            section, *rest = key.split(".")
            path = ["options" if section == settings.method else section, *rest]
            settings = _replaced(settings, path, _Argument(value, traced))
        try:
            learner = build_learner(settings, self.facts, jax.default_backend())
            own: Any = state.replace(apply_fn=learner.method.apply, tx=learner.optimizer)
            own, metrics = dataclasses.replace(learner, epoch=self.epoch).train_step(own, raw)
        except TypeError:  # Python needs a product of one of them, say to count epochs.
            return super().train_step(state, raw)
        return own.replace(apply_fn=state.apply_fn, tx=state.tx), metrics


class _Argument(float):
    """A number whose products are traced. Any other use is as right, but makes it a constant."""

    traced: Array

    def __new__(cls, value: float, traced: Array) -> "_Argument":
        number = super().__new__(cls, value)
        number.traced = traced
        return number

    def __mul__(self, other: Any) -> Any:
        return self.traced * other

    __rmul__ = __mul__

    def __rsub__(self, other: Any) -> Any:
        return other - self.traced


def _replaced(section: Any, path: Sequence[str], value: float) -> Any:
    name, *rest = path
    changed = _replaced(getattr(section, name), rest, value) if rest else value
    return dataclasses.replace(section, **{name: changed})
