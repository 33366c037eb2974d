"""Scikit-learn's digits, each wrong class a candidate with probability 0.7."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "partial",
    "labels.rate": 0.7,
    "wsc.weights.balance": 0.3,  # Without it, an occasional run loses a class.
    "wsc.weights.wsc": 1,
    "wsc.ramps.wsc": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe("digits_nll", VALUES)
