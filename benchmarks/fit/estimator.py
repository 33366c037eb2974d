"""WeakLabelClassifier beside logistic regression and cleanlab, and on many rows and classes.

    python -m benchmarks.fit.estimator real DATA
    python -m benchmarks.fit.estimator table dinov2_features.npz CIFAR-10_human.pt
    python -m benchmarks.fit.estimator scale --rows 10000 100000

The features file has `cifar10_features`, `cifar100_features` and the `_labels` of each: the first
10,000 training images in their original order, then test images. DATA holds those two files, and
in `real_noise/` an npz for each crowd, with `features`, `truth` and `answers`. The last is
`[N, A]`, with -1 for none.
"""

import argparse
import collections
import copy
import resource
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from etils import epath
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from benchmarks.helpers.measuring import print_table
from benchmarks.helpers.peers import Outcome, auroc, flagged_by_cleanlab, run_peers, summary
from wsc_jax import WeakLabelClassifier
from wsc_jax.data.sources.cifar_n import read_human_labels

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
    stored, lines, students = np.load(args.features), [], collections.Counter()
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
            students[model.choices_["student"]] += 1
            confidence = model.predict_proba(x_test).max(axis=1).mean()
            checks.append((confidence, np.mean(given != y), model.error_rate_))
            if kind != "partial":
                for peer, outcome in run_peers(x, given, given != y, x_test, y_test, seed).items():
                    outcomes[peer].append(outcome)
        ours = dict(
            zip(("confidence", "wrong", "estimated"), 100 * np.mean(checks, axis=0), strict=True)
        )
        for method, each in outcomes.items():
            more = ours if method == "ours" else dict.fromkeys(ours)
            lines.append({"labels": title, "method": method, **summary(each), **more})
    print_table(lines)
    print(f"Chosen on held-out labels: {dict(students)}")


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
    part.set_defaults(run=table)
    part = parts.add_parser("scale")
    part.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    part.add_argument("--classes", type=int, default=1000)
    part.set_defaults(run=scale)
    arguments = parser.parse_args()
    arguments.run(arguments)
