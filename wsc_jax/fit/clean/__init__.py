"""`wsc clean`: a data set as it stands after the review, in the form that it came in."""

import os
from collections.abc import Sequence
from pathlib import Path

from wsc_jax.errors import UserError
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.clean import forms
from wsc_jax.fit.clean.plan import Row, make_plan
from wsc_jax.fit.clean.target import TABLE, staged
from wsc_jax.fit.grouping import Examples
from wsc_jax.fit.intake import SheetOptions, format_classes, read_folder
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.images.files import ImageScan
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import digest_of, source_at, split_box, split_row
from wsc_jax.store.tables import write_table


def clean(
    findings: Findings,
    images: Path,
    labels: Sequence[Path],
    options: SheetOptions,
    out: Path,
    test_share: float | None = None,
    examples: Examples | None = None,
) -> list[Row]:
    """Writes `out`, and returns what became of each row.

    `images`, `labels` and `options` are what `wsc fit` was given, and `findings` and `examples`
    what it stored. Further review sheets may follow in `labels`.
    """
    if test_share is not None and not 0 < test_share < 1:
        raise UserError(f"--test-share is {test_share}, but must lie between 0 and 1, as 0.2 does.")
    digests = dict(zip(findings.files, findings.digests or findings.files, strict=True))
    scan = ImageScan(digests, dict(findings.unreadable), decoding=findings.decoding)
    now = given = read_folder(images, labels, options, findings.decoding, scan=scan)
    if (own := _without_reviews(labels, now.sheets)) != list(labels):
        given = read_folder(images, own, options, findings.decoding, scan=scan)

    names = {shape.row for each in now.boxes for photo in each.photos for shape in photo.shapes}
    names = names - {""} if now.boxes else set(find_images(images).names)
    if changed := names - digests.keys() - findings.unreadable.keys():
        raise _changed(min(changed))
    rows = make_plan(findings, given, now, test_share, examples)
    kept = [row for row in rows if not row.left_out]
    if not kept:
        raise UserError("Every image is excluded, so there is nothing to write.")
    for row in kept if findings.digests else ():
        if not digest_of(source_at(now.root, row.name)).startswith(digests[row.name]):
            raise _changed(row.name)

    with staged(out, [images, *labels], findings.root) as target:
        if now.boxes:
            rows += forms.write_boxes(target, now, rows)
        elif split_row(kept[0].name)[0]:
            forms.write_parquet(target, now, kept, options)
        elif os.path.samefile([*labels, images][0], images) and not given.sheets:
            forms.write_folders(target, now, kept, given.class_names)
        else:
            forms.write_sheet(target, given, kept)
        _write_changes(target.folder / TABLE, rows, has_boxes=bool(now.boxes))
    return rows


def _without_reviews(labels: Sequence[Path], sheets: Sequence[Sheet]) -> list[Path]:
    """A later sheet is a review if it follows labels of another form, or judges earlier rows."""
    by_path, own = {sheet.path: sheet for sheet in sheets}, list(labels[:1])
    for path in labels[1:]:
        if sheet := by_path.get(path):
            first, schema = by_path.get(labels[0]), sheet.schema
            judges = schema.checked is not None or schema.excluded is not None
            if (
                not first
                or schema.tool == "review"
                or (judges and {*first.files} & {*sheet.files} - {""})
            ):
                continue
        own.append(path)
    return own


def _changed(name: str) -> UserError:
    return UserError(
        f"{name} is new or has changed since the fit, so its twins and its group are not known. "
        "Run `wsc fit` again with another --workdir, and clean that run."
    )


def _write_changes(path: Path, rows: list[Row], has_boxes: bool) -> None:
    def cells(row: Row) -> list[str]:
        file, box = split_box(row.name)
        now = ["", "", ""] if row.left_out else [format_classes(row.label), row.split, row.new_file]
        why = "; ".join([row.left_out] if row.left_out else row.notes)
        before = [format_classes(row.label_before), row.split_before]
        flagged = "yes" * (row.is_flagged and not row.left_out)
        return [file, *[str(box or "")] * has_boxes, row.change, why, flagged, *before, *now]

    header = ["file", *["box"] * has_boxes, "change", "why", "flagged", "label_before"]
    write_table(path, [*header, "split_before", "label", "split", "new_file"], map(cells, rows))
