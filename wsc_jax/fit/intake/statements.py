"""What label files say, by the names of files and classes, and the table of answers made of it."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import UserError
from wsc_jax.fit.intake.options import MAX_CLASSES
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.spelling import choose_spellings, class_key, describe_merges, tidy
from wsc_jax.fit.intake.splits import strictest


class Statement(NamedTuple):
    file: str
    classes: tuple[str, ...]  # as they are spelled, and at least one
    annotator: str = ""
    votes: float = 1.0


class Round(NamedTuple):
    """What a person did on the review page."""

    reviewed: set[str]
    before: list[Statement]
    chances: dict[str, float]  # of the images that were drawn for the spot check


@dataclasses.dataclass
class Reading:
    statements: list[Statement] = dataclasses.field(default_factory=list)
    covered: set[str] = dataclasses.field(default_factory=set)  # given a label, or a blank
    splits: dict[str, str] = dataclasses.field(default_factory=dict)  # where one is stated
    checked: set[str] = dataclasses.field(default_factory=set)
    cleared: set[str] = dataclasses.field(default_factory=set)  # checked, but given no label
    excluded: dict[str, bool] = dataclasses.field(default_factory=dict)  # where it is stated
    groups: dict[str, str] = dataclasses.field(default_factory=dict)  # likewise; "" for none
    apart: set[str] = dataclasses.field(default_factory=set)  # classes such as a and A
    missing: dict[str, int] = dataclasses.field(default_factory=dict)  # cells, and first rows
    notes: list[str] = dataclasses.field(default_factory=list)
    round: Round | None = None
    hints: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)  # cells, by file
    sheets: list[Sheet] = dataclasses.field(default_factory=list)
    classes: tuple[str, ...] = ()  # that may have no label
    guessed: str = ""  # the label columns, if neither a header nor a flag says what they are

    def add_splits(self, splits: Iterable[tuple[str, str]]) -> None:
        """An image that is said to be in two splits goes to the one that is trained on least."""
        moved = {}
        for file, split in splits:
            if (known := self.splits.setdefault(file, split)) != split:
                moved[file] = self.splits[file] = strictest((known, split))
        if moved:
            file, split = next(iter(moved.items()))
            self.notes.append(
                f"Images that are given two splits go to the later of train, val and test: "
                f"{len(moved):,}, such as {file} to {split}."
            )

    def add_sheets(self, other: "Reading") -> None:
        self.sheets += other.sheets
        for name, cells in other.hints.items():
            self.hints[name] = self.hints.get(name, {}) | cells

    def extend(self, other: "Reading") -> None:
        """Adds a file about another part of the folder."""
        self.add_sheets(other)
        self.statements += other.statements
        self.covered |= other.covered
        self.groups |= other.groups
        self.round = other.round or self.round
        self.add_splits(other.splits.items())
        self.checked |= other.checked
        self.cleared |= other.cleared
        self.excluded |= other.excluded
        self.apart |= other.apart
        self.missing |= other.missing
        self.notes += [note for note in other.notes if note not in self.notes]


class Tabulated(NamedTuple):
    answers: Answers
    uses: dict[str, int]  # how many statements name each class, in the order of the classes
    notes: list[str]
    review: Review | None


class _Answer(NamedTuple):
    annotator: int
    classes: tuple[int, ...]
    votes: float


def check_class_count(reading: Reading) -> None:
    count = len(set(choose_spellings(_spellings(reading.statements), reading.apart).values()))
    if count > MAX_CLASSES:
        raise UserError(
            f"The labels name {count:,} classes, over the limit of {MAX_CLASSES:,}. "
            "If the wrong column was read, name the right one with --label-column."
        )


def tabulate(reading: Reading, files: Sequence[str]) -> Tabulated:
    """The answers about `files`, in their order. Statements about other files add no class."""
    rows = {file: row for row, file in enumerate(files)}
    statements = [statement for statement in reading.statements if statement.file in rows]
    spellings = _spellings(statements)
    spellings.update(dict.fromkeys(reading.classes, 0))
    names = choose_spellings(spellings, reading.apart)
    uses = dict.fromkeys(sorted(set(names.values())), 0)
    for spelling, count in spellings.items():
        uses[names[spelling]] += count
    ids = {name: position for position, name in enumerate(uses)}
    ids = {spelling: ids[name] for spelling, name in names.items()}
    before = [s for s in reading.round.before if s.file in rows] if reading.round else []
    annotators, positions = _annotators(statements + before)

    def table(of: list[Statement]) -> tuple[Answers, list[str]]:
        """The answers, and the files that one annotator answered more than once."""
        sets = {
            classes: tuple(sorted({ids[name] for name in classes}))
            for classes in {statement.classes for statement in of}
        }
        by_row: list[list[_Answer]] = [[] for _ in files]
        for file, classes, annotator, votes in of:
            by_row[rows[file]].append(_Answer(positions[annotator], sets[classes], votes))
        repeats = []
        unnamed = positions.get("")
        for row, given in enumerate(by_row):
            if len(given) > 1 and len(kept := list(_once_each(given, unnamed))) < len(given):
                repeats.append(files[row])
                by_row[row] = kept
        flat = [answer for given in by_row for answer in given]
        return Answers.from_sets(
            (len(files), len(uses)),
            [row for row, given in enumerate(by_row) for _ in given],
            (answer.classes for answer in flat),
            [answer.annotator for answer in flat],
            [answer.votes for answer in flat],
            annotators,
        ), repeats

    answers, repeats = table(statements)
    notes = describe_merges(names)
    if repeats:
        notes.append(
            f"Images that one annotator answered more than once: {len(repeats):,}, such as "
            f"{repeats[0]}. Such rows are one vote, with their classes as its candidates."
        )
    review = reading.round and Review(
        reviewed=np.array([file in reading.round.reviewed for file in files]),
        before=table(_in_present_classes(before, statements, names, reading.apart))[0],
        chance=np.array([reading.round.chances.get(file, 0.0) for file in files]),
    )
    return Tabulated(answers, uses, notes, review or None)


def _in_present_classes(
    before: list[Statement], now: list[Statement], names: dict[str, str], apart: set[str]
) -> list[Statement]:
    """A review may have removed a class, such as a misspelt one. An answer that named only that
    was wrong, so it becomes every class but those that its image has now."""
    by_key = {class_key(name): name for name in names if name not in apart}
    present = {
        spelling: spelling if spelling in names else by_key.get(class_key(spelling))
        for spelling in _spellings(before)
    }
    given = {statement.file: statement.classes for statement in now}
    statements = []
    for statement in before:
        classes = tuple(filter(None, map(present.get, statement.classes)))
        if not classes:
            right = {names[name] for name in given.get(statement.file, ())}
            classes = tuple(sorted(set(names.values()) - right))
        if classes:
            statements.append(statement._replace(classes=classes))
    return statements


def number_groups(
    reading: Reading, files: Sequence[str]
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Each file's group as a position among the sorted names, or -1; and those names."""
    if not reading.groups:
        return None, ()
    cells = [reading.groups.get(file, "") for file in files]
    spellings = choose_spellings(collections.Counter(filter(None, cells)), reading.apart)
    positions = {name: at for at, name in enumerate(sorted(set(spellings.values())))}
    return np.array([positions[spellings[cell]] if cell else -1 for cell in cells]), (*positions,)


def number_hints(
    hints: Mapping[str, Mapping[str, str]], files: Sequence[str]
) -> tuple[dict[str, np.ndarray], dict[str, tuple[str, ...]]]:
    """Of each hint whose values repeat, each file's value as a position or -1, and digests."""
    numbers, keys = {}, {}
    for name, cells in hints.items():
        values = [cells.get(file, "") for file in files]
        positions = {value: at for at, value in enumerate(dict.fromkeys(filter(None, values)))}
        if 1 < len(positions) < sum(map(bool, values)):
            numbers[name] = np.array([positions.get(value, -1) for value in values])
            encoded = (value.encode(errors="backslashreplace") for value in positions)
            keys[name] = tuple(hashlib.sha256(value).hexdigest()[:16] for value in encoded)
    return numbers, keys


def _spellings(statements: list[Statement]) -> collections.Counter[str]:
    counts: collections.Counter[str] = collections.Counter()
    for classes, count in collections.Counter(s.classes for s in statements).items():
        for name in classes:
            counts[name] += count
    return counts


def _annotators(statements: list[Statement]) -> tuple[list[str], dict[str, int]]:
    """The sorted names, and the position of each spelling among them."""
    keys = {name: class_key(tidy(name)) for name in sorted({s.annotator for s in statements})}
    names = {key: tidy(name) for name, key in keys.items()}
    ordered = sorted(names.values()) or [""]
    position = {name: at for at, name in enumerate(ordered)}
    return ordered, {name: position[names[key]] for name, key in keys.items()}


def _once_each(answers: list[_Answer], unnamed: int | None) -> Iterator[_Answer]:
    """One vote for each annotator. Rows with no name may be by different people, and all count."""
    groups = collections.defaultdict(list)
    for answer in answers:
        groups[answer.annotator].append(answer)
    for annotator, group in groups.items():
        if annotator == unnamed or len(group) == 1:
            yield from group
        elif len({answer.votes for answer in group}) > 1:  # a confidence for each class
            yield from {answer.classes: answer for answer in group}.values()
        else:
            classes = {at for answer in group for at in answer.classes}
            yield group[0]._replace(classes=tuple(sorted(classes)))
