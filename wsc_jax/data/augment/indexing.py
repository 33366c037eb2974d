"""Data-dependent indexing of one uint8 image, with indices known to be in range.

A TPU gathers and scatters one element at a time, so there each function is a product of one-hot
matrices instead. Grey levels are exact in bfloat16, and both forms give the same result.
"""

import functools

import jax
import jax.numpy as jnp

# Moving every pixel by matrix products costs side^4, so larger images gather on a TPU too.
_MAX_DENSE_SIDE = 64


def take_window(image: jax.Array, corner: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The part of an [H, W, C] image that starts at `corner` (y, x) and has `shape`."""
    return jax.lax.platform_dependent(
        image,
        corner,
        tpu=functools.partial(dense_window, shape=shape),
        default=functools.partial(_slice_window, shape=shape),
    )


def take_pixels(planes: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    """`planes[:, y, x]` for [C, H, W] planes and [H, W] coordinates."""
    if max(planes.shape[1:]) > _MAX_DENSE_SIDE:
        return _gather_pixels(planes, y, x)
    return jax.lax.platform_dependent(planes, y, x, tpu=dense_pixels, default=_gather_pixels)


def histogram(plane: jax.Array) -> jax.Array:
    """How often each of the 256 levels occurs in an [H, W] plane."""
    return jax.lax.platform_dependent(plane, tpu=dense_histogram, default=_scatter_histogram)


def look_up(table: jax.Array, plane: jax.Array) -> jax.Array:
    """`table[plane]` for a table of 256 levels."""
    return jax.lax.platform_dependent(table, plane, tpu=dense_look_up, default=_take)


def _take(array: jax.Array, index: jax.Array) -> jax.Array:
    return array.at[index.astype(jnp.uint32)].get(mode="promise_in_bounds")


def _slice_window(image: jax.Array, corner: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.dynamic_slice(image, (*corner, 0), shape)


def _gather_pixels(planes: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    index = y * planes.shape[2] + x
    return jax.vmap(lambda plane: _take(plane.ravel(), index))(planes)


def _scatter_histogram(plane: jax.Array) -> jax.Array:
    levels = plane.ravel().astype(jnp.uint32)
    return jnp.zeros(256, jnp.int32).at[levels].add(1, mode="promise_in_bounds")


def _one_hot(index: jax.Array, size: int) -> jax.Array:
    return jax.nn.one_hot(index, size, dtype=jnp.bfloat16)


def dense_window(image: jax.Array, corner: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    height, width, _ = image.shape
    rows, columns = corner[0] + jnp.arange(shape[0]), corner[1] + jnp.arange(shape[1])
    picked = jnp.einsum("ih,hwc->iwc", _one_hot(rows, height), image.astype(jnp.bfloat16))
    return jnp.einsum("jw,iwc->ijc", _one_hot(columns, width), picked).astype(jnp.uint8)


def dense_pixels(planes: jax.Array, y: jax.Array, x: jax.Array) -> jax.Array:
    _, height, width = planes.shape
    rows = jnp.einsum("chw,ph->cwp", planes.astype(jnp.bfloat16), _one_hot(y.ravel(), height))
    pixels = (rows * _one_hot(x.ravel(), width).T).sum(1)
    return pixels.reshape(-1, *y.shape).astype(jnp.uint8)


def dense_histogram(plane: jax.Array) -> jax.Array:
    high, low = _one_hot(plane.ravel() >> 4, 16), _one_hot(plane.ravel() & 15, 16)
    return jnp.matmul(high.T, low, preferred_element_type=jnp.float32).ravel().astype(jnp.int32)


def dense_look_up(table: jax.Array, plane: jax.Array) -> jax.Array:
    high, low = _one_hot(plane.ravel() >> 4, 16), _one_hot(plane.ravel() & 15, 16)
    rows = table.reshape(16, 16).astype(jnp.bfloat16).T @ high.T
    return (rows * low.T).sum(0).reshape(plane.shape).astype(jnp.uint8)
