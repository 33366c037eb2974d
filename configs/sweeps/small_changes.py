"""One change at a time to the WSC term: where it hurts, and on a long run where it helps."""

import runpy
from pathlib import Path

_ABLATION = runpy.run_path(str(Path(__file__).with_name("small_ablation.py")))
_PROBLEMS, _SHORT, _LONG = (_ABLATION[name] for name in ("COLUMNS", "SHORT", "LONG"))

SEEDS = [0, 1, 2]
METRICS = _ABLATION["METRICS"]

_FASHION, _CIFAR, _CIFAR_LONG = "Fashion noisy", "CIFAR-100 noisy", "CIFAR-100 noisy, long"
COLUMNS = {
    _FASHION: [*_PROBLEMS[_FASHION], _SHORT[_FASHION]],
    _CIFAR: [*_PROBLEMS[_CIFAR], _SHORT[_CIFAR]],
    _CIFAR_LONG: [*_PROBLEMS[_CIFAR], _LONG[_CIFAR], _ABLATION["STRONG"]],
}

_WITHOUT = {"wsc.weights.wsc": 0, "wsc.ramps.wsc": (0, 1)}
_ONLY_LONG = {
    "ramped": {"wsc.ramps.wsc": (0, 1)},
    "alpha 0": {"wsc.alpha": 0},
    "beta 0": {"wsc.beta": 0},
    "no WSC, triple consistency": {**_WITHOUT, "wsc.weights.consistency": 1.5},
    "no WSC, triple weight decay": {**_WITHOUT, "optimizer.weight_decay": 0.03},
}
ROWS = {
    "no WSC": _WITHOUT,
    "WSC": {},
    "a tenth of the weight": {"wsc.weights.wsc": 0.1},
    "a quarter of beta": {"wsc.beta": 75},
    "repulsion 3": {"wsc.repulsion": 3},
    "paper's estimator": {"wsc.estimator": "paper"},
    "random projector": {"model.train_projector": False},
    "sharper S": {"wsc.temperature": 0.5},
    "stronger views": {"augment.dropout": 0.7},
    "stronger views, no WSC": {"augment.dropout": 0.7, **_WITHOUT},
    **_ONLY_LONG,
}
EXTRA = {
    ("a tenth of the weight", _CIFAR_LONG): {"wsc.weights.wsc": 0.3},
    ("a quarter of beta", _FASHION): {"wsc.beta": 3},
}
SKIP = [(row, column) for row in _ONLY_LONG for column in (_FASHION, _CIFAR)]
