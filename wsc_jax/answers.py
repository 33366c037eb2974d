"""Who said what about which row: the one table that label files are read into."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import scipy.sparse

from wsc_jax.labels import WeakLabels


@dataclasses.dataclass(frozen=True)
class Answers:
    """M answers about `num_rows` examples. Memory follows the answers, not rows times classes.

    An answer names one class or several candidates, and never none. A row with no answer is blank.
    """

    num_rows: int
    row: np.ndarray  # int[M]
    candidates: scipy.sparse.csr_array  # bool[M, C]
    annotator: np.ndarray  # int[M], a position in `annotators`
    votes: np.ndarray  # float[M], above 0: how many people gave the answer, or one's confidence
    annotators: tuple[str, ...] = ("",)  # The empty name pools everyone who is not named.

    @classmethod
    def from_sets(
        cls,
        shape: tuple[int, int],
        row: Sequence[int] | np.ndarray,
        sets: Iterable[Iterable[int]],
        annotator: Sequence[int] | np.ndarray | None = None,
        votes: Sequence[float] | np.ndarray | None = None,
        annotators: Sequence[str] = ("",),
    ) -> "Answers":
        """`shape` is the numbers of rows and of classes, and `sets` has each answer's classes."""
        members = [sorted(set(classes)) for classes in sets]
        starts = np.cumsum([0, *map(len, members)])
        named = np.fromiter(itertools.chain.from_iterable(members), np.int64, starts[-1])
        return cls(
            shape[0],
            np.asarray(row, np.int64),
            scipy.sparse.csr_array(
                (np.ones(len(named), bool), named, starts), (len(row), shape[1])
            ),
            np.zeros(len(row), np.int64) if annotator is None else np.asarray(annotator, np.int64),
            np.ones(len(row)) if votes is None else np.asarray(votes, np.float64),
            tuple(annotators),
        )

    def __len__(self) -> int:
        return len(self.row)

    @property
    def num_classes(self) -> int:
        return self.candidates.shape[1]

    @property
    def sizes(self) -> np.ndarray:
        """How many classes each answer names."""
        return np.diff(self.candidates.indptr)

    @property
    def labeled(self) -> np.ndarray:
        """bool[N]: the rows that have an answer."""
        return np.bincount(self.row, minlength=self.num_rows) > 0

    def where(self, keep: np.ndarray) -> "Answers":
        """The answers that `keep`, a bool[M], marks. The rows keep their numbers."""
        kept = np.flatnonzero(keep)
        return dataclasses.replace(
            self,
            row=self.row[kept],
            candidates=self.candidates[kept],
            annotator=self.annotator[kept],
            votes=self.votes[kept],
        )

    def take(self, rows: np.ndarray) -> "Answers":
        """The answers about these rows, which are numbered afresh in that order."""
        position = np.full(self.num_rows, -1)
        position[rows] = np.arange(len(rows))
        kept = self.where(position[self.row] >= 0)
        return dataclasses.replace(kept, num_rows=len(rows), row=position[kept.row])

    def by_row(self, weights: np.ndarray) -> scipy.sparse.csr_array:
        """[N, M]: multiplying by it sums each row's answers with these weights."""
        at = (self.row, np.arange(len(self)))
        return scipy.sparse.csr_array((weights, at), (self.num_rows, len(self)))

    def tally(self) -> scipy.sparse.csr_array:
        """[N, C]: each row's votes, with an answer's votes shared among its candidates."""
        return self.by_row(self.votes / self.sizes) @ self.candidates.astype(np.float64)

    def shares(self) -> scipy.sparse.csr_array:
        """[N, C]: `tally`, with each labeled row summing to 1."""
        totals = np.bincount(self.row, self.votes, self.num_rows)[self.row]
        return dataclasses.replace(self, votes=self.votes / totals).tally()

    def plurality(self) -> WeakLabels:
        """Each row's most voted classes."""
        tally = self.tally().tocoo()
        top = np.zeros(self.num_rows)
        np.maximum.at(top, tally.row, tally.data)
        is_top = np.isclose(tally.data, top[tally.row])
        candidates = np.zeros(tally.shape, bool)
        candidates[tally.row[is_top], tally.col[is_top]] = True
        return WeakLabels.from_candidates(candidates)


@dataclasses.dataclass(frozen=True)
class Review:
    """A person's checks over all rounds, whose answers have taken the earlier ones' place."""

    reviewed: np.ndarray  # bool[N]: the rows that were decided in any round
    before: Answers  # about all rows, each as it stood before its first review
    chance: np.ndarray  # float[N]: of being drawn for the last spot check; 0 for a row that was not
    earlier: np.ndarray | np.bool_ = np.False_  # bool[N]: reviewed before that spot check's round
    figures: str = ""  # what the page made of that spot check, as JSON
