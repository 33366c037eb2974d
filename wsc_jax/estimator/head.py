"""The model that is kept. It loads nothing but NumPy, so that a prediction starts at once."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

_WEIGHTS = ("kernel", "bias", "dual", "evidence_weight")


class Head(NamedTuple):
    """A classifier on the features as they were given: linear, or with a kernel too."""

    centre: np.ndarray  # [F]
    kernel: np.ndarray  # [F, C]
    bias: np.ndarray  # [C]
    scale: np.ndarray | None = None  # [F], which takes centred features to the kernel's units
    landmarks: np.ndarray | None = None  # [L, F + 1], all of one length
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

    def times(self, factor: float) -> "Head":
        """The head whose logits are so many times these."""
        weights = {name: x for name in _WEIGHTS if (x := getattr(self, name)) is not None}
        return self._replace(**{name: factor * x for name, x in weights.items()})

    def plus(self, other: "Head") -> "Head":
        """The head whose logits are the sum. They must share their centre and any landmarks."""
        total = self if other.dual is None else other
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in _WEIGHTS}
        return total._replace(
            **{name: a + b for name, (a, b) in pairs.items() if a is not None and b is not None}
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = self._asdict() | {"evidence_weight": self.evidence_weight or None}
        return {name: np.asarray(x, np.float32) for name, x in parts.items() if x is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Head":
        """The inverse of `to_arrays`. Arrays of other names are passed over."""
        parts: dict[str, Any] = {name: arrays[name] for name in cls._fields if name in arrays}
        return cls(**parts)._replace(evidence_weight=float(parts.get("evidence_weight", 0.0)))


def likeness(rows: Any, landmarks: Any) -> Any:
    """`exp(|landmark| (cosine - 1))`, `[N, L]`: a Gaussian kernel on the sphere.

    A row's direction is taken with a last coordinate of 1. So its length counts for little among
    many columns, as suits an image's features, and is not lost among few.
    """
    xp = rows.__array_namespace__()
    lengths = xp.sqrt(xp.sum(rows * rows, axis=1, keepdims=True) + 1)
    products = (rows @ landmarks[:, :-1].T + landmarks[:, -1]) / lengths
    return xp.exp(products - (landmarks * landmarks).sum(axis=1) ** 0.5)
