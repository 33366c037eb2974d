"""How well a run's model agrees with labels that it has not seen, and how good those are."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from wsc_jax.answers import Answers
from wsc_jax.errors import UserError
from wsc_jax.estimator.learning import judge_predictions
from wsc_jax.fit import guarantees
from wsc_jax.fit.beliefs import read_beliefs
from wsc_jax.fit.intake import TEST, LabeledFolder
from wsc_jax.fit.leaks import find_leaks
from wsc_jax.fit.model import accept_above, classify_files
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder

DOUBTFUL_FROM = 0.05  # the upper end of the share of wrong labels that is worth a note
CHOSEN = "had been picked to be labeled, and so would be no random sample"
RANDOM_DRAW = "To measure the accuracy, label the images of the review page's tab Random draw."


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """Row `i` of each array is about one labeled image."""

    source: str  # what was scored, in words
    class_names: Sequence[str]
    labels: WeakLabels
    predicted: np.ndarray  # int[N]
    groups: np.ndarray  # int[N]; -1 for an image alone
    is_leaked: np.ndarray  # bool[N]: it shares a group with a training image, and is not scored
    notes: Sequence[str]
    label_errors: Sequence[float] | None = None  # the share, and the two ends of its range
    are_checked: bool = False  # whether a spot check gave that share
    true_accuracy: Sequence[float] | None = None  # likewise, against the true classes
    is_unfamiliar: np.ndarray | None = None  # bool[N], if the model can tell
    acceptance: dict[str, Any] = dataclasses.field(default_factory=dict)  # with --max-error
    missing: Sequence[str] = ()  # files that a sheet names and the folder lacks
    unreadable: Sequence[str] = ()

    @property
    def is_right(self) -> np.ndarray:
        return self.labels.candidates[np.arange(len(self.predicted)), self.predicted]

    @property
    def confusion(self) -> np.ndarray:
        """`[given, predicted]`. A set counts for the predicted class if it holds it, and is
        otherwise shared among its classes."""
        chosen = np.arange(len(self.class_names)) == self.predicted[:, None]
        given = np.where(self.is_right[:, None], chosen, self.labels.candidates)
        given, chosen = (scipy.sparse.csr_array(each[~self.is_leaked]) for each in (given, chosen))
        return (given.multiply(1 / given.sum(axis=1)[:, None]).T @ chosen).toarray()

    def accepting(self, max_error: float, above: float | None, sure: np.ndarray) -> "Evaluation":
        """With the share and the error of the answers whose confidence, `sure`, is enough."""
        is_accepted = sure > (np.inf if above is None else above)
        if self.is_unfamiliar is not None:
            is_accepted &= ~self.is_unfamiliar
        acceptance = {
            "max_error": max_error,
            "accept_above": above,
            "accepted": _mean(is_accepted[~self.is_leaked]),
            "accepted_error": _mean(~self.is_right[is_accepted & ~self.is_leaked]),
        }
        return dataclasses.replace(self, acceptance=acceptance)

    def to_json(self) -> dict[str, Any]:
        confusion, scored = self.confusion, ~self.is_leaked
        totals, accuracy = confusion.sum(axis=1), _mean(self.is_right[scored])
        recall = {
            self.class_names[at]: confusion[at, at] / totals[at]
            for at in np.flatnonzero(totals).tolist()
        }
        errors, truth, groups = self.label_errors, self.true_accuracy, self.groups[scored]
        return {
            "source": self.source,
            "images": int(scored.sum()),
            "accuracy": accuracy,
            "accuracy_interval": None
            if accuracy is None
            else guarantees.interval(accuracy, groups),
            "leaked": int(self.is_leaked.sum()),
            "accuracy_with_leaked": _mean(self.is_right),
            "true_accuracy": truth[0] if truth else None,
            "true_accuracy_interval": list(truth[1:]) if truth else None,
            "balanced_accuracy": _mean(np.array([*recall.values()])),
            "recall": recall,
            **self.acceptance,
            "label_error_rate": errors[0] if errors else None,
            "label_error_rate_interval": (list(errors[1:]) or None) if errors else None,
            "unfamiliar": None if self.is_unfamiliar is None else _mean(self.is_unfamiliar[scored]),
            "missing": list(self.missing),
            "unreadable": list(self.unreadable),
            "notes": [*self.notes, *self._note_on_noise()],
            "classes": list(self.class_names),
            "confusion": confusion.round(3).tolist(),
        }

    def _note_on_noise(self) -> list[str]:
        if not self.label_errors:
            return []
        low, high = min(self.label_errors), max(self.label_errors)
        if self.are_checked and low >= 0.005:
            return [
                f"By the spot check, between {low:.0%} and {high:.0%} of the labels are still "
                "wrong. Even a perfect model would miss those."
            ]
        if self.are_checked or high < DOUBTFUL_FROM:
            return []
        return [
            "A miss may be the model's mistake or a wrong label, and the two can't be told apart "
            "before a spot check. Do the one on the review page to get the true accuracy."
        ]


def evaluate_held_out(
    run: RunFolder, group_column: str = "", max_error: float | None = None
) -> Evaluation:
    """Scores the predictions that `fit` made of each image without its label, or its group's."""
    if run.has("config.json") and not run.has("images.json"):
        raise UserError(f"{run.path} holds no finished `wsc fit`, so give labeled IMAGES to score.")
    listing, stored, beliefs = read_beliefs(run)
    if group_column and group_column != group_column_of(run):
        raise UserError(
            f"{run.path} was fitted without groups by {group_column!r}, so its predictions saw the "
            "rest of each. Run `wsc fit` with that flag and another --workdir, and evaluate that."
        )
    if beliefs.predicted is None:
        raise UserError(f"{run.path} has no model yet. Label some images on its review page.")
    labels = WeakLabels(stored["candidates"], stored["labeled"])
    is_labeled = labels.labeled & ~beliefs.excluded
    is_trained = is_labeled & (beliefs.split != TEST)
    is_chosen = is_trained & (False if beliefs.chosen is None else beliefs.chosen)
    rows, unreadable = np.flatnonzero(is_trained & ~is_chosen), list(listing["unreadable"])
    notes = [beliefs.caution] if beliefs.caution else []
    notes += _not_scored([listing["files"][row] for row in np.flatnonzero(is_chosen)], CHOSEN)
    notes += [RANDOM_DRAW] * (not len(rows))
    if is_trained.sum() < is_labeled.sum():
        notes.append("The test images are left out. Give the image folder to score them.")
    tuning = run.read_json("summary.json").get("fine_tuning", {}) if run.has("summary.json") else {}
    if tuning.get("kept") and not tuning.get("judged"):
        notes.append("These predictions are from before fine-tuning.")
    errors = None
    if len(rows) and (beliefs.checked_rate or not beliefs.caution):
        errors = [float(beliefs.score[rows].mean())]
        if beliefs.error_rate is not None:
            rate, *ends = beliefs.error_rate.tolist()
            errors = [rate if beliefs.checked_rate else errors[0], *ends]
    groups = np.full(len(is_trained), -1) if beliefs.groups is None else beliefs.groups
    unseen = "its group's labels" if (groups >= 0).any() else "its label"
    evaluation = Evaluation(
        f"training images, each predicted without {unseen}",
        stored["class_names"].tolist(),
        labels.take(rows),
        beliefs.predicted[rows],
        groups[rows],
        np.zeros(len(rows), bool),
        [*notes, *_not_scored(unreadable, "could not be read by `wsc fit`")],
        errors,
        are_checked=bool(beliefs.checked_rate),
        true_accuracy=None if beliefs.true_accuracy is None else beliefs.true_accuracy.tolist(),
        unreadable=unreadable,
    )
    if max_error is None:
        return evaluation
    trials = beliefs.trials(labels)
    sure = trials.confidence if len(trials.groups) else np.zeros(len(rows))
    return evaluation.accepting(max_error, guarantees.announced(trials, max_error), sure)


def group_column_of(run: RunFolder) -> str:
    """The `--group-column` that a run was fitted with, if any."""
    words = run.read_json("images.json")["arguments"] if run.has("images.json") else None
    typed = [part for word in words or () for part in word.split("=", word.startswith("--"))]
    named = [word for at, word in enumerate(typed) if at and typed[at - 1] == "--group-column"]
    return named[-1] if named else ""


def evaluate_folder(
    run: RunFolder, model: Any, folder: LabeledFolder, max_error: float | None = None
) -> Evaluation:
    """Scores the folder's labeled images; only its test images, if it has any."""
    above = None if max_error is None else accept_above(model, max_error)
    is_test = folder.split == TEST
    is_test &= folder.answers.labeled[is_test].any()
    kind = "test " if is_test.any() else ""
    is_meant = ~folder.excluded & (is_test | ~is_test.any())
    is_labeled = is_meant & folder.answers.labeled
    is_chosen = is_labeled & (False if folder.chosen is None else folder.chosen)
    rows = np.flatnonzero(is_labeled & ~is_chosen)
    missing, unreadable = list(folder.findings.missing), list(folder.findings.unreadable)
    notes = [
        *_not_scored(missing, "the sheet names, missing from the folder"),
        *_not_scored(unreadable, "cannot be read"),
        *_not_scored([folder.files[row] for row in np.flatnonzero(is_chosen)], CHOSEN),
    ]
    if not len(rows):
        cure = "Give a sheet with --labels, or put each class in a subfolder of its own."
        lack = f"No {kind}image in {folder.root} has a label that can be scored."
        raise UserError(" ".join([lack, *notes, RANDOM_DRAW if is_chosen.any() else cure]))
    blank = [folder.files[row] for row in np.flatnonzero(is_meant & ~is_labeled)]
    notes += _not_scored(blank, "had no label")
    answers, names = _in_the_models_classes(
        folder.answers.take(rows), folder.class_names, model.class_names
    )
    if unknown := names[len(model.class_names) :]:
        notes.append(
            f"The model has no class {', '.join(map(repr, unknown[:5]))}, so those images "
            "count as misses."
        )
    groups, is_leaked, doubts = find_leaks(run, model, folder, rows)
    probabilities = np.zeros((len(rows), len(names)), np.float32)
    is_unfamiliar, paths = np.zeros(len(rows), bool), folder.paths
    for batch in classify_files(model, [paths[row] for row in rows], folder.decoding):
        probabilities[batch.rows, : len(model.class_names)] = batch.probabilities
        is_unfamiliar[batch.rows] = False if batch.unfamiliar is None else batch.unfamiliar

    errors, truth, scored = None, None, np.flatnonzero(~is_leaked)
    if len(scored) and not unknown:
        judged = judge_predictions(
            probabilities[scored], answers.take(scored), folder.checked[rows[scored]]
        ).verdict
        notes += [judged.caution] if judged.caution else []
        errors = None if judged.caution else [judged.error_rate, *judged.interval]
        if folder.review is not None:
            column = [_position(name, names) for name in folder.class_names]
            ours = np.pad(probabilities[scored], [(0, 0), (0, 1)])[:, column]
            truth = guarantees.true_accuracy(ours, folder, rows[scored], groups[scored])
    evaluation = Evaluation(
        f"{kind}images in {folder.root}",
        names,
        answers.plurality(),
        probabilities.argmax(axis=1),
        groups,
        is_leaked,
        [*notes, *doubts],
        errors,
        true_accuracy=truth,
        is_unfamiliar=is_unfamiliar if getattr(model, "reference", None) else None,
        missing=missing,
        unreadable=unreadable,
    )
    if max_error is None:
        return evaluation
    return evaluation.accepting(max_error, above, probabilities.max(axis=1))


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _not_scored(files: Sequence[str], why: str) -> list[str]:
    if not files:
        return []
    some = ", ".join(files[:3]) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")
    noun = "image" if len(files) == 1 else "images"
    return [f"Not scored: {len(files):,} {noun} that {why} ({some})."]


def _position(name: str, names: Sequence[str]) -> int:
    """Of that class, or else of the only one that differs from it in case; -1 if there is none."""
    if name in names:
        return names.index(name)
    alike = [at for at, other in enumerate(names) if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else -1


def _in_the_models_classes(
    answers: Answers, given: Sequence[str], known: Sequence[str]
) -> tuple[Answers, list[str]]:
    """The classes that the model lacks are numbered after its own."""
    names, sets = list(known), answers.candidates
    number = np.zeros(len(given), int)
    for at in np.unique(sets.indices):
        if (position := _position(given[at], known)) < 0:
            position, names = len(names), [*names, given[at]]
        number[at] = position
    if number[sets.indices].min() >= len(known):
        raise UserError(
            f"The labels name none of the model's classes: they have {names[len(known)]!r}, and it "
            f"has {known[0]!r}. Check the run and the labels."
        )
    renumbered = scipy.sparse.csr_array(
        (sets.data, number[sets.indices], sets.indptr), (len(answers), len(names))
    )
    return dataclasses.replace(answers, candidates=renumbered), names
