"""`beliefs.npz` and `images.json`: what a fit believes about each image, and which those are."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.guarantees import NO_TRIALS, Trials
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder, array_bytes, json_bytes
from wsc_jax.store.upgrade import UNSTAMPED
from wsc_jax.store.written import publish


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Beliefs:
    """Row `i` of an array is about the listing's `files[i]`. What is None is not known.

    Each field is an array, a number or a text, and is stored under its name. One that `Findings`
    has too is copied to and from it, and is described there.
    """

    subject: str  # see `subject_of`; empty if it is not known
    stamp: int  # the run's
    identity: str
    posterior: np.ndarray
    score: np.ndarray
    checked: np.ndarray
    excluded: np.ndarray
    caution: str
    decoding: str  # as JSON
    group_note: str = ""
    log_probabilities: np.ndarray | None = None  # [N, C], by the judge, which never saw the group
    predicted: np.ndarray | None = None  # int[N], by the model, likewise
    confidence: np.ndarray | None = None  # [N], in `predicted`
    true_accuracy: np.ndarray | None = None  # of `predicted`, and the two ends of its interval
    is_disputed: np.ndarray | None = None
    looks_like: np.ndarray | None = None
    outlier_score: np.ndarray | None = None
    is_outlier: np.ndarray | None = None
    duplicate_group: np.ndarray | None = None
    split: np.ndarray | None = None
    digests: np.ndarray | None = None  # as 16 bytes
    groups: np.ndarray | None = None
    named_groups: np.ndarray | None = None
    group_names: np.ndarray | None = None
    ask: np.ndarray | None = None
    ask_neighbours: np.ndarray | None = None
    chosen: np.ndarray | None = None
    error_rate: np.ndarray | None = None  # the estimate, and the two ends of its range
    checked_rate: str | None = None  # as JSON
    annotators: np.ndarray | None = None  # str[A]
    annotator_answers: np.ndarray | None = None  # int[A]
    annotator_accuracy: np.ndarray | None = None  # float[A]
    annotator_confusion: np.ndarray | None = None  # float[A, C, C], or empty if that is too large

    def trials(self, labels: WeakLabels) -> Trials:
        """The held-out answers on which a threshold can rest. Where a label names several classes,
        no answer is known to be right."""
        if self.confidence is None or self.predicted is None or self.groups is None:
            return NO_TRIALS
        is_chosen = False if self.chosen is None else self.chosen
        rows = np.flatnonzero(
            labels.labeled & ~(self.excluded | is_chosen | (self.split == "test"))
        )
        is_right = labels.candidates[rows, self.predicted[rows]]
        is_right &= labels.candidates.sum(axis=1)[rows] == 1
        return Trials(self.confidence[rows], is_right, self.groups[rows])

    def save(self, run: RunFolder) -> None:
        known = {name: value for name, value in vars(self).items() if value is not None}
        publish(run, "beliefs.npz", array_bytes(known))

    @classmethod
    def read(cls, run: RunFolder) -> "Beliefs":
        arrays = run.read_arrays("beliefs.npz")
        values: dict[str, Any] = {name: x if x.ndim else x.item() for name, x in arrays.items()}
        try:
            return cls(**values)
        except TypeError as error:
            raise _of_another_run(run) from error


def subject_of(
    task: Mapping[str, Any], files: Sequence[str], names: Sequence[str], candidates: np.ndarray
) -> str:
    """A digest of the images and labels that a folder's beliefs must be about."""
    about = [list(files), list(names), task.get("inputs_digest"), task.get("answers_digest")]
    digest = hashlib.sha256(json.dumps(about).encode())
    digest.update(candidates.tobytes())
    return digest.hexdigest()


def save_listing(
    run: RunFolder,
    root: Path | None,
    files: Sequence[str],
    unreadable: Mapping[str, str],
    arguments: Sequence[str] | None,
) -> None:
    listing = {"root": str(root), "files": files, "unreadable": unreadable, "arguments": arguments}
    publish(run, "images.json", json_bytes(listing))


def read_beliefs(run: RunFolder) -> tuple[dict[str, Any], dict[str, np.ndarray], Beliefs]:
    """`images.json`, `labels.npz` and `beliefs.npz`, once they are known to be of one run."""
    if not run.has("images.json"):
        raise UserError(
            f"{run.path} holds no finished `wsc fit`. Check the path, or run that command again."
        )
    listing, labels = run.read_json("images.json"), run.read_arrays("labels.npz")
    beliefs, files = Beliefs.read(run), listing.get("files", ())
    task = run.read_json("task.json") if run.has("task.json") else {}
    subject = subject_of(task, files, labels["class_names"].tolist(), labels["candidates"])
    is_about_them = beliefs.subject == subject or not (
        beliefs.subject or task.get("answers_digest")
    )
    is_same_run = beliefs.stamp == labels.get("stamp", UNSTAMPED)
    if not is_about_them or not is_same_run or len(files) != len(beliefs.score):
        raise _of_another_run(run)
    return listing, labels, beliefs


def _of_another_run(run: RunFolder) -> UserError:
    return UserError(
        f"{run.path / 'beliefs.npz'} is about other images or labels than images.json and "
        "labels.npz beside it, so one is from another run. Restore it from a copy, or move "
        "it away and run the same `wsc fit` again."
    )
