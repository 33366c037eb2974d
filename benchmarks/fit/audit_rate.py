"""The estimated error rate and its interval, against the true rate."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.helpers.audit_data import features_and_classes, mislabel
from wsc_jax import WeakLabelClassifier

ROWS = {"flowers": 800, "cifar10": 2000, "cifar100": 5000}
RATES = (0, 0.05, 0.1, 0.2, 0.3, 0.4)
DRAWS = 2


def estimate(
    features: np.ndarray, labels: np.ndarray, truth: np.ndarray, trusted: np.ndarray | None = None
) -> dict[str, Any]:
    model = WeakLabelClassifier(random_state=0).fit(features, labels, trusted)
    (low, high), rate = model.error_rate_interval_, float(np.mean(labels != truth))
    return {"wrong": rate, "estimate": model.error_rate_, "low": low, "high": high}


def planted(data: Path) -> list[dict[str, Any]]:
    rows = []
    for name, kind in itertools.product(ROWS, ("even", "next")):
        (features, truth), runs = features_and_classes(data, name), []
        for rate, draw in itertools.product(RATES, range(DRAWS)):
            rng = np.random.default_rng([round(100 * rate), draw, kind == "even"])
            some = rng.permutation(len(truth))[: ROWS[name]]
            runs.append(
                estimate(features[some], mislabel(truth[some], rate, rng, kind), truth[some])
            )
        errors = np.array([100 * (run["estimate"] - run["wrong"]) for run in runs])
        worst = np.abs(errors).argmax()
        rows.append(
            {
                "images": f"{name}, {ROWS[name]}",
                "noise": kind,
                "fits": len(runs),
                "mean_error_points": np.abs(errors).mean(),
                "worst_error_points": errors[worst],
                "worst_at": runs[worst]["wrong"],
                "within_3.5_points": int((np.abs(errors) <= 3.5).sum()),
                "covered": sum(int(run["low"] <= run["wrong"] <= run["high"]) for run in runs),
                "mean_width_points": np.mean([100 * (run["high"] - run["low"]) for run in runs]),
            }
        )
    return rows


def after_a_round(data: Path) -> list[dict[str, Any]]:
    """A fifth of the labels are wrong. The most suspect are corrected, and marked as checked."""
    rows = []
    for name in ("flowers", "cifar10"):
        (features, truth), rng = features_and_classes(data, name), np.random.default_rng(0)
        some = rng.permutation(len(truth))[: ROWS[name]]
        features, truth, labels = features[some], truth[some], mislabel(truth[some], 0.2, rng)
        scores = WeakLabelClassifier(random_state=0).fit(features, labels).label_scores_
        for share in (0.02, 0.1, 0.2):
            checked = scores >= np.quantile(scores, 1 - share)
            second = estimate(features, np.where(checked, truth, labels), truth, checked)
            rows.append({"images": f"{name}, {len(some)}", "checked": checked.mean(), **second})
    return rows
