"""A folder of images with its labels, from label files or from class subfolders."""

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

import numpy as np

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import UserError
from wsc_jax.fit.intake.formats import cvat
from wsc_jax.fit.intake.label_file import read_label_file
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.rounds import SheetFlags, add_up
from wsc_jax.fit.intake.schema import Sheet
from wsc_jax.fit.intake.spelling import doubt_classes, find_misspellings, namesake_folders
from wsc_jax.fit.intake.splits import TRAIN
from wsc_jax.fit.intake.statements import (
    Reading,
    check_class_count,
    number_groups,
    number_hints,
    tabulate,
)
from wsc_jax.fit.intake.subfolders import read_subfolders
from wsc_jax.images.decoding import DEFAULT, Decoding
from wsc_jax.images.files import scan_images
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import Source, source_at
from wsc_jax.labels import WeakLabels

ClassSets = tuple[tuple[int, ...], ...]  # the classes of each answer about one image
# The label files that Hugging Face and Roboflow keep among the images.
_BESIDE_IMAGES = ("metadata.jsonl", "metadata.csv", "metadata.parquet", "_classes.csv")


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
    review: Review | None = None  # the latest round on the review page, if a sheet holds one
    # What may tell subjects apart, such as "the column 'patient'": int[N], with -1 for none.
    hints: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    # For each hint, a digest of the value behind each number, to match subjects across folders.
    hint_keys: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    sheets: tuple[Sheet, ...] = ()  # the label files, in the order in which they were read
    decoding: Decoding = DEFAULT  # with the scale that was measured, if any image is deep
    sizes: np.ndarray | None = None  # int[N, 2]: the upright width and height
    chosen: np.ndarray | None = None  # bool[N]: labeled because it was picked, and not at random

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
) -> LabeledFolder:
    """Reads the labels, then decodes every image once to find those that are damaged.

    Several sheets add up, and for one image the later one wins. Among them, the folder of images
    stands for its own labels, which are all that is read without a sheet.
    """
    options = options or SheetOptions()
    root, listed, skipped = find_images(images)
    root = root.absolute()
    index = FileIndex(root, listed)
    given = [sheet] if isinstance(sheet, str | os.PathLike) else sheet or ()
    sheets = [None if _is_the_folder(Path(path), root) else Path(path) for path in given] or [None]
    readings = _read_labels(sheets, index, options)

    scan = scan_images(root, listed, decoding)
    files = tuple(scan.digests)
    if not files:
        raise UserError(
            f"No image in {images} can be read ({listed[0]}: {scan.unreadable[listed[0]]}). "
            "Copy them again, or convert them to JPEG or PNG."
        )
    duplicates = scan.duplicates()
    if None in sheets and cvat.is_tree(listed, options):
        cvat.join_copies(readings[sheets.index(None)], duplicates)
    with _without_collection():
        reading = add_up(readings, [(path or root).name for path in sheets])
        if index.split_folders and options.format != "folders":
            reading.add_splits((file, split) for file in listed if (split := index.split_of(file)))
        reading.classes = options.classes
        answers, uses, notes, review = tabulate(reading, files)
    groups, group_names = number_groups(reading, files)
    stand_ins = {patient: scan.digests[file] for file, patient in scan.patients.items()}
    reading.hints["DICOM's patient"] = {f: stand_ins[at] for f, at in scan.patients.items()}
    hints, hint_keys = number_hints(reading.hints, files)
    checked = np.array([file in reading.checked for file in files])
    cleared = np.array([file in reading.cleared for file in files])
    return LabeledFolder(
        root=root,
        files=files,
        digests=tuple(scan.digests.values()),
        class_names=tuple(uses),
        answers=answers,
        split=np.array([reading.splits.get(file, TRAIN) for file in files]),
        checked=checked | (cleared & ~answers.labeled),
        excluded=np.array([reading.excluded.get(file, False) for file in files]),
        findings=FolderFindings(
            missing=reading.missing,
            unreadable=skipped | scan.unreadable,
            duplicates=duplicates,
            misspellings=find_misspellings(uses),
            notes=reading.notes + notes + doubt_classes(list(uses)),
        ),
        groups=groups,
        group_names=group_names,
        review=review,
        hints=hints,
        decoding=scan.decoding,
        sizes=np.array([scan.sizes.get(file, (0, 0)) for file in files]),
        chosen=np.zeros(len(files), bool),
        hint_keys=hint_keys,
        sheets=tuple(reading.sheets),
    )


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


def _is_the_folder(path: Path, root: Path) -> bool:
    return path.is_dir() and path.samefile(root) and not cvat.is_export(path)


@_without_collection()
def _read_labels(
    sheets: Sequence[Path | None], index: FileIndex, options: SheetOptions
) -> list[Reading]:
    """What each sheet says. None stands for the folder."""
    if options.format == "folders" and None not in sheets:
        raise UserError("--format folders reads class subfolders. Leave out --labels.")
    flags = SheetFlags(options, several=len(sheets) > 1)
    readings = []
    for path in sheets:
        reading = read_label_file(path, index, flags) if path else _read_without_sheet(index, flags)
        reading.apart |= options.kept | namesake_folders(index.folders)
        check_class_count(reading)
        readings.append(reading)
        flags.is_first = False
    flags.check_all_found()
    return readings


def _read_without_sheet(index: FileIndex, flags: SheetFlags) -> Reading:
    options = flags.options
    found = _files_beside_images(index)
    if options.describes_a_sheet or options.format not in ("auto", "folders", "cvat"):
        if found and options.format != "folders":
            return _read_files(found, index, flags)
        if not flags.several:
            raise UserError(
                "A flag describes a label sheet, but there is none. Add --labels SHEET."
            )
    reading = read_subfolders(index, options)
    if found and options.format == "auto":
        if not reading.statements:
            return _read_files(found, index, flags)
        reading.notes.append(f"The folders are the classes. To read {found[0]}, give --labels.")
    return reading


def _files_beside_images(index: FileIndex) -> list[Path]:
    homes = {"", *index.split_folders} | {folder for folder in index.folders if "/" not in folder}
    paths = (index.root / home / name for home in sorted(homes) for name in _BESIDE_IMAGES)
    return [path for path in paths if path.is_file()]


def _read_files(paths: list[Path], index: FileIndex, flags: SheetFlags) -> Reading:
    reading = Reading()
    homes: dict[Path, Path] = {}
    for path in paths:
        if homes.setdefault(path.parent, path) != path:
            raise UserError(
                f"{homes[path.parent]} and {path} may both hold labels. Choose one with --labels."
            )
        reading.extend(read_label_file(path, index, flags))
    return reading
