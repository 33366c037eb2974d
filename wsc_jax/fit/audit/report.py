"""An audit in words and in files: the tables, the summary and the review page."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from etils import epath

from wsc_jax.estimator.spot_check import CheckedRate
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.fit.audit.charts import commonest_mistake
from wsc_jax.fit.audit.findings import SPOT_CHECK, Findings
from wsc_jax.fit.audit.page import WHOLE_PAGE, render_page
from wsc_jax.fit.audit.pictures import make_pictures
from wsc_jax.fit.intake import format_classes
from wsc_jax.images.sources import split_box
from wsc_jax.store.tables import csv_bytes

ANNOTATOR_COLUMNS = ("annotator", "answers", "accuracy", "often_mistakes", "for")


def audit_files(
    findings: Findings, folder: epath.PathLike | None = None, all_pictures: bool = False
) -> dict[str, bytes]:
    """`audit.csv`, `audit.html`, `audit.json` and, with named annotators, `annotators.csv`.

    `folder` is where they will lie. The page's previews are added there. With `all_pictures`,
    `audit-all-pictures.html` is the page again, with a picture of every image inside it.
    """
    columns = table(findings)
    files = {
        "audit.csv": csv_bytes(list(columns), _image_rows(findings, columns)),
        "audit.html": render_page(findings, make_pictures(findings, folder)),
        "audit.json": (json.dumps(summary(findings), indent=1) + "\n").encode(),
    }
    if findings.annotators:
        files["annotators.csv"] = csv_bytes(ANNOTATOR_COLUMNS, _annotator_rows(findings))
    if all_pictures:
        files[WHOLE_PAGE] = render_page(findings, make_pictures(findings, folder, every_image=True))
    return files


def describe(findings: Findings, page: str, table: str) -> str:
    """For the terminal: what is known about the labels, and where to go on."""
    lines = [headline(findings)]
    if count := len(findings.groups_across_splits):
        lines.append(
            f"{count:,} {'group lies' if count == 1 else 'groups lie'} in several splits, so a "
            "test may meet subjects that were trained on. audit.json lists them."
        )
    if count := sum(group.conflicting for group in findings.look_alikes.values()):
        lines.append(f"Groups of look-alikes whose labels conflict: {count:,}.")
    if findings.counted.any():
        lines.append(f"Review the labels in {page}; {table} ranks every image.")
    if count := len(findings.asked):
        where = "The page's" if findings.counted.any() else f"Open {page}. Its"
        lines.append(f"{where} tab Label next has the {count} images that are most worth a label.")
    return "\n".join(lines)


def headline(findings: Findings) -> str:
    """A model can bound the share of wrong labels. Only a person's checks can tell it."""
    if not findings.counted.any():
        return "No image has a label." + f" {findings.caution}" * findings.has_model
    if checked := findings.checked_rate:
        known = _about_the_check(checked)
    elif not findings.has_model:
        return findings.caution
    elif reason := findings.no_rate_because:
        known = f"{reason} The share of wrong labels is not estimated."
    elif findings.error_rate_interval is None:
        known = f"About {findings.error_rate:.0%} of the labels look wrong."
    else:
        ends = findings.error_rate_interval
        digits = int(ends[1] < 0.1 or ends[1] - ends[0] < 0.02)
        low, high = (f"{end:.{digits}%}" for end in ends)
        known = (
            f"Between {low} and {high} of the labels look wrong. The model's own doubt and "
            "people's mistakes cannot be told apart before a spot check."
        )
    disputed, flagged = int(findings.disputed.sum()), int(findings.flagged.sum())
    surest = int(findings.probably_wrong.sum())
    drawn = 0 if checked else min(len(findings.draw.rows), SPOT_CHECK)
    return (
        f"{known} The model disputes {disputed:,} of {findings.counted.sum():,} labels"
        + f", and flags {flagged:,} in all" * (flagged > disputed)
        + f"; it marks {surest:,} as probably wrong" * bool(surest)
        + "."
        + f" To know the share, check {drawn} labels in the page's spot check." * bool(drawn)
        + _outlook(findings)
    )


def _outlook(findings: Findings) -> str:
    if findings.outlook is None:
        return ""
    suspects, finds, is_done = findings.outlook
    return (
        f" The next {suspects} suspects would find about {finds:.0f}." * bool(suspects)
        + " So the review is done: `wsc clean` writes the data set as it stands." * is_done
    )


def _about_the_check(checked: CheckedRate) -> str:
    (low, high), (left, least, most) = checked.interval, checked.remaining
    return (
        f"By your spot check of {checked.answered:,} labels"
        + f" (and {checked.skipped:,} skipped)" * bool(checked.skipped)
        + f", {checked.rate:.1%} were wrong before the review (between {low:.1%} and {high:.1%}). "
        f"The review found {checked.found:,}, so about {left:,.0f} are left "
        f"({least:,.0f} to {most:,.0f})."
    )


def table(findings: Findings) -> dict[str, np.ndarray]:
    """The columns of `audit.csv`, in the order of the rows."""
    rows = range(len(findings.files))
    # The last is for -1, where there is no model.
    classes = np.array([*(format_classes([name]) for name in findings.class_names), ""], object)
    strangeness, twins = findings.outlier_score, findings.duplicate_group
    named = [split_box(name) for name in findings.files]
    boxes = np.array([str(box or "") for _, box in named], object)
    return {
        "file": np.array([file for file, _ in named], object),
        "given": findings.given_cells,
        "suggested": classes[findings.suggested],
        "score": findings.score,
        "reason": np.array([findings.reason(row) for row in rows], object),
        "outlier_score": np.full(len(rows), np.nan) if strangeness is None else strangeness,
        "duplicate_group": np.full(len(rows), -1) if twins is None else twins,
        "flagged": findings.flagged,
        "looks_like": classes[findings.offered],
        "group": np.full(len(rows), -1) if findings.groups is None else findings.groups,
        "ask": np.zeros(len(rows), int) if findings.ask is None else findings.ask,
        **({"box": boxes} if findings.has_boxes else {}),
    }


def _image_rows(findings: Findings, columns: dict[str, np.ndarray]) -> Iterator[Sequence[Any]]:
    """Most suspect first. A score keeps all its digits, since many crowd near 0 and 1."""
    for row in findings.ranking:
        cells = {name: column[row] for name, column in columns.items()}
        strangeness = float(cells["outlier_score"])
        cells["outlier_score"] = "" if np.isnan(strangeness) else round(strangeness, 6)
        cells |= {name: "" for name in ("duplicate_group", "group") if cells[name] < 0}
        cells["ask"] = cells["ask"] or ""
        cells["flagged"] = "yes" if cells["flagged"] else ""
        yield list(cells.values())
    for unreadable, cause in sorted(findings.unreadable.items()):
        file, box = split_box(unreadable)
        cells = {
            "file": file,
            "box": str(box or ""),
            "score": 0.0,
            "reason": f"unreadable: {cause}",
        }
        yield [cells.get(name, "") for name in columns]


def _annotator_rows(findings: Findings) -> Iterator[tuple[Any, ...]]:
    for annotator in findings.annotators:
        mistake = commonest_mistake(annotator.confusion, findings.class_names)
        accuracy = round(float(annotator.accuracy), 4) if np.isfinite(annotator.accuracy) else ""
        yield annotator.name, annotator.answers, accuracy, *mistake


def summary(findings: Findings) -> dict[str, Any]:
    """What was not looked for is null, which is not the same as none found."""
    judged = findings.has_rate
    interval = findings.error_rate_interval if judged else None
    checked = findings.checked_rate
    twins, look_alikes = (
        [
            {
                "group": number,
                "files": [findings.files[row] for row in group.rows],
                "labels_conflict": group.conflicting,
                "crosses_splits": group.crosses_splits,
            }
            for number, group in groups.items()
        ]
        for groups in (findings.twin_groups, findings.look_alikes)
    )
    crossing = [
        {"group": name, "files": [findings.files[row] for row in rows]}
        for name, rows in findings.groups_across_splits.items()
    ]
    return {
        "format_version": FORMAT_VERSION,
        "summary": headline(findings),
        "error_rate_interval": None if interval is None else [float(end) for end in interval],
        "disputed": int(findings.disputed.sum()),
        "flagged": int(findings.flagged.sum()),
        "probably_wrong": int(findings.probably_wrong.sum()),
        "error_rate": findings.error_rate if judged else None,
        "spot_check": checked
        and {
            "error_rate": checked.rate,
            "error_rate_interval": list(checked.interval),
            **{key: getattr(checked, key) for key in ("labels", "answered", "skipped", "found")},
            "left": checked.remaining[0],
            "left_interval": list(checked.remaining[1:]),
            "done": findings.outlook and findings.outlook[-1],
        },
        "caution": findings.no_rate_because or None,
        "images": len(findings.files),
        "labeled": int(findings.labels.labeled.sum()),
        "checked": int(findings.mask(findings.checked).sum()),
        "excluded": int(findings.mask(findings.excluded).sum()),
        "unreadable": len(findings.unreadable),
        "outliers": None if findings.is_outlier is None else int(findings.outlying.sum()),
        "duplicate_groups": None if findings.duplicate_group is None else twins,
        "look_alike_groups": None if findings.groups is None else look_alikes,
        "groups_found_by": findings.group_note or None,
        "groups_across_splits": None if findings.groups is None else crossing,
    }
