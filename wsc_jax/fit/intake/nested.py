"""Values inside cells: JSON objects, and a row for each question.

Each becomes a column, which a flag can name by its path, such as `Answer.taskAnswers.category`.
"""

import ast
import contextlib
import dataclasses
import itertools
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from wsc_jax.fit.intake.headers import Role, letters_of, names_path, role_of
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.records import Record, cell_of, is_records
from wsc_jax.fit.intake.table import Row, Table, limited

_OBJECT = re.compile(r"""(\[.*?)??\{\s*(?!["']choices)("[^"]*"|'[^']*')\s*:""")
_HEADS_QUESTIONS = re.compile(
    r"(question|attribute|task)(name|id)?|fromname|field|property|(label)?type"
)
_MOST_QUESTIONS = 20


def columns_of_objects(table: Table) -> list[int]:
    rows = (row.cells for row in table.rows if "{" in "".join(row.cells))
    return sorted({at for cells in rows for at, cell in enumerate(cells) if _OBJECT.match(cell)})


def load(table: Table, at: int, cell: str) -> Any:
    """JSON, or what Python prints, which pandas saves. Any other cell stays as it is."""
    if cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            failures = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
            with contextlib.suppress(*failures), warnings.catch_warnings(action="ignore"):
                return parse(cell.replace("\xa0", " "))
        if re.match(r"""\[?\s*(\{\s*["']|")""", cell):
            raise table.bad_cell(at, cell, "starts like JSON, but is not whole")
    return cell


def open_labels(table: Table, options: SheetOptions) -> Table:
    """Opens the cells that may hold labels. Of the others, only values that flags name come out."""
    ignored = table.find_all(options.ignored_columns)
    found = [at for at in columns_of_objects(table) if at not in ignored]
    roles = {at: role_of(table.name(at)) for at in range(table.width)}
    labels = {at for at, role in roles.items() if role in (Role.LABEL, Role.ANSWER)}
    if names := options.label_columns:
        labels = set(table.find_all(names))
        labels |= {at for at in found for name in names if names_path(table.path(at), name)}
    if not labels or (labels <= set(found) and not names):
        unlike = () if names else (Role.METADATA, Role.OTHER_LABEL)
        labels = {at for at in found if roles[at] not in unlike}
    asked = [name for _, name in options.columns if not table.find(name)]
    for at in found:
        if at in labels or asked:
            table = open_cells(table, at, None if at in labels else asked)
    return table


def open_cells(table: Table, at: int, only: Iterable[str] | None = None) -> Table:
    """A list of objects gives a row for each. New columns come last, so that positions stay."""
    outer, width, cells = table.path(at) or str(at + 1), table.width, table.column(at)
    flat = {cell: _flat_rows(load(table, at, cell), outer) for cell in dict.fromkeys(cells)}
    if only is not None:
        flat = {
            cell: [{p: v for p, v in rows[0].items() if any(names_path(n, p) for n in only)}]
            for cell, rows in flat.items()
        }
    paths = list({path: None for rows in flat.values() for row in rows for path in row})
    paths = [path for path in paths if path != outer]

    def opened(row: Row, cell: str, values: Record) -> Row:
        own = row.cells + [""] * (width - len(row.cells))
        own[at] = cell_of(values.get(outer)) if only is None else cell
        return Row(row.number, own + [cell_of(values.get(path)) for path in paths])

    pairs = zip(table.rows, cells, strict=True)
    rows = limited(opened(row, cell, values) for row, cell in pairs for values in flat[cell])
    header = table.header + [""] * (width - len(table.header))
    header += [path.removeprefix(f"{outer}.") for path in paths]
    named = {**table.paths, **dict(enumerate(paths, width))}
    if not any(row.cells[at] for row in rows):
        header[at], named[at] = "", outer
    return Table(header, rows, paths=named)


def _flat_rows(value: Any, path: str) -> list[Record]:
    """Every plain value by its path, in a row for each item of a list of objects."""
    if is_records(value):
        return [row for item in value for row in _flat_rows(item, path)]
    if not isinstance(value, dict) or list(value) == ["choices"]:
        return [{path: value}]
    # A check box is {"x": true}, and MTurk's button {"x": {"on": true}} or {"x": {"x": true}}.
    inner = {
        name: next(iter(item.values()))
        for name, item in value.items()
        if isinstance(item, dict) and list(item) in (["on"], [name])
    }
    ticks = {name: tick for name, tick in (inner or value).items() if isinstance(tick, bool)}
    ticks = ticks if inner or len(ticks) == len(value) else {}
    parts = [_flat_rows(item, f"{path}.{key}") for key, item in value.items() if key not in ticks]
    # A part that has one row is repeated beside the rows of the others.
    parts = [rows * max(map(len, parts)) if len(rows) == 1 else rows for rows in parts]
    ticked = {path: [name for name in ticks if ticks[name]]} if ticks else {}
    beside = itertools.zip_longest(*parts or [[{}]], fillvalue={})
    return [ticked | {p: v for row in rows for p, v in row.items()} for rows in beside]


def by_question(table: Table, file: int, options: SheetOptions) -> tuple[Table, range]:
    """Rows such as `a.png,species,heron` and `a.png,quality,sharp` give a column each."""
    aside = {file, *table.find_all(name for _, name in options.columns)}
    names = {at: letters_of(name) for at, name in enumerate(table.header) if at not in aside}
    says = [at for at, name in names.items() if name == "value"]
    asks = [at for at in names if _HEADS_QUESTIONS.fullmatch(names[at])]
    asks = asks or [at for at in names if says and names[at] == "name"]
    says = says or [at for at in names if role_of(table.name(at)) is Role.LABEL and at not in asks]
    if len(says) != 1 or not asks or table.find_all(options.label_columns):
        return table, range(0)
    asked, said = table.column(asks[0]), table.column(says[0])
    triples = set(filter(all, zip(table.column(file), asked, said, strict=True)))
    questions = sorted({question for _, question, _ in triples})
    is_repeated = len({triple[:2] for triple in triples}) > len({triple[0] for triple in triples})
    is_apart = len({triple[1:] for triple in triples}) == len({triple[2] for triple in triples})
    is_headed = names[asks[0]].startswith(("question", "attribute"))
    if not (is_repeated and (is_apart or is_headed)) or len(questions) > _MOST_QUESTIONS:
        return table, range(0)
    width = len(table.header)
    rows = [
        Row(row.number, [*map(row.cell, range(width)), *(cell * (q == ask) for q in questions)])
        for row, ask, cell in zip(table.rows, asked, said, strict=True)
    ]
    wide = dataclasses.replace(table, header=table.header + questions, rows=rows, kind="")
    return wide, range(width, width + len(questions))
