"""The consensus of several annotators, and how well their accuracies are estimated."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label
from crowdkit.aggregation import DawidSkene

from benchmarks.fit.audit_faults import held_out_probabilities
from benchmarks.helpers.audit_data import features_and_classes, human_labels, mislabel
from wsc_jax import WeakLabelClassifier

ACCURACIES = (0.97, 0.6, 0.6)
SETS = (("flowers", 130), ("flowers", 800), ("cifar10", 2000), ("cifar100", 2000))
DRAWS = 5


def compare(features: np.ndarray, answers: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """The accuracy of each consensus, and our largest error about an annotator."""
    model = WeakLabelClassifier(random_state=0).fit(features, answers)
    probabilities = held_out_probabilities(
        features, get_majority_vote_label(answers, verbose=False)
    )
    quality = get_label_quality_multiannotator(
        answers, probabilities, return_detailed_quality=False, verbose=False
    )
    task, worker = np.indices(answers.shape).reshape(2, -1)
    table = pd.DataFrame({"task": task, "worker": worker, "label": answers.ravel()})
    consensus = {
        "wsc": model.classes_[model.posterior_.argmax(axis=1)],
        "cleanlab": quality["label_quality"]["consensus_label"].to_numpy(),
        "dawid_skene": DawidSkene().fit_predict(table).sort_index().to_numpy(),
    }
    accuracy = (answers == truth[:, None]).mean(axis=0)
    return {
        "best_annotator": accuracy.max(),
        **{method: float(np.mean(labels == truth)) for method, labels in consensus.items()},
        "worst_accuracy_error_points": 100 * np.abs(model.annotator_accuracy_ - accuracy).max(),
    }


def simulated(data: Path) -> list[dict[str, Any]]:
    rows = []
    for name, count in SETS:
        (features, truth), runs = features_and_classes(data, name), []
        for rng in map(np.random.default_rng, range(DRAWS)):
            some = rng.permutation(len(truth))[:count]
            answers = np.stack([mislabel(truth[some], 1 - a, rng) for a in ACCURACIES], axis=1)
            runs.append(compare(features[some], answers, truth[some]))
        table = pd.DataFrame(runs)
        rows.append(
            {
                "images": f"{name}, {count}",
                **table.mean(),
                "worst_accuracy_error_points": table["worst_accuracy_error_points"].max(),
                "draws_as_good_as_best": f"{(table.wsc >= table.best_annotator).sum()} of {DRAWS}",
            }
        )
    return rows


def human(data: Path) -> list[dict[str, Any]]:
    features, truth = features_and_classes(data, "cifar10")
    answers = np.stack([human_labels(data, f"random_label{n}") for n in (1, 2, 3)], axis=1)
    return [{"images": f"CIFAR-10N, {len(truth)}", **compare(features, answers, truth)}]
