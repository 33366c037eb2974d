"""Sparse over-parameterization."""

from collections.abc import Mapping
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from wsc_jax import similarity
from wsc_jax.losses.log_space import log_probabilities
from wsc_jax.losses.regularizers import divergence_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective, run_views
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Section

LEAST_PROBABILITY = 1e-4


class SOPOptions(Section, name="sop"):
    u_rate: float = 10.0  # learning rate of u, which adds to the label's probability
    v_rate: float = 10.0  # learning rate of v, which takes from the other classes'
    consistency: float = 0.9  # weight of the divergence between the weak and a strong view
    balance: float = 0.1  # weight of the class-balance term


class SOP(Method):
    """Liu et al., "Robust Training under Label Noise by Over-parameterization", ICML 2022.

    Each example's label noise is `s = u^2 y - v^2 (1 - y)`, with u and v starting near zero. The
    network and u minimise the cross-entropy and the class balance of `p + s`, which is floored,
    normalised and floored again. Both u and v minimise `|onehot(argmax p) + s - y|^2`. These are
    batch means, and the rates are for batches of 128.
    The defaults are the paper's SOP+; with `consistency` and `balance` at 0 it is plain SOP.

    Deviations: as in the released code, the squares are capped at 1, where the paper projects u
    and v onto [-1, 1]. Unlabeled rows take part in consistency only.
    """

    Options = SOPOptions
    space: ClassVar[Space] = {"consistency": Between(0.3, 3), "balance": Between(0.1, 3)}
    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        start, rows = nn.initializers.normal(1e-8), self.task.num_examples
        # Only the label's entry of u has any effect, so one number an example is enough.
        self.u = self.param("sop_u", start, (rows, 1))
        self.v = self.param("sop_v", start, (rows, self.task.num_classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = run_views(self.network, batch, self.view_names())
        options, label = self.options, batch.candidates
        added = jnp.where(label, jnp.minimum(self.u[batch.index] ** 2, 1.0), 0.0)
        removed = jnp.where(label, 0.0, jnp.minimum(self.v[batch.index] ** 2, 1.0))

        noisy = jnp.exp(log_probabilities(logits[0])) + added - stop_gradient(removed)
        noisy = jnp.maximum(noisy, LEAST_PROBABILITY)
        noisy = jnp.maximum(noisy / noisy.sum(axis=1, keepdims=True), LEAST_PROBABILITY)
        predicted = jax.nn.one_hot(logits[0].argmax(axis=1), self.task.num_classes)
        residual = predicted + added - removed - label
        terms = {
            "supervised": masked_mean(-jnp.sum(label * jnp.log(noisy), axis=1), batch.labeled),
            "residual": masked_mean(jnp.sum(residual**2, axis=1), batch.labeled),
        }
        prediction = similarity.prediction(logits[0])
        if options.consistency:
            divergence = divergence_loss(logits[1], prediction)
            terms["consistency"] = options.consistency * divergence.mean()
        if options.balance:
            mean = jax.vmap(masked_mean, (1, None))(noisy, batch.labeled)
            terms["balance"] = -options.balance * jnp.log(mean.clip(LEAST_PROBABILITY)).mean()
        return Objective(terms, prediction)

    @nn.nowrap
    def view_names(self) -> tuple[str, ...]:
        return ("weak", "strong1") if self.options.consistency else ("weak",)

    @nn.nowrap
    def plain_sgd_rates(self, base_rate: float) -> Mapping[str, float]:
        return {"sop_u": self.options.u_rate, "sop_v": self.options.v_rate}
