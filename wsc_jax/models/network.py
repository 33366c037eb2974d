"""A backbone with its classifier and its projector."""

import dataclasses
import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.errors import UserError, check_choice, check_range
from wsc_jax.methods.parts.heads import dense
from wsc_jax.models.encoders import ENCODERS, build_backbone


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """The config section `model`."""

    backbone: str = "mlp"
    hidden: tuple[int, ...] = (256, 256)  # layer widths of "mlp" and "convnet"
    pretrained: str = ""  # weights that the backbone starts from
    frozen: str = ""  # weights of a fixed ResNet whose features stand in for the images
    mirror: bool = False  # whether the mirror image's frozen features join the image's own
    bn_momentum: float = 0.9
    head_layers: int = 1
    projector: tuple[int, ...] = (512, 256)  # layer widths; the last is the embedding's
    embedding_norm: str = "unit"  # batch norm, then length 1; or "clip" to length at most 1
    train_projector: bool = True

    def __post_init__(self) -> None:
        check_choice("model.backbone", self.backbone, ENCODERS)
        check_choice("model.embedding_norm", self.embedding_norm, ("unit", "clip"))
        check_range("model.bn_momentum", self.bn_momentum, 0, 1)
        check_range("model.head_layers", self.head_layers, 1)
        for key, widths in (("hidden", self.hidden), ("projector", self.projector)):
            if not widths or not all(isinstance(width, int) and width > 0 for width in widths):
                raise UserError(f"model.{key} is {widths}, but must hold positive whole numbers.")
        if self.frozen and self.pretrained:
            raise UserError("Set model.frozen or model.pretrained, not both.")


class Network(nn.Module):
    """Takes raw inputs, images on the 0..255 scale, and gives float32 whatever `dtype` is."""

    spec: ModelSpec
    num_classes: int
    mean: tuple[float, ...]  # of each channel or feature
    std: tuple[float, ...]
    dtype: Any = jnp.float32

    def setup(self) -> None:
        spec = self.spec
        self.backbone = build_backbone(
            spec.backbone, dtype=self.dtype, bn_momentum=spec.bn_momentum, hidden=spec.hidden
        )
        self.classifier = Classifier(self.num_classes, spec.head_layers)
        self.projector = Projector(spec, self.dtype)

    def __call__(self, inputs: Array, train: bool) -> tuple[Array, Array]:
        """Logits `[N, C]` and features `[N, F]`."""
        features = self.backbone(self._standardised(inputs), train).astype(jnp.float32)
        if features.ndim != 2 or features.shape[0] != inputs.shape[0]:
            raise UserError(
                f"The backbone {self.spec.backbone!r} gives shape {features.shape} for "
                f"{inputs.shape[0]} inputs, and must give [inputs, features]. Pool or flatten it."
            )
        return self.classifier(features), features

    def feature_map(self, inputs: Array, train: bool) -> Array:
        """The features before pooling, `[N, places, F]`. A backbone without a map has one place."""
        if "pool" not in inspect.signature(self.backbone.__call__).parameters:
            return self(inputs, train)[1][:, None]
        places = self.backbone(self._standardised(inputs), train, pool=False)
        return places.reshape(places.shape[0], -1, places.shape[-1]).astype(jnp.float32)

    def _standardised(self, inputs: Array) -> Array:
        return ((inputs - jnp.array(self.mean)) / jnp.array(self.std)).astype(self.dtype)

    def embed(self, features: Array, train: bool) -> Array:
        """Embeddings `[..., D]` for a contrastive loss."""
        return self.projector(features, train)


class Classifier(nn.Module):
    num_classes: int
    layers: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for _ in range(self.layers - 1):
            x = nn.relu(dense(x.shape[-1])(x))
        return dense(self.num_classes)(x)


class Projector(nn.Module):
    spec: ModelSpec
    dtype: Any

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        def batch_norm(x: Array) -> Array:
            return nn.BatchNorm(not train, momentum=self.spec.bn_momentum, dtype=jnp.float32)(x)

        *hidden, size = self.spec.projector
        for width in hidden:
            x = nn.relu(batch_norm(dense(width, self.dtype)(x)))
        x = dense(size, self.dtype)(x).astype(jnp.float32)
        is_unit = self.spec.embedding_norm == "unit"
        x = batch_norm(x) if is_unit else x
        squared_length = jnp.sum(x**2, axis=-1, keepdims=True)
        return x * jax.lax.rsqrt(jnp.maximum(squared_length, 1e-12 if is_unit else 1.0))
