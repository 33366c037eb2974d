"""Each row's nearest neighbours by cosine: exact in a small set, and by an index in a large one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wsc_jax.progress import progress_bar

EXACT_UP_TO = 20_000  # rows; beyond it, a row is compared with those of the clusters near it
ROWS_A_CLUSTER, CLUSTERS_SEARCHED = 400, 8
SIMILARITIES_AT_ONCE, ROWS_AT_ONCE = 2**22, 2**13


class Neighbours(NamedTuple):
    # int[N, k], nearest first, and never the row itself. It hides the tuple's method.
    index: np.ndarray  # type: ignore[assignment]
    similarity: np.ndarray  # float32[N, k]


def nearest(features: np.ndarray, count: int, rows: np.ndarray | None = None) -> Neighbours:
    """Up to `count` neighbours of each of `rows`, or of every row, among all the rows."""
    rows = np.arange(len(features)) if rows is None else np.asarray(rows)
    shape = (len(rows), min(count, len(features) - 1))
    found = Neighbours(np.empty(shape, np.int32), np.empty(shape, np.float32))
    # Building the index costs as much as an exact search for some thousands of rows.
    is_small = len(features) <= EXACT_UP_TO or len(rows) <= EXACT_UP_TO // 10
    search = _exactly if is_small else _by_index
    with progress_bar(len(rows), "Finding neighbours", unit="rows") as bar:
        for places, part in search(features, rows, shape[1]) if shape[1] else ():
            found.index[places], found.similarity[places] = part
            bar.update(len(places))
    return found


def unit_rows(features: np.ndarray) -> np.ndarray:
    """Each row at length one, unless it is all zeros."""
    x = np.ascontiguousarray(features, np.float32)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), np.float32(1e-12))


def _exactly(
    features: np.ndarray, rows: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, Neighbours]]:
    x = unit_rows(features)
    for places in _parts(np.arange(len(rows)), max(SIMILARITIES_AT_ONCE // len(x), 16)):
        similarity = x[rows[places]] @ x.T
        similarity[np.arange(len(places)), rows[places]] = -np.inf
        top = np.argpartition(similarity, -count, axis=1)[:, -count:]
        values = np.take_along_axis(similarity, top, axis=1)
        order = np.argsort(-values, axis=1, kind="stable")
        yield places, Neighbours(*(np.take_along_axis(a, order, axis=1) for a in (top, values)))


def _by_index(
    features: np.ndarray, rows: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, Neighbours]]:
    """By Faiss's inverted lists, which unlike its graphs give the same answer on every run."""
    import faiss
    from faiss.contrib.ivf_tools import add_preassigned, search_preassigned

    size, width = features.shape
    clusters = max(size // ROWS_A_CLUSTER, 1)
    index: Any = faiss.index_factory(width, f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid = CLUSTERS_SEARCHED, 5, 1
    sample = np.random.default_rng(0).permutation(size)[: 30 * clusters]
    index.train(unit_rows(features[np.sort(sample)]))
    close = np.empty((size, CLUSTERS_SEARCHED), np.int64)
    with progress_bar(size, "Indexing", unit="rows") as bar:
        for part in _parts(np.arange(size), ROWS_AT_ONCE):
            x = unit_rows(features[part])
            close[part] = index.quantizer.search(x, CLUSTERS_SEARCHED)[1]
            add_preassigned(index, x, close[part, 0], ids=part)
            bar.update(len(part))

    short = []
    # A cluster at a time, so that the rows with which they are compared stay in the CPU's cache.
    for places in _parts(np.argsort(close[rows, 0], kind="stable"), ROWS_AT_ONCE):
        own = rows[places]
        x = unit_rows(features[own])
        similarity, others = search_preassigned(index, x, count + 1, close[own])
        is_full = others[:, -1] >= 0
        short.append(places[~is_full])
        kept = np.argsort(others == own[:, None], axis=1, kind="stable")[:, :count]
        found = (np.take_along_axis(a, kept, axis=1)[is_full] for a in (others, similarity))
        yield places[is_full], Neighbours(*found)
    del index
    if len(left := np.concatenate(short)):  # Their clusters hold too few rows.
        for places, exact in _exactly(features, rows[left], count):
            yield left[places], exact


def _parts(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))
