"""CVAT's XML, and its two ImageNet layouts.

In those, with images, each label is a folder. Without them, each subset is a list of lines such as
`a.jpg 0 2`, whose numbers are lines of synsets.txt, counted from 0.
"""

import collections
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.grid import SAMPLE_ROWS, Grid, Row, check_size, decode, read_bytes
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.records import Item, grid_of_items
from wsc_jax.fit.intake.spelling import namesakes
from wsc_jax.fit.intake.splits import TRAIN, split_named
from wsc_jax.fit.intake.statements import Reading

NO_LABEL = "no_label"
_SYNSETS = "synsets.txt"
# A name with spaces has quotes around it, but not around its extension.
_LINE = re.compile(r'(?:"([^"]+)"(\S*)|([^\s",;]+))((?:\s+\d{1,9})*)')


def is_tree(files: Sequence[str], options: SheetOptions) -> bool:
    if options.format == "auto":
        return any(f"/{NO_LABEL}/" in f"/{file}" for file in files)
    return options.format == "cvat"


def join_copies(reading: Reading, duplicates: Sequence[tuple[str, ...]]) -> None:
    """An image with several labels is saved in the folder of each. They are its candidates."""
    classes = {statement.file: statement.classes for statement in reading.statements}
    joined: dict[str, tuple[str, ...]] = {}
    for group in duplicates:
        copies = collections.defaultdict(list)
        for file in filter(classes.__contains__, group):
            # Earlier versions put the label before the name.
            copies[file.rpartition("/")[2].removeprefix(f"{classes[file][0]}_")].append(file)
        for files in copies.values():
            if len(names := {classes[file][0] for file in files}) > 1:
                joined |= dict.fromkeys(files, tuple(sorted(names)))
    reading.statements = [
        statement._replace(classes=joined.get(statement.file, statement.classes))
        for statement in reading.statements
    ]
    if joined:
        reading.notes.append(
            f"Copies in several class folders, such as {next(iter(joined))}, have all those "
            "classes as candidates. To read each by its own folder, give --format folders."
        )


def read_xml(text: str, options: SheetOptions) -> Grid:
    """The classes are an image's tags, or in a file without tags, the labels of its shapes."""
    try:
        images = ElementTree.fromstring(text).findall("image[@name]")
    except ElementTree.ParseError as error:
        raise UserError(f"it is not valid XML ({error}). Export it again.") from None
    if not images:
        raise UserError("of XML, only the export 'CVAT for images' is read. Export it so.")
    marks = "tag[@label]" if any(image.findall("tag") for image in images) else "*[@label]"

    def item(image: ElementTree.Element) -> Item:
        found = image.findall(marks)
        answers = {"label": [mark.attrib["label"] for mark in found]}
        for attribute in (inner for mark in found for inner in mark.findall("attribute[@name]")):
            answers.setdefault(attribute.attrib["name"], []).append(attribute.text or "")
        fields = image.attrib | {"split": split_named(image.get("subset", ""))}
        return Item(image.attrib["name"], answers, fields)

    grid = grid_of_items("CVAT's XML", map(item, images), options)
    # One label for all, such as 'leaf', is there to carry the attributes.
    labels = {row.cell(grid.questions[0]) for row in grid.rows} - {""}
    return grid._replace(questions=grid.questions[:1]) if len(labels) > 1 else grid


def is_export(path: Path) -> bool:
    """Whether `path` stands for all the lists of an export."""
    return path.name == _SYNSETS or (path / _SYNSETS).is_file()


def is_list(path: Path, text: str) -> bool:
    if path.suffix.lower() != ".txt" or not (path.parent / _SYNSETS).is_file():
        return False
    lines = [line.strip() for line in text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    return all(map(_LINE.fullmatch, lines))


def read_lists(path: Path, options: SheetOptions, index: FileIndex) -> tuple[Grid, str]:
    """The rows of one list or of a whole export, and the encoding assumed for the class names."""
    folder = path if path.is_dir() else path.parent
    if not (folder / _SYNSETS).is_file():
        raise UserError(f"there is no {_SYNSETS} in {folder}. Keep CVAT's files together.")
    text, assumed_encoding = decode(read_bytes(folder / _SYNSETS), options.encoding)
    names = [line.strip() for line in text.strip("\n").split("\n")]
    lists = [file for file in sorted(folder.glob("*.txt")) if file.name != _SYNSETS]
    rows = []
    for file in lists if is_export(path) else [path]:
        split = split_named(file.stem) if is_export(path) else ""
        for number, image, labels in _lines(file, options):
            if beyond := [at for at in labels if at >= len(names) or not names[at]]:
                raise UserError(
                    f"line {number} of {file.name} has the class {beyond[0]}, which {_SYNSETS} "
                    "does not name. Use the two files of one export."
                )
            rows.append(Row(number, [image, format_classes(names[at] for at in labels), split]))
            check_size(len(rows), number)
    count = len(rows)
    if not is_export(path):
        # The images of the other subsets must not be trained on as unlabeled ones.
        listed = {row.cells[0] for row in rows}
        for file in lists:
            if (split := split_named(file.stem)) not in ("", TRAIN) and file.name != path.name:
                rows += [
                    Row(number, [image, "", split])
                    for number, image, _ in _lines(file, options)
                    if image not in listed and index.find(image)
                ]
    notes = [f"Read as CVAT's ImageNet lists, with the classes of {_SYNSETS}."]
    grid = Grid(rows, notes, header=["file", "label", "split"], apart=frozenset(namesakes(names)))
    return grid._replace(unlisted=len(rows) - count), assumed_encoding


def _lines(path: Path, options: SheetOptions) -> Iterator[tuple[int, str, list[int]]]:
    for number, line in enumerate(
        decode(read_bytes(path), options.encoding).content.split("\n"), 1
    ):
        if match := _LINE.fullmatch(line.strip()):
            yield number, match[3] or match[1] + match[2], list(map(int, match[4].split()))
        elif line.strip():
            raise UserError(
                f"line {number} of {path.name}, {line[:80]!r}, is not a file name followed by "
                "class numbers. If it is not from CVAT, give it with --format sheet."
            )
