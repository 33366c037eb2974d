"""Which columns hold labels. Others must never pass for annotators."""

import collections
import re

from wsc_jax.data.sheets.files import has_image_suffix
from wsc_jax.data.sheets.headers import Role, role_of, words
from wsc_jax.data.sheets.layout import Layout
from wsc_jax.data.sheets.names import class_key, tidy
from wsc_jax.data.sheets.table import Row, sample
from wsc_jax.errors import UserError

_TICKED = {"1", "true", "yes", "y", "x", "✓"}
_UNTICKED = {"0", "false", "no", "n"}
_MEASUREMENT = re.compile(r"[-+]?\d*\.\d+|[\d.]+ ?%|\d{1,4}[-/.]\d\d?[-/.]\d{2,4}([ t].*)?")
_BETWEEN_NAMES = re.compile(r"""[|,;/\[\]{}()'"]|\sor\s""")

Values = dict[int, str]  # a column's cells that are not blank, by row


def choose_label_columns(layout: Layout, rows: list[Row]) -> list[int]:
    """The columns with annotators' answers, judged by their headers and by `rows`."""
    values = _sample_columns(rows, layout)
    roles = {at: role_of(layout.name(at)) for at in values}

    def having(*wanted: Role) -> list[int]:
        return [at for at in values if roles[at] in wanted]

    def ask(columns: list[int], problem: str) -> UserError:
        row = max(sample(rows), key=lambda row: sum(bool(row.cell(at)) for at in columns))
        cells = ", ".join(repr(row.cell(at)[:40]) for at in columns[:8])
        return UserError(
            f"the columns {layout.describe(columns[:8])} (in row {row.number}: {cells}) {problem}. "
            "Name the label column with --label-column, once for each annotator."
        )

    unknown = [at for at in having(Role.UNKNOWN) if values[at]]
    plausible = [at for at in unknown if not _is_metadata(values[at], bool(layout.name(at)))]
    named = having(Role.LABEL) or having(Role.ANSWER) or having(Role.LABEL_CODE)
    chosen = named or sorted(plausible + [at for at in having(Role.OTHER_LABEL) if values[at]])
    if not chosen and len(unknown) == 1 and (len(values) == 1 or layout.name(unknown[0])):
        chosen = unknown
    if not chosen and values and not any(values.values()):
        return []
    if not chosen and values:
        raise ask(list(values), "do not look like labels")
    if not chosen:
        raise UserError("it has file names but no labels. Add a column headed 'label'.")

    if named:
        known = set().union(*(_names(values[at]) for at in named))
        others = [*plausible, *having(Role.OTHER_LABEL, Role.ANSWER)]
        rivals = [at for at in others if at not in named and _draws_on(values[at], known)]
        if any(roles[at] is not Role.ANSWER or _is_numeric(values[at]) for at in rivals):
            raise ask(sorted(named + rivals), "hold the same classes, perhaps not from annotators")
        chosen = sorted(named + rivals)

    filled = {at: values[at] for at in chosen if values[at]}
    if len(filled) > 1:
        headers = [layout.name(at) for at in filled]
        people = all(roles[at] is Role.ANSWER for at in filled)
        series = bool(named) and len({_stem(header) for header in headers}) == 1
        if not people and _is_one_hot(list(filled.values()), series):
            raise ask(
                list(filled),
                "look like one column for each class. Write class names in one column instead, "
                "unless these are annotators",
            )
        alike = people or series or _agree(list(filled.values()), bool(named))
        if not alike or any(roles[at] is Role.OTHER_LABEL for at in filled):
            raise ask(list(filled), "could each hold the labels")
    return chosen


def _sample_columns(rows: list[Row], layout: Layout) -> dict[int, Values]:
    """Up to 1,000 cells of each column, wherever they are: an annotator may cover few rows."""
    values: dict[int, Values] = {at: {} for at in range(len(layout.header)) if layout.name(at)}
    for row in sample(rows) + rows:
        for at, cell in enumerate(row.cells):
            if cell and len(column := values.setdefault(at, {})) < 1000:
                column[row.number] = class_key(tidy(cell))
    if not layout.header and set(values) == {layout.file_column} and len(rows[0].cells) > 1:
        values[len(rows[0].cells) - 1] = {}
    return {
        at: column
        for at, column in sorted(values.items())
        if at != layout.file_column and not (column and all(map(has_image_suffix, column.values())))
    }


def _is_metadata(values: Values, has_header: bool) -> bool:
    """Dates, measurements, or an index."""
    cells = list(values.values())
    measured = sum(bool(_MEASUREMENT.fullmatch(cell)) for cell in cells)
    is_index = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)
    return 2 * measured > len(cells) or (is_index and (not has_header or len(cells) > 20))


def _split(cell: str) -> set[str]:
    return {tidy(part) for part in _BETWEEN_NAMES.split(cell)} - {""}


def _names(values: Values) -> set[str]:
    return set().union(*map(_split, set(values.values())))


def _is_numeric(values: Values) -> bool:
    return all(map(str.isdecimal, _names(values)))


def _draws_on(values: Values, names: set[str]) -> bool:
    cells = [parts for cell in values.values() if (parts := _split(cell))]
    return bool(cells) and 2 * sum(bool(parts & names) for parts in cells) >= len(cells)


def _stem(header: str) -> tuple[str, ...]:
    return tuple(word for word in words(header) if not word.isdecimal() and len(word) > 1)


def _is_one_hot(columns: list[Values], series: bool) -> bool:
    if not all(set(column.values()) <= _TICKED | _UNTICKED for column in columns):
        return False
    # label_1 and label_2 may be two annotators of a yes-or-no task. Then some rows are all no.
    ticked = {row for column in columns for row, cell in column.items() if cell in _TICKED}
    return not series or ticked == set().union(*columns)


def _agree(columns: list[Values], named: bool) -> bool:
    """Whether the columns read like answers to one question."""
    names = [_names(column) for column in columns]
    users = collections.Counter(name for found in names for name in found)
    if not all(_draws_on(column, {n for n in users if users[n] > 1}) for column in columns):
        return False
    # Two groups of columns, such as two animals and two colours, have no class in common.
    reached = set(names[0])
    for _ in columns:
        reached = reached.union(*(found for found in names if found & reached))
    if len(reached) < len(users):
        return False
    if named or not all(map(_is_numeric, columns)):
        return True
    # Any two columns of small numbers share values, so these must also agree row by row.
    first, *others = columns
    pairs = [[first[row] == other[row] for row in first.keys() & other.keys()] for other in others]
    return all(same and 2 * sum(same) >= len(same) for same in pairs)
