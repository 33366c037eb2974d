"""xlsx workbooks."""

import io
import re
import warnings
import zipfile
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from wsc_jax.errors import UserError, check_choice
from wsc_jax.fit.intake.grid import UNCALCULATED, Grid, Row, check_size, sample
from wsc_jax.fit.intake.options import MAX_BYTES, MAX_COLUMNS, SheetOptions
from wsc_jax.fit.intake.paths import FileIndex

_CONTENTS = "xl/workbook.xml"
_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/spreadsheetml"
# Only spaces and control characters: openpyxl has lost the guard of text such as tile_x0400_y.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|0020|005F)_", re.IGNORECASE)
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_workbook(data: bytes, options: SheetOptions, index: FileIndex) -> Grid:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            worksheets = _read_worksheets(data, options.worksheet)
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever the zip and XML parsers raise
        raise UserError(
            f"it is damaged, or not an xlsx workbook ({error}). Save it again as xlsx or CSV, "
            "or if it is an archive, unpack it."
        ) from error
    names = [name for name, rows in worksheets.items() if _lists_images(rows, index)]
    if len(names) > 1:
        raise UserError(
            f"the worksheets {', '.join(map(repr, names))} all list images. "
            "Choose one with --sheet NAME."
        )
    name = names[0] if names else max(worksheets, key=lambda name: len(worksheets[name]))
    notes = [f"Read the worksheet {name!r} only (--sheet)."] if len(worksheets) > 1 else []
    for row in worksheets[name]:
        for at, cell in enumerate(row.cells):
            if _ESCAPE.search(cell) and not index.find(cell):
                row.cells[at] = _ESCAPE.sub(_unescaped, cell).strip()
    return Grid(worksheets[name], notes)


def _unescaped(escape: re.Match[str]) -> str:
    character = chr(int(escape[1], 16)).replace("\r", "\n")
    return character if character.isprintable() or character.isspace() else ""


def _lists_images(rows: list[Row], index: FileIndex) -> bool:
    return any(index.find(cell) for row in sample(rows) for cell in row.cells)


def _read_worksheets(data: bytes, wanted: str) -> dict[str, list[Row]]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise UserError(
            f"unpacked, it is over the limit of {MAX_BYTES // 2**20} MB. Save the labels as CSV."
        )
    if _CONTENTS in archive.namelist() and _STRICT_NAMESPACE in archive.read(_CONTENTS):
        raise UserError(
            "it is a Strict Open XML workbook. Save it as an ordinary Excel workbook, or as CSV."
        )
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    if wanted:
        check_choice("--sheet", wanted, book.sheetnames)
    worksheets = {}
    for sheet in book.worksheets:
        if sheet.title == wanted or (not wanted and sheet.sheet_state == "visible"):
            # The streaming reader tells neither of merged cells nor of formulas.
            xml = archive.read(sheet._worksheet_path)
            formulas = _formula_cells(data, sheet.title) if _FORMULA.search(xml) else set()
            rows = _read_rows(sheet, formulas)
            _fill_merged_cells(rows, _MERGED_RANGE.findall(xml))
            worksheets[sheet.title] = list(rows.values())
    if not worksheets:
        raise UserError(_why_no_worksheet(book))
    return worksheets


def _why_no_worksheet(book: Any) -> str:
    hidden = [repr(sheet.title) for sheet in book.worksheets if sheet.sheet_state != "visible"]
    if hidden:
        return f"its worksheets are all hidden: {', '.join(hidden)}. Choose one with --sheet NAME."
    return "it has charts only, or --sheet names a chart. Give a worksheet with cells."


def _formula_cells(data: bytes, title: str) -> set[tuple[int, int]]:
    sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[title]
    sheet.reset_dimensions()
    found = set()
    for number, cells in enumerate(sheet.iter_rows(), 1):
        check_size(number, number)
        found |= {(number, at) for at, cell in enumerate(cells) if cell.data_type == "f"}
    return found


def _read_rows(sheet: Any, formulas: set[tuple[int, int]]) -> dict[int, Row]:
    def text(cell: Any, position: tuple[int, int]) -> str:
        if cell.value is not None:
            return str(cell.value).strip()
        # A formula whose result is empty text has the type of text.
        return UNCALCULATED if position in formulas and cell.data_type == "n" else ""

    sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
    rows = {}
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [text(cell, (number, at)) for at, cell in enumerate(cells)]
        while texts and not texts[-1]:
            texts.pop()
        check_size(number, number, len(texts))
        if texts:
            rows[number] = Row(number, texts)
    return rows


def _fill_merged_cells(rows: dict[int, Row], ranges: list[bytes]) -> None:
    """A value merged down over several rows belongs to each of them."""
    last_row = max(rows, default=0)
    for reference in ranges:
        left, top, _, bottom = range_boundaries(reference.decode())
        if top in rows and left <= MAX_COLUMNS and (value := rows[top].cell(left - 1)):
            for number in range(top + 1, min(bottom, last_row) + 1):
                if number in rows:
                    cells = rows[number].cells
                    cells += [""] * (left - len(cells))
                    cells[left - 1] = value
