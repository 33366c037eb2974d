"""WeakLabelClassifier beside logistic regression and cleanlab, and on many rows and classes.

    python -m benchmarks.fit.estimator real DATA
    python -m benchmarks.fit.estimator table dinov2_features.npz CIFAR-10_human.pt
    python -m benchmarks.fit.estimator clean DATA FEATURES
    python -m benchmarks.fit.estimator few DATA FEATURES
    python -m benchmarks.fit.estimator numbers DATA FEATURES
    python -m benchmarks.fit.estimator scale --rows 10000 100000

The features file has `cifar10_features`, `cifar100_features` and the `_labels` of each: the first
10,000 training images in their original order, then test images. DATA holds those two files, and
in `real_noise/` an npz for each crowd, with `features`, `truth` and `answers`. The last is
`[N, A]`, with -1 for none. It also holds `flowers/`, `defects/` and `real_faults/`, whose features
are computed once and kept in the folder FEATURES.
"""

import argparse
import collections
import contextlib
import copy
import csv
import itertools
import resource
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from etils import epath
from scipy.stats import binomtest
from sklearn import datasets
from sklearn.metrics import f1_score

from benchmarks.helpers.audit_data import mislabel
from benchmarks.helpers.measuring import print_table
from benchmarks.helpers.peers import (
    Outcome,
    auroc,
    flagged_by_cleanlab,
    run_peers,
    summary,
    tuned_regression,
)
from wsc_jax import WeakLabelClassifier, embed, label_next
from wsc_jax.data.sources.cifar_n import read_human_labels
from wsc_jax.images.listing import list_images

TRAIN = 10_000
# The data set, how its labels are made, and at what rate. Noise redraws a label from all classes.
ROWS = {
    "CIFAR-10N worst": ("cifar10", "human", 0.0),
    "CIFAR-10, 90% noise": ("cifar10", "noise", 0.9),
    "CIFAR-100, clean": ("cifar100", "noise", 0.0),
    "CIFAR-100, 80% noise": ("cifar100", "noise", 0.8),
    "CIFAR-100, 90% noise": ("cifar100", "noise", 0.9),
    "CIFAR-100, partial 0.3": ("cifar100", "partial", 0.3),
}
PHOTOS = {
    "numerals112": "real_faults/numerals",
    "tiles": "defects/tiles",
    "flowers": "flowers",
    "steel": "defects/steel",
}
# Rounds of asking, and the labels in each.
ASKED = {"cifar100": (4, 50), "numerals112": (3, 40), "tiles": (3, 20), "flowers": (2, 20)}
# A set, the share of its labels that are made wrong, and how many rows keep theirs.
TASKS = (
    *(("numerals112", 0.3, 1000), ("tiles", 0.0, 1000), ("cifar10", 0.7, 1000)),
    *(("cifar100", 0.0, 150), ("cifar10", 0.1, 50), ("iris", 0.2, 1000)),
)
OTHER_VALUES = {
    **{"FOLDS": 2, "ROUNDS": 1, "SPREAD": 1.0, "LABELED_SHARE": 0.01, "MOST_SHIFT": 0.0},
    **{"EXACT_UP_TO": 512, "NEAR": 0.5, "FEWEST_A_CLASS": 0, "STEPS": 2},
    **{"FIRST_ERROR_RATE": 0.02, "ASSUMED_ERROR_RATE": 0.2, "PRIOR_ANSWERS": 0.1},
    **{"LEAST_WORTH": 1, "OWN_NAME_MARGIN": 0.01, "CERTAIN": 1.0},
}


def real_sets(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
    """Each set's name, features, given labels and truth. One answer is drawn for each row."""
    stored = np.load(data / "dinov2_features.npz")
    human = read_human_labels(epath.Path(data / "CIFAR-10_human.pt"))
    x, truth = stored["cifar10_features"][:TRAIN], stored["cifar10_labels"][:TRAIN]
    for name in ("aggre_label", "random_label1", "worse_label"):
        yield f"CIFAR-10N {name}", x, human[name][:TRAIN], truth
    for path in sorted((data / "real_noise").glob("*.npz")):
        crowd = np.load(path)
        answers, rng = crowd["answers"], np.random.default_rng(0)
        drawn = np.where(answers >= 0, rng.random(answers.shape), -1).argmax(axis=1)
        yield path.stem, crowd["features"], answers[np.arange(len(answers)), drawn], crowd["truth"]
    truth = stored["cifar100_labels"][:TRAIN]
    yield "CIFAR-100, clean", stored["cifar100_features"][:TRAIN], truth, truth


def real(args: argparse.Namespace) -> None:
    """People's mistakes: what is said with no check, and after a spot check."""
    unchecked, checked = [], []
    for name, x, given, truth in real_sets(args.data):
        x, is_wrong = x.astype(np.float32), given != truth
        model, theirs = (
            WeakLabelClassifier(random_state=0).fit(x, given),
            flagged_by_cleanlab(x, given),
        )
        low, high = model.error_rate_interval_
        unchecked.append(
            {
                "set": name,
                "wrong": 100 * is_wrong.mean(),
                "low": 100 * low,
                "high": 100 * high,
                "error_rate_": 100 * model.error_rate_,
                "disputed": 100 * model.disputed_.mean(),
                "cleanlab flags": 100 * theirs.mean(),
                "F1": f1_score(is_wrong, model.disputed_),
                "cleanlab's F1": f1_score(is_wrong, theirs),
            }
        )
        checked.append(
            {"set": name, **spot_checks(model, truth, is_wrong, args.checks, args.draws)}
        )
    print_table(unchecked)
    print_table(checked)
    for lines, column in ((unchecked, "F1"), (unchecked, "cleanlab's F1"), (checked, "error")):
        print(
            f"Mean {column} of the real sets: {np.mean([line[column] for line in lines[:-1]]):.3f}"
        )


def spot_checks(
    fitted: WeakLabelClassifier, truth: np.ndarray, is_wrong: np.ndarray, count: int, draws: int
) -> dict[str, float]:
    """In points, beside a plain random sample of as many rows with Wilson's interval."""
    rate, outcomes = is_wrong.mean(), []
    for seed in range(draws):
        model = copy.deepcopy(fitted).set_params(random_state=seed)
        rows = model.spot_check(count)
        low, high = model.record_checks(rows, truth[rows]).error_rate_interval_
        found = int(np.random.default_rng(seed).choice(is_wrong, count, replace=False).sum())
        plain = binomtest(found, count).proportion_ci(method="wilson")
        errors = np.abs(np.array([model.error_rate_, found / count]) - rate)
        outcomes.append((*errors, low <= rate <= high, high - low, plain.high - plain.low, high))
    columns = ("error", "plain error", "covered", "width", "plain width", "upper end")
    return dict(zip(columns, 100 * np.mean(outcomes, axis=0), strict=True))


def table(args: argparse.Namespace) -> None:
    stored, lines = np.load(args.features), []
    for title, (name, kind, rate) in ROWS.items():
        x, x_test = np.split(stored[f"{name}_features"].astype(np.float32), [TRAIN])
        y, y_test = np.split(stored[f"{name}_labels"].astype(int), [TRAIN])
        classes, outcomes, checks = y.max() + 1, collections.defaultdict(list), []
        for seed in range(args.draws):
            rng = np.random.default_rng(seed)
            given = np.where(
                rng.random(TRAIN) < rate * (kind == "noise"), rng.integers(classes, size=TRAIN), y
            )
            if kind == "human":
                given = read_human_labels(epath.Path(args.human))["worse_label"][:TRAIN]
            sets = (rng.random((TRAIN, classes)) < rate) | np.eye(classes, dtype=bool)[y]
            began = time.perf_counter()
            model = WeakLabelClassifier(random_state=seed).fit(
                x, sets if kind == "partial" else given
            )
            seconds = time.perf_counter() - began
            found = auroc(given != y, model.label_scores_)
            outcomes["ours"].append(Outcome(model.score(x_test, y_test), found, seconds))
            confidence = model.predict_proba(x_test).max(axis=1).mean()
            checks.append((confidence, np.mean(given != y), model.error_rate_))
            if kind != "partial" and seed < args.peer_draws:
                for peer, outcome in run_peers(x, given, given != y, x_test, y_test, seed).items():
                    outcomes[peer].append(outcome)
        ours = dict(
            zip(("confidence", "wrong", "estimated"), 100 * np.mean(checks, axis=0), strict=True)
        )
        for method, each in outcomes.items():
            more = ours if method == "ours" else dict.fromkeys(ours)
            lines.append({"labels": title, "method": method, **summary(each), **more})
    print_table(lines)


class Split(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    groups: np.ndarray | None
    x_test: np.ndarray
    y_test: np.ndarray


def photos(args: argparse.Namespace, name: str) -> tuple[np.ndarray, list[dict[str, str]]]:
    """The features of all layers, and each image's row of its sheet."""
    folder = args.data / PHOTOS[name]
    if not (path := args.features / f"{name}.npz").exists():
        size, files = 112 if name.endswith("112") else 224, list_images(folder)
        args.features.mkdir(exist_ok=True)
        np.savez(path, features=embed(folder, image_size=size, layers="all"), files=files)
    stored = np.load(path)
    if name == "flowers":
        rows = [dict(zip(("split", "label"), f.split("/"), strict=False)) for f in stored["files"]]
        return stored["features"], rows
    with folder.with_suffix(".csv").open() as file:
        sheet = {row["file"]: row for row in csv.DictReader(file)}
    return stored["features"], [sheet[file] for file in stored["files"]]


def splits(args: argparse.Namespace, name: str, width: int | None = 384) -> Iterator[Split]:
    """A set's own test rows if it has any, or else each third of its groups, for each draw."""
    groups, tests = None, None
    if name in PHOTOS:
        x, rows = photos(args, name)
        column = {key: np.array([row[key] for row in rows]) for key in rows[0]}
        x, y = x[:, :width], np.unique(column["label"], return_inverse=True)[1]
        groups = np.unique(column["tile"], return_inverse=True)[1] if "tile" in column else None
        tests = [column["split"] == "test"] if "split" in column else None
    elif name.startswith("cifar"):
        stored = np.load(args.data / "dinov2_features.npz")
        x, y = stored[f"{name}_features"].astype(np.float32), stored[f"{name}_labels"].astype(int)
        tests = [np.arange(len(y)) >= TRAIN]
    elif (path := args.data / "real_noise" / f"{name}.npz").exists():
        x, y = np.load(path)["features"].astype(np.float32), np.load(path)["truth"].astype(int)
        tests = [np.random.default_rng(0).permutation(len(y)) % 3 == 0]
    else:
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    if tests is None:
        units = np.arange(len(y)) if groups is None else groups
        orders = [np.random.default_rng(n).permutation(units.max() + 1) for n in range(args.draws)]
        tests = [order[units] % 3 == third for order in orders for third in range(3)]
    for test in tests:
        yield Split(x[~test], y[~test], None if groups is None else groups[~test], x[test], y[test])


def fitted(split: Split, given: Any, seed: int = 0) -> WeakLabelClassifier:
    return WeakLabelClassifier(random_state=seed).fit(split.x, given, groups=split.groups)


def clean(args: argparse.Namespace) -> None:
    """Accuracy on labels as they were published, beside a cross-validated logistic regression."""
    names = [*PHOTOS, "cifar10", "cifar100", "fer2013", "music", "sentiment"]
    names, lines = args.sets or [*names, "iris", "wine", "breast_cancer", "digits"], []
    wide = [(name, None) for name in names if name in PHOTOS]
    for name, width in [(name, 384) for name in names] + wide:
        outcomes = []
        for split in splits(args, name, width):
            models = fitted(split, split.y), tuned_regression(split.x, split.y, split.groups)
            confidence = models[0].predict_proba(split.x_test).max(axis=1).mean()
            outcomes.append([*(m.score(split.x_test, split.y_test) for m in models), confidence])
        means = zip(("ours", "logistic", "confidence"), 100 * np.mean(outcomes, 0), strict=True)
        lines.append({"set": name + ", all layers" * (width is None), **dict(means)})
    print_table(lines)


def few(args: argparse.Namespace) -> None:
    """A few labels among at most 5,000 rows: drawn at random, or chosen in rounds."""
    lines = []
    for name, (rounds, count) in ASKED.items():
        outcomes = []
        for seed, whole in zip(range(args.draws), itertools.cycle(splits(args, name))):
            rng = np.random.default_rng(seed)
            pool = rng.permutation(len(whole.y))[:5000]
            split = whole._replace(x=whole.x[pool], y=whole.y[pool], groups=None)
            drawn, chosen = np.arange(len(pool)) < rounds * count, np.zeros(len(pool), bool)
            for _ in range(rounds):
                chosen[label_next(split.x, np.where(chosen, split.y, -1), count)] = True
            models = [fitted(split._replace(x=split.x[drawn]), split.y[drawn], seed)]
            models += [fitted(split, np.where(rows, split.y, -1), seed) for rows in (drawn, chosen)]
            outcomes.append([model.score(split.x_test, split.y_test) for model in models])
        means = zip(("random", "with blanks", "chosen"), 100 * np.mean(outcomes, 0), strict=True)
        lines.append({"set": name, "labels": rounds * count, **dict(means)})
    print_table(lines)


def numbers(args: argparse.Namespace) -> None:
    """What each number that sets the model's behaviour buys: the changes with another value."""
    tasks, rng = [], np.random.default_rng(0)
    for name, wrong, labels in TASKS:
        whole = next(splits(args, name))
        split = whole._replace(x=whole.x[:1000], y=whole.y[:1000])
        given = mislabel(split.y, wrong, rng)
        tasks.append((split, np.where(rng.permutation(len(given)) < labels, given, -1)))

    def measured() -> np.ndarray:
        outcomes = []
        for split, given in tasks:
            model = WeakLabelClassifier(0, look_alikes=False).fit(
                split.x, given, groups=split.groups
            )
            is_wrong = (given != split.y)[given >= 0]
            missed = np.abs(model.label_scores_[given >= 0] - is_wrong).mean()
            outcomes.append([model.score(split.x_test, split.y_test), missed])
        return 100 * np.mean(outcomes, axis=0)

    usual, lines = measured(), []
    modules = [each for name, each in sys.modules.items() if name.startswith("wsc_jax.estimator.")]
    for name, value in OTHER_VALUES.items():
        with contextlib.ExitStack() as stack:
            for module in (each for each in modules if hasattr(each, name)):
                stack.enter_context(mock.patch.object(module, name, value))
            change = zip(("accuracy", "error of the scores"), measured() - usual, strict=True)
        lines.append({"number": name, "set to": value, **dict(change)})
    print_table(lines)


def scale(args: argparse.Namespace) -> None:
    """Gaussian classes, with a fifth of the labels redrawn."""
    rng, lines = np.random.default_rng(0), []
    centres = 0.25 * rng.standard_normal((args.classes, 384), np.float32)
    for count in sorted(args.rows):
        y = rng.permutation(count) % args.classes
        x = centres[y] + rng.standard_normal((count, 384), np.float32)
        given = np.where(rng.random(count) < 0.2, rng.integers(args.classes, size=count), y)
        began, used = time.perf_counter(), time.process_time()
        model = WeakLabelClassifier(random_state=0).fit(x, given)
        accuracy = model.score(x, y)
        lines.append(
            {
                "rows": count,
                "seconds": time.perf_counter() - began,
                "CPU seconds": time.process_time() - used,
                "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
                "accuracy": accuracy,
                "AUROC": auroc(given != y, model.label_scores_),
            }
        )
        del model
    print_table(lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parts = parser.add_subparsers(required=True)
    part = parts.add_parser("real")
    part.add_argument("data", type=Path)
    part.add_argument("--checks", type=int, default=100)
    part.add_argument("--draws", type=int, default=200)
    part.set_defaults(run=real)
    part = parts.add_parser("table")
    part.add_argument("features", type=Path)
    part.add_argument("human", type=Path)
    part.add_argument("--draws", type=int, default=3)
    part.add_argument("--peer-draws", type=int, default=3)
    part.set_defaults(run=table)
    for run in (clean, few, numbers):
        part = parts.add_parser(run.__name__)
        part.add_argument("data", type=Path)
        part.add_argument("features", type=Path)
        part.add_argument("--draws", type=int, default=3)
        part.add_argument("--sets", nargs="+", help="for clean")
        part.set_defaults(run=run)
    part = parts.add_parser("scale")
    part.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    part.add_argument("--classes", type=int, default=1000)
    part.set_defaults(run=scale)
    warnings.simplefilter("ignore")
    arguments = parser.parse_args()
    arguments.run(arguments)
