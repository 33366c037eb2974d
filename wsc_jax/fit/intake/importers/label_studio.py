"""Label Studio's JSON, JSON-MIN, CSV and TSV. Drafts and a model's predictions are no answers."""

import collections
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.headers import letters_of
from wsc_jax.fit.intake.nested import load
from wsc_jax.fit.intake.paths import has_image_suffix
from wsc_jax.fit.intake.records import Record, cell_of, is_records, table_of
from wsc_jax.fit.intake.source import Claim, Source
from wsc_jax.fit.intake.spelling import class_key
from wsc_jax.fit.intake.table import Row, Table, sample

_OWN = re.compile(r"id|annotator|annotation(id|status)|(cre|upd)atedat|leadtime|agreement|history|")
_RESULT = re.compile(r"choices|taxonomy|\w*labels|rating|number|text")  # a result's keys
_LEVELS = (*"123456789", "last", "all")  # what may follow a tag's name in --label-column
_ClassPath = tuple[str, ...]  # from the top of a hierarchy


def read(source: Source) -> Claim | None:
    tasks = [task for task in source.records("data") if isinstance(task["data"], dict)]
    if any(task.keys() & {"annotations", "completions", "predictions"} for task in tasks):
        table, file = table_of(r for task in tasks for r in _annotations(task, source)), 0
    elif source.header_with("annotation_id", "annotator", "lead_time") or any(
        cell.startswith('[{"taxonomy"') for row in sample(source.table.rows) for cell in row.cells
    ):
        table, file, *_ = source.sheet()
    else:
        return None
    # The tags and the tasks' own data are named by the user, and share the remaining columns.
    header, paths, options = table.header, dict(table.paths), source.options
    aside = {file, *table.find_all(options.ignored_columns)}
    aside |= {at for at, name in enumerate(header) if name.startswith(("_data_", "data.", "meta."))}
    aside |= {at for at, name in enumerate(header) if _OWN.fullmatch(letters_of(name))}
    rows = [Row(row.number, list(map(row.cell, range(table.width)))) for row in table.rows]
    questions, boxes = list[int](), list[int]()
    for at in sorted(set(range(len(header))) - aside):
        values = {cell: load(table, at, cell) for cell in dict.fromkeys(table.column(at))}
        keys = {key for value in values.values() for key, _ in _results(value)}
        is_drawn = any(map(_is_drawn, values.values())) or any(k.endswith("labels") for k in keys)
        level = next((n for n in _LEVELS if f"{header[at]}.{n}" in options.label_columns), "")
        paths |= {at: f"{header[at]}.{level}"} if level else {}
        cells = _class_cells(table, at, values, level)
        for row in rows:
            row.cells[at] = cells[row.cells[at]]
        if not keys or keys - {"rating", "number", "text"}:
            (boxes if is_drawn else questions).append(at)
    if not (questions or boxes or options.label_columns):
        raise UserError(
            "it has no answers to a Choices tag or a Taxonomy tag. Name one with --label-column."
        )
    # A choice is one class, whatever commas or slashes it has.
    table = Table(header, rows, paths=paths)
    return Claim(table, file, questions or boxes, separators=("|",), boxes=boxes)


def _annotations(task: Record, source: Source) -> Iterator[Record]:
    """The rows of the CSV, in which each tag is a column."""
    texts = [value for value in task["data"].values() if isinstance(value, str)]
    file = max(texts, key=lambda t: (has_image_suffix(t), bool(source.index.find(t))), default="")
    images = {match.file for text in texts for match in source.index.find(text)[:1]}
    if len(images) > 1 and sum(map(has_image_suffix, texts)) > 1 and not source.options.file_column:
        raise UserError(
            f"a task shows several images, {min(images)} and {max(images)}. Name the key of its "
            "data that the answers are about with --file-column."
        )
    for annotation in task.get("annotations") or task.get("completions") or [{}]:
        person = annotation.get("completed_by")
        person = person.get("email") or person.get("id") if isinstance(person, dict) else person
        reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("id", 0))
        status = "rejected" if reviews and reviews[-1].get("accepted") is False else ""
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            status = "skipped"
        record = {"file": file, "annotator": person, "annotation status": status}
        results = collections.defaultdict(list)
        for result in annotation.get("result") or ():
            if "from_name" in result:
                tag = result["from_name"]
                results[f"{tag} choices" if tag in record else tag].append(result.get("value"))
        about = {part: task.get(part) or {} for part in ("data", "meta")}
        yield record | {tag: json.dumps(values) for tag, values in results.items()} | about


def _results(value: Any) -> Iterator[tuple[str, Any]]:
    for item in value if isinstance(value, list) else [value]:
        keys = filter(_RESULT.fullmatch, item) if isinstance(item, dict) else ()
        yield from ((key, item[key]) for key in itertools.islice(keys, 1))


def _is_drawn(value: Any) -> bool:
    """A choice about one region repeats the region's place."""
    return is_records(value) and any("x" in item or "points" in item for item in value)


def _picked(value: Any) -> Iterator[_ClassPath]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from (path for _, inner in _results(item) for path in _picked(inner))
        elif path := tuple(filter(None, map(cell_of, item if isinstance(item, list) else [item]))):
            yield path


def _class_cells(table: Table, at: int, values: Record, level: str) -> dict[str, str]:
    """The results as label cells. A path in a hierarchy gives its last class."""
    picked = {cell: list(_picked(value)) for cell, value in values.items() if value is not cell}
    # It writes one nested choice as ["Bird", "heron"], and one choice that is not nested as text.
    lists = [c for c in picked if isinstance(values[c], list) and {*map(type, values[c])} == {str}]
    nested = {*lists, *(cell for cell in picked if any(len(path) > 1 for path in picked[cell]))}
    filled = [cell for cell in table.column(at) if cell and picked.get(cell) != []] if lists else []
    share = sum(map(nested.__contains__, filled)) / max(len(filled), 1)
    if lists and level != "all" and (level or share > 0.5):
        picked |= {cell: [sum(picked[cell], ())] for cell in lists}
        depths = {(name, depth) for cell in lists for depth, name in enumerate(picked[cell][0])}
        if not level and (share < 1 or len(depths) > len(dict(depths))):
            name = table.name(at)
            raise UserError(
                f"{max(lists, key=len)} in the column {name!r} could be a path to one class, or "
                f"several classes. Give --label-column {name + '.last'!r} or {name + '.all'!r}."
            )
    if level.isdecimal():
        picked = {cell: [path[: int(level)] for path in paths] for cell, paths in picked.items()}
    every = {tuple(map(class_key, path)) for paths in picked.values() for path in paths if path}
    uses = collections.Counter(path[-1] for path in every)

    def names(paths: list[_ClassPath]) -> Iterator[str]:
        for path in filter(None, paths):
            if not any(other[: len(path)] == path != other for other in paths):
                yield "/".join(path) if uses[class_key(path[-1])] > 1 else path[-1]

    named = {cell: format_classes(dict.fromkeys(names(paths))) for cell, paths in picked.items()}
    return {cell: named.get(cell, cell) for cell in values}
