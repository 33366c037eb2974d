"""From one label file to what it says about each image: a table, an importer, then the schema."""

import collections
import dataclasses
import functools
import importlib
from itertools import compress
from pathlib import Path

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import importers, nested
from wsc_jax.fit.intake.headers import Role, letters_of, role_of
from wsc_jax.fit.intake.matching import match_rows
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.schema import Named, Sheet, find_split, guess_schema
from wsc_jax.fit.intake.source import Claim, Source
from wsc_jax.fit.intake.spelling import cell_key, is_nothing, parse_tick
from wsc_jax.fit.intake.statements import Reading
from wsc_jax.fit.intake.table import Table
from wsc_jax.fit.intake.votes import read_votes
from wsc_jax.images.sources import Box, box_name

_NOT_EXCLUDED = {"keep", "kept", "include", "included", "ok", "none", "na", "notexcluded"}


def read_label_file(
    path: Path, index: FileIndex, options: SheetOptions, earlier: Reading, several: bool = False
) -> Reading:
    """`earlier` is what the sheets before it say. Among `several`, it may lack a flag's column."""
    source = Source(path, index, options, is_first=not (earlier.covered or earlier.sheets))
    try:
        tool, claim = _import(source)
        source = dataclasses.replace(source)  # lets go of the bytes and the text
        reading = _read(source, tool, claim, earlier, several)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply to be labels.") from None
    title = [f"Read as {importers.IMPORTERS[tool]}."] if tool else []
    reading.notes[:0] = title + source.notes
    return reading


def images_named(path: Path, index: FileIndex, options: SheetOptions) -> set[str]:
    """The images that a sheet has rows about, whatever its other columns hold."""
    source = Source(path, index, options, is_first=False)
    table, file, *_ = _import(source)[1]
    return set(match_rows(source, table, file, [""] * len(table.rows), Reading())) - {""}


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
    named: Named = collections.defaultdict(list)
    for flag, name in options.columns:
        if tool != "review":
            found = _named_columns(table, flag, name, is_optional=several)
        elif flag == "ignore" and not name.isdecimal() and (flag, name) not in earlier.flags:
            found = table.find(name)
        else:  # Flags describe the user's own sheets.
            found = table.headed("group") if flag == "group" else []
        named[flag] += found
        reading.flags |= {(flag, name)} if found else set()
    claim = claim._replace(file=next(iter(named["file"]), claim.file))
    split, meanings = find_split(table, claim.file, named)
    splits = [meanings.get(row.cell(split), "") for row in table.rows] if split is not None else []
    files = match_rows(source, table, claim.file, splits or [""] * len(table.rows), reading)
    rows = list(compress(table.rows, files))
    if not rows and (tool != "review" or (source.is_first and reading.missing)):
        raise UserError(
            f"none of its rows is about the images of {source.index.root}. If rows about another "
            "split or folder are, give --match-names."
        )
    matched = claim._replace(table=dataclasses.replace(table, rows=rows))
    schema = guess_schema(matched, tool, split, named, options, source.is_first)
    if bool(options.boxes) != (schema.box is not None) and schema.labels and rows:
        raise UserError("a sheet with the column 'box' needs --boxes, which needs that column.")
    sheet = Sheet(source.path, table, schema, files)
    for at, box in enumerate(sheet.parsed(schema.box, lambda cell: cell and Box.parse(cell))):
        files[at] = box_name(files[at], box) if box else files[at]
    for cell in dict.fromkeys(sheet.column(split)):
        if split is not None and not (meanings.get(cell) or is_nothing(cell)):
            raise table.bad_cell(split, cell, "is not train, val or test")
    reading.sheets = [sheet]
    reading.add_splits(filter(all, zip(files, splits, strict=False)))
    _read_marks(sheet, options, named["ignore"], reading)
    read_votes(sheet, claim, options, earlier.class_names() | options.kept, reading)
    if reading.before and source.is_first and len(rows) < len(source.index.files):
        reading.notes.append(
            "The other images have no label. If it holds decisions only, put the earlier labels "
            "before it: --labels FIRST --labels THIS, where FIRST may be the folder of images."
        )
    return reading


def _named_columns(table: Table, flag: str, name: str, is_optional: bool) -> list[int]:
    found = table.find(name)
    if not found and not is_optional:
        raise table.no_column(flag, name)
    if flag == "ignore" or len(set(map(table.name, found))) < 2:
        return found
    labels = [at for at in found if role_of(table.name(at).split(".")[-1]) is Role.LABEL]
    if flag != "label" or len(labels) != 1:
        raise UserError(f"--{flag}-column {name!r} fits {table.describe(found)}. Name one.")
    return labels


def _read_marks(sheet: Sheet, options: SheetOptions, left_out: list[int], reading: Reading) -> None:
    """The columns that are about an image, and not about its class."""
    _, table, schema, files = sheet

    def excludes(at: int, cell: str) -> bool:
        """A reason counts as yes."""
        tick = False if is_nothing(cell) or letters_of(cell) in _NOT_EXCLUDED else parse_tick(cell)
        if tick is None and not letters_of(cell):  # A cross or a question mark may mean either.
            raise table.bad_cell(at, cell, "is neither yes, no, nor a reason in words")
        return tick is not False

    reading.excluded = dict.fromkeys(files if schema.excluded else (), False)
    for at in schema.excluded or ():
        marks = sheet.parsed(at, functools.partial(excludes, at))
        reading.excluded |= dict.fromkeys(compress(files, marks), True)
        cells = dict.fromkeys(compress(sheet.column(at), marks))
        if reasons := [repr(cell) for cell in cells if not parse_tick(cell)]:
            reading.notes.append(f"These reasons exclude an image: {', '.join(reasons[:5])}.")
    groups = sheet.names(schema.group, options) if schema.group is not None else []
    for row, file, group in zip(table.rows, files, groups, strict=False):
        known = reading.groups[file] = reading.groups.get(file) or group
        if group and cell_key(group) != cell_key(known):
            raise UserError(
                f"row {row.number}: {file} is in the group {group!r}, but an earlier row has it "
                f"in {known!r}. Give each image one group."
            )
    if "NA" in sheet.column(schema.group) and not options.is_kept("NA"):
        reading.notes.append("'NA' is read as no group. If it is one, give --keep NA.")
    for at in sorted(set(schema.ignored) - set(left_out)):
        is_about_images = role_of(table.name(at)) in (Role.UNKNOWN, Role.METADATA, Role.FILE)
        if is_about_images and len(set(table.column(at))) <= len(set(files)):
            keys = list(map(cell_key, sheet.names(at, options)))
            pairs = set(compress(zip(files, keys, strict=True), keys))
            if len(dict(pairs)) == len(pairs):
                reading.hints[f"the column {table.describe([at])}"] = dict(pairs)
