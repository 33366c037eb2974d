"""Scikit-learn's digits with five labels for each class, and the rest unlabeled."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "clean",
    "labels.rate": 0,
    "labels.keep": 50,
    "wsc.weights.balance": 0,  # It sees only labeled rows, and a batch has about four.
    "wsc.weights.wsc": 1,
    "wsc.ramps.wsc": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe("digits_nll", VALUES)
