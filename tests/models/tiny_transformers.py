"""Narrow transformers with random weights, which cover the code without a download."""

import numpy as np

from wsc_jax.models.pretrained import Pretrained
from wsc_jax.models.transformer import ARCHITECTURES, Architecture


def register(monkeypatch, family, width=128):
    """Makes a narrow model of that family known. Returns its backbone's name."""
    monkeypatch.setitem(ARCHITECTURES, f"tiny_{family}", Architecture(family, width, 16, 2))
    return f"tiny_{family}"


def random_weights(monkeypatch, family, seed=0):
    backbone, rng = register(monkeypatch, family), np.random.default_rng(seed)

    def drawn(name, shape):
        if isinstance(shape, dict):
            return {part: drawn(part, each) for part, each in shape.items()}
        spread = np.prod(shape[:-1]) ** -0.5 if name == "kernel" else 0.1
        return np.float32(rng.normal(name == "scale", spread, shape))

    params = drawn("", ARCHITECTURES[backbone].shapes())
    return Pretrained(backbone, {"params": params}, (0.5,) * 3, (0.5,) * 3)
