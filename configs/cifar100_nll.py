"""CIFAR-100 with noisy labels: Tables 1 and 4 of the WSC paper.

Quoted from the paper: 79.2%, 77.5%, 71.9% and 61.3% at rates 0.2, 0.5, 0.8 and 0.9, and 76.3% for
asymmetric noise, which as far as we can tell is `:asymmetric_released`.
"""

from ml_collections import ConfigDict

from wsc_jax.config import choose, recipe

VALUES = {
    "data.name": "cifar100",
    "wsc.alpha": 2,
    "wsc.beta": 300,
    "wsc.init_scale": 2.5,
    "wsc.weights.volume": 0.01,
}
VARIANTS = {
    "symmetric": {},
    "asymmetric": {
        "labels.kind": "asymmetric",
        "labels.rate": 0.4,
        "wsc.init_scale": 1.85,
        "wsc.weights.volume": 0,
    },
    "asymmetric_released": {
        "labels.kind": "asymmetric_released",
        "labels.rate": 0.4,
        "wsc.init_scale": 1.85,
        "wsc.weights.volume": 0,
    },
}


def get_config(variant: str = "symmetric") -> ConfigDict:
    return recipe("cifar10_nll", VALUES, choose(variant, VARIANTS))
