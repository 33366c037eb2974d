"""Labelbox's export: a record for each data row, with a label by each person in each project.

A row's workflow history and a label's reviews name people too, but hold no answer.
"""

import collections
from collections.abc import Iterator

from wsc_jax.fit.intake.records import Record
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items


def read(source: Source) -> Claim | None:
    rows = source.records("data_row", "projects")
    claim = claim_items((item for row in rows for item in _items(row, source)), boxes="objects")
    asked = [at for at in claim.questions if at not in claim.boxes]  # These go before the shapes.
    return claim._replace(questions=asked or claim.boxes) if rows else None


def _items(row: Record, source: Source) -> Iterator[Item]:
    names = list(filter(None, map(row["data_row"].get, ("external_id", "global_key", "row_data"))))
    file = next(filter(source.index.find, names), names[0])
    metadata = {one["schema_name"]: one.get("value") for one in row.get("metadata_fields", ())}
    labels = [label for project in row["projects"].values() for label in project["labels"]]
    for label in labels or [{}]:
        answers: dict[str, list[str]] = collections.defaultdict(list)
        annotations = label.get("annotations", {})
        for asked in annotations.get("classifications", ()):
            picked = asked.get("checklist_answers") or filter(None, [asked.get("radio_answer")])
            answers[asked["name"]] += [answer["name"] for answer in picked]
        for shape in annotations.get("objects", ()):
            answers["objects"].append(shape["name"])
        fields = {
            "annotator": label.get("label_details", {}).get("created_by"),
            "skipped": label.get("performance_details", {}).get("skipped"),
            "metadata_fields": metadata,
        }
        yield Item(file, answers, fields)
