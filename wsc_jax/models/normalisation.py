"""Batch norm with its activation, in as few passes over the activations as it takes."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

EPSILON = 1e-5


def normalise(x: Array, mean: Array, var: Array, scale: Array, bias: Array, slope: float) -> Array:
    """Normalise the last axis by the given statistics, then apply a leaky ReLU of `slope`."""
    y = _affine(x, mean, var, scale, bias)
    return (y if slope == 1 else jnp.where(y <= 0, slope * y if slope else 0, y)).astype(x.dtype)


def normalise_batch(
    x: Array, scale: Array, bias: Array, slope: float
) -> tuple[Array, Array, Array]:
    """`normalise` by the batch's own mean and variance, which are returned without a gradient."""
    wide = jax.lax.stop_gradient(x).astype(jnp.float32)
    mean = _channel_mean(wide)
    var = jnp.maximum(_channel_mean(wide * wide) - mean * mean, 0)
    return _by_own_statistics(x, mean, var, scale, bias, slope), mean, var


def _affine(x: Array, mean: Array, var: Array, scale: Array, bias: Array) -> Array:
    return (x - mean) * (scale * jax.lax.rsqrt(var + EPSILON)) + bias


def _channel_mean(x: Array) -> Array:
    return x.mean(tuple(range(x.ndim - 1)))


def _forward(
    x: Array, mean: Array, var: Array, scale: Array, bias: Array, slope: float
) -> tuple[Array, tuple[Array, ...]]:
    return normalise(x, mean, var, scale, bias, slope), (x, mean, var, scale, bias)


def _backward(slope: float, saved: tuple[Array, ...], dy: Array) -> tuple[Array | None, ...]:
    """The gradient of x includes what flows through the mean and the variance."""
    x, mean, var, scale, _ = saved
    dy = dy.astype(jnp.float32)
    if slope != 1:
        dy = jnp.where(_affine(*saved) > 0, dy, slope * dy)
    inverse_std = jax.lax.rsqrt(var + EPSILON)
    dbias = _channel_mean(dy)
    dscale = (_channel_mean(dy * x) - mean * dbias) * inverse_std
    dx = (dy - dbias - (x - mean) * (inverse_std * dscale)) * (scale * inverse_std)
    rows = x.size // x.shape[-1]
    return dx.astype(x.dtype), None, None, rows * dscale, rows * dbias


_by_own_statistics = partial(jax.custom_vjp, nondiff_argnums=(5,))(normalise)
_by_own_statistics.defvjp(_forward, _backward)
