"""JSON, Parquet and NumPy files as tables, in the shapes that people give them."""

import collections
import io
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import heads_files
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.splits import split_named
from wsc_jax.fit.intake.table import SAMPLE_ROWS, Row, Table, limited

Record = dict[str, Any]
_START = re.compile(r"\S")


def table_of(records: Iterable[Record], kind: str = "") -> Table:
    """A column for each field. A nested field is named `outer.inner`; a list stays in its cell."""
    columns: dict[str, int] = {}

    def row(number: int, record: Record) -> Row:
        flat = flattened(record) if dict in map(type, record.values()) else record
        if not flat.keys() <= columns.keys():
            for name in flat:
                columns.setdefault(name, len(columns))
        return Row(number, [cell_of(flat.get(name)) for name in columns])

    rows = limited(itertools.starmap(row, enumerate(records, 1)))
    return Table([name.strip() for name in columns], rows, kind)


def cell_of(value: Any) -> str:
    """A value as a sheet would hold it."""
    if isinstance(value, str):
        return sys.intern(value.strip())
    if value is None or value != value or isinstance(value, bytes):
        return ""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        # Text stays as it is written, but 3.0 is a number like 3.
        items = [int(v) if isinstance(v, float) and v.is_integer() else v for v in value]
        value = [text for item in items if (text := cell_of(item))] or ""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=cell_of, skipkeys=True)
    return sys.intern(str(value))


def is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def flattened(record: Record) -> Record:
    flat: Record = {}
    for name, value in record.items():
        # Label Studio writes one choice as text, and several as {"choices": [...]}.
        if isinstance(value, dict) and list(value) not in (["choices"], ["taxonomy"]):
            flat |= {f"{name}.{inner}": item for inner, item in flattened(value).items()}
        else:
            flat[name] = value
    return flat


def parse_json(text: str) -> Any:
    """The one value of a JSON file, or a list of the values on its lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_rival_keys)
    values, end = [], 0
    while start := _START.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    return values[0] if len(values) == 1 else values


def _without_rival_keys(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    for key, value in pairs if len(record) < len(pairs) else ():
        if cell_of(record[key]) != cell_of(value):
            raise UserError(
                f"the key {key!r} occurs twice in one object, with different values. "
                "Keep one, or write a record for each answer."
            )
    return record


def table_of_document(document: Any, index: FileIndex, notes: list[str]) -> Table:
    def names_images(values: Iterable[Any], or_numbers: bool = True) -> bool:
        """Whether at least half of the first values do. Numbers may be pandas' row numbers."""
        first = list(itertools.islice(values, SAMPLE_ROWS))
        texts = [v.strip() for v in first if isinstance(v, str) and (or_numbers or not v.isdigit())]
        return 2 * sum(map(index.may_name_image, texts)) >= max(len(first), 1)

    def records_of(value: Any) -> Iterable[Record]:
        if is_records(value):
            is_keyed = names_images(value[0], or_numbers=False)  # A line may be {"a.png": "cat"}.
            return itertools.chain.from_iterable(map(_by_key, value)) if is_keyed else value
        if not isinstance(value, dict):
            raise UserError(
                'it is neither a list of records such as {"file": "a.png", "label": "cat"}, nor an '
                'object such as {"a.png": "cat"}. Save it as one of those.'
            )
        parts = list(value.values())
        if all(split_named(key) and isinstance(value[key], list | dict) for key in value):
            return (r | {"split": key} for key in value for r in records_of(value[key] or {}))
        has_files = any(map(heads_files, value)) and not names_images(value)
        if names_images(value, or_numbers=False) or all(map(str.isdecimal, value)):
            is_by_class = all(isinstance(p, list) and names_images(p, False) for p in parts)
            if not is_by_class:
                return _by_key(value)
        if all(isinstance(part, list) for part in parts):
            if not has_files and all(names_images(part) for part in parts if part):
                return ({"file": file, "label": [name]} for name in value for file in value[name])
            if has_files and len(set(map(len, parts))) > 1:
                raise UserError("its lists differ in length. Give each a value for every row.")
            if len(set(map(len, parts))) == 1 and any(map(names_images, parts)):
                return (dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True))
        columns = parts[:50] if is_records(parts) else []
        if any(names_images(column) or names_images(column.values()) for column in columns):
            by_row: dict[str, Record] = collections.defaultdict(dict)
            for name, column in value.items():
                for key, cell in column.items():
                    by_row[key][name] = cell
            return _by_key(by_row)
        tables = [
            key
            for key, part in value.items()
            if is_records(part) or (isinstance(part, dict) and names_images(part, or_numbers=False))
        ]
        if len(tables) == 1:  # as in {"version": 2, "images": [...]}
            notes.append(f"Read the key {tables[0]!r} only.")
            return records_of(value[tables[0]])
        if tables:
            raise UserError(
                f"it holds several tables: {', '.join(map(repr, tables[:8]))}. "
                "Save one list of records, each with its file and its label."
            )
        return [value] if any(names_images([part]) for part in parts[:50]) else _by_key(value)

    if isinstance(document, dict) and isinstance(document.get("data"), list):
        is_split = isinstance(document.get("columns"), list)  # as pandas writes it
        document = [document["columns"], *document["data"]] if is_split else document
    if isinstance(document, list) and all(isinstance(row, list) for row in document):
        rows = (Row(number, list(map(cell_of, row))) for number, row in enumerate(document, 1))
        return Table([], limited(rows))
    return table_of(records_of(document))


def _by_key(document: Record) -> Iterator[Record]:
    """The keys make a column with no name, since they may be row numbers instead."""
    for key, value in document.items():
        is_fields = isinstance(value, dict) and list(value) != ["choices"]
        yield {"": key} | (value if is_fields else {"label": value})


def read_parquet(path: Path, check_size: Callable[[int], None]) -> Table:
    from wsc_jax.images import parquet  # pyarrow takes longer to import than most files to read

    def named(record: Record) -> Record:
        """Hugging Face stores a label as a number, -1 for none, and the names with the schema."""
        for column, known in names.items():
            numbers = record[column] if isinstance(record[column], list) else [record[column]]
            record[column] = [known.get(number, number) for number in numbers if number != -1]
        return record

    with parquet.reading(path) as file:
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups))
        names = {c: dict(enumerate(n)) for c, n in parquet.class_names(file.schema_arrow).items()}
        batches = (batch.to_pylist() for batch in file.iter_batches(4096))
        return table_of(map(named, itertools.chain.from_iterable(batches)), "parquet")


def read_matrix(data: bytes, format: str, index: FileIndex) -> Table:
    try:
        matrix = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise UserError(f"it is damaged, or not a matrix of numbers ({error}).") from error
    if matrix.ndim != 2 or format not in ("counts", "one-hot"):
        raise UserError(
            "it needs a row an image, a column a class, and --format counts or one-hot."
        )
    if not index.find("0") or index.find(str(len(matrix))):
        raise UserError(
            f"it names no files, so its rows are for images named 0 to {len(matrix) - 1}, such as "
            "0.png. Name the images so, or save it as a sheet with a column of file names."
        )
    rows = (Row(at + 1, list(map(cell_of, [at, *row.tolist()]))) for at, row in enumerate(matrix))
    return Table(["file", *map(str, range(matrix.shape[1]))], limited(rows))
