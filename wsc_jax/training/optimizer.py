"""The optimizer and its learning-rate schedule."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util

from wsc_jax.errors import UserError, check_choice
from wsc_jax.methods.base import Task
from wsc_jax.methods.stages import Stage, lengths
from wsc_jax.section import Count, Section, Share


class OptimizerSpec(Section, name="optimizer"):
    name: str = "sgd"
    learning_rate: float = 0.02
    # If set, the learning rate is for this batch size, and scales with the rows of an update.
    reference_batch_size: int = 0
    momentum: Share = 0.9
    nesterov: bool = False
    weight_decay: float = 0.0  # added to the gradient; "adamw" takes it from the weights directly
    decay_biases: bool = False  # whether biases and normalisation scales decay too
    schedule: str = "cosine"
    final_ratio: Share = 0.01  # where a cosine ends, as a share of the learning rate
    # shares of the epochs at which "steps" divides the rate by 10
    drops: Annotated[tuple[float, ...], 0, 1] = ()
    warmup_epochs: float = 0.0
    clip_norm: float = 0.0  # the gradient's greatest length; 0 is no limit
    accumulate: Count = 1  # steps whose mean gradient makes one update
    # the share of the weights' moving average that a step keeps; 0 is none
    average: Annotated[float, 0, 0.99999] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("optimizer.name", self.name, ("sgd", "adam", "adamw"))
        schedules = ("cosine", "cosine_by_epoch", "steps", "constant")
        check_choice("optimizer.schedule", self.schedule, schedules)

    def base_rate(self, batch_size: int) -> float:
        rows = batch_size * self.accumulate
        return self.learning_rate * rows / (self.reference_batch_size or rows)


def learning_rate_schedule(spec: OptimizerSpec, task: Task) -> optax.Schedule:
    if spec.accumulate > task.total_steps:
        raise UserError(
            f"optimizer.accumulate is {spec.accumulate}, but the run has only {task.total_steps} "
            "steps, so it would never update. Lower it."
        )
    base = spec.base_rate(task.batch_size)
    per_epoch = task.steps_per_epoch
    cosine = optax.cosine_decay_schedule(base, task.total_steps, spec.final_ratio)
    drops = collections.Counter(round(share * task.epochs) * per_epoch for share in spec.drops)
    decay = {
        "cosine": cosine,
        "cosine_by_epoch": lambda step: cosine(step - step % per_epoch),
        "steps": optax.piecewise_constant_schedule(base, {at: 0.1**n for at, n in drops.items()}),
        "constant": optax.constant_schedule(base),
    }[spec.schedule]
    warmup_steps = max(spec.warmup_epochs * per_epoch, 1)
    return lambda step: decay(step) * jnp.minimum((step + 1) / warmup_steps, 1.0)


def staged_schedule(spec: OptimizerSpec, task: Task, stages: Sequence[Stage]) -> optax.Schedule:
    """The schedule, begun anew at each restart, with each stage's own changes to the rate."""
    per_epoch = task.steps_per_epoch
    fresh = [stage for stage in stages if stage.restarts or not stage.start]
    parts = [dataclasses.replace(task, epochs=count) for count in lengths(fresh, task.epochs)]
    scheduled = optax.join_schedules(
        [learning_rate_schedule(spec, part) for part in parts],
        [stage.start * per_epoch for stage in fresh[1:]],
    )

    def rate(step: Any) -> Any:
        usual = chosen = scheduled(step)
        for stage in stages:
            own = spec.base_rate(task.batch_size) if stage.constant_rate else usual
            own = own * stage.rate_factor(step) if stage.rate_factor else own
            chosen = jnp.where(step >= stage.start * per_epoch, own, chosen)
        return chosen

    return rate


def make_optimizer(
    spec: OptimizerSpec, schedule: optax.Schedule, plain_rates: Mapping[str, float]
) -> optax.GradientTransformation:
    """`spec`'s optimizer, but plain SGD for whatever lies under a name in `plain_rates`."""

    def decays(params: Any) -> Any:
        return jax.tree.map(lambda leaf: spec.decay_biases or leaf.ndim > 1, params)

    def group(path: tuple[Any, ...], _: Any) -> str:
        return next((name for name in path if name in plain_rates), "main")

    def rate(updates: Any) -> Any:
        return schedule(updates * spec.accumulate)

    # The shape of these chains is that of the state in stored checkpoints.
    if spec.name == "adamw":
        main = optax.adamw(
            rate, spec.momentum, weight_decay=spec.weight_decay, mask=decays, nesterov=spec.nesterov
        )
    else:
        descend: Any = optax.sgd if spec.name == "sgd" else optax.adam
        main = optax.chain(
            optax.add_decayed_weights(spec.weight_decay, decays),
            descend(rate, spec.momentum, nesterov=spec.nesterov),
        )
    if spec.clip_norm:
        main = optax.chain(optax.clip_by_global_norm(spec.clip_norm), main)
    plain = {name: optax.sgd(plain_rate) for name, plain_rate in plain_rates.items()}
    whole = optax.partition(
        {"main": main, **plain}, lambda params: traverse_util.path_aware_map(group, params)
    )
    if spec.accumulate == 1:
        return whole
    return optax.MultiSteps(whole, spec.accumulate).gradient_transformation()
