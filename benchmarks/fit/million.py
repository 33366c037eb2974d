"""A million stored rows in 100 classes, fitted and audited, beside a tenth of them.

DATA holds `dinov2_features.npz`. Its 12,000 rows of CIFAR-100 are too few, so each row here is one
of them, moved by differences between others of its class. A fifth of the labels are made wrong.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.helpers.audit_data import mislabel
from wsc_jax import audit_dataset
from wsc_jax.estimator.look_alikes import NEIGHBOURS
from wsc_jax.neighbours import nearest

WRONG, STEP, ROWS_CHECKED = 0.2, 0.35, 300


def store_rows(data: Path, count: int, folder: Path) -> None:
    with np.load(data / "dinov2_features.npz") as stored:
        real, classes = stored["cifar100_features"].astype(np.float32), stored["cifar100_labels"]
    rng, by_class, sizes = np.random.default_rng(0), np.argsort(classes), np.bincount(classes)
    anchors = rng.integers(len(real), size=count)
    features, truth = real[anchors], classes[anchors].astype(int)
    for sign in (1, -1, 1, -1):
        others = by_class[sizes.cumsum()[truth] - 1 - rng.integers(sizes[truth])]
        for start in range(0, count, 10_000):
            features[start : start + 10_000] += sign * STEP * real[others[start : start + 10_000]]
    np.savez(
        folder / "rows.npz", features=features, truth=truth, labels=mislabel(truth, WRONG, rng)
    )


def fit_and_audit(folder: Path) -> dict[str, float]:
    """In a process of its own, whose whole CPU time and peak memory count."""
    began = time.perf_counter()
    with np.load(folder / "rows.npz") as stored:
        labels, truth = stored["labels"], stored["truth"]
        audit = audit_dataset(labels, features=stored["features"])
    audit.write(folder / "audit")
    # Unlike getrusage's, this peak does not start from the parent's.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    flagged, wrong = np.asarray(audit.table["flagged"], bool), labels != truth
    return {
        "rows": len(labels),
        "CPU minutes": time.process_time() / 60,
        "wall minutes": (time.perf_counter() - began) / 60,
        "peak GB": int(peak) * 1024 / 1e9,
        "F1 of the flags": 2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum()),
    }


def recall(name: str, features: np.ndarray) -> dict[str, Any]:
    """How many of the true nearest neighbours the index finds."""
    rows = np.random.default_rng(0).permutation(len(features))[:ROWS_CHECKED]
    began = time.process_time()
    found = nearest(features, NEIGHBOURS).index[rows]
    seconds = time.process_time() - began
    exact = nearest(features, NEIGHBOURS, rows).index  # So few rows are searched exactly.
    return {
        "neighbours of": name,
        "CPU seconds": seconds,
        f"recall of {NEIGHBOURS}": (found[:, :, None] == exact[:, None]).any(axis=1).mean(),
        "recall of the nearest": (found[:, 0] == exact[:, 0]).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--parts", nargs="+", choices=("fit", "recall"), default=["fit", "recall"])
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        print(json.dumps(fit_and_audit(args.data)))
        return
    from benchmarks.helpers.measuring import (  # It loads JAX, which a child must not.
        print_result,
        print_table,
    )

    results: dict[str, list[dict[str, Any]]] = {part: [] for part in args.parts}
    if "recall" in results:
        with np.load(args.data / "dinov2_features.npz") as stored:
            real = np.vstack([stored["cifar10_features"], stored["cifar100_features"]])
        results["recall"] += [recall(f"{n:,} real rows", real[:n]) for n in (20_000, len(real))]
    for count in args.rows:
        with tempfile.TemporaryDirectory() as scratch:
            store_rows(args.data, count, Path(scratch))
            if "fit" in results:
                command = [sys.executable, "-m", __spec__.name, scratch, "--child"]
                printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
                results["fit"].append(json.loads(printed))
            if "recall" in results:
                with np.load(Path(scratch, "rows.npz")) as stored:
                    results["recall"].append(recall(f"{count:,} rows", stored["features"]))
    for table in results.values():
        print_table(table)
    print_result(results)


if __name__ == "__main__":
    main()
