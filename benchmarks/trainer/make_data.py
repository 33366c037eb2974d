"""Writes the .npz files of docs/results.md into the current folder, from the public CIFAR data.

    python -m benchmarks.trainer.make_data cifar100_features cifar100 cifar10 [--dir TFDS_FOLDER]

TFDS downloads the images. cifar10 also needs CIFAR-10_human.pt, and cifar100n_features needs
CIFAR-100_human.pt, in the TFDS folder. Both are in the data folder of
github.com/UCSC-REAL/cifar-10-100n. A file that exists is left as it is.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from wsc_jax import embed
from wsc_jax.cli.common import guarded, start_jax
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.files import replacing

SIZES = {"train": 10_000, "test": 2_000}  # the first images of each split
A_CLASS = {"train": 50, "test": 10}  # in cifar100.npz
ENCODER, SIDE = "facebook/dinov2-small", 168

Arrays = dict[str, np.ndarray]


def cifar10(folder: str) -> Arrays:
    """The first images, with CIFAR-10N's human labels."""
    dataset = load_dataset(DataSpec("cifar10n", folder, *SIZES.values()), seed=0)
    human = {name: labels.candidates.argmax(axis=1) for name, labels in dataset.given.items()}
    del human["clean_label"]
    return {**_arrays(dataset), **human}


def cifar100(folder: str) -> Arrays:
    """The first few images of each class."""
    dataset = load_dataset(DataSpec("cifar100", folder), seed=0)
    return _arrays(dataset, A_CLASS)


def cifar100_features(folder: str) -> Arrays:
    """The first images, as DINOv2 sees them."""
    return _features(load_dataset(DataSpec("cifar100", folder, *SIZES.values()), seed=0))


def cifar100n_features(folder: str) -> Arrays:
    """The same, with CIFAR-100N's human labels."""
    dataset = load_dataset(DataSpec("cifar100n", folder, *SIZES.values()), seed=0)
    human = dataset.given["noisy_label"].candidates.argmax(axis=1)
    return {**_features(dataset), "noisy_label": human}


def _features(dataset: Dataset) -> Arrays:
    arrays = _arrays(dataset)
    for split in SIZES:
        arrays[f"{split}_images"] = embed(arrays[f"{split}_images"], ENCODER, SIDE)
    return arrays


def _arrays(dataset: Dataset, a_class: dict[str, int] | None = None) -> Arrays:
    arrays = {"class_names": np.array(dataset.class_names)}
    for name, split in (("train", dataset.train), ("test", dataset.test)):
        rows = _first_of_each_class(split, a_class[name]) if a_class else np.arange(len(split))
        arrays |= {f"{name}_images": split.inputs[rows], f"{name}_labels": split.targets[rows]}
    return arrays


def _first_of_each_class(split: Split, count: int) -> np.ndarray:
    rows = [np.flatnonzero(split.targets == label)[:count] for label in np.unique(split.targets)]
    return np.sort(np.concatenate(rows))


MAKERS = {
    make.__name__: make for make in (cifar10, cifar100, cifar100_features, cifar100n_features)
}


def write(names: Sequence[str], folder: str) -> None:
    for name in names:
        path = Path(f"{name}.npz")
        if path.exists():
            print(f"{path} exists, and is kept. To make it again, delete it.")
            continue
        arrays = MAKERS[name](folder)
        with replacing(path) as file:
            np.savez(file, **arrays)
        print(f"Wrote {path}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="+", choices=MAKERS)
    parser.add_argument("--dir", default="", help="the TFDS folder (default: TFDS's own)")
    args = parser.parse_args()
    start_jax()
    sys.exit(guarded(lambda: write(args.names, args.dir)))
