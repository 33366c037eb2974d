"""One .npz file of images or feature vectors, with any number of label sets."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from wsc_jax.data.dataset import Dataset, Rows, Split
from wsc_jax.data.sources.spec import DataSpec, numbered_classes, rows_to_use
from wsc_jax.data.spool import read_npy_header, spool_stream
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels

_INPUTS = ("train_images", "test_images")
_RESERVED = (*_INPUTS, "train_labels", "test_labels", "class_names", "superclass")
_MAX_UNNAMED_CLASSES = 100_000  # Beyond this, an integer array holds identifiers, not classes.


def load_npz(spec: DataSpec) -> Dataset:
    if not Path(spec.dir).is_file():
        raise UserError(f"data.name=npz needs data.dir to name a .npz file, not {spec.dir!r}.")
    try:
        with zipfile.ZipFile(spec.dir) as archive:
            return _Archive(archive).dataset(spec)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot use {spec.dir}: {error}. Write it with numpy.savez, holding train_images, "
            "train_labels and, for a test set, test_images and test_labels."
        ) from error


class _Archive:
    """Reads only the arrays it needs, and raises ValueError on what does not fit."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._headers = {}
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as stream:
                    self._headers[name.removesuffix(".npy")] = read_npy_header(stream)

    def dataset(self, spec: DataSpec) -> Dataset:
        count = self._count("train_images")
        labels = {key: self._array(key) for key in self._headers if self._is_given(key, count)}
        given = list(labels)
        if "train_labels" in self._headers or not given:
            labels["train_labels"] = self._integers("train_labels", count)
        if "test_images" in self._headers:
            labels["test_labels"] = self._integers("test_labels", self._count("test_images"))
        names = self._class_names(labels)

        train = self._split("train", labels.get("train_labels"), spec.train_size)
        test = None
        if "test_labels" in labels:
            test = self._split("test", labels["test_labels"], spec.test_size)
        weak = {key: _weak_labels(labels[key][: len(train)], len(names)) for key in given}
        superclass = None
        if "superclass" in self._headers:
            superclass = self._integers("superclass", len(names))
        return Dataset(train, test, names, weak, superclass)

    def _array(self, key: str) -> np.ndarray:
        if key not in self._headers:
            raise ValueError(f"it has no {key}")
        if self._headers[key][2].hasobject:
            raise ValueError(f"{key} holds Python objects, not numbers or strings")
        with self._archive.open(f"{key}.npy") as stream:
            return np.lib.format.read_array(stream)

    def _count(self, key: str) -> int:
        if key not in self._headers:
            raise ValueError(f"it has no {key}")
        shape, _, dtype = self._headers[key]
        is_images = dtype == np.uint8 and (len(shape) == 3 or shape[3:] in ((1,), (3,)))
        is_features = dtype.kind == "f" and len(shape) == 2
        if not (is_images or is_features) or not all(shape):
            raise ValueError(
                f"{key} is {dtype}{list(shape)}, but must be uint8[N, H, W], "
                "uint8[N, H, W, 1 or 3] or float[N, F]"
            )
        return shape[0]

    def _is_given(self, key: str, count: int) -> bool:
        shape, _, dtype = self._headers[key]
        fits = (len(shape), dtype.kind) in ((1, "i"), (1, "u"), (2, "b"))
        return key not in _RESERVED and fits and shape[0] == count

    def _integers(self, key: str, count: int) -> np.ndarray:
        values = self._array(key)
        if values.dtype.kind not in "iu" or values.shape != (count,):
            raise ValueError(
                f"{key} is {values.dtype}{list(values.shape)}, but must be {count} integers"
            )
        if values.min() < 0:
            raise ValueError(f"{key} is negative in places; give weak labels another key")
        return values.astype(np.int64)

    def _class_names(self, labels: dict[str, np.ndarray]) -> tuple[str, ...]:
        needed = {
            key: values.shape[1] if values.ndim == 2 else int(values.max()) + 1
            for key, values in labels.items()
        }
        if "class_names" in self._headers:
            names = tuple(self._array("class_names").astype(str).ravel().tolist())
        else:
            names = numbered_classes(min(max(needed.values()), _MAX_UNNAMED_CLASSES))
        for key, count in needed.items():
            if count > len(names) or (labels[key].ndim == 2 and count != len(names)):
                raise ValueError(f"{key} implies {count} classes, but there are {len(names)}")
        return names

    def _split(self, split: str, targets: np.ndarray | None, size: int) -> Split:
        key = f"{split}_images"
        shape, fortran_order, stored = self._headers[key]
        count = rows_to_use(shape[0], size)
        shape = (count, *shape[1:], 1) if len(shape) == 3 else (count, *shape[1:])
        dtype = np.float32 if stored.kind == "f" else np.uint8
        inputs: Rows
        if fortran_order:  # Its rows are not contiguous, so it cannot stream.
            inputs = values = self._array(key)[:count].reshape(shape).astype(dtype, order="C")
            if not np.isfinite(values).all():
                raise ValueError(f"{key} holds a number that is not finite")
        else:
            with self._archive.open(f"{key}.npy") as stream:
                read_npy_header(stream)
                try:
                    inputs = spool_stream(stream, shape, stored, dtype)
                except (EOFError, ValueError) as error:
                    raise ValueError(f"in {key}, {error}") from error
        return Split(inputs, None if targets is None else targets[:count].astype(np.int32))


def _weak_labels(values: np.ndarray, num_classes: int) -> WeakLabels:
    if values.ndim == 2:
        return WeakLabels.from_candidates(values)
    return WeakLabels.from_classes(values, num_classes)
