"""A fixed encoder, with how it sees images. Only `apply` loads JAX."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wsc_jax.errors import check_choice
from wsc_jax.images.decoding import GROUNDS, Source
from wsc_jax.images.files import ImageFiles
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
    fast: bool = False  # in 8-bit integers, where that is possible and close enough
    ground: str = "white"  # what shows through a transparent image

    def __post_init__(self) -> None:
        check_choice("layers", self.layers, LAYERS)
        check_choice("ground", self.ground, GROUNDS)

    def files(self, paths: Sequence[Source]) -> ImageFiles:
        """Whole images, as this encoder is shown them."""
        return ImageFiles(paths, self.size, whole=True, ground=self.ground)

    def apply(self, variables: Mapping[str, Any], images: "Array") -> "Array":
        """The exact features, as a pure function, whatever `fast` says."""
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

    def to_arrays(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name != "weights"}
        return {**self.weights.to_arrays(), **settings}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Extractor":
        """A setting that an earlier version did not store takes its default."""
        names = (field.name for field in dataclasses.fields(cls)[1:])
        settings = {name: np.asarray(arrays[name]).item() for name in names if name in arrays}
        return cls(Pretrained.from_arrays(arrays), **settings)


def new_extractor(
    count: int,
    weights: str | None,
    image_size: int | None,
    fast: bool | None,
    layers: str,
    ground: str = "contrast",
) -> Extractor:
    """From the flags of `wsc fit` or `wsc embed`, which are None if they were not given."""
    pretrained = load_pretrained(DEFAULT_WEIGHTS if weights is None else weights)
    size = pretrained.rounded(image_size or DEFAULT_SIZE)
    if size != (image_size or size):
        logger.info(f"The image size is rounded to {size}, a whole number of patches.")
    extractor = Extractor(pretrained, size, fast=fast is not False, ground=ground)
    return with_layers(extractor, count, layers)


def with_layers(extractor: Extractor, count: int, layers: str) -> Extractor:
    """For `count` images. "auto" gives all layers to choose from, if memory allows."""
    check_choice("--layers", layers, ("auto", *LAYERS))
    if layers == "auto":
        layers = "all" if count * extractor.weights.width("all") <= MOST_FEATURES else "last"
        if layers == "last":
            logger.info("For so many images, all layers are used only with --layers all.")
    return dataclasses.replace(extractor, layers=layers)
