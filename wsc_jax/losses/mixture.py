"""Two Gaussians fitted to one number a row, in the steps that scikit-learn takes."""

import jax
import jax.numpy as jnp
from jax import Array


def scaled(values: Array, rows: Array) -> Array:
    """The marked rows' values stretched to [0, 1], and 0 for the others."""
    low, high = values.min(where=rows, initial=1e30), values.max(where=rows, initial=-1e30)
    return jnp.where(rows, (values - low) / jnp.maximum(high - low, 1e-12), 0.0)


def low_posterior(
    values: Array,
    rows: Array,
    *,
    rounds: int,
    tolerance: float,
    added_variance: float,
    splits: int = 30,
) -> Array:
    """Each marked row's probability of the lower Gaussian, and 0 for the others.

    EM starts from `splits` rounds of two-means. It stops after `rounds`, or once the mean
    log-likelihood changes by less than `tolerance`.
    """
    x, count = jnp.where(rows, values, 0.0)[:, None], jnp.maximum(rows.sum(), 1)

    def moments(membership: Array) -> tuple[Array, Array, Array]:
        weight = membership * rows[:, None]
        size = weight.sum(axis=0) + 1e-6
        mean = (weight * x).sum(axis=0) / size
        return size / count, mean, (weight * (x - mean) ** 2).sum(axis=0) / size + added_variance

    def split_at(boundary: Array) -> Array:
        return jnp.concatenate([x <= boundary, x > boundary], axis=1).astype(jnp.float32)

    def log_joint(membership: Array) -> Array:
        share, mean, variance = moments(membership)
        return jnp.log(share / jnp.sqrt(variance)) - (x - mean) ** 2 / (2 * variance)

    def improve(carry: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        done, membership, likelihood, _ = carry
        joint = log_joint(membership)
        latest = jax.nn.logsumexp(joint, axis=1).sum(where=rows) / count
        return done + 1, jax.nn.softmax(joint), latest, jnp.abs(latest - likelihood)

    start = jax.lax.fori_loop(
        0, splits, lambda _, m: split_at(moments(m)[1].mean()), split_at(x.sum() / count)
    )
    _, membership, _, _ = jax.lax.while_loop(
        lambda carry: (carry[0] < rounds) & (carry[3] >= tolerance),
        improve,
        (jnp.int32(0), start, jnp.float32(-jnp.inf), jnp.float32(jnp.inf)),
    )
    lower = jnp.argmin(moments(membership)[1])
    return jnp.where(rows, jax.nn.softmax(log_joint(membership))[:, lower], 0.0)
