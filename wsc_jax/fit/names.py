"""`--use-names`: how well an image fits each class's name is evidence that no annotator touched."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import checked_features
from wsc_jax.images.decoding import Decoding
from wsc_jax.images.sources import Source
from wsc_jax.models.pretrained import load_pretrained

logger = logging.getLogger(__name__)

WEIGHTS = "google/siglip-base-patch16-224"
PHRASE = "a photo of a {}"
SHARPNESS = 100.0  # from a cosine to a logit; SigLIP's own is 117


@dataclasses.dataclass(frozen=True)
class Names:
    """What a model keeps: SigLIP's image tower, and the text tower's vector for each class."""

    extractor: Extractor
    vectors: np.ndarray  # [F, C], each of length `SHARPNESS`

    def evidence(self, features: Any) -> Any:
        """Logits `[N, C]` from the features `[N, F]` of `extractor`, in NumPy or in JAX."""
        xp = features.__array_namespace__()
        return features @ self.vectors / xp.sqrt(xp.sum(features * features, axis=1, keepdims=True))

    def to_arrays(self) -> dict[str, Any]:
        return {**self.extractor.for_prediction().to_arrays(), "vectors": self.vectors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Names":
        return cls(Extractor.from_arrays(arrays), arrays["vectors"])


def read_names(
    class_names: Sequence[str],
    images: Sequence[Source],
    decoding: Decoding,
    digests: Sequence[str] | None = None,
    *,
    fast: bool | None = None,
) -> tuple[Names, np.ndarray]:
    """The `Names` of these classes, and their evidence `float32[N, C]` about these images."""
    if len(class_names) < 2:
        raise UserError("--use-names needs two classes or more. Name them: --classes cat,dog,fox.")
    from wsc_jax.models import text  # A prediction needs no tokenizer.

    weights = load_pretrained(WEIGHTS)
    tokens, unknown = text.tokenised(WEIGHTS, [PHRASE.format(in_words(x)) for x in class_names])
    _, kinds, counts = np.unique(tokens, axis=0, return_inverse=True, return_counts=True)
    if unread := [class_names[at] for at in np.flatnonzero(unknown | (counts[kinds] > 1)).tolist()]:
        logger.warning(
            f"--use-names cannot read {', '.join(map(repr, unread[:5]))}"
            + (f" and {len(unread) - 5:,} more" if len(unread) > 5 else "")
            + ", or cannot tell them apart. It knows English words, and ignores punctuation."
        )
    vectors = text.text_vectors(WEIGHTS, weights.architecture, tokens).T
    tower = Extractor(weights, weights.architecture.grid * weights.patch, decoding=decoding)
    tower = tower if fast is False else tower.fastest()
    tower, features = checked_features(tower, tower.files(images), digests)
    names = Names(tower, SHARPNESS * vectors / np.linalg.norm(vectors, axis=0))
    return names, names.evidence(features)


def in_words(name: str) -> str:
    """The tokenizer would run the words of `maple_tree` or `MapleTree` together."""
    return " ".join(re.split(r"[\s_./-]+|(?<=[a-z]{2})(?=[A-Z])", name)).strip()
