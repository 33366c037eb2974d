"""The model that is kept. It loads nothing but NumPy, so that a prediction starts at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Head(NamedTuple):
    """A classifier on the features as they were given: linear, or with a Gaussian kernel too."""

    centre: np.ndarray  # [F]
    kernel: np.ndarray  # [F, C]
    bias: np.ndarray  # [C]
    scale: np.ndarray | None = None  # [F], which takes centred features to the landmarks' units
    landmarks: np.ndarray | None = None  # [L, F]
    dual: np.ndarray | None = None  # [L, C], the weights of the likeness to each landmark
    evidence_weight: float = 0.0

    def logits(self, features: Any, evidence: Any = None) -> Any:
        """`[N, C]`, of features `[N, F]` in NumPy, in JAX, or sparse.

        `evidence` `[N, C]` is needed if the head was learnt with some, and gave it a weight.
        """
        if hasattr(features, "tocsr") and self.landmarks is None:
            logits = features @ self.kernel + (self.bias - self.centre @ self.kernel)
        else:
            centred = (features.toarray() if hasattr(features, "tocsr") else features) - self.centre
            logits = centred @ self.kernel + self.bias
            if self.landmarks is not None:
                logits = logits + likeness(centred * self.scale, self.landmarks) @ self.dual
        if not self.evidence_weight:
            return logits
        if evidence is None:
            raise ValueError("This head was learnt with evidence, and cannot predict without it.")
        return logits + self.evidence_weight * evidence

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = self._asdict() | {"evidence_weight": self.evidence_weight or None}
        return {name: np.asarray(x, np.float32) for name, x in parts.items() if x is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        """The inverse of `to_arrays`. Arrays of other names are passed over."""
        parts: dict[str, Any] = {name: arrays[name] for name in cls._fields if name in arrays}
        return cls(**parts | {"evidence_weight": float(parts.get("evidence_weight", 0.0))})


def likeness(rows: Any, landmarks: Any) -> Any:
    """The Gaussian kernel `exp(-|row - landmark|^2 / 2)`, `[N, L]`."""
    xp = rows.__array_namespace__()
    halves = xp.sum(rows * rows, axis=1)[:, None] / 2 + (landmarks * landmarks).sum(axis=1) / 2
    return xp.exp(xp.minimum(rows @ landmarks.T - halves, 0))
