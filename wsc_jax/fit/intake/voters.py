"""Who gave each answer, and how much it counts."""

import collections
import re
from collections.abc import Callable, Iterator

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.grid import Row
from wsc_jax.fit.intake.headers import heads_people, is_about_a_model, numbers_in, words
from wsc_jax.fit.intake.sheet import Entry, Sheet, SheetColumn
from wsc_jax.fit.intake.spelling import is_missing_value, parse_number, parse_tick

_HEADS_STATUS = {"status", "state", "decision", "verdict", "review", "approval"}
_REJECTED = re.compile(
    r"\b(reject(ed)?|declined|denied|cancell?ed|skipped|expired|deleted|discarded|spam|invalid"
    r"|(not |dis)(approved|accepted)|abgelehnt|rejetée?|rechazad[oa]|отклонено?)\b"
)
_ACCEPTED = {"approved", "accepted", "submitted", "completed", "done", "ok", "valid"}
_UNDER_WAY = {
    *("new", "todo", "pending", "draft", "in progress", "in review", "needs review"),
    *("labeled", "labelled", "unlabeled", "annotated", "reviewed", "verified", "final"),
}
_HEADS_REJECTIONS = {"rejected", "cancelled", "canceled", "skipped"}
_HEADS_CONFIDENCE = {"confidence", "conf", "certainty"}
_HEADS_VOTES = {"votes", "vote count", "n votes", "num votes"}


def entries_in(sheet: Sheet, labels: list[int]) -> list[Entry]:
    """An entry for each filled cell of these label columns that is a vote for its class."""
    for at in labels:
        sheet.take(at, "labels")
    names = annotator_names(sheet, labels)
    rows = accepted_rows(sheet)
    weights = _weights(sheet, labels)
    entries = [
        Entry(row, cell, names[at](row), weights[at](row))
        for row in rows
        for at in labels
        if (cell := row.cell(at))
    ]
    votes = [entry for entry in entries if entry.votes]
    if len(votes) < len(entries):
        first = next(entry.row.number for entry in entries if not entry.votes)
        sheet.notes.append(
            f"Answers with a weight of 0 are no votes: {len(entries) - len(votes):,}, from row "
            f"{first}. To count them, leave the weights out with --ignore-column."
        )
    return votes


def annotator_names(sheet: Sheet, labels: list[int]) -> dict[int, Callable[[Row], str]]:
    """For each label column, who wrote a row's cell."""
    headers = [sheet.layout.name(at) for at in labels]
    uses = collections.Counter(headers)
    titles = [
        header if header and uses[header] == 1 else f"column {at + 1}"
        for at, header in zip(labels, headers, strict=True)
    ]
    if named := sheet.taken.get("annotators"):
        return dict.fromkeys(labels, _cell_of(named[0]))
    people = [column for column in sheet.columns if column.values and heads_people(column.header)]
    if len(labels) > 1 and len(people) == len(labels):  # rater_1, label_1, rater_2, label_2
        for column in people:
            sheet.take(column.at)
        return {at: _cell_of(column.at) for at, column in zip(labels, people, strict=True)}
    person = min(people, key=lambda column: "reviewer" in words(column.header), default=None)
    if len(labels) == 1:
        if person:
            sheet.take(person.at)
        return {labels[0]: _cell_of(person.at) if person else lambda row: ""}
    file_column = sheet.layout.file_column
    if person and len({row.cell(file_column) for row in sheet.rows}) < len(sheet.rows):
        sheet.take(person.at)
        return {at: _cell_of(person.at, f", {t}") for at, t in zip(labels, titles, strict=True)}
    return {at: _constant(title) for at, title in zip(labels, titles, strict=True)}


def accepted_rows(sheet: Sheet) -> list[Row]:
    """The rows that no status column rejects."""
    rows = sheet.rows
    for column in sheet.columns:
        rejected = _rejections(sheet, column)
        if rejected is None:
            continue
        sheet.take(column.at, "statuses")
        kept = [row for row in rows if row.cell(column.at) not in rejected]
        if len(kept) < len(rows):
            sheet.rejected |= set(map(id, rows)) - set(map(id, kept))
            sheet.notes.append(
                f"Rows whose {column.header!r} is {_listed(rejected)} are no votes: "
                f"{len(rows) - len(kept):,}. To count them, give --ignore-column {column.header!r}."
            )
        rows = kept
    return rows


def is_workflow(column: SheetColumn) -> bool:
    """Whether its cells say how far an answer has come, as approved does and defect does not."""

    def is_a_stage(cell: str) -> bool:
        status = " ".join(words(cell))
        return status in _ACCEPTED | _UNDER_WAY or bool(_REJECTED.match(status))

    is_telling = column.share(lambda cell: is_a_stage(cell) and cell not in ("ok", "valid"))
    return column.share(is_a_stage) > 0.9 or is_telling > 0.5


def _rejections(sheet: Sheet, column: SheetColumn) -> set[str] | None:
    """The cells that reject their row, or None if the column holds no statuses."""
    found = set(words(column.header)) - {"is", "was"}
    if found == {"reject"}:  # where the requester of an MTurk batch writes a reason
        cells = filter(None, sheet.first_rows(column.at))
        return {c for c in cells if not is_missing_value(c) and parse_tick(c) is not False}
    if len(found) == 1 and found <= _HEADS_REJECTIONS | {"approved", "accepted"}:
        rejects = found <= _HEADS_REJECTIONS
        ticks = {cell: parse_tick(cell) for cell in sheet.first_rows(column.at)}
        is_ticks = any(tick is not None for tick in ticks.values())
        return {cell for cell in ticks if ticks[cell] is rejects} if is_ticks else None
    if found.isdisjoint(_HEADS_STATUS):
        return None
    statuses = {cell: " ".join(words(cell)) for cell in sheet.first_rows(column.at) if cell}
    rejected = {cell for cell, status in statuses.items() if _REJECTED.match(status)}
    others = {cell for cell, status in statuses.items() if status not in _ACCEPTED} - rejected
    if len(others) == len(statuses):
        return None
    if others:
        sheet.notes.append(f"Rows whose {column.header!r} is {_listed(others)} count as votes.")
    return rejected


def _weights(sheet: Sheet, labels: list[int]) -> dict[int, Callable[[Row], float]]:
    weights: dict[int, Callable[[Row], float]] = dict.fromkeys(labels, lambda row: 1.0)
    columns = list(_weight_columns(sheet))
    for at in labels:
        number = numbers_in(sheet.layout.name(at))
        own = [column for column in columns if numbers_in(column.header) == number]
        shared = [column for column in columns if not numbers_in(column.header)]
        if len(own or shared) > 1:
            raise UserError(
                f"the columns {sheet.layout.describe([column.at for column in own or shared])} "
                "could each weigh the answers. Leave out all but one with --ignore-column."
            )
        for column in own or shared:
            weights[at] = _weight_in(sheet, column)
    return weights


def _weight_columns(sheet: Sheet) -> Iterator[SheetColumn]:
    for column in sheet.columns:
        found = words(column.header)
        is_headed = not _HEADS_CONFIDENCE.isdisjoint(found) or " ".join(found) in _HEADS_VOTES
        is_headed &= not is_about_a_model(column.header)
        if is_headed and column.share(lambda cell: parse_number(cell) is not None) >= 0.5:
            yield column


def _weight_in(sheet: Sheet, column: SheetColumn) -> Callable[[Row], float]:
    numbers = {}
    for cell, row in sheet.first_rows(column.at).items():
        if (number := parse_number(cell)) is not None and number >= 0:
            numbers[cell] = number
        elif any(map(str.isdecimal, cell)) and not is_missing_value(cell):
            raise UserError(
                f"row {row}: {cell!r} in the column {column.header!r} is not a number from 0 up. "
                "Change it, or leave the column out with --ignore-column."
            )
    if column.at not in sheet.taken.get("weights", ()):
        sheet.take(column.at, "weights")
    # On a scale such as 1 to 5, the surest answer is still one vote.
    is_confidence = not _HEADS_CONFIDENCE.isdisjoint(words(column.header))
    scale = max([1, *numbers.values()]) if is_confidence else 1
    weights = {cell: number / scale for cell, number in numbers.items()}
    return lambda row: weights.get(row.cell(column.at), 1.0)


def _cell_of(at: int, suffix: str = "") -> Callable[[Row], str]:
    names: dict[str, str] = {}

    def name(row: Row) -> str:
        if (cell := row.cell(at)) not in names:
            names[cell] = "" if not cell or is_missing_value(cell) else cell + suffix
        return names[cell]

    return name


def _constant(name: str) -> Callable[[Row], str]:
    return lambda row: name


def _listed(cells: set[str]) -> str:
    return " or ".join(map(repr, sorted(cells)[:5]))
