"""The page's pictures: which images get one, its own thumbnails, and larger previews beside it."""

import base64
import contextlib
import hashlib
import io
import itertools
import logging
import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from etils import epath
from PIL import Image

from wsc_jax.files import replacing
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.images.decoding import describe
from wsc_jax.images.files import load_photo
from wsc_jax.images.sources import Crop, UnreadableImage, digest_of, source_at, split_box
from wsc_jax.progress import progress_bar

logger = logging.getLogger(__name__)

PREVIEW_FOLDER = "audit-previews"
EXAMPLES_A_CLASS, MAX_EXAMPLES = 4, 600
FILL_UP_TO = 1500  # pictures; images with nothing wrong get one while there are fewer
LARGE_SIDE, SMALL_SIDE = 800, 320  # of a preview
MAX_LARGE = 5000  # previews; it keeps a folder of mostly blank labels from taking gigabytes
MAX_BYTES = 13_000_000  # of base64 in a page; mail adds a third, and commonly stops at 25 MB
MAX_BYTES_OF_ALL = 400_000_000  # with every image; a browser holds no text much longer
LEAST_BYTES = 2000  # of a photo's thumbnail; none is made that could not fit even so
SIDES = ((1500, 224), (3000, 176), (6000, 128))  # of a thumbnail, up to so many pictures
SMALLEST_SIDE = 96
TINY = 64  # up to this side, an image keeps its exact pixels and the browser enlarges them
DIGEST_LENGTH = 16
THREADS, AT_ONCE = 4, 256


class Pictures(NamedTuple):
    rows: list[int]
    previews: list[str]  # each row's file in the folder of previews; empty if it has no picture
    thumbnails: list[str]  # in base64, of as many of the first rows as fit in the page
    # The whole photos of boxes, which follow the rows in those lists: position, width and height.
    photos: dict[str, tuple[int, int, int]]


class Readable(NamedTuple):
    found: int
    wanted: int


def examples(findings: Findings) -> list[list[int]]:
    """For each class, typical images whose label is not in doubt. No two are twins."""
    rows = np.arange(len(findings.files))
    sound = findings.labels.labeled & ~findings.ambiguous & ~findings.overruled & ~findings.flagged
    sound &= ~findings.mask(findings.is_outlier) & ~findings.mask(findings.excluded)
    for group in findings.twin_groups.values():
        sound[group.rows[1:]] = False
    strangeness = rows if findings.outlier_score is None else findings.outlier_score
    order = np.lexsort((strangeness, -findings.confidence.round(2)))
    order = order[sound[order]]
    classes = len(findings.class_names)
    count = min(max(MAX_EXAMPLES // max(classes, 1), 1), EXAMPLES_A_CLASS)
    sets = findings.labels.candidates
    return [order[sets[order, c]][:count].tolist() for c in range(classes)]


def pictured_rows(findings: Findings, every_image: bool = False) -> list[int]:
    """The examples and every image that is asked about, those most likely to be opened first."""
    if findings.root is None and findings.pixels is None:
        return []
    rows = dict.fromkeys(itertools.chain(*examples(findings)))
    for row, neighbours in findings.asked.items():
        rows |= dict.fromkeys([row, *neighbours])
    for names in [
        ("random", "spot", "suspect", "outliers", "twins"),
        ("alike", "ambiguous", "blank"),
    ]:
        # In turns, so that a long section does not push out the start of another.
        turns = itertools.zip_longest(*(findings.sections.get(name, []) for name in names))
        rows |= dict.fromkeys(row for turn in turns for row in turn if row is not None)
    # An image may have been excluded because it must not be passed on.
    kept = findings.ranking[~findings.mask(findings.excluded)[findings.ranking]]
    others = [row for row in kept.tolist() if row not in rows]
    return [*rows, *others[: None if every_image else max(FILL_UP_TO - len(rows), 0)]]


def count_readable(findings: Findings) -> Readable:
    """How many of the images that the page would show are still what was audited."""
    rows = pictured_rows(findings)
    with ThreadPoolExecutor(THREADS) as pool:
        return Readable(sum(pool.map(lambda row: _is_unchanged(findings, row), rows)), len(rows))


def make_pictures(
    findings: Findings, page_folder: epath.PathLike | None = None, every_image: bool = False
) -> Pictures:
    """Adds the previews that `page_folder` lacks, and replaces and deletes nothing there.

    An image is decoded once, and only if it has no preview. Its thumbnail is made from that.
    """
    rows = pictured_rows(findings, every_image)
    previews, room = (
        _Previews(findings, page_folder),
        MAX_BYTES_OF_ALL if every_image else MAX_BYTES,
    )
    side = next((side for most, side in SIDES if len(rows) <= most), SMALLEST_SIDE)
    a_box_of = {split_box(findings.files[row])[0]: row for row in rows if findings.has_boxes}
    wanted = [*((row, False) for row in rows), *((row, True) for row in a_box_of.values())]

    def make(position: int) -> tuple[int, tuple[str, str]]:
        row, is_photo = wanted[position]
        name, content = previews.of(row, is_photo or position < MAX_LARGE, is_photo)
        may_fit = content and (position * min(len(content), LEAST_BYTES) < room)
        return position, (name, _thumbnail(content, side, len(wanted)) if may_fit else "")

    # In the rows' order, a photo is decoded once for its boxes, and a Parquet group is read once.
    order, made = sorted(range(len(wanted)), key=wanted.__getitem__), dict[int, tuple[str, str]]()
    progress = progress_bar(len(wanted), "Making pictures", unit="images")
    with ThreadPoolExecutor(THREADS) as pool, progress:
        for start in range(0, len(order), AT_ONCE):
            made.update(pool.map(make, order[start : start + AT_ONCE]))
            progress.update(len(order[start : start + AT_ONCE]))
    names, thumbnails = ([made[at][part] for at in range(len(made))] for part in (0, 1))
    fitting = np.searchsorted(np.cumsum([len(text) for text in thumbnails]), room, "right")
    photos = {
        file: (at, *describe(source_at(findings.root or "", file), findings.decoding)[1::-1])
        for at, file in enumerate(a_box_of, len(rows))
        if names[at] and _is_unchanged(findings, a_box_of[file])
    }
    if previews.failure:
        logger.warning(
            f"Cannot write previews in {previews.folder}: {previews.failure}. "
            "The review page will show only its own thumbnails."
        )
    return Pictures(rows, names, thumbnails[:fitting], photos)


class _Previews:
    """Each is named after its image's content, so it is never stale."""

    def __init__(self, findings: Findings, page_folder: epath.PathLike | None) -> None:
        self.findings, self.failure = findings, ""
        self.folder = None if page_folder is None else epath.Path(page_folder) / PREVIEW_FOLDER

    def of(self, row: int, is_large: bool, is_photo: bool) -> tuple[str, bytes]:
        """The name and the content; both empty if the image has gone or has changed.

        `is_photo` asks for the whole photo that a box is in.
        """
        digests = self.findings.digests
        digest = _digest(self.findings, row) if digests is None else digests[row][:DIGEST_LENGTH]
        digest += "-photo" * is_photo
        for name in (f"{digest}.jpg", f"{digest}.png"):
            if content := self._read(name):
                return name, content
        if digests is not None and not _is_unchanged(self.findings, row):
            return "", b""
        try:
            photo = _photo(self.findings, row, LARGE_SIDE if is_large else SMALL_SIDE, is_photo)
        except UnreadableImage:
            return "", b""
        name, content = (
            digest + (".png" if max(photo.size) <= TINY else ".jpg"),
            _encode(photo, quality=82),
        )
        self._write(name, content)
        return name, content

    def _read(self, name: str) -> bytes:
        if self.folder is not None:
            with contextlib.suppress(OSError):
                content = (self.folder / name).read_bytes()
                Image.open(io.BytesIO(content), formats=("JPEG", "PNG"))  # Or it is not ours.
                return content
        return b""

    def _write(self, name: str, content: bytes) -> None:
        if self.folder is None or self.failure:
            return
        try:
            self.folder.mkdir(exist_ok=True)
            if not os.path.lexists(self.folder / name) and not (self.folder / name).exists():
                with replacing(self.folder / name) as file:
                    file.write(content)
        except OSError as error:
            self.failure = error.strerror or str(error)


def _digest(findings: Findings, row: int) -> str:
    """Of an image as it is now; empty if it has gone."""
    if findings.pixels is not None:
        image = findings.pixels[row]
        content = f"{image.shape}".encode() + image.tobytes()
        return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
    try:
        return digest_of(findings.path(row))[:DIGEST_LENGTH]
    except (UnreadableImage, OSError):
        return ""


def _is_unchanged(findings: Findings, row: int) -> bool:
    now = _digest(findings, row)
    return bool(now) and (findings.digests is None or findings.digests[row].startswith(now))


def _photo(findings: Findings, row: int, side: int, is_photo: bool) -> Image.Image:
    if findings.pixels is None:
        source = findings.path(row)
        source = source.photo if is_photo and isinstance(source, Crop) else source
        return load_photo(source, side, findings.decoding)
    photo = Image.fromarray(findings.pixels[row])
    photo.thumbnail((side, side))
    return photo


def _thumbnail(preview: bytes, side: int, count: int) -> str:
    """A small preview serves as it is, if `count` of its size leave room to spare."""
    try:
        photo = Image.open(io.BytesIO(preview))
        has_room = len(preview) * count < MAX_BYTES / 2
        if max(photo.size) > (2 * side if has_room else TINY):
            photo.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=1.0)
            preview = _encode(photo, quality=70, optimize=True)
    except OSError:  # The preview was damaged after it was written.
        return ""
    return base64.b64encode(preview).decode()


def _encode(photo: Image.Image, **options: int) -> bytes:
    """JPEG, which takes an eighth of WebP's time and a sixth more room. It holds no metadata."""
    encoded, photo.info = io.BytesIO(), {}
    photo.save(encoded, "png" if max(photo.size) <= TINY else "jpeg", **options)
    return encoded.getvalue()
