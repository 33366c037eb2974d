"""Scikit-learn's digits with 80% of the labels redrawn. Nothing to download."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 100,
    "eval_every": 10,
    "log_every": 100,
    "checkpoint_every": 10000,
    "data.name": "digits",
    "labels.kind": "symmetric",
    "labels.rate": 0.8,
    "augment.jitter": 0.6,
    "augment.noise": 0.2,
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.02,
    "optimizer.weight_decay": 0.001,
    "wsc.target_temperature": 0.5,
    "wsc.weights.balance": 1,
    # Strong from the start, since a hundred epochs are enough to memorise.
    "wsc.weights.wsc": 3,
    "wsc.ramps.wsc": (0, 0),
    "wsc.ramps.consistency": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe(VALUES)
