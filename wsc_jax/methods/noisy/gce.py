"""Generalized cross-entropy."""

from typing import Annotated, ClassVar

import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Section
from wsc_jax.similarity import prediction


class GCEOptions(Section, name="gce"):
    # near 0 the loss is cross-entropy, and at 1 half the absolute error
    q: Annotated[float, 0.001, 1] = 0.7


class GCE(Method):
    """Zhang and Sabuncu, "Generalized Cross Entropy Loss for Training Deep Neural Networks with
    Noisy Labels", NeurIPS 2018.

    The loss is `(1 - p^q) / q`, where p is the probability of the given label.

    Deviations: the paper's truncated variant is not built. Unlabeled rows add no loss.
    """

    Options = GCEOptions
    space: ClassVar[Space] = {"q": Between(0.3, 1)}
    accepts = NOISY_KINDS

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        q = self.options.q
        # From log p, since the gradient of p^q is infinite where p rounds to 0.
        losses = -jnp.expm1(-q * likelihood_loss(logits, batch.candidates)) / q
        return Objective({"supervised": masked_mean(losses, batch.labeled)}, prediction(logits))
