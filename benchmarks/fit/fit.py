"""`wsc fit` on photos with a fifth of the labels wrong, beside DINOv2 with cleanlab.

    python -m benchmarks.fit.fit flowers
    python -m benchmarks.fit.fit flowers --draws 1 --image-size 112 --fine-tune --epochs 3

The folder has `train/` and `test/`, each with a subfolder for each class. Other flags go to `fit`.
"""

import argparse
import collections
import csv
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.helpers.measuring import print_table
from benchmarks.helpers.peers import Outcome, auroc, run_peers, summary
from wsc_jax import embed
from wsc_jax.cli import main as wsc
from wsc_jax.experiment import load_run
from wsc_jax.images.listing import list_images
from wsc_jax.store.tables import write_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--wrong", type=float, default=0.2)
    args, flags = parser.parse_known_args()
    train, test = args.photos / "train", args.photos / "test"
    files, test_files = list_images(train), list_images(test)
    names, y = np.unique([file.split("/")[0] for file in files], return_inverse=True)
    y_test = np.searchsorted(names, [file.split("/")[0] for file in test_files])
    outcomes = collections.defaultdict(list)
    for seed in range(args.draws):
        rng = np.random.default_rng(seed)
        is_wrong = rng.permutation(len(y)) < args.wrong * len(y)
        given = np.where(is_wrong, (y + rng.integers(1, len(names), len(y))) % len(names), y)
        with tempfile.TemporaryDirectory() as folder:
            sheet, workdir = Path(folder, "labels.csv"), Path(folder, "run")
            write_table(sheet, ("file", "label"), zip(files, names[given], strict=True))
            began = time.perf_counter()
            if wsc(["fit", str(train), f"--labels={sheet}", f"--workdir={workdir}", *flags]):
                raise SystemExit(1)
            seconds, run = time.perf_counter() - began, load_run(workdir)
            with (workdir / "audit.csv").open(newline="") as table:
                scores = {row["file"]: float(row["score"]) for row in csv.DictReader(table)}
            config = json.loads((workdir / "config.json").read_text())["fit"]
            stored = json.loads((workdir / "summary.json").read_text())
        p = run.predict_files([test / file for file in test_files])
        found = auroc(is_wrong, np.array([scores[file] for file in files]))
        outcomes["wsc fit"].append(Outcome(np.mean(p.argmax(axis=1) == y_test), found, seconds))
        print(
            f"Mean confidence {p.max(axis=1).mean():.1%}.",
            stored["choices"],
            json.dumps(config),
            stored.get("fine_tuning", ""),
        )
        encoder = {
            key: config[key] for key in ("weights", "image_size", "fast", "layers", "ground")
        }
        x, x_test = (embed(each, **encoder) for each in (train, test))
        for peer, outcome in run_peers(x, given, is_wrong, x_test, y_test, seed).items():
            outcomes[peer].append(outcome)
    print_table([{"method": method, **summary(each)} for method, each in outcomes.items()])


if __name__ == "__main__":
    main()
