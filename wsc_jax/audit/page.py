"""The review page: one HTML file that needs nothing else."""

import base64
import csv
import gzip
import hashlib
import io
import json
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from typing import Any

import jinja2
import markupsafe

from wsc_jax.audit import confusion
from wsc_jax.audit.curves import curves
from wsc_jax.audit.findings import Findings, percent
from wsc_jax.audit.sections import Section, sections
from wsc_jax.audit.thumbnails import thumbnail
from wsc_jax.data.sheets.writing import as_text, format_classes

SHEET_NAME = "reviewed-labels.csv"
MAX_UNREADABLE = 100


def render_page(findings: Findings) -> str:
    review = sections(findings)
    shown = [row for section in review for row in section.shown]
    with ThreadPoolExecutor(4) as pool:
        cards = dict(zip(shown, pool.map(lambda row: _card(findings, row), shown), strict=True))
    template = _environment().get_template("page.html")
    return template.render(
        folder=findings.root.absolute().name,
        classes=findings.class_names,
        num_images=len(findings.files),
        num_labeled=findings.labels.labeled.sum(),
        num_flagged=findings.flagged.sum(),
        num_ambiguous=findings.ambiguous.sum(),
        num_unreadable=len(findings.unreadable),
        error_rate=findings.error_rate,
        sections=review,
        cards=cards,
        grid=confusion.grid(findings.confusion, findings.class_names),
        by_class=confusion.by_class(findings.confusion, findings.class_names),
        curves=curves(findings.history),
        unreadable=sorted(findings.unreadable.items())[:MAX_UNREADABLE],
        sheet_name=SHEET_NAME,
        script_data=_script_data(findings, review),
    )


def _card(findings: Findings, row: int) -> dict[str, Any]:
    given = findings.given(row)
    return {
        "row": row,
        "file": findings.files[row],
        "thumbnail": thumbnail(findings.root / findings.files[row]),
        "given": given,
        "single_given": findings.labels.candidates[row].argmax() if len(given) == 1 else "",
        "flagged": findings.flagged[row],
        "wrong": percent(findings.score[row]),
        "suggested": findings.suggested[row],
        "suggestion": findings.class_names[findings.suggested[row]],
        "confidence": percent(findings.confidence[row]),
        "reason": findings.reason(row),
    }


def _script_data(findings: Findings, review: list[Section]) -> dict[str, Any]:
    """What decisions.js needs to write a sheet of every image, shown or not."""
    left_out_of = {row: section.name for section in review for row in section.rest}
    rows = [
        (
            _cell(file),
            _cell(format_classes(findings.given(row))),
            int(findings.suggested[row]),
            left_out_of.get(row, ""),
        )
        for row, file in enumerate(findings.files)
    ]
    rows_json = json.dumps(rows, separators=(",", ":")).encode()
    classes = list(findings.class_names)
    # Saved decisions are row and class numbers, which mean something only for the same content.
    digest = hashlib.sha256(rows_json + json.dumps(classes).encode()).hexdigest()
    return {
        "classes": classes,
        "classCells": [_cell(format_classes([name])) for name in classes],
        "rows": base64.b64encode(gzip.compress(rows_json, compresslevel=6, mtime=0)).decode(),
        "sheetName": SHEET_NAME,
        "storageKey": f"wsc-audit-{digest}",
    }


def _cell(text: str) -> str:
    """`text` as it stands in a CSV file."""
    if not text:
        return ""
    line = io.StringIO()
    csv.writer(line).writerow([as_text(text)])
    return line.getvalue().removesuffix("\r\n")


def _environment() -> jinja2.Environment:
    assets = resources.files("wsc_jax.audit") / "assets"

    def read(name: str) -> str:
        return (assets / name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(read),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["inline"] = lambda name: markupsafe.Markup(read(name))
    environment.filters["number"] = "{:,.0f}".format
    environment.filters["share"] = "{:.1%}".format
    return environment
