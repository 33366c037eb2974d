"""A run small enough for any test: 48 digits, three steps an epoch."""

from wsc_jax.config import recipe

TINY = {
    "epochs": 2,
    "batch_size": 16,
    "log_every": 2,
    "data.name": "digits",
    "data.train_size": 48,
    "data.test_size": 21,
    "model.hidden": (16,),
    "model.projector": (8,),
}
NOISY = {"labels.kind": "symmetric", "labels.rate": 0.3}
PARTIAL = {"labels.kind": "partial", "labels.rate": 0.3}


def tiny_config(*layers):
    return recipe(TINY, *layers)


def as_flags(*layers):
    return [f"--config.{key}={value}" for layer in layers for key, value in layer.items()]
