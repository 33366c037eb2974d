"""Classifying a folder of images with a trained run."""

import logging
from pathlib import Path

from wsc_jax.data.images import ImageFiles, list_images, scan_images
from wsc_jax.data.sheets.writing import write_csv
from wsc_jax.errors import UserError
from wsc_jax.experiment import load_run

logger = logging.getLogger(__name__)

COLUMNS = ("file", "label", "confidence")


def write_predictions(workdir: str, images: Path, out: Path, *, overwrite: bool) -> int:
    """Writes a row for every image, blank where it is unreadable. Returns how many were read."""
    if not out.parent.is_dir() or out.is_dir():
        raise UserError(f"Cannot write {out}. Give --out a file in a folder that exists.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} already exists. Choose another --out, or add --overwrite.")
    files = list_images(images)
    if not files:
        raise UserError(f"{images} holds no images. Give a folder of JPEG, PNG or similar files.")
    run = load_run(workdir)
    size = run.example_shape[0]
    if run.example_shape != (size, size, 3):
        raise UserError(
            f"{workdir} takes examples of shape {run.example_shape}, not square colour images. "
            "Use wsc_jax.experiment.load_run(...).predict(array) from Python."
        )
    scan = scan_images(images, files)
    for file, reason in scan.unreadable.items():
        logger.warning(f"{file!r} cannot be read ({reason}), so its row is blank.")
    readable = list(scan.digests)
    probabilities = run.predict(ImageFiles([images / file for file in readable], size))
    answers = {
        file: (run.class_names[row.argmax()], round(float(row.max()), 6))
        for file, row in zip(readable, probabilities, strict=True)
    }
    write_csv(out, COLUMNS, [(file, *answers.get(file, ("", ""))) for file in files])
    return len(readable)
