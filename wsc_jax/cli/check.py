"""Show how a folder of images and its labels are read, without training."""

import argparse
import collections
import dataclasses
import json
import sys
from pathlib import Path

from wsc_jax.data.folder import Answers, LabeledFolder, read_folder
from wsc_jax.data.sheets import SheetOptions

_MOST_CLASSES_SHOWN = 100
_MOST_FINDINGS_SHOWN = 20
_KINDS = {
    "single": "one class",
    "candidates": "several candidates",
    "annotators_agree": "annotators agree",
    "annotators_disagree": "annotators disagree",
    "unlabeled": "unlabeled",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print everything as one JSON object")


def run(args: argparse.Namespace) -> None:
    folder = folder_from_args(args)
    print(json.dumps(_as_json(folder)) if args.json else describe(folder))


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="the folder of images")
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="SHEET",
        help="a CSV, TSV or xlsx file; without one, each subfolder of IMAGES is a class",
    )
    group = parser.add_argument_group("when a sheet is ambiguous")
    group.add_argument(
        "--file-column",
        default="",
        metavar="COLUMN",
        help="the column of file names, by header or by position from 1",
    )
    group.add_argument(
        "--label-column",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column of labels; repeat it for each annotator",
    )
    group.add_argument(
        "--separator",
        action="append",
        default=[],
        metavar="TEXT",
        help="split label cells at this and at '|', and at nothing else; may be repeated",
    )
    group.add_argument("--sheet", default="", metavar="NAME", help="the worksheet of an xlsx file")
    group.add_argument("--encoding", default="", metavar="NAME", help="such as cp1251 or shift_jis")


def folder_from_args(args: argparse.Namespace) -> LabeledFolder:
    options = SheetOptions(
        file_column=args.file_column,
        label_columns=tuple(args.label_column),
        worksheet=args.sheet,
        encoding=args.encoding,
        separators=tuple(text.replace(r"\n", "\n") for text in args.separator),
    )
    return read_folder(args.images, args.labels, options)


def describe(folder: LabeledFolder) -> str:
    """The classes, the counts and the findings, for a terminal."""
    findings = folder.findings
    kinds = [
        f"{count:>7,}  {_KINDS[kind]}" for kind, count in _count_kinds(folder).items() if count
    ]
    lines = [
        f"Images: {len(folder.files):,} in {folder.root}",
        *(f"  {line}" for line in kinds),
        *_section("Classes", _class_lines(folder), _MOST_CLASSES_SHOWN),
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
        *_section("Duplicate files, kept", _duplicate_lines(folder)),
        *_section("Notes", list(findings.notes)),
    ]
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "\n".join(map(_printable, lines)).encode(encoding, "backslashreplace").decode(encoding)


def _as_json(folder: LabeledFolder) -> dict[str, object]:
    return {
        "classes": folder.class_names,
        "labels": _names_by_file(folder),
        "counts": _count_kinds(folder),
        **dataclasses.asdict(folder.findings),
    }


def _names_by_file(folder: LabeledFolder) -> dict[str, list[str]]:
    return {
        file: [folder.class_names[at] for at in sorted(set().union(*answers))]
        for file, answers in zip(folder.files, folder.annotations, strict=True)
    }


def _kind(answers: Answers) -> str:
    if len(answers) > 1:
        return "annotators_agree" if len(set(answers)) == 1 else "annotators_disagree"
    if not answers:
        return "unlabeled"
    return "single" if len(answers[0]) == 1 else "candidates"


def _count_kinds(folder: LabeledFolder) -> dict[str, int]:
    counts = collections.Counter(map(_kind, folder.annotations))
    return {kind: counts[kind] for kind in _KINDS}


def _class_lines(folder: LabeledFolder) -> list[str]:
    sets = _names_by_file(folder).values()
    alone = collections.Counter(names[0] for names in sets if len(names) == 1)
    among = collections.Counter(name for names in sets if len(names) > 1 for name in names)
    return [
        f"{alone[name]:>7,}  {name}" + (f" (a candidate in {among[name]:,} more)" * (name in among))
        for name in folder.class_names
    ]


def _duplicate_lines(folder: LabeledFolder) -> list[str]:
    names = _names_by_file(folder)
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


def _printable(line: str) -> str:
    """Escapes control characters, so that a name cannot act on the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
