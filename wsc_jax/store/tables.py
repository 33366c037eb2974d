"""Tables whose cells stay text in a spreadsheet, and which this package reads back exactly."""

import contextlib
import csv
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from wsc_jax.errors import UserError
from wsc_jax.files import PathLike, replacing

# Text that already looks guarded is guarded again, or reading would take its apostrophe.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_OTHER_FORMATS = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".parquet", ".feather"),
    *(".npy", ".npz", ".pkl", ".h5", ".xml", ".html", ".pdf", ".gz", ".zip"),
)
MOST_ROWS_OF_A_WORKBOOK = 2**20 - 1


def as_text(cell: str) -> str:
    """`cell`, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence], delimiter: str = ",") -> bytes:
    """A sheet in UTF-8, with every text cell passed through `as_text`."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    for row in (header, *rows):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue().encode("utf-8", "backslashreplace")


def check_can_write(path: PathLike, rows: int = 0) -> None:
    """Raises now what `write_table` would raise after all the work."""
    suffix, target = Path(path).suffix.lower(), Path(os.path.realpath(path))
    if suffix in _OTHER_FORMATS:
        raise UserError(f"Cannot write a {suffix} file. Let {path} end in .csv, .tsv or .xlsx.")
    if suffix == ".xlsx" and rows > MOST_ROWS_OF_A_WORKBOOK:
        raise UserError(f"A workbook has no room for {rows:,} rows. Let {path} end in .csv.")
    with _naming_failures(path):
        if _is_stream(path):
            return
        if target.exists():
            target.open("r+b").close()  # On Windows it fails while Excel has the file open.
            if not target.stat().st_mode & 0o222:
                raise OSError("it is read-only")
        # Not by `tempfile`, which on Windows tries a forbidden folder two billion times.
        (trial := target.parent / f".{uuid.uuid4().hex}.partial").touch()
        trial.unlink()


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """In the format that the name asks for. A link is written through, and stays a link."""
    suffix, target = Path(path).suffix.lower(), Path(os.path.realpath(path))
    with _naming_failures(path):
        if suffix == ".xlsx":
            content = _workbook_bytes(header, rows)
        else:
            content = csv_bytes(header, rows, "\t" if suffix == ".tsv" else ",")
        if _is_stream(path):
            Path(path).write_bytes(content)
            return
        with replacing(target) as file:
            if target.is_file():
                shutil.copymode(target, file.name)
            file.write(content)


def _workbook_bytes(header: Sequence[str], rows: Iterable[Sequence]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()

    def text_cell(text: str) -> openpyxl.cell.Cell:
        text = text.encode("utf-8", "backslashreplace").decode()
        text = ILLEGAL_CHARACTERS_RE.sub(lambda found: repr(found[0])[1:-1], text)
        text = re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", text)  # or it is read as an escape
        cell = openpyxl.cell.WriteOnlyCell(sheet, text or None)
        cell.data_type = "s"  # Never a formula or an error, however it begins.
        return cell

    for row in (header, *rows):
        sheet.append([text_cell(cell) if isinstance(cell, str) else cell for cell in row])
    book.save(content)
    return content.getvalue()


def _is_stream(path: PathLike) -> bool:
    """A pipe or a device, such as /dev/stdout, which must never be replaced by a file."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


@contextlib.contextmanager
def _naming_failures(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Check that its folder exists, is "
            "writable and has free space, and close the file if it is open in another program."
        ) from error
