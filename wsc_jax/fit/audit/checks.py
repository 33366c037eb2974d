"""What is wrong with the images themselves, whatever their labels: twins and outliers."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from wsc_jax.estimator import look_alikes
from wsc_jax.fit.audit.twins import OUTLINE_SIDE, originals, outlines_of
from wsc_jax.images.decoding import DEFAULT, Decoding
from wsc_jax.images.files import load_photo
from wsc_jax.images.sources import Source, UnreadableImage, digest_of
from wsc_jax.neighbours import Neighbours, nearest

NEIGHBOURS, CLOSEST = 20, 5
REACH = 3.8  # an outlier's distance from the median, against that of the strangest fifth's edge
LEAST_DROP = 0.15  # of the usual similarity, so that a uniform set has no outliers


class Inspection(NamedTuple):
    duplicate_group: Any  # int[N], numbered from 0; -1 for an image with no twin
    outlier_score: np.ndarray  # float[N]; higher is stranger
    is_outlier: np.ndarray  # bool[N]
    neighbours: Any  # int[N, K], nearest first, and without exact copies
    outlines: np.ndarray  # float16[N, L]; zeros without the images

    @property
    def findings(self) -> dict[str, Any]:
        """The fields that `Findings` has too."""
        return dict(zip(self._fields[:3], self, strict=False))


def inspect_images(
    features: np.ndarray,
    digests: Sequence[str] | None = None,
    images: Sequence[Source] | np.ndarray | None = None,
    decoding: Decoding = DEFAULT,
    earlier: np.ndarray | None = None,
) -> Inspection:
    """Finds twins and outliers.

    Args:
      digests: one for each image, and equal for identical ones. They are computed if need be.
      images: their paths, or an array `uint8[N, H, W, 3]`. Without them, only identical rows are
        twins, since features cannot tell a copy from a look-alike.
      earlier: the outlines of the first images, if those have been inspected before. Twins among
        them are then not looked for again.
    """
    given = {"digests": digests, "images": images}
    counts = {name: len(values) for name, values in given.items() if values is not None}
    if np.ndim(features) != 2 or {*counts.values()} - {len(features)}:
        raise ValueError(
            f"Each image needs one row of features, but their shape is {np.shape(features)}"
            + "".join(f", with {count} {name}" for name, count in counts.items())
        )
    if not len(features):
        none = np.zeros(0, int)
        return Inspection(none, np.zeros(0), none > 0, none[:, None], none[:, None])
    features = np.asarray(features, np.float32)
    # Exact copies count once, or many of them would fill each other's neighbours.
    keys = map(_digest, features if images is None else images) if digests is None else digests
    seen: dict[Hashable, int] = {}
    first_copy = [seen.setdefault(key, row) for row, key in enumerate(keys)]
    distinct, copy_of = np.unique(first_copy, return_inverse=True)
    features = features if len(distinct) == len(features) else features[distinct]
    graph, original = nearest(features, look_alikes.NEIGHBOURS), np.arange(len(distinct))
    outlines = np.zeros((len(distinct), OUTLINE_SIDE**2), np.float16)
    if images is not None:

        def load(row: int, side: int) -> Image.Image:
            return _photo(images[distinct[row]], side, decoding)

        old = 0 if earlier is None else int(np.searchsorted(distinct, len(earlier)))
        outlines[:old] = 0 if earlier is None else earlier[distinct[:old]]
        outlines[old:] = outlines_of(lambda row, side: load(old + row, side), len(distinct) - old)
        original = originals(graph, outlines, load, old)
    score, strange = outliers(features, graph, original)
    return Inspection(
        look_alikes.numbered(original[copy_of]),
        *(each[copy_of] for each in (score, strange, distinct[graph.index], outlines)),
    )


def _digest(item: Any) -> Hashable:
    """Of an array or a file. One that has become unreadable is equal to no other."""
    if isinstance(item, np.ndarray):
        return hashlib.sha256(item.tobytes()).digest()
    try:
        return digest_of(item)
    except UnreadableImage:
        return object()


def _photo(image: Source | np.ndarray, longest_side: int, decoding: Decoding) -> Image.Image:
    """A file that has become unreadable is plain black, and so nobody's twin."""
    if isinstance(image, np.ndarray):
        photo = Image.fromarray(image)
        photo.thumbnail((longest_side, longest_side))
        return photo
    try:
        return load_photo(image, longest_side, decoding)
    except UnreadableImage:
        return Image.new("RGB", (1, 1))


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
