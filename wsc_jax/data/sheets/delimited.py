"""CSV, TSV and their kin, in any encoding."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator

import charset_normalizer

from wsc_jax.data.sheets.files import FileIndex
from wsc_jax.data.sheets.table import SAMPLE_ROWS, Row, Table, check_size
from wsc_jax.errors import UserError

_DELIMITERS = ",\t;| "
_EXCEL_DELIMITER_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*(?=\n)', re.IGNORECASE)
# What spreadsheets save. Offered every encoding, the detector takes short files for rare ones.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_NOT_WESTERN = re.compile(r"[^\0-\x7f]{4}|Ã[\xa0-\xbf]")  # other scripts, or UTF-8, read as cp1252


def read_delimited(data: bytes, encoding: str, index: FileIndex) -> Table:
    text, notes = _decode(data, encoding)
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
    check_size(text.count("\n"))
    if declared := _EXCEL_DELIMITER_LINE.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        start = text[: 2**20]
        delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(start, delimiter, index))
    rows = list(_parse(text, delimiter))
    for row in rows:
        check_size(row.number, len(row.cells))
        if any("\n" in cell and _holds_rows(cell, delimiter, index) for cell in row.cells):
            raise _open_quote(row.number)
    return Table(rows, notes, delimited=True)


def _decode(data: bytes, encoding: str) -> tuple[str, list[str]]:
    if encoding:
        try:
            return data.decode(encoding), []
        except (UnicodeError, LookupError) as error:
            raise UserError(f"it is not {encoding} text ({error}). Change --encoding.") from None
    with contextlib.suppress(UnicodeError):
        # The detector ranks by how tidy the text looks, and may put valid UTF-8 second.
        if b"\0" not in data[:16]:
            return data.decode("utf-8"), []
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is not None and match.encoding != "cp1252":
        return str(match), []
    if match is None or _NOT_WESTERN.search(str(match)):
        raise UserError(
            "it is neither Unicode nor Western European text. Save it as UTF-8, or name its "
            "encoding with --encoding, such as cp1251, shift_jis or gbk."
        )
    return str(match), ["Read as cp1252 (Western European). If names look wrong, give --encoding."]


def _parse(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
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
    return sum(any(map(index.may_name_image, cells)) for cells in cut), len(cut)


def _holds_rows(cell: str, delimiter: str, index: FileIndex) -> bool:
    lines = [line for line in cell.split("\n")[1:] if delimiter in line]
    return any(index.find(part.strip()) for line in lines for part in line.split(delimiter))


def _open_quote(number: int) -> UserError:
    return UserError(
        f'row {number} has a quote (") that is never closed, or a cell far too long for a label. '
        "Close the quote or remove it."
    )
