"""Taking a run folder for `wsc fit`, unless it holds another run, and saving the model there.

A run's `stamp` is a checksum of all that it was fitted on. Its array files carry it, so that one
which has strayed in from another run is known.
"""

import dataclasses
import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.errors import UserError
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.learning import Learnt
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.grouping import Examples
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.model import MODEL_FILES, lacks_labels
from wsc_jax.fit.novelty import learn_reference
from wsc_jax.models.pretrained import load_pretrained
from wsc_jax.store.folder import ELSEWHERE, RunFolder, array_bytes, check_data, holds_a_fit
from wsc_jax.store.provenance import record_provenance
from wsc_jax.store.written import is_someone_elses, publish, start_record

Task = dict[str, Any]  # the content of task.json


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A model that is yet to be saved."""

    extractor: Extractor
    learnt: Learnt
    features: np.ndarray  # of every image
    examples: Examples
    history: Sequence[Mapping[str, float]] = ()
    tuning: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for the summary


def check_is_ours(run: RunFolder) -> None:
    """`fit` reads these files back, so it cannot write them under other names."""
    names = ["images.json", "beliefs.npz", "head.npz", "examples.npz", "names.npz"]
    for name in names + ["frozen.npz"] * holds_a_fit(run):
        if is_someone_elses(run, name):
            raise UserError(
                f"{run.path / name} was edited or is not from `wsc fit`, which needs that name. "
                "Move it away, or choose another --workdir."
            )


def continued(run: RunFolder, flags: dict[str, Any]) -> FitOptions:
    """The options of the folder's run, if it has one, with which `flags` must agree."""
    options = FitOptions(**flags)
    if not run.has("config.json"):
        return options
    config = run.read_json("config.json")
    stored = {"seed": config["seed"], **config["fit"]}
    check_same_flags(run, stored, flags)
    return FitOptions(**{**flags, **stored})


def check_same_flags(run: RunFolder, stored: dict[str, Any], flags: dict[str, Any]) -> None:
    changes = [
        f"--{name.replace('_', '-')} is {stored[name]!r} there and {value!r} here"
        for name, value in flags.items()
        if stored.get(name, value) != value and (name, value) != ("layers", "auto")
    ]
    if changes:
        raise UserError(f"{run.path} holds a different run: {'; '.join(changes)}. {ELSEWHERE}")


def check_same_data(run: RunFolder, folder: LabeledFolder) -> None:
    check_data(run, _label_arrays(folder), folder.digest)
    if not run.has("task.json"):
        return
    stored, given = run.read_json("task.json"), _digests(folder)
    for key, change in {
        "answers_digest": "other labels: the annotators' answers, or the images that are checked, "
        "excluded or for testing, differ",
        "groups_digest": "other groups: --group-column, or what that column holds, differs",
        "review_digest": "another review: its draw or its earlier labels differ",
    }.items():
        if stored[key] != given[key]:
            raise UserError(f"{run.path} was trained on {change}. {ELSEWHERE}")


def check_weights_file(run: RunFolder, options: FitOptions) -> None:
    """A finished run needs no weights, but must not pass for one of a file that was replaced."""
    if options.weights and Path(options.weights).expanduser().exists() and run.has("frozen.npz"):
        weights = load_pretrained(options.weights)
        size = int(run.read_arrays("frozen.npz")["size"])
        _check_same_weights(run, Extractor(weights, size), options)


def is_finished(run: RunFolder) -> bool:
    if not all(map(run.has, ("summary.json", "labels.npz", "beliefs.npz"))):
        return False
    return lacks_labels(run) or all(map(run.has, MODEL_FILES))


def claim(run: RunFolder, data: LabeledFeatures, options: FitOptions) -> Task:
    """Writes the files that say which run the folder holds, unless it holds another."""
    folder, config = data.folder, options.to_config(data)
    task = {
        "class_names": folder.class_names,
        **_digests(folder),
        "weights_digest": data.extractor.weights_digest,
    }
    settings = {**config["fit"], "weights": None, "seed": options.seed}
    task["stamp"] = zlib.crc32(json.dumps([task, settings]).encode())
    if run.has("task.json"):  # It keeps its stamp, though a later release may settle more flags.
        task["stamp"] = run.read_json("task.json")["stamp"]
    # Again, now under the lock.
    continued(run, {**config["fit"], "seed": options.seed})
    check_same_data(run, folder)
    _check_same_weights(run, data.extractor, options)
    if not run.has("config.json"):
        run.write_json("config.json", config)
    start_record(run)
    held_out = np.zeros(len(folder.files), bool)
    labels = {**_label_arrays(folder), "held_out": held_out, "stamp": task["stamp"]}
    run.write_arrays("labels.npz", labels)
    run.write_json("task.json", task)
    record_provenance(run, 0, {})
    return task


def save_model(run: RunFolder, model: Fitted | None, data: LabeledFeatures, task: Task) -> None:
    if model is None:
        run.write_json("summary.json", {"step": 0, "finished": True, "lacks_labels": True})
        return
    learnt = model.learnt
    model.examples.save(run, task["stamp"])
    label, stamp = data.answers.plurality(), {"stamp": task["stamp"]}
    step = int(model.history[-1]["step"]) if model.history else 0
    head = learnt.head.to_arrays()
    head["transition"] = learnt.given.annotators.transition(data.taught)
    head |= _reference_arrays(model, data)
    encoder = model.extractor.for_prediction()
    publish(run, "frozen.npz", array_bytes({**encoder.to_arrays(), **stamp}))
    if data.names and learnt.head.evidence_weight:
        publish(run, "names.npz", array_bytes({**data.names.to_arrays(), **stamp}))
    publish(run, "head.npz", array_bytes({**head, "step": step, **stamp}))

    accuracies, groups = {}, joined(data.groups)
    is_sample = label.labeled if data.folder.chosen is None else label.labeled & ~data.folder.chosen
    if len(rows := np.flatnonzero(~data.withheld & is_sample)):
        accuracies["validation_accuracy"] = label.take(rows).agreement(learnt.predicted[rows])
    if len(rows := np.flatnonzero(is_sample & ~np.isin(groups, groups[data.taught.row]))):
        evidence = None if data.evidence is None else data.evidence[rows]
        predicted = learnt.head.logits(model.features[rows], evidence).argmax(axis=1)
        accuracies["test_accuracy"] = label.take(rows).agreement(predicted)
    history = model.history or [{"step": 0, "epoch": 0, **accuracies}]
    run.write("metrics.jsonl", "".join(json.dumps(line) + "\n" for line in history).encode())
    summary = {
        "step": step,
        "finished": True,
        # Under every name that a trained run has, so that `wsc report` sets them side by side.
        **{name + end: x for name, x in accuracies.items() for end in ("", "_last5", "_best")},
        "error_rate": None if learnt.verdict.caution else learnt.verdict.error_rate,
        "choices": learnt.choices,
        **model.tuning,
    }
    run.write_json("summary.json", summary)


def _reference_arrays(model: Fitted, data: LabeledFeatures) -> dict[str, np.ndarray]:
    """What the training images look like, by which a new one is known to be unfamiliar."""
    rows = ~data.withheld if data.withheld.any() else slice(None)  # A slice copies nothing.
    twins, groups = data.inspection.duplicate_group[rows], data.groups[rows]
    reference = learn_reference(model.features[rows], copies=twins, groups=groups, seed=data.seed)
    parts = {} if reference is None else reference._asdict()
    return {f"reference_{name}": part for name, part in parts.items()}


def _check_same_weights(run: RunFolder, extractor: Extractor, options: FitOptions) -> None:
    stored = run.read_json("task.json")["weights_digest"] if run.has("task.json") else None
    if stored is None and run.has("frozen.npz") and not options.fine_tune:
        stored = Extractor.from_arrays(run.read_arrays("frozen.npz")).weights_digest
    if stored not in (None, extractor.weights_digest):
        raise UserError(
            f"{run.path} holds a different run: --weights {options.weights} has been replaced by "
            f"other weights since. {ELSEWHERE}"
        )


def _label_arrays(folder: LabeledFolder) -> dict[str, np.ndarray]:
    return {
        **folder.answers.plurality()._asdict(),
        "class_names": np.array(folder.class_names, str),
    }


def _digests(folder: LabeledFolder) -> dict[str, Any]:
    """Of all that a folder gives the estimator. Sorting its sheet changes none."""
    marks = [folder.split.tolist(), folder.checked.tolist(), folder.excluded.tolist()]
    digests = {
        "inputs_digest": folder.digest,
        "answers_digest": _digest_of_answers(folder.answers, marks),
        "groups_digest": None,
        "review_digest": None,
    }
    if folder.groups is not None:
        names = np.array([*folder.group_names, ""], object)[folder.groups].tolist()
        digests["groups_digest"] = hashlib.sha256(json.dumps(names).encode()).hexdigest()
    if (review := folder.review) is not None:
        marks = [review.reviewed.tolist(), review.chance.round(6).tolist()]
        digests["review_digest"] = _digest_of_answers(review.before, marks)
    return digests


def _digest_of_answers(answers: Answers, marks: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps([answers.annotators, marks]).encode())
    for weights in (answers.votes, answers.votes * (1 + answers.annotator)):
        totals = answers.by_row(weights) @ answers.candidates.astype(np.float64)
        digest.update((totals @ np.sqrt(np.arange(2, answers.num_classes + 2))).round(6).tobytes())
    return digest.hexdigest()
