"""A sheet as rows of text, before anything is known about its columns."""

from typing import NamedTuple

from wsc_jax.data.sheets.options import MAX_COLUMNS, MAX_ROWS
from wsc_jax.errors import UserError

SAMPLE_ROWS = 500  # enough to tell which delimiter or worksheet is the right one
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its result


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Table(NamedTuple):
    """The rows that are not blank, and what the user should know of how they were read."""

    rows: list[Row]
    notes: list[str]
    delimited: bool  # so an unquoted delimiter may have cut a cell in two


def check_size(rows: int, columns: int = 0) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"it is over the limit of {MAX_ROWS:,} rows. Use a part of it.")
    if columns > MAX_COLUMNS:
        raise UserError(
            f"row {rows} is over the limit of {MAX_COLUMNS:,} columns. "
            "Keep only the file and label columns."
        )


def sample(rows: list[Row]) -> list[Row]:
    """The first rows and a spread of the rest: a sheet may cover more than this folder."""
    return rows[:SAMPLE_ROWS] + rows[SAMPLE_ROWS :: len(rows) // SAMPLE_ROWS + 1]
