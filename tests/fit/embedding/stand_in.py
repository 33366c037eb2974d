"""An encoder whose features are an image's mean colour, and images for it."""

import numpy as np

from wsc_jax.models.pretrained import Pretrained

PIXELS = np.random.default_rng(0).integers(256, size=(21, 20, 30, 3), dtype=np.uint8)
_PARAMS = {"class_token": np.ones(3, "f4"), "patches": {"kernel": np.ones(14, "f4")}}
WEIGHTS = Pretrained("dinov2_small", {"params": _PARAMS}, (0,), (1,))


def mean_colours(extractor, variables, images):
    colours = variables["params"]["class_token"] * images.mean(axis=(1, 2))
    return colours[:, np.arange(extractor.width) % 3]
