"""What each column of a sheet is for: flags say so first, then an importer, then the headers."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import columns as guess
from wsc_jax.fit.intake.headers import Role, heads_people, letters_of, role_of, words
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import has_image_suffix
from wsc_jax.fit.intake.source import Claim
from wsc_jax.fit.intake.spelling import is_nothing, parse_number, parse_tick, tidy
from wsc_jax.fit.intake.splits import TEST, TRAIN, is_unassigned, split_in_cell, split_named
from wsc_jax.fit.intake.spreadsheets import damaged, is_rounded
from wsc_jax.fit.intake.table import UNCALCULATED, Table, sample
from wsc_jax.store.tables import from_text

Named = dict[str, list[int]]  # the columns that each flag names, as in `SheetOptions.columns`
# The documented headers, as their letters. No other column drops or weighs an answer.
_STATUS = re.compile(
    r"(review|annotation|assignment|approval|label)?status"
    r"|(is|was)?(rejected|cancell?ed|skipped|approved|accepted)"
)
_WEIGHT = re.compile(r"(label|annotator)?\d*(conf|confidence|certainty)\d*|(n|num)?votes|votecount")
_EXCLUDED = re.compile(r"(is|to|reasonfor)?exclu(ded?|sion)(reason|fromtraining)?")
_REVIEW = ("reviewed", "label_before", "draw_chance", "chosen", "spot_check")
_HEADS_SPLITS = {"split", "usage", "subset", "set", "partition", "phase", "dataset", "use"}
_HEADS_SUMS = {"total", "sum", "votes", "n", "num", "count"}


@dataclasses.dataclass(frozen=True)
class Schema:
    """The role of each column that is read, by its position in the table."""

    file: int
    labels: tuple[int, ...] = ()
    cells: str = "names"  # what the label columns hold: "names", or "ticks" or "counts" of a class
    annotators: tuple[int, ...] = ()
    weights: tuple[int, ...] = ()
    statuses: tuple[int, ...] = ()
    split: int | None = None
    group: int | None = None
    checked: int | None = None
    excluded: tuple[int, ...] | None = None
    box: int | None = None
    review: Mapping[str, int] = dataclasses.field(default_factory=dict)  # the page's, by header
    ignored: tuple[int, ...] = ()  # those that hold something and have no role
    tool: str = ""  # whose export it is, as --format names it; empty for a plain sheet

    def roles(self) -> dict[str, tuple[int, ...]]:
        roles = {**vars(self), "review": tuple(self.review.values())}
        roles = {role: (at,) if isinstance(at, int) else at for role, at in roles.items()}
        return {role: at for role, at in roles.items() if at and isinstance(at, tuple)}


class Sheet(NamedTuple):
    """A label file as it was read."""

    path: Path
    table: Table
    schema: Schema
    files: list[str]  # the image of each row of the table, or ''

    def column(self, at: int | None) -> list[str]:
        """Blank in the rows that found no image, and in all if there is no such column."""
        if at is None:
            return [""] * len(self.files)
        pairs = zip(self.files, self.table.column(at), strict=True)
        cells = [cell if file else "" for file, cell in pairs]
        if UNCALCULATED in cells and at not in self.schema.ignored:
            raise UserError(
                f"row {self.table.rows[cells.index(UNCALCULATED)].number} has a formula that was "
                "saved without its result. Open the workbook in a spreadsheet, and save it again."
            )
        return cells

    def parsed(self, at: int | None, parse: Callable[[str], Any]) -> list[Any]:
        """Each row's value. `parse` sees each distinct cell once, in the order of the rows."""
        cells = self.column(at)
        return list(map({cell: parse(cell) for cell in dict.fromkeys(cells)}.get, cells))

    def ticks(self, at: int | None) -> list[bool]:
        """Whether each row says yes, in a column that may only say yes or no."""

        def tick(cell: str) -> bool:
            if at is not None and parse_tick(cell) is None and not is_nothing(cell):
                raise self.table.bad_cell(at, cell, "is neither yes nor no")
            return bool(parse_tick(cell))

        return self.parsed(at, tick)

    def names(self, at: int | None, options: SheetOptions) -> list[str]:
        """The groups or the annotators in a column, with '' for none."""

        def name(cell: str) -> str:
            if at is not None and at not in self.schema.ignored and is_rounded(cell):
                raise damaged(self.table.row_of(at, cell), cell, "a rounded number")
            is_blank = (is_nothing(cell) or options.is_blank(cell)) and not options.is_kept(cell)
            return "" if is_blank else tidy(from_text(cell))

        return self.parsed(at, name)


def guess_schema(
    claim: Claim, tool: str, split: int | None, named: Named, options: SheetOptions, is_first: bool
) -> Schema:
    """`claim` has only the rows that found an image. A later sheet may have no labels."""
    table, every = claim.table, guess.sample_columns(claim.table, options)
    for at in {*named["label"]} & {claim.file, *named["group"]}:
        held = "file names (--file-column)" if at == claim.file else "groups (--group-column)"
        raise UserError(f"--label-column names {table.describe([at])}, which holds the {held}.")
    closed = {claim.file, split, *(at for columns in named.values() for at in columns)}
    free = [c for c in every if c.at not in closed and c.share(has_image_suffix) <= 0.8]

    def take(fits: Callable[[guess.Column], object]) -> tuple[int, ...]:
        taken = [column for column in free if fits(column)]
        free[:] = [column for column in free if column not in taken]
        return tuple(column.at for column in taken)

    def headed(pattern: str) -> int | None:
        found = take(lambda column: re.fullmatch(pattern, letters_of(column.header)))
        if len(found) > 1:
            raise _rivals(table, found, "have one role")
        return found[0] if found else None

    def is_weight(column: guess.Column) -> bool:
        is_headed = cells == "names" and _WEIGHT.fullmatch(letters_of(column.header))
        return bool(is_headed) and column.share(lambda cell: parse_number(cell) is not None) >= 0.5

    checked = headed("checked")
    excluded = take(lambda column: _EXCLUDED.fullmatch(letters_of(column.header))) or None
    box = headed("box") if options.boxes or tool == "review" else None
    review = {name: headed(letters_of(name)) for name in _REVIEW if tool == "review"}
    cells = {"one-hot": "ticks", "counts": "counts"}.get(options.format, claim.cells)
    cells = "names" if tool == "review" or (table.headed("label") and not is_first) else cells
    labels = tuple(sorted(set(named["label"])))
    if not labels and (free or is_first):
        _check_widths(table)
        if cells == "names" and not claim.questions and options.format != "sheet":
            cells = "ticks" if guess.is_one_hot(free) else cells
        asked = set(claim.questions or range(table.width)) - set(claim.no_labels)
        chosen = _choose(table, [c for c in free if c.at in asked], cells, bool(claim.questions))
        labels = take(lambda column: column in chosen)
    take(lambda column: tool and column.at in claim.questions and column.role is not Role.METADATA)
    people = [c for c in free if c.values and (heads_people(c.header) or c.at in claim.annotators)]
    if len(people) != len(labels):  # Else they pair off, as in rater_1, label_1, rater_2, label_2.
        people = sorted(people, key=lambda column: "reviewer" in words(column.header))[:1]
        is_wide = cells == "names" and len(labels) > 1
        people *= not is_wide or len(set(table.column(claim.file))) < len(table.rows)
    schema = Schema(
        claim.file,
        labels,
        cells,
        annotators=tuple(named["annotator"]) or take(lambda column: column in people),
        weights=take(is_weight),
        statuses=take(lambda c: c.at in claim.statuses or _STATUS.fullmatch(letters_of(c.header))),
        split=split,
        group=next(iter(named["group"]), None),
        checked=checked,
        excluded=excluded,
        box=box,
        review={name: at for name, at in review.items() if at is not None},
        tool=tool,
    )
    if len({re.sub(r"\D", "", table.name(at)) for at in schema.weights}) < len(schema.weights):
        raise _rivals(table, schema.weights, "could each weigh the answers")
    unread = {column.at for column in every if column.values}.difference(*schema.roles().values())
    return dataclasses.replace(schema, ignored=tuple(sorted(unread)))


def _choose(
    table: Table, columns: list[guess.Column], cells: str, is_asked: bool
) -> list[guess.Column]:
    if not columns:
        raise UserError(
            "it has file names but no labels. Add a column headed 'label', or put the labels "
            "before it: --labels FIRST --labels THIS, where FIRST may be the folder of images."
        )
    if cells == "names":
        return (guess.choose_question if is_asked else guess.choose_labels)(table, columns)
    columns = guess.class_columns(columns, parse_tick if cells == "ticks" else parse_number)
    if cells == "counts":
        columns = [c for c in columns if not {*words(c.header)} <= _HEADS_SUMS or len(c.header) < 2]
        odd = [c for c in columns if c.role is not Role.UNKNOWN and c.header.lower() != "no"]
        if 0 < len(odd) < len(columns):
            raise UserError(
                f"the column {odd[0].header!r} holds numbers, but may not be a class. Leave it out "
                "with --ignore-column, or name each class with --label-column."
            )
    if not columns:
        raise UserError("it has no columns of numbers below class names. Leave out --format.")
    return columns


def _check_widths(table: Table) -> None:
    """A delimiter inside a cell without quotes shifts every column after it."""
    width = len(table.header)
    for row in table.rows if table.kind != "xlsx" and 0 < width < table.width else ():
        if extra := [cell for cell in row.cells[width:] if cell]:
            raise UserError(
                f"row {row.number} has more cells than the header: {extra[0]!r} is left over. Join "
                "classes with | or put the cell in double quotes, or name each --label-column."
            )


def find_split(table: Table, file: int, named: Named) -> tuple[int | None, dict[str, str]]:
    """The split column, if there is one, and the split that each of its cells stands for."""
    closed = {file, *(at for flag in named for at in named[flag])}
    closed -= set(named["group"]).intersection(table.headed("split"))  # Groups may be the splits.
    found = {at: _splits_in(table, at) for at in range(table.width) if at not in closed}
    found = {at: meanings for at, meanings in found.items() if any(meanings.values())}
    chosen = [at for at in table.headed("split") if at in found] or list(found)
    if len(chosen) > 1:
        raise _rivals(table, tuple(chosen), "all hold splits")
    return (chosen[0], found[chosen[0]]) if chosen else (None, {})


def _splits_in(table: Table, at: int) -> dict[str, str]:
    header = words(table.name(at))
    is_headed = not _HEADS_SPLITS.isdisjoint(header)
    yes = split_named(header[1]) if header[:1] == ["is"] and header[1:] else ""  # as in is_test
    first = (cell for row in sample(table.rows) if not is_nothing(cell := row.cell(at)))
    # The only column beside the files holds the labels, and train is also a class.
    may_be = is_headed or (table.width > 2 and (yes or all(map(split_in_cell, first))))
    if not may_be or role_of(table.name(at)) is Role.LABEL:
        return {}
    cells = {cell for cell in set(table.column(at)) if not is_nothing(cell)}
    if yes and header[1] != "valid" and None not in map(parse_tick, cells):  # Valid may mean sound.
        return {c: yes if parse_tick(c) else TEST if yes == TRAIN else TRAIN for c in cells}
    plain = {TRAIN if is_unassigned(cell) else split_named(cell) for cell in cells}
    is_proven = "" not in plain and (is_headed or {TRAIN} < plain or (not header and TEST in plain))
    is_split = is_proven or "split" in header or (is_headed and TEST in plain)
    return {cell: split_in_cell(cell) for cell in cells} if is_split else {}


def _rivals(table: Table, columns: tuple[int, ...], problem: str) -> UserError:
    return UserError(
        f"the columns {table.describe(columns)} {problem}. "
        "Leave out all but one with --ignore-column."
    )
