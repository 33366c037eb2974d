"""10,000 Fashion-MNIST images with 80% of the labels redrawn."""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 40,
    "eval_every": 10,
    "log_every": 100,
    "checkpoint_every": 10000,
    "data.name": "fashion_mnist",
    "data.train_size": 10000,
    "labels.kind": "symmetric",
    "labels.rate": 0.8,
    "augment.flip": True,
    "augment.erase": "cutout",
    "augment.cutout": 10,
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.05,
    "optimizer.weight_decay": 0.001,
    "wsc.weights.balance": 1,
    "wsc.ramps.consistency": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe(VALUES)
