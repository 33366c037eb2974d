"""Scikit-learn's digits with candidate sets at rate 0.3, a fifth of which lack the true class."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "labels.kind": "partial",
    "labels.rate": 0.3,
    "labels.noise": 0.2,
    "wsc.init_scale": 2.5,
    "wsc.weights.wsc": 1,
    "wsc.ramps.wsc": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe("digits_nll", VALUES)
