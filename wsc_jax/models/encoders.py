"""Every encoder by name."""

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from wsc_jax.errors import UserError, check_choice
from wsc_jax.models import resnet
from wsc_jax.models.flax_transformer import VisionTransformer
from wsc_jax.models.resnet import PreActResNet18, WideResNet28x2
from wsc_jax.models.small import MLP, ConvNet
from wsc_jax.models.transformer import ARCHITECTURES


@dataclasses.dataclass(frozen=True)
class Encoder:
    """A backbone, whose module maps `(normalised inputs, train)` to features `[N, F]`."""

    make: Callable[..., nn.Module]
    takes_vectors: bool = False  # as well as images


ENCODERS: dict[str, Encoder] = {
    "linear": Encoder(partial(MLP, ()), takes_vectors=True),
    "mlp": Encoder(MLP, takes_vectors=True),
    "convnet": Encoder(ConvNet),
    "preact_resnet18": Encoder(PreActResNet18),
    "wide_resnet28_2": Encoder(WideResNet28x2),
    **{
        f"{prefix}resnet{depth}": Encoder(partial(resnet.ResNet, depth, bool(prefix)))
        for prefix in ("", "cifar_")
        for depth in resnet.BLOCKS_PER_STAGE
    },
    **{name: Encoder(partial(VisionTransformer, each)) for name, each in ARCHITECTURES.items()},
}


def register_backbone(name: str, backbone: Callable[..., nn.Module]) -> None:
    """Makes `config.model.backbone = name` use `backbone`: a Flax module's class, or a function
    that returns a module.

    The module maps `(standardised inputs, train)` to features `[N, F]`, and may use batch norm and
    dropout. It is given those of `dtype`, `bn_momentum` and `hidden` that it names as arguments.
    A name that is taken is replaced, so that a config file keeps its meaning in later versions.
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise UserError(f"{name!r} cannot name a backbone. Use an identifier.")
    if isinstance(backbone, nn.Module) or not callable(backbone):
        raise UserError(
            f"The backbone {name!r} must be a Flax module's class, or a function that returns a "
            f"module, not this {type(backbone).__name__} itself."
        )
    ENCODERS[name] = Encoder(backbone, takes_vectors=True)


def build_backbone(
    name: str, *, dtype: Any = jnp.float32, bn_momentum: float = 0.9, hidden: tuple[int, ...] = ()
) -> nn.Module:
    """The backbone called `name`, with float32 parameters, computing in `dtype`.

    `bn_momentum` is the share of the running statistics that a step keeps (0.9 is PyTorch's
    default). `hidden` gives the widths of `mlp` and `convnet`.
    """
    check_choice("the backbone", name, ENCODERS)
    make = ENCODERS[name].make
    offered = {"dtype": jnp.dtype(dtype), "bn_momentum": bn_momentum, "hidden": tuple(hidden)}
    wanted = inspect.signature(make).parameters
    return make(**{key: value for key, value in offered.items() if key in wanted})
