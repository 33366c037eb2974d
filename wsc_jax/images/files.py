"""Images as the pixels that a model or a page needs, and the scan that checks each one once."""

import collections
import dataclasses
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wsc_jax.errors import UserError
from wsc_jax.images.decoding import DEFAULT, PLAIN, Decoding, may_be_deep, read
from wsc_jax.images.rows import Rows, Selection
from wsc_jax.images.scale import Range, common_scale
from wsc_jax.images.sources import (
    Crop,
    Recent,
    Source,
    UnreadableImage,
    digest_of,
    source_at,
    split_box,
    version_of,
)
from wsc_jax.progress import progress_bar

logger = logging.getLogger(__name__)

MARGIN = 0.1  # of a box's width and height, on each side of its crop
_FILES_IN_FLIGHT, _SCALE_SAMPLE = 256, 500
_THREADS = min(os.cpu_count() or 1, 8)
_PHOTOS = Recent(_THREADS + 2)


def load_image(
    source: Source,
    size: int,
    whole: bool = False,
    exact: bool = False,
    decoding: Decoding = PLAIN,
    draft: bool = False,
) -> np.ndarray:
    """The upright image as `uint8[size, size, 3]`: its centre square, or all of it, stretched.

    A JPEG has a shortcut to a smaller size, which an exported model cannot take. It is used for a
    centre square that need not be `exact`, and down to twice the size for a `draft`.
    """
    least = 2 * size if draft else None if whole or exact else size
    image = _image(source, least, decoding)
    if whole:
        return scale_image(image, size)
    width, height = image.size
    scale = min(width, height) / size
    left, top = (int((side / scale - size) / 2 + 1e-6) * scale for side in image.size)
    box = (left, top, min(left + size * scale, width), min(top + size * scale, height))
    if exact:
        return scale_image(image, size, box)
    return np.array(image.resize((size, size), Image.Resampling.BICUBIC, box))


def scale_image(
    image: Image.Image, size: int, box: tuple[float, float, float, float] | None = None
) -> np.ndarray:
    """Across and then down, as an exported model does. Pillow's own order depends on the shape."""
    left, top, right, bottom = box or (0, 0, *image.size)
    cubic, height = Image.Resampling.BICUBIC, image.height
    narrowed = image.resize((size, height), cubic, (left, 0, right, height))
    return np.array(narrowed.resize((size, size), cubic, (0, top, size, bottom)))


def load_photo(source: Source, longest_side: int, decoding: Decoding = DEFAULT) -> Image.Image:
    """All of the upright image in its own proportions, shrunk if need be but never enlarged."""
    image = _image(source, longest_side, decoding)
    image.thumbnail((longest_side, longest_side))
    return image


def _image(source: Source, size: int | None, decoding: Decoding) -> Image.Image:
    if not isinstance(source, Crop):
        return read(source, size, decoding).image
    # Decoded once for all its boxes, if they are asked for together.
    key = (version_of(source.photo), decoding)
    photo = _PHOTOS.get(key, lambda: read(source.photo, None, decoding))
    start, extent = np.reshape(source.box, (2, 2)) * photo.image.width / photo.size[0]
    first = np.maximum(np.floor(start - MARGIN * extent + 1e-9), 0)
    last = np.minimum(np.ceil(start + (1 + MARGIN) * extent - 1e-9), photo.image.size)
    if (first >= last).any():
        raise UnreadableImage(source, "the box lies outside the image")
    return photo.image.crop((*first, *last))


@dataclasses.dataclass(frozen=True)
class ImageFiles:
    """Images as `Rows`: each is decoded when it is asked for, from any thread."""

    paths: Sequence[Source]
    size: int
    whole: bool = False
    exact: bool = False
    decoding: Decoding = PLAIN
    draft: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.paths), self.size, self.size, 3)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8)

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        index = np.asarray(index)
        images = np.empty((*index.shape, *self.shape[1:]), np.uint8)
        for position, row in np.ndenumerate(index):
            images[position] = load_image(
                self.paths[row], self.size, self.whole, self.exact, self.decoding, self.draft
            )
        return images


@dataclasses.dataclass(frozen=True)
class ScaledImages:
    """An array of images as `Rows`, each scaled to a square as a file would be."""

    images: np.ndarray
    size: int
    dtype = np.dtype(np.uint8)

    def __post_init__(self) -> None:
        images = self.images
        if images.dtype != np.uint8 or images.shape[3:] != (3,) or 0 in images.shape[1:]:
            raise UserError(
                f"Images must be uint8[N, H, W, 3], not {images.dtype}{list(images.shape)}."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.images), self.size, self.size, 3)

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        scaled = np.empty((len(index), *self.shape[1:]), np.uint8)
        for position, image in enumerate(map(Image.fromarray, self.images[index])):
            scaled[position] = scale_image(image, self.size)
        return scaled


def are_files(rows: Rows) -> bool:
    return are_files(rows.source) if isinstance(rows, Selection) else isinstance(rows, ImageFiles)


class ImageScan(NamedTuple):
    """What is known of each image that decodes, and what is wrong with each that does not."""

    digests: dict[str, str]  # see `digest_of`
    unreadable: dict[str, str]
    patients: Mapping[str, int] = {}  # of DICOM files, numbered so that no identifier is kept
    decoding: Decoding = DEFAULT

    def duplicates(self) -> list[tuple[str, ...]]:
        """Groups of byte-identical files."""
        groups = collections.defaultdict(list)
        for file, digest in self.digests.items():
            groups[digest].append(file)
        return [tuple(group) for group in groups.values() if len(group) > 1]


def scan_images(root: Path | str, names: Sequence[str], decoding: Decoding = DEFAULT) -> ImageScan:
    """Decodes and hashes every image once, in threads, and keeps no pixels.

    The scan's `decoding` has the scale of the deep images, unless the given one had its own.
    """

    def inspect(together: list[str]) -> list[Any]:
        sources = [source_at(root, name) for name in together]
        try:
            picture = read(getattr(sources[0], "photo", sources[0]), 1, decoding)
            return [(digest_of(source), picture.range, picture.patient) for source in sources]
        except UnreadableImage as error:
            return [error.reason] * len(together)

    photos = [list(each) for _, each in itertools.groupby(names, lambda name: split_box(name)[0])]
    digests, unreadable, ranges, patients = {}, {}, {}, {}
    numbers: dict[str, int] = {}
    results = itertools.chain.from_iterable(_in_threads(inspect, photos, "Reading images"))
    for name, result in zip(names, results, strict=True):
        if isinstance(result, str):
            unreadable[name] = result
            continue
        digests[name], measured, patient = result
        if measured:
            ranges[split_box(name)[0]] = measured
        if patient:
            patients[name] = numbers.setdefault(patient, len(numbers))
    return ImageScan(digests, unreadable, patients, _scaled_for(ranges, decoding))


def with_scale(decoding: Decoding, sources: Sequence[Source]) -> Decoding:
    """As the scan would settle it, but from an even sample, so that every shard can afford it."""

    def measure(source: Source) -> Range | None:
        try:
            return read(source, 1, decoding).range if may_be_deep(source) else None
        except UnreadableImage:
            return None

    if decoding.scale or decoding.plain:
        return decoding
    sample = sources[:: len(sources) // _SCALE_SAMPLE + 1]
    ranges = zip(map(str, sample), _in_threads(measure, sample, "Measuring"), strict=True)
    return _scaled_for({name: each for name, each in ranges if each}, decoding)


def _scaled_for(ranges: Mapping[str, Range], decoding: Decoding) -> Decoding:
    if not ranges:
        return decoding
    black, white = scale = decoding.scale or common_scale(ranges.values()) or (0, 1)
    lost = [
        name
        for name, (low, high) in ranges.items()
        if low < high and min(high, white) - max(low, black) < (white - black) / 128
    ]
    if lost:
        logger.warning(
            f"Deep images are shown from {black:g} (black) to {white:g} (white), and on that scale "
            f"{len(lost):,} look blank, such as {lost[0]!r}, which runs from "
            f"{ranges[lost[0]][0]:g} to {ranges[lost[0]][1]:g}. Are they in other units?"
        )
    return dataclasses.replace(decoding, scale=scale)


def _in_threads(work: Callable[[Any], Any], items: Sequence[Any], title: str) -> Iterator[Any]:
    with ThreadPoolExecutor(_THREADS) as pool, progress_bar(len(items), title) as bar:
        for start in range(0, len(items), _FILES_IN_FLIGHT):
            yield from pool.map(work, chunk := items[start : start + _FILES_IN_FLIGHT])
            bar.update(len(chunk))
