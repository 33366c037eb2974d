"""A file as rows of text, before anything is known about what its columns mean."""

import csv
import io
import itertools
import math
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import charset_normalizer
import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.options import MAX_BYTES, MAX_COLUMNS, MAX_ROWS, SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.images.files import IMAGE_SUFFIXES

SAMPLE_ROWS = 500  # enough to tell which delimiter or worksheet is the right one
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its result
_ROOM_FOR_HEADERS = 1000  # until it is known which rows are titles and headers

Item = TypeVar("Item")
# What spreadsheets save. Offered every encoding, the detector takes short files for rare ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_DELIMITERS = ",\t;|\uff0c "
_NAME_FIRST = re.compile(
    rf"""("[^"]+"\S*|.+?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))})(?= |$)|\S+)(?: +(.*))?""",
    re.IGNORECASE,
)
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?=\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Row(NamedTuple):
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Grid(NamedTuple):
    """The rows that are not blank, and what the user should know of how they were read."""

    rows: list[Row]
    notes: list[str]
    header: list[str] | None = None  # if the file keeps it apart from the rows
    delimited: bool = False  # so an unquoted delimiter may have cut a cell in two
    apart: frozenset[str] = frozenset()  # classes that the file lists, and that only look alike
    unlisted: int = 0  # how many of the last rows only give the split of an image
    paths: dict[int, str] | None = None  # of the columns whose values were nested
    questions: tuple[int, ...] = ()  # the columns of answers, where the format tells
    spaced: bool = False  # so a space in a label cell may divide classes


def check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise UserError(f"it is over the limit of {MAX_ROWS:,} rows. Use a part of it.")


def check_size(count: int, number: int, width: int = 0) -> None:
    """For a reader that has `count` rows so far, the last with this number and width."""
    check_row_count(count - _ROOM_FOR_HEADERS)
    if width > MAX_COLUMNS:
        raise UserError(
            f"row {number} is over the limit of {MAX_COLUMNS:,} columns. "
            "Keep only the file and label columns."
        )


def check_calculated(cell: str, number: int) -> None:
    if cell == UNCALCULATED:
        raise UserError(
            f"row {number} has a formula that was saved without its result. "
            "Open the workbook in a spreadsheet program and save it again."
        )


def sample(rows: Sequence[Item]) -> list[Item]:
    """The first rows and a spread of the rest: a sheet may cover more than this folder."""
    return [*rows[:SAMPLE_ROWS], *rows[SAMPLE_ROWS :: len(rows) // SAMPLE_ROWS + 1]]


class Text(NamedTuple):
    content: str  # with \n between lines
    assumed_encoding: str  # empty for Unicode, and for an encoding that the user named


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(
            f"{error.strerror}. Give --labels a CSV, TSV, xlsx, JSON or Parquet file."
        ) from error
    if len(data) > MAX_BYTES:
        raise UserError(f"it is over the limit of {MAX_BYTES // 2**20} MB. Use a part of it.")
    return data


def decode(data: bytes, encoding: str) -> Text:
    try:
        text, assumed = (data.decode(encoding), "") if encoding else _detect(data)
    except (UnicodeError, LookupError) as error:
        raise UserError(f"it is not {encoding} text ({error}). Change --encoding.") from None
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    return Text(text, assumed)


def _detect(data: bytes) -> Text:
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    if not matches:
        raise UserError(
            "it is neither Unicode nor Western European text. Save it as UTF-8, or name its "
            "encoding with --encoding, such as cp1251, shift_jis or gbk."
        )
    # The matches are ranked by how tidy they look, which can put valid UTF-8 below cp1252.
    match = min(matches, key=lambda match: match.encoding != "utf_8" or b"\0" in data[:16])
    return Text(str(match), "" if match.encoding.startswith("utf") else match.encoding)


def read_delimited(text: str, index: FileIndex) -> Grid:
    if declared := _EXCEL_DELIMITER_LINE.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        # Of a sheet that begins with unlabeled images, the end tells more.
        for part in (text[: 2**20], "\n".join(text.rsplit("\n", SAMPLE_ROWS)[1:])):
            fits = {delimiter: _fit(part, delimiter, index) for delimiter in _DELIMITERS}
            delimiter = max(fits, key=fits.__getitem__)
            if any(fits[delimiter]):
                break
        if (delimiter == " " or not fits[delimiter][0]) and (grid := _read_lines(text, index)):
            return grid
    rows = []
    for row in _parse(text, delimiter):
        rows.append(row)
        check_size(len(rows), row.number, len(row.cells) - (not row.cells[-1]))
        spans_lines = "\n" in "".join(row.cells)
        if spans_lines and any(_holds_rows(cell, delimiter, index) for cell in row.cells):
            raise _open_quote(row.number)
    return Grid(rows, [], delimited=True)


def _read_lines(text: str, index: FileIndex) -> Grid | None:
    """Lines of a file name and its labels, with spaces between, as in `a.png 0 2`."""
    rows = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if match := _NAME_FIRST.fullmatch(line):
            rest = [cell for row in _parse(match[2] or "", " ") for cell in row.cells if cell]
            rows.append(Row(number, [match[1].replace('"', ""), *rest]))
            check_size(len(rows), number, len(rest))
    named = [row for row in rows if index.may_name_image(row.cells[0])]
    if not any(len(row.cells) > 1 and index.find(row.cells[0]) for row in named):
        return None
    # The name must come first, and under a header a blank cell would shift the others.
    for name in (row.cells[0] for row in rows if " " in row.cells[0]):
        is_whole = any(" " in match.file for match in index.find(name))
        if not is_whole and index.find(name.rpartition(" ")[2]):
            return None
    widths = {len(row.cells) for row in named} - {1}
    if rows[0] is not named[0] and 2 < len(rows[0].cells) > min(widths):
        return None
    if len(widths) == 1:
        return Grid(rows, [], delimited=True)
    # What varies in length is no table. The rest of a line is its classes, or a name with spaces.
    between = "|" if all(cell.isdecimal() for row in named for cell in row.cells[1:]) else " "
    rows = [Row(number, [cells[0], between.join(cells[1:])]) for number, cells in rows]
    return Grid(rows, [], spaced=between == " ")


def _parse(text: str, delimiter: str) -> Iterator[Row]:
    # StringIO would hold a second copy of the text, at four bytes a character.
    lines = (line[0] for line in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(cells := [sys.intern(cell.strip()) for cell in cells]):
                yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error:
        raise _open_quote(number) from None


def _fit(text: str, delimiter: str, index: FileIndex) -> tuple[int, int]:
    """How many of the first rows `delimiter` cuts a file name out of, and how many it cuts."""
    try:
        rows = list(itertools.islice(_parse(text, delimiter), SAMPLE_ROWS))
    except UserError:
        return 0, 0
    cut = [row.cells for row in rows if len(row.cells) > 1]
    if delimiter == " ":  # spaces are in names and sentences too, so they must prove more
        return sum(len(cells) == 2 and bool(index.find(cells[0])) for cells in cut) // 2, 0
    named = sum(any(map(index.may_name_image, cells)) for cells in cut)
    return named, len(cut) * delimiter.isascii()


def _holds_rows(cell: str, delimiter: str, index: FileIndex) -> bool:
    lines = [line for line in cell.split("\n")[1:] if delimiter in line]
    return any(index.find(part.strip()) for line in lines for part in line.split(delimiter))


def _open_quote(number: int) -> UserError:
    return UserError(
        f'row {number} has a quote (") that is never closed, or a cell far too long for a label. '
        "Close the quote or remove it."
    )


def read_matrix(data: bytes, options: SheetOptions, index: FileIndex) -> Grid:
    try:
        matrix = np.load(io.BytesIO(data), allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise UserError(f"it is damaged, or not a matrix of numbers ({error}).") from error
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise UserError("it needs a row of numbers for each image, with a column for each class.")
    if options.format not in ("counts", "one-hot"):
        raise UserError("its numbers could mean several things. Give --format counts or one-hot.")
    check_size(len(matrix), 1, matrix.shape[1])
    if not index.find("0") or index.find(str(len(matrix))):
        raise UserError(
            f"it names no files, so its rows are for images named 0 to {len(matrix) - 1}, such as "
            "0.png. Name the images so, or save it as a sheet with a column of file names."
        )
    rows = [
        Row(at + 1, [str(at), *(sys.intern(str(value)) for value in values.tolist())])
        for at, values in enumerate(matrix)
    ]
    notes = ["The first row is for the image named 0, and the first column for the class 0."]
    return Grid(rows, notes, header=["file", *map(str, range(matrix.shape[1]))])
