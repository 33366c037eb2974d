"""The one form that every kind of weak supervision takes."""

import enum
from typing import NamedTuple

import numpy as np


class LabelKind(enum.StrEnum):
    """What may be assumed of the labeled rows. Any kind may come with unlabeled rows."""

    EXACT = "exact"  # one candidate, and it is right
    NOISY = "noisy"  # one candidate, which may be wrong
    PARTIAL = "partial"  # several candidates, one of them right
    NOISY_PARTIAL = "noisy_partial"  # several candidates, perhaps none right

    @property
    def may_be_wrong(self) -> bool:
        return self in (LabelKind.NOISY, LabelKind.NOISY_PARTIAL)

    @property
    def is_ambiguous(self) -> bool:
        return self in (LabelKind.PARTIAL, LabelKind.NOISY_PARTIAL)


class WeakLabels(NamedTuple):
    """Candidate sets, `bool[N, C]`, and which rows have one, `bool[N]`.

    An unlabeled row holds every class. So can a labeled one, which is why the bit is needed.
    """

    candidates: np.ndarray
    labeled: np.ndarray

    @classmethod
    def from_classes(cls, classes: np.ndarray, num_classes: int) -> "WeakLabels":
        """One candidate a row; a negative class marks an unlabeled row."""
        return cls.from_candidates(np.asarray(classes)[:, None] == np.arange(num_classes))

    @classmethod
    def from_candidates(cls, candidates: np.ndarray) -> "WeakLabels":
        """Candidate sets in which an empty row is unlabeled."""
        candidates = np.asarray(candidates, bool)
        labeled = np.asarray(candidates.any(axis=1))
        return cls(candidates | ~labeled[:, None], labeled)

    def take(self, rows: np.ndarray) -> "WeakLabels":
        return WeakLabels(self.candidates[rows], self.labeled[rows])

    def agreement(self, predicted: np.ndarray) -> float:
        """The share of labeled rows whose predicted class is a candidate."""
        return float(self.candidates[np.arange(len(predicted)), predicted][self.labeled].mean())

    def class_shares(self) -> np.ndarray:
        """Each class's share of the labels, a candidate set counting as one label split evenly."""
        sets = self.candidates[self.labeled]
        counts = (sets / sets.sum(axis=1, keepdims=True)).sum(axis=0)
        return counts / max(len(sets), 1)
