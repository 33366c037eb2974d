"""Probability arithmetic that stays finite, in value and gradient, at extreme logits."""

import chex
import jax
import jax.numpy as jnp
from jax import Array

# Stands in for log(0), whose gradient would be NaN.
LOG_ZERO = -1e30


def log_probabilities(logits: Array) -> Array:
    return jax.nn.log_softmax(logits.astype(jnp.float32))


def checked_log_probabilities(logits: Array, candidates: Array) -> tuple[Array, Array]:
    """Float32 log-probabilities and boolean candidates, both checked to be `[N, C]`."""
    chex.assert_rank(logits, 2)
    chex.assert_equal_shape([logits, candidates])
    return log_probabilities(logits), candidates.astype(bool)


def log_complement(log_p: Array) -> Array:
    """`log(1 - p)` for each class."""
    # Only the likeliest class can be near 1; its complement is the sum of the others.
    is_top = jnp.arange(log_p.shape[-1]) == log_p.argmax(axis=-1, keepdims=True)
    others = jnp.where(is_top, LOG_ZERO, log_p)
    return jnp.where(
        is_top, jax.nn.logsumexp(others, axis=-1, keepdims=True), jnp.log1p(-jnp.exp(others))
    )


def log_sum_over(log_terms: Array, mask: Array) -> Array:
    """The log of the sum of the masked terms on the last axis, or 0 where there are none."""
    total = jax.nn.logsumexp(jnp.where(mask, log_terms, LOG_ZERO), axis=-1)
    return jnp.where(mask.any(axis=-1), total, 0.0)


def softmax_over(logits: Array, mask: Array) -> Array:
    """The softmax over the masked classes, zero elsewhere."""
    return jax.nn.softmax(jnp.where(mask, logits.astype(jnp.float32), LOG_ZERO))


def safe_log(p: Array) -> Array:
    return jnp.log(jnp.maximum(p, 1e-30))
