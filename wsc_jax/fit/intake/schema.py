"""What each column of a sheet is for."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from wsc_jax.fit.intake.grid import Row


@dataclasses.dataclass(frozen=True)
class Table:
    header: list[str]  # empty if the file has none
    rows: list[Row]  # those below the header that are not blank
    kind: str = ""  # csv, xlsx, json, jsonl or parquet; empty if the file holds no flat table
    delimiter: str = ","  # of a csv


@dataclasses.dataclass(frozen=True)
class Schema:
    """The role of each column that is read, by its position in the table."""

    file: int
    labels: tuple[int, ...] = ()
    cells: str = "names"  # what the label columns hold: "names", or "ticks" or "counts" of a class
    annotators: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()
    split: int | None = None
    group: int | None = None
    checked: int | None = None
    excluded: int | None = None
    tool: str = ""  # whose export it is, as --format names it; empty for a plain sheet


class Sheet(NamedTuple):
    """A label file as it was read."""

    path: Path
    table: Table
    schema: Schema
    files: list[str]  # the image of each row of the table, or ''
