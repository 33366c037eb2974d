"""Published weights, from Hugging Face, a folder laid out like it, or a safetensors file.

JAX and Flax are loaded only to compute features in JAX, and to convert a ResNet.
"""

import contextlib
import functools
import hashlib
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from wsc_jax.cache import cached_arrays
from wsc_jax.errors import UserError
from wsc_jax.models import transformer
from wsc_jax.models.transformer import ARCHITECTURES, Architecture

if TYPE_CHECKING:
    from jax import Array

logger = logging.getLogger(__name__)

LAYERS = ("last", "all")
LAST_STAGES = 2  # of a ResNet's four, which are its features with `layers="last"`
DEFAULT_WEIGHTS = "facebook/dinov2-small"
_SUPPORTED = (
    "Use facebook/dinov2-small, facebook/dinov2-base, google/vit-base-patch16-224, "
    "google/siglip-base-patch16-224, or a plain timm ResNet-18, 34 or 50, such as "
    "timm/resnet18.a1_in1k."
)
_WEIGHTS_FILE = "model.safetensors"
# Every encoder's first tensor has one of these names, behind whatever its wrapper was called.
_FIRST_TENSOR = re.compile(r"(.*\.)?(embeddings\.(cls_token|patch_embedding\.bias)|conv1\.weight)")
_NOT_FEATURES = re.compile(r"(fc|classifier|pooler)\..*|.*(num_batches_tracked|mask_token)")
# The mean and spread of each channel, for weights that do not come with their own.
_IMAGENET, _CENTRED = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ((0.5,) * 3, (0.5,) * 3)


@dataclass(frozen=True)
class Pretrained:
    backbone: str  # its name for `build_backbone`
    variables: dict[str, Any]  # "params" and "batch_stats", as float32 NumPy arrays
    mean: tuple[float, ...]  # of each channel, for pixels in [0, 1]
    std: tuple[float, ...]
    _digests: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def is_transformer(self) -> bool:
        return self.backbone in ARCHITECTURES

    @property
    def architecture(self) -> Architecture:
        """A transformer's."""
        return ARCHITECTURES[self.backbone]

    @property
    def patch(self) -> int:
        """Its side in pixels."""
        return self.architecture.patch if self.is_transformer else 1

    @property
    def blocks(self) -> list[str]:
        """The names of its repeated layers, in order."""
        names = [name for name in self.variables["params"] if name.startswith(("block", "layer"))]
        return sorted(names, key=lambda name: (len(name), name))

    def features(
        self,
        variables: Mapping[str, Any],
        pixels: "Array",
        dtype: Any = np.float32,
        layers: str = "last",
    ) -> "Array":
        """Those of images on the 0..1 scale, from `variables`: its own, on a device or traced."""
        if self.is_transformer:
            tokens = self.tokens(variables["params"], pixels, 0, dtype)
            return self.features_after(variables["params"], tokens, 0, dtype, layers)
        import jax.numpy as jnp

        from wsc_jax.models.resnet import ResNet

        model = ResNet(int(self.backbone.removeprefix("resnet")), False, dtype=jnp.dtype(dtype))
        x = self._standardised(pixels).astype(dtype)
        pooled = model.apply(variables, x, train=False, mutable="stages")[1]["stages"]["pooled"]
        parts = (*pooled[-LAST_STAGES:], *(pooled[:-LAST_STAGES] if layers == "all" else ()))
        return jnp.concatenate(parts, axis=1).astype(jnp.float32)

    def tokens(
        self, params: Any, pixels: "Array", blocks: int, dtype: Any, layers: str = "last"
    ) -> "Array":
        """A transformer's state `[N, rows, width]` after its first `blocks`."""
        from wsc_jax.models.flax_transformer import JaxOps

        ops = JaxOps(self.architecture, dtype)
        return transformer.tokens(ops, params, self._standardised(pixels), blocks, layers)

    def features_after(
        self,
        params: Any,
        tokens: "Array",
        blocks: int,
        dtype: Any = np.float32,
        layers: str = "last",
    ) -> "Array":
        """`features`, from the `tokens` of the first `blocks` and the same `layers`."""
        from wsc_jax.models.flax_transformer import JaxOps

        ops = JaxOps(self.architecture, dtype)
        rows = transformer.features(ops, params, tokens.astype(np.float32), blocks, layers)
        return rows.reshape(rows.shape[0], self.width(layers)).astype(np.float32)

    def _standardised(self, pixels: "Array") -> "Array":
        return (pixels - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)

    def width(self, layers: str) -> int:
        """The number of `features`."""
        params = self.variables["params"]
        if self.is_transformer:
            return self.architecture.width * (
                1 + len(transformer.POOLED_BLOCKS) * (layers == "all")
            )
        blocks = (params[f"layer{stage}_0"] for stage in (1, 2, 3, 4))
        widths = [block.get("bn3", block["bn2"])["scale"].size for block in blocks]
        return int(sum(widths[-LAST_STAGES:] if layers == "last" else widths))

    def rounded(self, size: int) -> int:
        """The side nearest to `size` that is made of whole patches."""
        return max((size + self.patch // 2) // self.patch, 1) * self.patch

    def digest(self, prefix: str) -> str:
        """The SHA-256 of `prefix` and every array."""
        if prefix not in self._digests:
            digest = hashlib.sha256(prefix.encode())
            for _, array in _leaves(self.variables):
                digest.update(np.ascontiguousarray(array).data)
            self._digests[prefix] = digest.hexdigest()
        return self._digests[prefix]

    def to_arrays(self) -> dict[str, Any]:
        flat = dict(_leaves(self.variables))
        pixels = {"mean": self.mean, "std": self.std}
        return {"backbone": self.backbone, "variables": list(flat), **pixels, **flat}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Pretrained":
        variables = _tree({name: arrays[name] for name in map(str, arrays["variables"])})
        mean, std = (tuple(np.asarray(arrays[name]).tolist()) for name in ("mean", "std"))
        return cls(str(arrays["backbone"]), variables, mean, std)


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sorted(tree.items()):
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def _tree(leaves: Mapping[str, np.ndarray]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in leaves.items():
        *path, leaf = name.split("/")
        functools.reduce(lambda home, key: home.setdefault(key, {}), path, tree)[leaf] = value
    return tree


def load_pretrained(source: str | os.PathLike[str]) -> Pretrained:
    """Loads a Hugging Face model by name or from a folder, or a local safetensors file.

    Where nothing names the pixels' mean and spread, they are those of the published weights.
    """
    source = os.fspath(source)
    path = Path(source).expanduser()
    config: dict[str, Any] = {}
    if not path.is_file():
        config, path = _read_config(source), model_file(source, _WEIGHTS_FILE)
    version = _version_of(path, is_downloaded=not Path(source).expanduser().exists())
    return _loaded(version, path, json.dumps(config), source)


@functools.lru_cache(1)  # Reading and hashing them again would take as long as six images.
def _loaded(version: str, path: Path, config: str, source: str) -> Pretrained:
    def convert() -> dict[str, Any]:
        return _converted(path, json.loads(config), source).to_arrays()

    return Pretrained.from_arrays(cached_arrays(f"{version} {config}", convert))


def _version_of(path: Path, *, is_downloaded: bool) -> str:
    """Changes with a file's content. A download's path names its commit, which saves hashing it."""
    try:
        if is_downloaded:
            return f"{path} {path.stat().st_mtime_ns}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"Cannot read the weights {path}: {error.strerror}.") from error


def _converted(path: Path, config: dict[str, Any], source: str) -> Pretrained:
    tensors = _read_tensors(path)
    for backbone, architecture in ARCHITECTURES.items():
        mark = architecture.tensor_name(("params", "block0", "norm1", "bias"))
        if mark in tensors and tensors[mark].shape == (architecture.width,):
            for key, value in architecture.settings.items():
                if config.get(key, value) != value:
                    raise _another_architecture(source, f"its {key} is {config[key]}")
            shapes, name_of = {"params": architecture.shapes()}, architecture.tensor_name
            variables = _to_flax(architecture.regular(tensors), backbone, shapes, name_of, source)
            mean, std = _IMAGENET if architecture.family == "dinov2" else _CENTRED
            break
    else:
        (backbone, variables), (mean, std) = _as_resnet(tensors, source), _IMAGENET
    pixels = tuple(config.get("mean") or mean), tuple(config.get("std") or std)
    return Pretrained(backbone, variables, *pixels)


def _as_resnet(tensors: dict[str, np.ndarray], source: str) -> tuple[str, dict[str, Any]]:
    import jax

    from wsc_jax.models import resnet

    if (depth := resnet.depth_of(tensors)) not in resnet.BLOCKS_PER_STAGE:
        raise _another_architecture(source, "the names of its tensors are not known")
    model, example = resnet.ResNet(depth, False), np.zeros((1, 32, 32, 3), "f4")
    expected = jax.eval_shape(lambda: model.init(jax.random.key(0), example, train=False))
    shapes, backbone = jax.tree.map(np.shape, expected), f"resnet{depth}"
    return backbone, _to_flax(tensors, backbone, shapes, resnet.timm_name, source)


def model_file(source: str, file: str) -> Path:
    """The local path of one of a model's files, which is downloaded if need be."""
    folder = Path(source).expanduser()
    if source and (folder / _WEIGHTS_FILE).is_file():
        return folder / file
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not source.endswith(".safetensors")
    if is_name and not folder.is_dir():
        return _download(source, file)
    raise UserError(
        f"The pretrained weights {source!r} are not a file, nor a folder with a model.safetensors. "
        f"Give one of those, or a Hugging Face name such as {DEFAULT_WEIGHTS}."
    )


def _download(name: str, file: str) -> Path:
    import huggingface_hub

    try:
        # A copy that is here needs no network, and keeps the features as they were.
        if isinstance(found := huggingface_hub.try_to_load_from_cache(name, file), str):
            return Path(found)
        if file == _WEIGHTS_FILE:
            with contextlib.suppress(Exception):  # The download itself will name the cause.
                about = huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file))
                if about.size:
                    logger.warning(f"Downloading {name} once: {about.size / 1e6:,.0f} MB.")
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # The hub's HTTP clients share no base class for their errors.
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UserError(
            f"Could not download {file} of {name} from Hugging Face: {reason}\n"
            "Check the name and the connection, or give the path of a local .safetensors file."
        ) from error


def _read_config(name: str) -> dict[str, Any]:
    """The model's settings and preprocessing. Some variants differ only where no weights are."""
    config = _read_json(model_file(name, "config.json"))
    if config.get("model_type") in transformer.FAMILIES:
        pixels = _read_json(model_file(name, "preprocessor_config.json"))
        config = config.get("vision_config", config)
        return {**config, "mean": pixels.get("image_mean"), "std": pixels.get("image_std")}
    architecture = config.get("architecture") or config.get("model_type", "of an unknown kind")
    if config and not re.fullmatch(r"(\w+_)?resnet(18|34|50)b?", architecture):
        raise UserError(f"{name} is {architecture}, which is not supported. {_SUPPORTED}")
    return config.get("pretrained_cfg", {})


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError, OSError) as error:
        raise UserError(f"{path} is damaged ({error}). Download it again.") from error


def _read_tensors(path: Path) -> dict[str, np.ndarray]:
    """The encoder's tensors, without the prefix that a wrapper such as `module.` gave them."""
    try:
        with safe_open(path, framework="np") as file:
            names = file.keys()
            first = (found[1] or "" for found in map(_FIRST_TENSOR.fullmatch, names) if found)
            prefix = min(first, key=len, default="")
            return {
                name.removeprefix(prefix): file.get_tensor(name).astype(np.float32)
                for name in names
                if name.startswith(prefix) and not _NOT_FEATURES.fullmatch(name[len(prefix) :])
            }
    except (SafetensorError, OSError, TypeError) as error:
        raise UserError(
            f"{path} is damaged or is not a safetensors file ({error}). "
            "Download it again; PyTorch's .pt, .pth and .bin files must be converted first."
        ) from error


def _another_architecture(source: str, reason: str) -> UserError:
    return UserError(f"{source} holds another architecture: {reason}. {_SUPPORTED}")


def _to_flax(
    tensors: dict[str, np.ndarray],
    backbone: str,
    shapes: Mapping[str, Any],
    name_of: Callable[[Any], str],
    source: str,
) -> dict[str, Any]:
    refuse = functools.partial(_another_architecture, source)
    unused, variables = dict(tensors), {}
    for path, shape in _leaves(shapes):
        name = name_of(tuple(path.split("/")))
        if name not in unused:
            raise refuse(f"it has no tensor {name}")
        tensor = unused.pop(name)
        value = tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        value = value.T if tensor.ndim == 2 else value
        if value.shape != shape:
            raise refuse(f"{name} has the shape {tensor.shape}")
        if not np.isfinite(value).all():
            raise UserError(f"{source} is damaged: {name} is not finite. Download it again.")
        variables[path] = np.ascontiguousarray(value)
    if unused:
        raise refuse(f"{backbone} has no tensor {min(unused)}")
    return _tree(variables)
