"""Four schedules for every cell of `small_ablation`, scored on held-out weak labels."""

import runpy
from pathlib import Path

_ABLATION = runpy.run_path(str(Path(__file__).with_name("small_ablation.py")))

SEEDS = [100]
METRICS = ["validation_accuracy_last5"]

_SPARE_IMAGES = {"data.train_size": 40000, "data.validation_size": 30000}
_HELD_OUT = {
    "Fashion noisy": _SPARE_IMAGES,
    "Fashion partial": _SPARE_IMAGES,
    "CIFAR-10N": {"data.validation_size": 2000},
    "CIFAR-100 noisy": {"data.validation_size": 1000},
    "CIFAR-100 partial": {"data.validation_size": 1000},
}
_LENGTHS = {"half": 0.5, "short": 1, "double": 2, "long": 4}

COLUMNS = {name: {} for name in _LENGTHS}
ROWS, EXTRA = {}, {}
for problem, held_out in _HELD_OUT.items():
    for name, terms in _ABLATION["TERMS"].items():
        row = f"{problem}, {name}"
        ROWS[row] = [*_ABLATION["COLUMNS"][problem], held_out, terms]
        for column, length in _LENGTHS.items():
            epochs = round(length * _ABLATION["SHORT"][problem]["epochs"])
            EXTRA[row, column] = {"epochs": epochs, "probe": False}
