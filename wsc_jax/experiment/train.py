"""One run in a folder, from its config to its summary."""

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from wsc_jax import training
from wsc_jax.config.settings import Settings, flatten
from wsc_jax.data.corruption import corrupt, describe_labels
from wsc_jax.data.dataset import Dataset
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.experiment.learner import evaluation, learner_and_feed, teacher_settings
from wsc_jax.experiment.loading import load_run
from wsc_jax.experiment.probe import check_can_probe, probe
from wsc_jax.experiment.runs import identity
from wsc_jax.experiment.runs.checkpoint import Checkpoints, Resume, Save
from wsc_jax.experiment.runs.logs import Profile, Summarise, WriteLogs, WriteTiming
from wsc_jax.experiment.training_data import (
    Arrays,
    Prepared,
    digest_inputs,
    hold_out,
    load_examples,
    prepare,
    settings_of,
)
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.store.folder import RunFolder, check_data
from wsc_jax.training import hosts
from wsc_jax.training.evaluate import RecordMeans
from wsc_jax.training.loop import Observer, Training
from wsc_jax.training.progress import ShowProgress
from wsc_jax.training.signals import StopAt, StopOnSignal

logger = logging.getLogger(__name__)


def train_and_evaluate(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    observers: Iterable[Observer] = (),
    *,
    arrays: Arrays | None = None,
) -> dict[str, Any]:
    """Trains `config` in `workdir`, or continues the run there, and returns its summary.

    `observers` look after each evaluation, and what they record is logged and saved with the run.
    `arrays`, named as in an .npz file, take the place of the config's data set.
    """
    settings = hosts.on_each(lambda: settings_of(config, arrays))
    dataset = None if arrays is None else hosts.on_each(lambda: load_examples(settings, arrays))
    return train_in_folder(settings, RunFolder(workdir), dataset, observers=observers)


def train_in_folder(
    settings: Settings,
    folder: RunFolder,
    dataset: Dataset | None = None,
    *,
    observers: Iterable[Observer] = (),
    needs_model: bool = False,
) -> dict[str, Any]:
    """`dataset`, if given, stands in for the one that `settings.data` names.

    With `needs_model`, a finished run whose last checkpoint is gone is trained again.
    """
    paths = ("data.dir", "data.label_file")
    shared = {k: v for k, v in flatten(settings.to_dict()).items() if k not in paths}
    identity.check_hosts_agree("the config", shared)
    Placement(jax.devices(), settings.batch_size)  # Refuses a bad size before any data is read.
    hosts.on_first(lambda: identity.check_config(folder, settings))
    source = dataset or hosts.on_each(lambda: load_examples(settings))
    teacher = functools.partial(_clean_probabilities, settings, folder, source)
    labels, kind = corrupt(settings.labels, source, settings.seed, teacher)
    held_out = hold_out(labels, settings.data.validation_size, settings.seed)
    arrays = {**labels._asdict(), "held_out": held_out, "class_names": np.array(source.class_names)}
    digest = hosts.on_each(lambda: digest_inputs(source))
    identity.check_hosts_agree("the labels", identity.digests(arrays))
    identity.check_hosts_agree("the data", {"its digest": digest})
    hosts.on_first(lambda: check_data(folder, arrays, digest))
    if summary := hosts.on_first(lambda: _already_finished(folder, settings, needs_model)):
        return summary

    statistics = describe_labels(labels, source.train.targets)
    logger.info(_describe(statistics, len(source.train)))
    prepared = hosts.on_each(lambda: prepare(settings, source, labels, kind, held_out))
    return _train(settings, folder, prepared, arrays, statistics, observers)


def _train(
    settings: Settings,
    folder: RunFolder,
    prepared: Prepared,
    labels: dict[str, Any],
    statistics: dict[str, Any],
    own: Iterable[Observer],
) -> dict[str, Any]:
    if settings.probe:
        check_can_probe(prepared)
    evaluate, logs = evaluation(settings, prepared), WriteLogs(folder)

    def more(run: Training) -> dict[str, Any]:
        probes = settings.probe and run.step == run.task.total_steps
        features = functools.partial(evaluate.features, run)
        return {"labels": statistics, **(probe(features, prepared, folder) if probes else {})}

    summarise = Summarise(folder, evaluate, logs, more)
    facts, frozen = dataclasses.asdict(prepared.facts), prepared.extractor
    observers = [
        identity.Lock(folder),
        StopAt(settings.max_steps),
        Resume(folder),
        identity.Claim(folder, settings, labels, facts, frozen.to_arrays() if frozen else {}),
        RecordMeans(settings.log_every),
        evaluate,
        *own,
        logs,
        Save(folder, settings.checkpoint_every),
        summarise,
        StopOnSignal(settings.log_every),
        WriteTiming(folder),
        ShowProgress(),
        Profile(folder, settings.profile_steps),
    ]
    training.train(*learner_and_feed(settings, prepared), observers)
    return summarise.summary


def finished_summary(folder: RunFolder, settings: Settings) -> dict[str, Any] | None:
    """The summary of the run in `folder`, if nothing that `settings` asks for is left to do."""
    summary = folder.read_json("summary.json") if folder.has("summary.json") else {}
    is_done = summary.get("finished") and (not settings.probe or "knn_accuracy" in summary)
    return {"format_version": FORMAT_VERSION, **summary} if is_done else None


def _already_finished(
    folder: RunFolder, settings: Settings, needs_model: bool
) -> dict[str, Any] | None:
    summary = finished_summary(folder, settings)
    if summary is None:
        return None
    gone = f"The run in {folder.path} finished, but its last checkpoint is gone"
    if summary["step"] in Checkpoints(folder).steps():
        logger.info(f"The run in {folder.path} is already finished.")
    elif needs_model:
        logger.warning(f"{gone}, so it is trained again.")
        return None
    else:
        logger.warning(f"{gone}. For a model that predicts, train again in another --workdir.")
    return summary


def _clean_probabilities(settings: Settings, folder: RunFolder, dataset: Dataset) -> np.ndarray:
    """The predictions of a model trained on true labels, from which candidates are drawn."""
    teacher = RunFolder(folder.path / "teacher")
    is_saved = hosts.on_first(lambda: teacher.has("probabilities.npz"))
    train_in_folder(teacher_settings(settings), teacher, dataset, needs_model=not is_saved)

    def predict_once() -> np.ndarray:
        # Saved, since on other hardware a rounding error could change a label of a resumed run.
        if not is_saved:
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
