"""CIFAR-100 with candidates from the true superclass: Tables 6 and 8 of the WSC paper.

Quoted from the paper: 78.3%, 76.7% and 66.8% at rates 0.1, 0.5 and 0.8.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "hierarchical",
    "labels.rate": 0.5,
}


def get_config() -> ConfigDict:
    return recipe("cifar100_pll", VALUES)
