"""Classifying images with a trained run."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wsc_jax.errors import check_range
from wsc_jax.fit.model import accept_above, classify_files, decoding_of
from wsc_jax.images.files import scan_images
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import UnreadableImage, source_at
from wsc_jax.store.tables import check_can_write, write_table

logger = logging.getLogger(__name__)


class Prediction(NamedTuple):
    likeliest: Sequence[tuple[str, float]] = ()  # with probabilities; none if it cannot be read
    novelty: float | None = None  # None if the model cannot tell
    is_unfamiliar: bool = False
    is_accepted: bool = False


def is_one_image(images: Path) -> bool:
    return images.is_file() and images.suffix.lower() != ".parquet"


def predict(
    model: Any,
    images: Path,
    top: int,
    out: Path | None,
    *,
    max_error: float | None = None,
    pages: str | None = None,
) -> dict[str, Prediction]:
    """By file. `images` is one image, a folder or a Parquet file, and `out` the table to write."""
    check_range("--top", top, 1)
    root, files, skipped = find_images(images)
    if out:
        check_can_write(out, len(files))
    above = None if max_error is None else accept_above(model, max_error)
    decoding = decoding_of(model)
    decoding = dataclasses.replace(decoding, pages=pages or decoding.pages)
    scan = scan_images(root, files, decoding)
    for file, reason in (skipped | scan.unreadable).items():
        if is_one_image(images):
            raise UnreadableImage(images, reason)
        logger.warning(f"{file!r} cannot be read ({reason}), so its row is blank.")
    predictions, readable = dict.fromkeys(sorted([*files, *skipped]), Prediction()), [*scan.digests]
    for batch in classify_files(model, [source_at(root, file) for file in readable], decoding):
        for at, (row, chances) in enumerate(zip(batch.rows, batch.probabilities, strict=True)):
            order = np.argsort(-chances, kind="stable")[:top]
            is_unfamiliar = batch.unfamiliar is not None and bool(batch.unfamiliar[at])
            predictions[readable[row]] = Prediction(
                [(model.class_names[each], round(float(chances[each]), 6)) for each in order],
                None if batch.novelty is None else round(float(batch.novelty[at]), 6),
                is_unfamiliar,
                above is not None and float(chances.max()) > above and not is_unfamiliar,
            )
    if out:
        top = min(top, len(model.class_names))
        write_table(out, *_table(predictions, top, has_threshold=max_error is not None))
    return predictions


def _table(
    predictions: dict[str, Prediction], top: int, *, has_threshold: bool
) -> tuple[list[str], Iterator[tuple]]:
    later = [f"{name}_{rank}" for rank in range(2, top + 1) for name in ("label", "confidence")]
    rows = (
        (
            file,
            *(list(itertools.chain(*each.likeliest)) or [""] * 2 * top),
            "" if each.novelty is None else each.novelty,
            "yes" * each.is_unfamiliar,
            *["yes" * each.is_accepted] * has_threshold,
        )
        for file, each in predictions.items()
    )
    marks = ["unfamiliar", *["accepted"] * has_threshold]
    return ["file", "label", "confidence", *later, "novelty", *marks], rows
