"""Images inside Parquet files, as Hugging Face's `datasets` writes them, a few rows at a time."""

import bisect
import collections
import contextlib
import itertools
import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import pyarrow
from pyarrow import parquet, types

from wsc_jax.errors import UserError
from wsc_jax.images.sources import ParquetRow, Recent, UnreadableImage, version_of

ROWS_AT_ONCE = 16
_KEPT_BYTES = 32 << 20  # of the rows just passed, since threads ask a little out of order
_READERS = Recent(3)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[parquet.ParquetFile]:
    """The open file. What goes wrong in reading it is told with its name."""
    try:
        with _open(path) as file:
            yield file
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(
            f"{path} is cut short, damaged or not a Parquet file ({error}). Copy it again, or "
            "after a git clone, run `git lfs pull`."
        ) from error


def _open(path: Path) -> parquet.ParquetFile:
    return parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def image_columns(schema: pyarrow.Schema) -> list[str]:
    """The columns of bytes, or of a struct with `bytes`. One named image is the only one."""
    kinds = (types.is_binary, types.is_large_binary, types.is_binary_view)
    found = [
        field.name
        for field in schema
        if any(is_kind(field.type) for is_kind in kinds)
        or (types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0)
    ]
    return ["image"] if "image" in found else found


def class_names(schema: pyarrow.Schema) -> dict[str, list[str]]:
    """By column. A label is stored as a number, and the names with the schema."""
    stored = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    names = {}
    for column, feature in (stored.get("info", {}).get("features") or {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if isinstance(inner, dict) and isinstance(inner.get("names"), list):
            names[column] = [str(name) for name in inner["names"]]
    return names


def row_names(root: Path, name: str) -> list[str]:
    """Of each row of the file; none if it holds no images, as a sheet of paths does not."""
    with reading(root / name) as file:
        columns, count = image_columns(file.schema_arrow), file.metadata.num_rows
        if len(columns) > 1:
            raise UserError(
                f"{root / name} has images in the columns {', '.join(columns)}. Name the one to "
                "classify `image`."
            )
        if not columns:
            return []
        paths = [None] * count
        if (leaf := f"{columns[0]}.path") in (column.path for column in file.schema):
            paths = file.read([leaf]).flatten()[0].to_pylist()
            first = next(file.iter_batches(ROWS_AT_ONCE, columns=columns), None)
            if first is None or first[0].field("bytes").null_count == len(first):
                return []
    digits = max(len(str(count)), 6)
    ends = (re.split(r"[/\\]", path or "")[-1].replace("#", "_") for path in paths)
    return [f"{name}/{row:0{digits}}/{end}".rstrip("/") for row, end in enumerate(ends)]


def image_in(source: ParquetRow) -> bytes:
    try:
        reader = _READERS.get(version_of(source.file), lambda: _Reader(source.file))
        content = reader.read(source.row)
    except (pyarrow.ArrowException, OSError, LookupError, StopIteration) as error:
        raise UnreadableImage(
            source, f"the Parquet file is damaged or changed ({error})"
        ) from error
    if content is None:
        raise UnreadableImage(source, "the row holds no image, or only its path")
    return content


class _Reader:
    """Streams through a row group, since one may be larger than memory."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = _open(path), threading.Lock()
        self._column, groups = image_columns(self._file.schema_arrow)[:1], self._file.metadata
        sizes = (groups.row_group(at).num_rows for at in range(groups.num_row_groups))
        self._starts = [0, *itertools.accumulate(sizes)]
        self._kept: collections.OrderedDict[int, bytes | None] = collections.OrderedDict()
        self._bytes = self._next = 0
        self._group, self._batches = -1, iter(())

    def read(self, row: int) -> bytes | None:
        with self._lock:
            if row in self._kept:
                return self._kept[row]
            group, streamed, self._group = bisect.bisect(self._starts, row) - 1, self._group, -1
            if group != streamed or row < self._next:
                self._next = self._starts[group]
                self._batches = self._file.iter_batches(ROWS_AT_ONCE, [group], self._column, False)
            while self._next <= row:
                self._keep(next(self._batches)[0])
            self._group = group  # Only now, so that a stream which has failed is begun again.
            return self._kept[row]

    def _keep(self, cells: pyarrow.Array) -> None:
        while len(self._kept) > 4 * ROWS_AT_ONCE and self._bytes > _KEPT_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1] or b"")
        for cell in cells.to_pylist():
            content = cell["bytes"] if isinstance(cell, dict) else cell
            self._bytes += len(content or b"") - len(self._kept.pop(self._next, None) or b"")
            self._kept[self._next], self._next = content, self._next + 1
