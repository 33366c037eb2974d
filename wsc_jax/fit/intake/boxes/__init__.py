"""The labels of a detection set. With `--boxes` each box is a row, and its crop is the image."""

import collections
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.boxes import coco, cvat, label_studio, voc
from wsc_jax.fit.intake.boxes.document import Document, Photo
from wsc_jax.fit.intake.boxes.placing import drawn_twice, place
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.splits import split_in_cell
from wsc_jax.fit.intake.statements import Reading, Statement
from wsc_jax.images.decoding import DEFAULT, Decoding
from wsc_jax.images.sources import split_box

MAX_BYTES = 2**30


class BoxLabels(NamedTuple):
    readings: dict[Path, Reading]  # of the label files that were read here
    names: list[str]  # the rows: boxes and unreadable photos with --boxes, and else the images
    documents: Sequence[Document] = ()


def read_boxes(
    paths: Sequence[Path], index: FileIndex, boxes: bool | None, decoding: Decoding = DEFAULT
) -> BoxLabels:
    """What those of `paths` that hold boxes say. The folder of images may be among them.

    `boxes` is true for --boxes, and false for --whole-images. Unless it is true, a JSON or XML file
    is left to its tool's importer.
    """
    documents = {path: found for path in paths if (found := _open(path, index, boxes))}
    for document in documents.values() if boxes is None else ():
        _check_one_class_an_image(document)
    if boxes and not documents:
        raise UserError(
            "--boxes needs labels with boxes. Give --labels a JSON file of COCO or Label Studio, "
            "the XML of 'CVAT for images', YOLO's data.yaml, or Pascal VOC's folder of XML files."
        )
    named = {
        path: split_in_cell(path.stem) or split_in_cell(path.parent.name) for path in documents
    }
    readings = {}
    for path, document in documents.items():
        reading = readings[path] = Reading(notes=[f"Read as {document.tool}."])
        photos = list(_found(document, index, named[path], reading))
        if boxes:
            reading.notes += place(document, photos, index.root, decoding)
        for photo in photos:
            photo.split = photo.split or named[path] * (len(set(named.values())) > 1)
            _add(reading, photo, bool(boxes))
        if twice := [pair for photo in photos for pair in drawn_twice(photo)]:
            reading.notes.append(f"Boxes drawn twice: {len(twice):,}, such as {twice[0][1].row}.")
    if not boxes:
        return BoxLabels(readings, list(index.files))
    if not (names := sorted(set().union(*(reading.covered for reading in readings.values())))):
        path, reading = next(iter(readings.items()))
        missing = "".join(
            f" It names {cell!r}, which is not there." for cell in [*reading.missing][:1]
        )
        raise UserError(f"No box of {path} lies on an image in {index.root}.{missing}")
    if bare := {*index.files} - {split_box(name)[0] for name in names}:
        reading.notes.append(f"Images without a box: {len(bare):,}, such as {min(bare)}.")
    return BoxLabels(readings, names, list(documents.values()))


def _open(path: Path, index: FileIndex, boxes: bool | None) -> Document | None:
    suffix = path.suffix.lower()
    if path.is_dir() and path.samefile(index.root) and boxes is None:
        return None  # It stands for its subfolders.
    if path.is_dir() and not (path / "data.yaml").is_file():
        return voc.read(path)
    if path.is_dir() or (suffix in (".yaml", ".yml") and path.is_file()):
        from wsc_jax.fit.intake.boxes import yolo  # Only it needs PyYAML.

        return yolo.read(path / "data.yaml" if path.is_dir() else path, index)
    if not boxes or suffix not in (".json", ".xml") or not path.is_file():
        return None
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MB")
        content = (json.loads if suffix == ".json" else ElementTree.fromstring)(path.read_bytes())
    except (ValueError, LookupError, RecursionError, ElementTree.ParseError) as error:
        raise UserError(f"Cannot read {path}: {error}. Export it again.") from None
    readers = (coco, label_studio) if suffix == ".json" else (cvat,)
    return next(filter(None, (reader.read(path, content) for reader in readers)), None)


def _check_one_class_an_image(document: Document) -> None:
    for photo in document.photos:
        if len(names := sorted({shape.classes[0] for shape in photo.shapes})) > 1:
            raise UserError(
                f"In {document.path}, {photo.cells[-1]} has boxes of several classes, such as "
                f"{names[0]!r} and {names[1]!r}. Give --boxes to check each box's class, or "
                "--whole-images if each image has one true class among its boxes'. Several true "
                "classes for one image (multi-label) are not supported."
            )


def _found(document: Document, index: FileIndex, split: str, reading: Reading) -> Iterator[Photo]:
    """The photos whose image is there. One beside the labels wins, then one of their split."""
    home = document.path.absolute().parent
    beside = home.relative_to(index.root).as_posix() if home.is_relative_to(index.root) else ""
    for number, photo in enumerate(document.photos, 1):
        files = next(filter(None, ([m.file for m in index.find(c)] for c in photo.cells)), [])
        if len(files) > 1:
            near = [file for file in files if beside and file.startswith(f"{beside}/")]
            near = near or [file for file in files if file.endswith(photo.cells[-1])]
            files = (
                [file for file in near if split_in_cell(file.rpartition("/")[0]) == split]
                or near
                or files
            )
        if len(files) > 1:
            raise UserError(
                f"In {document.path}, {photo.cells[-1]!r} could be {files[0]} or {files[1]}. Give "
                "the folder that holds only its images."
            )
        if files:
            photo.file = files[0]
            yield photo
        else:
            reading.missing.setdefault(photo.cells[-1], number)


def _add(reading: Reading, photo: Photo, by_box: bool) -> None:
    """One person's classes for one row are one answer."""
    answers: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
    for shape in photo.shapes:
        if row := shape.row if by_box else photo.file:
            answers[row, shape.annotator] |= dict.fromkeys(filter(None, shape.classes))
    rows = {row for row, _ in answers} if by_box else {photo.file}
    reading.statements += [
        Statement(row, (*said,), who) for (row, who), said in answers.items() if said
    ]
    reading.covered |= rows
    reading.splits |= dict.fromkeys(rows if photo.split else (), photo.split)
    reading.groups |= dict.fromkeys(rows if by_box else (), photo.file)
