"""Times `similarity.judge` beside `WeakLabelClassifier.fit`, on the same rows with 80% noise.

    python -m benchmarks.trainer.judge [--rows 8000 32000] [--features 256] [--classes 100]

The features are synthetic. Times are the process's CPU seconds, so run it on a CPU.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.helpers.measuring import median_ratio, print_result, print_table
from wsc_jax import WeakLabelClassifier
from wsc_jax.runtime import tune_cpu_backend
from wsc_jax.similarity import judge


def cpu_seconds(function: Callable[[], Any]) -> float:
    began = time.process_time()
    jax.block_until_ready(function())
    return time.process_time() - began


def measure(rows: int, width: int, classes: int, rounds: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=rows)
    centres = rng.normal(size=(classes, width)) * 5 / width**0.5
    features = (centres[true] + rng.normal(size=(rows, width))).astype(np.float32)
    labels = np.where(rng.random(rows) < 0.8, rng.integers(classes, size=rows), true)
    candidates = labels[:, None] == np.arange(classes)
    first, judging, fitting = cpu_seconds(lambda: judge(features, candidates)), [], []
    for _ in range(rounds):
        judging.append(cpu_seconds(lambda: judge(features, candidates)))
        fitting.append(cpu_seconds(lambda: WeakLabelClassifier().fit(features, labels)))
    return {
        "rows": rows,
        "judge, first call": first,
        "judge": statistics.median(judging),
        "WeakLabelClassifier": statistics.median(fitting),
        "ratio": median_ratio(judging, fitting),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[8000, 32000])
    parser.add_argument("--features", type=int, default=256)
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    tune_cpu_backend()
    results = [measure(rows, args.features, args.classes, args.rounds) for rows in args.rows]
    print_table(results)
    print_result({"judge": results})
