"""WSC Table 10: the objective's terms on CIFAR-100.

The paper does not mention the volume and balance terms here, so every row keeps them.
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "noisy 0.5": ["cifar100_nll", {"labels.rate": 0.5}],
    "noisy 0.8": ["cifar100_nll", {"labels.rate": 0.8}],
    "noisy 0.9": ["cifar100_nll", {"labels.rate": 0.9}],
    "partial 0.1": ["cifar100_pll", {"labels.rate": 0.1}],
    "partial 0.2": ["cifar100_pll", {"labels.rate": 0.2}],
    "partial 0.3": ["cifar100_pll", {"labels.rate": 0.3}],
}
ROWS = {
    "supervised": {"wsc.weights.consistency": 0, "wsc.weights.wsc": 0},
    "with consistency": {"wsc.weights.wsc": 0},
    "with consistency and WSC": {},
}
QUOTED = {
    "supervised": [53.89, 41.35, 20.11, 61.5, 55.22, 35.44],
    "with consistency": [75.43, 66.4, 45.1, 75.8, 73.12, 60.16],
    "with consistency and WSC": [77.51, 71.92, 61.32, 77.26, 75.13, 69.15],
}
