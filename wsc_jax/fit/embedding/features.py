"""Every image's features: from the cache where its content has been seen, and else computed."""

import contextlib
import dataclasses
import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from wsc_jax.cache import cache_folder
from wsc_jax.errors import UserError, check_choice, check_range
from wsc_jax.fit.embedding.batches import Batches, computed_features
from wsc_jax.fit.embedding.extractor import DEFAULT_SIZE, Extractor, new_extractor
from wsc_jax.images.decoding import Decoding, describe
from wsc_jax.images.files import ImageFiles, ScaledImages, with_scale
from wsc_jax.images.listing import find_images
from wsc_jax.images.rows import Rows, Selection
from wsc_jax.images.sources import Crop, Source, digest_of, opened, source_at
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, LAYERS
from wsc_jax.progress import progress_bar

logger = logging.getLogger(__name__)

ROWS_A_LOOKUP = 256
LEAST_COSINE = 0.98  # between fast and exact features, for every image and layer that is checked
FEWEST_CHECKED, SHARE_CHECKED, MOST_CHECKED = 4, 0.02, 32
_TABLE = "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, value BLOB, checksum INT)"

PathLike = str | os.PathLike[str]


def embed(
    images: PathLike | Sequence[PathLike] | np.ndarray,
    weights: PathLike = DEFAULT_WEIGHTS,
    image_size: int = DEFAULT_SIZE,
    *,
    fast: bool = False,
    layers: str = "last",
    ground: str = "contrast",
    scale: tuple[float, float] | None = None,
    pages: str | None = None,
) -> np.ndarray:
    """The features that a pretrained encoder gives each whole image.

    Features are cached by each image's content, so a second call computes only what is new.

    Args:
      images: a folder, whose images come in the order of their sorted relative paths; a Parquet
        file with the images inside; one path or several; or an array `uint8[N, H, W, 3]`.
      weights: a Hugging Face name, a folder laid out like one, or a safetensors file.
      image_size: the side of the square to which images are scaled. It is rounded to a whole
        number of the encoder's patches.
      fast: on a CPU, run a transformer in 8-bit integers or bfloat16. The most unlike images are
        checked, and if one has a cosine below 0.98 with its exact features, all are exact.
      layers: "last", or "all" for those features followed by the inner layers' mean patches.
      ground: what a transparent image is laid on: "contrast", which is white, but grey under
        white marks; or "white".
      scale: the values that are black and white in 16-bit and float images. By default they are
        measured on `images`, so give them when features of several calls must be comparable.
      pages: what to take from a stack of pages: a page's number, "middle", "max", "min" or "mean".

    Returns:
      `float32[N, F]`, with a row for each image.
    """
    check_range("image_size", image_size, 14, 1024)
    check_choice("layers", layers, LAYERS)
    rows, decoding = _as_rows(images, image_size), Decoding(ground, scale, pages)
    if isinstance(rows, ImageFiles):
        rows = dataclasses.replace(rows, decoding=(decoding := with_scale(decoding, rows.paths)))
    if decoding.scale and scale is None:
        logger.warning(f"To put other images on the same scale, give scale={decoding.scale}.")
    flags = (os.fspath(weights), image_size, bool(fast), layers, decoding)
    extractor = new_extractor(rows.shape[0], *flags)
    return checked_features(extractor, dataclasses.replace(rows, size=extractor.size))[1]


def checked_features(
    extractor: Extractor, images: Rows, digests: Sequence[str] | None = None
) -> tuple[Extractor, np.ndarray]:
    """`extractor` and its `features_of`, or its exact form and those, if it strays from them."""
    features = features_of(extractor, images, digests)
    if not extractor.fast or not len(features):
        return extractor, features
    count = int(np.clip(SHARE_CHECKED * len(features), FEWEST_CHECKED, MOST_CHECKED))
    rows, exact = _most_unlike(features[:, : extractor.last_width], count), extractor.exact()
    wanted = features_of(exact, _some(images, rows), quiet=True)
    a, b = (x.reshape(-1, extractor.last_width) for x in (features[rows], wanted))
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    cosine = np.min((a * b).sum(axis=1) / np.maximum(lengths, 1e-30))
    if cosine >= LEAST_COSINE:
        return extractor, features
    logger.warning(
        f"On one of these images, the fast encoder's features have a cosine of only {cosine:.3f} "
        "with the exact ones. The exact encoder is used instead, which is slower."
    )
    return exact, features_of(exact, images, digests)


def _most_unlike(features: np.ndarray, count: int) -> np.ndarray:
    """Rows that are each the least like all before, so that a rare kind of image is among them."""
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features)) + 1e-30
    nearest, rows = np.full(len(features), -np.inf), []
    for _ in range(count):
        rows.append(nearest.argmin())
        nearest = np.maximum(nearest, features @ features[rows[-1]] / lengths / lengths[rows[-1]])
    return np.unique(rows)


def _some(images: Rows, rows: np.ndarray) -> Rows:
    if isinstance(images, ImageFiles):
        return dataclasses.replace(images, paths=[images.paths[row] for row in rows])
    return Selection(images, rows)


def features_of(
    extractor: Extractor, images: Rows, digests: Sequence[str] | None = None, *, quiet: bool = False
) -> np.ndarray:
    features = np.empty((images.shape[0], extractor.width), np.float32)
    for rows, values in feature_batches(extractor, images, digests, quiet=quiet):
        features[rows] = values
    return features


def feature_batches(
    extractor: Extractor, images: Rows, digests: Sequence[str] | None = None, *, quiet: bool = False
) -> Batches:
    """Some rows' numbers and their features at a time, in any order, until all have come.

    `digests` are those that a scan found. A file that has changed since is then an error.
    """
    if isinstance(images, ImageFiles):
        images = dataclasses.replace(images, draft=extractor.draft)
    count, cache = images.shape[0], FeatureCache(extractor)
    missing: dict[int, bytes] = {}
    with progress_bar(count, "Finding cached features") as bar:
        for rows in np.split(np.arange(count), range(ROWS_A_LOOKUP, count, ROWS_A_LOOKUP)):
            keys = dict(zip(rows.tolist(), _keys(images, rows, digests), strict=True))
            found = cache.read(list(keys.values()))
            missing |= {row: key for row, key in keys.items() if key not in found}
            if known := [row for row in keys if row not in missing]:
                yield np.array(known), np.stack([found[keys[row]] for row in known])
            bar.update(len(rows))
    if not quiet:
        logger.info(f"Computing the features of {len(missing):,} of {count:,} images.")
    for rows, values in computed_features(extractor, images, np.array(list(missing), int)):
        # A file that was replaced in the meantime must not be stored under either content.
        now = zip(rows.tolist(), _keys(images, rows, digests), values, strict=True)
        cache.write({key: value for row, key, value in now if key == missing[row]})
        yield rows, values


def _keys(images: Rows, rows: np.ndarray, digests: Sequence[str] | None) -> list[bytes]:
    if not isinstance(images, ImageFiles):
        shape = repr(images.shape[1:]).encode()
        return [hashlib.sha256(shape + image.tobytes()).digest() for image in images[rows]]
    reading, keys = f"{images.size} {images.whole} {images.exact} {images.decoding.to_json()}", []
    for row in rows:
        digest = digest_of(source := images.paths[row])  # It is much quicker than decoding.
        if digests is not None and digest != digests[row]:
            raise UserError(
                f"The image {source} changed while this command ran. Run it again, and leave the "
                "images as they are until it ends."
            )
        is_drafted = images.draft and _has_draft(source, images.size)
        keys.append(hashlib.sha256(f"{digest} {reading} {is_drafted}".encode()).digest())
    return keys


def _has_draft(source: Source, size: int) -> bool:
    """Any other image has the same features in a fit and in a prediction."""
    with opened(source) as stream:
        is_jpeg = not isinstance(source, Crop) and stream.read(2) == b"\xff\xd8"
    return is_jpeg and min(describe(source)[:2]) >= 4 * size


def _as_rows(
    images: PathLike | Sequence[PathLike] | np.ndarray, size: int
) -> ImageFiles | ScaledImages:
    if isinstance(images, str | os.PathLike):
        root, names = listed(Path(images).expanduser())
        return ImageFiles([source_at(root, name) for name in names], size, whole=True)
    items: Sequence = images if hasattr(images, "shape") else list(images)  # type: ignore[assignment]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return ImageFiles([Path(item).expanduser() for item in items], size, whole=True)
    try:
        return ScaledImages(np.asarray(items), size)
    except ValueError as error:
        raise UserError(
            "Images in an array must all have one shape. Give paths instead."
        ) from error


def listed(path: Path) -> tuple[Path, list[str]]:
    """The folder of a data set's images and their names, after naming what is left out."""
    root, names, skipped = find_images(path)
    for name, reason in [*skipped.items()][:1]:
        logger.warning(f"{len(skipped):,} file(s) are not read, such as {name!r}: {reason}.")
    return root, names


class FeatureCache:
    """One extractor's features by the content of each image, in the user's cache.

    It is a database, so that a killed run leaves whole rows and runs can share it. Whatever
    goes wrong with it costs time and nothing else.
    """

    def __init__(self, extractor: Extractor) -> None:
        folder, name = cache_folder("features"), extractor.identity.replace(" ", "-")
        self.path = folder and folder / f"{name}.sqlite"
        # All layers' features begin with the last one's, so `wsc fit` computes them once.
        self._wider = None
        if extractor.layers == "last" and not extractor.mirror:
            wider = FeatureCache(dataclasses.replace(extractor, layers="all"))
            self._wider = wider if wider.path and wider.path.exists() else None
        self._width = extractor.width

    def read(self, keys: list[bytes]) -> dict[bytes, np.ndarray]:
        found = self._wider.read(keys) if self._wider else {}
        with self._opened() as database:
            query = f"SELECT * FROM features WHERE image IN ({','.join('?' * len(keys))})"
            for key, value, checksum in database.execute(query, keys):
                if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                    found[key] = np.frombuffer(value, "<f4")
        return {key: value[: self._width] for key, value in found.items()}

    def write(self, features: Mapping[bytes, np.ndarray]) -> None:
        values = {key: row.astype("<f4").tobytes() for key, row in features.items()}
        rows = [(key, value, zlib.crc32(value)) for key, value in values.items()]
        with self._opened() as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            database = self._connect()
        except sqlite3.DatabaseError as error:
            self._recover(error)
            database = sqlite3.connect(":memory:")
            database.execute(_TABLE)
        try:
            with contextlib.closing(database), database:
                yield database
        except sqlite3.DatabaseError as error:
            self._recover(error)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path or ":memory:", timeout=60)
        try:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(_TABLE)
        except sqlite3.DatabaseError:
            database.close()
            raise
        return database

    def _recover(self, error: sqlite3.DatabaseError) -> None:
        if self.path and error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            logger.warning(f"The cached features in {self.path} were damaged, and are discarded.")
            self.path.unlink(missing_ok=True)
        else:
            logger.warning(f"Features cannot be kept in {self.path} ({error}), so they are not.")
            self.path = None
