"""WSC Table 1: simulated noisy labels.

Every row trains with its column's recipe, which may not be the one behind a quoted baseline.
Left out, as not implemented: ULAREF, ProMix, MOIT, Sel-CL and TCL.
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "CIFAR-10 sym. 0.5": ["cifar10_nll", {"labels.rate": 0.5}],
    "CIFAR-10 sym. 0.8": ["cifar10_nll", {"labels.rate": 0.8}],
    "CIFAR-10 sym. 0.9": ["cifar10_nll", {"labels.rate": 0.9}],
    "CIFAR-10 asym. 0.4": "cifar10_nll:asymmetric",
    "CIFAR-100 sym. 0.2": ["cifar100_nll", {"labels.rate": 0.2}],
    "CIFAR-100 sym. 0.5": ["cifar100_nll", {"labels.rate": 0.5}],
    "CIFAR-100 sym. 0.8": ["cifar100_nll", {"labels.rate": 0.8}],
    "CIFAR-100 sym. 0.9": ["cifar100_nll", {"labels.rate": 0.9}],
    "CIFAR-100 asym. 0.4": "cifar100_nll:asymmetric_released",
}
ROWS = {
    "CE": {"method": "ce"},
    "DivideMix": {"method": "dividemix"},
    "ELR": {"method": "elr"},
    "SOP": {"method": "sop"},
    "GFWS": {"method": "gfws"},
    "WSC": {"method": "wsc"},
}
QUOTED = {
    "CE": [80.7, 65.8, 42.7, 82.2, 58.1, 47.1, 23.8, 3.5, 43.34],
    "DivideMix": [94.6, 93.2, 76.0, 93.4, 77.1, 74.6, 60.2, 31.0, 55.57],
    "ELR": [94.8, 93.3, 78.7, 93.0, 77.9, 73.8, 60.8, 33.4, 69.94],
    "SOP": [95.5, 94.0, None, 93.8, 78.8, 75.9, 63.3, None, 69.53],
    "GFWS": [96.6, 94.12, 84.22, 94.75, 77.49, 75.51, 66.46, 45.82, 75.82],
    "WSC": [
        (95.79, 0.19),
        (94.62, 0.07),
        (90.93, 0.14),
        (95.22, 0.09),
        (79.21, 0.13),
        (77.51, 0.17),
        (71.92, 0.17),
        (61.32, 0.15),
        (76.31, 0.32),
    ],
}
