"""A sheet from no known tool. It is read only if one choice of label columns fits."""

import collections
import itertools
import re

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import Role, mentions_labels, role_of, words
from wsc_jax.fit.intake.sheet import Entry, Sheet, SheetColumn
from wsc_jax.fit.intake.spelling import parse_number, parse_tick
from wsc_jax.fit.intake.voters import entries_in, is_workflow

NAME_THE_COLUMN = "Name the label column with --label-column, once for each annotator."
_IF_CLASSES = "If each is a class, give --format one-hot, or --format counts for votes."
_ADD_A_HEADER = "If each is a class, add a header with their names."
_MEASUREMENT = re.compile(r"[-+]?\d*\.\d+|[\d.]+ ?%|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ t].*)?")
_CODE = re.compile(r"[a-z]|[a-z]+[-_ ]?\d+")
_VERDICTS = {"status", "state", "decision", "verdict", "type", "kind", "condition", "result"}
_VERDICTS_IF_WORDS = {"size", "score", "weight", "reason"}
# Where, when and by whom an image was taken.
_SETTINGS = {
    *("line", "station", "shift", "lot", "operator", "inspector", "supplier", "factory", "camera"),
    *("scanner", "site", "shelf", "zone", "session", "patient", "hospital", "photographer"),
}
_HEADS_CHOICES = {"choice", "grade", "letter", "level", "stage"}
_ROWS_THAT_PROVE_AN_ID = 20  # in fewer, every image may have a class of its own


class _Unclear(Exception):
    def __init__(self, columns: list[SheetColumn], reason: str) -> None:
        super().__init__(reason)
        self.columns = columns


def read(sheet: Sheet) -> list[Entry]:
    return entries_in(sheet, sheet.named_labels or choose_label_columns(sheet, sheet.columns))


def choose_label_columns(sheet: Sheet, columns: list[SheetColumn]) -> list[int]:
    """Those of `columns` that hold annotators' answers, judged by their headers and cells."""
    check_widths(sheet)
    if not columns:
        raise UserError(
            "it has file names but no labels. Add a column headed 'label', or put the labels "
            "before it: --labels FIRST --labels THIS, where FIRST may be the folder of images."
        )
    layout = sheet.layout
    try:
        chosen = _choose(columns)
        if len(chosen) > 1 and any(
            chosen[0].at < at < chosen[-1].at and layout.name(at) == layout.name(layout.file_column)
            for at in sheet.image_columns - {layout.file_column}
        ):
            raise _Unclear(chosen, "They seem to belong to tables side by side.")
    except _Unclear as doubt:
        reason = str(doubt) if layout.header else str(doubt).replace(_IF_CLASSES, _ADD_A_HEADER)
        raise sheet.unclear(doubt.columns, f"{reason} {NAME_THE_COLUMN}") from None
    if len(chosen) == 1:
        check_no_rival(sheet, chosen[0], columns)
    sheet.is_guessed = all(column.role is Role.UNKNOWN for column in chosen)
    return [column.at for column in chosen]


def check_no_rival(sheet: Sheet, chosen: SheetColumn, columns: list[SheetColumn]) -> None:
    """A header such as `status` or `size` is seldom over the labels, but may be.

    So a column that was chosen only for being the one left over must leave little doubt.
    """
    others = [c for c in columns if c is not chosen and c.values and not _is_metadata(c)]
    others = [c for c in others if not c.never_repeats or len(c.values) == 2]
    inner = sheet.layout.inner
    if chosen.at in inner:  # Its own name may be 'label', in a column of something else.
        outer = sheet.layout.path(chosen.at).removesuffix(f".{chosen.header}")
        rivals = [c for c in others if c.at not in inner and c.role is Role.UNKNOWN]
        rivals *= role_of(outer.rpartition(".")[2]) is not Role.LABEL
    elif chosen.role is not Role.UNKNOWN:
        return
    elif not _SETTINGS.isdisjoint(words(chosen.header)):
        rivals = others
    else:
        is_coded = not chosen.is_numeric and all(map(_CODE.fullmatch, chosen.names))
        is_coded &= _HEADS_CHOICES.isdisjoint(words(chosen.header))
        is_coded &= not any(column.role is Role.PERSON for column in sheet.columns)
        rivals = [
            other
            for other in others
            if _may_be_a_verdict(other, chosen) and (is_coded or not is_workflow(other))
        ]
    if rivals:
        raise sheet.unclear([chosen, *rivals], f"Each may hold classes. {NAME_THE_COLUMN}")


def _may_be_a_verdict(column: SheetColumn, beside: SheetColumn) -> bool:
    found = set(words(column.header))
    if len(column.names) < 2 or "file" in found:
        return False
    is_in_words = not any(parse_number(name[:1]) is not None for name in column.names)
    is_full = len(column.values) >= 0.9 * len(beside.values)
    return bool(found & _VERDICTS or (found & _VERDICTS_IF_WORDS and is_in_words and is_full))


def check_widths(sheet: Sheet, format: str = "") -> None:
    """A delimiter inside a cell without quotes shifts every column after it."""
    width = len(sheet.layout.header)
    for row in sheet.rows if sheet.delimited and width and not sheet.named_labels else ():
        if len(row.cells) > width and (extra := [cell for cell in row.cells[width:] if cell]):
            raise UserError(
                f"row {row.number} has more cells than the header: {extra[0]!r} is left over. "
                "Join classes with | or put the cell in double quotes; or say which columns to "
                "read with --label-column, by name or by position"
                + f", and give --format {format}" * bool(format)
                + "."
            )


def _choose(columns: list[SheetColumn]) -> list[SheetColumn]:
    def having(role: Role) -> list[SheetColumn]:
        return [column for column in columns if column.role is role]

    filled = [column for column in columns if column.values]
    named = having(Role.LABEL) or having(Role.ANSWER) or having(Role.LABEL_CODE)
    chosen = named or _by_content(filled)
    if not chosen and filled:
        raise _Unclear(filled, "No header says so.")
    if len(chosen) == 1 and _may_be_an_id(chosen[0], filled):
        raise _Unclear(filled, "Values that never repeat look like ids.")

    known = set().union(*(column.names for column in chosen))
    rivals = [c for c in filled if c not in chosen and _may_be_label(c) and c.draws_on(known)]
    if any(rival.role is not Role.ANSWER or rival.is_numeric for rival in rivals):
        raise _Unclear(chosen + rivals, "They share classes, but may not all be annotators.")
    chosen = sorted(chosen + rivals, key=lambda column: column.at)
    _check_annotators([column for column in chosen if column.values], bool(named))
    return chosen


def _by_content(columns: list[SheetColumn]) -> list[SheetColumn]:
    unknown = [column for column in columns if column.role in (Role.UNKNOWN, Role.OTHER_LABEL)]
    plausible = [column for column in unknown if not _is_metadata(column)]
    if plausible or len(columns) == 1:
        return plausible or unknown
    # In a short sheet, numeric classes can all differ, as an index does.
    rest = [column for column in unknown if column.header or not _counts_up(column)]
    return rest if len(rest) == 1 else []


def _may_be_an_id(column: SheetColumn, columns: list[SheetColumn]) -> bool:
    if not column.never_repeats or len(column.values) < 3:
        return False
    if column.role is not Role.LABEL and len(column.values) > _ROWS_THAT_PROVE_AN_ID:
        return True
    is_numbered = all(any(map(str.isdecimal, name)) for name in column.names)
    return (column.role is Role.LABEL_CODE or is_numbered) and any(
        other.role is Role.UNKNOWN and not other.never_repeats and not _is_metadata(other)
        for other in columns
        if column.role is not Role.LABEL or len(column.values) > _ROWS_THAT_PROVE_AN_ID
    )


def _may_be_label(column: SheetColumn) -> bool:
    if column.role in (Role.PERSON, Role.METADATA):  # such as reviewer, or verified_label
        about_labels = column.role is Role.PERSON or mentions_labels(column.header)
        return about_labels and not column.is_numeric
    return column.role in (Role.UNKNOWN, Role.OTHER_LABEL, Role.ANSWER) and not _is_metadata(column)


def _check_annotators(columns: list[SheetColumn], named: bool) -> None:
    if len(columns) < 2 or all(column.role is Role.ANSWER for column in columns):
        return
    series = named and len({_stem(column.header) for column in columns}) == 1
    if _may_be_ticks(columns, series) or _may_be_counts(columns):
        raise _Unclear(columns, _IF_CLASSES)
    if any(column.role is Role.OTHER_LABEL for column in columns):
        raise _Unclear(columns, "Their headers do not sound like annotators.")
    if not series and not _agree(columns, named):
        advice = f" {_IF_CLASSES}" * all(column.is_numeric for column in columns)
        raise _Unclear(columns, f"They do not look like answers to one question.{advice}")
    for first, second in itertools.pairwise(columns):
        if _are_other_questions(first, second):
            raise _Unclear(columns, "They look like levels of a hierarchy, or other questions.")


def _is_metadata(column: SheetColumn) -> bool:
    """Dates, measurements, or an index."""
    cells = list(column.values.values())
    measured = sum(bool(_MEASUREMENT.fullmatch(cell)) for cell in cells)
    is_index = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    is_long = len(cells) > _ROWS_THAT_PROVE_AN_ID
    return 2 * measured > len(cells) or (is_index and (not column.header or is_long))


def _counts_up(column: SheetColumn) -> bool:
    cells = [cell for _, cell in sorted(column.values.items())]
    return cells == sorted(cells, key=lambda cell: (len(cell), cell))


def _stem(header: str) -> tuple[str, ...]:
    return tuple(word for word in words(header) if not word.isdecimal() and len(word) > 1)


def _may_be_ticks(columns: list[SheetColumn], series: bool) -> bool:
    ticks = {cell: parse_tick(cell) for column in columns for cell in set(column.values.values())}
    others = [cell for cell in ticks if ticks[cell] is None]
    if len(others) > 1 or any(cell.isdecimal() for cell in others):  # one may be a stray word
        return False
    if any(column.share(others.__contains__) > 0.5 for column in columns):
        return False
    # label_1 and label_2 may be two annotators of a yes-or-no task. Then most rows agree.
    ticked = {row for column in columns for row, cell in column.values.items() if ticks[cell]}
    unticked = {row for column in columns for row, cell in column.values.items() if not ticks[cell]}
    return not (series and unticked - ticked and 2 * len(ticked & unticked) <= len(ticked))


def _may_be_counts(columns: list[SheetColumn]) -> bool:
    """Annotators often repeat a number along a row. Votes repeat only zeros, or have one sum."""
    rows = collections.defaultdict(list)
    for column in columns:
        if column.share(lambda cell: parse_number(cell) is None) > 0.5:
            return False
        for row, cell in column.values.items():
            if (number := parse_number(cell)) is not None:
                rows[row].append(number)
    full = [numbers for numbers in rows.values() if len(numbers) == len(columns)]
    if len(full) < max(2, 0.75 * len(rows)):
        return False
    if any(not number.is_integer() for numbers in full for number in numbers):
        return len({number for numbers in full for number in numbers}) > len(full) + 1
    if len(set(map(sum, full))) == 1 and len(set(map(tuple, full))) > 1 and len(full) > 2:
        return True
    mostly_zeros = sum(any(numbers) and 2 * numbers.count(0) >= len(numbers) for numbers in full)
    return 2 * mostly_zeros > len(full) > 2


def _agree(columns: list[SheetColumn], named: bool) -> bool:
    """Whether the columns read like answers to one question."""
    names = [column.names for column in columns]
    users = collections.Counter(name for found in names for name in found)
    shared = {name for name in users if users[name] > 1}
    if not all(column.draws_on(shared) for column in columns):
        return False
    # Two groups of columns, such as two animals and two colours, have no class in common.
    reached = set(names[0])
    for _ in columns:
        reached = reached.union(*(found for found in names if found & reached))
    if len(reached) < len(users):
        return False
    if named or not all(column.is_numeric for column in columns):
        return True
    # Any two columns of small numbers share values, so these must also agree row by row.
    first, *others = (column.values for column in columns)
    pairs = [[first[row] == other[row] for row in first.keys() & other.keys()] for other in others]
    return all(same and 2 * sum(same) >= len(same) for same in pairs)


def _are_other_questions(first: SheetColumn, second: SheetColumn) -> bool:
    """Whether they share no class, or one refines the other, as cat and dog do mammal."""
    coarse, fine = sorted((first, second), key=lambda column: len(column.names))
    pairs = [(coarse.values[row], fine.values[row]) for row in coarse.values if row in fine.values]
    counts = collections.Counter(pairs)
    parents = {child: parent for (parent, child), _ in reversed(counts.most_common())}
    nests = sum(parents[child] == parent for parent, child in pairs) >= 0.9 * len(pairs)
    is_finer = nests and len(parents) > len(set(parents.values()))
    # A second candidate is given now and then, and a second question is answered throughout.
    is_full = len(pairs) >= max(2, 0.75 * len(coarse.values), 0.75 * len(fine.values))
    is_proven = is_finer and len(pairs) >= 2 * len(parents)
    if coarse.names.isdisjoint(fine.names):
        return is_full or is_proven
    # A class with no finer ones may be its own child, and levels may both be numbered from 0.
    others = [(parent, child) for parent, child in pairs if parent != child]
    apart = sum(parent not in fine.names and child not in coarse.names for parent, child in others)
    repeats = len({parent for parent, _ in others}) <= len(others) / 2
    if is_full and is_finer and repeats and apart >= 0.9 * len(others):
        return True
    return is_full and is_proven and 2 * len(others) > len(pairs)
