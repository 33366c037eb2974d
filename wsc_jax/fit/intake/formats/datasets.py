"""Files that describe a whole data set: COCO, Vertex AI and AutoML, Ground Truth, and VIA's JSON.

Each is brought to a row for each image, with a column for each question that it answers.
"""

import collections
import json
import re
from collections.abc import Iterator
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.grid import Grid, Row
from wsc_jax.fit.intake.headers import heads_people
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import has_image_suffix
from wsc_jax.fit.intake.records import Item, Record, flattened, grid_of_items, grid_of_records
from wsc_jax.fit.intake.spelling import parse_number
from wsc_jax.fit.intake.splits import is_unassigned, split_named

_VERTEX = "aiplatform.googleapis.com/"


def grid_of_dataset(document: Any, options: SheetOptions) -> Grid | None:
    """None if `document` has no known signature."""
    records = document if isinstance(document, list) else [document]
    if not records or not all(isinstance(record, dict) for record in records):
        return None
    first = records[0]
    try:
        if len(records) == 1 and _is_coco(first):
            return grid_of_items("COCO", _coco(first), options)
        if len(records) == 1 and (images := _via_images(first)):
            return grid_of_records(lambda: enumerate(_via(images), 1), [])
        if "imageGcsUri" in first:
            grid = grid_of_items("Vertex AI's JSON Lines", map(_vertex, records), options)
        elif "source-ref" in first:
            grid = grid_of_items("a Ground Truth manifest", map(_manifest, records), options)
        else:
            return None
    except (AttributeError, KeyError, TypeError) as error:
        raise UserError(
            f"it is not as its format has it, or refers to something that it lacks ({error!r}). "
            "Export it again."
        ) from None
    return grid if grid.questions or options.label_columns else None


def _is_coco(document: Record) -> bool:
    parts = [document.get(key) for key in ("images", "annotations", "categories")]
    return all(isinstance(part, list) for part in parts) and any(
        isinstance(annotation, dict) and "image_id" in annotation
        for annotation in document["annotations"]
    )


def _coco(document: Record) -> Iterator[Item]:
    """However many boxes a person drew on an image, their categories are one answer."""
    categories = {str(category["id"]): category for category in document["categories"]}
    answers: dict[str, dict[Any, list[Record]]] = {
        str(image["id"]): collections.defaultdict(list) for image in document["images"]
    }
    if len(answers) < len(document["images"]) or len(categories) < len(document["categories"]):
        raise UserError("two of its images or categories have the same id. Export it again.")
    for annotation in document["annotations"]:
        person = next((annotation[key] for key in annotation if heads_people(key)), None)
        # A panoptic annotation holds all the segments of its image.
        for part in annotation.get("segments_info", [annotation]):
            ids = part["category_id"]
            for one in ids if isinstance(ids, list) else [ids]:
                answers[str(annotation["image_id"])][person].append(categories[str(one)])
    for image in document["images"]:
        file = image.get("file_name") or image["coco_url"]
        for person, named in (answers[str(image["id"])] or {None: []}).items():
            coarse = format_classes(
                {str(c.get("supercategory") or ""): 0 for c in named}.keys() - {""}
            )
            fields = image | {"annotator": person, "supercategory": coarse}
            yield Item(file, {"annotations.category": [c["name"] for c in named]}, fields)


def _via_images(document: Record) -> list[Record]:
    images = document.get("_via_img_metadata", document)
    found = list(images.values())
    return found * all(
        isinstance(i, dict) and {"filename", "file_attributes"} <= set(i) for i in found
    )


def _via(images: list[Record]) -> Iterator[Record]:
    """The rows of VIA's CSV: one for each region."""
    for image in images:
        regions = image.get("regions") or [{}]
        for region in regions.values() if isinstance(regions, dict) else regions:
            yield {
                "filename": image["filename"],
                "file_attributes": json.dumps(image["file_attributes"]),
                "region_attributes": json.dumps(region.get("region_attributes", {})),
            }


def _vertex(record: Record) -> Item:
    answers = collections.defaultdict(list)
    for key in ("classificationAnnotation", "classificationAnnotations", "boundingBoxAnnotations"):
        found = record.get(key) or []
        for annotation in found if isinstance(found, list) else [found]:
            tags = annotation.get("annotationResourceLabels") or {}
            question = tags.get("label_type") or tags.get(f"{_VERTEX}annotation_set_name")
            answers[question or f"{key}.displayName"].append(annotation["displayName"])
    split = (record.get("dataItemResourceLabels") or {}).get(f"{_VERTEX}ml_use")
    return Item(record["imageGcsUri"], answers, record | {"split": split})


def _manifest(record: Record) -> Item:
    """Each labeling job has a key with class numbers, and one beside it with their names."""
    answers = {}
    for key, about in record.items():
        if key.endswith("-metadata") and isinstance(about, dict):
            job = key.removesuffix("-metadata")
            if "class-name" in about:
                answers[job] = [about["class-name"]]
            elif isinstance(record.get(job), list) and "class-map" in about:
                answers[job] = [about["class-map"][str(number)] for number in record[job]]
    return Item(record["source-ref"], answers, flattened(record))


def with_automl_columns(grid: Grid, options: SheetOptions) -> Grid:
    """AutoML's CSV has no header, and each row is `[use,] image [, label ...]`."""
    if options.format != "auto" or any(name.isdecimal() for _, name in options.columns):
        return grid
    rows, shapes = [], set()
    for number, cells in grid.rows:
        use = cells[0]
        has_use = not use or bool(split_named(use)) or is_unassigned(use)
        file, *labels = cells[has_use:] or [""]
        while labels and not labels[-1]:
            labels.pop()
        # A gap or a repeat is a sign of annotators, and a later number of a box or a score.
        is_set = all(labels) and len(set(labels)) == len(labels)
        if not has_image_suffix(file) or not is_set or any(map(_is_no_label, labels[1:])):
            return grid
        shapes.add((has_use, len(labels), file.startswith("gs://")))
        label = format_classes(labels) if len(labels) > 1 else "".join(labels)
        rows.append(Row(number, [use * has_use, file, label]))
    uses, counts, in_cloud = ({shape[at] for shape in shapes} for at in range(3))
    if len(uses) == 1 and not (in_cloud == {True} and (True in uses or len(counts - {0}) > 1)):
        return grid
    notes = ["Read as AutoML's CSV, in which the labels of a row are one answer's candidates."]
    return Grid(rows, notes, header=["split", "file", "label"], questions=(2,))


def _is_no_label(cell: str) -> bool:
    return parse_number(cell) is not None or bool(split_named(cell) or re.search(r"[|\[{]", cell))
