"""Constructions of S, the `[N, C]` class estimate that `wsc_loss` takes.

Equation numbers are those of the WSC paper. `candidates` is `bool[N, C]`, with one candidate a
row for noisy labels. No construction passes a gradient.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from wsc_jax.losses.log_space import (
    checked_log_probabilities,
    log_probabilities,
    safe_log,
    softmax_over,
)


def prediction(logits: Array) -> Array:
    """The model's own probabilities."""
    chex.assert_rank(logits, 2)
    return stop_gradient(jnp.exp(log_probabilities(logits)))


def noisy_posterior(logits: Array, candidates: Array, transition: Array) -> Array:
    """`p[y] T[y, observed]`, normalised (Eq. 116)."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    likelihood = _rows_of(transition.T, candidates)
    return stop_gradient(jax.nn.softmax(log_p + safe_log(likelihood)))


def noisy_inverse(candidates: Array, transition: Array) -> Array:
    """Row `observed` of the inverse of T (Proposition 2.4)."""
    # An estimated T can be all but singular, which would make S enormous.
    inverse = jnp.linalg.pinv(stop_gradient(transition).astype(jnp.float32), rtol=0.01)
    return _rows_of(inverse, candidates)


def bootstrap(logits: Array, candidates: Array, reliability: Array) -> Array:
    """The label where it is reliable, `[N]` in [0, 1], and the prediction elsewhere (Eq. 117)."""
    chex.assert_equal_shape([logits, candidates])
    chex.assert_shape(reliability, logits.shape[:1])
    r = reliability[:, None]
    return stop_gradient(r * partial_posterior(logits, candidates) + (1 - r) * prediction(logits))


def partial_posterior(logits: Array, candidates: Array, sigma: ArrayLike = 1.0) -> Array:
    """`p[y] / sigma[y]` on the candidates, normalised (Eq. 121). Equal sigmas cancel."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    log_sigma = jnp.log(jnp.maximum(_by_class(sigma, candidates), 1e-6))
    return stop_gradient(softmax_over(log_p - log_sigma, candidates))


def partial_inverse(candidates: Array, sigma: ArrayLike) -> Array:
    """1 on the candidates and `-sigma / (1 - sigma)` elsewhere (Eq. 119)."""
    chex.assert_rank(candidates, 2)
    sigma = _by_class(sigma, candidates)
    return stop_gradient(jnp.where(candidates, 1.0, -sigma / jnp.maximum(1 - sigma, 1e-3)))


def sharpen(s: Array, temperature: ArrayLike) -> Array:
    """Probabilities raised to `1 / temperature` and normalised."""
    return softmax_over(safe_log(s) / temperature, s > 0)


def low_loss_posterior(losses: Array, rows: Array, iterations: int = 20) -> Array:
    """Each row's probability of the lower of two Gaussians fitted to `losses[rows]` by EM."""
    chex.assert_rank(losses, 1)
    chex.assert_equal_shape([losses, rows])
    low = jnp.min(losses, where=rows, initial=jnp.finfo(jnp.float32).max)
    high = jnp.max(losses, where=rows, initial=jnp.finfo(jnp.float32).min)
    x = jnp.where(rows, (losses - low) / jnp.maximum(high - low, 1e-12), 0.0)[:, None]

    def moments(membership: Array) -> tuple[Array, Array, Array]:
        weight = membership * rows[:, None]
        size = weight.sum(axis=0) + 1e-6
        mean = (weight * x).sum(axis=0) / size
        return size, mean, (weight * (x - mean) ** 2).sum(axis=0) / size + 5e-4

    def improve(_: int, membership: Array) -> Array:
        size, mean, variance = moments(membership)
        return jax.nn.softmax(jnp.log(size / jnp.sqrt(variance)) - (x - mean) ** 2 / (2 * variance))

    is_low = x <= x.sum() / jnp.maximum(rows.sum(), 1)
    start = jnp.concatenate([is_low, ~is_low], axis=1).astype(jnp.float32)
    membership = jax.lax.fori_loop(0, iterations, improve, start)
    lower = jnp.argmin(moments(membership)[1])
    return stop_gradient(jnp.where(rows, membership[:, lower], 0.0))


def _rows_of(matrix: Array, candidates: Array) -> Array:
    chex.assert_rank(candidates, 2)
    chex.assert_shape(matrix, (candidates.shape[1], candidates.shape[1]))
    return jnp.matmul(candidates.astype(jnp.float32), matrix, precision="highest")


def _by_class(sigma: ArrayLike, candidates: Array) -> Array:
    return jnp.broadcast_to(jnp.asarray(sigma, jnp.float32), candidates.shape[1:])
