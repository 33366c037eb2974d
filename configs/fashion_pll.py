"""10,000 Fashion-MNIST images, each wrong class a candidate with probability 0.8."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "partial",
    "labels.rate": 0.8,
    "wsc.weights.balance": 0,
}


def get_config() -> ConfigDict:
    return recipe("fashion_nll", VALUES)
