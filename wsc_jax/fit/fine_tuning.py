"""Fine-tuning the encoder's last blocks with the WSC objective. It starts from the frozen model,
and is kept only if held-out labels prefer it."""

import dataclasses
import functools
import logging
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from wsc_jax import runtime
from wsc_jax.data import augment
from wsc_jax.data.feeds import DeviceFeed, StreamedFeed
from wsc_jax.data.feeds.device import fits_on_device
from wsc_jax.estimator.calibration import weigh
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.learning import Learnt, distil
from wsc_jax.estimator.logistic import Head
from wsc_jax.estimator.student import is_clear_gain
from wsc_jax.experiment.runs.checkpoint import Resume, Save
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import features_of
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.model import Fitted
from wsc_jax.images.rows import Rows, Selection
from wsc_jax.labels import LabelKind, WeakLabels
from wsc_jax.methods.base import Task
from wsc_jax.methods.wsc import WSC
from wsc_jax.methods.wsc_options import Ramps, Weights, WSCOptions
from wsc_jax.models.network import ModelSpec, Projector
from wsc_jax.models.pretrained import Pretrained
from wsc_jax.store.folder import RunFolder
from wsc_jax.training import train
from wsc_jax.training.evaluate import RecordMeans
from wsc_jax.training.optimizer import OptimizerSpec, learning_rate_schedule, make_optimizer
from wsc_jax.training.progress import ShowProgress
from wsc_jax.training.signals import StopOnSignal
from wsc_jax.training.step import Learner
from wsc_jax.transition import init_scale_for

logger = logging.getLogger(__name__)

HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 2000
BATCH_SIZE = 32
OPTIMIZER = OptimizerSpec("adamw", 5e-5, weight_decay=0.01, warmup_epochs=0.5, clip_norm=1.0)
PLAIN_SGD_RATES = {"projector": 0.05, "transition": 0.01}  # for what starts untrained
STEPS_A_CHECKPOINT = 200


def fine_tune(
    frozen: Fitted, data: LabeledFeatures, learnt: Learnt, options: FitOptions, folder: RunFolder
) -> Fitted:
    """The better of `frozen` and its fine-tuned form. Either head has learnt from every label."""
    label, held = data.answers.plurality(), _hold_out(data)
    scored = np.flatnonzero(held & label.labeled)
    if not len(scored):
        logger.warning("There are too few labels to hold any out, so nothing is fine-tuned.")
        return frozen
    start, rows = data.learn(without=held), np.flatnonzero(~data.withheld & ~held)
    images = frozen.extractor.files(data.folder.paths)
    weights, history = train_last_blocks(
        frozen.extractor, start, Selection(images, rows), label.take(rows), options, folder
    )
    extractor = dataclasses.replace(frozen.extractor, weights=weights)
    features, penalty = features_of(extractor, images), start.choices["penalty"]
    tuned = distil(features[rows], start.verdict.posterior[rows], penalty)

    likelihood = start.given.likelihood[scored]
    logits = [start.head.logits(data.features[scored]), tuned.logits(features[scored])]
    (_, before), (sharpness, after) = (_calibrated(each, likelihood) for each in logits)
    agreement = [label.take(scored).agreement(each.argmax(axis=1)) for each in logits]
    # The labels of one group rise and fall together, so they count as one piece of evidence.
    units = np.unique(_units(data)[scored], return_inverse=True)[1]
    is_kept = is_clear_gain(np.bincount(units, after - before))
    logger.info(
        f"On {len(scored):,} held-out labels, fine-tuning moved the agreement from "
        f"{agreement[0]:.1%} to {agreement[1]:.1%}, and the log-likelihood from "
        f"{before.mean():.3f} to {after.mean():.3f}. "
        + ("It is kept." if is_kept else "That is no clear gain, so the frozen model is kept.")
    )
    report = {
        "kept": is_kept,
        "agreement": agreement,
        "log_likelihood": [before.mean(), after.mean()],
    }
    result = dataclasses.replace(frozen, history=history, tuning={"fine_tuning": report})
    if not is_kept:
        return result
    rows = np.flatnonzero(~data.withheld)
    centre, kernel, bias = distil(features[rows], learnt.verdict.posterior[rows], penalty)
    head = Head(centre, kernel * sharpness, bias * sharpness)
    return dataclasses.replace(result, extractor=extractor, head=head, features=features)


def _hold_out(data: LabeledFeatures) -> np.ndarray:
    """Every fifth labeled image or group of each class, so a rare one loses none, with twins."""
    label, rng = data.answers.plurality(), np.random.default_rng(data.seed)
    rows, units = rng.permutation(np.flatnonzero(label.labeled & ~data.withheld)), _units(data)
    if data.folder.groups is not None:
        rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]
    classes, every = label.candidates[rows].argmax(axis=1), round(1 / HELD_OUT_SHARE)
    chosen = rng.permutation(
        np.concatenate([rows[classes == each][every - 1 :: every] for each in np.unique(classes)])
    )
    sizes = np.bincount(units)[units[chosen]]
    return np.isin(units, units[chosen[sizes.cumsum() - sizes < MOST_HELD_OUT]]) & ~data.withheld


def _units(data: LabeledFeatures) -> np.ndarray:
    """`int[N]`: one number for the images that are held out together."""
    return joined(data.folder.groups, data.inspection.duplicate_group)


def _calibrated(logits: np.ndarray, likelihood: np.ndarray) -> tuple[float, np.ndarray]:
    """The best factor for `logits`, and with it the log-likelihood of each row's answers."""
    rows, even = np.arange(len(logits)), np.zeros(logits.shape[1])
    sharpness = max(
        weigh([logits.astype(np.float32)], even, likelihood, rows, [1.0]).weights[0], 0.01
    )
    return sharpness, np.log((special.softmax(logits * sharpness, axis=1) * likelihood).sum(axis=1))


@dataclasses.dataclass(frozen=True, eq=False)
class Start:
    """The frozen model, parted into what is trained and what stays."""

    weights: Pretrained
    layers: str
    head: Head
    blocks: int

    @functools.cached_property
    def trained(self) -> dict[str, Any]:
        params, names = self.weights.variables["params"], self.weights.published.blocks
        head = {"kernel": np.float32(self.head.kernel), "bias": np.float32(self.head.bias)}
        return {"blocks": {name: params[name] for name in names[-self.blocks :]}, "head": head}

    @functools.cached_property
    def fixed(self) -> dict[str, Any]:
        variables, trained = self.weights.variables, self.trained["blocks"]
        rest = {name: each for name, each in variables["params"].items() if name not in trained}
        return {**variables, "params": rest}


class LastBlocks(nn.Module):
    """Stands in for `Network`. A ResNet's batch norm keeps its published statistics."""

    start: Start
    dtype: Any

    def setup(self) -> None:
        zeros = functools.partial(jax.tree.map, lambda like: jnp.zeros(like.shape))
        # The learner fills whatever lies under the name "backbone".
        self.trained = self.variable("params", "backbone", zeros, self.start.trained)
        self.fixed = self.variable("batch_stats", "backbone", zeros, self.start.fixed)
        self.projector = Projector(ModelSpec(), self.dtype)

    @nn.compact
    def __call__(self, inputs: Array, train: bool) -> tuple[Array, Array]:
        trained, fixed = self.trained.value, self.fixed.value
        variables = {**fixed, "params": {**fixed["params"], **trained["blocks"]}}
        features = self.start.weights.features(
            variables, inputs / 255, self.dtype, layers=self.start.layers
        )
        return Head(self.start.head.centre, **trained["head"]).logits(features), features

    def embed(self, features: Array, train: bool) -> Array:
        return self.projector(features, train)


def train_last_blocks(
    extractor: Extractor,
    learnt: Learnt,
    images: Rows,
    labels: WeakLabels,
    options: FitOptions,
    folder: RunFolder,
) -> tuple[Pretrained, list[dict[str, float]]]:
    """The tuned weights and the history. It continues from any checkpoint in `folder`."""
    weights = extractor.weights
    start = Start(weights, extractor.layers, learnt.head, options.fine_tune_blocks)
    learner = _learner(start, labels, 1 - learnt.given.annotators.accuracy.mean(), images, options)
    task = learner.method.task
    streams = not fits_on_device(images, task.num_classes) and StreamedFeed.is_available()
    feed = (StreamedFeed if streams else DeviceFeed)(images, labels, task.batch_size, options.seed)
    every = int(np.clip(task.total_steps // 40, 1, 50))
    saving = [Save(folder, STEPS_A_CHECKPOINT), StopOnSignal(every)]
    model = train(learner, feed, [Resume(folder), RecordMeans(every), *saving, ShowProgress()])
    blocks = model.variables["params"]["network"]["backbone"]["blocks"]
    variables = {**weights.variables, "params": {**weights.variables["params"], **blocks}}
    return dataclasses.replace(weights, variables=variables), model.history


def _learner(
    start: Start, labels: WeakLabels, error_rate: float, images: Rows, options: FitOptions
) -> Learner:
    (count, classes), devices = labels.candidates.shape, jax.device_count()
    sizes = labels.candidates[labels.labeled].sum(axis=1)
    task = Task(
        kind=LabelKind.NOISY_PARTIAL if sizes.max() > 1 else LabelKind.NOISY,
        num_classes=classes,
        num_examples=count,
        batch_size=max(min(BATCH_SIZE, count) // devices, 1) * devices,
        epochs=options.epochs,
        class_shares=labels.class_shares(),
        mean_candidates=float(sizes.mean()),
    )
    objective = WSCOptions(
        supervised="likelihood",
        targets="prediction",
        similarity="prediction",
        prior="labels",
        beta=1.2 * classes,
        init_scale=init_scale_for(float(np.clip(error_rate, 0.01, 0.6 - 0.6 / classes)), classes),
        weights=Weights(consistency=0.25, wsc=0.1, balance=0.1),
        ramps=Ramps(consistency=(0, 1)),
    )
    # No mirroring: it would turn a left arrow into a right one.
    views = augment.Augmentation(
        "pad", images.shape[1] // 8, policy="randaugment", randaugment_ops=2
    )
    dtype = jnp.bfloat16 if runtime.has_fast_bfloat16(jax.default_backend()) else jnp.float32
    method, schedule = (
        WSC(lambda: LastBlocks(start, dtype), task, objective),
        learning_rate_schedule(OPTIMIZER, task),
    )

    def make_views(key: Array, epoch: Array, index: Array, inputs: Array, *_: Any) -> Any:
        return augment.make_views(views, method.view_names(), key, epoch, index, inputs)

    return Learner(
        method=method,
        optimizer=make_optimizer(OPTIMIZER, schedule, PLAIN_SGD_RATES),
        schedule=schedule,
        make_views=make_views,
        evaluation_view=functools.partial(augment.evaluation_view, views),
        example=jax.ShapeDtypeStruct(images.shape[1:], np.uint8),
        seed=options.seed,
        matmul_precision="highest" if dtype == jnp.float32 else None,
        pretrained={"params": start.trained, "batch_stats": start.fixed},
    )
