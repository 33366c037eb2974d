"""What the WSC term buys, at a laptop's size: the paper's Table 10, then one change at a time.

The CIFAR columns read cifar10.npz and cifar100.npz in the current folder; see docs/results.md.
"""

SEEDS = [0, 1, 2]

_SMALL = {
    "probe": True,
    "eval_every": 100,
    "model.backbone": "mlp",
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.015,
    "wsc.weights.consistency": 0.5,
    "wsc.weights.wsc": 1,
    "wsc.weights.balance": 1,
}
_FASHION = ["fashion_nll", _SMALL, {"epochs": 16, "augment.noise": 0.3}]
_FROZEN = {
    "data.name": "npz",
    "data.train_size": 0,
    "data.image_size": 64,
    "augment.noise": 0,
    "augment.dropout": 0.5,
    "model.frozen": "timm/resnet18.a1_in1k",
    "optimizer.learning_rate": 0.02,
    "optimizer.weight_decay": 0.01,
}
_HUMAN = {"labels.kind": "given", "labels.name": "worse_label", "labels.rate": 0}
_CIFAR10 = {"epochs": 12, "data.dir": "cifar10.npz", "wsc.init_scale": 2.6}
_CIFAR100 = {"epochs": 20, "data.dir": "cifar100.npz", "wsc.alpha": 2, "wsc.beta": 300}
_PARTIAL = {"labels.kind": "partial", "wsc.weights.balance": 0}

COLUMNS = {
    "Fashion noisy": _FASHION,
    "Fashion partial": [*_FASHION, _PARTIAL],
    "CIFAR-10N": ["fashion_nll", _SMALL, _FROZEN, _CIFAR10, _HUMAN],
    "CIFAR-100 noisy": [
        "fashion_nll",
        _SMALL,
        _FROZEN,
        _CIFAR100,
        {"labels.rate": 0.5, "wsc.init_scale": 4.6},
    ],
    "CIFAR-100 partial": [
        "fashion_nll",
        _SMALL,
        _FROZEN,
        _CIFAR100,
        _PARTIAL,
        {"labels.rate": 0.1},
    ],
}

_WITHOUT = {"wsc.weights.wsc": 0}
_KNOWN_INVERSE = {"wsc.similarity": "inverse", "wsc.environment": "known"}
_TERMS = {
    "supervised": {"wsc.weights.consistency": 0, **_WITHOUT},
    "with consistency": _WITHOUT,
    "with consistency and WSC": {},
}
_SIMILARITIES = {
    "S: inverse": _KNOWN_INVERSE,
    "S: posterior": {"wsc.similarity": "posterior"},
    "S: bootstrap": {"wsc.similarity": "bootstrap"},
    "S: enhancement": {"wsc.similarity": "enhancement"},
}
_CHANGES = {
    "a tenth of the weight": {"wsc.weights.wsc": 0.1},
    "a quarter of beta": {},
    "repulsion 3": {"wsc.repulsion": 3},
    "paper's estimator": {"wsc.estimator": "paper"},
    "random projector": {"model.train_projector": False},
    "sharper S": {"wsc.temperature": 0.5},
    "stronger views": {"augment.dropout": 0.7},
    "stronger views, no WSC": {"augment.dropout": 0.7, **_WITHOUT},
    "32 epochs": {"epochs": 32},
    "32 epochs, no WSC": {"epochs": 32, **_WITHOUT},
}
ROWS = {**_TERMS, **_SIMILARITIES, **_CHANGES}
EXTRA = {
    ("a quarter of beta", "Fashion noisy"): {"wsc.beta": 3},
    ("a quarter of beta", "CIFAR-100 noisy"): {"wsc.beta": 75},
}
_NOISY = ["Fashion noisy", "CIFAR-100 noisy"]
_AMBIGUOUS = ["Fashion partial", "CIFAR-100 partial"]
SKIP = [
    *((row, "CIFAR-10N") for row in _SIMILARITIES),
    *(("S: bootstrap", column) for column in _AMBIGUOUS),
    *(("S: enhancement", column) for column in _NOISY),
    *((row, column) for row in _CHANGES for column in COLUMNS if column not in _NOISY),
]
