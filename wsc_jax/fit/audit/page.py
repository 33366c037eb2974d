"""The review page: one HTML file that needs nothing else, and the data that its scripts read."""

import base64
import csv
import functools
import gzip
import hashlib
import io
import itertools
import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import markupsafe
import numpy as np
import scipy.sparse
from scipy.special import logit

from wsc_jax.estimator.spot_check import LEAST_SCORE
from wsc_jax.fit.audit import charts
from wsc_jax.fit.audit.findings import MOST_DRAWN, SPOT_CHECK, Findings
from wsc_jax.fit.audit.pictures import (
    PREVIEW_FOLDER,
    Pictures,
    examples,
)
from wsc_jax.fit.intake import format_classes
from wsc_jax.store.tables import as_text

WHOLE_PAGE = "audit-all-pictures.html"
MAX_UNREADABLE = 100
LIKELIEST = 4  # classes, which the picker lists first
LOG_ODDS_SCALE = 10_000


def render_page(findings: Findings, pictures: Pictures) -> bytes:
    names = findings.class_names
    annotators = [
        (annotator, charts.commonest_mistake(annotator.confusion, names))
        for annotator in sorted(findings.annotators, key=lambda annotator: -annotator.answers)
    ]
    has_confusion = findings.has_model and findings.counted.any()
    template = _environment().get_template("page.html")
    return template.render(
        findings=findings,
        folder=findings.root.absolute().name if findings.root else "",
        num_labeled=findings.counted.sum(),
        twin_groups=list(findings.twin_groups.values()),
        grid=has_confusion and charts.grid(findings.offers_by_label),
        by_class=has_confusion and charts.by_class(findings),
        annotators=annotators,
        curves=charts.curves(findings.history),
        unreadable=sorted(findings.unreadable.items())[:MAX_UNREADABLE],
        sheets=sheets(findings),
        data=page_data(findings, pictures),
        thumbnails=",".join(pictures.thumbnails),
    ).encode("utf-8", "backslashreplace")


def _environment() -> jinja2.Environment:
    assets = resources.files("wsc_jax.fit.audit") / "assets"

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


def sheets(findings: Findings) -> dict[str, dict[str, str]]:
    """The name of each download, and the command that fits on it."""
    typed = list(findings.fit_arguments or ()) or ["IMAGES", "--labels", "YOUR_LABELS"]
    names = (f"review-{number}.csv" for number in itertools.count(1))
    name = next(name for name in names if not any(word.endswith(name) for word in typed))
    images = str(findings.root) if typed[0].startswith("-") else typed[0]
    others = [
        word
        for before, word in itertools.pairwise(["", *typed])
        if before != "--labels" and word.partition("=")[0] != "--labels"
    ]
    if others == typed:
        typed += ["--labels", images]  # The folder stands for the labels that are in it.
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join

    def download(name: str, *words: str) -> dict[str, str]:
        command = join(["wsc", "fit", *words, "--labels", name, "--workdir", "NEW_RUN"])
        return {"name": name, "command": "" if findings.fit_arguments is None else command}

    return {
        "decisions": download(name, *typed),
        "whole": download("reviewed-labels.csv", *others),
    }


def page_data(findings: Findings, pictures: Pictures) -> str:
    """JSON, in gzip, in base64. So no name in it can be taken for markup."""
    files, (candidates, labeled) = findings.files, findings.labels
    given = scipy.sparse.csr_array(candidates & labeled[:, None]).tolil().rows.tolist()
    file_cells = [_cell(file) for file in files]
    given_cells = list(map(functools.cache(_cell), findings.given_cells))
    asked = pictures.rows or list(itertools.chain(*findings.sections.values()))
    likeliest = np.argsort(-findings.posterior[asked], axis=1, kind="stable")
    kinds = {**findings.sections, "all": findings.ranking.tolist()}
    chance_wrong = np.clip(findings.score.astype(np.float64), LEAST_SCORE, 1 - LEAST_SCORE)
    is_offered = findings.offered[:, None] == np.arange(len(findings.class_names))
    group_cells = None
    if findings.named_groups is not None:
        cells = [*map(_cell, findings.group_names), ""]  # The last is for -1.
        group_cells = [cells[group] for group in findings.named_groups]
    data = {
        "storageKey": f"wsc-review-{_identity(findings)}",
        "firstPage": first_page(findings, file_cells, given_cells),
        "classes": list(findings.class_names),
        "files": list(files),
        "given": given,
        "offered": findings.offered.tolist(),
        "confidence": _whole(findings.posterior.sum(axis=1, where=is_offered), 1000),
        "logOdds": _whole(logit(chance_wrong), LOG_ODDS_SCALE),
        "logOddsScale": LOG_ODDS_SCALE,
        "draw": {
            "size": SPOT_CHECK,
            "weights": findings.draw.weights[:MOST_DRAWN].tolist(),
            "keys": [*findings.draw.keys[: MOST_DRAWN + 1].tolist(), None][: MOST_DRAWN + 1],
        },
        "firstKind": next(
            kind
            for kind in kinds
            if kind in ("suspect", "all") or (kind == "spot" and not findings.checked_rate)
        ),
        "split": None if findings.split is None else [str(split) for split in findings.split],
        "flagged": np.flatnonzero(findings.flagged).tolist(),
        "probablyWrong": np.flatnonzero(findings.probably_wrong).tolist(),
        "checked": np.flatnonzero(findings.mask(findings.checked)).tolist(),
        "excluded": np.flatnonzero(findings.mask(findings.excluded)).tolist(),
        "twinGroups": [
            {"number": number, **group._asdict()} for number, group in findings.twin_groups.items()
        ],
        "sections": kinds,
        "examples": examples(findings),
        "pictured": pictures.rows,
        "likeliest": dict(zip(asked, likeliest[:, :LIKELIEST].tolist(), strict=True)),
        "previewFolder": PREVIEW_FOLDER,
        "previews": pictures.previews,
        "sheet": {
            **sheets(findings),
            "groupCells": group_cells,
            "fileCells": {row: cell for row, cell in enumerate(file_cells) if cell != files[row]},
            "givenCells": given_cells,
            "classCells": [_cell(format_classes([name])) for name in findings.class_names],
        },
    }
    packed = json.dumps(data, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(packed, compresslevel=6, mtime=0)).decode()


def _identity(findings: Findings) -> str:
    """Decisions are saved by row and class number, and belong to one run."""
    run: Any = findings.identity
    if not run:  # A format 1 folder: its beliefs, to the last bit, tell it from other runs.
        run = hashlib.sha256(findings.posterior.tobytes()).hexdigest()
    digest = hashlib.sha256(json.dumps([run, *findings.files, *findings.class_names]).encode())
    digest.update(np.packbits(findings.labels.candidates).tobytes())
    return digest.hexdigest()


def _whole(numbers: np.ndarray, scale: int) -> list[int]:
    return np.rint(numbers * scale).astype(int).tolist()


def _cell(text: str) -> str:
    """`text` as it stands in a CSV file."""
    if not text:
        return ""
    line = io.StringIO()
    csv.writer(line).writerow([as_text(text)])
    return line.getvalue().removesuffix("\r\n")


def first_page(
    findings: Findings, file_cells: Sequence[str], given_cells: Sequence[str]
) -> dict[str, Any]:
    """The storage key of format 1's page, and the rows it had no room for, which a tick accepted.

    This repeats that page, caps included, and must never change.
    """
    left_out = _left_out(findings)
    section_of = {row: name for name, rows in left_out.items() for row in rows}
    cells = zip(file_cells, given_cells, findings.suggested.tolist(), strict=True)
    rows = [(*row_cells, section_of.get(row, "")) for row, row_cells in enumerate(cells)]
    differing = np.flatnonzero(findings.suggested != findings.offered).tolist()
    content = json.dumps(rows, separators=(",", ":")) + json.dumps(list(findings.class_names))
    return {
        "storageKey": f"wsc-audit-{hashlib.sha256(content.encode()).hexdigest()}",
        "leftOut": {name: sorted(rows) for name, rows in left_out.items()},
        "suggested": {row: int(findings.suggested[row]) for row in differing},
        # That key names no run, so a later run may match it without ever having had such a page.
        "mayBeOwn": not findings.identity,
    }


def _left_out(findings: Findings) -> dict[str, list[int]]:
    candidates, labeled = findings.labels
    score = np.minimum((findings.posterior * ~candidates).sum(axis=1), 1.0)
    ranking = np.lexsort((findings.confidence, -score))
    suspect = findings.overruled | (score >= 0.5)
    runners_up = ranking[(labeled & ~findings.ambiguous & ~suspect)[ranking]]
    suspect[runners_up[: max(12 - suspect.sum(), 0)]] = True
    least_confident = np.argsort(findings.confidence, kind="stable")
    return {
        name: order[members[order]][cap:].tolist()
        for name, members, order, cap in [
            ("suspect", suspect, ranking, 360),
            ("ambiguous", findings.ambiguous & ~suspect, least_confident, 120),
            ("blank", ~labeled, least_confident, 120),
        ]
    }
