"""Rows that stay on disk, so that memory does not grow with their number.

They are read with `pread`. A memory map would count every page touched against the process.
"""

import math
import os
import tempfile
import weakref
from typing import IO

import numpy as np
import numpy.typing as npt

from wsc_jax.errors import UserError

_CHUNK_BYTES = 1 << 22


class Spool:
    """Rows in a nameless temporary file, zero until written. The file goes with the object."""

    def __init__(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> None:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.shape = tuple(int(side) for side in shape)
        self.dtype = np.dtype(dtype)
        self._descriptor = file.fileno()
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        weakref.finalize(self, file.close)
        os.ftruncate(self._descriptor, len(self) * self._row_bytes)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        index, size = np.asarray(index), self._row_bytes
        rows = [os.pread(self._descriptor, size, start) for start in self._positions(index)]
        return np.frombuffer(bytearray().join(rows), self.dtype).reshape(
            *index.shape, *self.shape[1:]
        )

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
        try:
            for start, value in zip(self._positions(rows), values, strict=True):
                rest = value.tobytes()
                while rest:
                    written = os.pwrite(self._descriptor, rest, start)
                    rest, start = rest[written:], start + written
        except OSError as error:
            raise UserError(
                f"Cannot keep the data set in {tempfile.gettempdir()} ({error.strerror}). Set "
                f"TMPDIR to a folder with {len(self) * self._row_bytes / 1e6:.0f} MB free."
            ) from error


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
