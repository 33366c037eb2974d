"""Sheets that add up. Only a review, or the same person's later answer, replaces an answer."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wsc_jax.errors import UserError, suggestion
from wsc_jax.fit.intake import parquet, splits
from wsc_jax.fit.intake.headers import Role, role_of
from wsc_jax.fit.intake.label_file import images_named, read_label_file
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.spelling import cell_key, class_key, namesakes
from wsc_jax.fit.intake.splits import SPLITS, TRAIN
from wsc_jax.fit.intake.statements import Reading, Statement, once_each
from wsc_jax.fit.intake.subfolders import read_subfolders

# The label files that Hugging Face and Roboflow keep among the images.
_BESIDE_IMAGES = ("metadata.jsonl", "metadata.csv", "metadata.parquet", "_classes.csv")
_SHEETS = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".parquet")


def read_sheets(
    paths: list[Path], known: Mapping[Path, Reading], index: FileIndex, options: SheetOptions
) -> Reading:
    """What the sheets say together. Those in `known` have been read already."""
    if options.format == "folders" and index.root not in paths:
        raise UserError("--format folders reads class subfolders. Leave out --labels.")
    total = Reading(classes=options.classes, apart=options.kept | namesakes(index.folders))
    several = len(paths) > 1
    by_name: dict[str, set[str]] = collections.defaultdict(set)  # files, by their sheet's split
    for path in paths:
        name = path.name if [other.name for other in paths].count(path.name) == 1 else str(path)
        is_own = path == index.root and path not in known
        for part in _own_labels(index, options, several) if is_own else [known.get(path, path)]:
            if isinstance(part, Path):
                part = read_label_file(part, index, options, total, several)
            if not any(sheet.schema.tool == "review" for sheet in part.sheets):
                split = "" if is_own else _named_split(path, paths)
                by_name[split].update(part.covered, *(sheet.files for sheet in part.sheets))
            _add(total, part, name, options.later_sheets)
            total.notes += [f"{name}: " * several + note for note in part.notes]
    has_own = any(sheet.schema.tool != "review" for sheet in total.sheets)
    for flag, name in options.columns:
        if (flag, name) not in total.flags and (has_own or flag == "group"):
            hint = suggestion(name, (cell for sheet in total.sheets for cell in sheet.table.header))
            raise UserError(f"--{flag}-column is {name!r}, but no sheet has such a column.{hint}")
    if by_name[TRAIN] or by_name[""]:  # Else the user means to train on what is there.
        stated = {"", *total.splits}
        total.add_splits((file, split) for split in SPLITS for file in by_name[split] - stated)
    for path in paths:
        _hold_out_siblings(path, paths, index, options, total)
    if index.split_folders and options.format != "folders" and not parquet.holds_rows(index.files):
        total.add_splits((file, split) for file in index.files if (split := index.split_of(file)))
    return total


def _own_labels(index: FileIndex, options: SheetOptions, several: bool) -> Sequence[Reading | Path]:
    """The folder's labels, or the label files that lie among its images."""
    if parquet.holds_rows(index.files):
        reading = parquet.read_rows(index.root, index.files, options)
        reading.flags = set(options.columns)
        return [reading]
    homes = sorted({"", *index.split_folders, *(f for f in index.folders if "/" not in f)})
    found = [path for h in homes for n in _BESIDE_IMAGES if (path := index.root / h / n).is_file()]
    is_sheet = bool(options.columns or options.separators or options.worksheet or options.encoding)
    is_sheet |= options.format not in ("auto", "folders", "cvat")
    if is_sheet and not found and not several:
        raise UserError("A flag describes a label sheet, but there is none. Add --labels SHEET.")
    if not (found and is_sheet) or options.format == "folders":
        reading = read_subfolders(index, options)
        if found and reading.statements:
            reading.notes.append(f"The folders are the classes. To read {found[0]}, give --labels.")
        if reading.statements or not found or options.format != "auto":
            return [reading]
    for first, second in itertools.pairwise(found):
        if first.parent == second.parent:
            raise UserError(f"{first} and {second} may both hold labels. Choose one with --labels.")
    return found


def _named_split(path: Path, given: list[Path]) -> str:
    """Of a sheet such as test.csv, or test/labels.csv beside train/labels.csv."""
    folders = (other.parent.name for other in given if other.name == path.name)
    if any(splits.are_other_splits(path.parent.name, folder) for folder in folders):
        return splits.split_in_cell(path.parent.name)
    return splits.split_among(path.stem, (other.stem for other in given))


def _hold_out_siblings(
    path: Path, given: list[Path], index: FileIndex, options: SheetOptions, total: Reading
) -> None:
    """With train.csv alone, the images of test.csv must not be trained on as blank ones."""
    path, found = path.absolute(), []
    if path.is_file() and splits.split_in_cell(path.stem) == TRAIN:
        found += [
            other
            for other in path.parent.glob("*")
            if other.suffix.lower() in (*_SHEETS, path.suffix)
            if splits.split_named(other.stem) or splits.are_other_splits(path.stem, other.stem)
        ]
    if path.is_file() and splits.split_named(path.parent.name) == TRAIN:
        found += [folder / path.name for folder in path.parent.parent.glob("*")]
    for other in sorted(set(found) - set(map(Path.absolute, given))):
        split = _named_split(other, [path, other])
        with contextlib.suppress(UserError):
            files = images_named(other, index, options) if split not in ("", TRAIN) else set()
            if files := files - total.covered - total.splits.keys():
                total.splits |= dict.fromkeys(files, split)
                total.notes.append(
                    f"The {len(files):,} images of {other.name} are held out. To read their "
                    f"labels too, add --labels {other}."
                )


def _add(total: Reading, later: Reading, name: str, mode: str) -> None:
    """Changes `total`, and adds to the notes of `later`. `mode` is that of --later-sheets."""
    _rename(total, later.renames)
    replaced = _settle(total, later, name, mode)
    first = later.reviewed - total.reviewed
    total.before += [statement for statement in total.statements if statement.file in first]
    total.before += [s for s in later.before if s.file in first and s.file not in total.covered]
    if later.chances:
        total.chances, total.reviewed_earlier = later.chances, set(total.reviewed)
    total.figures = later.figures if later.chances else later.figures or total.figures
    total.reviewed = (total.reviewed - (replaced - later.checked - later.cleared)) | later.reviewed
    total.before = [statement for statement in total.before if statement.file in total.reviewed]

    named = (s for s in later.statements if s.annotator and total.statements)
    again = {(statement.file, cell_key(statement.annotator)) for statement in named}
    kept = [s for s in total.statements if s.file not in replaced]
    kept = [s for s in kept if (s.file, cell_key(s.annotator)) not in again]
    if count := len(total.statements) - len(kept):
        later.notes.append(f"Earlier answers that it replaces: {count:,}.")
    if moved := [f for f, split in later.splits.items() if total.splits.get(f, split) != split]:
        later.notes.append(f"Images that change their split: {len(moved):,}, such as {moved[0]}.")
    total.statements = kept + [statement for statement in later.statements if statement.classes]
    total.checked -= replaced
    total.cleared -= replaced
    total.take_marks(later)


def _settle(total: Reading, later: Reading, name: str, mode: str) -> set[str]:
    """The images of which `later` replaces every answer. It loses those that change nothing."""
    is_page = any(sheet.schema.tool == "review" for sheet in later.sheets)
    schemas = [sheet.schema for sheet in later.sheets if sheet.schema.labels]
    is_nameless = not any(statement.annotator for statement in later.statements)
    has_people = not is_nameless or any(schema.annotators for schema in schemas)
    vouched, settled = later.checked | later.cleared, total.checked | total.cleared
    if not is_page and mode == "replace":
        return later.covered
    if not is_page and later.covered and (mode == "add" or has_people):
        kept = [s for s in later.statements if s.file in vouched or s.file not in settled]
        is_one = is_nameless and not any(schema.cells == "counts" for schema in schemas)
        later.statements = [s._replace(annotator=name) for s in kept] if is_one else kept
        # What one person has left out or held out, another's sheet does not bring back.
        later.excluded = {file: True for file, is_out in later.excluded.items() if is_out}
        total.add_splits(later.splits.items())
        later.splits = {}
        return vouched
    # A row that only repeats the label that there is must not replace the annotators' answers.
    shared = {statement.file for statement in total.statements} & later.covered
    restated = _restated(total, later, shared)
    if not is_page:
        _check_corrects(total, later, shared - restated - vouched, restated, name)
    skipped = (later.chances.keys() - later.reviewed) & total.covered
    replaced = (later.covered - restated - skipped) | (vouched - (settled - later.reviewed))
    later.statements = [statement for statement in later.statements if statement.file in replaced]
    return replaced


def _rename(total: Reading, renames: dict[str, str]) -> None:
    """All at once, so that two classes can swap their names. A name that is taken merges two."""
    by_key = {class_key(old): new for old, new in renames.items() if old not in total.apart}

    def renamed(classes: Iterable[str]) -> tuple[str, ...]:
        return tuple({renames.get(c) or by_key.get(class_key(c), c): None for c in classes})

    if renames:
        total.classes = renamed(total.classes)
        for statements in (total.statements, total.before):
            statements[:] = [s._replace(classes=renamed(s.classes)) for s in statements]


def _restated(total: Reading, later: Reading, files: set[str]) -> set[str]:
    """Those of `files` to which `later` gives the most voted of their earlier classes."""
    apart = total.apart | later.apart

    def most_voted(statements: list[Statement]) -> dict[str, set[str]]:
        votes: dict[str, Any] = collections.defaultdict(collections.Counter)
        for file, classes, _, count in once_each(s for s in statements if s.file in files):
            for name in classes:
                votes[file][name if name in apart else class_key(name)] += count / len(classes)
        tops = {file: max(tally.values()) * (1 - 1e-6) for file, tally in votes.items()}
        return {file: {c for c in votes[file] if votes[file][c] >= tops[file]} for file in votes}

    shown, given = most_voted(total.statements), most_voted(later.statements)
    return {file for file in files if shown.get(file) == given.get(file)}


def _check_corrects(
    total: Reading, later: Reading, changed: set[str], restated: set[str], name: str
) -> None:
    """Stops unless a sheet that names nobody is plainly a list of corrections."""
    for _, table, schema, _ in later.sheets if changed else ():
        is_guessed = all(role_of(table.name(at)) is Role.UNKNOWN for at in schema.labels)
        known, new = ({*map(class_key, reading.class_names())} for reading in (total, later))
        if is_guessed and not (schema.tool or "label" in dict(later.flags) or known & new):
            raise UserError(
                f"{name}: the column {table.describe(schema.labels)} has none of the earlier "
                "classes. Name it with --label-column, or leave it out with --ignore-column."
            )
        # Two people may disagree on most images, or each leave the other's rows blank.
        is_whole = len(total.covered) > 2 and later.covered >= total.covered
        if total.sheets and (is_whole or len(changed) <= len(restated)):
            raise UserError(
                f"{name} names no annotator. It repeats {len(restated):,} earlier labels and "
                f"changes {len(changed):,}. Give --later-sheets add if each sheet is one person's, "
                "or --later-sheets replace if it corrects the earlier ones."
            )
