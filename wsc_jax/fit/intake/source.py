"""From a label file's bytes to its text, its JSON or its table, for an importer to claim."""

import csv
import dataclasses
import datetime
import fnmatch
import functools
import io
import itertools
import re
import sys
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from wsc_jax.errors import UserError, check_choice
from wsc_jax.fit.intake import records
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.layout import lay_out
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.spelling import namesakes, spaced
from wsc_jax.fit.intake.table import UNCALCULATED, Row, Table, limited, sample

MAX_BYTES = 256 * 2**20  # of a file, also once it is unpacked
_WORKBOOK, _PARQUET, _MATRIX = b"PK\x03\x04", b"PAR1\x15", b"\x93NUMPY"
_OTHER_FILES = (b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8")
_DELIMITERS = ",\t;|\uff0c"
# What spreadsheets save. Offered every encoding, the detector takes short files for rare ones.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# A formula whose result is empty text has the type of text.
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


class Claim(NamedTuple):
    """A table, and what its importer knows of it. The schema is guessed around that."""

    table: Table
    file: int = 0
    questions: Sequence[int] = ()  # the columns that may hold the answers, each to one question
    no_labels: Sequence[int] = ()  # the columns that are known to hold something else
    cells: str = "names"  # as in `Schema`
    annotators: Sequence[int] = ()  # columns that say who answered, under other headers
    statuses: Sequence[int] = ()  # columns in which any remark rejects the row
    separators: tuple[str, ...] = ()  # of the classes in a cell, where the format fixes them
    boxes: Sequence[int] = ()  # the questions that were answered box by box
    apart: Collection[str] = ()  # classes that the file lists, and that only look alike

    def led_by(self, at: int) -> "Claim":
        """With only this question, unless one class for all, such as 'leaf', carries the others."""
        return self._replace(questions=[at]) if len({*self.table.column(at)} - {""}) > 1 else self


class Item(NamedTuple):
    """What one person said of an image, in a format that tells answers from other values."""

    file: str
    answers: Mapping[str, Iterable[Any]]  # the classes, by question
    fields: records.Record  # such as annotator, split and status; others may be nested


def claim_items(items: Iterable[Item], boxes: str | None = None) -> Claim:
    """A column for each question and field. `boxes` is how the questions about boxes start.

    People pick such classes from a list, so `a` and `A` are two.
    """
    items = list(items)
    questions = list({question: None for item in items for question in item.answers})
    fields = records.table_of({"file": item.file} | item.fields for item in items)
    classes: set[str] = set()
    for number, cells in fields.rows:
        given = (items[number - 1].answers.get(question, ()) for question in questions)
        answers = [[name for n in names if (name := spaced(records.cell_of(n)))] for names in given]
        cells[1:1] = [format_classes(dict.fromkeys(names)) for names in answers]
        classes.update(*answers)
    drawn = [at for at, q in enumerate(questions, 1) if boxes is not None and q.startswith(boxes)]
    table = Table(["file", *questions, *fields.header[1:]], fields.rows)
    return Claim(table, 0, range(1, len(questions) + 1), boxes=drawn, apart=namesakes(classes))


@dataclasses.dataclass
class Source:
    """A label file, in each form that an importer may ask for."""

    path: Path
    index: FileIndex
    options: SheetOptions
    is_first: bool = True  # of several
    notes: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def data(self) -> bytes:
        try:
            with self.path.open("rb") as stream:
                data = stream.read(MAX_BYTES + 1)
        except OSError as error:
            raise UserError(
                f"{error.strerror}. Give --labels a sheet or a tool's export."
            ) from None
        _check_size(len(data))
        if data.startswith(_OTHER_FILES):
            raise UserError(
                "it is not CSV, xlsx, JSON or Parquet, or has a password. Save it as one of those."
            )
        return data

    @functools.cached_property
    def text(self) -> str:
        """With \\n between the lines. Empty for a workbook, a Parquet file or a matrix."""
        if self.data.startswith((_WORKBOOK, _PARQUET, _MATRIX)):
            return ""
        found = chardet.detect(self.data, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)
        is_unicode = (found["encoding"] or "").lower().startswith("utf")
        named = "" if is_unicode else self.options.encoding
        encoding = named or found["encoding"] or "utf-8"
        advice = "name its encoding with --encoding, such as cp1250, cp1251, shift_jis or gbk."
        try:
            text = self.data.decode(encoding)
        except (ValueError, LookupError) as error:
            raise UserError(
                f"it is not {encoding} text ({error}). Save it as UTF-8, or {advice}"
            ) from None
        if not (is_unicode or named or text.isascii()):
            word = next(w[0] for w in re.finditer(r"[^\0- ,;]{1,40}", text) if not w[0].isascii())
            self.notes.append(f"It is read as cp1252. If {word!r} looks wrong, {advice}")
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")

    @functools.cached_property
    def document(self) -> Any:
        """The value of a JSON file, or a list of those on its lines. None for any other file."""
        start = self.text[:4096].lstrip()
        is_named = self.path.suffix.lower() in (".json", ".jsonl", ".ndjson")
        try:
            is_json = start.startswith(("[", "{")) or (is_named and "{" in start)
            return records.parse_json(self.text) if is_json else None
        except ValueError as error:
            if is_named:
                raise UserError(f"it is not valid JSON ({error}). Export it again.") from None
            return None  # a sheet whose first cell is a list

    def records(self, *keys: str) -> list[records.Record]:
        """The objects of a JSON file, if the first has these keys."""
        found = self.document if isinstance(self.document, list) else [self.document]
        return found if records.is_records(found) and found[0].keys() >= set(keys) else []

    @functools.cached_property
    def table(self) -> Table:
        """All the rows, with any titles and headers among them."""
        if self.data.startswith(_WORKBOOK):
            return self._read_workbook()
        if self.data.startswith(_PARQUET):
            try:
                return records.read_parquet(self.path, _check_size)
            except (ValueError, OverflowError, AttributeError, LookupError) as error:
                raise UserError(f"its values or metadata are damaged ({error!r}).") from None
        if self.data.startswith(_MATRIX):
            return records.read_matrix(self.data, self.options.format, self.index)
        if self.document is None:
            return self._read_delimited()
        kind = "jsonl" if re.search(r"\}\s*\n\s*\{", self.text) else "json"
        table = records.table_of_document(self.document, self.index, self.notes)
        return dataclasses.replace(table, kind=kind)

    def header_with(self, *patterns: str) -> Table | None:
        """The table below a header that has these columns, if there is one. `*` is any text."""
        table, wanted = self.table, [re.sub(r"[ _]", "", name.lower()) for name in patterns]
        for at, header, names in self._headers:
            if all(fnmatch.filter(names, pattern) for pattern in wanted):
                return dataclasses.replace(table, header=header, rows=table.rows[at:])
        return None

    @functools.cached_property
    def _headers(self) -> list[tuple[int, list[str], set[str]]]:
        """Each row that may be the header: where the next one is, its cells, and those folded."""
        table = self.table
        tops = [table.header] if table.header else [row.cells for row in table.rows[:100]]
        return [
            (at, cells, {re.sub(r"[^\w:.]|_", "", cell.lower()) for cell in cells})
            for at, cells in enumerate(tops, not table.header)
        ]

    def sheet(self) -> Claim:
        """The table below its header, and its column of files."""
        return Claim(*lay_out(self.table, self.options, self.index))

    def _read_delimited(self) -> Table:
        from clevercsv.consistency import ConsistencyDetector
        from clevercsv.dialect import SimpleDialect

        find = self.index.find

        class Detector(ConsistencyDetector):
            def compute_type_score(self, data: str, dialect: Any, eps: float = 0.01) -> float:
                """The one type of cell that a label sheet must have is the name of an image."""
                rows = [line.split(dialect.delimiter) for line in data.split("\n")]
                named = sum(any(find(cell.strip()) for cell in row) for row in rows if row[1:])
                return (named + eps) / (len(rows) + eps)

        text, declared = self.text, re.match(r'(?i)"?sep=([^"\n])"?[,;\t ]*(?=\n)', self.text)
        lines = re.finditer(f'(?m)^.*[{_DELIMITERS}"].*\n?', text)
        start = "".join(line[0] for line in itertools.islice(lines, 50))[: 2**16]
        dialects = [SimpleDialect(d, '"', "") for d in (declared[1] if declared else _DELIMITERS)]
        scores = Detector().compute_consistency_scores(start, dialects)
        delimiter = str(max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter)
        rows = self.parse(text[declared.end() :] if declared else text, delimiter)
        return Table([], limited(rows), "csv", delimiter)

    def parse(self, text: str, delimiter: str) -> Iterator[Row]:
        # StringIO would hold a second copy of the text, at four bytes a character.
        lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
        reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        try:
            for cells in reader:
                if reader.line_num > number:  # A cell of several lines may have swallowed rows.
                    below = (line for line in "".join(cells).split("\n")[1:] if delimiter in line)
                    if any(self.index.find(p.strip()) for b in below for p in b.split(delimiter)):
                        raise csv.Error
                yield Row(number, [*map(sys.intern, map(str.strip, cells))])
                number = reader.line_num + 1
        except csv.Error:
            raise UserError(
                f'row {number} has a quote (") that is never closed, or a cell far too long for a '
                "label. Close the quote or remove it."
            ) from None

    def _read_workbook(self) -> Table:
        import python_calamine as calamine

        try:
            archive = zipfile.ZipFile(io.BytesIO(self.data))
            _check_size(sum(member.file_size for member in archive.infolist()))
            parts = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
            formulas = [place for xml in parts for place in _UNCALCULATED.findall(xml)]
            book = calamine.load_workbook(io.BytesIO(self.data))
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            if (wanted := self.options.worksheet) and (self.is_first or wanted in book.sheet_names):
                check_choice("--sheet", wanted, book.sheet_names)
                names = [wanted]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
            rows = {sheet.name: _rows_of(sheet, formulas) for sheet in sheets}
        except UserError:
            raise
        except Exception as error:  # The zip and XML readers raise many types.
            raise UserError(
                f"it is damaged, or not a workbook ({error}). Save it again as xlsx or CSV."
            ) from error
        cells = {name: (cell for row in sample(rows[name]) for cell in row.cells) for name in names}
        names = [name for name in names if any(map(self.index.find, cells[name]))] or names
        if len(names) != 1:
            raise UserError(
                f"{len(names)} of its worksheets, {', '.join(map(repr, book.sheet_names))}, are "
                "visible and may hold the labels. Choose one with --sheet NAME."
            )
        if len(rows) > 1:
            self.notes.append(f"Read the worksheet {names[0]!r} only (--sheet).")
        return Table([], rows[names[0]], "xlsx")


def _rows_of(sheet: Any, formulas: list[tuple[bytes, bytes]]) -> list[Row]:
    """The library reads a formula that has no result as a blank, so `formulas` marks those."""

    def text(value: Any) -> str:
        if isinstance(value, float):  # A workbook keeps 15 digits.
            return f"{value:.15g}"
        return f"{value} 00:00:00" if type(value) is datetime.date else str(value).strip()

    values = enumerate(sheet.to_python(skip_empty_area=False), 1)
    rows = dict(limited(Row(number, list(map(text, cells))) for number, cells in values))
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if rows else ():
        # A value merged down over several rows belongs to each of them.
        for number in range(top + 2, min(bottom, sheet.end[0]) + 2):
            if number in rows and top + 1 in rows:
                rows[number][left : left + 1] = rows[top + 1][left : left + 1]
    for letters, digits in formulas:
        at = functools.reduce(lambda sum, letter: 26 * sum + letter - 64, letters[:3], 0) - 1
        cells = rows.get(int(digits), [])
        cells += [""] * (at + 1 - len(cells))
        cells[at] = cells[at] or UNCALCULATED
    return limited(map(Row._make, rows.items()))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"it is over the limit of {MAX_BYTES // 2**20} MB, as it is or once unpacked. "
            "Keep only the file and label columns, or use a part of it."
        )
