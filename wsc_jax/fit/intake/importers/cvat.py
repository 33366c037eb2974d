"""CVAT's XML for images, and its ImageNet lists.

A list has lines such as `a.jpg 0 2`, whose numbers are lines of synsets.txt, counted from 0.
"""

import dataclasses
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items
from wsc_jax.fit.intake.splits import split_in_cell

_SYNSETS = "synsets.txt"
# A name with spaces has quotes around it, but not around its extension.
_LINE = re.compile(r'(?:"([^"]+)"(\S*)|([^\s",;]+))((?:\s+\d{1,9})*)')


def read(source: Source) -> Claim | None:
    path = source.path
    synsets = path / _SYNSETS if path.is_dir() else path.with_name(_SYNSETS)
    if not (synsets.is_file() and (path.is_dir() or path.suffix == ".txt")):
        return _read_xml(source.text) if re.match(r"\s*<(\?xml|annotations)", source.text) else None
    is_export = path.is_dir() or path == synsets
    lists = sorted({*synsets.parent.glob("*.txt")} - {synsets}) if is_export else [path]
    texts = {file: dataclasses.replace(source, path=file).text for file in (synsets, *lists)}
    lines = {file: [line.strip() for line in text.split("\n")] for file, text in texts.items()}
    names = dict(enumerate(lines[synsets]))
    if not is_export and not all(map(_LINE.fullmatch, filter(None, lines[path]))):
        return None

    def items() -> Iterator[Item]:
        for file in lists:
            for number, line in enumerate(lines[file], 1):
                match = _LINE.fullmatch(line)
                classes = [names.get(int(at)) for at in match[4].split()] if match else []
                if line and not (match and all(classes)):
                    raise UserError(
                        f"line {number} of {file.name} is not a file name followed by classes of "
                        f"{_SYNSETS}. Use the files of one export, or give --format sheet."
                    )
                if match:
                    fields = {"split": split_in_cell(file.stem) * is_export}
                    yield Item(match[3] or match[1] + match[2], {"label": classes}, fields)

    return claim_items(items())


def _read_xml(text: str) -> Claim:
    """The classes are an image's tags, or in a file without tags, the labels of its shapes."""
    try:
        images = ElementTree.fromstring(text).findall("image[@name]")
    except ElementTree.ParseError as error:
        raise UserError(f"it is not valid XML ({error}). Export it again.") from None
    if not images:
        raise UserError("of XML, only the export 'CVAT for images' is read. Export it so.")
    has_tags = any(image.findall("tag") for image in images)

    def item(image: ElementTree.Element) -> Item:
        tags, shapes = image.findall("tag[@label]"), image.findall("*[@label]")
        marks = tags if has_tags else shapes
        answers = {"label": [mark.attrib["label"] for mark in marks]}
        if has_tags:
            answers["shapes"] = [shape.attrib["label"] for shape in shapes if shape.tag != "tag"]
        for attribute in (inner for mark in marks for inner in mark.findall("attribute[@name]")):
            value = (attribute.text or "").replace("__undefined__", "")  # its word for no choice
            answers.setdefault(f"attributes.{attribute.attrib['name']}", []).append(value)
        fields = {"split": split_in_cell(image.attrib.pop("subset", "")), "image": image.attrib}
        return Item(image.attrib["name"], answers, fields)

    return claim_items(map(item, images), boxes="shapes" if has_tags else "").led_by(1)
