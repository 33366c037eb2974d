"""What label files say, by the names of files and classes, and the table of answers made of it."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import NamedTuple

import numpy as np

from wsc_jax.answers import Answers, Review
from wsc_jax.fit.intake import spelling
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.spelling import cell_key, class_key, tidy
from wsc_jax.fit.intake.splits import SPLITS


class Statement(NamedTuple):
    file: str
    classes: tuple[str, ...]  # as they are spelled; none takes the annotator's earlier answer back
    annotator: str = ""
    votes: float = 1.0


@dataclasses.dataclass
class Reading:
    """Each dictionary of files has only those that something is said of."""

    statements: list[Statement] = field(default_factory=list)
    covered: set[str] = field(default_factory=set)  # given a label, or a blank
    checked: set[str] = field(default_factory=set)
    cleared: set[str] = field(default_factory=set)  # checked, but given no label
    splits: dict[str, str] = field(default_factory=dict)
    excluded: dict[str, bool] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)  # "" for none
    hints: dict[str, dict[str, str]] = field(default_factory=dict)  # by what they are, then by file
    classes: tuple[str, ...] = ()  # that may have no label
    apart: set[str] = field(default_factory=set)  # classes such as a and A
    missing: dict[str, int] = field(default_factory=dict)  # cells, and their first rows
    notes: list[str] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    flags: set[tuple[str, str]] = field(default_factory=set)  # whose columns were found
    # What was done on the review page. See `Review`.
    reviewed: set[str] = field(default_factory=set)
    reviewed_earlier: set[str] = field(default_factory=set)
    before: list[Statement] = field(default_factory=list)  # of the reviewed files
    chances: dict[str, float] = field(default_factory=dict)
    figures: str = ""
    chosen: dict[str, bool] = field(default_factory=dict)
    renames: dict[str, str] = field(default_factory=dict)  # the new name of an earlier class

    def class_names(self) -> set[str]:
        return set(self.classes).union(*{statement.classes for statement in self.statements})

    def take_marks(self, later: "Reading") -> None:
        """Adds all that a later sheet says besides its answers and its review."""
        sets = ("covered", "checked", "cleared", "apart", "flags")
        for part in (*sets, "splits", "excluded", "groups", "chosen"):
            getattr(self, part).update(getattr(later, part))
        for hint, cells in later.hints.items():
            self.hints.setdefault(hint, {}).update(cells)
        self.missing = later.missing | self.missing
        self.classes += later.classes
        self.sheets += later.sheets

    def add_splits(self, splits: Iterable[tuple[str, str]]) -> None:
        """An image that is said to be in two splits goes to the one that is trained on least."""
        moved = {}
        for file, split in splits:
            if (known := self.splits.setdefault(file, split)) != split:
                moved[file] = self.splits[file] = max(known, split, key=SPLITS.index)
        if moved:
            self.notes.append(
                f"Images that are given two splits go to the later of train, val and test: "
                f"{len(moved):,}, such as {min(moved)} to {moved[min(moved)]}."
            )


def once_each(statements: Iterable[Statement]) -> list[Statement]:
    """One person's rows about an image are one vote. Nameless rows may be several people's."""
    given: dict[object, Statement] = {}
    for at, statement in enumerate(statements):
        file, classes, annotator, votes = statement
        key = (file, cell_key(annotator), votes) if annotator else at
        if (first := given.setdefault(key, statement)) is not statement:
            given[key] = first._replace(classes=tuple(dict.fromkeys(first.classes + classes)))
    return list(given.values())


def tabulate(
    reading: Reading, files: Sequence[str]
) -> tuple[Answers, dict[str, int], Review | None]:
    """The answers about `files`, how many name each class, and the review. Adds to the notes."""
    rows = {file: row for row, file in enumerate(files)}
    now = once_each(s for s in reading.statements if s.classes and s.file in rows)
    spellings = collections.Counter(name for statement in now for name in statement.classes)
    spellings.update(dict.fromkeys(reading.classes, 0))
    names = spelling.choose_spellings(spellings, reading.apart)
    uses = dict.fromkeys(sorted(set(names.values())), 0)
    for spelled_as, count in spellings.items():
        uses[names[spelled_as]] += count
    ids = {name: position for position, name in enumerate(uses)}
    ids = {class_key(s): ids[name] for s, name in names.items()} | {s: ids[names[s]] for s in names}
    before = once_each(statement for statement in reading.before if statement.file in rows)
    spelled = sorted({s.annotator for s in now + before}, key=lambda name: (name.isascii(), name))
    people = {cell_key(name): tidy(name) for name in spelled}
    annotators = sorted(people.values()) or [""]
    positions = {cell_key(name): at for at, name in enumerate(annotators)}

    def table(statements: list[Statement]) -> Answers:
        sets = {
            classes: {ids.get(name, ids.get(class_key(name), -1)) for name in classes} - {-1}
            for classes in {statement.classes for statement in statements}
        }
        # A review may have removed a class, such as a misspelt one. An answer that named only that
        # was wrong, so it becomes every class but those that its image has now.
        right = {s.file: s.classes for s in now} if not all(sets.values()) else {}
        every = set(range(len(uses)))

        def classes_of(s: Statement) -> set[int]:
            return sets[s.classes] or every - {ids[name] for name in right.get(s.file, ())}

        kept = sorted(filter(classes_of, statements), key=lambda statement: rows[statement.file])
        return Answers.from_sets(
            (len(files), len(uses)),
            [rows[statement.file] for statement in kept],
            map(classes_of, kept),
            [positions[cell_key(statement.annotator)] for statement in kept],
            [statement.votes for statement in kept],
            annotators,
        )

    answers, review = table(now), None
    reading.notes += spelling.describe_merges(names)
    reading.notes += [
        f"The annotators {name!r} and {other!r} are read as two people. Spell one person alike."
        for name, other in list(spelling.find_variants(annotators).items())[:5]
    ]
    if len(several := answers.row[answers.sizes > 1]):
        reading.notes.append(
            f"Answers with several classes are read as 'one of these': {len(several):,}, such as "
            f"{files[several[0]]}'s. Several true classes for one image (multi-label) are not "
            "supported."
        )
    if reading.reviewed or reading.chances or reading.figures:
        review = Review(
            reviewed=np.array([file in reading.reviewed for file in files]),
            before=table(before + [s for s in now if s.file not in reading.reviewed]),
            chance=np.array([reading.chances.get(file, 0.0) for file in files]),
            earlier=np.array([file in reading.reviewed_earlier for file in files]),
            figures=reading.figures,
        )
    return answers, uses, review
