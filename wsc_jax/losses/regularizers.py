"""Terms that use no labels: consistency between views, and balance between classes."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities, log_sum_over, safe_log


def consistency_loss(logits: Array, targets: Array) -> Array:
    """The cross-entropy from fixed `targets` `[N, C]` to `logits` `[..., N, C]`, for each row."""
    chex.assert_rank(targets, 2)
    chex.assert_equal_shape_suffix([logits, targets], 2)
    return -jnp.sum(jax.lax.stop_gradient(targets) * log_probabilities(logits), axis=-1)


def divergence_loss(logits: Array, targets: Array) -> Array:
    """`KL(targets || softmax(logits))` for each row: `consistency_loss` less the entropy."""
    targets = jax.lax.stop_gradient(targets.astype(jnp.float32))
    return consistency_loss(logits, targets) + jnp.sum(targets * safe_log(targets), axis=-1)


def balance_loss(logits: Array, prior: Array | None = None, rows: Array | None = None) -> Array:
    """`-sum_c prior[c] log(mean_i p[i, c])`, a scalar that grows as a class dies out.

    The prior is uniform by default. The mean is over the rows that `rows`, `bool[N]`, marks.
    """
    chex.assert_rank(logits, 2)
    rows = jnp.ones(len(logits), bool) if rows is None else rows
    chex.assert_shape(rows, logits.shape[:1])
    log_mean = log_sum_over(log_probabilities(logits).T, rows) - jnp.log(jnp.maximum(rows.sum(), 1))
    if prior is None:
        return -log_mean.mean()
    chex.assert_shape(prior, logits.shape[1:])
    return -jnp.sum(prior * log_mean)


def masked_mean(values: Array, rows: Array) -> Array:
    """The mean of `values` `[N]` over the marked rows, or 0 if there are none."""
    chex.assert_equal_shape([values, rows])
    return jnp.sum(jnp.where(rows, values, 0.0)) / jnp.maximum(rows.sum(), 1)
