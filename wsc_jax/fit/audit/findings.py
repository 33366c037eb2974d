"""What a run believes about each image's label, and which images to ask a person about."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsc_jax.estimator.spot_check import CheckedRate, Draw, draw
from wsc_jax.fit.intake import format_classes
from wsc_jax.labels import WeakLabels

if TYPE_CHECKING:
    from wsc_jax.estimator.learning import Learnt
    from wsc_jax.fit.audit.checks import Inspection

MIN_SUSPECT = 12  # even the cleanest folder has a most suspect dozen
SPOT_CHECK, MOST_DRAWN = 100, 300  # labels at a time, and in all
MOST_CONFUSION_ENTRIES = 2**22  # of all annotators; past it only their accuracies are kept


class Annotator(NamedTuple):
    name: str
    answers: int
    accuracy: float  # the estimated share of their answers that hold the true class
    confusion: np.ndarray | None = None  # float[true class, answered class]; rows sum to 1


class TwinGroup(NamedTuple):
    """Copies of one picture. What is said of them leaves out those that are excluded."""

    rows: list[int]
    conflicting: bool  # no class is in all of their labels
    crosses_splits: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """The inputs of an audit. Row `i` of every array describes `files[i]`."""

    root: Path | None  # the image folder, if the images are files
    files: Sequence[str]  # the images that were read, relative to `root`
    class_names: Sequence[str]
    labels: WeakLabels  # as given; the most voted classes where annotators differ
    posterior: np.ndarray  # float[N, C]: belief about the true class, given image and label
    score: np.ndarray  # float[N]: probability that no candidate is right; 0 if unlabeled
    history: Sequence[Mapping[str, Any]] = ()  # the records of metrics.jsonl
    unreadable: Mapping[str, str] = dataclasses.field(default_factory=dict)  # file -> cause
    outlier_score: np.ndarray | None = None  # float[N]; higher is stranger
    is_outlier: np.ndarray | None = None  # bool[N]
    duplicate_group: np.ndarray | None = None  # int[N]; -1 for an image with no twin
    split: np.ndarray | Sequence[str] | None = None  # str[N]: train, val or test
    checked: np.ndarray | None = None  # bool[N]: a person has confirmed the label
    excluded: np.ndarray | None = None  # bool[N]: a person has taken the image out
    estimated_error_rate: float | None = None
    error_rate_interval: tuple[float, float] | None = None
    annotators: Sequence[Annotator] = ()
    identity: str = ""  # a digest of the images, labels and run; empty for a format 1 folder
    caution: str = ""  # why the labels could not be judged; it takes the error rate's place
    looks_like: np.ndarray | None = None  # int[N]: the likeliest class, without the label
    is_disputed: np.ndarray | None = None  # bool[N]; None if `looks_like` alone shall decide
    digests: Sequence[str] | None = None  # the start of each file's SHA-256, as it was audited
    pixels: np.ndarray | None = None  # uint8[N, H, W, 3], if the images are not files
    groups: np.ndarray | None = None  # int[N]: images of one subject share a number; -1 for none
    group_names: Sequence[str] = ()
    # The words after `wsc fit`, without --workdir; empty if unknown, and None if there was no fit.
    fit_arguments: Sequence[str] | None = ()
    checked_rate: CheckedRate | None = None  # by the spot check of the review before this fit

    @classmethod
    def of(cls, learnt: "Learnt", inspection: "Inspection | None", **facts: Any) -> "Findings":
        """What the estimator and the checks found. `facts` are the fields that neither knows.

        They include `labels` if some were kept from the estimator, as those of excluded rows are.
        """
        verdict, answers = learnt.verdict, learnt.given.answers
        count = len(answers.annotators)
        has_room = count * answers.num_classes**2 <= MOST_CONFUSION_ENTRIES
        given = np.bincount(answers.annotator, minlength=count).tolist()
        annotators = [
            Annotator(
                name,
                given[at],
                float(verdict.accuracy[at]),
                learnt.given.annotators.of(at) if has_room else None,
            )
            for at, name in enumerate(answers.annotators)
            if name
        ]
        found = {
            "labels": answers.plurality(),
            "posterior": verdict.posterior,
            "score": verdict.scores,
            "looks_like": None if verdict.caution else learnt.held_out.argmax(axis=1),
            "is_disputed": verdict.disputed,
            "estimated_error_rate": verdict.error_rate,
            "error_rate_interval": verdict.interval,
            "checked_rate": learnt.checked,
            "caution": verdict.caution,
            "annotators": annotators,
        }
        return cls(**{**found, **(inspection._asdict() if inspection else {}), **facts})

    def __post_init__(self) -> None:
        rows, classes = len(self.files), len(self.class_names)
        by_row = ["score", "outlier_score", "is_outlier", "duplicate_group", "checked", "excluded"]
        by_row += ("split", "looks_like", "is_disputed", "groups")
        for name, array, shape in [
            ("labels.candidates", self.labels.candidates, (rows, classes)),
            ("labels.labeled", self.labels.labeled, (rows,)),
            ("posterior", self.posterior, (rows, classes)),
            *((name, getattr(self, name), (rows,)) for name in by_row),
        ]:
            if array is None:
                continue
            if np.shape(array) != shape:
                raise ValueError(f"{name} has shape {np.shape(array)}, but must have {shape}.")
            if name != "split" and not np.isfinite(array).all():
                raise ValueError(f"{name} holds values that are not finite.")

    def path(self, row: int) -> Path:
        return Path(self.root or "", self.files[row])

    def mask(self, marks: np.ndarray | None) -> np.ndarray:
        """One of the optional `bool[N]` fields, all false if it was not given."""
        return np.zeros(len(self.files), bool) if marks is None else np.asarray(marks, bool)

    @functools.cached_property
    def settled(self) -> np.ndarray:
        """Whether a person has dealt with a row, so that it is not asked about again."""
        return self.mask(self.checked) | self.mask(self.excluded)

    @functools.cached_property
    def suggested(self) -> np.ndarray:
        return self.posterior.argmax(axis=1)

    @functools.cached_property
    def confidence(self) -> np.ndarray:
        """The belief in the suggested class."""
        return self.posterior.max(axis=1)

    @functools.cached_property
    def ambiguous(self) -> np.ndarray:
        """Whether a row is labeled with several classes."""
        return self.labels.labeled & (self.labels.candidates.sum(axis=1) > 1)

    @functools.cached_property
    def overruled(self) -> np.ndarray:
        """Whether another class is likelier than a row's label, though that counts for itself."""
        return ~self._holds(self.suggested)

    @functools.cached_property
    def disputed(self) -> np.ndarray:
        """Whether a model that never saw a row's label prefers another class. None is settled."""
        disputed = self.is_disputed
        if disputed is None:
            disputed = self.overruled if self.looks_like is None else ~self._holds(self.looks_like)
        return disputed & ~self.settled

    @functools.cached_property
    def probably_wrong(self) -> np.ndarray:
        """The surest of the flagged rows."""
        return (self.overruled | (self.score >= 0.5)) & ~self.settled

    @functools.cached_property
    def flagged(self) -> np.ndarray:
        """Whether a row's label is on the list to review."""
        return self.disputed | self.probably_wrong

    @functools.cached_property
    def offered(self) -> np.ndarray:
        """The class that the page offers: the suggested one, or the rival of a disputed label."""
        offered = self.suggested.copy()
        rows = np.flatnonzero(self.disputed & ~self.overruled)
        offered[rows] = np.where(self.labels.candidates[rows], -1, self.posterior[rows]).argmax(1)
        if self.looks_like is not None:
            rows = rows[~self._holds(self.looks_like)[rows]]
            offered[rows] = self.looks_like[rows]
        return offered

    def _holds(self, classes: np.ndarray) -> np.ndarray:
        return self.labels.candidates[np.arange(len(self.files)), classes]

    @functools.cached_property
    def counted(self) -> np.ndarray:
        """Whether a row's label is among those that the error rate is about."""
        return self.labels.labeled & ~self.mask(self.excluded)

    @functools.cached_property
    def outlying(self) -> np.ndarray:
        """Whether a row is an outlier that is not settled."""
        return self.mask(self.is_outlier) & ~self.settled

    @functools.cached_property
    def twin_groups(self) -> dict[int, TwinGroup]:
        """The groups that still have two images, by their number in `duplicate_group`."""
        if self.duplicate_group is None:
            return {}
        return {
            number: TwinGroup(
                rows,
                conflicting=not self.labels.candidates[rows].all(axis=0).any(),
                crosses_splits=self._cross_splits(rows),
            )
            for number, rows in self._members(self.duplicate_group).items()
            if len(rows) > 1
        }

    @functools.cached_property
    def ranking(self) -> np.ndarray:
        """Every row, most suspect first and settled last. Among equals, least confident first."""
        return np.lexsort((self.confidence, -self.score, self.settled))

    @property
    def has_rate(self) -> bool:
        """Whether the model, or else a person's spot check, can tell the share of wrong labels."""
        return bool(self.counted.any() and (self.checked_rate or not self.caution))

    @property
    def error_rate(self) -> float:
        """The expected share of the given labels that are wrong."""
        if self.estimated_error_rate is not None:
            return float(self.estimated_error_rate)
        scores = self.score[self.counted]
        return float(scores.mean(dtype=np.float64)) if len(scores) else 0.0

    @functools.cached_property
    def offers_by_label(self) -> np.ndarray:
        """Counts of images, `int[given class, offered class]`. A set counts for each class."""
        rows, given = np.nonzero(self.labels.candidates & self.counted[:, None])
        counts = np.zeros((len(self.class_names),) * 2, int)
        np.add.at(counts, (given, self.offered[rows]), 1)
        return counts

    @functools.cached_property
    def groups_across_splits(self) -> dict[str, list[int]]:
        """The rows of each group that lies in several splits, without those that are excluded."""
        if self.groups is None:
            return {}
        members = self._members(self.groups).items()
        return {self.group_names[at]: rows for at, rows in members if self._cross_splits(rows)}

    def _members(self, numbers: np.ndarray) -> dict[int, list[int]]:
        members: dict[int, list[int]] = {}
        for row in np.flatnonzero((numbers >= 0) & ~self.mask(self.excluded)).tolist():
            members.setdefault(int(numbers[row]), []).append(row)
        return dict(sorted(members.items()))

    def _cross_splits(self, rows: list[int]) -> bool:
        return self.split is not None and len({self.split[row] for row in rows}) > 1

    @functools.cached_property
    def given_cells(self) -> np.ndarray:
        """Each row's label as the text of a sheet's cell."""
        packed = np.packbits(np.column_stack([self.labels.labeled, self.labels.candidates]), axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, first, number = np.unique(keys, return_index=True, return_inverse=True)
        return np.array([format_classes(self.given(row)) for row in first], object)[number]

    def given(self, row: int) -> list[str]:
        """The classes in a row's label; none if it is blank."""
        if not self.labels.labeled[row]:
            return []
        return [self.class_names[int(c)] for c in np.flatnonzero(self.labels.candidates[row])]

    def reason(self, row: int) -> str:
        """Why a row got its suggestion, and what else was found about it, in a few words."""
        if self.excluded is not None and self.excluded[row]:
            return "excluded"
        is_checked = self.checked is not None and self.checked[row]
        parts = ["checked by a person" if is_checked else self._about_label(row)]
        if self.outlying[row]:
            parts.append("outlier")
        number = -1 if self.duplicate_group is None else self.duplicate_group[row]
        if group := self.twin_groups.get(number):
            parts.append(f"one of {len(group.rows)} twins")
            parts += ["their labels conflict"] * group.conflicting
            parts += ["they cross splits"] * group.crosses_splits
        return "; ".join(parts)

    def _about_label(self, row: int) -> str:
        best = f"{self.class_names[self.suggested[row]]} ({percent(self.confidence[row])})"
        if not self.labels.labeled[row]:
            return f"no label; looks like {best}"
        which = "none of the given classes fits" if self.ambiguous[row] else "label disputed"
        if self.overruled[row]:
            return f"{which}; looks like {best}; probably wrong"
        if self.disputed[row]:
            surely = "; probably wrong" if self.probably_wrong[row] else ""
            return f"{which}; looks like {self.class_names[self.offered[row]]}{surely}"
        if self.flagged[row]:
            return f"label doubtful, but no other class fits better than {best}"
        if self.ambiguous[row]:
            return f"several classes given; most likely {best}"
        return "label agrees with the image"

    @functools.cached_property
    def draw(self) -> Draw:
        """The order of the spot check. It is the same whenever one run is audited."""
        seed = int.from_bytes(hashlib.sha256(self.identity.encode()).digest()[:4])
        return draw(self.score, self.labels.labeled & ~self.settled, seed)

    @functools.cached_property
    def sections(self) -> dict[str, list[int]]:
        """The rows to ask about, by kind of finding. An outlier or a twin may be suspect too."""
        labeled, ranking, is_open = self.labels.labeled, self.ranking, ~self.settled
        suspect = self.flagged.copy()
        runners_up = ranking[(labeled & is_open & ~self.ambiguous & ~suspect)[ranking]]
        suspect[runners_up[: max(MIN_SUSPECT - suspect.sum(), 0)]] = True
        least_confident = np.argsort(self.confidence, kind="stable")
        strangest = ranking
        if self.outlier_score is not None:
            strangest = np.argsort(-self.outlier_score, kind="stable")

        def ordered(members: np.ndarray, order: np.ndarray) -> list[int]:
            return order[members[order]].tolist()

        found = {
            "spot": self.draw.rows[:MOST_DRAWN].tolist(),
            "suspect": ordered(self.flagged, ranking) + ordered(suspect & ~self.flagged, ranking),
            "outliers": ordered(self.outlying, strangest),
            "twins": self._twins_to_ask_about(),
            "ambiguous": ordered(self.ambiguous & is_open & ~suspect, least_confident),
            "blank": ordered(~labeled & is_open, least_confident),
        }
        return {name: rows for name, rows in found.items() if rows}

    def _twins_to_ask_about(self) -> list[int]:
        """Whole groups, those that do harm first. Each starts with the copy most worth keeping."""

        def expendability(row: int) -> tuple[bool, bool, bool, bool, float]:
            in_training = self.split is None or self.split[row] == "train"
            unlabeled = not self.labels.labeled[row]
            return unlabeled, not self.settled[row], self.flagged[row], in_training, self.score[row]

        groups = [g for g in self.twin_groups.values() if not self.settled[g.rows].all()]
        groups.sort(key=lambda group: (not group.conflicting, not group.crosses_splits))
        return [row for group in groups for row in sorted(group.rows, key=expendability)]


def percent(probability: float) -> str:
    """A whole percentage that never rounds an estimate up to certainty or down to nothing."""
    if probability >= 0.995:
        return ">99%"
    return "<1%" if probability <= 0.005 else f"{probability:.0%}"
