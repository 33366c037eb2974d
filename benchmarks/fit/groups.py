"""The search for look-alikes and the threshold of `--max-error`, on real photos.

    python -m benchmarks.fit.groups search DATA
    python -m benchmarks.fit.groups threshold DATA

DATA holds `flowers/`, `dinov2_features.npz`, `defects/` (the tiles and the steel, each with its
sheet) and `real_faults/` (the ultrasound scans and the numerals). The search sees the features and
the labels, and no name of a file. True groups only score it, and split the tiles for `threshold`.
"""

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import GroupShuffleSplit

from benchmarks.helpers.measuring import print_table
from wsc_jax import embed
from wsc_jax.estimator.given_labels import read_labels
from wsc_jax.estimator.learning import Learnt, learn
from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.fit.grouping import group_images
from wsc_jax.fit.guarantees import Trials, threshold_for
from wsc_jax.fit.layers import choose_layers
from wsc_jax.fit.novelty import learn_reference
from wsc_jax.images.listing import list_images

LAST_WIDTH = 384
SHEETS = {
    "tiles": ("defects/tiles", "defects/tiles.csv", "tile"),
    "steel": ("defects/steel", "defects/steel.csv", ""),
    "numerals": ("real_faults/numerals", "real_faults/numerals.csv", ""),
    "ultrasound": ("real_faults/ultrasound", "real_faults/ultrasound_truth.csv", "same_scan"),
    "flowers": ("flowers", "", ""),
}


class Photos(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    subjects: np.ndarray  # the true groups; without any, each row's number


def load(data: Path, name: str, size: int) -> Photos:
    if name == "cifar100":
        with np.load(data / "dinov2_features.npz") as stored:
            features, labels = (
                stored[f"cifar100_{part}"][:5000] for part in ("features", "labels")
            )
        return Photos(features.astype(np.float32), labels, np.arange(len(labels)))
    folder, sheet, column = SHEETS[name]
    files = list_images(data / folder)
    lines = (data / sheet).read_text().splitlines() if sheet else []
    rows = {row["file"]: row for row in csv.DictReader(lines)}
    labels = [rows.get(file, {}).get("label") or Path(file).parent.name for file in files]
    subjects = [rows.get(file, {}).get(column) or file for file in files]
    features = embed([data / folder / f for f in files], image_size=size, fast=True, layers="all")
    return Photos(features, *(np.unique(x, return_inverse=True)[1] for x in (labels, subjects)))


def found_groups(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    inspection, rows = inspect_images(features[:, :LAST_WIDTH]), [*map(str, range(len(labels)))]
    answers = read_labels(labels)[0]
    return group_images(features, answers, inspection, None, rows, {}, last_width=LAST_WIDTH).groups


def fitted(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> tuple[Learnt, int]:
    """As `wsc fit` does, and how many of the features it chose."""
    answers, width = read_labels(labels)[0], features.shape[1]
    if width > LAST_WIDTH and choose_layers(features, LAST_WIDTH, answers, groups, 0) == "last":
        width = LAST_WIDTH
    return learn(features[:, :width], answers, groups=groups), width


def search(name: str, photos: Photos) -> dict:
    features, labels, subjects = photos
    found, row = found_groups(features, labels), {"data": name}
    ours, true = (np.triu((g[:, None] == g) & (g >= 0), 1) for g in (found, subjects))
    ways = {"alone": np.full(len(labels), -1), "found groups": found, "true groups": subjects}
    for way, groups in ways.items():
        is_known = way != "true groups" or true.any()
        predicted = fitted(features, labels, groups)[0].predicted if is_known else None
        row[way] = 100 * np.mean(predicted == labels) if is_known else None
    both = (ours & true).sum()
    return row | {
        "% in a group": 100 * np.mean(found >= 0),
        "% of true pairs": 100 * both / true.sum() if true.any() else None,
        "% precision": 100 * both / ours.sum() if true.any() else None,
    }


def threshold(name: str, photos: Photos, targets: list[float], splits: int) -> list[dict]:
    features, labels, subjects = photos
    outcomes, confidences = {target: [] for target in targets}, []
    parts = GroupShuffleSplit(splits, test_size=0.3, random_state=0).split(labels, groups=subjects)
    for kept, held in parts:
        groups = found_groups(features[kept], labels[kept])
        learnt, width = fitted(features[kept], labels[kept], groups)
        trials = Trials(learnt.probabilities.max(axis=1), learnt.predicted == labels[kept], groups)
        new = features[held, :width]
        reference = learn_reference(features[kept, :width], groups=groups)
        logits, is_familiar = learnt.head.logits(new), reference.novelty(new) <= reference.threshold
        confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        is_wrong = logits.argmax(axis=1) != labels[held]
        confidences.append((confidence.mean(), 1 - is_wrong.mean()))
        for target, results in outcomes.items():
            above = threshold_for(trials, target).accept_above
            is_accepted = is_familiar & (confidence > (np.inf if above is None else above))
            wrong, count = (is_wrong & is_accepted).sum(), is_accepted.sum()
            results.append((is_accepted.mean(), wrong > target * count, wrong, count))
    sure, right = 100 * np.mean(confidences, axis=0)
    return [
        {
            "data": name,
            "% confidence": sure,
            "% right": right,
            "max error": target,
            "% accepted": 100 * np.mean(results, axis=0)[0],
            "% of those wrong": 100 * np.sum(results, 0)[2] / max(np.sum(results, 0)[3], 1),
            f"over it, of {splits}": int(np.sum(results, axis=0)[1]),
        }
        for target, results in outcomes.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("what", choices=("search", "threshold"))
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=[*SHEETS, "cifar100"])
    parser.add_argument("--image-size", type=int, default=224)
    parser.add_argument("--max-error", type=float, nargs="+", default=[0.02, 0.05, 0.1, 0.2])
    parser.add_argument("--splits", type=int, default=20)
    args = parser.parse_args()
    if args.what == "search":
        names = args.sets or ["tiles", "ultrasound", "flowers", "steel", "cifar100"]
        return print_table([search(n, load(args.data, n, args.image_size)) for n in names])
    for name in args.sets or ["flowers", "numerals", "tiles"]:
        photos = load(args.data, name, args.image_size)
        print_table(threshold(name, photos, args.max_error, args.splits))


if __name__ == "__main__":
    main()
