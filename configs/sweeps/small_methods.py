"""Every method on Fashion-MNIST, with one small MLP, one budget and one amount of tuning."""

import runpy
from pathlib import Path

_TRIALS = runpy.run_path(str(Path(__file__).with_name("small_methods_tuning.py")))["EXTRA"]

SEEDS = [0, 1, 2]
COLUMNS = {"noisy": "fashion_mlp:noisy", "partial": "fashion_mlp:partial"}

# The methods for which each trial of `small_methods_tuning` scored best.
_WINNERS = {
    "noisy": {
        "fourth": ["sop", "coteaching"],
        "fifth": ["ce", "forward"],
        "sixth": ["wsc", "gfws", "elr", "dividemix"],
    },
    "partial": {
        "rate 0.075": ["cc", "sat"],
        "fourth": ["wsc", "rc", "lws"],
        "fifth": ["ce", "gfws", "proden"],
        "sixth": ["rcr", "mse", "pico", "pico_plus", "pico_plus_sat", "papi", "papi_sat"],
    },
}
_BEST_THREE = {"noisy": ["dividemix", "elr", "coteaching"], "partial": ["gfws", "papi_sat", "rcr"]}

EXTRA = {
    (method, kind): {"method": method, **_TRIALS[f"{method}, {kind}", trial]}
    for kind, trials in _WINNERS.items()
    for trial, methods in trials.items()
    for method in methods
}
for kind, methods in _BEST_THREE.items():
    for method in methods:
        for weight in (0.1, 1):
            added = {"add_wsc": True, "wsc.weights.wsc": weight}
            EXTRA[f"{method} + {weight} WSC", kind] = {**EXTRA[method, kind], **added}

ROWS = {row: {} for row, _ in sorted(EXTRA)}
SKIP = [(row, column) for row in ROWS for column in COLUMNS if (row, column) not in EXTRA]
