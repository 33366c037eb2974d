"""An MLP on DINOv2's features of 10,000 CIFAR-100 images, of which 2,000 are held out.

`:noisy` redraws 80% of the labels, and `:partial` draws candidate sets at rate 0.1. It reads
cifar100_features.npz in the current folder, which benchmarks/trainer/make_data.py writes.
`:noisy_tuned` and `:noisier_tuned` are the cells of `wsc sweep neighbour_views` that won on
held-out labels, at 80% and 90% noise.
"""

from ml_collections import ConfigDict

from wsc_jax.config import choose, recipe

VALUES = {
    "epochs": 12,
    "eval_every": 100,
    "log_every": 100,
    "checkpoint_every": 10000,
    "data.name": "npz",
    "data.dir": "cifar100_features.npz",
    "data.validation_size": 2000,
    "augment.dropout": 0.3,
    "model.hidden": (256,),
    "model.projector": (128,),
    "optimizer.learning_rate": 0.05,
    "optimizer.weight_decay": 1e-3,
    "wsc.alpha": 2,
    "wsc.beta": 300,
    "wsc.repulsion": 3,
}
VARIANTS = {
    "noisy": {
        "labels.kind": "symmetric",
        "labels.rate": 0.8,
        "wsc.init_scale": 2.5,
        "wsc.weights.balance": 1,
    },
    "partial": {"labels.kind": "partial", "labels.rate": 0.1},
}
VARIANTS["noisy_tuned"] = {
    **VARIANTS["noisy"],
    "optimizer.learning_rate": 0.119,
    "optimizer.weight_decay": 0.00392,
    "wsc.weights.wsc": 1.09,
    "wsc.weights.consistency": 0.999,
    "wsc.weights.balance": 0.298,
}
VARIANTS["noisier_tuned"] = {
    **VARIANTS["noisy"],
    "labels.rate": 0.9,
    "augment.neighbours": 10,
    "optimizer.learning_rate": 0.119,
    "optimizer.weight_decay": 0.00392,
    "wsc.weights.wsc": 1.09,
    "wsc.weights.consistency": 0.999,
    "wsc.weights.balance": 0.298,
    "wsc.ramps.consistency": (0, 0),
}


def get_config(variant: str = "noisy") -> ConfigDict:
    return recipe(VALUES, choose(variant, VARIANTS))
