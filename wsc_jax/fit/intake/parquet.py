"""The labels beside the images in Parquet files, as Hugging Face's `datasets` writes them."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wsc_jax.errors import UserError, suggestion
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.splits import split_in_cell
from wsc_jax.fit.intake.statements import Reading, Statement
from wsc_jax.images.sources import split_row

_LABELS = ("label", "labels", "class", "category")


def holds_rows(names: Sequence[str]) -> bool:
    return bool(names) and bool(split_row(names[0])[0])


def read_rows(root: Path, names: Sequence[str], options: SheetOptions) -> Reading:
    """The files' names give the splits, if they name more than one."""
    from wsc_jax.images import parquet  # Importing pyarrow takes time.

    reading = Reading(covered=set(names))
    tables = {
        file: list(rows) for file, rows in itertools.groupby(names, lambda n: split_row(n)[0])
    }
    splits = {
        file: next(filter(None, map(split_in_cell, file.split("/")[::-1])), "") for file in tables
    }
    for name, rows in tables.items():
        with parquet.reading(root / name) as file:
            plain, classes = (
                plain_columns(file.schema_arrow),
                parquet.class_names(file.schema_arrow),
            )
            labels = label_columns(root / name, plain, classes, options)
            single = (each for each in plain if not file.schema_arrow.field(each).type.num_fields)
            cells = file.read([*{*labels, *single}]).to_pydict()  # A list may be an embedding.
        for column in labels:
            known, person = classes.get(column), column * (len(labels) > 1)
            for row, cell in zip(rows, cells.pop(column), strict=True):
                said = (
                    _class(each, known, row, options)
                    for each in (cell if isinstance(cell, list) else [cell])
                )
                if answer := tuple(filter(None, said)):
                    reading.statements.append(Statement(row, answer, person))
        reading.apart |= {each for column in labels for each in classes.get(column, ())}
        if len(set(splits.values()) - {""}) > 1 or "train" in splits.values():
            reading.add_splits((row, splits[name]) for row in rows if splits[name])
        for column, values in sorted(cells.items()):
            texts = {r: str(v) for r, v in zip(rows, values, strict=True) if v is not None}
            if column == options.group_column:
                reading.groups |= texts
            elif column == "split":
                reading.add_splits(
                    (r, s) for r, text in texts.items() if (s := split_in_cell(text))
                )
            elif column not in classes and column not in options.ignored_columns:
                reading.hints.setdefault(f"the column {column!r}", {}).update(texts)
    reading.notes.append(
        f"Read as Parquet with the images inside. The labels are in: {', '.join(labels)}."
        if labels
        else f"None of the Parquet columns {plain} is known to hold labels. See --label-column."
    )
    return reading


def plain_columns(schema: Any) -> list[str]:
    """Those without images, masks, other records or times in nanoseconds."""
    return [
        f.name for f in schema if not any(k in str(f.type) for k in ("binary", "struct<", "[ns"))
    ]


def label_columns(
    path: Path, columns: list[str], classes: dict[str, list[str]], options: SheetOptions
) -> list[str]:
    columns = [column for column in columns if column not in options.ignored_columns]
    for column in (column for column in options.label_columns if column not in columns):
        raise UserError(f"{path} has no column {column!r}.{suggestion(column, columns)}")
    if options.label_columns:
        return list(options.label_columns)
    named = [column for column in columns if column.casefold() in _LABELS]
    found = [column for column in columns if column in classes and column != options.group_column]
    found = [column for column in found if column in named] or found or named
    if len(found) > 1:
        raise UserError(
            f"{path} may have labels in {' or '.join(found)}. Choose with --label-column."
        )
    return found


def _class(cell: Any, names: list[str] | None, row: str, options: SheetOptions) -> str:
    """Empty for no label."""
    if cell is None or cell != cell or cell == -1:
        return ""
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    if names is not None and isinstance(cell, int):
        if not 0 <= cell < len(names):
            file, number = split_row(row)
            raise UserError(
                f"Row {number} of {file} has the class {cell}, but the file names only "
                f"{len(names)} classes. Mend it there, or give -1 for no label."
            )
        cell = names[cell]
    return "" if options.is_blank(str(cell), literal=names is not None) else str(cell)
