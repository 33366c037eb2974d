"""ResNet-18/34/50 (He et al., 2016), with timm's layer names and padding, and the two
pre-activation networks of the CIFAR recipes, as the WSC authors' models behave."""

from collections.abc import Container
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from wsc_jax.models.layers import BatchNorm, Conv, torch_default

BLOCKS_PER_STAGE = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}

_TIMM_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1 that is four times as wide."""

    width: int
    stride: int
    bottleneck: bool
    bn_momentum: float
    dtype: Any

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        conv = partial(Conv, dtype=self.dtype)
        norm = partial(BatchNorm, self.bn_momentum)
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, (features, size, stride) in enumerate(layers, start=1):
            y = conv(features, size, stride, name=f"conv{number}")(y)
            y = norm(slope=float(number == len(layers)), name=f"bn{number}")(y, train)
        if self.stride != 1 or x.shape[-1] != y.shape[-1]:
            x = conv(y.shape[-1], 1, self.stride, name="shortcut")(x)
            x = norm(slope=1.0, name="shortcut_bn")(x, train)
        return nn.relu(x + y)


class ResNet(nn.Module):
    """With `small_images` the stem is one 3x3 convolution, which keeps the resolution.

    Applied with `mutable="stages"`, it also gives the mean output of each of its four stages.
    """

    depth: int
    small_images: bool
    bn_momentum: float = 0.9
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, pool: bool = True) -> jax.Array:
        size, stride = (3, 1) if self.small_images else (7, 2)
        x = Conv(64, size, stride, dtype=self.dtype, name="conv1")(x)
        x = BatchNorm(self.bn_momentum, name="bn1")(x, train)
        if not self.small_images:
            x = nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))
        for stage, blocks in enumerate(BLOCKS_PER_STAGE[self.depth]):
            for block in range(blocks):
                x = ResidualBlock(
                    width=64 * 2**stage,
                    stride=2 if stage > 0 and block == 0 else 1,
                    bottleneck=self.depth == 50,
                    bn_momentum=self.bn_momentum,
                    dtype=self.dtype,
                    name=f"layer{stage + 1}_{block}",
                )(x, train)
            if not self.is_initializing():
                self.sow("stages", "pooled", x.mean(axis=(1, 2)))
        return x.mean(axis=(1, 2)) if pool else x


def depth_of(tensor_names: Container[str]) -> int | None:
    """Which of timm's ResNets a file holds, if any."""
    marks = {50: "layer1.0.conv3.weight", 34: "layer1.2.conv1.weight", 18: "layer1.0.conv1.weight"}
    return next((depth for depth, name in marks.items() if name in tensor_names), None)


def timm_name(path: tuple[str, ...]) -> str:
    """`("params", "layer2_0", "shortcut_bn", "scale")` is `layer2.0.downsample.1.weight`."""
    layer = ".".join(path[1:-1]).replace("shortcut_bn", "downsample.1")
    layer = layer.replace("shortcut", "downsample.0").replace("_", ".")
    return f"{layer}.{_TIMM_LEAVES[path[-1]]}"


class PreActResNet18(nn.Module):
    """Unlike in He et al. (2016), the stem is activated, every shortcut starts from the activated
    input, and nothing is normalised before the pooling."""

    bn_momentum: float = 0.9
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, pool: bool = True) -> jax.Array:
        conv = partial(Conv, kernel_init=torch_default, dtype=self.dtype)
        norm = partial(BatchNorm, self.bn_momentum)
        x = norm(name="stem_bn")(conv(64, name="stem")(x), train)
        for block, width in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
            name = f"block{block}"
            stride = 1 if width == x.shape[-1] else 2
            x = norm(name=f"{name}_bn1")(x, train)
            y = conv(width, 3, stride, name=f"{name}_conv1")(x)
            y = conv(width, name=f"{name}_conv2")(norm(name=f"{name}_bn2")(y, train))
            if stride != 1:
                x = conv(width, 1, stride, name=f"{name}_shortcut")(x)
            x = x + y
        return x.mean(axis=(1, 2)) if pool else x


class WideResNet28x2(nn.Module):
    """Zagoruyko and Komodakis (2016), with leaky ReLUs. The two blocks that halve the resolution
    take their input as it is, without batch norm or activation."""

    bn_momentum: float = 0.9
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool, pool: bool = True) -> jax.Array:
        conv = partial(Conv, dtype=self.dtype)
        norm = partial(BatchNorm, self.bn_momentum, slope=0.1)
        x = conv(16, name="stem")(x)
        for block, width in enumerate((32,) * 4 + (64,) * 4 + (128,) * 4):
            name = f"block{block}"
            widens = width != x.shape[-1]
            stride = 2 if widens and block > 0 else 1
            y = norm(name=f"{name}_bn1")(x, train) if stride == 1 else x
            if widens:
                x = conv(width, 1, stride, name=f"{name}_shortcut")(y)
            y = conv(width, 3, stride, name=f"{name}_conv1")(y)
            x = x + conv(width, name=f"{name}_conv2")(norm(name=f"{name}_bn2")(y, train))
        x = norm(name="final_bn")(x, train)
        return x.mean(axis=(1, 2)) if pool else x
