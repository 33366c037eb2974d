"""`wsc fit` with and without `--fine-tune`: accuracy, confidence, flagged labels and CPU time.

    python -m benchmarks.fit.fine_tuning numerals numerals.csv --verdicts numerals_truth.csv
    python -m benchmarks.fit.fine_tuning numerals numerals.csv --wrong 0.3
    python -m benchmarks.fit.fine_tuning tiles tiles.csv --group-column tile
    python -m benchmarks.fit.fine_tuning flowers

The held-out agreement is that of models that each learnt from two thirds of the training groups.
"""

import argparse
import csv
import dataclasses
import logging
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from benchmarks.helpers.measuring import print_table
from wsc_jax import runtime
from wsc_jax.answers import Answers
from wsc_jax.estimator.learning import Learnt
from wsc_jax.fit.fine_tuning.cost import advice
from wsc_jax.fit.fine_tuning.judging import fine_tune
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.store.folder import RunFolder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("sheet", type=Path, nargs="?")
    parser.add_argument("--group-column", default="")
    parser.add_argument("--wrong", type=float, default=0, help="share of labels to make wrong")
    parser.add_argument("--verdicts", type=Path, help="a sheet whose `verdict` is `kept` if right")
    parser.add_argument("--image-size", type=int, default=112)
    parser.add_argument("--epochs", type=int, default=FitOptions.epochs)
    parser.add_argument("--blocks", type=int, default=FitOptions.fine_tune_blocks)
    args = parser.parse_args()
    runtime.tune_cpu_backend()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("wsc_jax").setLevel(logging.INFO)

    folder = read_folder(args.images, args.sheet, SheetOptions(group_column=args.group_column))
    truth, is_test = folder.answers.plurality().candidates.argmax(axis=1), folder.split == "test"
    rng, classes, given = np.random.default_rng(0), len(folder.class_names), truth.copy()
    moved = rng.permutation(np.flatnonzero(~is_test))[: round(args.wrong * (~is_test).sum())]
    given[moved] = (truth[moved] + rng.integers(1, classes, len(moved))) % classes
    answers = Answers.from_sets((len(given), classes), np.arange(len(given)), given[:, None])
    is_wrong = given != truth
    if args.verdicts:
        with args.verdicts.open(newline="") as file:
            verdicts = {row["file"]: row["verdict"] for row in csv.DictReader(file)}
        is_wrong |= np.array([verdicts[name] != "kept" for name in folder.files])

    def figures(learnt: Learnt, features: np.ndarray) -> dict[str, Any]:
        logits = learnt.head.logits(features[is_test])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        right, flagged = logits.argmax(axis=1) == truth[is_test], learnt.verdict.disputed
        return {
            "test accuracy": f"{right.mean():.1%}" if is_test.any() else None,
            "mean confidence": f"{np.mean(1 / odds.sum(axis=1)):.1%}" if is_test.any() else None,
            "F1": f1_score(is_wrong[~is_test], flagged[~is_test]) if is_wrong.any() else None,
            "CPU seconds so far": round(time.process_time()),
        }

    options = FitOptions(args.image_size, epochs=args.epochs, fine_tune_blocks=args.blocks)
    data = LabeledFeatures.embed(dataclasses.replace(folder, answers=answers), options)
    learnt = data.learn()
    frozen = figures(learnt, data.features)
    print(frozen, advice(data, learnt, options), flush=True)
    with tempfile.TemporaryDirectory() as place:
        tuned = fine_tune(data, learnt, options, RunFolder(place), 0)
    before, after = (f"{share:.1%}" for share in tuned.report["agreement"])
    name = "fine-tuned" if tuned.report["kept"] else "fine-tuned, and not kept"
    print_table(
        [
            {"model": "frozen", "held-out agreement": before, **frozen},
            {"model": name, "held-out agreement": after, **figures(tuned.learnt, tuned.features)},
        ]
    )


if __name__ == "__main__":
    main()
