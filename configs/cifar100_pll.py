"""CIFAR-100 with partial labels: Tables 2 and 6 of the WSC paper.

Quoted from the paper: 77.9%, 77.3%, 75.1% and 69.2% at rates 0.05, 0.1, 0.2 and 0.3.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "data.name": "cifar100",
    "labels.rate": 0.1,
    "wsc.alpha": 2,
    "wsc.beta": 300,
    "wsc.repulsion": 3,
    "wsc.table_update": "geometric",
}


def get_config() -> ConfigDict:
    return recipe("cifar10_pll", VALUES)
