"""Labelbox's export: a record for each data row, with a label by each person in each project.

A row's workflow history and a label's reviews name people too, but hold no answer.
"""

import collections
from collections.abc import Iterator

from wsc_jax.fit.intake.headers import letters_of
from wsc_jax.fit.intake.records import Record
from wsc_jax.fit.intake.source import Claim, Item, Source, claim_items


def read(source: Source) -> Claim | None:
    items = [item for row in source.records("data_row", "projects") for item in _items(row, source)]
    for label in source.records("External ID", "Label"):  # Its first format has a record a label.
        fields = {"annotator": label.get("Created By"), "skipped": label.get("Skipped")}
        said = {} if label["Label"] == "Skip" else _answers(label["Label"])
        items.append(Item(label["External ID"], said, fields))
    if not items:
        return None
    claim = claim_items(items, boxes="objects.")
    if asked := [at for at in claim.questions if at not in claim.boxes]:
        return claim._replace(questions=asked)
    return claim.led_by(claim.boxes[0]) if claim.boxes else claim


def _items(row: Record, source: Source) -> Iterator[Item]:
    names = list(filter(None, map(row["data_row"].get, ("external_id", "global_key", "row_data"))))
    file = next(filter(source.index.find, names), names[0])
    metadata = {one["schema_name"]: one.get("value") for one in row.get("metadata_fields", ())}
    for project in row["projects"].values() or [{"labels": []}]:
        stage = letters_of(project.get("project_details", {}).get("workflow_status") or "")
        for label in project["labels"] or [{}]:
            fields = {
                "annotator": label.get("label_details", {}).get("created_by"),
                "skipped": label.get("performance_details", {}).get("skipped"),
                "review status": "rejected" * (stage == "inrework"),
                "metadata_fields": metadata,
            }
            yield Item(file, _answers(label.get("annotations", {})), fields)


def _answers(annotations: Record) -> dict[str, list[str]]:
    """By question. An answer or an object may have questions of its own."""
    answers = collections.defaultdict(list)

    def add(parent: Record, question: str, prefix: str) -> None:
        if question:
            answers[question].append(parent["name" if "name" in parent else "title"])
        for asked in parent.get("classifications") or ():
            one = asked.get("radio_answer") or asked.get("answer")
            several = asked.get("checklist_answers") or asked.get("answers") or one or []
            for answer in several if isinstance(several, list) else [several]:
                if isinstance(answer, dict):  # Else it is free text.
                    add(answer, prefix + (asked.get("name") or asked["title"]), prefix)

    add(annotations, "", "")
    for shape in annotations.get("objects", ()):
        add(shape, "objects.name", "objects.")
    return answers
