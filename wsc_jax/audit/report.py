"""Writing an audit: the table of every image, and the review page."""

from collections.abc import Iterator

from etils import epath

from wsc_jax.audit.findings import Findings
from wsc_jax.audit.page import render_page
from wsc_jax.data.sheets.writing import format_classes, write_csv, write_whole

COLUMNS = ("file", "given", "suggested", "score", "reason")


def write_audit(findings: Findings, folder: epath.Path) -> None:
    """Writes `audit.csv` and `audit.html` into `folder`, each whole or not at all."""
    write_csv(folder / "audit.csv", COLUMNS, _table(findings))
    write_whole(folder / "audit.html", render_page(findings))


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
