"""Every method on Fashion-MNIST, with one small MLP and one budget, and none of them tuned."""

SEEDS = [0, 1, 2]
_SMALL = {
    "epochs": 16,
    "eval_every": 100,
    "augment.noise": 0.3,
    "model.backbone": "mlp",
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.015,
    # WSC, like every other method, takes the weights of its paper's CIFAR-10 recipes.
    "wsc.weights.consistency": 1,
    "wsc.weights.wsc": 1,
}
_RELEASED_NOISY = {
    "wsc.repulsion": 3,
    "wsc.weights.volume": 1e-4,
    "wsc.weights.balance": 0.1,
    "wsc.ramps.consistency": (0, 0),
}
_PARTIAL = {"labels.kind": "partial", "labels.rate": 0.7, "wsc.weights.balance": 0}
COLUMNS = {
    "noisy 0.8": ["fashion_nll", _SMALL, _RELEASED_NOISY],
    "partial 0.7": ["fashion_nll", _SMALL, _PARTIAL],
}

_METHODS = {
    "noisy 0.8": ["wsc", "ce", "gfws", "forward", "elr", "sop", "coteaching", "dividemix"],
    "partial 0.7": [
        *("wsc", "ce", "gfws", "proden", "rc", "cc", "mse", "lws", "rcr", "sat"),
        *("pico", "pico_plus", "pico_plus_sat", "papi", "papi_sat"),
    ],
}
ROWS = {name: {"method": name} for names in _METHODS.values() for name in names}
SKIP = [(row, column) for row in ROWS for column in COLUMNS if row not in _METHODS[column]]
