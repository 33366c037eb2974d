"""COCO's JSON. A `bbox` is left, top, width and height in pixels, counted from 0."""

import itertools
from pathlib import Path
from typing import Any

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape, json_bytes, naming, rectangle


def read(path: Path, content: Any) -> Document | None:
    if not (
        isinstance(content, dict) and content.keys() >= {"images", "annotations", "categories"}
    ):
        return None
    with naming(path, "the images and categories"):
        names = {str(each["id"]): str(each["name"]) for each in content["categories"]}
        photos = {str(image["id"]): _photo(image) for image in content["images"]}
        if len(photos) < len(content["images"]) or len(names) < len(content["categories"]):
            raise ValueError("two have the same id")
        notes = [each for each in content["annotations"] if each.keys() & {"bbox", "segmentation"}]
    boxes = [note for note in notes if not note.get("iscrowd")]
    for number, note in enumerate(boxes, 1):
        where = f"the annotation with the id {note['id']}" if "id" in note else f"box {number}"
        with naming(path, where):
            for key, known in (("category_id", names), ("image_id", photos)):
                if str(note[key]) not in known:
                    raise ValueError(f"its {key} is {note[key]!r}, which the file does not list")
            shape = Shape(_points(note), (names[str(note["category_id"])],), where, note)
            photos[str(note["image_id"])].shapes.append(shape)

    def write(kept: list[Photo], name: str) -> dict[str, bytes]:
        ids = {each["name"]: each["id"] for each in content["categories"]}
        shapes = [shape for photo in kept for shape in photo.shapes]
        for shape in (shape for photo in photos.values() for shape in photo.shapes):
            if shape.new_class and shape.new_class not in ids:
                number = max((each for each in ids.values() if isinstance(each, int)), default=0)
                ids[shape.new_class] = number + 1
                content["categories"].append({"id": number + 1, "name": shape.new_class})
            shape.node["category_id"] = ids.get(shape.new_class, shape.node["category_id"])
        images = [p.node | ({"file_name": p.new_file} if p.is_renamed else {}) for p in kept]
        shown, dropped = (
            {str(i["id"]) for i in images},
            {id(s.node) for s in shapes if not s.is_kept},
        )
        left = [a for a in content["annotations"] if str(a.get("image_id")) in shown]
        left = [note for note in left if id(note) not in dropped]
        return {name: json_bytes(content | {"images": images, "annotations": left})}

    others = len(content["annotations"]) - len(boxes)
    return Document("COCO", path, list(photos.values()), write, others=others)


def _photo(image: dict[str, Any]) -> Photo:
    size = (float(image.get("width") or 0), float(image.get("height") or 0))
    return Photo([str(image.get("file_name") or image["coco_url"])], size, image)


def _points(note: dict[str, Any]) -> list[float]:
    if box := note.get("bbox"):
        if len(box) != 4:
            raise ValueError("its bbox must be four numbers")
        attributes = note.get("attributes")  # where CVAT puts a box's rotation
        degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
        return rectangle(*map(float, (*box, degrees or 0)))
    polygons = note.get("segmentation")
    return list(itertools.chain(*polygons)) if isinstance(polygons, list) else []
