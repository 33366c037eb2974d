"""Weak and strong views of a batch, made on the device inside the train step."""

from wsc_jax.data.augment.settings import Augmentation
from wsc_jax.data.augment.views import (
    VIEW_NAMES,
    evaluation_view,
    make_views,
    strong_view,
    weak_view,
)

__all__ = [
    "VIEW_NAMES",
    "Augmentation",
    "evaluation_view",
    "make_views",
    "strong_view",
    "weak_view",
]
