"""Sheets that add up. Only a review, or the same person's later answer, replaces an answer."""

import collections
from collections.abc import Iterable

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import Role, role_of
from wsc_jax.fit.intake.spelling import cell_key, class_key
from wsc_jax.fit.intake.statements import Reading, Statement, once_each


def add(total: Reading, later: Reading, name: str, mode: str) -> None:
    """Changes `total`, and adds to the notes of `later`. `mode` is that of --later-sheets."""
    _rename(total, later.renames)
    is_page = any(sheet.schema.tool == "review" for sheet in later.sheets)
    is_nameless = not any(statement.annotator for statement in later.statements)
    if mode == "add" and is_nameless and not is_page:
        later.statements = [statement._replace(annotator=name) for statement in later.statements]
    shared = {statement.file for statement in total.statements} & later.covered
    restated = _restated(total, later, shared) if shared and is_nameless else set()
    replaced = later.checked | later.cleared
    if is_page:
        # A row that only repeats the label shown must not replace the annotators' answers.
        replaced -= (total.checked | total.cleared) - later.reviewed
        skipped = (later.chances.keys() - later.reviewed) & total.covered
        replaced |= later.covered - restated - skipped
        later.statements = [
            statement for statement in later.statements if statement.file in replaced
        ]
    elif mode == "replace" or (mode == "auto" and is_nameless):
        _check_corrects(total, later, shared, restated, name, mode)
        replaced = later.covered
    else:
        settled = (total.checked | total.cleared) - replaced
        later.statements = [s for s in later.statements if s.file not in settled]

    first = later.reviewed - total.reviewed
    total.before += [statement for statement in total.statements if statement.file in first]
    total.before += [s for s in later.before if s.file in first and s.file not in total.covered]
    if later.chances:
        total.chances, total.reviewed_earlier = later.chances, set(total.reviewed)
    total.figures = later.figures if later.chances else later.figures or total.figures
    total.reviewed = (total.reviewed - (replaced - later.checked - later.cleared)) | later.reviewed
    total.before = [statement for statement in total.before if statement.file in total.reviewed]

    again = {(s.file, cell_key(s.annotator)) for s in later.statements if s.annotator and shared}
    kept = [
        statement
        for statement in total.statements
        if statement.file not in replaced
        and (statement.file, cell_key(statement.annotator)) not in again
    ]
    if count := len(total.statements) - len(kept):
        later.notes.append(f"Earlier answers that it replaces: {count:,}.")
    if moved := [f for f, split in later.splits.items() if total.splits.get(f, split) != split]:
        later.notes.append(
            f"Images that it moves to another split: {len(moved):,}, such as {moved[0]}."
        )
    total.statements = kept + [statement for statement in later.statements if statement.classes]
    total.checked -= replaced
    total.cleared -= replaced
    for part in (
        "checked",
        "cleared",
        "covered",
        "splits",
        "excluded",
        "groups",
        "chosen",
        "apart",
        "flags",
    ):
        getattr(total, part).update(getattr(later, part))
    for hint, cells in later.hints.items():
        total.hints.setdefault(hint, {}).update(cells)
    total.missing = later.missing | total.missing
    total.classes += later.classes
    total.sheets += later.sheets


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
        votes: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
        for file, classes, _, count in once_each(s for s in statements if s.file in files):
            for name in classes:
                votes[file][name if name in apart else class_key(name)] += count / len(classes)
        tops = {file: max(tally.values()) * (1 - 1e-6) for file, tally in votes.items()}
        return {file: {c for c in votes[file] if votes[file][c] >= tops[file]} for file in votes}

    shown, given = most_voted(total.statements), most_voted(later.statements)
    return {file for file in files if shown.get(file) == given.get(file)}


def _check_corrects(
    total: Reading, later: Reading, shared: set[str], restated: set[str], name: str, mode: str
) -> None:
    """Stops unless a sheet that names nobody is plainly a list of corrections."""
    changed = shared - restated - later.checked - later.cleared
    for sheet in later.sheets if changed else ():
        labels, known = sheet.schema.labels, set(map(class_key, total.class_names()))
        is_guessed = all(role_of(sheet.table.name(at)) is Role.UNKNOWN for at in labels)
        is_guessed &= not sheet.schema.tool and "label" not in dict(later.flags)
        if is_guessed and known.isdisjoint(map(class_key, later.class_names())):
            raise UserError(
                f"{name}: the column {sheet.table.describe(labels)} has none of the earlier "
                "classes. Name it with --label-column, or leave it out with --ignore-column."
            )
        if (
            mode == "auto"
            and total.sheets
            and sheet.schema.checked is None
            and len(changed) <= len(restated)
        ):
            raise UserError(
                f"{name} names no annotator, and answers {len(shared):,} images again, of which it "
                f"changes {len(changed):,}. Give --later-sheets add if each sheet is one person's, "
                "or --later-sheets replace if it corrects the earlier ones."
            )
