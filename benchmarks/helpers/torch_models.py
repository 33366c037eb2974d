"""PyTorch versions of the backbones: the baseline for speed and the reference for their values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)


class PreActBlock(nn.Module):
    def __init__(self, inputs: int, width: int, momentum: float) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.bn1 = nn.BatchNorm2d(inputs, momentum=momentum)
        self.conv1 = conv(inputs, width, 3, stride)
        self.bn2 = nn.BatchNorm2d(width, momentum=momentum)
        self.conv2 = conv(width, width)
        self.shortcut = nn.Identity() if stride == 1 else conv(inputs, width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.bn1(x).relu_()
        return self.conv2(self.bn2(self.conv1(x)).relu_()).add_(self.shortcut(x))


class PreActResNet18(nn.Module):
    """Maps NCHW images to 512 features. `bn_momentum` has Flax's sense."""

    def __init__(self, bn_momentum: float = 0.9) -> None:
        super().__init__()
        self.stem = conv(3, 64)
        self.stem_bn = nn.BatchNorm2d(64, momentum=1 - bn_momentum)
        widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
        self.block = nn.Sequential(
            *(PreActBlock(widths[i], widths[i + 1], 1 - bn_momentum) for i in range(8))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.block(self.stem_bn(self.stem(x)).relu_()).mean((2, 3))


class WideBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, momentum: float) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs, momentum=momentum) if stride == 1 else None
        self.conv1 = conv(inputs, width, 3, stride)
        self.bn2 = nn.BatchNorm2d(width, momentum=momentum)
        self.conv2 = conv(width, width)
        self.shortcut = conv(inputs, width, 1, stride) if inputs != width else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = x if self.bn1 is None else functional.leaky_relu_(self.bn1(x), 0.1)
        skip = x if self.shortcut is None else self.shortcut(y)
        return self.conv2(functional.leaky_relu_(self.bn2(self.conv1(y)), 0.1)).add_(skip)


class WideResNet28x2(nn.Module):
    """Maps NCHW images to 128 features. `bn_momentum` has Flax's sense."""

    def __init__(self, bn_momentum: float = 0.9) -> None:
        super().__init__()
        self.stem = conv(3, 16)
        widths = (16,) + (32,) * 4 + (64,) * 4 + (128,) * 4
        self.block = nn.Sequential(
            *(
                WideBlock(widths[i], widths[i + 1], 2 if i in (4, 8) else 1, 1 - bn_momentum)
                for i in range(12)
            )
        )
        self.final_bn = nn.BatchNorm2d(128, momentum=1 - bn_momentum)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.leaky_relu_(self.final_bn(self.block(self.stem(x))), 0.1).mean((2, 3))


TORCH_BACKBONES = {"preact_resnet18": PreActResNet18, "wide_resnet28_2": WideResNet28x2}


def flax_name(torch_name: str) -> str:
    """`block.3.conv1` is `block3_conv1` in Flax."""
    return torch_name.replace("block.", "block").replace(".", "_")


def load_flax(module: nn.Module, variables: Mapping[str, Any]) -> nn.Module:
    """Copy a Flax backbone's `params` and `batch_stats` into `module`, and return it."""
    state = {}
    for name, layer in module.named_modules():
        if isinstance(layer, nn.Conv2d):
            kernel = variables["params"][flax_name(name)]["kernel"]
            state[f"{name}.weight"] = np.transpose(kernel, (3, 2, 0, 1))
        elif isinstance(layer, nn.BatchNorm2d):
            params = variables["params"][flax_name(name)]
            stats = variables["batch_stats"][flax_name(name)]
            state[f"{name}.weight"], state[f"{name}.bias"] = params["scale"], params["bias"]
            state[f"{name}.running_mean"] = stats["mean"]
            state[f"{name}.running_var"] = stats["var"]
    module.load_state_dict({key: torch.tensor(np.array(value)) for key, value in state.items()})
    return module
