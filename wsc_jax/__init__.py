"""Weakly-supervised contrastive learning in JAX.

Importing this package loads neither TensorFlow nor Flax, and changes no setting of JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wsc_jax.estimator.asking import label_next
    from wsc_jax.estimator.classifier import WeakLabelClassifier
    from wsc_jax.estimator.splitting import WeakLabelKFold
    from wsc_jax.fit.audit_dataset import audit_dataset
    from wsc_jax.fit.embedding.features import embed
    from wsc_jax.losses.contrastive import wsc_loss
    from wsc_jax.losses.partial import sat_loss

__version__ = "0.1.0"
__all__ = [
    "WeakLabelClassifier",
    "WeakLabelKFold",
    "audit_dataset",
    "embed",
    "label_next",
    "sat_loss",
    "wsc_loss",
]

_HOMES = {
    "WeakLabelClassifier": "wsc_jax.estimator.classifier",
    "WeakLabelKFold": "wsc_jax.estimator.splitting",
    "audit_dataset": "wsc_jax.fit.audit_dataset",
    "embed": "wsc_jax.fit.embedding.features",
    "label_next": "wsc_jax.estimator.asking",
    "wsc_loss": "wsc_jax.losses.contrastive",
    "sat_loss": "wsc_jax.losses.partial",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which need no JAX start at once.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
