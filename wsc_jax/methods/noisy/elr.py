"""Early-learning regularization."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import Table
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Momentum, Section

LEAST_PROBABILITY = 1e-4


class ELROptions(Section, name="elr"):
    weight: float = 3.0  # of the regularizer; the paper's lambda
    momentum: Momentum = 0.7  # share of a target that each visit keeps; the paper's beta


class ELR(Method):
    """Liu et al., "Early-Learning Regularization Prevents Memorization of Noisy Labels", 2020.

    Cross-entropy plus `weight * log(1 - <p, t>)`, where the target t is a running average of the
    example's predictions that starts at zero. As in the released code, p is clipped to
    `[1e-4, 1 - 1e-4]`, and normalised again only for the target. `ELRPlus` is the paper's ELR+.

    Deviations: unlabeled rows add no loss.
    """

    Options = ELROptions
    space: ClassVar[Space] = {"weight": Between(1, 12), "momentum": Between(0.5, 0.9)}
    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        self.targets = Table((self.task.num_examples, self.task.num_classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        p, kept = clipped_probabilities(logits), self.options.momentum
        latest = jax.lax.stop_gradient(p / p.sum(axis=1, keepdims=True))
        targets = kept * self.targets.read(batch.index) + (1 - kept) * latest
        self.targets.write(batch.index, targets)

        regularizer = jnp.log1p(-jnp.sum(p * targets, axis=1))
        terms = {
            "supervised": masked_mean(likelihood_loss(logits, batch.candidates), batch.labeled),
            "early_learning": self.options.weight * masked_mean(regularizer, batch.labeled),
        }
        return Objective(terms, targets / targets.sum(axis=1, keepdims=True))


def clipped_probabilities(logits: Array) -> Array:
    return jnp.exp(log_probabilities(logits)).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
