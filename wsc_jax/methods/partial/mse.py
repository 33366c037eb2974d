"""The squared error, made unbiased for candidate sets."""

import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import checked_log_probabilities


def mse_loss(logits: Array, candidates: Array) -> Array:
    """Feng et al., "Learning with Multiple Complementary Labels", ICML 2020, with squared error.

    With m non-candidates of C classes, it is the candidates' summed error less `(C - 1 - m) / m`
    times the non-candidates', and can be negative. The paper has no row with m = 0; here such a
    row costs nothing.
    """
    log_p, candidates = checked_log_probabilities(logits, candidates)
    p = jnp.exp(log_p)
    errors = jnp.sum(p**2, axis=1, keepdims=True) - 2 * p + 1
    excluded = jnp.sum(~candidates, axis=1, keepdims=True)
    weights = jnp.where(candidates, 1.0, (excluded + 1 - p.shape[1]) / jnp.maximum(excluded, 1))
    return jnp.sum(weights * errors, axis=1, where=excluded > 0)
