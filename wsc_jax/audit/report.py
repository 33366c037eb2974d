"""Writing an audit: the table of every image, and the review page."""

import contextlib
import os
from collections.abc import Iterator

from etils import epath

from wsc_jax.audit.findings import Findings
from wsc_jax.audit.page import render_page
from wsc_jax.data.sheets.writing import format_classes, write_csv
from wsc_jax.errors import UserError

COLUMNS = ("file", "given", "suggested", "score", "reason")


def write_audit(findings: Findings, folder: epath.Path) -> None:
    """Writes `audit.csv` and `audit.html` into `folder`, each whole or not at all."""
    write_csv(folder / "audit.csv", COLUMNS, _table(findings))
    _write_page(folder / "audit.html", render_page(findings))


def _table(findings: Findings) -> Iterator[tuple[str, str, str, float, str]]:
    """Most suspect first. A score keeps all its digits, since many crowd near 0 and 1."""
    class_cells = [format_classes([name]) for name in findings.class_names]
    for row in findings.ranking:
        yield (
            findings.files[row],
            format_classes(findings.given(row)),
            class_cells[findings.suggested[row]],
            findings.score[row],
            findings.reason(row),
        )
    for file, cause in sorted(findings.unreadable.items()):
        yield file, "", "", 0.0, f"unreadable: {cause}"


def _write_page(path: epath.Path, page: str) -> None:
    partial = path.parent / f".{path.name}.{os.getpid()}.partial"
    try:
        partial.write_bytes(page.encode("utf-8", "backslashreplace"))
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check that its folder is writable and has free space."
        ) from error
