"""Show how a folder of images and its labels are read, without training."""

import argparse
import collections
import csv
import dataclasses
import itertools
import json
from pathlib import Path

import numpy as np

from wsc_jax.cli.common import printable
from wsc_jax.fit.intake import SPLITS, Sheet, SheetOptions, read_folder
from wsc_jax.fit.intake.folder import ClassSets, LabeledFolder
from wsc_jax.fit.intake.options import FORMATS
from wsc_jax.fit.intake.splits import TEST, VAL
from wsc_jax.images.decoding import PAGES_HELP, Decoding

_MOST_CLASSES_SHOWN = 100
_MOST_FINDINGS_SHOWN = 20
_KINDS = {
    "single": "one class",
    "candidates": "several candidates",
    "annotators_agree": "annotators agree",
    "annotators_disagree": "annotators disagree",
    "unlabeled": "unlabeled",
}
_MARKS = {
    "val": "for validation",
    "test": "for testing, and never trained on",
    "checked": "checked",
    "excluded": "excluded",
    "reviewed": "decided in the latest review",
    "drawn": "drawn for its spot check",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print everything as one JSON object")


def run(args: argparse.Namespace) -> None:
    folder = folder_from_args(args)
    print(json.dumps(_as_json(folder)) if args.json else describe(folder))


def add_folder_arguments(parser: argparse.ArgumentParser, *, is_optional: bool = False) -> None:
    count = "?" if is_optional else None
    parser.add_argument(
        "images", type=Path, nargs=count, metavar="IMAGES", help="the folder of images"
    )
    parser.add_argument(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="SHEET",
        help="a CSV, TSV, xlsx, JSON or Parquet file; without one, each subfolder is a class. May "
        "be repeated: people's answers add up, a review replaces them, and IMAGES stands for its "
        "subfolders",
    )
    parser.add_argument(
        "--group-column",
        default="",
        metavar="COLUMN",
        help="the column that says which patient, part or site an image shows; each such group "
        "is held out whole",
    )
    parser.add_argument(
        "--format",
        default="auto",
        metavar="NAME",
        help=f"how the labels are laid out: {', '.join(FORMATS)}",
    )
    parser.add_argument(
        "--classes",
        action="append",
        default=[],
        metavar="A,B,C",
        help="classes that may have no label yet; put a name with a comma in double quotes",
    )
    rows = parser.add_mutually_exclusive_group()
    for flag, value, summary in (
        ("--boxes", True, "each box of a detection set is a row, and its crop is the image"),
        ("--whole-images", False, "an image has one true class among those of its boxes"),
    ):
        rows.add_argument(flag, dest="boxes", action="store_const", const=value, help=summary)
    parser.add_argument("--pages", metavar="CHOICE", help=PAGES_HELP)
    group = parser.add_argument_group("when a sheet is ambiguous")
    group.add_argument(
        "--file-column",
        default="",
        metavar="COLUMN",
        help="the column of file names, by header or by position from 1",
    )
    group.add_argument(
        "--annotator-column", default="", metavar="COLUMN", help="the column that says who answered"
    )
    for flag, metavar, summary in (
        ("--label-column", "COLUMN", "a column of labels, such as one annotator's"),
        ("--ignore-column", "COLUMN", "a column to leave unread"),
        ("--separator", "TEXT", "split label cells at this and at '|', and at nothing else"),
        ("--blank", "TEXT", "a text that means no label, such as NA"),
        ("--keep", "TEXT", "a text that is a class just as it is written, such as NULL"),
    ):
        summary += "; may be repeated"
        group.add_argument(flag, action="append", default=[], metavar=metavar, help=summary)
    group.add_argument(
        "--match-names",
        action="store_true",
        help="give an image the label of its name, even where the sheet puts it in another folder",
    )
    group.add_argument(
        "--later-sheets",
        default="auto",
        metavar="add|replace",
        help="whether each sheet is one person's, or corrects the earlier ones",
    )
    group.add_argument("--sheet", default="", metavar="NAME", help="the worksheet of an xlsx file")
    group.add_argument("--encoding", default="", metavar="NAME", help="such as cp1251 or shift_jis")


def folder_from_args(args: argparse.Namespace, decoding: Decoding | None = None) -> LabeledFolder:
    """`decoding` is a model's, if the images are for one. `--pages` overrides its choice."""
    decoding = decoding or Decoding()
    decoding = dataclasses.replace(decoding, pages=args.pages or decoding.pages)
    return read_folder(args.images, args.labels, options_from_args(args), decoding)


def has_label_flags(args: argparse.Namespace) -> bool:
    return bool(args.labels) or options_from_args(args) != SheetOptions()


def options_from_args(args: argparse.Namespace) -> SheetOptions:
    lines = (line for text in args.classes for line in text.splitlines())
    classes = (name.strip() for row in csv.reader(lines, skipinitialspace=True) for name in row)
    return SheetOptions(
        file_column=args.file_column,
        label_columns=tuple(args.label_column),
        worksheet=args.sheet,
        encoding=args.encoding,
        separators=tuple(text.replace(r"\n", "\n") for text in args.separator),
        format=args.format,
        annotator_column=args.annotator_column,
        ignored_columns=tuple(args.ignore_column),
        blank=tuple(args.blank),
        keep=tuple(args.keep),
        match_names=args.match_names,
        group_column=args.group_column,
        later_sheets=args.later_sheets,
        boxes=args.boxes,
        classes=tuple(filter(None, classes)),
    )


def describe(folder: LabeledFolder) -> str:
    """The classes, the counts and the findings, for a terminal."""
    findings, scale = folder.findings, folder.decoding.scale
    kinds = [
        f"{count:>7,}  {_KINDS[kind]}" for kind, count in _count_kinds(folder).items() if count
    ]
    marks = [
        f"{len(files):>7,}  {_MARKS[mark]}" for mark, files in _marked(folder).items() if files
    ]
    names = _names_by_file(folder)
    annotators = _count_answers(folder)
    lines = [
        f"{'Boxes' if folder.boxes else 'Images'}: {len(folder.files):,} in {folder.root}",
        *(f"  {line}" for line in kinds),
        *(["Of these:"] if marks else []),
        *(f"  {line}" for line in marks),
        *(
            ["Deep images are scaled from {:g} (black) to {:g} (white).".format(*scale)]
            if scale
            else []
        ),
        *_section("Classes", _class_lines(folder, names), _MOST_CLASSES_SHOWN),
        *_section("Annotators", [f"{count:>7,}  {name}" for name, count in annotators.items()]),
        *_group_lines(folder),
        *(line for sheet in folder.sheets for line in _column_lines(sheet)),
        *_section(
            "Probable misspellings, kept as classes",
            [f"{name!r} may be {meant!r}" for name, meant in findings.misspellings.items()],
        ),
        *_section(
            "Missing files, in the sheet but not in the folder",
            [f"row {row}: {file}" for file, row in findings.missing.items()],
        ),
        *_section(
            "Unreadable files, left out",
            [f"{file}: {reason}" for file, reason in findings.unreadable.items()],
        ),
        *_section("Duplicate files, kept", _duplicate_lines(folder, names)),
        *_section("Notes", list(findings.notes)),
    ]
    return "\n".join(map(printable, lines))


def _as_json(folder: LabeledFolder) -> dict[str, object]:
    return {
        "classes": folder.class_names,
        "labels": _names_by_file(folder),
        "counts": _count_kinds(folder),
        "annotators": _count_answers(folder),
        **_marked(folder),
        "groups": _files_by_group(folder),
        "groups_across_splits": _groups_across_splits(folder),
        "sheets": [_roles(sheet) for sheet in folder.sheets],
        **vars(folder.findings),
    }


def _marked(folder: LabeledFolder) -> dict[str, list[str]]:
    review = folder.review
    marks = [folder.split == VAL, folder.split == TEST, folder.checked, folder.excluded]
    marks += [review.reviewed, review.chance > 0] if review else [np.zeros(0, bool)] * 2
    return {
        mark: list(itertools.compress(folder.files, marked))
        for mark, marked in zip(_MARKS, marks, strict=True)
    }


def _files_by_group(folder: LabeledFolder) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {name: [] for name in folder.group_names}
    if folder.groups is not None:
        for row in np.flatnonzero(folder.groups >= 0):
            files[folder.group_names[folder.groups[row]]].append(folder.files[row])
    return files


def _groups_across_splits(folder: LabeledFolder) -> dict[str, list[str]]:
    if folder.groups is None:
        return {}
    used = (folder.groups >= 0) & ~folder.excluded
    members = {split: set(folder.groups[used & (folder.split == split)]) for split in SPLITS}
    return {
        name: splits
        for at, name in enumerate(folder.group_names)
        if len(splits := [split for split in SPLITS if at in members[split]]) > 1
    }


def _roles(sheet: Sheet) -> dict[str, object]:
    columns = {
        role: [sheet.table.path(at) or str(at + 1) for at in positions]
        for role, positions in sheet.schema.roles().items()
    }
    return {"path": str(sheet.path), "tool": sheet.schema.tool, "columns": columns}


def _column_lines(sheet: Sheet) -> list[str]:
    roles = sheet.schema.roles().items()
    lines = [f"  {role:<10}  {sheet.table.describe(columns)}" for role, columns in roles]
    return ["", f"Columns of {sheet.path}:", *lines]


def _group_lines(folder: LabeledFolder) -> list[str]:
    if folder.groups is None:
        return []
    sizes = np.bincount(folder.groups[folder.groups >= 0])
    lines = ["", f"Groups: {len(sizes):,}"]
    if len(sizes):
        lines.append(f"  {sizes.min():>7,}  in the smallest, {sizes.max():,} in the largest")
    if alone := np.count_nonzero(folder.groups < 0):
        lines.append(f"  {alone:>7,}  in no group")
    return lines + _section(
        "Groups that cross the splits, which flatters the held-out accuracy",
        [f"{name}: {', '.join(splits)}" for name, splits in _groups_across_splits(folder).items()],
    )


def _count_answers(folder: LabeledFolder) -> dict[str, int]:
    names = folder.answers.annotators
    counts = np.bincount(folder.answers.annotator, minlength=len(names)).tolist()
    return {name: count for name, count in zip(names, counts, strict=True) if name}


def _names_by_file(folder: LabeledFolder) -> dict[str, list[str]]:
    names = {
        answers: [folder.class_names[at] for at in sorted(set().union(*answers))]
        for answers in set(folder.annotations)
    }
    return dict(zip(folder.files, map(names.__getitem__, folder.annotations), strict=True))


def _kind(answers: ClassSets, votes: float) -> str:
    if len(answers) > 1 or votes > 1:
        return "annotators_agree" if len(set(answers)) == 1 else "annotators_disagree"
    if not answers:
        return "unlabeled"
    return "single" if len(answers[0]) == 1 else "candidates"


def _count_kinds(folder: LabeledFolder) -> dict[str, int]:
    votes = np.bincount(folder.answers.row, folder.answers.votes, len(folder.files)).tolist()
    counts = collections.Counter(map(_kind, folder.annotations, votes))
    return {kind: counts[kind] for kind in _KINDS}


def _class_lines(folder: LabeledFolder, names_by_file: dict[str, list[str]]) -> list[str]:
    sets = names_by_file.values()
    alone = collections.Counter(names[0] for names in sets if len(names) == 1)
    among = collections.Counter(name for names in sets if len(names) > 1 for name in names)
    return [
        f"{alone[name]:>7,}  {name}" + (f" (a candidate in {among[name]:,} more)" * (name in among))
        for name in folder.class_names
    ]


def _duplicate_lines(folder: LabeledFolder, names: dict[str, list[str]]) -> list[str]:
    lines = []
    for group in folder.findings.duplicates:
        labels = {tuple(names[file]) for file in group if names[file]}
        rest = f" and {len(group) - 5:,} more" if len(group) > 5 else ""
        lines.append(" = ".join(group[:5]) + rest + (" (labels differ)" if len(labels) > 1 else ""))
    return lines


def _section(title: str, items: list[str], limit: int = _MOST_FINDINGS_SHOWN) -> list[str]:
    if not items:
        return []
    lines = ["", f"{title}: {len(items):,}", *(f"  {item}" for item in items[:limit])]
    if len(items) > limit:
        lines.append(f"  and {len(items) - limit:,} more; `wsc check --json` lists them all")
    return lines
