"""Where an image comes from, and the name by which a run knows it.

A name is relative to the data set's folder, and says all that is needed to find the image again:
`cat/1.jpg` is a file, `train.parquet/000012/1.jpg` a row of a Parquet file with the path that is
stored there, and `cat/1.jpg#xywh=10,20,30,40` a box, written as a W3C media fragment.
"""

import collections
import dataclasses
import hashlib
import io
import os
import re
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import IO, Any, NamedTuple

from wsc_jax.errors import UserError

_BOX = re.compile(r"(.+)#xywh=(\d+),(\d+),(\d+),(\d+)", re.DOTALL)
_ROW = re.compile(r"(.*\.parquet)/(\d{6,})(?:/[^/]*)?", re.IGNORECASE | re.DOTALL)


class Box(NamedTuple):
    """In pixels of the upright image, from its top left corner."""

    left: int
    top: int
    width: int
    height: int

    def __str__(self) -> str:
        return " ".join(map(str, self))

    def overlap(self, other: "Box") -> float:
        """The intersection over the union."""
        across = min(self.left + self.width, other.left + other.width) - max(self.left, other.left)
        down = min(self.top + self.height, other.top + other.height) - max(self.top, other.top)
        shared = max(across, 0) * max(down, 0)
        return shared / (self.width * self.height + other.width * other.height - shared)

    @classmethod
    def parse(cls, text: str) -> "Box":
        if not re.fullmatch(r"\s*(\d+\s+){3}\d+\s*", text):
            raise UserError(f"The box {text!r} must be four whole numbers: left top width height.")
        return cls(*map(int, text.split()))


class ImageBytes(io.BytesIO):
    """An image file in memory. As text it says where it came from, as a path does."""

    def __init__(self, content: bytes, place: str) -> None:
        super().__init__(content)
        self.place = place

    def __str__(self) -> str:
        return self.place


@dataclasses.dataclass(frozen=True, slots=True)
class ParquetRow:
    file: Path
    row: int

    def __str__(self) -> str:
        return f"in row {self.row} of {self.file}"


@dataclasses.dataclass(frozen=True, slots=True)
class Crop:
    photo: Path | ParquetRow
    box: Box

    def __str__(self) -> str:
        return f"{self.photo} (box {self.box})"


Source = Path | str | ImageBytes | ParquetRow | Crop


class UnreadableImage(UserError):
    def __init__(self, source: Source, reason: str) -> None:
        super().__init__(f"Cannot read the image {source}: {reason}. Replace or remove it.")
        self.reason = reason


def box_name(file: str, box: Box) -> str:
    return f"{file}#xywh={','.join(map(str, box))}"


def split_box(name: str) -> tuple[str, Box | None]:
    match = _BOX.fullmatch(name)
    return (match[1], Box(*map(int, match.groups()[1:]))) if match else (name, None)


def split_row(name: str) -> tuple[str, int]:
    """The Parquet file, which is empty if `name` is no row of one, and the row's number."""
    match = _ROW.fullmatch(name)
    return (match[1], int(match[2])) if match else ("", 0)


def source_at(root: Path | str, name: str) -> Source:
    """The image of that name. A Parquet file that is given as `root` stands for its folder."""
    file, box = split_box(name)
    photo: Path | ParquetRow = Path(root, file)
    table, row = split_row(file)
    if table:
        photo = ParquetRow(Path(root) if os.path.isfile(root) else Path(root, table), row)
    return Crop(photo, box) if box else photo


def opened(source: Source) -> IO[bytes]:
    """A stream of the encoded image; of a crop, that of its photo."""
    if isinstance(source, Crop):
        return opened(source.photo)
    if isinstance(source, ImageBytes):
        return io.BytesIO(source.getvalue())
    try:
        if isinstance(source, ParquetRow):
            from wsc_jax.images.parquet import image_in  # Importing pyarrow takes time.

            return io.BytesIO(image_in(source))
        return open(source, "rb")
    except OSError as error:
        raise UnreadableImage(source, error.strerror or str(error)) from error


def content_of(source: Source) -> bytes:
    with opened(source) as stream:
        return stream.read()


def digest_of(source: Source) -> str:
    """The SHA-256 of an image's bytes; of a crop, that of its photo's digest and its box."""
    if isinstance(source, Crop):
        photo = _DIGESTS.get(version_of(source.photo), lambda: digest_of(source.photo))
        return hashlib.sha256(f"{photo} {source.box}".encode()).hexdigest()
    with opened(source) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore


def version_of(source: Path | ParquetRow) -> Hashable:
    """A key for a cache, which changes when the file does."""
    try:
        status = os.stat(source.file if isinstance(source, ParquetRow) else source)
    except OSError as error:
        raise UnreadableImage(source, error.strerror or str(error)) from error
    return source, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Recent:
    """The last few values. Unlike with `lru_cache`, threads that want one compute it only once."""

    def __init__(self, count: int) -> None:
        self._count, self._lock = count, threading.Lock()
        self._slots: collections.OrderedDict[Hashable, list[Any]] = collections.OrderedDict()

    def get(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        with self._lock:
            slot = self._slots[key] = self._slots.pop(key, [threading.Lock()])
            if len(self._slots) > self._count:
                self._slots.popitem(last=False)
        with slot[0]:
            if len(slot) == 1:
                slot.append(compute())
            return slot[1]


_DIGESTS = Recent(64)
