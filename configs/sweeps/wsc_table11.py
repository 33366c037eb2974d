"""WSC Table 11: constructions of S on CIFAR-100.

The paper's rows are "w/ Env.", "w/ Env. & Sap." (its main recipe) and "w/o Env.".
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "noisy 0.5": ["cifar100_nll", {"labels.rate": 0.5}],
    "noisy 0.8": ["cifar100_nll", {"labels.rate": 0.8}],
    "noisy 0.9": ["cifar100_nll", {"labels.rate": 0.9}],
    "partial 0.05": ["cifar100_pll", {"labels.rate": 0.05}],
    "partial 0.1": ["cifar100_pll", {"labels.rate": 0.1}],
    "partial 0.2": ["cifar100_pll", {"labels.rate": 0.2}],
}
ROWS = {
    "environment": {"wsc.similarity": "inverse", "wsc.environment": "known"},
    "environment and samples": {},
    "samples": {"wsc.similarity": "bootstrap"},
}
EXTRA = {
    ("samples", "partial 0.05"): {"wsc.similarity": "enhancement"},
    ("samples", "partial 0.1"): {"wsc.similarity": "enhancement"},
    ("samples", "partial 0.2"): {"wsc.similarity": "enhancement"},
}
QUOTED = {
    "environment": [
        (75.29, 0.15),
        (67.34, 0.34),
        (55.01, 0.14),
        (76.31, 0.25),
        (75.85, 0.54),
        (71.33, 1.33),
    ],
    "environment and samples": [
        (77.51, 0.07),
        (71.92, 0.17),
        (61.32, 0.15),
        (77.88, 0.19),
        (77.26, 0.3),
        (75.13, 0.24),
    ],
    "samples": [
        (76.83, 0.91),
        (71.18, 0.75),
        (59.58, 0.38),
        (78.01, 0.45),
        (76.88, 0.25),
        (74.5, 0.25),
    ],
}
