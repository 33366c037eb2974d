"""Hugging Face's layout: Parquet files that hold the images, named after their split."""

import collections
import itertools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import types

from wsc_jax.data.dataset import Dataset
from wsc_jax.data.sources.columns import (
    LabelCells,
    SplitColumns,
    choose_label_column,
    dataset_of_columns,
)
from wsc_jax.data.sources.spec import SPLIT_WORDS, DataSpec
from wsc_jax.data.spool import EncodedImages
from wsc_jax.errors import UserError
from wsc_jax.images.parquet import class_names, image_columns, reading

logger = logging.getLogger(__name__)

_IMAGES_AT_ONCE = 64
_SHARD = re.compile(r"(.*)-(\d{5})-of-(\d{5})")


def load_parquet(spec: DataSpec) -> Dataset:
    files = files_by_split(spec.dir)
    try:
        schema = _schema(files["train"][0])
        image = _image_column(schema)
        keys = [field.name for field in schema if _may_be_labels(field.type)]
        main = choose_label_column(spec, keys, class_names(schema).keys() & set(keys))
        splits = {
            split: _read_split(paths, image, keys, spec.size_of(split), f"the {split} split")
            for split, paths in files.items()
        }
        if main not in splits["train"].labels:
            raise ValueError(f"not all of its training files have the column {main}")
        return dataset_of_columns(splits, main, spec)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise UserError(f"Cannot use {spec.dir}: {error}.") from error


def _schema(path: Path) -> pyarrow.Schema:
    with reading(path) as file:
        return file.schema_arrow


def _image_column(schema: pyarrow.Schema) -> str:
    if len(found := image_columns(schema)) == 1:
        return found[0]
    raise ValueError(
        f"it needs one column that holds the images' bytes, or one of several named image, and its "
        f"columns are {', '.join(schema.names)}. For a table that names image files, use `wsc fit`"
    )


def _may_be_labels(kind: pyarrow.DataType) -> bool:
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    kind = kind.value_type if is_list or types.is_dictionary(kind) else kind
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    # pandas makes floats of a column of integers that has a gap.
    return is_text or types.is_integer(kind) or (types.is_floating(kind) and not is_list)


def _read_split(
    paths: Sequence[Path], image: str, keys: Sequence[str], size: int, name: str
) -> SplitColumns:
    cells: dict[str, list[Any]] = {key: [] for key in keys}
    names = class_names(_schema(paths[0]))

    def images() -> Iterator[bytes]:
        for path in paths:
            with reading(path) as file:
                if class_names(file.schema_arrow) != names:
                    raise ValueError(f"{path.name} and {paths[0].name} name different classes")
                if image not in file.schema_arrow.names:
                    raise ValueError(f"{path.name} has no column {image}")
                for key in cells.keys() - set(file.schema_arrow.names):
                    del cells[key]
                batches = file.iter_batches(_IMAGES_AT_ONCE, columns=[image, *cells])
                for row, record in enumerate(r for batch in batches for r in batch.to_pylist()):
                    for key, column in cells.items():
                        column.append(None if record[key] != record[key] else record[key])  # NaN
                    yield _bytes(record[image], f"row {row} of {path.name}")

    encoded = EncodedImages(name, itertools.islice(images(), size or None))
    if not encoded:
        raise ValueError(f"{name} has no rows")
    return SplitColumns(
        encoded, {key: LabelCells(column, names.get(key)) for key, column in cells.items()}
    )


def _bytes(cell: Any, where: str) -> bytes:
    content = cell["bytes"] if isinstance(cell, dict) else cell
    if content is None:
        raise ValueError(
            f"{where} has no image, or only its path. Embed the images, as push_to_hub does, or "
            "give their folder to `wsc fit`"
        )
    return content


def files_by_split(location: str) -> dict[str, list[Path]]:
    """One file, or files none of which names a split, are the training split."""
    root = Path(location)
    if root.is_file():
        return {"train": [root]}
    files = _parquet_files(root) if location else []
    if not files:
        raise UserError(
            f"data.name=parquet needs data.dir to name a folder of .parquet files, or one such "
            f"file, not {location!r}."
        )
    groups = collections.defaultdict(list)
    for file in files:
        groups[_split_of(file)].append(root / file)
    if list(groups) == [""]:
        groups["train"] = groups.pop("")
    if others := groups.pop("", None):
        logger.warning(
            f"{len(others)} file(s) of no known split are not used, such as {others[0]}."
        )
    if "train" not in groups:
        raise UserError(f"No Parquet file in {root} has train in its name or in its folder's.")
    for split, paths in groups.items():
        _check_is_one_whole_set(split, paths)
    return dict(groups)


def _parquet_files(root: Path) -> list[Path]:
    """Relative to `root`, with shard 10 after shard 9."""
    found = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        found += [
            Path(folder, name).relative_to(root)
            for name in names
            if name.lower().endswith(".parquet") and not name.startswith(".")
        ]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _split_of(file: Path) -> str:
    for part in (file.stem, *reversed(file.parts[:-1])):
        words = set(re.split(r"[-._ 0-9]+", part.lower()))
        splits = [split for split, known in SPLIT_WORDS.items() if words & set(known)]
        if len(splits) > 1:
            raise UserError(f"{file} could be of {' or '.join(splits)}. Rename it after one.")
        if splits:
            return splits[0]
    return ""


def _check_is_one_whole_set(split: str, paths: list[Path]) -> None:
    folders = sorted({str(path.parent) for path in paths})
    if len(folders) > 1:
        raise UserError(
            f"Both {folders[0]} and {folders[1]} have files of the {split} split, as a data set's "
            "configurations do. Set data.dir to the folder of one."
        )
    shards = [match for path in paths if (match := _SHARD.match(path.name))]
    if len({(shard[1], shard[3]) for shard in shards}) > 1:
        raise UserError(
            f"{folders[0]} has several series of {split} files, from {shards[0][0]} to "
            f"{shards[-1][0]}. Keep one there."
        )
    if shards and not len(paths) == len({shard[2] for shard in shards}) == int(shards[0][3]):
        raise UserError(
            f"The {split} split has {int(shards[0][3])} files, and {folders[0]} holds {len(paths)} "
            "of it. Download the rest or remove the copies. To use one file, set data.dir to it."
        )
