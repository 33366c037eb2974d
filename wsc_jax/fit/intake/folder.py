"""A folder of images with its labels, from label files or from class subfolders."""

import collections
import contextlib
import dataclasses
import functools
import gc
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import spelling
from wsc_jax.fit.intake.boxes import Document, read_boxes
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.rounds import read_sheets
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.splits import TRAIN
from wsc_jax.fit.intake.statements import tabulate
from wsc_jax.images.decoding import DEFAULT, Decoding
from wsc_jax.images.files import ImageScan, scan_images
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import Source, source_at, split_box
from wsc_jax.labels import WeakLabels

ClassSets = tuple[tuple[int, ...], ...]  # the classes of each answer about one image


@dataclasses.dataclass(frozen=True)
class FolderFindings:
    """What someone should look at before training."""

    missing: Mapping[str, int]  # files in the sheet but not in the folder, and their rows
    unreadable: Mapping[str, str]  # files that are left out, and why
    duplicates: Sequence[tuple[str, ...]]  # groups of byte-identical files, all of them kept
    misspellings: Mapping[str, str]  # a class, and the class that was probably meant
    notes: Sequence[str]  # how the labels were read


@dataclasses.dataclass(frozen=True)
class LabeledFolder:
    """Every readable image of a folder, with those that are for testing or are excluded."""

    root: Path
    files: tuple[str, ...]  # sorted POSIX paths, relative to `root`
    digests: tuple[str, ...]  # the SHA-256 of each file
    class_names: tuple[str, ...]  # sorted
    answers: Answers  # in the order of their files
    split: np.ndarray  # str[N]: "train", "val" or "test"
    checked: np.ndarray  # bool[N]: a person has checked the label, or has left it blank
    excluded: np.ndarray  # bool[N]: a person has asked to leave the image out
    findings: FolderFindings
    groups: np.ndarray | None = None  # int[N], a position in `group_names`; -1 for no group
    group_names: tuple[str, ...] = ()  # sorted
    review: Review | None = None  # what was done on the review page, if a sheet tells
    # What may tell subjects apart, such as "the column 'patient'": int[N], with -1 for none.
    hints: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # For each hint, a digest of the value behind each number, to match subjects across folders.
    hint_keys: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    sheets: tuple[Sheet, ...] = ()  # the label files, in the order in which they were read
    decoding: Decoding = DEFAULT  # with the scale that was measured, if any image is deep
    chosen: np.ndarray | None = None  # bool[N]: labeled because it was picked, and not at random
    boxes: Sequence[Document] = ()  # the label files whose boxes are the rows

    @property
    def paths(self) -> list[Source]:
        return [source_at(self.root, file) for file in self.files]

    @functools.cached_property
    def digest(self) -> str:
        """Of the files' names and bytes, and not of their labels."""
        by_file = dict(zip(self.files, self.digests, strict=True))
        return hashlib.sha256(json.dumps(by_file).encode()).hexdigest()

    @functools.cached_property
    def labels(self) -> WeakLabels:
        """The union of each file's answers. It takes a byte for each file and class."""
        return WeakLabels.from_candidates(self.answers.tally().astype(bool).toarray())

    @functools.cached_property
    def annotations(self) -> tuple[ClassSets, ...]:
        candidates = self.answers.candidates
        classes = candidates.indices.tolist()
        sets = [tuple(classes[a:b]) for a, b in itertools.pairwise(candidates.indptr.tolist())]
        starts = np.searchsorted(self.answers.row, np.arange(len(self.files) + 1))
        return tuple(tuple(sets[a:b]) for a, b in itertools.pairwise(starts.tolist()))


def read_folder(
    images: Path,
    sheet: Path | Sequence[Path] | None = None,
    options: SheetOptions | None = None,
    decoding: Decoding = DEFAULT,
    scan: ImageScan | None = None,
) -> LabeledFolder:
    """Reads the labels, then decodes every image once, unless an earlier `scan` is given.

    Several sheets add up. Among them, `images` stands for its own labels, which are all that is
    read without a sheet.
    """
    options = options or SheetOptions()
    root, listed, skipped = find_images(images)
    index = FileIndex(root.absolute(), listed)
    paths = [sheet] if isinstance(sheet, str | os.PathLike) else sheet or [images]
    is_own = [os.path.exists(path) and os.path.samefile(path, images) for path in paths]
    given = [index.root if own else Path(path) for path, own in zip(paths, is_own, strict=True)]
    boxes = read_boxes(given, index, options.boxes, decoding)
    with _without_collection():
        reading = read_sheets(given, boxes.readings, index, options)
    if gone := sorted(reading.covered - set(boxes.names)):
        reading.notes.append(f"Rows about boxes that are gone: {len(gone):,}, such as {gone[0]}.")
    scan = scan or scan_images(index.root, boxes.names, decoding)
    if not (files := tuple(scan.digests)):
        raise UserError(
            f"No image in {images} can be read ({': '.join(min(scan.unreadable.items()))}). "
            "Copy them again, or convert them to JPEG or PNG."
        )
    photos = [split_box(file)[0] for file in files] if options.boxes else files

    def of_each(marks: Mapping[str, Any], default: Any) -> list[Any]:
        """What is said of a photo holds for its boxes."""
        return [marks.get(p, marks.get(f, default)) for p, f in zip(photos, files, strict=True)]

    with _without_collection():
        answers, uses, review = tabulate(reading, files)
    cells = of_each(reading.groups, "")
    names = spelling.choose_spellings(collections.Counter(filter(None, cells)), reading.apart)
    groups, group_names = _numbered([names.get(cell, "") for cell in cells])
    stand_ins = {patient: scan.digests[file] for file, patient in scan.patients.items()}
    reading.hints["DICOM's patient"] = {file: stand_ins[at] for file, at in scan.patients.items()}
    hints = {name: _numbered(of_each(cells, "")) for name, cells in reading.hints.items() if cells}
    hints = {name: hint for name, hint in hints.items() if 1 < len(hint[1]) < (hint[0] >= 0).sum()}
    checked = np.array([file in reading.checked for file in files])
    cleared = np.array([file in reading.cleared for file in files])
    labeled = {name: count for name, count in uses.items() if count}
    return LabeledFolder(
        root=index.root,
        files=files,
        digests=tuple(scan.digests.values()),
        class_names=tuple(uses),
        answers=answers,
        split=np.array(of_each(reading.splits, TRAIN)),
        checked=checked | (cleared & ~answers.labeled),
        excluded=np.array(of_each(reading.excluded, False)),
        findings=FolderFindings(
            missing={cell: row for cell, row in reading.missing.items() if cell not in skipped},
            unreadable=skipped | scan.unreadable,
            duplicates=scan.duplicates(),
            misspellings=spelling.find_misspellings(labeled),
            notes=[*dict.fromkeys(reading.notes), *spelling.doubt_classes(list(uses))],
        ),
        groups=groups if reading.groups else None,
        group_names=group_names,
        review=review,
        hints={name: numbers for name, (numbers, _) in hints.items()},
        hint_keys={name: tuple(map(_digest, values)) for name, (_, values) in hints.items()},
        sheets=tuple(reading.sheets),
        decoding=scan.decoding,
        chosen=np.array(of_each(reading.chosen, False)),
        boxes=boxes.documents,
    )


def _numbered(cells: list[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each cell's position among the sorted values, or -1 for a blank; and those values."""
    positions = {value: at for at, value in enumerate(sorted(set(cells) - {""}))}
    return np.array([positions.get(cell, -1) for cell in cells]), tuple(positions)


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()[:16]


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Millions of rows hold no cycles, and searching them for any took a quarter of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
