"""A fitted run whose features are an image's mean colour."""

import dataclasses

import numpy as np

from wsc_jax.estimator.head import Head
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.model import FittedRun
from wsc_jax.fit.novelty import learn_reference
from wsc_jax.images.decoding import DEFAULT
from wsc_jax.models.pretrained import Pretrained


@dataclasses.dataclass(frozen=True)
class MeanColour(Extractor):
    width = 3

    def apply(self, variables, images):
        return (images * 1.0).mean(axis=(1, 2))


def small_run(decoding=DEFAULT, draft=False, **changes):
    """Its head has a Gaussian kernel too. Greys are familiar to it."""
    run, rng = FittedRun.__new__(FittedRun), np.random.default_rng(0)
    parts = (np.full(3, 128), np.eye(3) / 10, np.zeros(3), np.full(3, 0.01))
    parts += (np.eye(3, 4), np.eye(3))
    extractor = MeanColour(Pretrained("", {}, (), ()), 4, decoding=decoding, draft=draft)
    members = {
        **{"extractors": (extractor,), "_extractor": extractor, "example_shape": (4, 4, 3)},
        **{"class_names": ("0", "1", "2"), "variables": [np.ones(2)], "step": 0, "_names": None},
        "_head": Head(*map(np.float32, parts)),
        "reference": learn_reference(rng.normal(100, 20, (40, 3))),
        "accept_above": lambda max_error: 1 - max_error if max_error > 0.01 else None,
    }
    vars(run).update(members, **changes)
    return run
