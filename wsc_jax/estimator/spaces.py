"""The coordinates in which a model is linear: the features' principal axes, or a kernel's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.linalg import eigh, lapack
from scipy.linalg.blas import strmm

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.annotators import MOST_VALUES
from wsc_jax.estimator.head import Head, likeness
from wsc_jax.estimator.logistic import Linear, blocks

MOST_AXES = 2048  # that are found exactly; of more, a quarter as many are sampled
NEGLIGIBLE = 1e-5  # a variance, where the mean is 1
EXACT_UP_TO, LANDMARKS = 3000, 512  # rows with an exact kernel, and the landmarks of more
NEAR = 0.05  # the share of all pairs of rows that lie within the kernel's width


class Space(NamedTuple):
    coordinates: np.ndarray  # float32[N, K], centred
    head: Callable[[Linear], Head]  # from a model on the coordinates to one on the features
    is_dual: bool = False  # whether the coordinates are instead the kernel between every two rows


def spaces_of(features: Any, seed: int, *, with_kernel: bool = True) -> dict[str, Space]:
    """The "linear" one and, but for wide sparse features, the "kernel" one.

    Columns are scaled first, since a table's may have any units.
    """
    if scipy.sparse.issparse(features) and features.shape[1] <= MOST_AXES:
        features = features.toarray()
    centre, scale = _centre_and_scale(features)
    if not scale.any():
        raise InvalidInput("Every row has the same features, so there is nothing to learn from.")
    if scipy.sparse.issparse(features):
        x = scipy.sparse.csr_array(features) * scale.astype(np.float32)
        return {"linear": _principal_axes(x, centre, scale, seed)}
    x = features - centre.astype(features.dtype)
    x *= scale.astype(features.dtype)
    x = x.astype(np.float32, copy=False)
    linear = {"linear": _principal_axes(x, centre, scale, seed)}
    return linear | ({"kernel": _kernel(x, centre, scale, seed)} if with_kernel else {})


def _centre_and_scale(features: Any) -> tuple[np.ndarray, np.ndarray]:
    """A column's unit is its spread among the rows that do not have its usual value. Its plain
    spread would make a rare word count for as much as all the common ones."""
    centre = np.asarray(features.mean(axis=0, dtype=np.float64)).ravel()
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, dtype=np.float64)
        variance = np.maximum(features.power(2).mean(axis=0) - centre**2, 0)
        variance[variance < 1e-12 * centre**2] = 0
        unusual = (features != 0).mean(axis=0)
    else:
        parts = (features[rows] - centre for rows in blocks(*features.shape))
        variance = sum(np.einsum("nf,nf->f", part, part) for part in parts) / len(features)
        sample = np.sort(features[:: -(-len(features) // 255)], axis=0)
        unusual = (features != sample[len(sample) // 2]).mean(axis=0)
    varies = np.sqrt(variance) > 1e-7 * np.abs(centre) + 1e-30
    weight = np.minimum(2 * unusual, 1) * varies
    weight *= varies.sum() / max(weight.sum(), 1e-30)
    return centre, np.sqrt(np.divide(weight, variance, out=np.zeros_like(weight), where=varies))


def _principal_axes(x: Any, centre: np.ndarray, scale: np.ndarray, seed: int) -> Space:
    """Its coordinates are uncorrelated, so that a logistic regression needs few steps."""
    leading = None
    if scipy.sparse.issparse(x) or min(x.shape) > MOST_AXES:
        from sklearn.utils.extmath import randomized_svd  # It takes most of a second to load.

        leading = randomized_svd(x, min(MOST_AXES // 4, *x.shape), n_iter=2, random_state=seed)[2].T
        x = np.asarray(x @ leading, np.float32)
        x -= x.mean(axis=0)
        leading /= (unit := max(float(np.sqrt(np.mean(x**2))), 1e-30))
        x /= unit
    is_wide = x.shape[1] > len(x)
    variances, axes = eigh((x @ x.T if is_wide else x.T @ x) / len(x), driver="evd")
    kept = variances > NEGLIGIBLE * max(x.shape[1] / len(x), 1)
    axes = axes[:, kept]
    if is_wide:
        axes = x.T @ (axes / np.sqrt(len(x) * variances[kept]))
    whole = scale[:, None] * (axes if leading is None else leading @ axes)
    return Space(x @ axes, lambda model: Head(centre, whole @ model.kernel, model.bias))


def _kernel(x: np.ndarray, centre: np.ndarray, scale: np.ndarray, seed: int) -> Space:
    """Among few rows, each is a landmark. Many get Nystroem's features (Williams and Seeger 2001),
    on landmarks from a step of k-means."""
    unit, is_dual = np.float32(2 / np.count_nonzero(scale) ** 0.5), len(x) <= EXACT_UP_TO
    count = len(x) if is_dual else min(LANDMARKS, 32 * MOST_VALUES // len(x))
    rows = slice(None) if is_dual else np.random.default_rng(seed).permutation(len(x))[: 8 * count]
    sample = on_sphere(x[rows] * unit)
    landmarks = sample[:count]
    gaps = 1 - landmarks[:: count // LANDMARKS + 1] @ landmarks.T
    sharpness = np.float32(0.7 / np.quantile(np.append(gaps[gaps > NEGLIGIBLE], 1), NEAR))
    if not is_dual:
        nearest = (sample[count:] @ landmarks.T).argmax(axis=1)
        np.add.at(landmarks, nearest, sample[count:])
        landmarks /= np.linalg.norm(landmarks, axis=1, keepdims=True)
    among = np.exp(sharpness * (landmarks @ landmarks.T - 1))

    def head(dual: np.ndarray, bias: np.ndarray) -> Head:
        nothing = np.zeros((len(centre), len(bias)))
        return Head(centre, nothing, bias, scale * unit, landmarks * sharpness, dual)

    if is_dual:
        return Space(among, lambda model: head(*model), is_dual)
    root = inverse_root(among, NEGLIGIBLE * (count**0.5 + sharpness))  # Rounding grows with both.
    coordinates = np.empty((len(x), count), np.float32)
    for part in blocks(len(x), count):
        near = likeness(x[part] * unit, landmarks * sharpness)
        coordinates[part] = strmm(1, root, near.T, trans_a=1).T
    coordinates -= (mean := coordinates.mean(axis=0, dtype=np.float64).astype(np.float32))
    return Space(coordinates, lambda fit: head(root @ fit.kernel, fit.bias - mean @ fit.kernel))


def inverse_root(matrix: np.ndarray, added: Any) -> np.ndarray:
    """An upper triangle `R`, where `R @ R.T` inverts the symmetric `matrix + diag(added)`."""
    upper = matrix.copy().T  # LAPACK goes by columns.
    upper[np.diag_indices(len(upper))] += added
    upper, failed = lapack.spotrf(upper, overwrite_a=True)
    if failed:  # Rounding has outweighed what was added.
        return inverse_root(matrix, 4 * added + NEGLIGIBLE * matrix.diagonal())
    return lapack.strtri(upper, overwrite_c=True)[0]


def on_sphere(rows: np.ndarray) -> np.ndarray:
    """`[N, F + 1]`: the directions that `likeness` compares."""
    rows = np.pad(rows, [(0, 0), (0, 1)], constant_values=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
