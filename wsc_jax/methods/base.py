"""The contract between a method and the trainer."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from wsc_jax.labels import LabelKind
from wsc_jax.methods.space import Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.transition import transition_matrix

NOISY_KINDS = frozenset({LabelKind.EXACT, LabelKind.NOISY})
PARTIAL_KINDS = frozenset({LabelKind.EXACT, LabelKind.PARTIAL, LabelKind.NOISY_PARTIAL})


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """What a method may know of a run before it sees a batch."""

    kind: LabelKind
    num_classes: int
    num_examples: int
    batch_size: int
    epochs: int
    class_shares: np.ndarray  # [C], of the weak labels
    mean_candidates: float
    # [C, C]: how often class j is a candidate of an example of true class i. Only simulations know
    # it, and it is only for methods whose papers take the noise process as known.
    candidate_rates: np.ndarray | None = None

    @property
    def steps_per_epoch(self) -> int:
        return self.num_examples // self.batch_size

    @property
    def total_steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def epoch_at(self, share: float) -> int:
        """The epoch that follows a `share` of the run. Any share above 0 gets one epoch."""
        return max(round(share * self.epochs), int(share > 0))


class Batch(NamedTuple):
    """One global batch. It never holds true labels."""

    views: Mapping[str, Array]  # those that the method declares, each [N, ...]
    candidates: Array  # bool[N, C]; every class on an unlabeled row
    labeled: Array  # bool[N]
    # int32[N], each example's fixed row in the per-example tables
    index: Array  # type: ignore[assignment]


class Objective(NamedTuple):
    """A method's answer to a batch. The trainer minimises the sum of `terms`."""

    terms: Mapping[str, Array]  # weighted scalars
    estimate: Array  # [N, C], the method's belief about each row's class
    metrics: Mapping[str, Array] = MappingProxyType({})  # scalars that are only logged


@dataclasses.dataclass(frozen=True)
class NoOptions:
    """The options of a method that has none."""


class Method(nn.Module):
    """A way to train a network from weak labels: `(batch, step) -> Objective`.

    State other than parameters lives in the `memory` collection, and randomness comes from
    `self.make_rng("method")`. A subclass with its own `setup` calls this one first.
    """

    make_network: Callable[[], Any]
    task: Task
    options: Any

    # A frozen dataclass, which becomes the config section named after the method.
    Options: ClassVar[type] = NoOptions
    accepts: ClassVar[frozenset[LabelKind]] = frozenset(LabelKind)
    # Any of "plain", "weak", "weak2", "strong1" and "strong2".
    views: ClassVar[tuple[str, ...]] = ("weak",)
    # The options that `wsc tune` searches, besides the optimizer's rate and decay.
    space: ClassVar[Space] = MappingProxyType({})

    def setup(self) -> None:
        self.network = self.make_network()

    def __call__(self, batch: Batch, step: Array) -> Objective:
        raise NotImplementedError

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """Logits and features of inputs that are not augmented."""
        return self.network(inputs, train=False)

    def end_epoch(self, step: Array) -> None:
        """May update `memory` after an epoch; `step` is the number of steps done."""

    def survey(self, inputs: Array) -> Any:
        """What `begin_epoch` is to know of some rows: any tree of arrays `[N, ...]`."""
        return self.predict(inputs)

    def begin_epoch(self, step: Array, survey: Survey) -> Array | None:
        """May update `memory` before an epoch of a stage that has a survey or a second batch.

        Returns each example's weight in the draw of that batch, if there is one.
        """
        return None

    def stage_objective(self, stage: Stage, batch: Batch, step: Array, *drawn: Batch) -> Objective:
        return getattr(self, stage.objective)(batch, step, *drawn)

    @nn.nowrap
    def plan_stages(self) -> Sequence[Stage]:
        """The stages of the run, in order."""
        return (Stage(),)

    @nn.nowrap
    def own_views(self, side: int) -> Mapping[str, Mapping[str, Any]]:
        """By view, the `augment` keys in which the method's own differs, at `side` pixels."""
        return {}

    @nn.nowrap
    def view_names(self) -> tuple[str, ...]:
        """`views`, unless the options decide them."""
        return self.views

    @nn.nowrap
    def plain_sgd_rates(self, base_rate: float) -> Mapping[str, float]:
        """Parameters or submodules, by name, that take plain SGD at a constant rate."""
        return {}

    @nn.nowrap
    def learned_transition(self, variables: Mapping[str, Any]) -> Array | None:
        """The `T[true, observed]` in trained variables, if the method learns one."""
        for path, weights in traverse_util.flatten_dict(variables["params"]).items():
            if path[-1] == "transition":
                return transition_matrix(weights)
        return None

    @nn.nowrap
    def progress(self, step: Array) -> Array:
        """`epoch / epochs`, which starts at 0 and rises once an epoch."""
        return (step // self.task.steps_per_epoch) / self.task.epochs


def run_views(network: Any, batch: Batch, names: Sequence[str]) -> tuple[Array, Array]:
    """Logits `[V, N, C]` and features `[V, N, F]` of V views, which share one batch norm."""
    outputs = network(interleaved(batch, names), train=True)
    rows = len(batch.index)
    return jax.tree.map(lambda x: x.reshape(rows, len(names), -1).swapaxes(0, 1), outputs)


def interleaved(batch: Batch, names: Sequence[str]) -> Array:
    """Each row's views in turn. Concatenating the views would move rows between devices."""
    stacked = jnp.stack([batch.views[name] for name in names], axis=1)
    return stacked.reshape(-1, *stacked.shape[2:])


def summed(terms: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """The terms of several networks or views, added name by name."""
    return jax.tree.map(lambda *each: sum(each), *terms)


def ramp(progress: Array, span: tuple[float, float]) -> Array:
    """0 until `span[0]`, 1 from `span[1]`, and linear between them."""
    start, end = span
    if start == end:
        return jnp.where(progress >= start, 1.0, 0.0)
    return jnp.clip((progress - start) / (end - start), 0.0, 1.0)
