"""Vertex AI's JSON Lines, and its CSV: no header, and rows of `[use,] image [, label ...]`."""

import collections
import re

from wsc_jax.fit.intake.paths import has_image_suffix
from wsc_jax.fit.intake.records import Record
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items
from wsc_jax.fit.intake.spelling import parse_number
from wsc_jax.fit.intake.splits import is_unassigned, split_named

_KEYS = ("classificationAnnotation", "classificationAnnotations", "boundingBoxAnnotations")
_GOOGLE = "aiplatform.googleapis.com/"


def read(source: Source) -> Claim | None:
    if source.document is not None:
        claim = claim_items(map(_item, source.records("imageGcsUri")), boxes=_KEYS[2])
        return claim if claim.questions else None
    items, shapes = [], set()
    for _, (use, *cells) in source.table.rows:
        has_use = not use or bool(split_named(use)) or is_unassigned(use)
        file, *labels = (cells or [""]) if has_use else [use, *cells]
        while labels and not labels[-1]:
            labels.pop()
        # A gap or a repeat is a sign of annotators, and a later number of a box or a score.
        is_set = all(labels) and len(set(labels)) == len(labels)
        if not (has_image_suffix(file) and is_set) or any(map(_is_other, labels[1:])):
            return None
        shapes.add((has_use, len(labels), file.startswith("gs://")))
        items.append(Item(file, {"label": labels}, {"split": use * has_use}))
    uses, counts, in_cloud = ({shape[at] for shape in shapes} for at in range(3))
    is_known = len(uses) > 1 or (in_cloud == {True} and (True in uses or len(counts - {0}) > 1))
    return claim_items(items) if is_known or source.options.format == "vertex" else None


def _is_other(cell: str) -> bool:
    return parse_number(cell) is not None or bool(split_named(cell) or re.search(r"[|\[{]", cell))


def _item(record: Record) -> Item:
    answers = collections.defaultdict(list)
    for key in _KEYS:
        found = record.get(key) or []
        for annotation in found if isinstance(found, list) else [found]:
            tags = annotation.get("annotationResourceLabels") or {}
            question = tags.get("label_type") or tags.get(f"{_GOOGLE}annotation_set_name")
            answers[f"{key}.{question or 'displayName'}"].append(annotation["displayName"])
    about = dict(record.get("dataItemResourceLabels") or {})
    fields = {"split": about.pop(f"{_GOOGLE}ml_use", None), "dataItemResourceLabels": about}
    return Item(record["imageGcsUri"], answers, fields)
