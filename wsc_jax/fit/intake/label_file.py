"""From one label file to what it says about each image: a table, an importer, then the schema."""

import collections
import dataclasses
import functools
import importlib
import re
from collections.abc import Callable, Iterator
from itertools import compress
from pathlib import Path
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import importers, nested, spreadsheets
from wsc_jax.fit.intake.cells import format_classes, split_cells
from wsc_jax.fit.intake.headers import Role, letters_of, role_of
from wsc_jax.fit.intake.matching import match_rows
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.schema import Sheet, find_split, guess_schema
from wsc_jax.fit.intake.source import Claim, Source
from wsc_jax.fit.intake.spelling import (
    cell_key,
    is_missing_value,
    is_nothing,
    namesakes,
    parse_number,
    parse_tick,
    tidy,
)
from wsc_jax.fit.intake.statements import Reading, Statement
from wsc_jax.fit.intake.table import UNCALCULATED, Table
from wsc_jax.images.sources import Box, box_name
from wsc_jax.store.tables import from_text

MAX_CLASSES = 10_000
_LONELY_CLASSES = 50  # more labels than this that nearly all differ are ids
_REJECTS = re.compile(r"rejected|skipped|cancell?ed|not(approved|accepted)")
_STAGES = {"approved", "accepted", "submitted", "completed", "done", "ok", "pending", "inreview"}
_STAYS = {"keep", "kept", "include", "included", "ok", "none", "notexcluded"}
_PREFIX = re.compile(
    r"(labels?|class|category|votes?|count)[_ .:]+|(answer|output)[.:](.*\.)?", re.I
)

_Entry = tuple[int, str, str, float]  # a row's position, its label cell, the annotator, the votes


def read_label_file(
    path: Path, index: FileIndex, options: SheetOptions, earlier: Reading, several: bool = False
) -> Reading:
    """`earlier` is what the sheets before it say. Among `several`, it may lack a flag's column."""
    source = Source(path, index, options, is_first=not (earlier.covered or earlier.sheets))
    try:
        tool, claim = _import(source)
        reading = _read(source, tool, claim, earlier, several)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply to be labels.") from None
    title = [f"Read as {importers.IMPORTERS[tool]}."] if tool else []
    reading.notes[:0] = title + source.notes
    return reading


def _import(source: Source) -> tuple[str, Claim]:
    """The first importer that knows the file reads it. The page's sheets need no --format."""
    options = source.options
    is_named = options.format in importers.IMPORTERS
    is_fixed = options.format == "sheet" or (is_named and source.is_first)
    for tool, title in importers.IMPORTERS.items():
        if not is_fixed or tool in (options.format, "review", "lines"):
            module = importlib.import_module(f"{importers.__name__}.{tool.replace('-', '_')}")
            try:
                if claim := module.read(source):
                    return tool, claim
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise UserError(
                    f"it is not as {title} is written, or refers to something that it lacks "
                    f"({error!r}). Export it again."
                ) from None
    if is_named and source.is_first:
        raise UserError(f"it is not {importers.IMPORTERS[options.format]}. Leave out --format.")
    sheet = source.sheet()
    table = nested.open_labels(sheet.table, options)
    table, questions = nested.by_question(table, sheet.file, options)
    return "", Claim(table, sheet.file, questions)


def _read(source: Source, tool: str, claim: Claim, earlier: Reading, several: bool) -> Reading:
    table, options, reading = claim.table, source.options, Reading(apart=set(claim.apart))
    named: dict[str, list[int]] = collections.defaultdict(list)
    for flag, name in options.columns:
        found = table.find(name)
        if tool == "review":  # Flags describe the user's own sheets.
            is_own = flag == "ignore" and not name.isdecimal() and (flag, name) not in earlier.flags
            found = (found if is_own else []) + table.headed("group") * (flag == "group")
        elif len(found) > 1 and flag != "ignore" and table.name(found[0]) != table.name(found[1]):
            found = [
                at for at in found if role_of(table.name(at).split(".")[-1]) is Role.LABEL
            ] or found
            if len(found) > 1:
                raise UserError(
                    f"--{flag}-column is {name!r}, which fits {table.describe(found)}. Name one."
                )
        elif not found and not several:
            raise table.no_column(flag, name)
        named[flag] += found
        reading.flags |= {(flag, name)} if found else set()

    split, meanings = find_split(table, claim.file, named)
    splits = [meanings.get(cell, "") for cell in _cells(table, split)]
    files = match_rows(source, table, claim.file, splits, reading)
    rows = [row for row, file in zip(table.rows, files, strict=True) if file]
    if not rows and (tool != "review" or (source.is_first and reading.missing)):
        raise UserError(
            f"none of its rows is about the images of {source.index.root}. If rows about another "
            "split or folder are, give --match-names."
        )
    found_rows = claim._replace(table=dataclasses.replace(table, rows=rows))
    schema = guess_schema(found_rows, tool, split, named, options, source.is_first)
    if bool(options.boxes) != (schema.box is not None) and schema.labels and rows:
        raise UserError("a sheet with the column 'box' needs --boxes, which needs that column.")
    for at, cell in enumerate(_cells(table, schema.box)):
        files[at] = box_name(files[at], Box.parse(cell)) if cell and files[at] else files[at]
    reading.sheets = [Sheet(source.path, table, schema, files)]
    reading.add_splits(pair for pair in zip(files, splits, strict=True) if all(pair))

    sheet = Sheet(source.path, found_rows.table, schema, list(filter(None, files)))
    for at in {*schema.labels, split, schema.group, schema.excluded} - {None}:
        for cell in dict.fromkeys(_cells(sheet.table, at)):
            if cell == UNCALCULATED:
                raise UserError(
                    f"row {table.rows[table.column(at).index(cell)].number} has a formula that was "
                    "saved without its result. Open the workbook in a spreadsheet, and save it."
                )
            if at == split and not meanings.get(cell) and not is_nothing(cell):
                raise table.bad_cell(at, cell, "is not train, val or test")
    _read_marks(sheet, options, reading)
    _read_answers(sheet, claim, options, earlier, reading)
    if tool == "review" and source.is_first and len(rows) < len(source.index.files):
        reading.notes.append(
            "The other images have no label. If it holds decisions only, put the earlier labels "
            "before it: --labels FIRST --labels THIS, where FIRST may be the folder of images."
        )
    return reading


def _cells(table: Table, at: int | None) -> list[str]:
    return [""] * len(table.rows) if at is None else table.column(at)


def _parsed(table: Table, at: int | None, parse: Callable[[str], Any]) -> list[Any]:
    """Each row's value in a column. `parse` sees each distinct cell once, the first row's first."""
    cells = _cells(table, at)
    return list(map({cell: parse(cell) for cell in dict.fromkeys(cells)}.get, cells))


def _read_marks(sheet: Sheet, options: SheetOptions, reading: Reading) -> None:
    """The columns that are about an image, and not about its class."""
    _, table, schema, files = sheet

    def name(cell: str) -> str:
        is_blank = (is_nothing(cell) or options.is_blank(cell)) and not options.is_kept(cell)
        return "" if is_blank else tidy(from_text(cell))

    def is_reason(cell: str) -> bool:
        return (
            not is_nothing(cell)
            and parse_tick(cell) is not False
            and letters_of(cell) not in _STAYS
        )

    if schema.excluded is not None:
        marks = _parsed(table, schema.excluded, is_reason)
        reading.excluded = dict.fromkeys(files, False) | dict.fromkeys(compress(files, marks), True)
    if schema.group is not None:
        for row, file, group in zip(
            table.rows, files, _parsed(table, schema.group, name), strict=True
        ):
            known = reading.groups[file] = reading.groups.get(file) or group
            if spreadsheets.damage_to(group) == "a rounded number":
                raise spreadsheets.damaged(row.number, group, "a rounded number")
            if group and cell_key(group) != cell_key(known):
                raise UserError(
                    f"row {row.number}: {file} is in the group {group!r}, but an earlier row has "
                    f"it in {known!r}. Give each image one group."
                )
    if "NA" in _cells(table, schema.group) and not name("NA"):
        reading.notes.append("'NA' is read as no group. If it is one, give --keep NA.")
    left_out = {at for column in options.ignored_columns for at in table.find(column)}
    for at in set(schema.ignored) - left_out:
        is_about_images = role_of(table.name(at)) in (Role.UNKNOWN, Role.METADATA, Role.FILE)
        if is_about_images and len(set(table.column(at))) <= len(set(files)):
            keys = _parsed(table, at, lambda cell: cell_key(name(cell)))
            pairs = set(compress(zip(files, keys, strict=True), keys))
            if len(dict(pairs)) == len(pairs):
                reading.hints[f"the column {table.describe([at])}"] = dict(pairs)


def _read_answers(
    sheet: Sheet, claim: Claim, options: SheetOptions, earlier: Reading, reading: Reading
) -> None:
    _, table, schema, files = sheet
    counts = _accepted(sheet, claim, reading.notes)
    entries = _named_entries(sheet) if schema.cells == "names" else _class_entries(sheet, reading)
    entries = [entry for entry in entries if counts[entry[0]]]
    if unweighted := sum(not votes for *_, votes in entries):
        reading.notes.append(
            f"Answers with a weight of 0 are no votes: {unweighted:,}. "
            "To count them, leave the weights out with --ignore-column."
        )
    uses = collections.defaultdict(list)
    for at, cell, *_ in entries:
        uses[cell].append(table.rows[at].number)
    whole, before = reading.sheets[0].table, schema.review.get("label_before")
    for row in whole.rows if before is not None else ():
        for cell in (row.cell(before), row.cell(schema.labels[0]) * (not row.cell(schema.file))):
            uses[cell].append(row.number)
    uses.pop("", None)
    known = earlier.class_names() | options.kept
    separators = ("|",) if schema.tool == "review" else options.separators or claim.separators
    has_commas = table.kind == "csv" and table.delimiter in ";\t" and "," not in options.separators
    restored = spreadsheets.restore_classes(
        {c: rows[0] for c, rows in uses.items()}, known, has_commas
    )
    if changed := [
        f"{c!r} as {name!r}" for c, name in restored.items() if cell_key(c) != cell_key(name)
    ]:
        reading.notes.append(
            f"A spreadsheet has changed some cells. Read {', '.join(changed[:5])}."
        )
    classes = {"": ()} | {cell: (name,) for cell, name in restored.items()}
    classes |= split_cells(
        {cell: rows for cell, rows in uses.items() if cell not in restored},
        dataclasses.replace(options, separators=separators, keep=(*options.keep, *options.classes)),
        reading.notes,
        spaced=table.delimiter == " ",
    )
    is_checked = _parsed(table, schema.checked, parse_tick)
    reading.checked = {files[at] for at, cell, *_ in entries if is_checked[at] and classes[cell]}
    reading.cleared = set(compress(files, is_checked)) - reading.checked
    # A checked label settles its image, so the other rows about that image no longer count.
    reading.statements = [
        Statement(files[at], classes[cell], annotator, votes)
        for at, cell, annotator, votes in entries
        if votes and (is_checked[at] or files[at] not in reading.checked)
    ]
    reading.covered = set(compress(files, counts)) if schema.labels else set()
    _check_classes(sheet, claim, options, known, reading)
    if schema.tool == "review":
        _read_review(sheet, classes, reading)


def _check_classes(
    sheet: Sheet, claim: Claim, options: SheetOptions, known: set[str], reading: Reading
) -> None:
    column, statements = sheet.table.describe(sheet.schema.labels), reading.statements
    images = collections.Counter(name for _, name in {(s[0], c) for s in statements for c in s[1]})
    lonely = sum(count == 1 and name not in known for name, count in images.items())
    is_ids = not sheet.schema.tool and lonely > max(_LONELY_CLASSES, 0.9 * images.total())
    if is_ids or len(set(map(cell_key, images))) > MAX_CLASSES:
        raise UserError(
            f"the column {column} gives {len(images):,} classes, like ids or measurements. Most "
            f"classes need several images, and the limit is {MAX_CLASSES:,}. Name the right "
            "column with --label-column, or if these are classes, list them with --classes."
        )
    several = next((s for s in statements if len(s.classes) > 1), None)
    if several and options.boxes is None and {*sheet.schema.labels} & {*claim.boxes}:
        raise UserError(
            f"{several.file} has boxes of several classes. Give --boxes to check each box's class, "
            "or --whole-images if each image has one true class among its boxes'. Several true "
            "classes for one image (multi-label) are not supported."
        )


def _read_review(sheet: Sheet, classes: dict[str, tuple[str, ...]], reading: Reading) -> None:
    """The page's own columns. A row with no file declares a class, or renames one."""
    _, table, schema, files = sheet
    at, whole = schema.review.get, reading.sheets[0].table

    def chance(cell: str) -> float:
        number = 0.0 if is_nothing(cell) else parse_number(cell) or -1
        if not 0 <= number <= 1:
            raise table.bad_cell(at("draw_chance", 0), cell, "is no chance above 0 and at most 1")
        return number

    before = dict(
        zip(files, map(classes.__getitem__, _cells(table, at("label_before"))), strict=True)
    )
    reading.reviewed = set(compress(files, _parsed(table, at("reviewed"), parse_tick)))
    reading.before = [Statement(file, before[file]) for file in reading.reviewed if before[file]]
    chances = _parsed(table, at("draw_chance"), chance)
    reading.chances = dict(compress(zip(files, chances, strict=True), chances))
    reading.figures = next(filter(None, _cells(whole, at("spot_check"))), "")
    reading.chosen = dict(
        zip(files, map(bool, _parsed(table, at("chosen"), parse_tick)), strict=True)
    )
    if at("chosen") is None:
        reading.chosen = {
            file: True for file in reading.reviewed & reading.checked if not before[file]
        }
    for row in whole.rows if at("label_before") is not None else ():
        for name in classes[row.cell(schema.labels[0])] if not row.cell(schema.file) else ():
            reading.renames |= dict.fromkeys(classes[row.cell(at("label_before", 0))], name)
            reading.classes += (name,)


def _accepted(sheet: Sheet, claim: Claim, notes: list[str]) -> list[bool]:
    """For each row, whether no status column rejects it."""
    table, accepted = sheet.table, [True] * len(sheet.files)
    for at in sheet.schema.statuses:
        header, column = letters_of(table.name(at)), table.describe([at])
        cells = sorted(cell for cell in set(table.column(at)) if not is_nothing(cell))
        if at in claim.statuses:
            rejects = [cell for cell in cells if parse_tick(cell) is not False]
        elif header.endswith("status"):
            rejects = [cell for cell in cells if _REJECTS.match(letters_of(cell))]
        else:
            is_approval = header.endswith(("approved", "accepted"))
            rejects = [cell for cell in cells if parse_tick(cell) is (not is_approval)]
        others = [cell for cell in cells if cell not in rejects and letters_of(cell) not in _STAGES]
        if header == "status" and rejects and others:
            raise UserError(
                f"the column {column} holds {rejects[0]!r} beside {others[0]!r}, so it may not be "
                "about the answers. Head it review_status if it is, or give --ignore-column status."
            )
        if rejects:
            is_rejected = _parsed(table, at, set(rejects).__contains__)
            accepted = [kept and not out for kept, out in zip(accepted, is_rejected, strict=True)]
            notes.append(
                f"Rows whose {column} is {' or '.join(map(repr, rejects[:5]))} are no votes: "
                f"{sum(is_rejected):,}. To count them, give --ignore-column {column}."
            )
    return accepted


def _people(table: Table, at: int | None) -> list[str]:
    return _parsed(table, at, lambda cell: "" if is_missing_value(cell) else cell)


def _named_entries(sheet: Sheet) -> Iterator[_Entry]:
    """An entry for each cell of the label columns. A named person's blank takes an answer back."""
    _, table, schema, _ = sheet
    digits = {at: re.sub(r"\D", "", table.name(at)) for at in (*schema.labels, *schema.weights)}
    for position, at in enumerate(schema.labels):
        title, people = table.name(at), [*schema.annotators, None]
        title = title if table.header.count(title) == 1 and title else f"column {at + 1}"
        is_paired = len(schema.annotators) == len(schema.labels)
        names = _people(table, people[position if is_paired else 0])
        if not is_paired and (len(schema.labels) > 1 or role_of(title) is Role.ANSWER):
            names = [f"{name}, {title}" if name else title for name in names]
        own = [w for w in schema.weights if digits[w] in ("", digits[at])]
        weights = _weights(table, max(own, key=digits.__getitem__, default=None))
        entries = zip(range(len(names)), table.column(at), names, weights, strict=True)
        yield from (entry for entry in entries if entry[1] or entry[2])


def _weights(table: Table, at: int | None) -> list[float]:
    numbers = _parsed(table, at, lambda cell: _number(table, at, cell, parse_number))
    # On a scale such as 1 to 5, the surest answer is still one vote.
    is_votes = at is None or "vote" in letters_of(table.name(at))
    scale = 1 if is_votes else max([1, *filter(None, numbers)])
    return [1.0 if number is None else number / scale for number in numbers]


def _number(table: Table, at: Any, cell: str, parse: Callable[[str], Any]) -> float | None:
    if is_nothing(cell):
        return None
    if (number := parse(cell)) is None or number < 0:
        allowed = (
            "0 or 1 (for votes, give --format counts)"
            if parse is parse_tick
            else "a number from 0 up"
        )
        raise table.bad_cell(at, cell, f"is not {allowed}")
    return float(number)


def _class_entries(sheet: Sheet, reading: Reading) -> Iterator[_Entry]:
    """A row's ticked classes are one answer. Each count is an answer with that many votes."""
    _, table, schema, files = sheet
    names = [tidy(from_text(table.name(at))) for at in schema.labels]
    bare = [
        re.sub(r"(?:(?<=\.)|^)([^.]+)\.(on|\1)$", r"\1", name) for name in names
    ]  # as buttons end
    if len(
        prefixes := {m[0] if (m := _PREFIX.match(name[:-1])) else "" for name in bare}
    ) == 1 and all(prefixes):
        names = [name.removeprefix(min(prefixes)) for name in bare]
    if not all(names) or len(set(names)) < len(names):
        raise UserError(f"each of {table.describe(schema.labels)} needs its own class as a header.")
    reading.apart |= namesakes(names)
    parse = parse_tick if schema.cells == "ticks" else parse_number
    given: dict[int, dict[str, float]] = collections.defaultdict(dict)
    for at, name in zip(schema.labels, names, strict=True):
        numbers = _parsed(table, at, functools.partial(_number, table, at, parse=parse))
        for row in compress(range(len(files)), numbers):
            given[row][name] = numbers[row]
    people, cell_of = (
        _people(table, next(iter(schema.annotators), None)),
        functools.cache(format_classes),
    )
    if schema.cells == "ticks":
        return ((row, cell_of(tuple(given[row])), people[row], 1.0) for row in sorted(given))
    rows = {tuple(table.rows[row].cells): row for row in sorted(given)}.values()  # once each
    return (
        (row, cell_of((name,)), "", votes) for row in rows for name, votes in given[row].items()
    )
