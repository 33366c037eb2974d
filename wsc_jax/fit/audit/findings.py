"""What a run believes about each image's label, and which images to ask a person about."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsc_jax.estimator.spot_check import CheckedRate, Draw, draw
from wsc_jax.fit.intake import format_classes
from wsc_jax.images.decoding import Decoding, describe
from wsc_jax.images.sources import Source, UnreadableImage, content_of, source_at, split_box
from wsc_jax.labels import WeakLabels

if TYPE_CHECKING:
    from wsc_jax.estimator.learning import Judged

MIN_SUSPECT = 12  # even the cleanest folder has a most suspect dozen
SPOT_CHECK, MOST_DRAWN = 100, 300  # labels at a time, and in all
MOST_CONFUSION_ENTRIES = 2**22  # of all annotators; past it only their accuracies are kept
ASKED, NEIGHBOURS = 50, 8  # images to label next, and the blank ones that are shown beside each
RANDOM_DRAW = 50  # blank images, whose labels tell the accuracy
MOST_CHOSEN = 0.1  # of the labels
ENOUGH_ANSWERS = 30  # of a spot check, to go by its calibration
SHOWN_OF_A_GROUP, SHOWN_LOOK_ALIKES = 24, 1000  # images; groups in conflict are shown past the last
NEXT_SUSPECTS, FEW_FOUND = 100, 0.05  # A review is done once so few of those would be wrong.


class Annotator(NamedTuple):
    name: str
    answers: int
    accuracy: float  # the estimated share of their answers that hold the true class
    confusion: np.ndarray | None = None  # float[true class, answered class]; rows sum to 1


class Group(NamedTuple):
    """Twins or look-alikes. What is said of them leaves out those that are excluded."""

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
    posterior: np.ndarray  # float[N, C]: the true class, given image and label; 0 with no model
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
    identity: str = ""  # a digest of the images, labels and run; empty if none was stored
    caution: str = ""  # why the labels could not be judged; it takes the error rate's place
    looks_like: np.ndarray | None = None  # int[N]: the likeliest class, without the label
    is_disputed: np.ndarray | None = None  # bool[N]; None if `looks_like` alone shall decide
    digests: Sequence[str] | None = None  # the start of each file's SHA-256, as it was audited
    pixels: np.ndarray | None = None  # uint8[N, H, W, 3], if the images are not files
    decoding: Decoding = dataclasses.field(default_factory=Decoding)
    groups: np.ndarray | None = None  # int[N]: shared by rows that are held out together, or -1
    group_note: str = ""  # how those groups were found, in full sentences
    named_groups: np.ndarray | None = None  # int[N]: of --group-column, in `group_names`, or -1
    group_names: Sequence[str] = ()
    ask: np.ndarray | None = None  # int[N]: 1, 2, 3 for the images to label next, and 0 for others
    ask_neighbours: np.ndarray | None = None  # int[asked, K]: each one's nearest blank rows, or -1
    chosen: np.ndarray | None = None  # bool[N]: picked to be labeled, and so no random sample
    # The words after `wsc fit`, without --workdir; empty if unknown, and None if there was no fit.
    fit_arguments: Sequence[str] | None = ()
    workdir: str = ""  # the run folder, after which the next round's is named
    checked_rate: CheckedRate | None = None  # by the spot checks of the reviews before this fit

    @classmethod
    def without_model(cls, labels: WeakLabels, **facts: Any) -> "Findings":
        """Of images with no label, or too few to learn from. There may be no class either."""
        nothing = np.zeros(labels.candidates.shape, np.float32)
        caution = "There is no model yet, since that needs labels of two classes."
        return cls(
            labels=labels, posterior=nothing, score=nothing.sum(axis=1), caution=caution, **facts
        )

    @classmethod
    def of(cls, learnt: "Judged", **facts: Any) -> "Findings":
        """What the estimator found. `facts` are the fields that it does not know.

        They include `labels` if some were kept from the estimator, as those of excluded rows are.
        """
        verdict, answers = learnt.verdict, learnt.given.answers
        count = len(answers.annotators)
        has_room = count * answers.num_classes**2 <= MOST_CONFUSION_ENTRIES
        given = verdict.answered.tolist()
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
        return cls(**{**found, **facts})

    def __post_init__(self) -> None:
        rows, classes = len(self.files), len(self.class_names)
        by_row = ["score", "outlier_score", "is_outlier", "duplicate_group", "checked", "excluded"]
        by_row += ("split", "looks_like", "is_disputed", "groups", "named_groups", "ask", "chosen")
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

    def path(self, row: int) -> Source:
        return source_at(self.root or "", self.files[row])

    def mask(self, marks: np.ndarray | None) -> np.ndarray:
        """One of the optional `bool[N]` fields, all false if it was not given."""
        return np.zeros(len(self.files), bool) if marks is None else np.asarray(marks, bool)

    @functools.cached_property
    def settled(self) -> np.ndarray:
        """Whether a person has dealt with a row, so that it is not asked about again."""
        return self.mask(self.checked) | self.mask(self.excluded)

    @functools.cached_property
    def has_model(self) -> bool:
        return bool(self.posterior.any())

    @functools.cached_property
    def suggested(self) -> np.ndarray:
        """The likeliest class; -1 if there is no model."""
        return self.posterior.argmax(axis=1) if self.has_model else np.full(len(self.files), -1)

    @functools.cached_property
    def confidence(self) -> np.ndarray:
        """The belief in the suggested class."""
        return self.posterior.max(axis=1, initial=0)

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
        """Whether a label is more likely wrong than right, and another class is suggested."""
        return self.overruled & (self.score >= 0.5) & ~self.settled

    @functools.cached_property
    def flagged(self) -> np.ndarray:
        """Whether a row's label is on the list to review."""
        return self.disputed | ((self.overruled | (self.score >= 0.5)) & ~self.settled)

    @functools.cached_property
    def offered(self) -> np.ndarray:
        """The class that the page offers: the suggested one, or the rival of a disputed label."""
        offered = self.suggested.copy()
        rows = np.flatnonzero(self.disputed & ~self.overruled)
        if not len(rows):
            return offered
        offered[rows] = np.where(self.labels.candidates[rows], -1, self.posterior[rows]).argmax(1)
        if self.looks_like is not None:
            rows = rows[~self._holds(self.looks_like)[rows]]
            offered[rows] = self.looks_like[rows]
        return offered

    def _holds(self, classes: np.ndarray) -> np.ndarray:
        if not self.has_model:
            return np.ones(len(self.files), bool)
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
    def twin_groups(self) -> dict[int, Group]:
        """Copies of one picture, by their number in `duplicate_group`."""
        return self._grouped(self.duplicate_group)

    @functools.cached_property
    def look_alikes(self) -> dict[int, Group]:
        """The images that are held out together, by their number in `groups`, unless all are twins.

        Their labels conflict only where groups tend to have one class, as a site's images do not.
        """
        twins = {tuple(group.rows) for group in self.twin_groups.values()}
        groups = {n: g for n, g in self._grouped(self.groups).items() if tuple(g.rows) not in twins}
        if not self.has_boxes and self._share_a_class(groups.values()):
            return groups
        return {number: group._replace(conflicting=False) for number, group in groups.items()}

    @functools.cached_property
    def has_boxes(self) -> bool:
        return any(split_box(file)[1] for file in self.files)

    def _grouped(self, numbers: np.ndarray | None) -> dict[int, Group]:
        """The groups that still have two images."""
        if numbers is None:
            return {}
        members: dict[int, list[int]] = {}
        for row in np.flatnonzero((numbers >= 0) & ~self.mask(self.excluded)).tolist():
            members.setdefault(int(numbers[row]), []).append(row)

        def group(rows: list[int]) -> Group:
            sets = self.labels.candidates[rows][self.labels.labeled[rows]]
            crosses = self.split is not None and len({self.split[row] for row in rows}) > 1
            return Group(rows, len(sets) > 1 and not sets.all(axis=0).any(), crosses)

        return {number: group(rows) for number, rows in sorted(members.items()) if len(rows) > 1}

    def _share_a_class(self, groups: Iterable[Group]) -> bool:
        """Whether two labels of one group agree more than halfway from chance to always."""
        sets, single = self.labels.candidates, self.counted & ~self.ambiguous

        def agreement(counts: np.ndarray) -> float:
            return float(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))

        chance = min(agreement(sets.sum(axis=0, where=single[:, None])), 0.99)
        tallies = (sets[group.rows][single[group.rows]].sum(axis=0) for group in groups)
        kappas = [max(agreement(t) - chance, 0) / (1 - chance) for t in tallies if t.sum() > 1]
        return bool(np.mean([1, 1, *kappas]) > 0.5)  # One group in conflict is no pattern.

    @functools.cached_property
    def ranking(self) -> np.ndarray:
        """Every row, most suspect first and settled last. Among equals, least confident first."""
        return np.lexsort((self.confidence, -self.score, self.settled))

    @property
    def has_rate(self) -> bool:
        """Whether the model, or else a person's spot check, can tell the share of wrong labels."""
        return bool(self.counted.any() and (self.checked_rate or not self.no_rate_because))

    @property
    def are_chosen(self) -> bool:
        """Whether so many labels were chosen that they do not stand for the images."""
        return bool(self.mask(self.chosen).sum() > MOST_CHOSEN * self.counted.sum())

    @property
    def no_rate_because(self) -> str:
        """Why the model gives no range for the share of wrong labels; empty if it gives one."""
        if self.has_model and self.are_chosen:
            return "The labeled images were chosen, and are no random sample."
        return self.caution

    @functools.cached_property
    def outlook(self) -> tuple[int, float, bool] | None:
        """After a spot check: how many suspects come next, the errors among them, and whether
        those are so few that the review is done. The page repeats this as the review goes on."""
        checked = self.checked_rate
        if not checked or (checked.answered < ENOUGH_ANSWERS and checked.unchecked):
            return None
        scores = self.score[self.ranking[(self.counted & ~self.settled)[self.ranking]]]
        scores = scores[:NEXT_SUSPECTS]
        finds = min(float(scores.sum()), checked.remaining[0])
        return len(scores), finds, finds <= FEW_FOUND * len(scores) and (scores < 0.5).all().item()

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
        groups = self._grouped(self.groups).items()
        return {self.group_name(n, g.rows): g.rows for n, g in groups if g.crosses_splits}

    def group_name(self, number: int, rows: list[int]) -> str:
        """What --group-column calls these rows, or else their group's number."""
        named = () if self.named_groups is None else np.unique(self.named_groups[rows])
        return ", ".join(self.group_names[at] for at in named if at >= 0) or str(number)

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
        alike = None if self.groups is None else self.look_alikes.get(self.groups[row])
        if alike and alike.conflicting:
            parts.append(f"one of {len(alike.rows)} look-alikes whose labels conflict")
        return "; ".join(parts)

    def _about_label(self, row: int) -> str:
        if not self.has_model:
            return "label taken as given" if self.labels.labeled[row] else "no label"
        best = f"{self.class_names[self.suggested[row]]} ({percent(self.confidence[row])})"
        if not self.labels.labeled[row]:
            return f"no label; looks like {best}"
        which = "none of the given classes fits" if self.ambiguous[row] else "label disputed"
        if self.overruled[row]:
            surely = "; probably wrong" if self.probably_wrong[row] else ""
            return f"{which}; looks like {best}{surely}"
        if self.disputed[row]:
            return f"{which}; looks like {self.class_names[self.offered[row]]}"
        if self.flagged[row]:
            return f"label doubtful, but no other class fits better than {best}"
        if self.ambiguous[row]:
            return f"several classes given; most likely {best}"
        return "label agrees with the image"

    @functools.cached_property
    def draw(self) -> Draw:
        """The order of the spot check. It is the same whenever one run is audited."""
        return draw(self.score, self.labels.labeled & ~self.settled, self._seed)

    @property
    def _seed(self) -> int:
        return int.from_bytes(hashlib.sha256(self.identity.encode()).digest()[:4])

    @functools.cached_property
    def asked(self) -> dict[int, list[int]]:
        """The rows to label next, in order, each with its nearest blank neighbours."""
        if self.ask is None:
            return {}
        rows = np.argsort(self.ask, kind="stable")[np.count_nonzero(self.ask == 0) :].tolist()
        near = [[]] * len(rows) if self.ask_neighbours is None else self.ask_neighbours.tolist()
        return {row: [at for at in each if at >= 0] for row, each in zip(rows, near, strict=True)}

    @functools.cached_property
    def sections(self) -> dict[str, list[int]]:
        """The rows to ask about, by kind of finding. An outlier or a twin may be suspect too."""
        labeled, ranking, is_open = self.labels.labeled, self.ranking, ~self.settled
        suspect = self.flagged.copy()
        runners_up = ranking[(labeled & is_open & ~self.ambiguous & ~suspect)[ranking]]
        suspect[runners_up[: max(MIN_SUSPECT * self.has_model - suspect.sum(), 0)]] = True
        blank = ~labeled & is_open
        at_random = np.random.default_rng(self._seed).permutation(np.flatnonzero(blank))
        least_confident = np.argsort(self.confidence, kind="stable")
        strangest = ranking
        if self.outlier_score is not None:
            strangest = np.argsort(-self.outlier_score, kind="stable")

        def ordered(members: np.ndarray, order: np.ndarray) -> list[int]:
            return order[members[order]].tolist()

        found = {
            "ask": list(self.asked),
            "random": at_random[: RANDOM_DRAW if self.asked else 0].tolist(),
            "spot": self.draw.rows[:MOST_DRAWN].tolist(),
            "suspect": ordered(self.flagged, ranking) + ordered(suspect & ~self.flagged, ranking),
            "outliers": ordered(self.outlying, strangest),
            "twins": self._twins_to_ask_about(),
            "alike": self._look_alikes_to_show(),
            "ambiguous": ordered(self.ambiguous & is_open & ~suspect, least_confident),
            "blank": ordered(blank & self.has_model, least_confident),
        }
        return {name: rows for name, rows in found.items() if rows}

    def best_first(self, twins: Group) -> list[int]:
        """Copies of one picture, from the one most worth keeping.

        That has a label that is checked or not in doubt. Then it is the one that a test needs, and
        then the best picture.
        """

        def expendability(row: int) -> tuple[Any, ...]:
            return (
                not self.labels.labeled[row],
                not self.settled[row],
                twins.conflicting and self.flagged[row],
                self.split is None or self.split[row] == "train",
                self._wear(row),
                self.score[row],
            )

        return sorted(twins.rows, key=expendability)

    def _wear(self, row: int) -> tuple[bool, int, int]:
        """Least for the copy that is in colour, has most pixels, and was compressed least."""
        if box := split_box(self.files[row])[1]:
            return False, -box.height * box.width, 0
        if self.root is None:
            return False, 0, 0
        try:
            height, width, is_grey = describe(self.path(row), self.decoding)
            return is_grey, -height * width, -len(content_of(self.path(row)))
        except UnreadableImage:
            return True, 0, 0

    def _twins_to_ask_about(self) -> list[int]:
        groups = [g for g in self.twin_groups.values() if not self.settled[g.rows].all()]
        return [row for group in _harmful_first(groups) for row in self.best_first(group)]

    def _look_alikes_to_show(self) -> list[int]:
        """Of a large group, the most suspect images. The boxes of a photo need not look alike."""
        shown: list[int] = []
        for group in () if self.has_boxes else _harmful_first(self.look_alikes.values()):
            if group.conflicting or len(shown) < SHOWN_LOOK_ALIKES:
                shown += sorted(group.rows, key=lambda row: -self.score[row])[:SHOWN_OF_A_GROUP]
        return shown


def _harmful_first(groups: Iterable[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (not group.conflicting, not group.crosses_splits))


def percent(probability: float) -> str:
    """A whole percentage that never rounds an estimate up to certainty or down to nothing."""
    if probability >= 0.995:
        return ">99%"
    return "<1%" if probability <= 0.005 else f"{probability:.0%}"
