"""Two settings for every method of `small_methods`, compared on held-out weak labels.

Report it with --metric validation_accuracy.
"""

SEEDS = [100]
_SMALL = {
    "epochs": 16,
    "eval_every": 100,
    "data.train_size": 30000,
    "data.validation_size": 20000,
    "data.test_size": 1,
    "augment.noise": 0.3,
    "model.backbone": "mlp",
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.015,
    # WSC, like every other method, starts from its paper's weights.
    "wsc.weights.consistency": 1,
    "wsc.weights.wsc": 1,
}
_NOISY = ["fashion_nll", _SMALL, {"wsc.weights.balance": 0.1, "wsc.ramps.consistency": (0, 0)}]
_PARTIAL = [
    "fashion_nll",
    _SMALL,
    {"labels.kind": "partial", "labels.rate": 0.7, "wsc.weights.balance": 0},
]
_FASTER, _SLOWER = {"optimizer.learning_rate": 0.06}, {"optimizer.learning_rate": 0.002}

# The one change tried for each method.
_NOISY_CHANGES = {
    "wsc": {
        "wsc.weights.consistency": 0.25,
        "wsc.weights.wsc": 0.05,
        "wsc.weights.balance": 0.3,
        "wsc.ramps.consistency": (0, 1),
    },
    "ce": _SLOWER,
    "forward": {"forward.warmup": 0.2},
    "elr": {"elr.weight": 1},
    "sop": {"sop.consistency": 0.25},
    "coteaching": {"coteaching.ramp": 0.5},
    "gfws": {"gfws.balance": 1},
    "dividemix": {"dividemix.warmup": 0.25},
}
_PARTIAL_CHANGES = {
    **dict.fromkeys(["wsc", "gfws", "proden", "rc", "cc", "mse", "sat", "rcr"], _FASTER),
    "lws": {"lws.beta": 2},
    "pico": {"pico.target_momentum": (0.5, 0.5)},
    "pico_plus": {"pico_plus.reliable_share": 0.95},
    "pico_plus_sat": {"pico_plus_sat.reliable_share": 0.95},
    "papi": {"papi.target_momentum": (0.5, 0.5)},
    "papi_sat": {"papi_sat.target_momentum": (0.5, 0.5)},
}

COLUMNS = {
    "noisy": _NOISY,
    "noisy, changed": _NOISY,
    "partial": _PARTIAL,
    "partial, changed": _PARTIAL,
}
ROWS = {name: {"method": name} for name in {**_NOISY_CHANGES, **_PARTIAL_CHANGES}}
EXTRA = {
    **{(name, "noisy, changed"): change for name, change in _NOISY_CHANGES.items()},
    **{(name, "partial, changed"): change for name, change in _PARTIAL_CHANGES.items()},
}
SKIP = [
    (name, column)
    for name in ROWS
    for column in COLUMNS
    if name not in (_NOISY_CHANGES if column.startswith("noisy") else _PARTIAL_CHANGES)
]
