"""The share of new images that a model marks as unfamiliar, of its own classes and of others.

DATA holds `flowers/` (photos in class folders under `train/` and `test/`), `cifar10.npz`, and
`defects/` with `steel/`, `steel.csv`, `tiles/` and `tiles.csv`. The features are those of `wsc fit`
on a CPU, for either choice of `--layers`.
"""

import argparse
import csv
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.helpers.audit_data import flowers
from benchmarks.helpers.measuring import print_result, print_table
from wsc_jax import embed
from wsc_jax.fit.novelty import learn_reference

FOREIGN = 200


class Photos(NamedTuple):
    features: np.ndarray
    classes: np.ndarray
    tests: list[np.ndarray]  # bool[N] for each fold
    groups: np.ndarray | None = None


def photos(data: Path, layers: str) -> dict[str, Photos]:
    def features(paths: list[Path]) -> np.ndarray:
        return embed(paths, fast=True, layers=layers, ground="contrast")

    paths, classes = flowers(data)
    is_test = np.array([path.parent.parent.name == "test" for path in paths])
    sets = {"flowers": Photos(features(paths), classes, [is_test])}
    for name in ("steel", "tiles"):
        rows = list(csv.DictReader((data / "defects" / f"{name}.csv").read_text().splitlines()))
        columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        values = features([data / "defects" / name / file for file in columns["file"]])
        if "tile" in columns:
            tile = np.unique(columns["tile"], return_inverse=True)[1]
            sets[name] = Photos(values, columns["label"], [tile % 4 == k for k in range(4)], tile)
        else:
            sets[name] = Photos(values, columns["label"], [columns["split"] == "test"])
    return sets


def marked(own: Photos, known: np.ndarray, foreign: np.ndarray) -> np.ndarray:
    """The shares of ordinary and of foreign images that are marked, and the AUROC between them."""
    folds = []
    for is_test in own.tests:
        taught = known & ~is_test
        groups = None if own.groups is None else own.groups[taught]
        reference = learn_reference(own.features[taught], groups=groups)
        usual, strange = map(reference.novelty, (own.features[known & is_test], foreign))
        auroc = roc_auc_score([0] * len(usual) + [1] * len(strange), np.append(usual, strange))
        folds.append([np.mean(s > reference.threshold) for s in (usual, strange)] + [auroc])
    return np.mean(folds, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    data = parser.parse_args().data
    with np.load(data / "cifar10.npz") as stored:
        small = stored["test_images"][:FOREIGN]
    rows: list[dict[str, Any]] = []
    for layers in ("last", "all"):
        cifar = embed(small, fast=True, layers=layers)
        for name, own in photos(data, layers).items():
            left_out = [own.classes == each for each in np.unique(own.classes)]
            results = {
                "CIFAR-10": marked(own, np.ones(len(own.classes), bool), cifar),
                "a class left out": np.mean(
                    [marked(own, ~c, own.features[c]) for c in left_out], 0
                ),
            }
            for foreign, shares in results.items():
                names = ("ordinary images marked", "foreign images marked", "AUROC")
                figures = dict(zip(names, shares.tolist(), strict=True))
                rows.append({"model": name, "layers": layers, "foreign": foreign, **figures})
    print_table(rows)
    print_result({"novelty": rows})


if __name__ == "__main__":
    main()
