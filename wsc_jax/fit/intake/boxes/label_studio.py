"""Label Studio's JSON. Coordinates are percentages, and a box turns about its top left corner."""

import collections
from pathlib import Path
from typing import Any

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape, json_bytes, naming, rectangle
from wsc_jax.fit.intake.paths import has_image_suffix


def read(path: Path, tasks: Any) -> Document | None:
    if not isinstance(tasks, list) or not all(isinstance(t, dict) and "data" in t for t in tasks):
        return None
    photos, others = [], 0
    for number, task in enumerate(tasks, 1):
        with naming(path, where := f"task {task.get('id', number)}"):
            texts = [text for text in task["data"].values() if isinstance(text, str)]
            cells = list(filter(has_image_suffix, texts)) or texts or [where]
            photos.append(photo := Photo(cells, (0, 0), task, is_relative=True))
            for annotation in task.get("annotations") or ():
                regions = collections.defaultdict(list)  # A region's results share its id.
                for result in () if annotation.get("was_cancelled") else annotation["result"]:
                    regions[result.get("id") or id(result)].append(result)
                person = annotation.get("completed_by") or ""
                person = (
                    person.get("email", person.get("id")) if isinstance(person, dict) else person
                )
                for results in regions.values():
                    if (points := _points(results[0], photo)) is None:
                        others += "original_width" in results[0]
                        continue
                    classes = tuple(map(str, _classes(results)))
                    photo.shapes.append(Shape(points, classes, where, results, str(person)))
    return Document("Label Studio", path, photos, _write, others=others)


def _points(result: dict[str, Any], photo: Photo) -> list[float] | None:
    value = result.get("value") or {}
    if "points" not in value and not value.keys() >= {"x", "y", "width", "height"}:
        return None
    stated = (result.get("original_width") or 100, result.get("original_height") or 100)
    photo.size = photo.size if all(photo.size) else stated
    across, down = (side / 100 for side in photo.size)
    if "points" in value:
        return [each for x, y in value["points"] for each in (x * across, y * down)]
    box = (value["x"] * across, value["y"] * down, value["width"] * across, value["height"] * down)
    return rectangle(*box, value.get("rotation") or 0, pivot=0)


def _classes(results: list[dict[str, Any]]) -> list[str]:
    """The very list, so that it can be changed: a region's labels, or else its choices."""
    found = [
        r["value"][r["type"]]
        for end in ("labels", "choices")
        for r in results
        if r["type"].endswith(end)
    ]
    return found[0] if found else results[0]["value"].get("labels", [])


def _write(photos: list[Photo], name: str) -> dict[str, bytes]:
    for photo in photos:
        data, dropped = photo.node["data"], set()
        if photo.is_renamed:
            data |= {key: photo.new_file for key in data if data[key] == photo.cells[0]}
        for shape in photo.shapes:
            results = shape.node
            dropped |= set() if shape.is_kept else set(map(id, results))
            if shape.new_class and shape.classes:
                _classes(results)[:] = [shape.new_class]
            elif shape.new_class:
                kind = results[0]["type"] = results[0]["type"].removesuffix("labels") + "labels"
                results[0]["value"][kind] = [shape.new_class]
        for annotation in photo.node["annotations"] if dropped else ():
            annotation["result"] = [r for r in annotation["result"] if id(r) not in dropped]
    return {name: json_bytes([photo.node for photo in photos])}
