"""WSC Table 5: real noisy labels.

Every row trains with its column's recipe, which may not be the one behind a quoted baseline.
The paper reports the best epoch. Left out, as not implemented: CORES.
"""

SEEDS = [0, 1, 2]
COLUMNS = {
    "CIFAR-10N random1": "cifar10n:random1",
    "CIFAR-10N aggregate": "cifar10n:aggregate",
    "CIFAR-10N worst": "cifar10n:worst",
    "CIFAR-100N clean": "cifar100n:clean",
    "CIFAR-100N noisy": "cifar100n:noisy",
    "Clothing1M": "clothing1m",
}
ROWS = {
    "CE": {"method": "ce"},
    "Forward": {"method": "forward"},
    "Co-teaching": {"method": "coteaching"},
    "ELR": {"method": "elr"},
    "GFWS": {"method": "gfws"},
    "SOP": {"method": "sop"},
    "WSC": {"method": "wsc"},
}
QUOTED_METRIC = "test_accuracy_best"
QUOTED = {
    "CE": [(85.02, 0.65), (87.77, 0.38), (77.69, 1.55), (76.7, 0.74), (55.5, 0.66), 69.1],
    "Forward": [(86.88, 0.5), (88.24, 0.22), (79.79, 0.46), (76.18, 0.37), (57.01, 1.03), None],
    "Co-teaching": [(90.33, 0.13), (91.2, 0.13), (83.83, 0.13), (73.46, 0.09), (60.37, 0.27), None],
    "ELR": [(94.43, 0.41), (94.83, 0.1), (91.09, 1.6), (78.57, 0.12), (66.72, 0.07), 72.9],
    "GFWS": [(94.86, 0.07), (95.3, 0.03), (93.55, 0.14), (78.53, 0.21), (68.07, 0.33), 74.02],
    "SOP": [(95.28, 0.13), (95.61, 0.13), (93.24, 0.21), (78.91, 0.43), (67.81, 0.23), 73.5],
    "WSC": [(96.13, 0.52), (96.5, 0.72), (93.6, 0.21), (81.31, 0.16), (71.0, 0.16), (74.75, 0.18)],
}
