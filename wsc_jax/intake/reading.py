"""What a label file or a tree of folders says, by the names of files and classes."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from wsc_jax.intake.splits import strictest


class Statement(NamedTuple):
    file: str
    classes: tuple[str, ...]  # as they are spelled, and at least one
    annotator: str = ""
    votes: float = 1.0


@dataclasses.dataclass
class Reading:
    statements: list[Statement] = dataclasses.field(default_factory=list)
    splits: dict[str, str] = dataclasses.field(default_factory=dict)  # where one is stated
    checked: set[str] = dataclasses.field(default_factory=set)
    cleared: set[str] = dataclasses.field(default_factory=set)  # checked, but given no label
    excluded: set[str] = dataclasses.field(default_factory=set)
    apart: set[str] = dataclasses.field(default_factory=set)  # classes such as a and A
    missing: dict[str, int] = dataclasses.field(default_factory=dict)  # cells, and first rows
    notes: list[str] = dataclasses.field(default_factory=list)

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

    def extend(self, other: "Reading") -> None:
        self.statements += other.statements
        self.add_splits(other.splits.items())
        self.checked |= other.checked
        self.cleared |= other.cleared
        self.excluded |= other.excluded
        self.apart |= other.apart
        self.missing |= other.missing
        self.notes += [note for note in other.notes if note not in self.notes]
