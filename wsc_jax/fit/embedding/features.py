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
from wsc_jax.errors import UserError, check_range
from wsc_jax.fit.embedding import quantised
from wsc_jax.fit.embedding.batches import Batches, computed_features, is_on_cpu
from wsc_jax.fit.embedding.extractor import DEFAULT_SIZE, Extractor
from wsc_jax.images.decoding import ImageBytes, fades_on_white
from wsc_jax.images.files import ImageFiles, ScaledImages, UnreadableImage, list_images
from wsc_jax.images.rows import Rows
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained
from wsc_jax.progress import progress_bar

logger = logging.getLogger(__name__)

ROWS_A_LOOKUP = 256
IMAGES_A_CHECK = 4
MANY_IMAGES = 1000  # beside which a check of their own costs little
LEAST_COSINE = 0.98  # between fast and exact features, as a mean over the images of a check
_TABLE = "CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, value BLOB, checksum INT)"

PathLike = str | os.PathLike[str]


def embed(
    images: PathLike | Sequence[PathLike] | np.ndarray,
    weights: PathLike = DEFAULT_WEIGHTS,
    image_size: int = DEFAULT_SIZE,
    *,
    fast: bool = False,
    layers: str = "last",
    ground: str = "white",
) -> np.ndarray:
    """The features `float32[N, F]` that a pretrained encoder gives each whole image.

    Args:
      images: a folder, whose images come in the order of their sorted relative paths; one path
        or several; or an array `uint8[N, H, W, 3]`.
      weights: a Hugging Face name, a folder laid out like one, or a safetensors file.
      image_size: the side of the square to which images are scaled. It is rounded to a whole
        number of the encoder's patches.
      fast: on a CPU, run a transformer in 8-bit integers, if that is close to the exact one.
      layers: "last", or "all" for those features followed by the inner layers' mean patches.
      ground: what a transparent image is laid on: "white", or "contrast", which is grey under
        white marks.

    Features are cached by each image's content, so a second call computes only what is new.
    """
    check_range("image_size", image_size, 14, 1024)
    rows = _as_rows(images, image_size)
    pretrained = load_pretrained(weights)
    size = pretrained.rounded(image_size)
    extractor = Extractor(pretrained, size, layers=layers, fast=bool(fast), ground=ground)
    return features_of(extractor, dataclasses.replace(rows, size=size))


def features_of(extractor: Extractor, images: Rows) -> np.ndarray:
    features = np.empty((images.shape[0], extractor.width), np.float32)
    for rows, values in feature_batches(extractor, images):
        features[rows] = values
    return features


def feature_batches(extractor: Extractor, images: Rows) -> Batches:
    """Some rows' numbers and their features at a time, in any order, until all have come."""
    count = images.shape[0]
    extractor = checked(extractor, images, on_these=count > MANY_IMAGES)
    images, cache = _as_seen_by(extractor, images), FeatureCache(extractor)
    missing: dict[int, bytes] = {}
    with progress_bar(count, "Finding cached features") as bar:
        for rows in np.split(np.arange(count), range(ROWS_A_LOOKUP, count, ROWS_A_LOOKUP)):
            keys = dict(zip(rows.tolist(), _keys(images, rows), strict=True))
            found = cache.read(list(keys.values()))
            missing |= {row: key for row, key in keys.items() if key not in found}
            if known := [row for row in keys if row not in missing]:
                yield np.array(known), np.stack([found[keys[row]] for row in known])
            bar.update(len(rows))
    logger.info(f"Computing the features of {len(missing):,} of {count:,} images.")
    _warn_of_white_marks(images, list(missing))
    for rows, values in computed_features(extractor, images, np.array(list(missing), int)):
        # A file that was replaced in the meantime must not be stored under either content.
        now = zip(rows.tolist(), _keys(images, rows), values, strict=True)
        cache.write({key: value for row, key, value in now if key == missing[row]})
        yield rows, values


def checked(extractor: Extractor, images: Rows, *, on_these: bool = True) -> Extractor:
    """`extractor`, or its exact form where the fast one cannot run or strays from it.

    Unless `on_these`, it is enough that this processor has passed on other images.
    """
    if not extractor.fast:
        return extractor
    exact, count = dataclasses.replace(extractor, fast=False), images.shape[0]
    if extractor.mirror or not extractor.weights.is_transformer or not is_on_cpu():
        return exact
    rows = np.unique(np.linspace(0, count - 1, min(count, IMAGES_A_CHECK)).astype(int))
    cache, drafts = FeatureCache(extractor), _as_seen_by(extractor, images)
    passed, keys = quantised.processor().encode(), _keys(drafts, rows)
    needed = {passed, *(keys if on_these else ())}
    if not count or cache.read(list(needed)).keys() == needed:
        return extractor

    originals = ScaledImages(_as_seen_by(exact, images)[rows], extractor.size)
    last = dataclasses.replace(exact, layers="last")
    wanted, got = (
        np.concatenate([values for _, values in computed_features(*each)])
        for each in ((last, originals, np.arange(len(rows))), (extractor, drafts, rows))
    )
    leading = got[:, : last.width]
    lengths = np.linalg.norm(wanted, axis=1) * np.linalg.norm(leading, axis=1)
    cosine = np.mean((wanted * leading).sum(axis=1) / np.maximum(lengths, 1e-30))
    if not cosine >= LEAST_COSINE:
        logger.warning(
            f"On {len(rows)} of these images, the fast encoder's features have a cosine of only "
            f"{cosine:.3f} with the exact ones. The exact encoder is used instead, which is slower."
        )
        return exact
    now = zip(keys, _keys(drafts, rows), got, strict=True)
    cache.write({passed: got[0], **{key: value for key, again, value in now if key == again}})
    return extractor


def _as_seen_by(extractor: Extractor, images: Rows) -> Rows:
    if isinstance(images, ImageFiles):
        return dataclasses.replace(images, ground=extractor.ground, draft=extractor.fast)
    return images


def _warn_of_white_marks(images: Rows, rows: list[int]) -> None:
    if not isinstance(images, ImageFiles) or images.ground != "white":
        return
    if faded := [row for row in rows if fades_on_white(images.paths[row])]:
        logger.warning(
            f"{len(faded):,} images, such as {images.paths[faded[0]]}, have white marks on a "
            "transparent ground, and come out blank or faint on white. `embed` shows them with "
            'ground="contrast", and so does a new `wsc fit`.'
        )


def _keys(images: Rows, rows: np.ndarray) -> list[bytes]:
    if not isinstance(images, ImageFiles):
        shape = repr(images.shape[1:]).encode()
        return [hashlib.sha256(shape + image.tobytes()).digest() for image in images[rows]]
    # Hashing a photo is much quicker than decoding it.
    reading = (
        f"ImageFiles(paths=(), size={images.size}, whole={images.whole}, exact={images.exact})"
    )
    keys = []
    for content in (content_of(images.paths[row]) for row in rows):
        is_jpeg = content.startswith(b"\xff\xd8")  # and so the same on any ground
        ground = "" if is_jpeg or images.ground == "white" else images.ground
        keys.append(hashlib.sha256((ground + reading).encode() + content).digest())
    return keys


def content_of(path: PathLike | ImageBytes) -> bytes:
    if isinstance(path, ImageBytes):
        return path.getvalue()
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise UnreadableImage(Path(path), error.strerror or str(error)) from error


def _as_rows(
    images: PathLike | Sequence[PathLike] | np.ndarray, size: int
) -> ImageFiles | ScaledImages:
    if isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        paths = [path] if path.is_file() else [path / file for file in list_images(path)]
        if not paths:
            raise UserError(f"{path} holds no images. Give a folder of JPEG, PNG or similar files.")
        return ImageFiles(paths, size, whole=True)
    items: Sequence = images if hasattr(images, "shape") else list(images)  # type: ignore[assignment]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return ImageFiles([Path(item).expanduser() for item in items], size, whole=True)
    try:
        return ScaledImages(np.asarray(items), size)
    except ValueError as error:
        raise UserError(
            "Images in an array must all have one shape. Give paths instead."
        ) from error


class FeatureCache:
    """One extractor's features by the content of each image, in the user's cache.

    It is a database, so that a killed run leaves whole rows and runs can share it. Whatever
    goes wrong with it costs time and nothing else.
    """

    def __init__(self, extractor: Extractor) -> None:
        folder, name = cache_folder("features"), extractor.weights_digest
        # Earlier versions kept an accelerator's rounded features under the plain name.
        kinds = {"layers": extractor.layers == "all", f"fast{quantised.VERSION}": extractor.fast}
        kinds["float32"] = not is_on_cpu()
        suffix = "".join(f"-{kind}" for kind, applies in kinds.items() if applies)
        self.path = folder and folder / f"{name[:32]}{suffix}.sqlite"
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
