"""The four IDX files of MNIST and its relatives, gzipped or not."""

import contextlib
import dataclasses
import gzip
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources.spec import DataSpec, numbered_classes, rows_to_use
from wsc_jax.data.sources.tfds import download_fashion_mnist
from wsc_jax.data.spool import spool_stream
from wsc_jax.errors import UserError

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)


def load_idx(spec: DataSpec) -> Dataset:
    if not spec.dir:
        raise UserError(f"data.name=idx needs data.dir: the folder with {', '.join(FILES)}.")
    return _read(_find(Path(spec.dir)), spec)


def load_fashion_mnist(spec: DataSpec) -> Dataset:
    if spec.dir or DEBIAN_FOLDER.is_dir():
        paths = _find(Path(spec.dir or DEBIAN_FOLDER))
    else:
        paths = download_fashion_mnist([f"{name}.gz" for name in FILES])
    dataset = _read(paths, spec)
    if len(dataset.class_names) > len(FASHION_CLASSES):
        raise UserError(f"{paths[1]} has more classes than Fashion-MNIST. Set data.name=idx.")
    return dataclasses.replace(dataset, class_names=FASHION_CLASSES)


def _find(folder: Path) -> list[Path]:
    paths = [folder / (name if (folder / name).is_file() else f"{name}.gz") for name in FILES]
    if missing := [name for name, path in zip(FILES, paths, strict=True) if not path.is_file()]:
        raise UserError(
            f"{folder} lacks {', '.join(missing)}. Set data.dir to the folder with the four IDX "
            "files, gzipped or not."
        )
    return paths


def _read(paths: Sequence[Path], spec: DataSpec) -> Dataset:
    train, train_classes = _read_split(paths[0], paths[1], spec.train_size)
    test, test_classes = _read_split(paths[2], paths[3], spec.test_size)
    return Dataset(train, test, numbered_classes(max(train_classes, test_classes)))


def _read_split(images_path: Path, labels_path: Path, size: int) -> tuple[Split, int]:
    """The split's first rows, and the number of classes in the whole of it."""
    with _opened(labels_path, rank=1) as (stream, (count,)):
        targets = np.frombuffer(stream.read(), np.uint8, count).astype(np.int32)
    with _opened(images_path, rank=3) as (stream, (count, height, width)):
        if count != len(targets):
            raise ValueError(f"it has {count} images for {len(targets)} labels")
        count = rows_to_use(count, size)
        images = spool_stream(stream, (count, height, width, 1), np.uint8, np.uint8)
    return Split(images, targets[:count]), int(targets.max()) + 1


@contextlib.contextmanager
def _opened(path: Path, rank: int) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
    try:
        with path.open("rb") as file:
            stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            magic, *shape = struct.unpack(f">{rank + 1}I", stream.read(4 * (rank + 1)))
            if magic != 0x800 + rank or not all(shape):
                raise ValueError(f"it is not an IDX file of bytes in {rank} dimensions")
            yield stream, tuple(shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise UserError(f"Cannot read {path}: {error}. Download it again.") from error
