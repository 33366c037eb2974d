"""The human labels of CIFAR-10N and CIFAR-100N, read from their .pt files without PyTorch."""

import codecs
import dataclasses
import pickle
import zipfile
from typing import Any

import numpy as np
from etils import epath

from wsc_jax.data.dataset import Dataset
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels

LABEL_FILES = {"cifar10n": "CIFAR-10_human.pt", "cifar100n": "CIFAR-100_human.pt"}
_WHERE = "the data folder of github.com/UCSC-REAL/cifar-10-100n"


def read_human_labels(path: epath.Path) -> dict[str, np.ndarray]:
    """Each label set by name, `clean_label` among them, in the images' original order."""
    if not path.exists():
        raise UserError(
            f"{path} does not exist. Download {' or '.join(LABEL_FILES.values())} from {_WHERE} "
            "and put it there, or set data.label_file to where it is."
        )
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            pickles = [name for name in archive.namelist() if name.endswith("data.pkl")]
            content = _NumpyUnpickler(archive.open(pickles[0])).load()
        labels = {str(name): np.asarray(values) for name, values in content.items()}
        shape = (len(labels["clean_label"]),)
        if any(x.shape != shape or x.dtype.kind not in "iu" for x in labels.values()):
            raise ValueError("its label sets are not integer arrays of one length")
    except Exception as error:  # A damaged pickle can raise almost any type.
        raise UserError(
            f"{path} is not a CIFAR-N label file ({type(error).__name__}: {error}). "
            f"Download it again from {_WHERE}."
        ) from error
    return labels


def join_human_labels(dataset: Dataset, labels: dict[str, np.ndarray], path: epath.Path) -> Dataset:
    """`dataset`, whose rows must be the first of the original order, with `labels` as given."""
    count, num_classes = len(dataset.train), len(dataset.class_names)
    targets, clean = dataset.train.targets, labels["clean_label"][:count]
    if targets is None or len(clean) < count:
        problem = f"it has no clean_label to match for each of the {count} training images"
    elif len(wrong := np.flatnonzero(targets != clean)):
        problem = f"{len(wrong)} of {count} images disagree with clean_label, first row {wrong[0]}"
    elif max(values[:count].max() for values in labels.values()) >= num_classes:
        problem = f"it has more than {num_classes} classes"
    else:
        human = {
            name: WeakLabels.from_classes(values[:count], num_classes)
            for name, values in labels.items()
            if "coarse" not in name  # CIFAR-100N also labels the superclasses.
        }
        return dataclasses.replace(dataset, given={**dataset.given, **human})
    raise UserError(
        f"{path} does not belong to these images: {problem}. Use the label file of this data set, "
        "and images in their original order."
    )


class _NumpyUnpickler(pickle.Unpickler):
    """Builds NumPy arrays and plain containers. Any other name in a pickle could run code."""

    def find_class(self, module: str, name: str) -> Any:
        admitted = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
            ("_codecs", "encode"): codecs.encode,  # How protocol 2 spells bytes.
        }
        try:
            return admitted[module.replace("numpy._core", "numpy.core"), name]
        except KeyError:
            raise pickle.UnpicklingError(f"{module}.{name} is not a NumPy type") from None
