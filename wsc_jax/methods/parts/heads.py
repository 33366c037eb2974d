"""Layers that a method puts on the backbone's features, beside the network's own."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


class Head(nn.Module):
    """Dense layers of these `widths`, with a ReLU between them."""

    widths: tuple[int, ...]
    hidden_norm: bool = True  # batch norm before each ReLU
    last_norm: bool = False  # batch norm of the output
    dropout: float = 0.0  # after each ReLU

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        def norm(x: Array, wanted: bool) -> Array:
            return nn.BatchNorm(not train, momentum=0.9)(x) if wanted else x

        *hidden, size = self.widths
        for width in hidden:
            x = nn.relu(norm(dense(width)(x), self.hidden_norm))
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return norm(dense(size)(x), self.last_norm)


def dense(width: int, dtype: Any = jnp.float32) -> nn.Dense:
    # PyTorch's initial scale, which the authors' learning rates were chosen for.
    start = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
    return nn.Dense(width, dtype=dtype, kernel_init=start)


def unit(x: Array) -> Array:
    """`x` scaled to length 1 along its last axis; zero stays zero."""
    return x * jax.lax.rsqrt(jnp.maximum(jnp.sum(x**2, axis=-1, keepdims=True), 1e-24))
