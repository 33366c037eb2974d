"""The vision transformer in JAX: exact, differentiable, and on any device."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.errors import UserError
from wsc_jax.models import transformer
from wsc_jax.models.transformer import HEAD_WIDTH, TINY, Architecture, Params


@dataclasses.dataclass
class JaxOps:
    """`transformer.Ops` on batches of matrices. Only the products are in `dtype`."""

    architecture: Architecture
    dtype: Any = jnp.float32
    xp: Any = jnp

    def patches(self, pixels: Array, layer: Params, positions: Array) -> Array:
        """Of standardised pixels. Those past the last whole patch are not used."""
        count, patch = pixels.shape[0], self.architecture.patch
        rows, columns = pixels.shape[1] // patch, pixels.shape[2] // patch
        if not rows or not columns:
            raise UserError(f"This backbone needs images of at least {patch} pixels a side.")
        x = pixels[:, : rows * patch, : columns * patch]
        x = x.reshape(count, rows, patch, columns, -1).swapaxes(2, 3)
        layer = {**layer, "kernel": layer["kernel"].reshape(-1, self.architecture.width)}
        x = self.dense(x.reshape(count, rows * columns, -1), layer)
        return x + transformer.resized(self, positions, rows, columns)

    def norm(self, x: Array, layer: Params | None = None) -> Array:
        x = x.astype(jnp.float32)
        x = x - x.mean(axis=-1, keepdims=True)
        epsilon = self.architecture.epsilon if layer else TINY
        x = x * jax.lax.rsqrt((x * x).mean(axis=-1, keepdims=True) + epsilon)
        return x * layer["scale"] + layer["bias"] if layer else x

    def dense(self, x: Array, layer: Params, norm: Params | None = None, name: str = "") -> Array:
        x = self.norm(x, norm) if norm else x
        kernel, bias = (jnp.asarray(layer[part], self.dtype) for part in ("kernel", "bias"))
        return x.astype(self.dtype) @ kernel + bias

    def gelu(self, x: Array) -> Array:
        if self.architecture.has_tanh_gelu:
            return jax.nn.gelu(x, approximate=True)
        return x * 0.5 * (1 + jax.lax.erf(x * 0.5**0.5))

    def heads(self, x: Array, parts: int) -> Sequence[Array]:
        x = jnp.asarray(x, self.dtype).reshape(*x.shape[:-1], parts, -1, HEAD_WIDTH)
        return [x[..., part, :, :].swapaxes(-2, -3) for part in range(parts)]

    def attend(self, query: Array, key: Array, value: Array, kept: int | None = None) -> Array:
        scores = (self.rows(query, 0, kept) @ key.swapaxes(-1, -2)).astype(jnp.float32)
        weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
        # Softmax's division comes last, where there are fewer numbers to divide.
        attended = (weights.astype(self.dtype) @ value) / weights.sum(axis=-1, keepdims=True)
        attended = attended.swapaxes(-2, -3)
        return attended.reshape(*attended.shape[:-2], self.architecture.width)

    def rows(self, x: Array, start: int, stop: int | None = None) -> Array:
        return x[..., start:stop, :]

    def stacked(self, parts: Sequence[Array]) -> Array:
        batch = parts[-1].shape[:-2]
        return jnp.concatenate([jnp.broadcast_to(x, (*batch, *x.shape[-2:])) for x in parts], -2)

    def mean_row(self, x: Array) -> Array:
        return x.mean(axis=-2, keepdims=True)

    def lengths(self, x: Array) -> Array:
        return jnp.sqrt((x * x).sum(axis=-1) + TINY)[..., None, :]

    def softmax(self, x: Array, most: float) -> Array:
        return jax.nn.softmax(jnp.minimum(x, most))


class VisionTransformer(nn.Module):
    """As a backbone to train. Its features are the image's summary."""

    architecture: Architecture
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shapes = self.architecture.shapes(channels=x.shape[3])
        params = {name: self.param(name, _initial, name, each) for name, each in shapes.items()}
        ops = JaxOps(self.architecture, self.dtype)
        summary = transformer.features(ops, params, transformer.tokens(ops, params, x))
        return summary[:, 0].astype(self.dtype)


def _initial(key: Array, name: str, shape: Any) -> Any:
    if isinstance(shape, dict):
        keys = jax.random.split(key, len(shape))
        return {part: _initial(keys[at], part, shape[part]) for at, part in enumerate(shape)}
    if len(shape) == 1:
        return jnp.full(shape, name != "bias", jnp.float32)
    start = nn.initializers.lecun_normal() if name == "kernel" else nn.initializers.normal(0.02)
    return start(key, shape, jnp.float32)
