"""A fixed encoder, with how it sees images. Only `apply` needs JAX."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wsc_jax import runtime
from wsc_jax.errors import check_choice
from wsc_jax.fit.embedding.runtimes import fastest_arithmetic
from wsc_jax.images.decoding import DEFAULT, PLAIN, Decoding
from wsc_jax.images.files import ImageFiles
from wsc_jax.images.sources import Source
from wsc_jax.models.pretrained import (
    DEFAULT_WEIGHTS,
    LAST_STAGES,
    LAYERS,
    Pretrained,
    load_pretrained,
)

if TYPE_CHECKING:
    from jax import Array

logger = logging.getLogger(__name__)

DEFAULT_SIZE = 224
MOST_FEATURES = 400_000_000  # of all images together, for "auto" to consider all layers: 1.6 GB


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Images on the 0..255 scale to features, after resizing them to `size`.

    With `mirror`, the mirror image's features follow the image's own. Averaging the two instead
    would hide the difference between a left arrow and a right one.
    """

    weights: Pretrained
    size: int
    mirror: bool = False
    layers: str = "last"  # "all" adds the inner layers' features after the last one's
    arithmetic: str = "float32"  # a transformer's may be any that `onnx_transformer` writes
    decoding: Decoding = PLAIN
    draft: bool = False  # whether a large JPEG is decoded at a smaller size

    def __post_init__(self) -> None:
        check_choice("layers", self.layers, LAYERS)

    @property
    def fast(self) -> bool:
        return self.arithmetic != "float32"

    @property
    def has_graph(self) -> bool:
        """Whether `runtimes` can compute its features."""
        is_plain = not self.mirror and self.size == self.weights.rounded(self.size)
        return self.weights.is_transformer and is_plain

    def exact(self) -> "Extractor":
        return dataclasses.replace(self, arithmetic="float32", draft=False)

    def fastest(self) -> "Extractor":
        """On this machine. An accelerator is quickest with the exact encoder."""
        if not self.has_graph or not is_on_cpu():
            return self.exact()
        return dataclasses.replace(self, arithmetic=fastest_arithmetic(), draft=True)

    def for_prediction(self) -> "Extractor":
        """What a model keeps: without the shortcuts that an ONNX file could not take too."""
        if self.arithmetic == "bfloat16":
            return self.exact()
        return dataclasses.replace(self, draft=False)

    def files(self, paths: Sequence[Source]) -> ImageFiles:
        """Whole images, as this encoder is shown them."""
        return ImageFiles(paths, self.size, whole=True, decoding=self.decoding, draft=self.draft)

    def apply(self, variables: Mapping[str, Any], images: "Array") -> "Array":
        """The exact features, as a pure function, whatever its `arithmetic`."""
        import jax
        import jax.numpy as jnp

        x = images.astype(jnp.float32) / 255
        side = self.weights.rounded(self.size)
        if x.shape[1:3] != (side, side):
            x = jax.image.resize(x, (x.shape[0], side, side, x.shape[3]), "bicubic").clip(0, 1)
        if self.mirror:
            x = jnp.stack([x, x[:, :, ::-1]], axis=1).reshape(2 * x.shape[0], *x.shape[1:])
        # Otherwise a GPU rounds the factors of a float32 product to 11 bits, and a TPU to 8.
        with jax.default_matmul_precision("highest"):
            features = self.weights.features(variables, x, layers=self.layers)
        return features.reshape(images.shape[0], (1 + self.mirror) * features.shape[1])

    @property
    def width(self) -> int:
        return (1 + self.mirror) * self.weights.width(self.layers)

    @property
    def last_width(self) -> int:
        """How many of the first features are those of `layers="last"`."""
        return self.weights.width("last")

    @property
    def weights_digest(self) -> str:
        """Differs between two extractors whose weights, size or mirroring differ."""
        weights = self.weights
        views = (weights.backbone, self.size, self.mirror, LAST_STAGES, weights.mean, weights.std)
        return weights.digest(repr(views))

    @property
    def identity(self) -> str:
        """Differs between two extractors that give the same pixels other features."""
        return f"{self.weights_digest} {self.layers} {self.arithmetic}"

    def to_arrays(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name != "weights"}
        return {**self.weights.to_arrays(), **settings, "decoding": self.decoding.to_json()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extractor":
        names = (field.name for field in dataclasses.fields(cls)[1:])
        settings = {name: np.asarray(arrays[name]).item() for name in names}
        settings["decoding"] = Decoding.from_json(settings["decoding"])
        return cls(Pretrained.from_arrays(arrays), **settings)


@functools.cache
def is_on_cpu() -> bool:
    """Whether JAX would compute on the CPU. It is loaded only if it might not."""
    if runtime.runs_on_cpu():
        return True
    import jax

    return jax.default_backend() == "cpu"


def new_extractor(
    count: int,
    weights: str | None,
    image_size: int | None,
    fast: bool | None,
    layers: str,
    decoding: Decoding = DEFAULT,
) -> Extractor:
    """From the flags of `wsc fit` or `wsc embed`, which are None if they were not given."""
    pretrained = load_pretrained(DEFAULT_WEIGHTS if weights is None else weights)
    size = pretrained.rounded(image_size or DEFAULT_SIZE)
    if size != (image_size or size):
        logger.info(f"The image size is rounded to {size}, a whole number of patches.")
    extractor = with_layers(Extractor(pretrained, size, decoding=decoding), count, layers)
    return extractor if fast is False else extractor.fastest()


def with_layers(extractor: Extractor, count: int, layers: str) -> Extractor:
    """For `count` images. "auto" gives all layers to choose from, if memory allows."""
    check_choice("--layers", layers, ("auto", *LAYERS))
    if layers == "auto":
        layers = "all" if count * extractor.weights.width("all") <= MOST_FEATURES else "last"
        if layers == "last":
            logger.info("For so many images, all layers are used only with --layers all.")
    return dataclasses.replace(extractor, layers=layers)
