"""COCO's JSON, read by image: all the categories that one person gave it are one answer."""

import collections
from collections.abc import Iterator

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import heads_people
from wsc_jax.fit.intake.records import Record
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items

_SHAPES = ("bbox", "segmentation", "segments_info")


def read(source: Source) -> Claim | None:
    found = source.records("images", "annotations", "categories")
    if len(found) != 1 or not isinstance(annotations := found[0]["annotations"], list):
        return None
    images = {str(image["id"]): image for image in found[0]["images"]}
    categories = {str(category["id"]): category for category in found[0]["categories"]}
    if len(images) + len(categories) < len(found[0]["images"] + found[0]["categories"]):
        raise UserError("two of its images or categories have the same id. Export it again.")
    answers: dict[str, dict] = {key: collections.defaultdict(list) for key in images}
    for annotation in annotations:
        person = next((annotation[key] for key in annotation if heads_people(key)), None)
        for part in annotation.get("segments_info", [annotation]):  # A panoptic one has several.
            ids = part["category_id"]
            for one in ids if isinstance(ids, list) else [ids]:
                answers[str(annotation["image_id"])][person].append(categories[str(one)])

    # Two categories may share a name, as the bird and the machine called crane do.
    kinds = collections.defaultdict(set)
    for category in (c for by in answers.values() for given in by.values() for c in given):
        kinds[category["name"]].add(category.get("supercategory"))

    def name(category: Record) -> str:
        is_shared = len(kinds[category["name"]]) > 1 and category.get("supercategory")
        return f"{category['supercategory']}/{category['name']}" if is_shared else category["name"]

    def items() -> Iterator[Item]:
        for key, image in images.items():
            for person, given in (answers[key] or {None: []}).items():
                said = {
                    "annotations.category": map(name, given),
                    "supercategory": [category.get("supercategory") for category in given],
                }
                file = image.get("file_name") or image["coco_url"]
                yield Item(file, said, {"annotator": person, "images": image})

    has_boxes = any(one.get(key) for one in annotations for key in _SHAPES)
    return claim_items(items(), "" if has_boxes else None)._replace(questions=[1])
