"""What the WSC term buys: the paper's Table 10 at a laptop's size.

The CIFAR columns read cifar10.npz and cifar100.npz in the current folder; see docs/results.md.
"""

SEEDS = [0, 1, 2]
METRICS = ["test_accuracy_last5", "linear_probe_accuracy"]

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
_FASHION = ["fashion_nll", _SMALL, {"augment.noise": 0.3}]
_FROZEN = [
    "fashion_nll",
    _SMALL,
    {
        "data.name": "npz",
        "data.train_size": 0,
        "data.image_size": 64,
        "augment.noise": 0,
        "augment.dropout": 0.5,
        "model.frozen": "timm/resnet18.a1_in1k",
        "optimizer.learning_rate": 0.02,
        "optimizer.weight_decay": 0.01,
    },
]
_HUMAN = {"labels.kind": "given", "labels.name": "worse_label", "labels.rate": 0}
_CIFAR100 = [*_FROZEN, {"data.dir": "cifar100.npz", "wsc.alpha": 2, "wsc.beta": 300}]
# Among 100 classes, the non-candidate loss has a small gradient.
_FASTER = {"optimizer.learning_rate": 0.2, "optimizer.weight_decay": 0.001}

COLUMNS = {
    "Fashion noisy": _FASHION,
    "Fashion partial": [*_FASHION, {"labels.kind": "partial", "wsc.weights.balance": 0}],
    "CIFAR-10N": [*_FROZEN, _HUMAN, {"data.dir": "cifar10.npz", "wsc.init_scale": 2.6}],
    "CIFAR-100 noisy": [*_CIFAR100, {"labels.rate": 0.5, "wsc.init_scale": 4.6}],
    "CIFAR-100 partial": [*_CIFAR100, _FASTER, {"labels.kind": "partial", "labels.rate": 0.1}],
}
SHORT = {name: {"epochs": n} for name, n in zip(COLUMNS, (16, 16, 12, 20, 20), strict=True)}
LONG = {name: {"epochs": 4 * short["epochs"]} for name, short in SHORT.items()}
TERMS = {
    "supervised": {"wsc.weights.consistency": 0, "wsc.weights.wsc": 0},
    "with consistency": {"wsc.weights.wsc": 0},
    "with consistency and WSC": {},
}
# The term at three times its weight, from the first step.
STRONG = {"wsc.weights.wsc": 3, "wsc.ramps.wsc": (0, 0)}

# For each row, the multiple of each column's short schedule that won `small_ablation_tuning`.
_CHOSEN = {
    "supervised": (1, 4, 0.5, 1, 4),
    "with consistency": (2, 4, 1, 1, 2),
    "with consistency and WSC": (4, 4, 1, 2, 2),
}
_ROWS = {
    **{f"tuned: {row}": (terms, _CHOSEN[row]) for row, terms in TERMS.items()},
    **{f"short: {row}": (terms, [1] * len(COLUMNS)) for row, terms in TERMS.items()},
    **{f"long: {row}": (terms, [4] * len(COLUMNS)) for row, terms in TERMS.items()},
    "long: with consistency and strong WSC": (STRONG, [4] * len(COLUMNS)),
}
ROWS = {row: terms for row, (terms, _) in _ROWS.items()}
EXTRA = {
    (row, column): {"epochs": round(length * SHORT[column]["epochs"])}
    for row, (_, lengths) in _ROWS.items()
    for column, length in zip(COLUMNS, lengths, strict=True)
}
