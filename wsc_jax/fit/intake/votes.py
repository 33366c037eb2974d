"""A sheet's answers by its schema: their classes, who gave each, and how much it counts."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import spelling, spreadsheets
from wsc_jax.fit.intake.cells import format_classes, split_cells
from wsc_jax.fit.intake.headers import Role, letters_of, role_of
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.source import Claim
from wsc_jax.fit.intake.spelling import cell_key, is_nothing, parse_number, parse_tick
from wsc_jax.fit.intake.statements import Reading, Statement, once_each
from wsc_jax.store.tables import from_text

MAX_CLASSES = 10_000
_LONELY_CLASSES = 50  # more labels than this that nearly all differ are ids
_REJECTS = re.compile(r"rejected|skipped|cancell?ed|not(approved|accepted)")
_STAGES = re.compile(
    rf"approved|accepted|submitted|completed|done|ok|pending|inreview|{_REJECTS.pattern}"
)
_PREFIX = re.compile(r"(?i)(labels?|class|category|votes?|count)[_ .:]+|(answer|output)[.:](.*\.)?")
_BUTTON = re.compile(r"(?<=[.:])([^.]+)\.(on|\1)$")  # as MTurk heads one
_Entry = tuple[int, str, str, float]  # a row's position, its label cell, the annotator, the votes
_Classes = dict[str, tuple[str, ...]]  # of each label cell


def read_votes(
    sheet: Sheet, claim: Claim, options: SheetOptions, known: set[str], reading: Reading
) -> None:
    """Fills `reading`. `known` has the classes of the earlier sheets and of the flags."""
    _, table, schema, files = sheet
    counts = _accepted(sheet, claim, reading.notes)
    people = [sheet.names(at, options) for at in schema.annotators or (None,)]
    is_named = schema.cells == "names"
    found = _named_entries(sheet, people) if is_named else _class_entries(sheet, people[0], reading)
    entries = [entry for entry in found if counts[entry[0]]]
    if unweighted := sum(not votes for *_, votes in entries):
        reading.notes.append(
            f"Answers with a weight of 0 are no votes: {unweighted:,}. "
            "To count them, leave the weights out with --ignore-column."
        )
    uses = collections.defaultdict(list)
    for at, cell, *_ in entries:
        uses[cell].append(table.rows[at].number)
    for row in table.rows if schema.tool == "review" else ():
        for at in (*table.headed("label"), *table.headed("label_before")):
            uses[row.cell(at)] += [row.number] * (not uses[row.cell(at)])
    uses.pop("", None)
    separators = () if schema.tool == "review" else options.separators or claim.separators
    has_commas = table.delimiter in ";\t" and "," not in separators  # Excel's, with decimal commas
    filled = {cell: rows for cell, rows in uses.items() if not options.is_blank(cell)}
    restored = spreadsheets.restore_classes(filled, known, has_commas, reading.notes)
    options = dataclasses.replace(options, separators=separators)
    rest = {cell: rows for cell, rows in uses.items() if cell not in restored}
    classes = {"": (), **restored, **split_cells(rest, options, reading.notes, table.delimiter)}

    is_checked = sheet.ticks(schema.checked)
    reading.checked = {files[at] for at, cell, *_ in entries if is_checked[at] and classes[cell]}
    reading.cleared = set(compress(files, is_checked)) - reading.checked
    # A checked label settles its image, so the other rows about that image no longer count.
    reading.statements = [
        Statement(files[at], classes[cell], annotator, votes)
        for at, cell, annotator, votes in entries
        if votes and (is_checked[at] or files[at] not in reading.checked)
    ]
    reading.covered = set(compress(files, counts)) if schema.labels else set()
    _check_classes(sheet, reading.statements, known)
    is_drawn = options.boxes is None and not set(schema.labels).isdisjoint(claim.boxes)
    drawn = once_each(reading.statements) if is_drawn else []
    if several := next((statement.file for statement in drawn if statement.classes[1:]), ""):
        raise UserError(
            f"{several} has boxes of several classes. Give --boxes to check each box's class, or "
            "--whole-images if each image has one true class among its boxes'. Several true "
            "classes for one image (multi-label) are not supported."
        )
    if schema.tool == "review":
        _read_review(sheet, classes, reading)


def _check_classes(sheet: Sheet, statements: list[Statement], known: set[str]) -> None:
    images = collections.defaultdict(list)
    for statement in statements:
        for name in statement.classes:
            images[name].append(statement.file)
    sizes = {name: len(set(files)) for name, files in images.items()}
    lonely = sum(size == 1 and name not in known for name, size in sizes.items())
    most = max(_LONELY_CLASSES, 0.9 * sum(sizes.values()))
    is_ids = sheet.schema.tool != "review" and lonely > most
    if is_ids or len(set(map(cell_key, images))) > MAX_CLASSES:
        raise UserError(
            f"the column {sheet.table.describe(sheet.schema.labels)} gives {len(images):,} "
            f"classes, like ids. A class needs several images, and the limit is {MAX_CLASSES:,}. "
            "Name another with --label-column, or if these are classes, list them with --classes."
        )


def _read_review(sheet: Sheet, classes: _Classes, reading: Reading) -> None:
    """The page's own columns. A row with no file declares a class, or renames one."""
    _, table, schema, files = sheet
    at = schema.review.get

    def chance(cell: str) -> float:
        if not 0 <= (number := 0 if is_nothing(cell) else parse_number(cell) or -1) <= 1:
            raise table.bad_cell(at("draw_chance", 0), cell, "is no chance above 0 and at most 1")
        return number

    before = dict(zip(files, sheet.parsed(at("label_before"), classes.get), strict=True))
    reading.reviewed = set(compress(files, sheet.ticks(at("reviewed"))))
    reading.before = [Statement(file, before[file]) for file in reading.reviewed if before[file]]
    chances = sheet.parsed(at("draw_chance"), chance)
    reading.chances = dict(compress(zip(files, chances, strict=True), chances))
    if "chosen" in schema.review:
        reading.chosen = dict(zip(files, sheet.ticks(at("chosen")), strict=True))
    else:
        labeled = reading.reviewed & reading.checked
        reading.chosen = {file: True for file in labeled if not before[file]}
    figures = table.column(schema.review["spot_check"]) if "spot_check" in schema.review else ()
    reading.figures = max(figures, default="")
    about_classes = [row for row in table.rows if not row.cell(schema.file)]
    for row in about_classes if schema.labels and "label_before" in schema.review else ():
        for name in classes[row.cell(schema.labels[0])]:
            reading.renames |= dict.fromkeys(classes[row.cell(at("label_before", 0))], name)
            reading.classes += (name,)


def _accepted(sheet: Sheet, claim: Claim, notes: list[str]) -> list[bool]:
    """For each row, whether it found an image and no status column rejects it."""
    accepted = list(map(bool, sheet.files))
    for at in sheet.schema.statuses:
        header, column = letters_of(sheet.table.name(at)), sheet.table.describe([at])
        cells = sorted(cell for cell in set(sheet.column(at)) if not is_nothing(cell))
        if at in claim.statuses:
            rejects = [cell for cell in cells if parse_tick(cell) is not False]
        elif header.endswith("status"):
            rejects = [cell for cell in cells if _REJECTS.match(letters_of(cell))]
        elif header.endswith(("approved", "accepted")):
            rejects = [cell for cell in cells if parse_tick(cell) is False]
        else:
            rejects = sorted(set(compress(sheet.column(at), sheet.ticks(at))))
        others = [cell for cell in cells if not _STAGES.fullmatch(letters_of(cell))]
        if header == "status" and rejects and others:
            raise UserError(
                f"the column {column} holds {rejects[0]!r}, but {others[0]!r} is no stage of a "
                "review. Head it review_status if it is about the answers, or give "
                "--ignore-column status."
            )
        if rejects:
            is_rejected = sheet.parsed(at, set(rejects).__contains__)
            accepted = [kept and not out for kept, out in zip(accepted, is_rejected, strict=True)]
            notes.append(
                f"Rows whose {column} is {' or '.join(map(repr, rejects[:5]))} are no votes: "
                f"{sum(is_rejected):,}. To count them, give --ignore-column {column}."
            )
    return accepted


def _numbers(sheet: Sheet, at: Any, parse: Callable[[str], Any]) -> list[float | None]:
    allowed = "a number from 0 up" if parse is parse_number else "0 or 1, as --format counts allows"

    def number(cell: str) -> float | None:
        value = None if is_nothing(cell) else parse(cell)
        if not is_nothing(cell) and (value is None or value < 0):
            raise sheet.table.bad_cell(at, cell, f"is not {allowed}")
        return value

    return sheet.parsed(at, number)


def _named_entries(sheet: Sheet, people: list[list[str]]) -> Iterator[_Entry]:
    """An entry for each cell of the label columns. A named person's blank takes an answer back."""
    _, table, schema, _ = sheet
    digits = {at: re.sub(r"\D", "", table.name(at)) for at in (*schema.labels, *schema.weights)}
    for position, at in enumerate(schema.labels):
        title, names = table.name(at), people[min(position, len(people) - 1)]
        title = title if title and table.header.count(title) == 1 else f"column {at + 1}"
        is_own = len(schema.labels) > 1 or role_of(title) is Role.ANSWER  # one person's column
        if is_own and len(schema.annotators) != len(schema.labels):
            names = [f"{name}, {title}" if name else title for name in names]
        shared = [weight for weight in schema.weights if digits[weight] in ("", digits[at])]
        weight = max(shared, key=digits.__getitem__, default=None)
        numbers = _numbers(sheet, weight, parse_number)
        # On a scale such as 1 to 5, the surest answer is still one vote.
        is_votes = weight is None or "vote" in letters_of(table.name(weight))
        scale = 1 if is_votes else max([1, *filter(None, numbers)])
        votes = (1.0 if number is None else number / scale for number in numbers)
        entries = zip(range(len(names)), sheet.column(at), names, votes, strict=True)
        yield from (entry for entry in entries if entry[1] or entry[2])


def _class_entries(sheet: Sheet, people: list[str], reading: Reading) -> Iterator[_Entry]:
    """A row's ticked classes are one answer. Each count is an answer with that many votes."""
    _, table, schema, files = sheet
    names = [_BUTTON.sub(r"\1", spelling.tidy(from_text(table.name(at)))) for at in schema.labels]
    prefixes = {found[0] if (found := _PREFIX.match(name[:-1])) else "" for name in names}
    names = [name.removeprefix(min(prefixes)) for name in names] if len(prefixes) == 1 else names
    if not all(names) or len(set(names)) < len(names):
        raise UserError(f"each of {table.describe(schema.labels)} needs its own class as a header.")
    reading.apart |= spelling.namesakes(names)
    given: dict[int, dict[str, Any]] = collections.defaultdict(dict)
    for at, name in zip(schema.labels, names, strict=True):
        numbers = _numbers(sheet, at, parse_tick if schema.cells == "ticks" else parse_number)
        for row in compress(range(len(files)), numbers):
            given[row][name] = numbers[row]
    cell = functools.cache(format_classes)
    if schema.cells == "ticks":
        return ((row, cell(tuple(given[row])), people[row], 1.0) for row in sorted(given))
    rows = {tuple(table.rows[row].cells): row for row in sorted(given)}.values()  # once each
    return ((row, cell((name,)), "", votes) for row in rows for name, votes in given[row].items())
