"""The convolution and batch-norm layers that every backbone is made of."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from wsc_jax.errors import UserError
from wsc_jax.models.convolution import convolve
from wsc_jax.models.normalisation import normalise, normalise_batch

he_normal = nn.initializers.variance_scaling(2.0, "fan_out", "normal")
torch_default = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Conv(nn.Module):
    """A square convolution without bias, padded as PyTorch's `padding=size // 2`."""

    features: int
    size: int = 3
    stride: int = 1
    kernel_init: nn.initializers.Initializer = he_normal
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if x.ndim != 4:
            raise UserError(
                f"A convolutional backbone needs images, but each example has shape {x.shape[1:]}. "
                "Use the backbone 'linear' or 'mlp' for feature vectors."
            )
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        return convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.stride)


class BatchNorm(nn.Module):
    """Batch norm, then a leaky ReLU: `slope` 0 is a ReLU and 1 is no activation."""

    momentum: float
    slope: float = 0.0

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape, jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape, jnp.float32)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape, jnp.float32)
        if not train:
            return normalise(x, running_mean.value, running_var.value, scale, bias, self.slope)
        y, mean, var = normalise_batch(x, scale, bias, self.slope)
        if not self.is_initializing():
            rows = x.size // x.shape[-1]
            unbiased = var * (rows / max(rows - 1, 1))
            running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
            running_var.value += (1 - self.momentum) * (unbiased - running_var.value)
        return y
