"""How well a run's model agrees with labels that it has not seen, and how good those are."""

import dataclasses
import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from wsc_jax.answers import Answers
from wsc_jax.errors import UserError
from wsc_jax.estimator.learning import judge_by
from wsc_jax.fit.auditing import read_beliefs
from wsc_jax.fit.intake import TEST, LabeledFolder
from wsc_jax.fit.model import classify_files, open_model
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder

NOISY_FROM = 0.02  # the estimated share of wrong labels that is worth a note
DOUBTFUL_FROM = 0.05  # and the upper end of its range that is
MOST_CLASSES, LONGEST_NAME = 30, 24  # in the confusion picture


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    source: str  # what was scored, in words
    class_names: Sequence[str]
    labels: WeakLabels  # of the scored images, none of them blank
    predicted: np.ndarray  # int[N]
    label_error_rate: float | None
    label_error_range: tuple[float, float] | None
    notes: Sequence[str]
    unfamiliar: float | None = None  # the share of the scored images, if the model can tell
    missing: Sequence[str] = ()  # files that a sheet names and the folder lacks
    unreadable: Sequence[str] = ()

    @property
    def confusion(self) -> np.ndarray:
        """`[given, predicted]`. A set counts for the predicted class if it holds it, and is
        otherwise shared among its classes."""
        sets, classes = self.labels.candidates, len(self.class_names)
        chosen = np.arange(classes) == self.predicted[:, None]
        given = scipy.sparse.csr_array(np.where((sets & chosen).any(axis=1)[:, None], chosen, sets))
        shares = given.multiply(1 / given.sum(axis=1)[:, None])
        return (shares.T @ scipy.sparse.csr_array(chosen)).toarray()

    def to_json(self) -> dict[str, Any]:
        confusion = self.confusion
        totals = confusion.sum(axis=1)
        recall = {
            self.class_names[at]: confusion[at, at] / totals[at]
            for at in np.flatnonzero(totals).tolist()
        }
        return {
            "source": self.source,
            "images": len(self.predicted),
            "accuracy": self.labels.agreement(self.predicted),
            "balanced_accuracy": float(np.mean(list(recall.values()))),
            "recall": recall,
            "label_error_rate": self.label_error_rate,
            "label_error_rate_interval": self.label_error_range,
            "unfamiliar": self.unfamiliar,
            "missing": list(self.missing),
            "unreadable": list(self.unreadable),
            "notes": [*self.notes, *self._note_on_noise()],
            "classes": list(self.class_names),
            "confusion": confusion.round(3).tolist(),
        }

    def _note_on_noise(self) -> list[str]:
        rate, ends = self.label_error_rate, self.label_error_range
        if rate is None:
            return []
        low, high = ends or (rate, rate)
        # Where the range reaches down to nothing, the misses may all be the model's own.
        if rate >= NOISY_FROM and low >= NOISY_FROM / 4:
            share = f"between {low:.0%} and {high:.0%}" if ends else f"about {rate:.0%}"
            return [
                f"The labels are noisy themselves: {share} look wrong. Even a perfect model would "
                "miss that many."
            ]
        if high >= DOUBTFUL_FROM:
            return [f"A miss may be a wrong label, as up to {high:.0%} of the labels may be."]
        return []


def evaluate_held_out(run: RunFolder, group_column: str = "") -> Evaluation:
    """Scores the predictions that `fit` made of each image without its label, or its group's."""
    if run.has("config.json") and not run.has("images.json"):
        raise UserError(f"{run.path} holds no finished `wsc fit`, so give labeled IMAGES to score.")
    listing, stored, beliefs = read_beliefs(run)
    typed = [word.removeprefix("--group-column=") for word in listing.get("arguments") or ()]
    if group_column and ("groups" not in beliefs or group_column not in typed):
        raise UserError(
            f"{run.path} was fitted without groups by {group_column!r}, so its predictions saw the "
            "rest of each. Run `wsc fit` with that flag and another --workdir, and evaluate that."
        )
    labels = WeakLabels(stored["candidates"], stored["labeled"])
    is_scored = labels.labeled & ~beliefs.get("excluded", np.False_)
    rows = np.flatnonzero(is_scored & (beliefs.get("split", "train") != TEST))
    notes = [note] if (note := str(beliefs.get("caution", ""))) else []
    rate, ends = None, None
    if not notes:
        rate = float((beliefs["posterior"][rows] * ~labels.candidates[rows]).sum(axis=1).mean())
    if not notes and "error_rate" in beliefs:
        stored_rate, low, high = beliefs["error_rate"].tolist()
        rate, ends = stored_rate if "checked_rate" in beliefs else rate, (low, high)
    if len(rows) < is_scored.sum():
        notes.append("The test images are left out. Give the image folder to score them.")
    if run.has("summary.json") and run.read_json("summary.json").get("fine_tuning", {}).get("kept"):
        notes.append("These predictions are from before fine-tuning.")
    unreadable = list(listing["unreadable"])
    notes += _not_scored(unreadable, "could not be read by `wsc fit`")
    predicted = beliefs.get("predicted", beliefs["log_probabilities"].argmax(axis=1))[rows]
    names = stored["class_names"]
    unseen = "its group's labels" if "groups" in beliefs else "its label"
    source = f"training images, each predicted without {unseen}"
    return Evaluation(
        source,
        names.tolist(),
        labels.take(rows),
        predicted,
        rate,
        ends,
        notes,
        None,
        (),
        unreadable,
    )


def evaluate_folder(run: RunFolder, folder: LabeledFolder) -> Evaluation:
    """Scores the folder's labeled images; only its test images, if it has any."""
    is_test = folder.split == TEST
    kind = "test " if is_test.any() else ""
    is_meant = ~folder.excluded & (is_test | ~is_test.any())
    rows = np.flatnonzero(is_meant & folder.answers.labeled)
    missing, unreadable = list(folder.findings.missing), list(folder.findings.unreadable)
    notes = [
        *_not_scored(missing, "the sheet names, missing from the folder"),
        *_not_scored(unreadable, "cannot be read"),
    ]
    if not len(rows):
        cure = "Give a sheet with --labels, or put each class in a subfolder of its own."
        raise UserError(" ".join([f"No {kind}image in {folder.root} has a label.", *notes, cure]))
    blank = [folder.files[row] for row in np.flatnonzero(is_meant & ~folder.answers.labeled)]
    notes += _not_scored(blank, "had no label")
    model = open_model(run)
    answers, names = _in_the_models_classes(
        folder.answers.take(rows), folder.class_names, model.class_names
    )
    if unknown := names[len(model.class_names) :]:
        notes.append(
            f"The model has no class {', '.join(map(repr, unknown[:5]))}, so those images "
            "count as misses."
        )
    probabilities = np.empty((len(rows), len(model.class_names)), np.float32)
    unfamiliar: list[bool] = []
    for batch in classify_files(model, [folder.root / folder.files[row] for row in rows]):
        probabilities[batch.rows] = batch.probabilities
        unfamiliar += [] if batch.unfamiliar is None else batch.unfamiliar.tolist()
    labels, predicted = answers.plurality(), probabilities.argmax(axis=1)
    is_right = labels.candidates[np.arange(len(rows)), predicted]
    notes += _notes_on_leaks(run, folder, rows, is_right)
    rate, ends = None, None
    if not unknown:
        verdict = judge_by(np.log(np.maximum(probabilities, 1e-12)), answers, folder.checked[rows])
        if verdict.caution:
            notes.append(verdict.caution)
        else:
            rate, ends = verdict.error_rate, verdict.interval
    source, share = (
        f"{kind}images in {folder.root}",
        np.mean(unfamiliar).item() if unfamiliar else None,
    )
    return Evaluation(
        source, names, labels, predicted, rate, ends, notes, share, missing, unreadable
    )


def _not_scored(files: Sequence[str], why: str) -> list[str]:
    if not files:
        return []
    some = ", ".join(files[:3]) + (f" and {len(files) - 3:,} more" if len(files) > 3 else "")
    noun = "image" if len(files) == 1 else "images"
    return [f"Not scored: {len(files):,} {noun} that {why} ({some})."]


def _in_the_models_classes(
    answers: Answers, given: Sequence[str], known: Sequence[str]
) -> tuple[Answers, list[str]]:
    """The classes that the model lacks are numbered after its own."""
    names, sets = list(known), answers.candidates
    folded = [name.casefold() for name in known]
    number = np.zeros(len(given), int)
    for at in np.unique(sets.indices):
        name = given[at]
        if name not in names and folded.count(name.casefold()) == 1:
            name = known[folded.index(name.casefold())]
        names += [name] * (name not in names)
        number[at] = names.index(name)
    if number[sets.indices].min() >= len(known):
        raise UserError(
            f"The labels name none of the model's classes: they have {names[len(known)]!r}, and it "
            f"has {known[0]!r}. Check the run and the labels."
        )
    renumbered = scipy.sparse.csr_array(
        (sets.data, number[sets.indices], sets.indptr), (len(answers), len(names))
    )
    return dataclasses.replace(answers, candidates=renumbered), names


def _notes_on_leaks(
    run: RunFolder, folder: LabeledFolder, rows: np.ndarray, is_right: np.ndarray
) -> list[str]:
    """Which of the scored `rows` the model has met, themselves or by another of their group."""
    beliefs = run.read_arrays("beliefs.npz") if run.has("beliefs.npz") else {}
    if "digests" not in beliefs:
        return []
    is_trained = (beliefs["split"] != TEST) & ~beliefs["excluded"]
    digests = beliefs["digests"][is_trained]
    is_seen, notes = np.isin(np.array(folder.digests, digests.dtype), digests), []
    if count := is_seen[rows].sum():
        notes.append(f"{count:,} of these images were trained on, which flatters the model.")
    if folder.groups is None:
        return notes
    met = folder.groups[is_seen]
    if "groups" in beliefs:
        trained = beliefs["groups"][is_trained]
        names = beliefs["group_names"][trained[trained >= 0]]
        met = np.append(met, np.flatnonzero(np.isin(folder.group_names, names)))
    elif not is_seen.any():
        notes.append("The run has no groups, so it is not known whether it trained on these.")
    is_met = np.isin(folder.groups[rows], met[met >= 0])
    if is_met.any():
        others = ~is_met & ~is_seen[rows]
        notes.append(
            f"{is_met.sum():,} of these images are of groups that were trained on, which flatters "
            "the model."
            + (
                f" On the {others.sum():,} others, the accuracy is {is_right[others].mean():.1%}."
                if others.any()
                else ""
            )
        )
    return notes


def draw_confusion(confusion: np.ndarray, names: Sequence[str]) -> bytes:
    """`confusion` is `[given, predicted]`. Of many classes, the most confused are shown."""
    from matplotlib.figure import Figure

    errors = confusion - np.diag(confusion.diagonal())
    worst = np.maximum(errors.max(axis=0), errors.max(axis=1))
    shown = np.sort(np.argsort(-worst, kind="stable")[:MOST_CLASSES])
    shares = (confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1e-9))[shown][:, shown]
    figure = Figure(figsize=(3.5 + 0.35 * len(shown),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(confusion[shown][:, shown].round()):
        colour = "white" if shares[row, column] > 0.5 else "black"
        text = f"{count:.0f}" * bool(count)
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    labels = [names[at][:LONGEST_NAME] + "…" * (len(names[at]) > LONGEST_NAME) for at in shown]
    axes.set_xticks(range(len(shown)), labels, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(shown)), labels, parse_math=False)
    title = f"The {len(shown)} most confused of {len(names):,} classes" * (len(shown) < len(names))
    axes.set(xlabel="predicted", ylabel="given label", title=title)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()
