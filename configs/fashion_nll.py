"""A small convolutional network on 10,000 Fashion-MNIST images, with 80% of the labels redrawn.

At this noise the labels pull weakly, and the released weights let the other terms overrule them.
These lower ones were chosen on held-out noisy labels.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 20,
    "eval_every": 5,
    "log_every": 100,
    "checkpoint_every": 10000,
    "data.name": "fashion_mnist",
    "data.train_size": 10000,
    "labels.kind": "symmetric",
    "labels.rate": 0.8,
    "augment.noise": 0.2,
    "model.backbone": "convnet",
    "model.hidden": (16, 32),
    "model.projector": (32,),
    "optimizer.learning_rate": 0.03,
    "optimizer.weight_decay": 1e-3,
    "wsc.weights.consistency": 0.25,
    "wsc.weights.wsc": 0.05,
    "wsc.weights.balance": 0.3,
    "wsc.ramps.consistency": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe(VALUES)
