"""Values inside cells: JSON objects, paths in a hierarchy of classes, and a row for each question.

Each becomes a column, which a flag can name by its path, such as `Answer.taskAnswers.category`.
"""

import ast
import collections
import dataclasses
import itertools
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.grid import Row, check_size
from wsc_jax.fit.intake.headers import Role, letters_of, names_path, role_of
from wsc_jax.fit.intake.layout import SheetLayout
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.records import CHOICES, Record, cell_of, is_records
from wsc_jax.fit.intake.spelling import class_key

_OBJECT = re.compile(r"""(\[.*?)??\{\s*("[^"]*"|'[^']*')\s*:""")
_RESULT = re.compile(r"choices|taxonomy|\w*labels|rating|number|text")  # Label Studio's keys
_LEVEL = re.compile(r"(.+)\.([1-9]|last|all)")
_HEADS_QUESTIONS = re.compile(
    r"(question|attribute|task)(name|id)?|fromname|field|property|(label)?type"
)
_MOST_QUESTIONS = 20

ClassPath = tuple[str, ...]  # from the top of a hierarchy


class _Question(str):
    """A path that is known to lead to an answer."""


def open_cells(
    layout: SheetLayout, options: SheetOptions, is_tagged: bool, every: bool = False
) -> SheetLayout:
    """Opens the columns that may hold labels, or `every` one, and the values that flags name.

    A sheet `is_tagged` if it is Label Studio's, whose own columns are never taken apart.
    """
    found = _json_columns(layout, is_tagged)
    for at in layout.find_present(options.ignored_columns):
        found.pop(at, None)
    labels = set(found) if every else _may_hold_labels(layout, options, found, is_tagged)
    asked = [name for _, name in options.columns if not layout.has(name)]
    opened: dict[int, dict[str, list[Record]]] = {}
    paths = dict(layout.paths)
    for at, cells in found.items():
        path = layout.path(at) or str(at + 1)
        if at in labels:
            values = {cell: _parse(cell, row, layout, at) for cell, row in cells.items()}
            keys = {key for value in values.values() for key in _result_keys(value)}
            is_named = at in layout.find_present(options.label_columns) or keys & set(asked)
            is_bare = is_tagged and not any(map(_OBJECT.match, cells))
            if keys & CHOICES or is_bare or (is_tagged and keys and is_named):
                level = next((m[2] for m in map(_LEVEL.fullmatch, asked) if m and m[1] == path), "")
                names = _class_cells(layout, at, values, level)
                opened[at] = {cell: [{path: name}] for cell, name in names.items()}
                if steps := [level] if level else sorted(keys & set(asked)):
                    paths[at] = ".".join([path, *steps])
                continue
            if not is_tagged or options.label_columns:
                opened[at] = {cell: _flat_rows(value, path) for cell, value in values.items()}
                continue
        if asked:
            parts = {cell: _named_parts(cell, path, asked) for cell in cells}
            if any(len(rows[0]) > 1 for rows in parts.values()):
                opened[at] = parts
    if opened:
        layout = _with_columns(layout, opened, paths)
    return layout if every else _by_question(layout, options)


def _json_columns(layout: SheetLayout, with_lists: bool) -> dict[int, dict[str, int]]:
    """For each column that has objects, its cells that look like JSON, and their first rows."""
    found: dict[int, dict[str, int]] = collections.defaultdict(dict)
    for row in layout.rows:
        if "{" in (text := "".join(row.cells)) or (with_lists and '["' in text):
            for at, cell in enumerate(row.cells):
                if cell.startswith(("{", "[")) and at != layout.file_column:
                    found[at].setdefault(cell, row.number)
    return {
        at: cells
        for at, cells in sorted(found.items())
        if any(
            _OBJECT.match(cell) or (with_lists and cell.startswith(('["', '[["'))) for cell in cells
        )
    }


def _may_hold_labels(
    layout: SheetLayout, options: SheetOptions, found: Mapping[int, object], is_tagged: bool
) -> set[int]:
    if absent := [name for name in options.label_columns if not layout.has(name)]:
        outer = {at for at in found for name in absent if names_path(layout.path(at), name)}
        return outer or set(found)
    if options.label_columns:
        return set(layout.find_present(options.label_columns))
    roles = {at: role_of(layout.name(at)) for at in {*found, *range(len(layout.header))}}
    headed = {at for at, role in roles.items() if role in (Role.LABEL, Role.ANSWER)}
    if is_tagged:
        return set(found)
    return headed if headed - set(found) else {at for at in found if roles[at] is not Role.METADATA}


def _load(cell: str) -> Any:
    """JSON, or what Python prints, which pandas saves. Raises ValueError."""
    cell = cell.replace("\xa0", " ")
    try:
        try:
            return json.loads(cell)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):  # about unknown escapes
                return ast.literal_eval(cell)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError from error


def _parse(cell: str, row: int, layout: SheetLayout, at: int) -> Any:
    try:
        return _load(cell)
    except ValueError:
        if not (_OBJECT.match(cell) or cell.startswith('["')):
            return cell
        raise UserError(
            f"row {row}: {cell[:80]!r} in the column {layout.describe([at])} starts like JSON, but "
            "is not whole. Export it again, or leave the column out with --ignore-column."
        ) from None


def _named_parts(cell: str, path: str, names: list[str]) -> list[Record]:
    """The cell as it is, and beside it those of its values that `names` ask for."""
    try:
        first = _flat_rows(_load(cell), path)[0]
    except ValueError:
        first = {}
    return [{p: v for p, v in first.items() if any(names_path(n, p) for n in names)} | {path: cell}]


def _flat_rows(value: Any, path: str) -> list[Record]:
    """Every plain value by its path, in a row for each item of a list of objects."""
    if is_records(value):
        return [row for item in value for row in _flat_rows(item, path)]
    if not isinstance(value, dict):
        return [{} if value == [] else {path: value}]
    if value and all(isinstance(tick, bool) for tick in value.values()):  # check boxes
        return [{path: [name for name in value if value[name]]}]
    answer = next((key for key in value if str(key).endswith(("_answer", "_answers"))), None)
    if answer and isinstance(value.get("name"), str):  # one of Labelbox's questions
        picked = [row.get(".name") for row in _flat_rows(value[answer], "")]
        return [{_Question(f"{path}.{value['name']}"): picked}]
    # MTurk's buttons are {"cat": {"on": true}}, or {"cat": {"cat": true}}.
    buttons = {
        name: next(iter(inner.values()))
        for name, inner in value.items()
        if isinstance(inner, dict) and list(inner) in (["on"], [name])
        if isinstance(next(iter(inner.values())), bool)
    }
    parts = [_flat_rows(item, f"{path}.{key}") for key, item in value.items() if key not in buttons]
    return _side_by_side([_flat_rows(buttons, path), *parts] if buttons else parts)


def _side_by_side(parts: list[list[Record]]) -> list[Record]:
    """A part that has one row is repeated beside the rows of the others."""
    columns = [rows * max(map(len, parts)) if len(rows) == 1 else rows for rows in parts]
    beside = itertools.zip_longest(*columns, fillvalue={})
    return [{path: value for row in rows for path, value in row.items()} for rows in beside] or [{}]


def _with_columns(
    layout: SheetLayout, opened: Mapping[int, Mapping[str, list[Record]]], paths: dict[int, str]
) -> SheetLayout:
    """`opened` has the rows that cells stand for. New columns come last, so positions stay."""
    width = len(layout.header) or max(len(row.cells) for row in layout.rows)
    header = layout.header + [""] * (width - len(layout.header))
    columns: dict[str, int] = {}
    for at, cells in opened.items():
        outer = layout.path(at) or str(at + 1)
        columns[outer] = at
        for path in {path: None for rows in cells.values() for row in rows for path in row}:
            if columns.setdefault(path, len(header)) == len(header):
                paths[len(header)] = path
                is_a_models = role_of(layout.name(at)) is Role.OTHER_LABEL
                header.append(path if is_a_models else path.removeprefix(f"{outer}."))
                check_size(0, layout.rows[0].number, len(header))
    rows = []
    for row in layout.rows:
        own = [row.cell(at) for at in range(width)]
        parts = [found for at, cells in opened.items() if (found := cells.get(row.cell(at)))]
        for at, cells in opened.items():
            if row.cell(at) in cells and at < width:
                own[at] = ""
        for flat in _side_by_side(parts):
            texts = own + [""] * (len(header) - width) + row.cells[width:]
            for path, value in flat.items():
                texts[columns[path]] = "" if (text := cell_of(value)) == "[]" else text
            rows.append(Row(row.number, texts))
    for at in opened:
        if at < width and not any(row.cells[at] for row in rows):
            paths[at], header[at] = layout.path(at) or str(at + 1), ""
    questions = tuple(at for path, at in columns.items() if isinstance(path, _Question))
    return dataclasses.replace(
        layout,
        header=header,
        rows=rows,
        paths=paths,
        questions=layout.questions or questions,
        inner=range(width, len(header)),
    )


def _result_keys(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            yield from (key for key in item if _RESULT.fullmatch(str(key)))


def _picked(value: Any) -> Iterator[ClassPath]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict):
            for key in itertools.islice(_result_keys(item), 1):
                yield from _picked(item[key])
        elif path := tuple(filter(None, map(cell_of, item if isinstance(item, list) else [item]))):
            yield path


def _class_cells(layout: SheetLayout, at: int, values: Record, level: str) -> dict[str, str]:
    """Label Studio's results as label cells. A path in a hierarchy gives its last class."""
    picked = {cell: list(_picked(value)) for cell, value in values.items()}
    lists = [
        cell
        for cell, value in values.items()
        if isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    ]
    # It writes one nested choice as ["Bird", "heron"], and one choice that is not nested as text.
    nested = {*lists, *(cell for cell in values if any(len(path) > 1 for path in picked[cell]))}
    filled = [cell for row in layout.rows if (cell := row.cell(at)) and picked.get(cell) != []]
    share = sum(map(nested.__contains__, filled)) / max(len(filled), 1)
    if lists and level != "all" and (level or share > 0.5):
        picked |= {cell: [sum(picked[cell], ())] for cell in lists}
        depths = {(name, depth) for cell in lists for depth, name in enumerate(picked[cell][0])}
        if not level and (share < 1 or len(depths) > len(dict(depths))):
            name = layout.path(at)
            raise UserError(
                f"{max(lists, key=len)} in the column {name!r} could be a path to one class, or "
                f"several classes. Give --label-column {name + '.last'!r} or {name + '.all'!r}."
            )
    if level.isdecimal():
        picked = {cell: [path[: int(level)] for path in paths] for cell, paths in picked.items()}
    every = {tuple(map(class_key, path)) for paths in picked.values() for path in paths if path}
    uses = collections.Counter(path[-1] for path in every)

    def names(paths: list[ClassPath]) -> Iterator[str]:
        for path in filter(None, paths):
            if not any(other[: len(path)] == path != other for other in paths):
                is_shared = len(path) > 1 and uses[class_key(path[-1])] > 1
                yield "/".join(path) if is_shared else path[-1]

    return {cell: format_classes(dict.fromkeys(names(paths))) for cell, paths in picked.items()}


def _by_question(layout: SheetLayout, options: SheetOptions) -> SheetLayout:
    """Rows such as `a.png,species,heron` and `a.png,quality,sharp` answer different questions."""
    if options.label_columns and all(map(layout.has, options.label_columns)):
        return layout
    aside = [layout.file_column, *layout.find_present(name for _, name in options.columns)]
    names = {at: layout.name(at) for at in range(len(layout.header)) if at not in aside}
    asks = [at for at, name in names.items() if _HEADS_QUESTIONS.fullmatch(letters_of(name))]
    says = [at for at, name in names.items() if letters_of(name) == "value"]
    asks = asks or [at for at, name in names.items() if says and letters_of(name) == "name"]
    says = says or [at for at in names if role_of(names[at]) is Role.LABEL and at not in asks]
    if len(says) != 1 or not asks:
        return layout
    triples = {(r.cell(layout.file_column), r.cell(asks[0]), r.cell(says[0])) for r in layout.rows}
    triples = {triple for triple in triples if all(triple)}
    questions = sorted({question for _, question, _ in triples})
    is_repeated = len({triple[:2] for triple in triples}) > len({triple[0] for triple in triples})
    is_apart = len({triple[1:] for triple in triples}) == len({triple[2] for triple in triples})
    is_headed = letters_of(names[asks[0]]).startswith(("question", "attribute"))
    if not (is_repeated and (is_apart or is_headed)) or len(questions) > _MOST_QUESTIONS:
        return layout
    width = len(layout.header)
    columns = {question: at for at, question in enumerate(questions, width)}
    rows = []
    for row in layout.rows:
        cells = [row.cell(at) for at in range(width)] + [""] * len(questions) + row.cells[width:]
        if (to := columns.get(row.cell(asks[0]))) is not None:
            cells[to] = row.cell(says[0])
        rows.append(Row(row.number, cells))
    return dataclasses.replace(
        layout, header=layout.header + questions, rows=rows, questions=tuple(columns.values())
    )
