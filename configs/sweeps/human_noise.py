"""Real mistakes: CIFAR-100N's human labels, on the features and with the budget of the ranking.

It reads cifar100n_features.npz in the current folder, which benchmarks/trainer/make_data.py writes.
"""

SEEDS = [0, 1, 2]
TUNE_TRIALS = 8
METRICS, RANK_ROWS = ["test_accuracy"], True

_HUMAN = {"labels.kind": "given", "labels.name": "noisy_label", "labels.rate": 0}
BASE = ["cifar100_features:noisy", _HUMAN, {"epochs": 8, "data.dir": "cifar100n_features.npz"}]
ROWS = {name: {"method": name} for name in ("wsc_plus", "wsc", "ssr", "ce")}
