"""Feature vectors with candidate sets, in the MATLAB layout of the partial-label field."""

import zlib
from pathlib import Path

import numpy as np

from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources.spec import DataSpec, numbered_classes, rows_to_use
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels

_KEYS = ("data", "target", "partial_target")
_TEST_SHARE = 0.1


def load_mat(spec: DataSpec, seed: int) -> Dataset:
    """The split is drawn from `seed`, so runs with different seeds are repeated splits."""
    if not Path(spec.dir).is_file():
        raise UserError(
            f"data.name=mat needs data.dir to name a file such as lost.mat, not {spec.dir!r}."
        )
    features, targets, candidates = _read(spec.dir)
    order = np.random.default_rng(seed).permutation(len(features))
    test, train = np.split(order, [max(1, round(_TEST_SHARE * len(order)))])
    # These files may be sorted by class, so a smaller size takes the first of the drawn order.
    train = np.sort(train[: rows_to_use(len(train), spec.train_size)])
    test = np.sort(test[: rows_to_use(len(test), spec.test_size)])

    seen = features[train]
    spread = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), 1)
    features = ((features - seen.mean(axis=0)) / spread).astype(np.float32)
    return Dataset(
        Split(features[train], targets[train]),
        Split(features[test], targets[test]),
        numbered_classes(candidates.shape[1]),
        {"candidates": WeakLabels.from_candidates(candidates[train])},
    )


def _read(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`float[N, F]`, `int[N]` and `bool[N, C]`."""
    import scipy.io
    import scipy.sparse

    unreadable = (scipy.io.matlab.MatReadError, NotImplementedError, zlib.error)
    try:
        content = scipy.io.loadmat(path, variable_names=_KEYS)
        if missing := [key for key in _KEYS if key not in content]:
            raise ValueError(f"it has no {' or '.join(missing)}")
        features, true, partial = (
            np.asarray(value.toarray() if scipy.sparse.issparse(value) else value, np.float64)
            for value in map(content.get, _KEYS)
        )
        features, true, partial = _one_row_each(features, true, partial)
        if not np.isfinite(features).all():
            raise ValueError("data holds a number that is not finite")
        if ((true > 0).sum(axis=1) != 1).any():
            raise ValueError("target must mark exactly one class for each example")
    except (*unreadable, OSError, ValueError, TypeError, IndexError) as error:
        raise UserError(
            f"Cannot use {path}: {error}. It must be a MATLAB file (save -v7) with data [N, F], "
            "target [C, N] and partial_target [C, N]."
        ) from error
    return features, true.argmax(axis=1).astype(np.int32), partial > 0


def _one_row_each(
    features: np.ndarray, true: np.ndarray, partial: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Examples outnumber classes, so the labels' longer side tells how everything is turned."""
    true, partial = (x.T if x.shape[1] >= x.shape[0] else x for x in (true, partial))
    features = features if len(features) == len(true) else features.T
    if features.ndim != 2 or len(features) != len(true) or true.shape != partial.shape:
        raise ValueError("its arrays disagree on the number of examples or classes")
    return features, true, partial
