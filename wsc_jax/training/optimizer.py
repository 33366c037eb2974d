"""The optimizer and its learning-rate schedule."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from wsc_jax.errors import check_choice, check_range
from wsc_jax.methods.base import Task


@dataclasses.dataclass(frozen=True)
class OptimizerSpec:
    """The config section `optimizer`."""

    name: str = "sgd"
    learning_rate: float = 0.02
    # If set, the learning rate is for this batch size, and scales in proportion to `batch_size`.
    reference_batch_size: int = 0
    momentum: float = 0.9
    weight_decay: float = 0.0  # added to the gradient
    decay_biases: bool = False  # whether biases and normalisation scales decay too
    schedule: str = "cosine"
    final_ratio: float = 0.01  # where a cosine ends, as a share of the learning rate
    drops: tuple[float, ...] = ()  # shares of the epochs at which "steps" divides the rate by 10
    warmup_epochs: float = 0.0

    def __post_init__(self) -> None:
        check_choice("optimizer.name", self.name, ("sgd", "adam"))
        schedules = ("cosine", "cosine_by_epoch", "steps", "constant")
        check_choice("optimizer.schedule", self.schedule, schedules)
        for name in ("learning_rate", "reference_batch_size", "weight_decay", "warmup_epochs"):
            check_range(f"optimizer.{name}", getattr(self, name), 0)
        for name in ("momentum", "final_ratio"):
            check_range(f"optimizer.{name}", getattr(self, name), 0, 1)
        for drop in self.drops:
            check_range("Each of optimizer.drops", drop, 0, 1)

    def base_rate(self, batch_size: int) -> float:
        return self.learning_rate * batch_size / (self.reference_batch_size or batch_size)


def learning_rate_schedule(spec: OptimizerSpec, task: Task) -> optax.Schedule:
    base = spec.base_rate(task.batch_size)
    per_epoch = task.steps_per_epoch
    cosine = optax.cosine_decay_schedule(base, task.total_steps, spec.final_ratio)
    drops = [round(share * task.epochs) * per_epoch for share in spec.drops]
    decay = {
        "cosine": cosine,
        "cosine_by_epoch": lambda step: cosine(step - step % per_epoch),
        "steps": lambda step: base * 0.1 ** sum(jnp.asarray(step >= at, float) for at in drops),
        "constant": lambda step: base,
    }[spec.schedule]
    warmup_steps = max(spec.warmup_epochs * per_epoch, 1)
    return lambda step: decay(step) * jnp.minimum((step + 1) / warmup_steps, 1.0)


def make_optimizer(
    spec: OptimizerSpec, schedule: optax.Schedule, plain_rates: Mapping[str, float]
) -> optax.GradientTransformation:
    """`spec`'s optimizer, but plain SGD for whatever lies under a name in `plain_rates`."""

    def decays(params: Any) -> Any:
        return jax.tree.map(lambda leaf: spec.decay_biases or leaf.ndim > 1, params)

    def group(path: tuple[Any, ...], _: Any) -> str:
        return next((name for name in path if name in plain_rates), "main")

    main = optax.chain(
        optax.add_decayed_weights(spec.weight_decay, decays),
        optax.sgd(schedule, spec.momentum)
        if spec.name == "sgd"
        else optax.adam(schedule, spec.momentum),
    )
    plain = {name: optax.sgd(rate) for name, rate in plain_rates.items()}
    return optax.partition(
        {"main": main, **plain}, lambda params: traverse_util.path_aware_map(group, params)
    )
