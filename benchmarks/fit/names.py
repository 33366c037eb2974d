"""Accuracy with and without `--use-names`, by held-out predictions against the true classes.

    python -m benchmarks.fit.names DATA [flowers] [cifar100n] [tiles]

DATA holds `flowers/test/`, `defects/tiles/` with `tiles.csv`, `cifar100_full/sheet0.jpg` (a grid
of 100 by 100 images), and `real_noise/cifar100n.npz` (their features, answers and true classes).
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks.helpers.measuring import print_table
from wsc_jax import embed, runtime
from wsc_jax.answers import Answers
from wsc_jax.estimator.learning import learn
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.fit.names import read_names
from wsc_jax.images.decoding import Decoding

CIFAR_IMAGES = 1500


class Labeled(NamedTuple):
    paths: list[Any]
    class_names: list[str]
    truth: np.ndarray
    given: np.ndarray
    features: np.ndarray
    groups: np.ndarray | None = None


def photos(images: Path, sheet: Path | None = None, column: str = "") -> Labeled:
    folder = read_folder(images, sheet, SheetOptions(group_column=column))
    truth, paths = folder.answers.plurality().candidates.argmax(axis=1), list(folder.paths)
    features = embed(paths, image_size=112, fast=True, layers="all", ground="contrast")
    return Labeled(paths, list(folder.class_names), truth, truth, features, folder.groups)


def cifar100n(data: Path, place: Path) -> Labeled:
    stored, rows = np.load(data / "real_noise" / "cifar100n.npz"), slice(CIFAR_IMAGES)
    grid = np.asarray(Image.open(data / "cifar100_full" / "sheet0.jpg"))
    images = grid.reshape(100, 32, 100, 32, 3).swapaxes(1, 2).reshape(-1, 32, 32, 3)[rows]
    paths = [place / f"{number}.png" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    truth, given, features = (stored[key][rows] for key in ("truth", "answers", "features"))
    return Labeled(paths, stored["class_names"].tolist(), truth, given[:, 0], np.float32(features))


def figures(data: Labeled) -> dict[str, Any]:
    shape = (len(data.truth), len(data.class_names))
    answers = Answers.from_sets(shape, np.arange(shape[0]), data.given[:, None])
    numbered = [f"class_{number}" for number in range(shape[1])]
    meant, empty = (read_names(x, data.paths, Decoding())[1] for x in (data.class_names, numbered))
    row: dict[str, Any] = {"names alone": f"{np.mean(meant.argmax(axis=1) == data.truth):.1%}"}
    for name, evidence in {"labels alone": None, "both": meant, "both, as class_N": empty}.items():
        learnt = learn(data.features, answers, groups=data.groups, evidence=evidence)
        row[name] = f"{np.mean(learnt.predicted == data.truth):.1%}"
        if evidence is not None:
            row[name] += f" (weight {learnt.head.evidence_weight:.2f})"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=["flowers", "cifar100n", "tiles"])
    args, rows = parser.parse_args(), []
    runtime.tune_cpu_backend()
    with tempfile.TemporaryDirectory() as place:
        tiles = args.data / "defects" / "tiles"
        sets = {
            "flowers": lambda: photos(args.data / "flowers" / "test"),
            "cifar100n": lambda: cifar100n(args.data, Path(place)),
            "tiles": lambda: photos(tiles, tiles.with_suffix(".csv"), "tile"),
        }
        for name in args.sets:
            rows.append({"data": name, **figures(sets[name]())})
            print(rows[-1], flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
