"""Sheets that add up: which flags describe which sheet, and what a later one changes.

The review page's sheets are the usual later ones. They also say what the reviewer did.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from wsc_jax.errors import UserError, suggestion
from wsc_jax.fit.intake.grid import Grid
from wsc_jax.fit.intake.headers import header_key
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.spelling import class_key
from wsc_jax.fit.intake.statements import Reading, Statement, tabulate

_ROWS_ABOVE_A_HEADER = 20
_SIGNATURE = {"file", "label", "reviewed", "label_before"}
_PAGE_COLUMNS = {*_SIGNATURE, "checked", "excluded", "split", "group", "draw_chance"}


def review_header(grid: Grid) -> tuple[list[str], int] | None:
    """The header of a sheet from the review page, and how many rows to skip. Else None."""
    return next((top for top in _tops(grid) if _keys(top[0]) >= _SIGNATURE), None)


def _tops(grid: Grid) -> list[tuple[list[str], int]]:
    if grid.header is not None:
        return [(grid.header, 0)]
    return [(row.cells, at) for at, row in enumerate(grid.rows[:_ROWS_ABOVE_A_HEADER], 1)]


def _keys(names: Sequence[str]) -> set[str]:
    return set(map(header_key, names)) - {""}


class SheetFlags:
    """One set of flags for sheets that are read in turn, and need not have the same columns."""

    def __init__(self, options: SheetOptions, several: bool = False) -> None:
        self.options = options
        self.several = several
        self.is_first = True
        self._found: set[str] = set()  # the columns that a flag names and some sheet has
        self._headers: list[str] = []
        self._has_own_sheet = False

    def is_self_evident(self, grid: Grid) -> bool:
        """Whether it is the page's sheet, or a later one that has only the page's columns."""
        allowed = _PAGE_COLUMNS | {class_key(self.options.group_column)}
        is_bare = any({"file", "label"} <= _keys(names) <= allowed for names, _ in _tops(grid))
        return review_header(grid) is not None or (is_bare and not self.is_first)

    def for_grid(self, grid: Grid) -> SheetOptions:
        """The options with which to find the header and the file column."""
        options = self.options
        names = _keys([name for names, _ in _tops(grid) for name in names])
        if not self.is_self_evident(grid):
            self._has_own_sheet = True
            file = options.file_column
            is_elsewhere = self.several and not file.isdecimal() and class_key(file) not in names
            return dataclasses.replace(options, file_column="") if is_elsewhere else options

        def is_meant(flag: str, name: str) -> bool:
            """Not a position, nor an earlier sheet's column that shares a name with the page's."""
            key = header_key(name)
            is_namesake = key in _PAGE_COLUMNS and name in self._found
            is_same = flag == f"--{key}-column"
            return key in names and not name.isdecimal() and (is_same or not is_namesake)

        own = options.with_columns(is_meant)
        group = own.group_column
        if options.group_column and not group and "group" in names and "checked" in names:
            group = "group"
            self._found.add(options.group_column)
        separators = () if {"checked", "excluded"} <= names else options.separators
        return dataclasses.replace(own, format="sheet", group_column=group, separators=separators)

    def for_columns(
        self, options: SheetOptions, header: list[str], has: Callable[[str], bool]
    ) -> SheetOptions:
        """`options`, without the columns that this sheet lacks and another may have."""
        self._headers += header
        self._found |= {name for _, name in options.columns if has(name)}
        return options.with_columns(lambda _, name: has(name) or not self.several)

    def check_all_found(self) -> None:
        for flag, name in self.options.columns:
            if name not in self._found and (self._has_own_sheet or flag == "--group-column"):
                raise UserError(
                    f"{flag} is {name!r}, but no sheet has such a column."
                    + suggestion(name, self._headers)
                )


def add_up(readings: Sequence[Reading], names: Sequence[str]) -> Reading:
    """What these sheets say together. For one image, the later one wins."""
    total = Reading()
    for name, reading in zip(names, readings, strict=True):
        notes = reading.notes + _add(total, reading, name)
        total.notes += [f"{name}: {note}" for note in notes] if len(readings) > 1 else notes
    return total


def _add(total: Reading, later: Reading, name: str) -> list[str]:
    """Changes `total`, and returns notes on what has changed."""
    replaced = later.covered - _only_repeated(total, later)
    labeled = {statement.file for statement in total.statements}
    _check_same_question(total, later, labeled & replaced, name)
    if later.round and (later.round.reviewed or later.round.chances):
        own = later.round.before + [
            statement
            for statement in later.statements
            if statement.file not in later.round.reviewed
        ]
        before = total.statements + [s for s in own if s.file not in total.covered]
        total.round = later.round._replace(before=before)
    elif total.round:
        total.round.reviewed.difference_update(replaced - later.checked)

    notes = []
    if changed := labeled & replaced:
        note = f"Images whose earlier answers it replaces: {len(changed):,}"
        if blanked := changed - {statement.file for statement in later.statements}:
            note += f", of which it leaves {len(blanked):,} blank, such as {min(blanked)}"
        notes.append(note + ".")
    if moved := [f for f, split in later.splits.items() if total.splits.get(f, split) != split]:
        notes.append(f"Images that it moves to another split: {len(moved):,}, such as {moved[0]}.")

    total.statements = [s for s in total.statements if s.file not in replaced]
    total.statements += [s for s in later.statements if s.file in replaced]
    total.checked = (total.checked - replaced) | later.checked
    total.cleared = (total.cleared - replaced) | later.cleared
    total.add_sheets(later)
    total.covered |= later.covered
    total.splits |= later.splits
    total.excluded |= later.excluded
    total.groups |= later.groups
    total.apart |= later.apart
    total.missing = later.missing | total.missing
    return notes


def _only_repeated(total: Reading, later: Reading) -> set[str]:
    """The images for which the page's sheet just restates the label that the page showed.

    That label sums up the annotators' answers, and must not take their place.
    """
    if later.round is None:
        return set()
    vouched = later.checked | later.cleared
    settled = (total.checked | total.cleared) - later.round.reviewed
    files = sorted((later.covered & total.covered) - (vouched - settled))
    earlier = tabulate(dataclasses.replace(total, round=None), files)
    shown = _classes_by_file(later.round.before)
    if len(earlier.answers):
        names = np.array(list(map(class_key, earlier.uses)))
        candidates, labeled = earlier.answers.plurality()
        for file, top in itertools.compress(zip(files, candidates, strict=True), labeled):
            if file not in later.round.reviewed:
                shown[file] = set(names[top].tolist())
    given = _classes_by_file(later.statements)
    skipped = later.round.chances.keys() - later.round.reviewed
    return {file for file in files if file in skipped or given.get(file) == shown.get(file)}


def _classes_by_file(statements: list[Statement]) -> dict[str, set[str]]:
    return {statement.file: set(map(class_key, statement.classes)) for statement in statements}


def _check_same_question(total: Reading, later: Reading, replaced: set[str], name: str) -> None:
    """A sheet of groups or splits may have a column that would pass for the labels."""
    if not (later.guessed and replaced):
        return
    known, new = (
        {class_key(name) for classes in {s.classes for s in reading.statements} for name in classes}
        for reading in (total, later)
    )
    if new and known.isdisjoint(new):
        raise UserError(
            f"{name}: the column {later.guessed} would replace the earlier labels, but has none of "
            "their classes. Name it with --label-column, or leave it out with --ignore-column."
        )
