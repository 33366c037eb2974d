"""What a column seems to hold, and which columns hold the labels if no flag says so."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import Role, heads_people, mentions_labels, role_of, words
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.spelling import cell_key, parse_number, parse_tick
from wsc_jax.fit.intake.table import SAMPLE_ROWS, Table, sample

_BETWEEN_NAMES = re.compile(r"""[|,;/\[\]{}()'"\uff0c\u3001]|\sor\s""")
_MEASUREMENT = re.compile(r"[-+]?\d*[.,]\d+|[\d.]+ ?%|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ t].*)?")
_REMARKS = re.compile(r"(comment|note|remark|feedback|caption|description|confidence)s?")
_VERDICTS = {"status", "type", "kind", "condition", "result", "size", "score", "weight", "reason"}
_ROWS_THAT_PROVE_AN_ID = 20  # in fewer, every image may have a class of its own
_IF_CLASSES = "If each is a class, give --format one-hot, or --format counts for votes."


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    at: int
    header: str
    role: Role  # by its header
    values: dict[int, str]  # a sample of its cells that are not blank, folded, by row

    @functools.cached_property
    def names(self) -> set[str]:
        """Roughly the classes it would give."""
        return set().union(*map(_rough_classes, set(self.values.values())))

    @property
    def is_numeric(self) -> bool:
        return all(map(str.isdecimal, self.names))

    @property
    def never_repeats(self) -> bool:
        return len(self.values) == len(set(self.values.values())) == len(self.names)

    @property
    def is_remark(self) -> bool:
        return bool(_REMARKS.fullmatch("".join(words(self.header)[-1:])))

    def share(self, fits: Callable[[str], object]) -> float:
        """The fraction of its cells that fit. One stray cell must not change what a column is."""
        counts = collections.Counter(self.values.values())
        return sum(count for cell, count in counts.items() if fits(cell)) / max(counts.total(), 1)

    def draws_on(self, names: set[str]) -> bool:
        return self.share(lambda cell: _rough_classes(cell) & names) >= 0.5


def _rough_classes(cell: str) -> set[str]:
    return set(map(cell_key, _BETWEEN_NAMES.split(cell))) - {""}


def sample_columns(table: Table, options: SheetOptions) -> list[Column]:
    """Some cells of each column, wherever they are: an annotator may cover few rows."""
    fold = functools.lru_cache(2**16)(lambda cell: "" if options.is_blank(cell) else cell_key(cell))
    values: list[dict[int, str]] = [{} for _ in range(table.width)]
    positions, room = range(len(table.rows)), dict(enumerate(values))
    for position in itertools.chain(sample(positions), positions):
        for at, cell in enumerate(table.rows[position].cells):
            if cell and at in room and fold(cell):
                room[at][position] = fold(cell)
                if len(room[at]) == 2 * SAMPLE_ROWS:
                    del room[at]
        if not room:
            break
    return [
        Column(at, table.name(at), role_of(table.name(at)), cells)
        for at, cells in enumerate(values)
        if cells or table.name(at) or (not table.header and len(values) == 2)
    ]


def choose_question(table: Table, columns: list[Column]) -> list[Column]:
    """Of the columns that may hold a tool's answers, the one that is filled and is no remark."""
    filled = [column for column in columns if column.values]
    likely = [
        column
        for column in filled
        if not column.is_remark and not _is_index(table, column)
        if role_of(column.header.split(".")[-1]) not in (Role.METADATA, Role.FILE)
        or _may_hold_classes(column)
    ]
    if len(likely or filled) > 1:
        raise _unclear(table, likely or filled, "Each may answer one question of the task.")
    return likely or filled or columns[:1]


def choose_labels(table: Table, columns: list[Column]) -> list[Column]:
    """The columns of annotators' answers. A sheet is read only if one choice of them fits."""
    filled = [column for column in columns if column.values]
    roles = (Role.LABEL, Role.ANSWER, Role.LABEL_CODE)
    named = next(filter(None, ([c for c in columns if c.role is role] for role in roles)), [])
    unknown = [column for column in filled if column.role in (Role.UNKNOWN, Role.OTHER_LABEL)]
    likely = [column for column in unknown if not _is_index(table, column)]
    likely = [column for column in likely if column.share(_MEASUREMENT.fullmatch) <= 0.5]
    chosen = named or likely or unknown * (len(filled) == 1) or columns * (not filled)
    if not chosen:
        raise _unclear(table, filled, "No header says so.")
    first, others = chosen[0], [column for column in filled if column not in chosen]
    is_long = len(first.values) > _ROWS_THAT_PROVE_AN_ID
    has_rival = any(column in likely and not column.never_repeats for column in others)
    if is_long and first.never_repeats and (first.role is not Role.LABEL or has_rival):
        raise _unclear(table, filled, "Values that never repeat look like ids.")

    known = set().union(*(column.names for column in chosen))
    alike = [c for c in others if c.role is Role.ANSWER or c in likely or _may_relabel(c)]
    alike = [column for column in alike if column.draws_on(known)]
    if any(column.role is not Role.ANSWER or column.is_numeric for column in alike):
        raise _unclear(table, chosen + alike, "They share classes, but may not all be annotators.")
    chosen = sorted(chosen + alike, key=lambda column: column.at)
    if doubt := _why_not_annotators([column for column in chosen if column.values], bool(named)):
        raise _unclear(table, chosen, doubt)
    # A column that is only left over, or that lay inside one of something else, needs no rival.
    outer = table.path(first.at).removesuffix(first.header)
    if len(chosen) == 1 and (not named or (outer and not mentions_labels(outer))):
        rivals = [c for c in others if c.at not in table.paths and _may_hold_classes(c)]
        if rivals := [column for column in rivals if 2 * len(column.values) > len(first.values)]:
            raise _unclear(table, chosen + rivals, "Each may hold classes.")
    return chosen


def is_one_hot(columns: list[Column]) -> bool:
    """Annotators of a yes-or-no task also write 0 and 1, but they mostly agree."""
    ticks = class_columns(columns, parse_tick)
    is_headed = any(c.role in (Role.LABEL, Role.LABEL_CODE, Role.ANSWER) for c in columns)
    unknown = [column for column in columns if column.role is Role.UNKNOWN]
    has_rival = any(column not in ticks and not column.never_repeats for column in unknown)
    if is_headed or has_rival or len(set(unknown) & set(ticks)) < 2:
        return False
    rows = [[parse_tick(cell) for cell in cells] for cells in _side_by_side(ticks)]
    has_gaps = any(None in row for row in rows) and any(False in row for row in rows)
    # A column such as 'blurry' is ticked beside a class, and never alone.
    alone = [row.index(True) for row in rows if row.count(True) == 1]
    ticked = {at for row in rows for at, tick in enumerate(row) if tick}
    return not has_gaps and 2 * len(alone) > len(rows) and len(set(alone)) == len(ticked) > 1


def class_columns(columns: list[Column], parse: Callable[[str], object]) -> list[Column]:
    """Those that mostly hold what `parse` reads. Any word may be a class, even 'date' or 'tool'."""
    return [
        column
        for column in columns
        if column.header.strip("#") and {"id", "idx", "index"}.isdisjoint(words(column.header))
        if column.share(lambda cell: parse(cell) is not None) >= 0.5
        if not (heads_people(column.header) and column.names - {"0", "1"})
    ]


def _side_by_side(columns: Sequence[Column]) -> list[list[str]]:
    """The rows that all the columns' samples reach."""
    rows = set().union(*(column.values for column in columns))
    if any(len(column.values) == 2 * SAMPLE_ROWS for column in columns):
        rows = {row for row in rows if row < SAMPLE_ROWS} or rows
    return [[column.values.get(row, "") for column in columns] for row in sorted(rows)]


def _is_index(table: Table, column: Column) -> bool:
    if not (column.is_numeric and column.never_repeats):
        return False
    cells = [cell.zfill(20) for _, cell in sorted(column.values.items())]
    is_unnamed = not column.header and (bool(table.header) or cells == sorted(cells))
    return is_unnamed or len(cells) > _ROWS_THAT_PROVE_AN_ID


def _may_relabel(column: Column) -> bool:
    """True of reviewer, or verified_label."""
    return (column.role is Role.PERSON or mentions_labels(column.header)) and not column.is_numeric


def _may_hold_classes(column: Column) -> bool:
    """Whether it has a few words that repeat, though its header is one such as `status`."""
    is_workflow = not column.names.isdisjoint({"approved", "submitted", "pending"})
    is_open = column.role is Role.UNKNOWN or not _VERDICTS.isdisjoint(words(column.header))
    if not is_open or heads_people(column.header) or is_workflow or len(column.names) < 2:
        return False
    repeats = not column.never_repeats or len(column.values) == 2
    return repeats and column.share(lambda cell: cell[0].isdecimal() or "://" in cell) < 0.5


def _why_not_annotators(columns: list[Column], named: bool) -> str:
    if len(columns) < 2 or all(column.role is Role.ANSWER for column in columns):
        return ""
    if any(column.role is Role.OTHER_LABEL for column in columns):
        return "Their headers do not sound like annotators."
    rows = [[cell for cell in cells if cell] for cells in _side_by_side(columns)]
    full = [cells for cells in rows if len(cells) == len(columns)]
    if all(column.share(lambda cell: parse_tick(cell) is not None) > 0.5 for column in columns):
        # label_1 and label_2 may be two annotators of a yes-or-no task. Then most rows agree.
        votes = [set(map(parse_tick, cells)) for cells in rows]
        is_agreed = {False} in votes and votes.count({True}) >= votes.count({True, False})
        if not any(name.isdecimal() and name > "1" for c in columns for name in c.names):
            return "" if named and is_agreed else _IF_CLASSES
    numbers = [row for cells in full if None not in (row := list(map(parse_number, cells)))]
    if len(numbers) >= max(3, 0.75 * len(rows)):
        # Annotators often repeat a number along a row. Votes repeat only zeros, or have one sum.
        sums = {round(sum(filter(None, row)), 1) for row in numbers}
        sparse = sum(any(row) and 2 * row.count(0) >= len(row) for row in numbers)
        is_varied = len(set(map(tuple, numbers))) > 1
        if (len(sums) == 1 and is_varied) or 2 * sparse > len(numbers):
            return _IF_CLASSES
    for first, second in itertools.pairwise(columns):
        rest = set().union(*(column.names for column in columns if column is not second))
        if not _answer_one_question(first, second, named) or not (named or second.draws_on(rest)):
            advice = f" {_IF_CLASSES}" if first.is_numeric and second.is_numeric else ""
            return f"They look like other questions, or levels of a hierarchy.{advice}"
    return ""


def _answer_one_question(first: Column, second: Column, named: bool) -> bool:
    coarse, fine = sorted((first, second), key=lambda column: len(column.names))
    pairs = [(coarse.values[row], fine.values[row]) for row in coarse.values if row in fine.values]
    # A second candidate is given now and then, and a second question is answered throughout.
    if len(pairs) < max(2, 0.5 * len(coarse.values), 0.5 * len(fine.values)):
        return True
    agreement = sum(one == other for one, other in pairs) / len(pairs)
    rarest_first = collections.Counter(pairs).most_common()[::-1]
    parents = {child: parent for (parent, child), _ in rarest_first}
    nests = sum(parents[child] == parent for parent, child in pairs) >= 0.9 * len(pairs)
    is_finer = len(set(parents.values())) < len(parents) <= len(pairs) / 2
    if nests and is_finer and agreement < 0.75:  # as cat and dog refine mammal
        return False
    if coarse.is_numeric and fine.is_numeric and not named:  # Any small numbers share values.
        return agreement >= 0.5
    return coarse.draws_on(fine.names) or (named and len(pairs) < 0.75 * len(first.values))


def _unclear(table: Table, columns: list[Column], reason: str) -> UserError:
    shown = sorted(column.at for column in columns)[:8]
    row = max(sample(table.rows), key=lambda row: sum(bool(row.cell(at)) for at in shown))
    cells = ", ".join(repr(row.cell(at)[:40]) for at in shown)
    if not table.header:
        reason = reason.replace(_IF_CLASSES, "If each is a class, add a header.")
    return UserError(
        f"which column holds the labels is unclear: {table.describe(shown)} (in row {row.number}: "
        f"{cells}). {reason} Name the label column with --label-column, once for each annotator."
    )
