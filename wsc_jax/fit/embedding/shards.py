"""A folder of stored features, which any number of machines fill at once.

`features.json` says which encoder they are from. Each process adds files of its own, which appear
whole and are never changed, so nothing is locked. Features are found by an image's content.
"""

import dataclasses
import fnmatch
import hashlib
import logging
import os
import shlex
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.embedding.batches import computed_features
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import MOST_CHECKED
from wsc_jax.images.decoding import Decoding
from wsc_jax.images.files import ImageFiles, load_image, scan_images
from wsc_jax.images.sources import ImageBytes, UnreadableImage, content_of, source_at, split_box
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained
from wsc_jax.progress import progress_bar
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.upgrade import upgraded

logger = logging.getLogger(__name__)

DESCRIPTION = "features.json"
# A part is written after a tenth of the time so far, within these bounds. A kill loses no more.
LEAST_SECONDS, MOST_SECONDS, MOST_ROWS = 2, 60, 4096
MOST_NAMED_SHARDS = 8
_DESCRIBED = {"weights", "image_size", "layers", "arithmetic", "decoding", "encoder", "shards"}


class FeatureFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder, self.name = RunFolder(path), os.fspath(path)

    @property
    def is_started(self) -> bool:
        return self.folder.has(DESCRIPTION)

    def description(self) -> dict[str, Any]:
        if not self.is_started:
            raise UserError(
                f"{self.name} holds no features. Compute them with: "
                f"wsc embed IMAGES --out {shlex.quote(self.name)}"
            )
        stored = self.folder.read_json(DESCRIPTION)
        if not stored.keys() >= _DESCRIBED:
            raise UserError(f"{self.name} has a {DESCRIPTION} that is not from `wsc embed`.")
        return stored

    def start(self, extractor: Extractor, weights: str | None, shards: int) -> None:
        """Unless another shard has, which may have chosen another arithmetic."""
        weights = weights or DEFAULT_WEIGHTS
        if os.path.exists(path := os.path.expanduser(weights)):
            weights = os.path.abspath(path)
        flags = {"weights": weights, "image_size": extractor.size, "layers": extractor.layers}
        flags |= {"arithmetic": extractor.arithmetic, "decoding": extractor.decoding.to_json()}
        with self.folder.writing(DESCRIPTION):
            self.folder.path.mkdir(parents=True, exist_ok=True)
        if not self.is_started:
            about = {"encoder": _identity(extractor), "shards": shards}
            self.folder.write_json(DESCRIPTION, {**flags, **about})

    def extractor(
        self,
        weights: str | None = None,
        image_size: int | None = None,
        fast: bool | None = None,
        layers: str | None = None,
        pages: str | None = None,
    ) -> Extractor:
        """The one that the features are from. A flag that names another is refused."""
        stored = self.description()
        pretrained = load_pretrained(weights or stored["weights"])
        decoding, was_fast = (
            Decoding.from_json(stored["decoding"]),
            stored["arithmetic"] != "float32",
        )
        is_fast = was_fast if fast is None else fast and pretrained.is_transformer
        extractor = Extractor(
            pretrained,
            pretrained.rounded(image_size or stored["image_size"]),
            layers="all" if layers == "all" else stored["layers"],
            arithmetic=stored["arithmetic"],
            decoding=dataclasses.replace(decoding, pages=pages or decoding.pages),
            draft=was_fast,
        )
        if _identity(extractor) == stored["encoder"] and is_fast == was_fast:
            return extractor
        flags = (
            f"--weights {shlex.quote(weights or stored['weights'])} --image-size {extractor.size} "
            f"--layers {extractor.layers} --{'' if is_fast else 'no-'}fast"
        ) + f" --pages {extractor.decoding.pages}" * bool(extractor.decoding.pages)
        differences = {
            f"--image-size {stored['image_size']}": extractor.size != stored["image_size"],
            f"--layers {stored['layers']}": extractor.layers != stored["layers"],
            "--fast" if was_fast else "--no-fast": is_fast != was_fast,
            f"--weights {stored['weights']}": weights not in (None, stored["weights"]),
            f"--pages {decoding.pages or 'left out'}": extractor.decoding != decoding,
        }
        if made_with := [flag for flag, differs in differences.items() if differs]:
            cause = f"made with {' '.join(made_with)}. Give the same, or compute others"
        else:
            cause = f"since {stored['weights']} or wsc_jax has changed. Compute them again"
        raise UserError(
            f"{self.name} holds the features of another encoder, {cause} with: "
            f"wsc embed IMAGES --out NEW_FOLDER {flags}"
        )

    def fill(
        self, extractor: Extractor, root: Path, files: Sequence[str], shard: int, shards: int
    ) -> tuple[int, int]:
        """Adds what one shard lacks. Returns how many of its images have features, and are new."""
        mine = [file for file in files if _shard_of(file, shards) == shard]
        stored = {
            digest
            for part in self._parts(extractor, root, "digests")
            for digest in part["digests"].tolist()
        }
        images = _ImagesAsTheyAre(extractor, root, _without_features(stored, root, mine))
        logger.info(f"Computing the features of {len(images.files):,} of {len(mine):,} images.")
        for rows, features in _in_parts(extractor, images):
            is_read = [row in images.digests for row in rows]
            part = {
                "encoder": _identity(extractor),
                "files": np.array([images.files[row] for row in rows[is_read]], str),
                "digests": np.array([images.digests[row] for row in rows[is_read]], "S64"),
                "features": features[is_read],
            }
            if any(is_read):
                self.folder.write_arrays(f"shard-{shard}-of-{shards}.{uuid.uuid4().hex}.npz", part)
        left_out = len(images.files) - len(images.digests)
        return len(mine) - left_out, len(images.digests)

    def read(
        self,
        extractor: Extractor,
        root: Path,
        files: Sequence[str],
        digests: Sequence[str],
        width: int,
    ) -> np.ndarray:
        """The first `width` features of these files, whose contents have these SHA-256 digests."""
        contents, first, position = np.unique(np.array(digests, "S64"), True, True)
        features = np.empty((len(files), width), np.float32)
        is_found = np.zeros(len(contents), bool)
        with progress_bar(len(contents), "Reading features") as bar:
            for part in self._parts(extractor, root, "digests", "features"):
                at = np.searchsorted(contents, part["digests"]).clip(max=len(contents) - 1)
                is_wanted = (contents[at] == part["digests"]) & ~is_found[at]
                features[first[at[is_wanted]]] = part["features"][is_wanted, :width]
                is_found[at[is_wanted]] = True
                bar.update(int(is_wanted.sum()))
        if not is_found.all():
            lacking = [files[row] for row in np.flatnonzero(~is_found[position]).tolist()]
            raise self._lacks(extractor, root, lacking, len(files))
        copies = np.flatnonzero(first[position] != np.arange(len(files)))
        features[copies] = features[first[position[copies]]]
        return features

    def _parts(self, extractor: Extractor, root: Path, *names: str) -> Iterator[dict[str, Any]]:
        # Not by `glob`, which would read brackets in the folder's own path as a pattern.
        for path in sorted(self.folder.path.iterdir()):
            if not fnmatch.fnmatchcase(path.name, "shard-*-of-*.*.npz"):
                continue
            cure = f"Delete it, and run: {self._command(root)}"
            try:
                with path.open("rb") as file, np.load(file) as stored:
                    part = {name: stored[name] for name in ("format_version", "encoder", *names)}
            except Exception as error:  # NumPy and zipfile raise a dozen kinds.
                raise UserError(f"{path} is damaged ({error}). {cure}") from error
            part = upgraded("shard.npz", part, path)
            if str(part["encoder"]) != _identity(extractor):
                raise UserError(f"{path} is from another encoder than the rest. {cure}")
            yield part

    def _lacks(self, extractor: Extractor, root: Path, lacking: list[str], count: int) -> UserError:
        named = {file for part in self._parts(extractor, root, "files") for file in part["files"]}
        shards = self.description()["shards"]
        causes = []
        if any(split_box(file)[1] for file in lacking):
            return UserError(f"{self.name} holds whole images, not boxes. Leave out --features.")
        if changed := [file for file in lacking if file in named]:
            causes.append(f"{len(changed):,} changed since, such as {changed[0]}")
        if absent := [file for file in lacking if file not in named]:
            first, *others = sorted({_shard_of(file, shards) for file in absent})
            work = f"shard {first}/{shards} is missing or" if shards > 1 else "`wsc embed` is"
            if others:
                work = f"shard {first}/{shards} and {len(others)} more are missing or"
            causes.append(
                f"{len(absent):,} were never computed, such as {absent[0]}, so {work} unfinished, "
                "or they were added since"
            )
        numbers = sorted({_shard_of(file, shards) for file in lacking})
        commands = [self._command(root)]
        if shards > 1 and len(numbers) <= MOST_NAMED_SHARDS:
            commands = [f"{commands[0]} --shard {number}/{shards}" for number in numbers]
        return UserError(
            f"{self.name} lacks the features of {len(lacking):,} of {count:,} images: "
            f"{'; '.join(causes)}. This computes only what is lacking:\n  " + "\n  ".join(commands)
        )

    def _command(self, root: Path) -> str:
        return shlex.join(["wsc", "embed", str(root), "--out", self.name])


def sample_of(extractor: Extractor, root: Path, files: Sequence[str]) -> ImageFiles:
    """Readable images on which to check the fast encoder."""
    spread = files[:: len(files) // (2 * MOST_CHECKED) + 1]
    readable = scan_images(root, spread, extractor.decoding).digests
    return extractor.files([source_at(root, file) for file in readable])


def _without_features(stored: set[bytes], root: Path, files: Sequence[str]) -> list[str]:
    if not stored:
        return list(files)
    lacking = []
    with progress_bar(len(files), "Finding stored features") as bar:
        for file in files:
            try:
                is_stored = _digest(content_of(source_at(root, file))) in stored
            except UnreadableImage:
                is_stored = False  # It is named when its turn comes.
            lacking += [file] * (not is_stored)
            bar.update()
    return lacking


@dataclasses.dataclass
class _ImagesAsTheyAre:
    """Files as `Rows`, with a digest of the very bytes that were decoded. An unreadable one has
    none, and is black."""

    extractor: Extractor
    root: Path
    files: list[str]
    digests: dict[int, bytes] = dataclasses.field(default_factory=dict)
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.files), self.extractor.size, self.extractor.size, 3)

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        images, seen = np.zeros((len(index), *self.shape[1:]), np.uint8), self.extractor
        for position, row in enumerate(index.tolist()):
            try:
                content = content_of(source_at(self.root, self.files[row]))
                source = ImageBytes(content, self.files[row])
                images[position] = load_image(
                    source, seen.size, whole=True, decoding=seen.decoding, draft=seen.draft
                )
                self.digests[row] = _digest(content)
            except UnreadableImage as error:
                logger.warning(f"{self.files[row]!r} is left out: {error.reason}.")
        return images


def _in_parts(
    extractor: Extractor, images: _ImagesAsTheyAre
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    began = written = time.monotonic()
    rows: list[int] = []
    features: list[np.ndarray] = []
    for batch, values in computed_features(extractor, images, np.arange(len(images.files))):
        rows += batch.tolist()
        features.append(values)
        now = time.monotonic()
        is_due = now - written >= np.clip((now - began) / 10, LEAST_SECONDS, MOST_SECONDS)
        if is_due or len(rows) >= MOST_ROWS or rows[-1] == len(images.files) - 1:
            yield np.array(rows), np.concatenate(features)
            written, rows, features = now, [], []


def _identity(extractor: Extractor) -> str:
    return f"{extractor.identity} {extractor.decoding.to_json()}"


def _shard_of(file: str, shards: int) -> int:
    """By its name alone, so that adding an image moves no other."""
    return int(_digest(file.encode("utf-8", "surrogatepass")), 16) % shards


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
