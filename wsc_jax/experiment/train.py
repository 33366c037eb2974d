"""One run, from its config to its summary."""

import contextlib
import dataclasses
import functools
import logging
import os
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from wsc_jax.config.settings import Settings, flatten
from wsc_jax.data.corruption import Corruption, corrupt, describe_labels
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.pipeline import Share, ordered_batches, training_batches
from wsc_jax.data.sources import load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment import identity
from wsc_jax.experiment.build import build_learner, with_backbone
from wsc_jax.experiment.prepare import Prepared, digest_inputs, hold_out, prepare, spread_rows
from wsc_jax.experiment.run import load_run
from wsc_jax.labels import WeakLabels
from wsc_jax.training import hosts, lock
from wsc_jax.training.evaluate import Examples
from wsc_jax.training.loop import Job, Trainer
from wsc_jax.training.probe import probe_accuracies
from wsc_jax.training.run_folder import FORMAT_VERSION, RunFolder
from wsc_jax.training.sharding import Layout

logger = logging.getLogger(__name__)

WATCHED_ROWS = 2048  # of the training set, looked at for vanished classes if there is no test set
SAVED_FEATURES = 2000  # test rows kept for a report's t-SNE plot
TEACHER_EPOCHS = 20


def train_and_evaluate(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Trains `config` in `workdir`, or continues the run there, and returns its summary."""
    return train(hosts.on_each(lambda: Settings.from_config(config)), RunFolder(workdir))


def train(settings: Settings, folder: RunFolder, dataset: Dataset | None = None) -> dict[str, Any]:
    """`dataset`, if given, stands in for the one that `settings.data` names."""
    paths = ("data.dir", "data.label_file")
    shared = {k: v for k, v in flatten(settings.to_dict()).items() if k not in paths}
    identity.check_hosts_agree("the config", shared)
    layout = Layout(jax.devices(), settings.batch_size)
    with contextlib.ExitStack() as held:
        hosts.on_first(lambda: held.enter_context(lock.exclusive(folder)))
        hosts.on_first(lambda: identity.check_config(folder, settings))
        source = dataset or hosts.on_each(lambda: load_dataset(settings.data, settings.seed))
        teacher = functools.partial(_clean_probabilities, settings, folder, source)
        labels, kind = corrupt(settings.labels, source, settings.seed, teacher)
        held_out = hold_out(labels, settings.data.validation_size, settings.seed)
        arrays = {
            **labels._asdict(),
            "held_out": held_out,
            "class_names": np.array(source.class_names),
        }
        digest = hosts.on_each(lambda: digest_inputs(source))
        identity.check_hosts_agree("the labels", identity.digests(arrays))
        identity.check_hosts_agree("the data", {"its digest": digest})
        hosts.on_first(lambda: identity.check_data(folder, arrays, digest))
        if summary := hosts.on_first(lambda: finished_summary(folder, settings)):
            logger.info(f"The run in {folder.path} is already finished.")
            return summary

        statistics = describe_labels(labels, source.train.targets)
        logger.info(_describe(statistics, len(source.train)))
        prepared = hosts.on_each(lambda: prepare(settings, source, labels, kind, held_out))
        job = _job(settings, prepared, layout)
        trainer = Trainer(job, folder)
        hosts.on_first(lambda: _claim(folder, settings, arrays, prepared))
        summary = {"format_version": FORMAT_VERSION, **trainer.run(), "labels": statistics}
        if settings.probe and summary["finished"]:
            summary.update(_probe(trainer, prepared, folder))
        hosts.on_first(lambda: folder.write_json("summary.json", summary))
        return summary


def finished_summary(folder: RunFolder, settings: Settings) -> dict[str, Any] | None:
    """The summary of the run in `folder`, if nothing that `settings` asks for is left to do."""
    summary = folder.read_json("summary.json") if folder.has("summary.json") else {}
    is_done = summary.get("finished") and (not settings.probe or "knn_accuracy" in summary)
    return summary if is_done else None


def _claim(
    folder: RunFolder, settings: Settings, labels: dict[str, Any], prepared: Prepared
) -> None:
    folder.write_json("config.json", settings.to_dict())
    if not folder.has("labels.npz"):
        folder.write_arrays("labels.npz", labels)
    if not folder.has("task.json"):
        folder.write_json("task.json", dataclasses.asdict(prepared.facts))
    if prepared.extractor and not folder.has("frozen.npz"):
        folder.write_arrays("frozen.npz", prepared.extractor.to_arrays())


def _examples(split: Split, labels: WeakLabels, batch_size: int) -> Examples:
    share = Share(batch_size, jax.process_index(), jax.process_count())
    return Examples(ordered_batches(split.inputs, share), labels)


def _job(settings: Settings, prepared: Prepared, layout: Layout) -> Job:
    size, facts = settings.batch_size, prepared.facts
    train, labels, test = prepared.train, prepared.labels, prepared.test
    has_truth = test is not None and test.targets is not None and train.targets is not None
    if settings.probe and not has_truth:
        raise UserError("probe needs true training and test labels. Set probe=False.")
    scored = {}
    if len(prepared.validation):
        scored["validation"] = _examples(prepared.validation, prepared.validation_labels, size)
    if test is not None and test.targets is not None:
        truth = WeakLabels.from_classes(test.targets, len(facts.class_names))
        watched = scored["test"] = _examples(test, truth, size)
    else:
        rows = spread_rows(len(train), WATCHED_ROWS)
        watched = _examples(train.take(rows), labels.take(rows), size)
    share = Share(size, jax.process_index(), jax.process_count())
    weights = prepared.pretrained.variables if prepared.pretrained else {}
    return Job(
        learner=build_learner(settings, facts, jax.default_backend()),
        layout=layout,
        batches=functools.partial(training_batches, train.inputs, labels, share, settings.seed),
        scored=scored,
        watched=watched,
        class_names=tuple(facts.class_names),
        with_pretrained=functools.partial(with_backbone, weights, layout),
        seed=settings.seed,
        max_steps=settings.max_steps,
        log_every=settings.log_every,
        eval_every=settings.eval_every,
        checkpoint_every=settings.checkpoint_every,
        profile_steps=settings.profile_steps,
    )


def _probe(trainer: Trainer, prepared: Prepared, folder: RunFolder) -> dict[str, float]:
    train_examples = _examples(prepared.train, prepared.labels, trainer.task.batch_size)
    train, test = (
        trainer.evaluator.features(trainer.state.variables, examples)
        for examples in (train_examples, trainer.job.scored["test"])
    )
    test_classes = trainer.job.scored["test"].labels.candidates.argmax(axis=1)

    def measure() -> dict[str, float]:
        rows = spread_rows(len(test), SAVED_FEATURES)
        sample = {"features": test[rows].astype(np.float16), "classes": test_classes[rows]}
        folder.write_arrays("features.npz", sample)
        return probe_accuracies(train, np.asarray(prepared.train.targets), test, test_classes)

    return hosts.on_first(measure)


def _clean_probabilities(settings: Settings, folder: RunFolder, dataset: Dataset) -> np.ndarray:
    """The predictions of a model trained on true labels, from which candidates are drawn."""
    teacher = RunFolder(folder.path / "teacher")
    logger.info("Instance-dependent labels are drawn from a model trained on the true ones.")
    plain = {**settings.to_dict(), "method": "ce", "add_wsc": False, "probe": False}
    plain.update(epochs=min(settings.epochs, TEACHER_EPOCHS), max_steps=0, profile_steps=0)
    train(dataclasses.replace(Settings.from_config(plain), labels=Corruption()), teacher, dataset)

    def predict_once() -> np.ndarray:
        # Saved, since on other hardware a rounding error could change a label of a resumed run.
        if not teacher.has("probabilities.npz"):
            predicted = load_run(teacher.path).predict(dataset.train.inputs)
            teacher.write_arrays("probabilities.npz", {"probabilities": predicted})
        return teacher.read_arrays("probabilities.npz")["probabilities"]

    return hosts.on_first(predict_once)


def _describe(statistics: dict[str, Any], count: int) -> str:
    wrong = statistics["wrong_share"]
    return (
        f"{count:,} training examples, {statistics['labeled']:,} labeled, with "
        f"{statistics['mean_candidates']:.2f} candidates each on average"
        + ("." if wrong is None else f"; {wrong:.1%} of the labels are wrong.")
    )
