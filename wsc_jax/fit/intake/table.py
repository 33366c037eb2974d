"""A label file as rows of text, before anything is known about what its columns mean."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from wsc_jax.errors import UserError, suggestion
from wsc_jax.fit.intake.headers import letters_of, names_path
from wsc_jax.fit.intake.spelling import class_key

MAX_ROWS = 2_000_000  # below the header
MAX_COLUMNS = 2_000
SAMPLE_ROWS = 500  # enough to tell what a column holds
ROOM_FOR_HEADERS = 1000  # until it is known which rows are titles and headers
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its result
Item = TypeVar("Item")


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclasses.dataclass(frozen=True)
class Table:
    header: list[str]  # empty if the file has none, or if it is still among the rows
    rows: list[Row]  # those that are not blank
    kind: str = ""  # csv, xlsx, json, jsonl or parquet; empty if the file holds no flat table
    delimiter: str = ","  # of a csv
    paths: Mapping[int, str] = dataclasses.field(default_factory=dict)  # of values out of cells

    @functools.cached_property
    def width(self) -> int:
        return max([len(self.header), *(len(row.cells) for row in self.rows)])

    def column(self, at: int) -> list[str]:
        return [cells[at] if at < len(cells) else "" for _, cells in self.rows]

    def name(self, at: int) -> str:
        name = self.header[at] if at < len(self.header) else ""
        return "" if name.startswith("Unnamed: ") else name  # pandas' word for no name

    def path(self, at: int) -> str:
        return self.paths.get(at) or self.name(at)

    def headed(self, header: str) -> list[int]:
        """The columns with this header, whatever its letter case and the marks between words."""
        return [at for at, name in enumerate(self.header) if letters_of(name) == letters_of(header)]

    def describe(self, columns: Iterable[int]) -> str:
        """The columns as a flag would name them."""
        paths, columns = list(map(self.path, range(self.width))), list(columns)
        names = [
            repr(path) if path and paths.count(path) == 1 else f"{at + 1} ({path!r})"
            for at, path in ((at, paths[at]) for at in columns[:20])
        ]
        rest = f" and {len(columns) - 20:,} more" if len(columns) > 20 else ""
        return ", ".join(name.removesuffix(" ('')") for name in names) + rest

    def find(self, wanted: str) -> list[int]:
        """The columns headed `wanted`, the one at that position, or the values on that path."""
        named = [at for at, name in enumerate(self.header) if name and wanted]
        for key in (str, class_key):
            if found := [at for at in named if key(wanted) == key(self.header[at])]:
                return found
        if found := [at for at in named if wanted == self.path(at)]:
            return found
        if wanted.isdecimal() and len(wanted) < 9 and 0 <= (at := int(wanted) - 1) < self.width:
            if self.name(at) or at not in self.paths:
                return [at]
            wanted = self.paths[at]
        return [at for at in named if names_path(wanted, self.path(at))]

    def find_all(self, names: Iterable[str]) -> list[int]:
        return [at for name in names for at in self.find(name)]

    def no_column(self, flag: str, wanted: str) -> UserError:
        columns, hint = self.describe(range(self.width)), suggestion(wanted, self.header)
        return UserError(f"--{flag}-column is {wanted!r}, but the columns are {columns}.{hint}")

    def row_of(self, at: int, cell: str) -> int:
        return self.rows[self.column(at).index(cell)].number

    def bad_cell(self, at: int, cell: str, problem: str) -> UserError:
        return UserError(
            f"row {self.row_of(at, cell)}: {cell[:80]!r} in the column {self.describe([at])} "
            f"{problem}. Change it, or leave the column out with --ignore-column."
        )


def limited(rows: Iterable[Row], spare: int = ROOM_FOR_HEADERS) -> list[Row]:
    """The rows that are not blank. Reading stops as soon as they pass a limit."""
    kept, most = [], MAX_ROWS + spare
    for row in rows:
        if len(cells := row.cells) > MAX_COLUMNS:
            if any(cells[MAX_COLUMNS:]):
                raise UserError(
                    f"row {row.number} is over the limit of {MAX_COLUMNS:,} columns. "
                    "Keep only the file and label columns."
                )
            del cells[MAX_COLUMNS:]
        if any(cells):
            kept.append(row)
        if len(kept) > most:
            raise UserError(f"it is over the limit of {MAX_ROWS:,} rows. Use a part of it.")
    return kept


def sample(rows: Sequence[Item]) -> list[Item]:
    """The first rows and a spread of the rest: a sheet may cover more than this folder."""
    return [*rows[:SAMPLE_ROWS], *rows[SAMPLE_ROWS :: len(rows) // SAMPLE_ROWS + 1]]
