"""What is wrong with the images themselves, whatever their labels: twins and outliers."""

import hashlib
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wsc_jax.fit.audit.twins import originals
from wsc_jax.images.decoding import Source
from wsc_jax.images.files import UnreadableImage, load_photo
from wsc_jax.neighbours import Neighbours, nearest

SEARCHED, NEIGHBOURS, CLOSEST = 25, 20, 5
REACH = 3.8  # an outlier's distance from the median, against that of the strangest fifth's edge
LEAST_DROP = 0.15  # of the usual similarity, so that a uniform set has no outliers


class Inspection(NamedTuple):
    duplicate_group: np.ndarray  # int[N], numbered from 0; -1 for an image with no twin
    outlier_score: np.ndarray  # float[N]; higher is stranger
    is_outlier: np.ndarray  # bool[N]


def inspect_images(
    features: np.ndarray,
    digests: Sequence[str] | None = None,
    images: Sequence[Source] | np.ndarray | None = None,
) -> Inspection:
    """Finds twins and outliers.

    Args:
      digests: one for each image, and equal for identical ones. They are computed if need be.
      images: their paths, or an array `uint8[N, H, W, 3]`. Without them, only identical rows are
        twins, since features cannot tell a copy from a lookalike.
    """
    given = {"digests": digests, "images": images}
    counts = {name: len(values) for name, values in given.items() if values is not None}
    if np.ndim(features) != 2 or {*counts.values()} - {len(features)}:
        raise ValueError(
            f"Each image needs one row of features, but their shape is {np.shape(features)}"
            + "".join(f", with {count} {name}" for name, count in counts.items())
        )
    if not len(features):
        return Inspection(np.zeros(0, int), np.zeros(0), np.zeros(0, bool))
    features = np.asarray(features, np.float32)
    # Exact copies count once, or many of them would fill each other's neighbours.
    keys = map(_digest, features if images is None else images) if digests is None else digests
    seen: dict[Hashable, int] = {}
    first_copy = [seen.setdefault(key, row) for row, key in enumerate(keys)]
    distinct, copy_of = np.unique(first_copy, return_inverse=True)
    features = features if len(distinct) == len(features) else features[distinct]
    graph, original = nearest(features, SEARCHED), np.arange(len(distinct))
    if images is not None:
        original = originals(graph, lambda row, side: _photo(images[distinct[row]], side))
    score, strange = outliers(features, graph, original)
    return Inspection(_numbered(original[copy_of]), score[copy_of], strange[copy_of])


def _digest(item: Any) -> Hashable:
    """Of an array or a file. One that has become unreadable is equal to no other."""
    try:
        content = item.tobytes() if isinstance(item, np.ndarray) else Path(item).read_bytes()
    except OSError:
        return object()
    return hashlib.sha256(content).digest()


def _photo(image: Source | np.ndarray, longest_side: int) -> Image.Image:
    """A file that has become unreadable is plain black, and so nobody's twin."""
    if isinstance(image, np.ndarray):
        photo = Image.fromarray(image)
        photo.thumbnail((longest_side, longest_side))
        return photo
    try:
        return load_photo(image, longest_side)
    except UnreadableImage:
        return Image.new("RGB", (1, 1))


def _numbered(original: np.ndarray) -> np.ndarray:
    shared = np.bincount(original) > 1
    return np.where(shared, shared.cumsum() - 1, -1)[original]


def outliers(
    features: np.ndarray, graph: Neighbours, original: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's score, which is one minus its mean cosine to its neighbours, and its verdict."""
    distinct = np.unique(original)
    if len(distinct) < 2:
        return np.zeros(len(features)), np.zeros(len(features), bool)
    index, similarity = _without_twins(features, graph, original)
    typical = similarity.mean(axis=1)
    # A strange neighbour vouches for less, or a few foreign images would cover for each other.
    credit = np.clip(typical / max(np.median(typical[distinct]), 1e-6), 0, 1)
    support = _best_of_twins((similarity * credit[index]).mean(axis=1), original)
    # Similarities crowd together towards zero. Their roots do so less, so one reach suits all sets.
    low, usual = np.quantile(np.sqrt(support[distinct].clip(0)), [0.2, 0.5])
    bound = min(max(usual - REACH * (usual - low), 0) ** 2, (1 - LEAST_DROP) * usual**2)
    # A rare class has few neighbours too, but they are close.
    closeness = _best_of_twins(similarity[:, :CLOSEST].mean(axis=1), original)
    is_alone = closeness < np.quantile(closeness[distinct], 0.25)
    return 1 - support.astype(float), (support < bound) & is_alone & (len(distinct) > NEIGHBOURS)


def _best_of_twins(values: np.ndarray, original: np.ndarray) -> np.ndarray:
    """A worn, grey or turned copy has odd features, but is no stranger than its picture."""
    best = values.copy()
    np.maximum.at(best, original, values)
    return best[original]


def _without_twins(features: np.ndarray, graph: Neighbours, original: np.ndarray) -> Neighbours:
    """The graph without an image's own twins, and with one of any other's."""
    distinct = np.unique(original)
    count = min(NEIGHBOURS, len(distinct) - 1)
    counts = (original[graph.index] == graph.index) & (graph.index != original[:, None])
    first = np.argsort(~counts, axis=1, kind="stable")[:, :count]
    index, similarity = (np.take_along_axis(column, first, axis=1) for column in graph)
    if len(crowded := np.flatnonzero(counts.sum(axis=1) < count)):
        further = nearest(features[distinct], count, np.searchsorted(distinct, original[crowded]))
        index[crowded], similarity[crowded] = distinct[further.index], further.similarity
    return Neighbours(index, similarity)
