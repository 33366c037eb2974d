"""The labeled sets that the audit's benchmarks share, and labels made wrong on purpose."""

from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax import embed
from wsc_jax.images.listing import list_images

HUMAN_LABELS = 10_000  # the first rows of CIFAR-10


def features_of(images: Any) -> np.ndarray:
    """Those by which `wsc fit` looks for twins and outliers on a CPU."""
    return embed(images, fast=True, ground="contrast")


def flowers(data: Path) -> tuple[list[Path], np.ndarray]:
    """Every photo and its class."""
    paths = [data / "flowers" / file for file in list_images(data / "flowers")]
    return paths, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


def features_and_classes(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Of `flowers`, `cifar10` or `cifar100`."""
    if name == "flowers":
        paths, classes = flowers(data)
        return embed(paths), classes
    with np.load(data / "dinov2_features.npz") as stored:
        features, classes = stored[f"{name}_features"], stored[f"{name}_labels"]
    return features[:HUMAN_LABELS].astype(np.float32), classes[:HUMAN_LABELS].astype(int)


def human_labels(data: Path, name: str) -> np.ndarray:
    with np.load(data / "cifar10.npz") as stored:
        return stored[name].astype(int)


def mislabel(
    truth: np.ndarray, rate: float, rng: np.random.Generator, kind: str = "even"
) -> np.ndarray:
    """Moves a share of the labels evenly to the other classes, or all to the `next` class."""
    classes = truth.max() + 1
    shift = rng.integers(1, classes, len(truth)) if kind == "even" else 1
    return np.where(rng.random(len(truth)) < rate, (truth + shift) % classes, truth)
