"""JSON, JSON Lines and Parquet: records with named fields, in the shapes that people give them."""

import collections
import itertools
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.grid import SAMPLE_ROWS, Grid, Row, check_row_count, check_size
from wsc_jax.fit.intake.headers import heads_files, names_path
from wsc_jax.fit.intake.options import MAX_BYTES, SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.spelling import spaced
from wsc_jax.fit.intake.splits import split_named

Record = dict[str, Any]
CHOICES = {"choices", "taxonomy"}  # Label Studio's keys for the classes that were picked
_NESTED = {dict, list}
_START = re.compile(r"\S")


class Item(NamedTuple):
    """An image in a format that says which of its values are answers."""

    file: str
    answers: Mapping[str, list[str]]  # the classes, by question
    fields: Record  # everything else


def grid_of_items(title: str, items: Iterable[Item], options: SheetOptions) -> Grid:
    """Of the other fields, the split and the annotator are kept, and any that a flag names."""
    named = [name for _, name in options.columns]
    questions: dict[str, None] = {}

    def record(item: Item) -> Record:
        questions.update(dict.fromkeys(item.answers))
        answers = {
            question: format_classes(
                dict.fromkeys(filter(None, (spaced(cell_of(name)) for name in classes)))
            )
            for question, classes in item.answers.items()
        }
        asked = [name for name in named if name not in answers]
        return (
            {"file": item.file}
            | answers
            | {
                path: cell_of(value)
                for path, value in flattened(item.fields).items()
                if path not in answers and value is not None
                if path in ("split", "annotator") or any(names_path(name, path) for name in asked)
            }
        )

    records = list(enumerate(map(record, items), 1))
    grid = grid_of_records(lambda: records, [f"Read as {title}."])
    return grid._replace(questions=tuple((grid.header or []).index(q.strip()) for q in questions))


def grid_of_records(
    records: Callable[[], Iterable[tuple[int, Record]]], notes: list[str], unnest: bool = True
) -> Grid:
    """A column for each field of the numbered records. A nested field is named `outer.inner`.

    If they have one list of records, such as annotators' answers, each of those makes a row.
    Several lists stay in their cells, for `nested` to open.
    """
    columns: dict[str, int] = {}
    paths: dict[str, str] = {}
    lists: set[str] = set()
    rows = []
    for number, record in records():
        flats = [record]
        if not _NESTED.isdisjoint(map(type, record.values())):
            flats = [flat := flattened(record)]
            own = [name for name, value in flat.items() if unnest and _is_rows(value)]
            if len(lists := lists.union(own)) > 1:
                return grid_of_records(records, notes, unnest=False)
            if own:
                items = [flattened(item) for item in flat.pop(own[0])]
                whole = {name: f"{own[0]}.{name}" for item in items for name in item}
                paths |= {name: path for name, path in whole.items() if name not in flat}
                flats = [
                    flat | {whole[name] if name in flat else name: item[name] for name in item}
                    for item in items
                ]
        for flat in flats:
            cells = [""] * len(columns)
            for name, value in flat.items():
                if name not in columns:
                    columns[name] = len(columns)
                    cells.append("")
                cells[columns[name]] = cell_of(value)
            if any(cells):
                rows.append(Row(number, cells))
            check_size(len(rows), number, len(cells))
    header = [name.strip() for name in columns]
    return Grid(rows, notes, header, paths={columns[name]: path for name, path in paths.items()})


def cell_of(value: Any) -> str:
    """A value as a sheet would hold it."""
    if isinstance(value, str):
        return sys.intern(value.strip())
    if value is None or value != value or isinstance(value, bytes):
        return ""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        # Text stays as it is written, but 3.0 is a number like 3.
        items = [int(v) if isinstance(v, float) and v.is_integer() else v for v in value]
        value = [text for item in items if (text := cell_of(item))]
    if isinstance(value, list | dict):
        return sys.intern(json.dumps(value, ensure_ascii=False, default=cell_of))
    return sys.intern(str(value))


def is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _is_rows(value: Any) -> bool:
    return is_records(value) and CHOICES.isdisjoint(value[0])


def flattened(record: Record) -> Record:
    flat: Record = {}
    for name, value in record.items():
        # Label Studio writes one choice as text, and several as {"choices": [...]}.
        if isinstance(value, dict) and not (len(value) == 1 and CHOICES & set(value)):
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
        check_size(len(values), len(values))
    return values[0] if len(values) == 1 else values


def _without_rival_keys(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if cell_of(record[key]) != cell_of(value):
                raise UserError(
                    f"the key {key!r} occurs twice in one object, with different values. "
                    "Keep one, or write a record for each answer."
                )
    return record


def grid_of_document(document: Any, index: FileIndex) -> Grid:
    notes: list[str] = []
    document = _unwrapped(document, index, notes)
    if isinstance(document, list) and all(isinstance(row, list) for row in document):
        rows = [Row(number, list(map(cell_of, row))) for number, row in enumerate(document, 1)]
        for row in rows:
            check_size(len(rows), row.number, len(row.cells))
        return Grid([row for row in rows if any(row.cells)], notes)
    return grid_of_records(lambda: enumerate(_records(document, index), 1), notes)


def _unwrapped(document: Any, index: FileIndex, notes: list[str]) -> Any:
    """The table in an object such as {"version": 2, "images": [...]}."""
    if not isinstance(document, dict) or _names_images(document, index) or _by_split(document):
        return document
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return [document["columns"], *document["data"]]
    tables = [key for key, value in document.items() if _holds_table(value, index)]
    if len(tables) > 1 and any(is_records(document[key]) for key in tables):
        raise UserError(
            f"it holds several tables: {', '.join(map(repr, tables[:8]))}. "
            "Save one list of records, each with its file and its label."
        )
    if len(tables) != 1:
        return document
    if len(document) > 1:
        notes.append(f"Read the key {tables[0]!r} only.")
    return document[tables[0]]


def _holds_table(value: Any, index: FileIndex) -> bool:
    if isinstance(value, dict):
        # Numbered keys may be pandas' row numbers.
        return _names_images((key for key in value if not key.isdecimal()), index)
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def _by_split(document: Record) -> bool:
    return all(split_named(key) and isinstance(part, list | dict) for key, part in document.items())


def _names_images(values: Iterable[Any], index: FileIndex) -> bool:
    """Whether at least half of the first values are names of images."""
    first = list(itertools.islice(values, SAMPLE_ROWS))
    named = sum(isinstance(value, str) and index.may_name_image(value.strip()) for value in first)
    return named > 0 and 2 * named >= len(first)


def _records(document: Any, index: FileIndex) -> Iterator[Record]:
    if is_records(document):
        # A line may also be {"a.png": "cat"}.
        is_keyed = _names_images((key for key in document[0] if not key.isdecimal()), index)
        for record in document:
            yield from _keyed_by_file(record) if is_keyed else [record]
    elif not isinstance(document, dict):
        raise UserError(
            'it is neither a list of records such as {"file": "a.png", "label": "cat"}, nor an '
            'object such as {"a.png": "cat"}. Save it as one of those.'
        )
    elif _by_split(document):
        for split, part in document.items():
            yield from ({**record, "split": split} for record in _records(part or {}, index))
    else:
        yield from _records_of_object(document, index)


def _records_of_object(document: Record, index: FileIndex) -> Iterable[Record]:
    values = list(document.values())
    if all(isinstance(value, list) for value in values):
        lists_images = [_names_images(value, index) for value in values if value]
        if any(lists_images) and all(lists_images) and not any(map(heads_files, document)):
            return ({"file": file, "label": [name]} for name in document for file in document[name])
        if any(map(heads_files, document)) or (
            any(lists_images) and not _names_images(document, index)
        ):
            return _from_columns(document)
    if _names_images(document, index):
        return _keyed_by_file(document)
    if all(isinstance(value, dict) for value in values):
        is_by_column = any(
            _names_images(column, index) or _names_images(column.values(), index)
            for column in values[:SAMPLE_ROWS]
        )
        if not is_by_column or all(map(str.isdecimal, document)):
            return _keyed_by_file(document)
        records: dict[str, Record] = collections.defaultdict(dict)
        for name, column in document.items():
            for key, value in column.items():
                records[key][name] = value
        return _keyed_by_file(records)
    is_one_record = any(_names_images([value], index) for value in values[:SAMPLE_ROWS])
    return [document] if is_one_record else _keyed_by_file(document)


def _keyed_by_file(document: Record) -> Iterator[Record]:
    """The keys make a column with no name, since they may be row numbers instead."""
    for key, value in document.items():
        if isinstance(value, dict) and list(value) != ["choices"]:
            yield {"": key, **value}
        else:
            yield {"": key, "label": value}


def _from_columns(columns: dict[str, list[Any]]) -> Iterator[Record]:
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise UserError(f"its lists differ in length ({lengths}). Give each a value a row.")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def read_parquet(data: bytes) -> Grid:
    import pyarrow.parquet  # slower than most label files are to read

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        check_row_count(file.metadata.num_rows)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        if sum(group.total_byte_size for group in groups) > MAX_BYTES:
            raise UserError(
                f"unpacked, it is over the limit of {MAX_BYTES // 2**20} MB. "
                "Keep only the file and label columns."
            )
        return grid_of_records(lambda: enumerate(_parquet_records(file), 1), [])
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(
            f"it is damaged, or not a Parquet file ({error}). Save it again."
        ) from error


def _parquet_records(file: Any) -> Iterator[Record]:
    class_names = _class_names(file.schema_arrow.metadata or {})
    for batch in file.iter_batches(batch_size=4096):
        for record in batch.to_pylist():
            for column, names in class_names.items():
                record[column] = _named(record.get(column), names)
            yield record


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores a label as a number, and the names with the schema."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    return {
        column: names
        for column, feature in features.items()
        if isinstance(feature, dict) and isinstance(inner := feature.get("feature", feature), dict)
        if isinstance(names := inner.get("names"), list)
    }


def _named(value: Any, names: list[str]) -> list[Any]:
    numbers = value if isinstance(value, list) else [value]
    return [
        (None if number < 0 else names[number])
        if isinstance(number, int) and number < len(names)
        else number
        for number in numbers
    ]
