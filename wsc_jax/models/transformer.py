"""The vision transformer (Dosovitskiy et al., 2021), as DINOv2, ViT and SigLIP were published.

This is its one description. It is written in the operations of `Ops`, which `flax_transformer`
carries out in JAX, and which `onnx_transformer` records as a graph. It loads neither.
"""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

DEPTH = 12
HEAD_WIDTH = 64
POOLED_BLOCKS = (3, 6, 9, 12)  # counted from 1
MOST_DEVIATIONS, TINY = 4.0, 1e-6  # of `mean_patch`

Params = Mapping[str, Any]

_DINOV2_LAYERS = {
    "patches": "embeddings.patch_embeddings.projection",
    "positions": "embeddings.position_embeddings",
    "class_token": "embeddings.cls_token",
    "block": "encoder.layer",
    "norm": "layernorm",
    **{name: f"attention.attention.{name}" for name in ("query", "key", "value")},
    "out": "attention.output.dense",
    **{name: f"mlp.{name}" for name in ("fc1", "fc2")},
    **{"gain1": "layer_scale1.lambda1", "gain2": "layer_scale2.lambda1"},
    **{"kernel": "weight", "scale": "weight"},
}
_VIT_LAYERS = {
    **_DINOV2_LAYERS,
    **{"norm1": "layernorm_before", "norm2": "layernorm_after"},
    **{"fc1": "intermediate.dense", "fc2": "output.dense"},
}
SIGLIP_LAYERS = {
    **_DINOV2_LAYERS,
    "patches": "embeddings.patch_embedding",
    "positions": "embeddings.position_embedding.weight",
    "block": "encoder.layers",
    "norm": "post_layernorm",
    **{name: f"self_attn.{name[0]}_proj" for name in ("query", "key", "value")},
    "out": "self_attn.out_proj",
    **{"norm1": "layer_norm1", "norm2": "layer_norm2"},
}
_LAYERS = {"dinov2": _DINOV2_LAYERS, "vit": _VIT_LAYERS, "siglip": SIGLIP_LAYERS}
FAMILIES = tuple(_LAYERS)


@dataclasses.dataclass(frozen=True)
class Architecture:
    family: str  # the `model_type` of Hugging Face's config.json
    width: int
    patch: int  # its side in pixels
    grid: int  # patches along a side of the stored positions
    epsilon: float = 1e-6
    # The layers that stay in float32 beside 8 bits. Rounding in the first block makes the blank
    # patches of a drawing differ from each other, which the later blocks take for a texture.
    delicate: tuple[str, ...] = ("block0/out", "block0/fc1", "block0/fc2")

    @property
    def has_tanh_gelu(self) -> bool:
        return self.family == "siglip"

    @property
    def settings(self) -> dict[str, Any]:
        """What config.json must say, since the weights do not show it."""
        return {
            "num_attention_heads": self.width // HEAD_WIDTH,
            "hidden_act": "gelu_pytorch_tanh" if self.has_tanh_gelu else "gelu",
            "layer_norm_eps": self.epsilon,
        }

    def shapes(self, channels: int = 3) -> dict[str, Any]:
        """Those of the parameters, in their tree."""
        width, is_siglip = self.width, self.family == "siglip"
        norm = {"scale": (width,), "bias": (width,)}
        square = {"kernel": (width, width), "bias": (width,)}
        shared = {
            **dict.fromkeys(("query", "key", "value", "out"), square),
            "norm2": norm,
            "fc1": {"kernel": (width, 4 * width), "bias": (4 * width,)},
            "fc2": {"kernel": (4 * width, width), "bias": (width,)},
        }
        gains = dict.fromkeys(("gain1", "gain2") if self.family == "dinov2" else (), (width,))
        token = (1, 1, width)
        return {
            "patches": {"kernel": (self.patch, self.patch, channels, width), "bias": (width,)},
            "positions": (1, self.grid**2 + (not is_siglip), width),
            **{f"block{number}": {**shared, "norm1": norm, **gains} for number in range(DEPTH)},
            "norm": norm,
            **({"head": {**shared, "probe": token}} if is_siglip else {"class_token": token}),
        }

    def tensor_name(self, path: Sequence[str]) -> str:
        """`("params", "block2", "fc1", "kernel")` is DINOv2's `encoder.layer.2.mlp.fc1.weight`."""
        parts = re.sub(r"block(?=\d)", "block.", ".".join(path[1:])).split(".")
        return ".".join(_LAYERS[self.family].get(part, part) for part in parts)

    def regular(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The published tensors, with SigLIP's positions and head laid out like the others."""
        regular = {}
        for name, tensor in tensors.items():
            if name.startswith("head.attention.in_proj_"):
                for kind, part in zip("qkv", np.array_split(tensor, 3), strict=True):
                    regular[f"head.self_attn.{kind}_proj.{name.rpartition('_')[2]}"] = part
            else:
                name = name.replace("head.attention", "head.self_attn")
                name = name.replace("head.layernorm", "head.layer_norm2")
                regular[name] = tensor[None] if name == SIGLIP_LAYERS["positions"] else tensor
        return regular


ARCHITECTURES = {
    "dinov2_small": Architecture("dinov2", 384, 14, 37),
    "dinov2_base": Architecture("dinov2", 768, 14, 37),
    "vit_base": Architecture("vit", 768, 16, 14, 1e-12),
    "siglip_base": Architecture("siglip", 768, 16, 14),
}


class Ops(Protocol):
    """Operations on matrices `[rows, width]`, which also have `+`, `-` and `@`."""

    xp: Any  # the array namespace of the parameters

    def patches(self, pixels: Any, layer: Params, positions: Any) -> Any:
        """A row for each patch. `positions` is `[grid, grid, width]`, and is resized to fit."""

    def norm(self, x: Any, layer: Params | None = None) -> Any:
        """Layer normalisation. Without a `layer`, each row is only standardised."""

    def dense(self, x: Any, layer: Params, norm: Params | None = None, name: str = "") -> Any:
        """`x @ kernel + bias`, after the `norm` if there is one."""

    def gelu(self, x: Any) -> Any: ...

    def heads(self, x: Any, parts: int) -> Sequence[Any]:
        """The columns in equal parts, each divided among the heads as `attend` needs them."""

    def attend(self, query: Any, key: Any, value: Any, kept: int | None = None) -> Any:
        """`softmax(query @ key.T) @ value` of each head side by side, for `kept` rows or all."""

    def rows(self, x: Any, start: int, stop: int | None = None) -> Any: ...

    def stacked(self, parts: Sequence[Any]) -> Any:
        """All their rows."""

    def mean_row(self, x: Any) -> Any: ...

    def lengths(self, x: Any) -> Any:
        """Those of the rows, as one row."""

    def softmax(self, x: Any, most: float) -> Any:
        """Of each row, after cutting its values down to `most`."""


def tokens(ops: Ops, params: Params, pixels: Any, blocks: int = 0, layers: str = "last") -> Any:
    """The state after the first `blocks`: what they have pooled, any class token, the patches."""
    positions, first = params["positions"][0], int("class_token" in params)
    side = round((len(positions) - first) ** 0.5)
    x = ops.patches(pixels, params["patches"], positions[first:].reshape(side, side, -1))
    if first:
        x = ops.stacked([params["class_token"][0] + positions[:1], x])
    x, pooled = _through(ops, params, x, range(blocks), layers)
    return ops.stacked([*pooled, x]) if pooled else x


def features(ops: Ops, params: Params, x: Any, blocks: int = 0, layers: str = "last") -> Any:
    """From `tokens` to the image's summary as one row. With "all" `layers`, the `mean_patch`
    after each of `POOLED_BLOCKS` follows as a row."""
    carried = sum(number <= blocks for number in POOLED_BLOCKS) if layers == "all" else 0
    earlier, x = ([ops.rows(x, 0, carried)], ops.rows(x, carried)) if carried else ([], x)
    x, pooled = _through(ops, params, x, range(blocks, DEPTH - 1), layers)
    name = f"block{DEPTH - 1}"
    last, has_class_token = params[name], "class_token" in params
    query, key, value = _heads(ops, last, x, name)
    if layers == "all" or not has_class_token:
        every = _rest(ops, last, x, ops.attend(query, key, value), name)
    if layers == "all":
        pooled.append(mean_patch(ops, ops.rows(every, int(has_class_token))))
    if has_class_token:  # It goes through the last block alone, to be the same with any `layers`.
        summary = _rest(ops, last, ops.rows(x, 0, 1), ops.attend(query, key, value, 1), name)
        summary = ops.norm(summary, params["norm"])
    else:
        summary = _probed(ops, params["head"], every, params["norm"])
    return ops.stacked([summary, *earlier, *pooled])


def block(ops: Ops, params: Params, x: Any, name: str = "", kept: int | None = None) -> Any:
    """With `kept`, only the first so many rows go on, after they have attended to all."""
    query, key, value = _heads(ops, params, x, name)
    return _rest(ops, params, ops.rows(x, 0, kept), ops.attend(query, key, value, kept), name)


def mean_patch(ops: Ops, patches: Any) -> Any:
    """One row, with more weight on the patches that stand out.

    In a plain mean a small defect is lost in the surface around it. Here a patch counts e times
    as much for each standard deviation that it lies further from the rest, up to a limit.
    """
    patches = ops.norm(patches)
    deviations = ops.norm(ops.lengths(patches - ops.mean_row(patches)))
    return ops.softmax(deviations, MOST_DEVIATIONS) @ patches


def _through(ops: Ops, params: Params, x: Any, numbers: range, layers: str) -> tuple[Any, list]:
    pooled = []
    for number in numbers:
        x = block(ops, params[f"block{number}"], x, f"block{number}")
        if layers == "all" and number + 1 in POOLED_BLOCKS:
            pooled.append(mean_patch(ops, ops.rows(x, int("class_token" in params))))
    return x, pooled


def _heads(ops: Ops, params: Params, x: Any, name: str) -> Sequence[Any]:
    query = _scaled(params["query"], HEAD_WIDTH**-0.5)
    layer = _side_by_side(ops, query, params["key"], params["value"])
    return ops.heads(ops.dense(x, layer, params["norm1"], f"{name}/heads"), 3)


def _rest(ops: Ops, params: Params, x: Any, attended: Any, name: str) -> Any:
    out = _scaled(params["out"], params.get("gain1", 1))
    return _with_mlp(ops, params, x + ops.dense(attended, out, name=f"{name}/out"), name)


def _with_mlp(ops: Ops, params: Params, x: Any, name: str) -> Any:
    y = ops.gelu(ops.dense(x, params["fc1"], params["norm2"], f"{name}/fc1"))
    return x + ops.dense(y, _scaled(params["fc2"], params.get("gain2", 1)), name=f"{name}/fc2")


def _probed(ops: Ops, params: Params, x: Any, norm: Params) -> Any:
    """SigLIP has no class token. One learnt query attends to the patches (Zhai et al., 2023)."""
    layer = _scaled(params["query"], HEAD_WIDTH**-0.5)
    query = ops.heads(params["probe"][0] @ layer["kernel"] + layer["bias"], 1)
    layer = _side_by_side(ops, params["key"], params["value"])
    attended = ops.attend(*query, *ops.heads(ops.dense(x, layer, norm, "head/heads"), 2))
    return _with_mlp(ops, params, ops.dense(attended, params["out"], name="head/out"), "head")


def _scaled(layer: Params, factor: Any) -> Params:
    return {part: value * factor for part, value in layer.items()}


def _side_by_side(ops: Ops, *layers: Params) -> Params:
    return {part: ops.xp.concatenate([each[part] for each in layers], -1) for part in layers[0]}


def resized(ops: Ops, grid: Any, rows: int, columns: int) -> Any:
    """Stored positions `[side, side, width]` as `[rows * columns, width]`."""
    down, across = _cubic_weights(len(grid), rows), _cubic_weights(len(grid), columns)
    positions = ops.xp.einsum("ia,abw,jb->ijw", down, grid, across, optimize=True)
    return positions.reshape(rows * columns, -1)


def _cubic_weights(given: int, wanted: int) -> np.ndarray:
    """PyTorch's bicubic interpolation, which is sharper than JAX's and repeats the edge."""
    centres = (np.arange(wanted) + 0.5) * given / wanted - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d, a = np.abs(taps - centres[:, None]), -0.75
    kernel = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2)
    weights = np.zeros((wanted, given), np.float32)
    np.add.at(weights, (np.arange(wanted)[:, None], taps.clip(0, given - 1)), kernel)
    return weights
