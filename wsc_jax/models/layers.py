"""The convolution and batch-norm layers that every backbone is made of."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from wsc_jax.errors import UserError

EPSILON = 1e-5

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
        return jax.lax.conv_general_dilated(
            x.astype(self.dtype),
            kernel.astype(self.dtype),
            (self.stride,) * 2,
            [(self.size // 2,) * 2] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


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
        mean, var = running_mean.value, running_var.value
        if train:
            rows = x.reshape(-1, *shape).astype(jnp.float32)
            mean, var = rows.mean(0), rows.var(0)
            if not self.is_initializing():
                unbiased = var * (len(rows) / max(len(rows) - 1, 1))
                running_mean.value += (1 - self.momentum) * (mean - running_mean.value)
                running_var.value += (1 - self.momentum) * (unbiased - running_var.value)
        y = (x - mean) * (scale * jax.lax.rsqrt(var + EPSILON)) + bias
        return jnp.where(y > 0, y, self.slope * y).astype(x.dtype)
