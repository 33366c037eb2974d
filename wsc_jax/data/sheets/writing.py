"""Sheets whose cells stay text in a spreadsheet, and which this package reads back exactly."""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Iterable, Sequence

from etils import epath

from wsc_jax.data.sheets.names import tidy
from wsc_jax.errors import UserError

# Text that already looks guarded is guarded again, or reading would take its apostrophe.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# All that the reader may split, unwrap as a list or take for a spreadsheet's error.
_SYNTAX = re.compile(r"""[|,;/]|\sor\s|^[\[{('"#]|^(array|frozenset|set|list)\(""", re.IGNORECASE)


def as_text(cell: str) -> str:
    """`cell`, behind an apostrophe if a spreadsheet would run it as a formula."""
    return "'" + cell if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def format_classes(names: Iterable[str]) -> str:
    """The cell for a set of classes: `cat|dog`, or a JSON list if a name could be misread."""
    names = list(names)
    if any(_SYNTAX.search(name) or name != tidy(name) or not name.isprintable() for name in names):
        return json.dumps(names, ensure_ascii=False)
    return "|".join(names)


def write_csv(path: epath.PathLike, header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Writes UTF-8, whole or not at all, with every text cell passed through `as_text`."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (header, *rows):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)
    write_whole(path, text.getvalue())


def write_whole(path: epath.PathLike, text: str) -> None:
    """Writes UTF-8, whole or not at all."""
    target = epath.Path(path)
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    try:
        partial.write_bytes(text.encode("utf-8", "backslashreplace"))
        partial.replace(target)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)
        raise UserError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Check that its folder exists, is writable and has free space."
        ) from error
