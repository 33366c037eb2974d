"""A small MLP on 10,000 Fashion-MNIST images, quick enough to compare many methods on a laptop.

`:noisy` redraws 80% of the labels, and `:partial` draws candidate sets at rate 0.7. WSC has the
weights of its CIFAR-10 recipes, as every baseline has its own paper's. They are too strong for
so short a run on noisy labels; `wsc sweep small_methods` has each method's tuned settings.
"""

from ml_collections import ConfigDict

from wsc_jax.config import choose, recipe

VALUES = {
    "epochs": 16,
    "eval_every": 100,
    "augment.noise": 0.3,
    "model.backbone": "mlp",
    "model.hidden": (128, 128),
    "model.projector": (128, 64),
    "optimizer.learning_rate": 0.015,
    "wsc.weights.consistency": 1,
    "wsc.weights.wsc": 1,
}
VARIANTS = {
    "noisy": {
        "wsc.repulsion": 3,
        "wsc.weights.volume": 1e-4,
        "wsc.weights.balance": 0.1,
        "wsc.ramps.consistency": (0, 0),
    },
    "partial": {"labels.kind": "partial", "labels.rate": 0.7, "wsc.weights.balance": 0},
}


def get_config(variant: str = "noisy") -> ConfigDict:
    return recipe("fashion_nll", VALUES, choose(variant, VARIANTS))
