"""scikit-learn's 1,797 handwritten digits of 8 by 8 pixels."""

import importlib.util
from pathlib import Path

import numpy as np

from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources.spec import DataSpec
from wsc_jax.errors import UserError


def load_digits(spec: DataSpec) -> Dataset:
    # Reading the packaged file skips the import of scikit-learn and SciPy, which takes seconds.
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise UserError("The digits come with scikit-learn. Run: pip install scikit-learn")
    path = Path(package.origin).parent / "datasets" / "data" / "digits.csv.gz"
    table = np.loadtxt(path, delimiter=",")
    images = np.round(table[:, :-1] * 255 / 16).astype(np.uint8).reshape(-1, 8, 8, 1)
    targets = table[:, -1].astype(np.int32)

    rng = np.random.RandomState(0)  # The legacy stream is frozen, so the split never changes.
    held_out = np.zeros(len(targets), bool)
    for digit in range(10):
        rows = rng.permutation(np.flatnonzero(targets == digit))
        held_out[rows[: round(len(rows) / 5)]] = True
    train, test = (Split(images[rows], targets[rows]) for rows in (~held_out, held_out))
    return Dataset(train, test, tuple("0123456789"))
