"""The contract between a feed and the training loop, and which rows make each batch.

The rows depend on the seed and the step, never on the hosts.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from wsc_jax.data.feeds.placement import Placement
from wsc_jax.images.rows import Rows
from wsc_jax.labels import WeakLabels

# (state, batch) -> (state, outputs). A batch has "inputs", "candidates", "labeled" and "index",
# and "neighbours" if the feed was given them.
Step = Callable[[Any, Mapping[str, Array]], tuple[Any, Any]]
# (state, steps done, steps to take) -> (state, outputs). The steps lie within one epoch. The
# outputs may have a leading axis, whose first entries are theirs.
Advance = Callable[[Any, int, int], tuple[Any, Any]]
# Gives each example's weight in the second batches of the epoch that has begun.
Weights = Callable[[], np.ndarray]


class Feed(abc.ABC):
    """Examples and their weak labels, in batches on the devices. All feeds give the same ones."""

    most_steps = 1  # in one dispatch; `compile` sets it

    def __init__(
        self,
        inputs: Rows,
        labels: WeakLabels,
        batch_size: int,
        seed: int = 0,
        devices: Sequence[Any] | None = None,
        neighbours: Rows | None = None,
    ) -> None:
        self.inputs, self.batch_size, self.seed = inputs, batch_size, seed
        self.columns: dict[str, Rows] = {"inputs": inputs, **labels._asdict()}
        if neighbours is not None:
            self.columns["neighbours"] = neighbours
        self.placement = Placement(devices or jax.devices(), batch_size)
        self.share = Share(jax.process_index(), jax.process_count())
        self.steps_per_epoch = inputs.shape[0] // batch_size
        self.seconds_waited = 0.0  # for training batches to be read

    def rows(self, epoch: int, weights: Weights | None = None) -> np.ndarray:
        """An epoch's batches. A drawn one alternates with each, so that both split alike."""
        rows = order(self.seed, epoch, self.inputs.shape[0], self.batch_size)
        if weights is None:
            return rows
        drawn = draw(self.seed, epoch, weights(), rows.shape)
        return np.stack([rows, drawn], axis=2).reshape(len(rows), -1)

    def batch_shapes(self, weights: Weights | None = None) -> dict[str, jax.ShapeDtypeStruct]:
        size = self.batch_size * (2 if weights else 1)
        shapes = {
            name: jax.ShapeDtypeStruct((size, *column.shape[1:]), column.dtype)
            for name, column in self.columns.items()
        }
        return {**shapes, "index": jax.ShapeDtypeStruct((size,), np.int32)}

    def in_order(self, inputs: Rows) -> Iterator[Array]:
        """Every row of `inputs`, for evaluation. The last row fills the last batch."""
        rows = self.share.of(every_row(inputs.shape[0], self.batch_size))
        return self.placement.prefetch(self.read(inputs, rows))

    @staticmethod
    def read(inputs: Rows, batches: np.ndarray) -> Iterator[np.ndarray]:
        """`inputs` at each batch of rows, on the host."""
        return (inputs[rows] for rows in batches)

    @abc.abstractmethod
    def compile(
        self, step: Step, state: Any, start: int, stop: int, weights: Weights | None = None
    ) -> Advance:
        """Compiles `step` for `state`, to take the steps from `start` to `stop` in order.

        With `weights`, nothing of an epoch is read before its first step is asked for.
        """


def order(seed: int, epoch: int, count: int, batch_size: int) -> np.ndarray:
    """An epoch's rows, `int32[steps, batch_size]`. Those that fill no batch are dropped."""
    shuffled = np.random.default_rng([seed, epoch]).permutation(count).astype(np.int32)
    return shuffled[: count - count % batch_size].reshape(-1, batch_size)


def draw(seed: int, epoch: int, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Rows in proportion to their `weights`, shuffled; or to equal weights, if all are zero.

    Each row comes as often as its share calls for, rounded up or down.
    """
    rng, size = np.random.default_rng([seed, epoch, 1]), math.prod(shape)
    rows = rng.permutation(np.flatnonzero(weights) if weights.any() else len(weights))
    ends = np.cumsum(weights[rows] if weights.any() else np.ones(len(rows)), dtype=np.float64)
    marks = (np.arange(size) + rng.random()) * (ends[-1] / size)
    drawn = rows[np.searchsorted(ends[:-1], marks, side="right")]
    return rng.permutation(drawn).astype(np.int32).reshape(shape)


def every_row(count: int, batch_size: int) -> np.ndarray:
    """All rows in order, `int32[batches, batch_size]`. The last is repeated to fill its batch."""
    padded = np.arange(count + -count % batch_size, dtype=np.int32)
    return np.minimum(padded, count - 1).reshape(-1, batch_size)


@dataclasses.dataclass(frozen=True)
class Share:
    """The part of each global batch that one host reads."""

    host: int = 0
    hosts: int = 1

    def of(self, batches: np.ndarray) -> np.ndarray:
        return np.split(batches, self.hosts, axis=1)[self.host]
