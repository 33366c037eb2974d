"""CIFAR-10 with 4,000 right labels and the rest unlabeled.

Neither paper has this setting. It is the noisy recipe without T, and has not been tuned.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "clean",
    "labels.rate": 0,
    "labels.keep": 4000,
    "model.train_projector": True,
    "wsc.weights.volume": 0,
    "wsc.weights.balance": 0,
    "wsc.ramps.consistency": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe("cifar10_nll", VALUES)
