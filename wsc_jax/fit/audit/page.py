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
import re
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
from wsc_jax.fit.audit.findings import (
    ENOUGH_ANSWERS,
    FEW_FOUND,
    MOST_DRAWN,
    NEIGHBOURS,
    NEXT_SUSPECTS,
    SPOT_CHECK,
    Findings,
)
from wsc_jax.fit.audit.pictures import (
    PREVIEW_FOLDER,
    Pictures,
    examples,
)
from wsc_jax.fit.intake import format_classes
from wsc_jax.images.sources import split_box
from wsc_jax.store.tables import as_text
from wsc_jax.store.upgrade import first_page

ASSETS = resources.files("wsc_jax.fit.audit") / "assets"
WHOLE_PAGE = "audit-all-pictures.html"
MAX_UNREADABLE = 100
LIKELIEST = 4  # classes, which the picker lists first
LOG_ODDS_SCALE = 10_000
TAG = "DIGEST0OF0SHEET"
_ROUND = re.compile(r"review(?:ed-labels)?-(\d{1,4})(?:-[0-9a-f]{6})?\.csv")
_LATER_RUN = re.compile(r"-round\d+-[0-9a-f]{6}$")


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
        commands=_commands(findings.workdir),
        preview_folder=PREVIEW_FOLDER,
        whole_page=WHOLE_PAGE,
        modules=_modules(),
        data=page_data(findings, pictures),
        thumbnails=",".join(pictures.thumbnails),
    ).encode("utf-8", "backslashreplace")


def _environment() -> jinja2.Environment:
    def read(name: str) -> str:
        return (ASSETS / name).read_text(encoding="utf-8")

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


def _modules() -> dict[str, str]:
    """The script's modules as an import map. Under a `data:` address, no name is relative."""
    return {
        file.name: "data:text/javascript;base64,"
        + base64.b64encode(file.read_bytes().replace(b'from "./', b'from "')).decode()
        for file in sorted(ASSETS.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".js")
    }


def _command(*words: str) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["wsc", *words])


def _commands(run: str) -> dict[str, str]:
    """Those about this run, if there is one."""
    return {
        "clean": run and _command("clean", run, "--out", f"{run}-clean"),
        "all_pictures": run and _command("audit", run, "--all-pictures"),
    }


def sheets(findings: Findings) -> dict[str, dict[str, str]]:
    """The name of each download, what to do with it, and the command that fits on it.

    The page puts a digest of the sheet in the place of `TAG`.
    """
    typed = _without(findings.fit_arguments or [], "--classes")  # The sheet has the classes.
    images = typed[0] if typed and not typed[0].startswith("-") else str(findings.root)
    others = _without(typed, "--labels")
    if others == typed and findings.labels.labeled.any():
        typed = [*typed, "--labels", images]  # The folder stands for the labels that are in it.
    number = 1 + max(map(int, _ROUND.findall(" ".join(typed))), default=0)
    run = f"{_LATER_RUN.sub('', findings.workdir or 'run')}-round{number + 1}-{TAG}"
    place = "In the folder that holds it, run:"
    if not os.path.isabs(images):
        place = "Move it to the folder where you ran wsc fit, and run there:"

    def download(stem: str, words: list[str]) -> dict[str, str]:
        name = f"{stem}-{number}-{TAG}.csv"
        if findings.fit_arguments is None:
            return {"name": name, "advice": "", "command": ""}
        command = _command("fit", *words, "--labels", name, "--workdir", run)
        return {"name": name, "advice": place, "command": command}

    decisions = download("review", typed)
    if findings.fit_arguments is not None and not findings.fit_arguments:
        advice = (
            "Give it to wsc fit with --labels, after your own labels, and name a new run folder."
        )
        decisions |= {"advice": advice, "command": ""}
    # Only the first labels say where the boxes are.
    whole = download("reviewed-labels", typed if findings.has_boxes else others or [images])
    return {"decisions": decisions, "whole": whole}


def _without(words: Sequence[str], flag: str) -> list[str]:
    return [
        word
        for before, word in itertools.pairwise(["", *words])
        if flag not in (before, word.partition("=")[0])
    ]


def page_data(findings: Findings, pictures: Pictures) -> str:
    """JSON, in gzip, in base64. So no name in it can be taken for markup."""
    files, (candidates, labeled) = findings.files, findings.labels
    given = scipy.sparse.csr_array(candidates & labeled[:, None]).tolil().rows.tolist()
    photos, boxes = zip(*map(split_box, files), strict=True)
    file_cells = [_cell(file) for file in photos]
    given_cells = list(map(functools.cache(_cell), findings.given_cells))
    asked = pictures.rows or list(itertools.chain(*findings.sections.values()))
    likeliest = np.argsort(-findings.posterior[asked], axis=1, kind="stable")
    kinds = {**findings.sections, "all": findings.ranking.tolist()}
    chance_wrong = np.clip(findings.score.astype(np.float64), LEAST_SCORE, 1 - LEAST_SCORE)
    is_offered = findings.offered[:, None] == np.arange(len(findings.class_names))
    shown_alike, group_cells = set(kinds.get("alike", ())), None
    if findings.named_groups is not None:
        cells = [*map(_cell, findings.group_names), ""]  # The last is for -1.
        group_cells = [cells[group] for group in findings.named_groups]
    data = {
        "storageKey": f"wsc-review-{_identity(findings)}",
        "firstPage": _first_page(findings, file_cells, given_cells),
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
        "firstKind": _first_kind(findings),
        "hasModel": findings.has_model,
        "checkedRate": findings.checked_rate and findings.checked_rate._asdict(),
        "enoughAnswers": ENOUGH_ANSWERS,
        "nextSuspects": NEXT_SUSPECTS,
        "fewFound": FEW_FOUND,
        "split": None if findings.split is None else [str(split) for split in findings.split],
        "flagged": np.flatnonzero(findings.flagged).tolist(),
        "probablyWrong": np.flatnonzero(findings.probably_wrong).tolist(),
        "checked": np.flatnonzero(findings.mask(findings.checked)).tolist(),
        "excluded": np.flatnonzero(findings.mask(findings.excluded)).tolist(),
        "chosen": np.flatnonzero(findings.mask(findings.chosen)).tolist(),
        "twinGroups": [
            {"number": number, "size": len(group.rows), **group._asdict()}
            for number, group in findings.twin_groups.items()
        ],
        "lookAlikes": [
            {"name": findings.group_name(number, group.rows), "size": len(group.rows)}
            | group._replace(rows=rows)._asdict()
            for number, group in findings.look_alikes.items()
            if (rows := [row for row in group.rows if row in shown_alike])
        ],
        "groupNote": findings.group_note,
        "neighbours": {row: near[:NEIGHBOURS] for row, near in findings.asked.items()},
        "sections": kinds,
        "examples": examples(findings),
        "pictured": pictures.rows,
        "likeliest": dict(
            zip(asked, likeliest[:, : LIKELIEST * findings.has_model].tolist(), strict=True)
        ),
        "previewFolder": PREVIEW_FOLDER,
        "previews": pictures.previews,
        "photos": pictures.photos,
        "imageFolder": findings.root and findings.root.absolute().as_uri(),
        "sheet": {
            **sheets(findings),
            "tag": TAG,
            "hasFit": findings.fit_arguments is not None,
            "boxCells": [str(box or "") for box in boxes] if findings.has_boxes else None,
            "groupCells": group_cells,
            "fileCells": {row: cell for row, cell in enumerate(file_cells) if cell != files[row]},
            "givenCells": given_cells,
            "classCells": [_cell(format_classes([name])) for name in findings.class_names],
        },
    }
    packed = json.dumps(data, separators=(",", ":")).encode()
    return base64.b64encode(gzip.compress(packed, compresslevel=6, mtime=0)).decode()


def _first_kind(findings: Findings) -> str:
    """The tab that the page opens on."""
    sections, labels = findings.sections, findings.counted.sum()
    if "ask" in sections and (len(findings.files) > 2 * labels or findings.are_chosen):
        return "ask"
    if "spot" in sections and findings.outlook is None:
        return "spot"
    return "suspect" if "suspect" in sections else "all"


def _identity(findings: Findings) -> str:
    """Decisions are saved by row and class number, and belong to one run."""
    run: Any = findings.identity
    if not run:  # Its beliefs, to the last bit, then tell it from other runs.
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


def _first_page(
    findings: Findings, file_cells: Sequence[str], given_cells: Sequence[str]
) -> dict[str, Any]:
    """Where the first version of the page would have stored its decisions, and what they meant."""
    if not findings.has_model:
        return {"storageKey": ""}
    differing = np.flatnonzero(findings.suggested != findings.offered).tolist()
    said = (file_cells, given_cells, findings.class_names, findings.labels, findings.posterior)
    return {
        **first_page(*said),
        "suggested": {row: int(findings.suggested[row]) for row in differing},
        # Its key names no run, so a later run may match it without ever having had such a page.
        "mayBeOwn": not findings.identity,
    }
