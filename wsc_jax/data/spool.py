"""Rows and image files that stay on disk, so that memory does not grow with their number.

They are read from the file. A memory map would count every page touched against the process.
"""

import contextlib
import math
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from wsc_jax.errors import UserError
from wsc_jax.images.decoding import PLAIN, describe
from wsc_jax.images.files import ImageFiles, load_photo
from wsc_jax.images.rows import Rows
from wsc_jax.images.sources import ImageBytes

_CHUNK_BYTES = 1 << 22
LARGEST_KEPT_SIDE = 128


class _ScratchFile:
    """A nameless temporary file that any thread may use. It goes with the object."""

    def __init__(self, size: int = 0) -> None:
        self._file, self._size = tempfile.TemporaryFile(buffering=0), size  # noqa: SIM115
        self._lock = threading.Lock()  # Windows has no read or write at a position.
        weakref.finalize(self, self._file.close)
        with self._writing():
            self._file.truncate(size)

    def read(self, starts: Sequence[int], size: int) -> bytearray:
        """`size` bytes from each of `starts`, joined."""
        content = bytearray(len(starts) * size)
        view = memoryview(content)
        with self._lock:
            for number, start in enumerate(starts):
                self._file.seek(start)
                self._file.readinto(view[number * size : (number + 1) * size])
        return content

    def write(self, start: int, content: bytes) -> None:
        with self._lock, self._writing():
            self._file.seek(start)
            while content:
                content = content[self._file.write(content) :]

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            room = f"{self._size / 1e6:.0f} MB free" if self._size else "room for a copy of it"
            raise UserError(
                f"Cannot keep the data set in {tempfile.gettempdir()} ({error.strerror}). Set "
                f"TMPDIR to a folder with {room}."
            ) from error


class Spool:
    """Rows in a temporary file, zero until written."""

    def __init__(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> None:
        self.shape = tuple(int(side) for side in shape)
        self.dtype = np.dtype(dtype)
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file = _ScratchFile(len(self) * self._row_bytes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        index = np.asarray(index)
        content = self._file.read(self._positions(index), self._row_bytes)
        return np.frombuffer(content, self.dtype).reshape(*index.shape, *self.shape[1:])

    def _positions(self, index: np.ndarray) -> list[int]:
        if index.size and (
            index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= len(self)
        ):
            raise IndexError(f"rows must be integers in [0, {len(self)})")
        return (index.ravel().astype(np.int64) * self._row_bytes).tolist()

    def write(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Put `values[i]` at row `rows[i]`."""
        rows, values = np.asarray(rows), np.ascontiguousarray(values, self.dtype)
        if values.shape != (len(rows), *self.shape[1:]):
            raise ValueError(f"{values.shape} is not {len(rows)} rows of shape {self.shape[1:]}")
        for start, value in zip(self._positions(rows), values, strict=True):
            self._file.write(start, value.tobytes())


def spool_stream(
    stream: IO[bytes], shape: tuple[int, ...], stored: npt.DTypeLike, dtype: npt.DTypeLike
) -> Spool:
    """The next `shape[0]` rows of type `stored` in `stream`, as `dtype`.

    Raises EOFError if the stream ends early, and ValueError on a number that is not finite.
    """
    spool = Spool(shape, dtype)
    row_bytes = math.prod(shape[1:]) * np.dtype(stored).itemsize
    chunk_rows = max(1, _CHUNK_BYTES // row_bytes)
    for first in range(0, shape[0], chunk_rows):
        rows = np.arange(first, min(first + chunk_rows, shape[0]))
        chunk = stream.read(len(rows) * row_bytes)
        if len(chunk) < len(rows) * row_bytes:
            raise EOFError(f"it ends in row {first + len(chunk) // row_bytes}")
        values = np.frombuffer(chunk, stored).reshape(len(rows), -1)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            row = rows[np.isfinite(values).all(axis=1).argmin()]
            raise ValueError(f"row {row} holds a number that is not finite")
        spool.write(rows, values.reshape(len(rows), *shape[1:]))
    return spool


def read_npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Shape, whether the order is Fortran's, and type. Leaves `stream` at the first value."""
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


class EncodedImages(Sequence[ImageBytes]):
    """Image files that come inside another file, such as a Parquet table or TFDS's records."""

    def __init__(self, name: str, images: Iterable[bytes]) -> None:
        self._name, self._file, self._starts = name, _ScratchFile(), [0]
        self.forms: set[tuple[int, int, bool]] = set()  # height, width and whether it is grey
        for image in images:
            self.forms.add(describe(self._named(image, len(self))))
            self._file.write(self._starts[-1], image)
            self._starts.append(self._starts[-1] + len(image))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, row: Any) -> Any:
        start, end = self._starts[row], self._starts[row + 1]
        return self._named(bytes(self._file.read([start], end - start)), row)

    def _named(self, image: bytes, row: int) -> ImageBytes:
        return ImageBytes(image, f"in row {row} of {self._name}")


def as_rows(splits: Sequence[EncodedImages], size: int, whole: bool) -> list[Rows]:
    """Small images that are all of one size keep it. Others are loaded as image files are."""
    forms = set().union(*(split.forms for split in splits))
    shape, *others = {form[:2] for form in forms}
    if others or max(shape) > min(size, LARGEST_KEPT_SIDE):
        return [ImageFiles(split, size, whole) for split in splits]
    channels = 1 if all(is_grey for *_, is_grey in forms) else 3
    return [_decoded(split, (*shape, channels)) for split in splits]


def _decoded(images: EncodedImages, shape: tuple[int, ...]) -> Spool:
    spool = Spool((len(images), *shape), np.uint8)
    for row, image in enumerate(images):
        pixels = np.asarray(load_photo(image, LARGEST_KEPT_SIDE, PLAIN))
        spool.write(np.array([row]), pixels[None, ..., : shape[-1]])
    return spool
