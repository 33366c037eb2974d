"""The exports of tools whose columns are known: Label Studio, crowds, VIA and Hugging Face."""

import collections
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.formats.class_columns import read_ticks
from wsc_jax.fit.intake.formats.plain import (
    NAME_THE_COLUMN,
    check_no_rival,
    check_widths,
    choose_label_columns,
)
from wsc_jax.fit.intake.grid import Grid, sample
from wsc_jax.fit.intake.headers import Role, letters_of, names_path, words
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex, has_image_suffix
from wsc_jax.fit.intake.records import Record, flattened, grid_of_records, is_records
from wsc_jax.fit.intake.sheet import Entry, Sheet, SheetColumn
from wsc_jax.fit.intake.spelling import parse_tick
from wsc_jax.fit.intake.voters import entries_in

_STATUS = "annotation status"
_OWN_COLUMNS = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_BOOKKEEPING = set(map(letters_of, (*_OWN_COLUMNS, "agreement", "history", _STATUS)))
_SIGNATURES = (
    ("WorkerId", "AssignmentStatus"),
    ("ASSIGNMENT:worker_id",),
    ("ImageID", "LabelName", "Confidence"),
)
_ANSWERS = re.compile(r"answer[. ].+|output:.+|label[ _]?name", re.IGNORECASE)
# The same file holds captions and boxes, under the names that its documentation gives them.
_OTHER_TASKS = ("text", "caption", "prompt", "additionalfeature", "objects")
_REMARKS = re.compile(r"(comment|note|remark|feedback|caption|description|confidence)s?")
_ATTRIBUTES = ("file_attributes", "region_attributes")


def is_label_studio(sheet: Sheet) -> bool:
    return has_label_studio_columns(sheet.layout.header)


def has_label_studio_columns(header: Iterable[str]) -> bool:
    return {"annotationid", "annotator", "leadtime"} <= set(map(letters_of, header))


def read_label_studio(sheet: Sheet) -> list[Entry]:
    if not sheet.has("annotation_id", "annotator"):
        raise UserError(
            "it lacks Label Studio's columns 'annotation_id' and 'annotator'. Leave out --format."
        )
    if sheet.named_labels:
        return entries_in(sheet, sheet.named_labels)
    check_widths(sheet)
    # A choice is one class, whatever commas or slashes it has.
    sheet.separators = ("|",)
    # The tags and the tasks' own data are named by the user, and share the remaining columns.
    columns = [c for c in sheet.columns if c.values and letters_of(c.header) not in _BOOKKEEPING]
    columns = [column for column in columns if column.header or not column.is_numeric]
    columns = [column for column in columns if not column.header.startswith("_data_")]
    others = [c for c in columns if all(cell.startswith(("[{", "{")) for cell in c.values.values())]
    columns = [column for column in columns if column not in others]
    if not columns:
        advice = "Export a classification project."
        if others:
            names = sheet.layout.describe([column.at for column in others])
            advice = f"If the classes are in {names}, name that with --label-column."
        raise UserError(f"it has no answers to a Choices tag or a Taxonomy tag. {advice}")
    likely = [column for column in columns if column.role not in (Role.METADATA, Role.FILE)]
    if len(likely) != 1:
        raise sheet.unclear(likely or columns, f"Each may be a tag or task data. {NAME_THE_COLUMN}")
    check_no_rival(sheet, likely[0], columns)
    return entries_in(sheet, [likely[0].at])


def grid_of_export(document: Any, options: SheetOptions, index: FileIndex) -> Grid | None:
    """Label Studio's JSON or JSON-MIN in the shape of its CSV. None for any other document."""
    tasks = document if isinstance(document, list) else [document]
    if not is_records(tasks):
        return None
    if has_label_studio_columns(tasks[0]):
        return grid_of_records(lambda: enumerate(tasks, 1), [], unnest=False)
    is_annotated = any("annotations" in task or "completions" in task for task in tasks)
    if not (is_annotated and isinstance(tasks[0].get("data"), dict)):
        return None
    try:
        return grid_of_records(lambda: _annotations(tasks, options, index), [])
    except (AttributeError, KeyError, TypeError, IndexError) as error:
        raise UserError(
            f"its tasks are not as Label Studio writes them ({error!r}). Export them again."
        ) from None


def _annotations(
    tasks: list[Record], options: SheetOptions, index: FileIndex
) -> Iterator[tuple[int, Record]]:
    """Drafts and a model's predictions are no answers."""
    data = [item for task in sample(tasks) for item in task["data"].items()]
    texts = [(key, value) for key, value in data if isinstance(value, str)]
    images = [key for key, value in texts if index.may_name_image(value)]
    keys = [*dict.fromkeys(images or (key for key, _ in texts)), "split"]
    for number, task in enumerate(tasks, 1):
        fields = {key: task["data"][key] for key in keys if key in task["data"]}
        if keys[0] not in fields:  # The tasks of another import may have another key.
            files = [key for key, value in task["data"].items() if has_image_suffix(str(value))]
            fields = {
                keys[0] if key in files[:1] else key: task["data"][key]
                for key in [*fields, *files[:1]]
            }
        if group := options.group_column:
            about = flattened({"data": task["data"], "meta": task.get("meta")})
            fields[group] = next((about[path] for path in about if names_path(group, path)), None)
        for annotation in task.get("annotations") or task.get("completions") or [{}]:
            person = annotation.get("completed_by")
            if isinstance(person, dict):
                person = person.get("email") or person.get("id")
            record = {key: value for key, value in fields.items() if value is not None}
            record |= {"annotator": person, "annotation_id": "", "lead_time": ""}
            results = collections.defaultdict(list)
            for result in annotation.get("result") or ():
                if (kind := result.get("type")) and "from_name" in result:
                    key = "text" if kind == "textarea" else kind
                    if key in result.get("value", ()):
                        results[result["from_name"]].append({key: result["value"][key]})
            for tag, values in results.items():
                record[f"{tag} choices" if tag in record else tag] = json.dumps(values)
            yield number, record | {_STATUS: _status(annotation)}


def _status(annotation: Record) -> str:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return "skipped"
    reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("id", 0))
    return "rejected" if reviews and reviews[-1].get("accepted") is False else ""


def is_crowd(sheet: Sheet) -> bool:
    return any(sheet.has(*headers) for headers in _SIGNATURES)


def read_crowd(sheet: Sheet) -> list[Entry]:
    answers = [c for c in sheet.columns if _ANSWERS.fullmatch(sheet.layout.path(c.at))]
    if not sheet.named_labels and _are_buttons(sheet, answers):
        sheet.named_labels = [column.at for column in answers]
        return read_ticks(sheet)
    entries = entries_in(sheet, sheet.named_labels or _answer_columns(sheet, answers))
    if not is_crowd(sheet) and not {"statuses", "weights"} & sheet.taken.keys():
        raise UserError(
            "it has no column of statuses or confidences. Head one 'status' or 'confidence', "
            "or leave out --format."
        )
    return entries


def _are_buttons(sheet: Sheet, answers: list[SheetColumn]) -> bool:
    """Whether they are the choices of one question, as Answer.pet.cat and Answer.pet.dog are."""
    if len(answers) < 2 or not all(column.names <= {"true", "false"} for column in answers):
        return False
    ticks = ([parse_tick(row.cell(column.at)) for column in answers] for row in sheet.rows)
    has_one_name = len({column.header.split(".")[:2][-1] for column in answers}) == 1
    return has_one_name or all(row.count(True) == 1 for row in ticks if {*row} != {None})


def _answer_columns(sheet: Sheet, answers: list[SheetColumn]) -> list[int]:
    if not answers:
        return choose_label_columns(sheet, sheet.columns)
    if sheet.has("LabelName"):
        sheet.separators = ("|",)  # Open Images' classes are codes such as /m/01yrx
    return choose_question(sheet, answers)


def choose_question(sheet: Sheet, answers: list[SheetColumn]) -> list[int]:
    """Of the columns that a format says are answers, the one that is filled and is no remark."""
    check_widths(sheet)
    filled = [column for column in answers if column.values]
    filled = [c for c in filled if not _REMARKS.fullmatch("".join(words(c.header)[-1:]))] or filled
    if len(filled) > 1:
        raise sheet.unclear(filled, f"Each answers one question of the task. {NAME_THE_COLUMN}")
    return [(filled or answers)[0].at]


def is_via(sheet: Sheet) -> bool:
    outer = {sheet.layout.path(at).lower().split(".")[0] for at in range(len(sheet.layout.header))}
    return outer >= set(_ATTRIBUTES)


def read_via(sheet: Sheet) -> list[Entry]:
    """An image has a row for each region, and together they are one answer."""
    answers = [c for c in sheet.columns if sheet.layout.path(c.at).lower().startswith(_ATTRIBUTES)]
    answers = [column for column in answers if column.names]
    if not answers and not sheet.named_labels:
        raise UserError("no image or region has an attribute. Add one in VIA, and export again.")
    sheet.separators, sheet.one_answer_each = ("|",), True
    return entries_in(sheet, sheet.named_labels or choose_question(sheet, answers))


def is_hugging_face(sheet: Sheet) -> bool:
    return sheet.path.stem.lower() == "metadata" and sheet.has("file_name")


def read_hugging_face(sheet: Sheet) -> list[Entry]:
    if not sheet.has("file_name"):
        raise UserError("it has no column 'file_name', as Hugging Face's has. Leave out --format.")
    columns = [
        c
        for c in sheet.columns
        if letters_of(sheet.layout.path(c.at).split(".")[0]) not in _OTHER_TASKS
    ]
    if sheet.columns and not columns and not sheet.named_labels:
        raise sheet.unclear(sheet.columns, f"These look like captions or boxes. {NAME_THE_COLUMN}")
    return entries_in(sheet, sheet.named_labels or choose_label_columns(sheet, columns))
