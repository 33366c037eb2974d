"""A small convolutional network on 10,000 Fashion-MNIST images, with partial labels at rate 0.8.

The settings were chosen on held-out candidate sets.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 48,
    "labels.kind": "partial",
    "labels.rate": 0.8,
    "augment.noise": 0.1,
    "augment.erase": "cutout",
    "augment.cutout": 10,
    "model.hidden": (16, 32, 64),
    "optimizer.learning_rate": 0.05,
    "optimizer.weight_decay": 3e-3,
    "wsc.weights.consistency": 0.6,
    "wsc.weights.wsc": 0.3,
    "wsc.weights.balance": 0,
}


def get_config() -> ConfigDict:
    return recipe("fashion_nll", VALUES)
