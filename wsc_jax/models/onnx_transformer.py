"""The vision transformer as an ONNX graph, in float32 or with its large products in 8 bits.

It takes one image at a time. Each 8-bit product's input is scaled by its own range, so in a batch
one image's features would depend on the others.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from wsc_jax.models import transformer
from wsc_jax.models.onnx_graph import RUNTIMES_OWN, Graph, Tensor, serialised
from wsc_jax.models.pretrained import Pretrained
from wsc_jax.models.transformer import HEAD_WIDTH, TINY, Params

_LEAST_RANGE = 0.2  # GELU goes down to -0.17.
_HADAMARD = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]]) / 2**0.5] * 5).astype(np.float32)


def encoder_model(
    weights: Pretrained, size: int, layers: str, arithmetic: str, blocks: int | None = None
) -> bytes:
    """From `x`, which is `uint8[size, size, 3]`, to the rows of `transformer.features`, or to
    those of `transformer.tokens` after so many `blocks`."""
    graph, params = Graph(), weights.variables["params"]
    ops = _OPS[arithmetic](graph, weights, size)
    pixels = graph.input(np.uint8, (size, size, 3), "x")
    y = transformer.tokens(ops, params, pixels, blocks or 0, layers)
    if blocks is None:
        y = transformer.features(ops, params, y, layers=layers)
    return serialised(graph.finished({"y": (y, np.float32, (None, ops.width))}))


@dataclasses.dataclass
class FloatOps:
    """`transformer.Ops`."""

    graph: Graph
    weights: Pretrained
    size: int
    xp: Any = np

    def __post_init__(self) -> None:
        self.add, self.architecture = self.graph.add, self.weights.architecture
        self.width = self.architecture.width

    def patches(self, pixels: Tensor, layer: Params, positions: np.ndarray) -> Tensor:
        """Of pixels as bytes. The kernel and the bias standardise them too."""
        add, patch, side = self.add, self.architecture.patch, self.size // self.architecture.patch
        kernel = layer["kernel"] / np.array(self.weights.std)[:, None]
        bias = layer["bias"] - np.einsum("ijcw,c->w", kernel, self.weights.mean)
        x = add("Reshape", self.graph.cast(pixels, np.float32), (side, patch, side, 3 * patch))
        x = add("Reshape", add("Transpose", x, perm=(0, 2, 1, 3)), (side * side, -1))
        offsets = transformer.resized(self, positions, side, side) + bias
        return x @ np.float32(kernel.reshape(-1, self.width) / 255) + np.float32(offsets)

    def norm(self, x: Tensor, layer: Params | None = None) -> Tensor:
        if layer is None:
            ones = self.add("Expand", 1.0, self.add("Shape", x, start=1))
            return self.add("LayerNormalization", x, ones, epsilon=TINY)
        parts = (layer[part] for part in ("scale", "bias") if part in layer)
        return self.add("LayerNormalization", x, *parts, epsilon=self.architecture.epsilon)

    def dense(self, x: Tensor, layer: Params, norm: Params | None = None, name: str = "") -> Tensor:
        return (self.norm(x, norm) if norm else x) @ layer["kernel"] + layer["bias"]

    def gelu(self, x: Tensor) -> Tensor:
        return self.add("Gelu", x, approximate="tanh" if self.architecture.has_tanh_gelu else None)

    def heads(self, x: Any, parts: int) -> Sequence[Any]:
        """A matrix for each head, so that its scores stay in the processor's cache."""
        count = parts * self.width // HEAD_WIDTH
        heads = self.graph.add_several(count, "Split", x, axis=1, num_outputs=count)
        return [heads[at : at + count // parts] for at in range(0, count, count // parts)]

    def attend(self, query: Any, key: Any, value: Any, kept: int | None = None) -> Tensor:
        attended = [
            self.add("Softmax", self.add("Gemm", self.rows(q, 0, kept), k, transB=1)) @ v
            for q, k, v in zip(query, key, value, strict=True)
        ]
        return self.add("Concat", *attended, axis=1)

    def rows(self, x: Tensor, start: int, stop: int | None = None) -> Tensor:
        return self.add("Slice", x, [start], [stop or 2**31 - 1], [-2]) if start or stop else x

    def stacked(self, parts: Sequence[Any]) -> Tensor:
        return self.add("Concat", *parts, axis=0)

    def mean_row(self, x: Tensor) -> Tensor:
        return self.add("ReduceMean", x, [0])

    def lengths(self, x: Tensor) -> Tensor:
        return self.add("Reshape", self.add("ReduceL2", x, [1]), (1, -1))

    def softmax(self, x: Tensor, most: float) -> Tensor:
        return self.add("Softmax", self.add("Min", x, most))


class BatchedHeadsOps(FloatOps):
    """With attention in the form for which OpenVINO has a fused kernel."""

    def heads(self, x: Any, parts: int) -> Sequence[Tensor]:
        shape = (1, -1, self.width // HEAD_WIDTH, HEAD_WIDTH)
        split = self.graph.add_several(parts, "Split", x, axis=1, num_outputs=parts)
        return [self.add("Reshape", part, shape) for part in split]

    def attend(self, query: Any, key: Any, value: Any, kept: int | None = None) -> Tensor:
        add, swapped = self.add, (0, 2, 1, 3)
        query = self.rows(add("Transpose", query, perm=swapped), 0, kept)
        weights = add("Softmax", query @ add("Transpose", key, perm=(0, 2, 3, 1)))
        attended = weights @ add("Transpose", value, perm=swapped)
        return add("Reshape", add("Transpose", attended, perm=swapped), (-1, self.width))


class EightBitOps(FloatOps):
    """Attention itself stays in float32, since 8 bits lose its small weights."""

    def dense(self, x: Tensor, layer: Params, norm: Params | None = None, name: str = "") -> Tensor:
        kernel, bias = layer["kernel"], layer["bias"]
        if self.is_delicate(name):
            return super().dense(x, layer, norm)
        if name.endswith("fc2"):
            # A few tokens are far larger than the rest here, so each is scaled by its own range.
            ranges = self.add("Max", self.add("ReduceMax", x, [1]), _LEAST_RANGE)
            return self.product(x / ranges, kernel) * ranges + bias
        if norm is None:
            return self.product(x, kernel, bias)
        x, evened = self.evened(x, norm, kernel)
        return self.product(x, evened, bias + norm["bias"] @ kernel)

    def evened(self, x: Tensor, norm: Params, kernel: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The normalised input without its bias, and the kernel, in a form with the same product
        in which no channel stands out, and so takes up the range.

        Scale moves from the input to the kernel (SmoothQuant: Xiao et al., 2023). Then a rotation
        spreads each channel over 32 (QuaRot: Ashkboos et al., 2024).
        """
        weights = np.linalg.norm(kernel / (np.linalg.norm(kernel, axis=0) + 1e-30), axis=1) + 1e-3
        moved, group = np.sqrt(_spread(norm) / weights), len(_HADAMARD)
        x = self.add("Reshape", self.norm(x, {"scale": norm["scale"] / moved}), (-1, group))
        rotated = _HADAMARD @ (kernel * moved[:, None]).reshape(-1, group, kernel.shape[1])
        return self.add("Reshape", x @ _HADAMARD, (-1, self.width)), rotated.reshape(kernel.shape)

    def product(self, x: Tensor, kernel: np.ndarray, *bias: np.ndarray) -> Tensor:
        scale = self.steps(kernel) + np.float32(1e-30)
        inputs = (x, np.rint(kernel / scale).astype(np.int8), scale, np.zeros(len(scale), np.int8))
        return self.add("DynamicQuantizeMatMul", *inputs, *bias, domain=RUNTIMES_OWN)

    def steps(self, kernel: np.ndarray) -> np.ndarray:
        """What one step of each column's integers is worth.

        Without VNNI, x86 adds two neighbouring products in 16 bits. That cannot overflow if their
        weights add up to at most 128, so every processor gets the same sums by its fastest way.
        """
        return np.abs(np.vstack([kernel, kernel[::2] + kernel[1::2]])).max(axis=0) / 127

    def is_delicate(self, name: str) -> bool:
        return name in self.architecture.delicate


class CoarseOps(EightBitOps):
    """Poor on drawings, and liable to overflow. A model that was fitted with it keeps it."""

    def evened(self, x: Tensor, norm: Params, kernel: np.ndarray) -> tuple[Tensor, np.ndarray]:
        weights = (np.abs(kernel) / (np.abs(kernel).max(axis=0) + 1e-30)).max(axis=1) + 1e-3
        moved = _spread(norm) ** 0.25 / weights**0.75
        return self.norm(x, {"scale": norm["scale"] / moved}), kernel * moved[:, None]

    def steps(self, kernel: np.ndarray) -> np.ndarray:
        return np.abs(kernel).max(axis=0) / 127

    def is_delicate(self, name: str) -> bool:
        return False


def _spread(norm: Params) -> np.ndarray:
    """About how large each channel is after a norm."""
    return np.abs(norm["scale"]) + np.abs(norm["bias"]) / 3 + 1e-4


# Stored models and cached features go by these names, so other rounding needs a new one.
_OPS = {
    "float32": FloatOps,
    "bfloat16": BatchedHeadsOps,
    "int8": EightBitOps,
    "int8-coarse": CoarseOps,
}
