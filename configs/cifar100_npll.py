"""CIFAR-100 with noisy partial labels, as in the WSC authors' released configs.

Table 3 of the SAT appendix uses labels.rate=0.2, with labels.noise from 0.05 to 0.2.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "data.name": "cifar100",
    "labels.rate": 0.05,
    "wsc.alpha": 2,
    "wsc.beta": 300,
    "wsc.init_scale": 2.5,
    "wsc.weights.volume": 0.01,
}


def get_config() -> ConfigDict:
    return recipe("cifar10_npll", VALUES)
