"""An encoder whose features are an image's mean colour, and images for it."""

import numpy as np

from wsc_jax.models.pretrained import Pretrained
from wsc_jax.models.transformer import Architecture

PIXELS = np.random.default_rng(0).integers(256, size=(21, 20, 30, 3), dtype=np.uint8)
ARCHITECTURE = Architecture("dinov2", 3, 14, 1)
WEIGHTS = Pretrained("stand_in", {"params": {"class_token": np.ones(3, "f4")}}, (0,), (1,))


def mean_colours(extractor):
    return lambda image: np.tile(image.mean(axis=(0, 1), dtype="f4"), (extractor.width // 3, 1))
