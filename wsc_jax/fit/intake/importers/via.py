"""VGG Image Annotator 2: its CSV, its JSON and its project. An image's regions are one answer."""

import collections
from typing import Any

from wsc_jax.fit.intake.nested import load
from wsc_jax.fit.intake.records import Record, is_records
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items


def read(source: Source) -> Claim | None:
    project = source.document if isinstance(source.document, dict) else {}
    images = list(project.get("_via_img_metadata", project).values())
    given = collections.defaultdict(list)  # by file: its attributes, and each region's
    if is_records(images) and images[0].keys() >= {"filename", "file_attributes"}:
        for image in images:
            regions = image.get("regions") or []
            given[image["filename"]].append(("file", image["file_attributes"]))
            for region in regions.values() if isinstance(regions, dict) else regions:
                given[image["filename"]].append(("region", region.get("region_attributes", {})))
    elif source.header_with("file_attributes", "region_attributes"):
        table, file, *_ = source.sheet()
        for place in ("file", "region"):
            (at,) = table.headed(f"{place}_attributes")
            for row in table.rows:
                given[row.cell(file)].append((place, load(table, at, row.cell(at)) or {}))
    items = (_item(file, given[file], project.get("_via_attributes", {})) for file in given)
    # A value may be typed, so letter case makes no new class.
    return claim_items(items, boxes="region")._replace(apart=()) if given else None


def _item(file: str, given: list[tuple[str, Record]], defined: Record) -> Item:
    """The file stores an option's id. Only a project has its name, which may be left blank."""
    answers: dict[str, list[Any]] = collections.defaultdict(list)
    for place, attributes in given:
        for name, value in attributes.items():
            about = defined.get(place, {}).get(name, {})
            names = about.get("options", {}) if about.get("type") != "image" else {}
            ids = [key for key in value if value[key]] if isinstance(value, dict) else [value]
            filled = list(filter(None, names.values()))
            names = names if len(set(filled)) == len(filled) else {}  # Else they only describe.
            answers[f"{place}_attributes.{name}"] += [names.get(str(key)) or key for key in ids]
    return Item(file, answers, {})
