"""From a config to the examples and weak labels that a run trains and is scored on."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from wsc_jax.config.settings import Settings
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources import load_dataset, published_shape
from wsc_jax.data.spool import Spool
from wsc_jax.errors import UserError
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import feature_batches
from wsc_jax.images.rows import Rows
from wsc_jax.labels import LabelKind, WeakLabels
from wsc_jax.methods.base import Task
from wsc_jax.models.pretrained import Pretrained, load_pretrained

logger = logging.getLogger(__name__)

Arrays = Mapping[str, Any]
SAMPLE_VALUES = 1 << 22  # read to estimate the inputs' mean and spread
KEPT_FOR_TRAINING = 3  # rows of each class that are never held out


@dataclasses.dataclass(frozen=True)
class Facts:
    """The content of `task.json`."""

    class_names: list[str]
    kind: str
    num_examples: int
    example_shape: list[int]  # of one example, as the source holds it
    input_shape: list[int]  # of what is trained on: the example, or its frozen features
    mean: list[float]
    std: list[float]
    class_shares: list[float]
    mean_candidates: float
    candidate_rates: list[list[float]] | None
    inputs_digest: str

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> "Facts":
        return cls(**{field.name: content[field.name] for field in dataclasses.fields(cls)})

    def task(self, settings: Settings) -> Task:
        if settings.batch_size > self.num_examples:
            raise UserError(
                f"batch_size is {settings.batch_size}, but there are only {self.num_examples} "
                "training examples. Lower batch_size."
            )
        return Task(
            kind=LabelKind(self.kind),
            num_classes=len(self.class_names),
            num_examples=self.num_examples,
            batch_size=settings.batch_size,
            epochs=settings.epochs,
            class_shares=np.array(self.class_shares),
            mean_candidates=self.mean_candidates,
            candidate_rates=np.array(self.candidate_rates) if self.candidate_rates else None,
        )


def settings_of(config: ConfigDict, arrays: Arrays | None) -> Settings:
    """With `arrays` the stored config says so, or repeating it would train on other data."""
    settings = Settings.from_config(config)
    if arrays is None:
        return settings
    data = dataclasses.replace(settings.data, name="arrays", dir="")
    return dataclasses.replace(settings, data=data)


def load_examples(settings: Settings, arrays: Arrays | None = None) -> Dataset:
    dataset, kind = load_dataset(settings.data, settings.seed, arrays), settings.labels.kind
    is_benchmark = published_shape(settings.data) is not None
    if dataset.given and dataset.train.targets is not None and kind != "given" and not is_benchmark:
        used = "the true labels" if kind == "clean" else "labels simulated from the true ones"
        choose = ", and labels.name to one" if len(dataset.given) > 1 else ""
        logger.warning(
            f"With labels.kind={kind} this trains on {used}, and not on the data's own weak labels "
            f"({', '.join(dataset.given)}). To train on those, set labels.kind=given{choose}."
        )
    return dataset


def own_validation(
    settings: Settings, dataset: Dataset, *, holds_out: bool
) -> tuple[Split, WeakLabels] | None:
    """The data's validation split, with the label set that is trained on or else its true one."""
    split = dataset.validation
    if split is None:
        return None
    unused = "The data's own validation split is not used, since"
    if holds_out:
        logger.warning(f"{unused} training rows are held out instead (data.validation_size).")
        return None
    name = settings.labels.name or next(iter(dataset.given), "")
    labels = dataset.given_validation.get(name) if settings.labels.kind == "given" else None
    if labels is None and split.targets is not None:
        labels = WeakLabels.from_classes(split.targets, len(dataset.class_names))
    if labels is None or not labels.labeled.any():
        logger.warning(f"{unused} it has neither true labels nor the set that is trained on.")
        return None
    return split, labels


@dataclasses.dataclass(frozen=True)
class Prepared:
    train: Split
    labels: WeakLabels
    validation: Split
    validation_labels: WeakLabels
    test: Split | None
    facts: Facts
    pretrained: Pretrained | None
    extractor: Extractor | None


def hold_out(labels: WeakLabels, size: int, seed: int) -> np.ndarray:
    """Marks `size` labeled rows at random, sparing a few of each class however rare it is."""
    if not labels.labeled.any():
        raise UserError("No training example has a label. Label a few of each class.")
    held_out = np.zeros_like(labels.labeled)
    if size:
        rows = np.random.default_rng([seed, 0x4E1D]).permutation(np.flatnonzero(labels.labeled))
        sets = labels.candidates[rows]
        spared = (sets & (sets.cumsum(axis=0, dtype=np.int32) <= KEPT_FOR_TRAINING)).any(axis=1)
        if size > (~spared).sum():
            raise UserError(
                f"data.validation_size is {size}, but only {(~spared).sum()} labeled rows can be "
                "spared. Lower it."
            )
        held_out[rows[~spared][:size]] = True
    return held_out


def digest_inputs(dataset: Dataset) -> str:
    """Tells one data set from another by a sample of its examples."""
    return dataset.digest or hashlib.sha256(_sample(dataset.train.inputs).tobytes()).hexdigest()


def prepare(
    settings: Settings, dataset: Dataset, labels: WeakLabels, kind: LabelKind, held_out: np.ndarray
) -> Prepared:
    train, test, pretrained, extractor = dataset.train, dataset.test, None, None
    if settings.model.frozen:
        weights = load_pretrained(settings.model.frozen)
        extractor = Extractor(weights, settings.data.image_size, settings.model.mirror)
        train = Split(_features(extractor, train.inputs), train.targets)
        test = test and Split(_features(extractor, test.inputs), test.targets)

    rows, held_rows = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    if settings.model.pretrained:
        pretrained = _load_backbone(settings)
        mean, std = 255 * np.array(pretrained.mean), 255 * np.array(pretrained.std)
    else:
        mean, std = _mean_and_std(train.inputs)
    kept, kept_labels = train.take(rows), labels.take(rows)
    facts = Facts(
        class_names=list(dataset.class_names),
        kind=str(kind),
        num_examples=len(rows),
        example_shape=list(dataset.train.inputs.shape[1:]),
        input_shape=list(train.inputs.shape[1:]),
        mean=mean.tolist(),
        std=std.tolist(),
        class_shares=kept_labels.class_shares().tolist(),
        mean_candidates=float(kept_labels.candidates[kept_labels.labeled].sum(axis=1).mean()),
        candidate_rates=_candidate_rates(kept_labels, kept.targets),
        inputs_digest=digest_inputs(dataset),
    )
    validation, validation_labels = train.take(held_rows), labels.take(held_rows)
    if own := own_validation(settings, dataset, holds_out=bool(held_out.any())):
        validation, validation_labels = own
        if extractor:
            validation = Split(_features(extractor, validation.inputs), validation.targets)
    return Prepared(
        kept, kept_labels, validation, validation_labels, test, facts, pretrained, extractor
    )


def spread_rows(count: int, most: int) -> np.ndarray:
    """At most `most` rows, evenly spaced, since a data set may be sorted by class."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _load_backbone(settings: Settings) -> Pretrained:
    pretrained = load_pretrained(settings.model.pretrained)
    if pretrained.backbone != settings.model.backbone:
        raise UserError(
            f"model.pretrained holds a {pretrained.backbone}, but model.backbone is "
            f"{settings.model.backbone}. Set model.backbone={pretrained.backbone}."
        )
    return pretrained


def _features(extractor: Extractor, images: Rows) -> Rows:
    if len(images.shape) != 4:
        raise UserError("model.frozen needs images, and the inputs are feature vectors.")
    features = Spool((images.shape[0], extractor.width), np.float32)
    for rows, values in feature_batches(extractor, images):
        features.write(rows, values)
    return features


def _sample(inputs: Rows) -> np.ndarray:
    most = max(SAMPLE_VALUES // int(np.prod(inputs.shape[1:])), 64)
    return inputs[spread_rows(inputs.shape[0], most)]


def _mean_and_std(inputs: Rows) -> tuple[np.ndarray, np.ndarray]:
    values = _sample(inputs).reshape(-1, inputs.shape[-1]).astype(np.float64)
    std = values.std(axis=0)
    # A feature that hardly varies in the sample must not be blown up.
    return values.mean(axis=0), np.maximum(std, max(0.1 * std.mean(), 1e-6))


def _candidate_rates(labels: WeakLabels, targets: np.ndarray | None) -> list[list[float]] | None:
    if targets is None:
        return None
    rates = np.eye(labels.candidates.shape[1])
    for true in np.unique(targets[labels.labeled]):
        rates[true] = labels.candidates[labels.labeled & (targets == true)].mean(axis=0)
    return rates.round(6).tolist()
