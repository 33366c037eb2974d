"""Weak labels made from true ones, or chosen among those that come with a data set."""

import logging
from collections.abc import Callable
from typing import Annotated

import numpy as np

from wsc_jax.data.dataset import Dataset
from wsc_jax.errors import UserError, check_choice
from wsc_jax.labels import LabelKind, WeakLabels
from wsc_jax.section import Section, Share

_NOISY = ("symmetric", "symmetric_other", "asymmetric", "asymmetric_released")
_PARTIAL = ("partial", "hierarchical", "instance_partial")
KINDS = ("clean", *_NOISY, *_PARTIAL, "given")

# The field's usual confusions, true to observed: CIFAR-10, Fashion-MNIST, digits.
_CONFUSIONS = (
    {"truck": "automobile", "bird": "airplane", "deer": "horse", "cat": "dog", "dog": "cat"},
    {
        "Ankle boot": "Sneaker",
        "Sneaker": "Sandal",
        "Pullover": "Shirt",
        "Coat": "Dress",
        "Dress": "Coat",
    },
    {"2": "7", "3": "8", "5": "6", "6": "5", "7": "1"},
)
_STREAM = 0x1ABE15  # Keeps these draws apart from others made from the same seed.

logger = logging.getLogger(__name__)


class Corruption(Section, name="labels"):
    kind: str = "clean"  # one of KINDS
    rate: Share = 0.0  # share of rows redrawn, or the chance that a wrong class is a candidate
    noise: Share = 0.0  # chance that a candidate set loses its true class
    keep: int = 0  # class-balanced number of rows that keep their labels; 0 is all
    name: str = ""  # which of the data set's own label sets, for kind "given"
    seed: Annotated[int, -1] = -1  # -1 follows the run's seed

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("labels.kind", self.kind, KINDS)


def corrupt(
    spec: Corruption,
    dataset: Dataset,
    run_seed: int,
    clean_probabilities: Callable[[], np.ndarray],
) -> tuple[WeakLabels, LabelKind]:
    """The training rows' weak labels, and what may be assumed of them.

    `clean_probabilities` gives a clean-trained model's `float[N, C]`. Only `instance_partial`
    calls it.
    """
    _warn_of_unused_settings(spec)
    rng = np.random.default_rng([run_seed if spec.seed < 0 else spec.seed, _STREAM])
    keep_rng = rng.spawn(1)[0]  # The same rows stay labeled whatever the kind and rate.
    targets, num_classes = dataset.train.targets, len(dataset.class_names)
    if spec.kind == "given":
        labels, kind = _given(spec, dataset)
    elif targets is None:
        raise UserError(
            f"labels.kind={spec.kind} needs true training labels, and this data set has none. "
            "Set labels.kind=given to use the labels that come with it."
        )
    elif spec.kind == "clean":
        labels, kind = WeakLabels.from_classes(targets, num_classes), LabelKind.EXACT
    elif spec.kind in _NOISY:
        observed = _noisy_classes(spec, dataset, targets, rng)
        labels, kind = WeakLabels.from_classes(observed, num_classes), LabelKind.NOISY
    else:
        chances = _joining_chances(spec, dataset, targets, clean_probabilities)
        candidates = rng.random((len(targets), num_classes), np.float32) < chances
        candidates[np.arange(len(targets)), targets] = True
        _swap_true_classes(candidates, targets, spec.noise, rng)
        labels = WeakLabels.from_candidates(candidates)
        kind = LabelKind.NOISY_PARTIAL if spec.noise > 0 else LabelKind.PARTIAL
    return (_keep_balanced(labels, targets, spec.keep, keep_rng) if spec.keep else labels), kind


def describe_labels(labels: WeakLabels, targets: np.ndarray | None) -> dict[str, float | None]:
    """The number of labeled rows, their mean candidate count, and the share of them that lack
    the true class. What cannot be known is None."""
    rows = np.flatnonzero(labels.labeled)
    wrong_share = mean_candidates = None
    if len(rows):
        mean_candidates = float(labels.candidates.sum(axis=1)[rows].mean())
        if targets is not None:
            wrong_share = float((~labels.candidates[rows, targets[rows]]).mean())
    return {"labeled": len(rows), "mean_candidates": mean_candidates, "wrong_share": wrong_share}


def _warn_of_unused_settings(spec: Corruption) -> None:
    """No refusal, since overriding only the kind leaves a recipe's other settings in place."""
    users = {"rate": (*_NOISY, *_PARTIAL), "noise": (*_PARTIAL, "given"), "name": ("given",)}
    for setting, kinds in users.items():
        if (value := getattr(spec, setting)) and spec.kind not in kinds:
            logger.warning(
                "labels.%s=%s has no effect with labels.kind=%s.", setting, value, spec.kind
            )


def _given(spec: Corruption, dataset: Dataset) -> tuple[WeakLabels, LabelKind]:
    names = list(dataset.given)
    if not names:
        raise UserError(
            "labels.kind is 'given', but this data set comes with no weak labels. Choose another "
            "labels.kind, or for CIFAR-N set data.label_file."
        )
    name = spec.name or (names[0] if len(names) == 1 else "")
    check_choice("labels.name", name, names)
    labels = dataset.given[name]
    if (labels.candidates.sum(axis=1)[labels.labeled] == 1).all():
        return labels, LabelKind.NOISY
    return labels, LabelKind.NOISY_PARTIAL if spec.noise > 0 else LabelKind.PARTIAL


def _noisy_classes(
    spec: Corruption, dataset: Dataset, targets: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    count, num_classes = len(targets), len(dataset.class_names)
    redrawn = rng.permutation(count) < round(spec.rate * count)
    if spec.kind == "symmetric":
        replacement = rng.integers(num_classes, size=count)
    elif spec.kind == "symmetric_other":
        replacement = (targets + rng.integers(1, num_classes, size=count)) % num_classes
    elif spec.kind == "asymmetric":
        replacement = _confused_with(dataset)[targets]
    else:
        replacement = _swapped_pairs(num_classes, rng)[targets]
    return np.where(redrawn, replacement, targets)


def _confused_with(dataset: Dataset) -> np.ndarray:
    """The class that each class is mistaken for, itself if none."""
    names = dataset.class_names
    if dataset.superclass is not None:
        following = np.arange(len(names))
        for group in np.unique(dataset.superclass):
            members = np.flatnonzero(dataset.superclass == group)
            following[members] = np.roll(members, -1)
        return following
    for confusions in _CONFUSIONS:
        if len(names) == 10 and {*confusions, *confusions.values()} <= set(names):
            return np.array([names.index(confusions.get(name, name)) for name in names])
    raise UserError(
        "labels.kind=asymmetric needs superclasses, or the class names of CIFAR-10, Fashion-MNIST "
        "or the digits, and this data set has neither. Use labels.kind=symmetric."
    )


def _swapped_pairs(num_classes: int, rng: np.random.Generator) -> np.ndarray:
    if num_classes % 5:
        raise UserError(
            "labels.kind=asymmetric_released swaps a pair in every five classes, and this data "
            f"set has {num_classes}. Use labels.kind=asymmetric or symmetric."
        )
    partner = np.arange(num_classes)
    for first in range(0, num_classes, 5):
        pair = first + rng.choice(5, size=2, replace=False)
        partner[pair] = pair[::-1]
    return partner


def _joining_chances(
    spec: Corruption,
    dataset: Dataset,
    targets: np.ndarray,
    clean_probabilities: Callable[[], np.ndarray],
) -> np.ndarray | float:
    """The chance that each wrong class becomes a candidate, broadcasting to `[N, C]`."""
    if spec.kind == "partial":
        return spec.rate
    if spec.kind == "hierarchical":
        if dataset.superclass is None:
            raise UserError(
                "labels.kind=hierarchical needs superclasses, as CIFAR-100 has, and this data set "
                "has none. Use labels.kind=partial."
            )
        return spec.rate * (dataset.superclass[targets, None] == dataset.superclass)
    # The floor spreads the chance evenly where a saturated softmax leaves nothing to scale.
    wrong = np.maximum(np.asarray(clean_probabilities(), np.float64), 1e-300)
    wrong[np.arange(len(targets)), targets] = 0
    return np.minimum(spec.rate * wrong / wrong.mean(axis=1, keepdims=True), 1)


def _swap_true_classes(
    candidates: np.ndarray, targets: np.ndarray, noise: float, rng: np.random.Generator
) -> None:
    """In place. A row that holds every class has nothing to swap for, and stays."""
    rows = np.flatnonzero((rng.random(len(targets)) < noise) & ~candidates.all(axis=1))
    candidates[rows, _draw_one(~candidates[rows], rng)] = True
    candidates[rows, targets[rows]] = False


def _draw_one(allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One allowed column of each row, uniformly."""
    return np.where(allowed, rng.random(allowed.shape, np.float32), -1).argmax(axis=1)


def _keep_balanced(
    labels: WeakLabels, targets: np.ndarray | None, keep: int, rng: np.random.Generator
) -> WeakLabels:
    """The classes take turns to keep a row, so one that runs out leaves its turns to the rest."""
    rows = rng.permutation(np.flatnonzero(labels.labeled))
    if keep > len(rows):
        logger.warning("labels.keep is %d, but only %d rows have labels.", keep, len(rows))
    classes = _draw_one(labels.candidates[rows], rng) if targets is None else targets[rows]
    turn = np.zeros(len(rows), int)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        turn[members] = np.arange(len(members))
    kept = np.zeros_like(labels.labeled)
    kept[rows[np.argsort(turn, kind="stable")[:keep]]] = True
    return WeakLabels.from_candidates(labels.candidates & kept[:, None])
