"""A column for each class: ticks, as Roboflow and ISIC have, or counts of votes, as FER+ has."""

import collections
import re
from collections.abc import Callable

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.formats.plain import check_widths
from wsc_jax.fit.intake.grid import Row, sample
from wsc_jax.fit.intake.headers import Role, heads_people, words
from wsc_jax.fit.intake.sheet import Entry, Sheet, SheetColumn
from wsc_jax.fit.intake.spelling import (
    class_key,
    is_missing_value,
    namesakes,
    parse_number,
    parse_tick,
    tidy,
)
from wsc_jax.fit.intake.voters import accepted_rows, annotator_names
from wsc_jax.store.tables import from_text

_FER_PLUS = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt")
_ROBOFLOW_NAME = re.compile(r"\.rf\.[0-9a-f]{32}\.")
_ROBOFLOW_BLANK = "unlabeled"
_PREFIX = re.compile(r"(labels?|class|category|votes?|count)[_ .:]+(?=.)", re.IGNORECASE)
_BUTTON = re.compile(r"^(.+)\.(?:on|\1)$")
_STEP = re.compile(r"^(?:[^.:]*[.:])?")
_HEADS_IDS = {"id", "idx", "index"}
_HEADS_SUMS = {"total", "sum", "votes", "n", "num", "count"}
_NAME_THE_CLASSES = "Leave a column out with --ignore-column, or name each with --label-column."

Parser = Callable[[str], float | None]


def is_fer_plus(sheet: Sheet) -> bool:
    return sheet.has("Usage", *_FER_PLUS, "NF") and not sheet.named_labels


def is_one_hot(sheet: Sheet) -> bool:
    """Annotators of a yes-or-no task also write 0 and 1, but they mostly agree."""
    columns = _columns_of(sheet, parse_tick)
    if sheet.named_labels or len(columns) < 2:
        return False
    if _is_roboflow(sheet):
        return True
    others = [column for column in sheet.columns if column not in columns]
    if any(column.role in (Role.LABEL, Role.LABEL_CODE, Role.ANSWER) for column in sheet.columns):
        return False
    if any(name.isdecimal() for column in columns for name in column.names - {"0", "1"}):
        return False
    if sum(column.role is Role.UNKNOWN for column in columns) < 2:
        return False
    if any(column.role is Role.UNKNOWN and not column.never_repeats for column in others):
        return False
    rows = [[parse_tick(row.cell(column.at)) for column in columns] for row in sample(sheet.rows)]
    rows = [ticks for ticks in rows if any(tick is not None for tick in ticks)]
    if any(None in ticks for ticks in rows) and any(False in ticks for ticks in rows):
        return False
    sums = [ticks.count(True) for ticks in rows]
    if 2 * sums.count(1) <= len(sums):
        return False
    # A column such as 'blurry' is ticked beside a class, and never alone.
    alone = {ticks.index(True) for ticks in rows if ticks.count(True) == 1}
    return len(alone) > 1 and all(at in alone for t in rows for at in range(len(t)) if t[at])


def read_ticks(sheet: Sheet) -> list[Entry]:
    """A row is one answer, and its ticked classes are the candidates."""
    names = _take_classes(sheet, _columns_of(sheet, parse_tick), "0 and 1")
    if _is_roboflow(sheet):
        names = {
            at: name
            for at, name in names.items()
            if class_key(name) != _ROBOFLOW_BLANK or sheet.options.is_kept(name)
        }
    first = sheet.taken["labels"][0]
    annotator = annotator_names(sheet, [first])[first]
    found = _filled_cells(sheet, names, parse_tick, "0 or 1")
    sets = {
        ticked: format_classes(names[at] for at in ticked)
        for ticked in {*map(tuple, found.values())}
    }
    return [
        Entry(row, sets[ticked], annotator(row), 1.0)
        for row in accepted_rows(sheet)
        if (ticked := tuple(found[id(row)]))
    ]


def read_counts(sheet: Sheet) -> list[Entry]:
    """Each count above 0 is an answer with that many votes."""
    columns = _columns_of(sheet, parse_number)
    columns = [
        c for c in columns if not _HEADS_SUMS.issuperset(words(c.header)) or len(c.header) < 2
    ]
    odd = [c for c in columns if c.role is not Role.UNKNOWN and class_key(c.header) != "no"]
    if odd and len(odd) < len(columns) and not sheet.named_labels:
        raise UserError(
            f"the column {odd[0].header!r} holds numbers, but may not be a class. "
            + _NAME_THE_CLASSES
        )
    names = _take_classes(sheet, columns, "numbers")
    cells = {at: format_classes([name]) for at, name in names.items()}
    found = _filled_cells(sheet, names, parse_number, "a number from 0 up")
    accepted = accepted_rows(sheet)
    rows = list({tuple(row.cells): row for row in accepted}.values())
    if len(rows) < len(accepted):
        sheet.notes.append(f"Repeated rows count once: {len(accepted) - len(rows):,}.")
    return [
        Entry(row, cells[at], "", votes) for row in rows for at, votes in found[id(row)].items()
    ]


def _is_roboflow(sheet: Sheet) -> bool:
    is_renamed = _ROBOFLOW_NAME.search(sheet.rows[0].cell(sheet.layout.file_column))
    return sheet.has("filename") and (sheet.path.stem.lower() == "_classes" or bool(is_renamed))


def _columns_of(sheet: Sheet, parse: Parser) -> list[SheetColumn]:
    """Those that mostly hold what `parse` reads. Any word may be a class, even 'date' or 'tool'."""

    def fits(column: SheetColumn) -> bool:
        return column.share(lambda cell: parse(cell) is not None) >= 0.5

    return [
        column
        for column in sheet.columns
        if column.header.strip("#") and _HEADS_IDS.isdisjoint(words(column.header)) and fits(column)
        if not (heads_people(column.header) and column.names - {"0", "1"})
    ]


def _take_classes(sheet: Sheet, columns: list[SheetColumn], content: str) -> dict[int, str]:
    """The class of each column that has one."""
    check_widths(sheet, "counts" if content == "numbers" else "one-hot")
    positions = sheet.named_labels or [column.at for column in columns]
    headers = [tidy(from_text(sheet.layout.name(at))) for at in positions]
    if not headers or not all(headers):
        raise UserError(
            f"it has no columns of {content} with class names above them. "
            "Add a header, or leave out --format."
        )
    if all(header.startswith(("Answer.", "OUTPUT:")) for header in headers):  # buttons of a form
        while len(steps := {_STEP.findall(header)[0] for header in headers}) == 1 and all(steps):
            headers = [_STEP.sub("", header) for header in headers]
        headers = [_BUTTON.sub(r"\1", header) for header in headers]
    prefixes = {prefix[0] if (prefix := _PREFIX.match(header)) else "" for header in headers}
    if len(prefixes) == 1:
        headers = [header[len(next(iter(prefixes))) :] for header in headers]
    for header, count in collections.Counter(headers).items():
        if count > 1:
            raise UserError(f"{count} columns are headed {header!r}. {_NAME_THE_CLASSES}")
    for at in positions:
        sheet.take(at, "labels")
    sheet.apart = namesakes(headers)
    return dict(zip(positions, headers, strict=True))


def _filled_cells(
    sheet: Sheet, names: dict[int, str], parse: Parser, allowed: str
) -> dict[int, dict[int, float]]:
    """For the `id` of each row, its values above 0 by column."""
    known: dict[str, float] = {"": 0}

    def value(row: Row, at: int) -> float:
        cell = row.cells[at]
        number = 0 if cell in ("NA", "N/A", "n/a") or is_missing_value(cell) else parse(cell)
        if number is None or number < 0:
            raise UserError(
                f"row {row.number}: {cell!r} in the column {names[at]!r} is not {allowed}. "
                "Change it, or leave the column out with --ignore-column. "
                "For numbers of votes, give --format counts."
            )
        known[cell] = float(number)
        return known[cell]

    found = {
        id(row): {
            at: number
            for at, cell in enumerate(row.cells)
            if at in names and (number := known[cell] if cell in known else value(row, at))
        }
        for row in sheet.rows
    }
    used = set().union(*found.values())
    if unused := [repr(name) for at, name in names.items() if at not in used]:
        sheet.notes.append(f"Columns that no image has, which are no classes: {', '.join(unused)}.")
    return found
