"""The XML of "CVAT for images". Coordinates are pixels, and a box turns about its centre."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape, naming, rectangle, xml_bytes
from wsc_jax.fit.intake.splits import split_named


def read(path: Path, root: Element) -> Document | None:
    if root.tag != "annotations":
        return None
    photos, others = [], 0
    for image in root.findall("image[@name]"):
        with naming(path, where := f"the image {image.get('name')!r}"):
            size = (float(image.get("width", 0)), float(image.get("height", 0)))
            photos.append(Photo([image.attrib["name"]], size, image))
            photos[-1].split = split_named(image.get("subset", ""))
        for number, mark in enumerate(image, 1):
            with naming(path, place := f"shape {number} of {where}"):
                if (points := _points(mark)) is None:
                    others += mark.tag != "tag"
                else:
                    photos[-1].shapes.append(Shape(points, (mark.attrib["label"],), place, mark))

    def write(kept: list[Photo], name: str) -> dict[str, bytes]:
        labels = root.find("meta/*/labels")
        known = {each.text for each in root.findall("meta/*/labels/label/name")}
        for photo in kept:
            photo.node.attrib |= {"name": photo.new_file} if photo.is_renamed else {}
            if photo.split != split_named(photo.node.get("subset", "")):
                photo.node.set("subset", photo.split)
            dropped = {shape.node for shape in photo.shapes if not shape.is_kept}
            photo.node[:] = [mark for mark in photo.node if mark not in dropped]
            for shape in (shape for shape in photo.shapes if shape.new_class):
                shape.node.set("label", shape.new_class)
                if labels is not None and shape.new_class not in known:
                    known.add(shape.new_class)
                    SubElement(SubElement(labels, "label"), "name").text = shape.new_class
        root[:] = [part for part in root if part.tag != "image"] + [photo.node for photo in kept]
        return {name: xml_bytes(root)}

    return Document("CVAT", path, photos, write, holds_splits=True, others=others)


def _points(mark: Element) -> list[float] | None:
    def numbers(*keys: str) -> list[float]:
        return [float(mark.attrib[key]) for key in keys]

    degrees = float(mark.get("rotation", 0))
    if mark.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return rectangle(left, top, right - left, bottom - top, degrees)
    if mark.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return rectangle(x - across, y - down, 2 * across, 2 * down, degrees)
    if mark.tag == "mask":
        return rectangle(*numbers("left", "top", "width", "height"))
    if mark.tag == "polygon":
        return list(map(float, re.split("[,;]", mark.attrib["points"])))
    return None
