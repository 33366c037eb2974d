"""The config that `fit` trains, derived from the images and their labels."""

import dataclasses
import math
from typing import Any

import numpy as np

from wsc_jax.data.dataset import Rows
from wsc_jax.errors import check_range
from wsc_jax.experiment.prepare import KEPT_FOR_TRAINING, spread_rows
from wsc_jax.labels import WeakLabels
from wsc_jax.transition import init_scale_for

NEIGHBOUR_SAMPLE = 4000
LARGEST_VALIDATION = 500


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """The flags of `wsc fit`. None leaves the choice to `fit`."""

    image_size: int
    weights: str
    fine_tune: bool | None
    epochs: int | None
    seed: int

    def __post_init__(self) -> None:
        check_range("--image-size", self.image_size, 32, 1024)
        check_range("--seed", self.seed, 0, 2**32 - 1)
        if self.epochs is not None:
            check_range("--epochs", self.epochs, 1)


def neighbour_error_rate(features: Rows, labels: WeakLabels) -> float:
    """A first guess at the share of wrong labels, before any training.

    Where an image's nearest neighbours agree on a class, it is very likely of that class too. So
    this counts how often its own label says otherwise, over the half where they agree most.
    """
    labeled = np.flatnonzero(labels.labeled)
    rows = labeled[spread_rows(len(labeled), NEIGHBOUR_SAMPLE)]
    sets, x = labels.candidates[rows], features[rows]
    x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-6)
    x /= np.linalg.norm(x, axis=1, keepdims=True) + 1e-6
    closeness = x @ x.T
    np.fill_diagonal(closeness, -np.inf)
    count = int(np.clip(len(rows) // (2 * sets.shape[1]), 1, 20))
    nearest = np.argpartition(-closeness, count - 1, axis=1)[:, :count]
    votes = (sets / sets.sum(axis=1, keepdims=True, dtype=np.float32))[nearest].sum(axis=1)
    surest = np.argsort(-votes.max(axis=1), kind="stable")[: (len(rows) + 1) // 2]
    return float(1 - sets[surest, votes[surest].argmax(axis=1)].mean())


def plan(
    options: FitOptions, labels: WeakLabels, error_rate: float, backbone: str, devices: int
) -> dict[str, Any]:
    """Config values by dotted key. docs/your-data.md gives the reasons for them."""
    count, classes = labels.candidates.shape
    labeled = int(labels.labeled.sum())
    spare = labeled - KEPT_FOR_TRAINING * classes
    validation = max(min(labeled // 10, LARGEST_VALIDATION, spare), 0)
    rows = count - validation
    largest_batch, steps, most_epochs = (64, 3000, 30) if options.fine_tune else (128, 1500, 200)
    batch_size = max(min(largest_batch, rows) // devices, 1) * devices
    epochs = options.epochs or int(np.clip(steps * batch_size // rows, 5, most_epochs))
    # Neighbours also disagree where the features are poor, which must not pass for pure noise.
    error_rate = float(np.clip(round(error_rate, 2), 0.01, 0.6 * (classes - 1) / classes))
    is_ambiguous = bool((labels.candidates[labels.labeled].sum(axis=1) > 1).any())
    shared = {
        "seed": options.seed,
        "epochs": epochs,
        "batch_size": batch_size,
        "eval_every": max(epochs // 20, 1),
        "log_every": int(np.clip(epochs * (rows // batch_size) // 40, 1, 50)),
        "data.name": "folder",
        "data.validation_size": validation,
        "labels.kind": "given",
        "labels.noise": error_rate if is_ambiguous else 0,
        "wsc.supervised": "likelihood",
        "wsc.targets": "prediction",
        "wsc.similarity": "prediction",
        "wsc.prior": "labels",
        "wsc.beta": round(1.2 * classes, 1),
        "wsc.init_scale": round(init_scale_for(error_rate, classes), 2),
        "wsc.weights.consistency": 0.25,
        "wsc.weights.balance": 0.1,
        "wsc.ramps.consistency": (0, 1),
    }
    if options.fine_tune:
        return {**shared, **_fine_tuning(options, backbone)}
    return {**shared, **_on_frozen_features(options, labeled, error_rate)}


def _on_frozen_features(options: FitOptions, labeled: int, error_rate: float) -> dict[str, Any]:
    return {
        "checkpoint_every": 100_000,
        "precision": "float32",
        "data.image_size": options.image_size,
        "augment.dropout": 0.3,
        "model.frozen": options.weights,
        "model.mirror": True,
        "model.backbone": "linear",
        "optimizer.learning_rate": 0.01,
        "optimizer.weight_decay": round((2 + 70 * error_rate) / math.sqrt(labeled), 4),
        "wsc.weights.wsc": 0,  # It shapes features, and these are fixed.
    }


def _fine_tuning(options: FitOptions, backbone: str) -> dict[str, Any]:
    return {
        "data.image_size": options.image_size * 8 // 7,
        "augment.crop": "resized",
        "augment.size": options.image_size,
        "augment.policy": "randaugment",
        "augment.erase": "cutout",
        "augment.cutout": 0,
        "model.pretrained": options.weights,
        "model.backbone": backbone,
        "optimizer.learning_rate": 0.01,
        "optimizer.weight_decay": 1e-4,
        "optimizer.warmup_epochs": 1,
        "wsc.weights.wsc": 0.1,
    }
