"""From users' folders and label files to one table of answers."""

from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.folder import LabeledFolder, read_folder
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.splits import SPLITS, TEST, TRAIN, VAL

__all__ = [
    "SPLITS",
    "TEST",
    "TRAIN",
    "VAL",
    "LabeledFolder",
    "Sheet",
    "SheetOptions",
    "format_classes",
    "read_folder",
]
