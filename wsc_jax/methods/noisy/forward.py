"""Forward loss correction."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from wsc_jax import similarity
from wsc_jax.errors import UserError, check_choice
from wsc_jax.losses.noisy import forward_loss
from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective
from wsc_jax.methods.space import OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Section, Share
from wsc_jax.transition import anchor_transition


class ForwardOptions(Section, name="forward"):
    transition: str = "estimated"  # from anchor points; or "known", from the true labels
    warmup: Share = 0.01  # share of the epochs, at least one, before T is estimated

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("forward.transition", self.transition, ("estimated", "known"))


class Forward(Method):
    """Patrini et al., "Making Deep Neural Networks Robust to Label Noise", CVPR 2017.

    Minimises `-log (p T)[observed]`. A known T is used from the start. Otherwise T is the identity,
    which gives cross-entropy, until anchor points estimate it once at the end of the warm-up.

    Deviations: the paper's two trainings are two phases of one run, under one learning-rate
    schedule. Anchors are chosen by `anchor_transition`'s quantile. Unlabeled rows can be anchors,
    and add no loss.

    The default warm-up is short. It overestimates the noise, which slows the memorising of wrong
    labels on small data; a longer one gives a truer T until the network starts to memorise.
    """

    Options = ForwardOptions
    space: ClassVar[Space] = {"warmup": OneOf(0.01, 0.25)}
    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        task = self.task
        if self.options.transition == "estimated":
            self.warmup_steps = self._warmup_epochs() * task.steps_per_epoch
            self.anchored = self.variable("memory", "anchored", jnp.eye, task.num_classes)
        elif task.candidate_rates is None:
            raise UserError(
                "forward.transition=known needs true training labels, and this data set has none. "
                "Use forward.transition=estimated."
            )

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        if self.options.transition == "known":
            transition = jnp.asarray(self.task.candidate_rates, jnp.float32)
            estimate = similarity.noisy_posterior(logits, batch.candidates, transition)
        else:
            transition, prediction = self.anchored.value, similarity.prediction(logits)
            posterior = similarity.noisy_posterior(logits, batch.candidates, transition)
            # Under the identity, the posterior would only repeat the label.
            estimate = jnp.where(step < self.warmup_steps, prediction, posterior)
        term = masked_mean(forward_loss(logits, batch.candidates, transition), batch.labeled)
        metrics = {"transition_diagonal": transition.diagonal().mean()}
        return Objective({"supervised": term}, estimate, metrics)

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        if not self.is_initializing():
            predictions = similarity.prediction(survey.outputs[0])
            self.anchored.value = anchor_transition(predictions, jnp.ones_like(survey.labeled))

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        if self.options.transition == "known":
            return [Stage()]
        warm = self._warmup_epochs()
        return [Stage(), Stage(warm, survey="plain"), Stage(warm + 1)]

    @nn.nowrap
    def _warmup_epochs(self) -> int:
        return max(self.task.epoch_at(self.options.warmup), 1)

    @nn.nowrap
    def learned_transition(self, variables: Mapping[str, Any]) -> Array | None:
        return variables.get("memory", {}).get("anchored")
