"""Every backbone by name. Each maps `(normalised inputs, train)` to features `[N, F]`."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from wsc_jax.errors import check_choice
from wsc_jax.models.layers import BatchNorm, Conv
from wsc_jax.models.preactivation import PreActResNet18, WideResNet28x2
from wsc_jax.models.resnet import BLOCKS_PER_STAGE, ResNet

BACKBONES = (
    "linear",
    "mlp",
    "convnet",
    "preact_resnet18",
    "wide_resnet28_2",
    *(f"resnet{depth}" for depth in BLOCKS_PER_STAGE),
    *(f"cifar_resnet{depth}" for depth in BLOCKS_PER_STAGE),
)


def _flatten(x: jax.Array) -> jax.Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


class MLP(nn.Module):
    """Dense, batch norm and ReLU for each hidden width; with none, the flattened input."""

    hidden: tuple[int, ...]
    bn_momentum: float = 0.9
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        x = _flatten(x).astype(self.dtype)
        for layer, width in enumerate(self.hidden):
            x = nn.Dense(width, use_bias=False, dtype=self.dtype, name=f"dense{layer}")(x)
            x = BatchNorm(self.bn_momentum, name=f"bn{layer}")(x, train)
        return x


class ConvNet(nn.Module):
    """A 3x3 convolution, batch norm and ReLU for each hidden width.

    Each halves the resolution by its stride, at a quarter of the cost of pooling afterwards.
    """

    hidden: tuple[int, ...]
    bn_momentum: float = 0.9
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for layer, width in enumerate(self.hidden):
            x = Conv(width, 3, 2, dtype=self.dtype, name=f"conv{layer}")(x)
            x = BatchNorm(self.bn_momentum, name=f"bn{layer}")(x, train)
        return _flatten(x)


def build_backbone(
    name: str, *, dtype: Any = jnp.float32, bn_momentum: float = 0.9, hidden: tuple[int, ...] = ()
) -> nn.Module:
    """The backbone called `name`, with float32 parameters, computing in `dtype`.

    `bn_momentum` is the share of the running statistics that a step keeps (0.9 is PyTorch's
    default). `hidden` gives the widths of `mlp` and `convnet`; the others ignore it.
    """
    check_choice("the backbone", name, BACKBONES)
    shared: dict[str, Any] = {"bn_momentum": bn_momentum, "dtype": jnp.dtype(dtype)}
    if name == "linear":
        return MLP((), **shared)
    if name == "mlp":
        return MLP(tuple(hidden), **shared)
    if name == "convnet":
        return ConvNet(tuple(hidden), **shared)
    if name == "preact_resnet18":
        return PreActResNet18(**shared)
    if name == "wide_resnet28_2":
        return WideResNet28x2(**shared)
    return ResNet(int(name[-2:]), small_images=name.startswith("cifar_"), **shared)
