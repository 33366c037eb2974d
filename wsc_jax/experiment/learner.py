"""From a config to a learner and its feed, with no folder."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from wsc_jax import runtime
from wsc_jax.config.settings import Settings
from wsc_jax.data import augment
from wsc_jax.data.corruption import Corruption, corrupt
from wsc_jax.data.dataset import Dataset, NeighbourRows, dtype_of
from wsc_jax.data.feeds import DeviceFeed, Feed, StreamedFeed
from wsc_jax.data.feeds.device import fits_on_device
from wsc_jax.data.sources import is_streamed
from wsc_jax.errors import UserError, check_range
from wsc_jax.experiment.runs.identity import check_hosts_agree
from wsc_jax.experiment.training_data import (
    Arrays,
    Facts,
    Prepared,
    hold_out,
    load_examples,
    prepare,
    settings_of,
    spread_rows,
)
from wsc_jax.images.rows import Rows
from wsc_jax.labels import LabelKind, WeakLabels
from wsc_jax.methods import METHODS
from wsc_jax.methods.base import Method
from wsc_jax.methods.plug_in import WithWSC
from wsc_jax.methods.stages import stages_that_run
from wsc_jax.models.encoders import ENCODERS
from wsc_jax.models.network import Network
from wsc_jax.training import hosts, train
from wsc_jax.training.evaluate import Evaluate, Examples
from wsc_jax.training.optimizer import make_optimizer, staged_schedule
from wsc_jax.training.progress import ShowProgress
from wsc_jax.training.step import Learner

logger = logging.getLogger(__name__)

WATCHED_ROWS = 2048  # of the training set, looked at for vanished classes if there is no test set
TEACHER_EPOCHS = 20


def assemble(config: ConfigDict, *, arrays: Arrays | None = None) -> tuple[Learner, Feed]:
    """The learner and the feed of `config`, for `wsc_jax.training.train`. It writes no run.

    `arrays`, named as in an .npz file, take the place of the config's data set.
    """
    settings = settings_of(config, arrays)
    dataset = load_examples(settings, arrays)
    return learner_and_feed(settings, prepare_in_memory(settings, dataset))


def prepare_in_memory(settings: Settings, dataset: Dataset) -> Prepared:
    labels, kind = weak_labels_in_memory(settings, dataset)
    held_out = hold_out(labels, settings.data.validation_size, settings.seed)
    return prepare(settings, dataset, labels, kind, held_out)


def weak_labels_in_memory(settings: Settings, dataset: Dataset) -> tuple[WeakLabels, LabelKind]:
    def clean_probabilities() -> np.ndarray:
        teacher = teacher_settings(settings)
        parts = learner_and_feed(teacher, prepare_in_memory(teacher, dataset))
        return train(*parts, [ShowProgress()]).predict(dataset.train.inputs)

    return corrupt(settings.labels, dataset, settings.seed, clean_probabilities)


def teacher_settings(settings: Settings) -> Settings:
    """Those of the model, trained on true labels, from which candidates are drawn."""
    logger.info("Instance-dependent labels are drawn from a model trained on the true ones.")
    plain = {**settings.to_dict(), "method": "ce", "add_wsc": False, "probe": False}
    plain.update(epochs=min(settings.epochs, TEACHER_EPOCHS), max_steps=0, profile_steps=0)
    return dataclasses.replace(Settings.from_config(plain), labels=Corruption())


def learner_and_feed(settings: Settings, prepared: Prepared) -> tuple[Learner, Feed]:
    learner = build_learner(settings, prepared.facts, jax.default_backend())
    if prepared.pretrained:
        learner = dataclasses.replace(learner, pretrained=prepared.pretrained.variables)
    count = settings.augment.neighbours
    neighbours = NeighbourRows.of(prepared.train.inputs, count) if count else None
    kind = _feed_kind(settings, prepared, neighbours)
    check_hosts_agree("the feed", {"data.feed": kind.__name__})
    train_rows = (prepared.train.inputs, prepared.labels, settings.batch_size, settings.seed)
    return learner, hosts.on_each(lambda: kind(*train_rows, neighbours=neighbours))


def _feed_kind(
    settings: Settings, prepared: Prepared, neighbours: Rows | None
) -> type[DeviceFeed | StreamedFeed]:
    inputs, streams = prepared.train.inputs, settings.data.feed == "tf_data"
    if settings.data.feed == "auto":
        is_large = not fits_on_device(neighbours or inputs, len(prepared.facts.class_names))
        streams = is_streamed(settings.data, inputs) or (is_large and StreamedFeed.is_available())
    return StreamedFeed if streams else DeviceFeed


def evaluation(settings: Settings, prepared: Prepared) -> Evaluate:
    class_names, test = prepared.facts.class_names, prepared.test
    scored = {}
    if len(prepared.validation):
        scored["validation"] = Examples(prepared.validation.inputs, prepared.validation_labels)
    if test is not None and test.targets is not None:
        truth = WeakLabels.from_classes(test.targets, len(class_names))
        watched = scored["test"] = Examples(test.inputs, truth)
    else:
        rows = spread_rows(len(prepared.train), WATCHED_ROWS)
        watched = Examples(prepared.train.take(rows).inputs, prepared.labels.take(rows))
    return Evaluate(scored, watched, class_names, settings.eval_every)


def build_learner(settings: Settings, facts: Facts, platform: str) -> Learner:
    """`platform` is the kind of device that it will run on, which decides "auto" precision."""
    precision = settings.precision
    if precision == "auto":
        precision = "bfloat16" if runtime.has_fast_bfloat16(platform) else "float32"
    is_exact = precision == "float32" and platform != "cpu"
    method = _build_method(settings, facts, precision)
    stages = stages_that_run(method.plan_stages(), settings.epochs)
    schedule = staged_schedule(settings.optimizer, method.task, stages)
    plain_rates = dict(method.plain_sgd_rates(settings.optimizer.base_rate(settings.batch_size)))
    if not settings.model.train_projector:
        plain_rates["projector"] = 0.0
    return Learner(
        method=method,
        optimizer=make_optimizer(settings.optimizer, schedule, plain_rates),
        schedule=schedule,
        make_views=_view_maker(settings.augment, method, tuple(facts.input_shape)),
        evaluation_view=functools.partial(augment.evaluation_view, settings.augment),
        example=jax.ShapeDtypeStruct(tuple(facts.input_shape), dtype_of(facts.input_shape)),
        seed=settings.seed,
        average_momentum=settings.optimizer.average,
        neighbours=settings.augment.neighbours,
        matmul_precision="highest" if is_exact else None,
    )


def _view_maker(spec: augment.Augmentation, method: Method, shape: tuple[int, ...]) -> Callable:
    own = {}
    if spec.own_views and spec.policy != "none":
        changes = method.own_views(spec.cropped_side or min(shape[:2]))
        own = {name: spec.changed(keys) for name, keys in changes.items()}

    def make_views(
        key: Any, epoch: Any, index: Any, inputs: Any, names: tuple[str, ...] = method.view_names()
    ) -> dict[str, jax.Array]:
        return augment.make_views(spec, names, key, epoch, index, inputs, own)

    return make_views


def _build_method(settings: Settings, facts: Facts, precision: str) -> Method:
    task, kind = facts.task(settings), METHODS[settings.method]
    if task.kind not in kind.accepts:
        able = [name for name, other in METHODS.items() if task.kind in other.accepts]
        raise UserError(
            f"method={settings.method} does not take {task.kind.replace('_', ' ')} labels. "
            f"These do: {', '.join(able)}."
        )
    if len(facts.input_shape) == 1 and not ENCODERS[settings.model.backbone].takes_vectors:
        raise UserError(
            f"model.backbone={settings.model.backbone} needs images, and the inputs are feature "
            "vectors. Use linear or mlp."
        )
    settings.augment.check_input(tuple(facts.input_shape))
    check_range("augment.neighbours", settings.augment.neighbours, 0, task.num_examples - 1)

    def make_network() -> Network:
        mean, std = tuple(facts.mean), tuple(facts.std)
        return Network(settings.model, task.num_classes, mean, std, jnp.dtype(precision))

    method = kind(make_network, task, settings.options)
    return WithWSC(make_network, task, settings.wsc, method) if settings.add_wsc else method
