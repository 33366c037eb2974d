"""Constructions of S: the paper's Table 11 at a laptop's size."""

import runpy
from pathlib import Path

_ABLATION = runpy.run_path(str(Path(__file__).with_name("small_ablation.py")))
_PROBLEMS, _SHORT, _LONG = (_ABLATION[name] for name in ("COLUMNS", "SHORT", "LONG"))

SEEDS = [0, 1, 2]
METRICS = _ABLATION["METRICS"]

_CIFAR = "CIFAR-100 noisy"
COLUMNS = {
    **{name: [*_PROBLEMS[name], _SHORT[name]] for name in _PROBLEMS if name != "CIFAR-10N"},
    f"{_CIFAR}, long": [*_PROBLEMS[_CIFAR], _LONG[_CIFAR], _ABLATION["STRONG"]],
}
ROWS = {
    "default": {},
    "inverse": {"wsc.similarity": "inverse", "wsc.environment": "known"},
    "posterior": {"wsc.similarity": "posterior"},
    "bootstrap": {"wsc.similarity": "bootstrap"},
    "enhancement": {"wsc.similarity": "enhancement"},
}
SKIP = [("bootstrap" if "partial" in column else "enhancement", column) for column in COLUMNS]
