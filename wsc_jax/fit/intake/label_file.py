"""From one label file to what it says about each image."""

import collections
import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import marks, schema
from wsc_jax.fit.intake.cells import split_cells
from wsc_jax.fit.intake.formats import annotation_tools as tools
from wsc_jax.fit.intake.formats import class_columns, cvat, datasets, plain
from wsc_jax.fit.intake.grid import (
    Grid,
    Row,
    decode,
    read_bytes,
    read_delimited,
    read_matrix,
    sample,
)
from wsc_jax.fit.intake.headers import Role
from wsc_jax.fit.intake.layout import SheetLayout, align_pasted_tables, find_layout
from wsc_jax.fit.intake.matching import Mention, match_files
from wsc_jax.fit.intake.nested import open_cells
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.records import grid_of_document, parse_json, read_parquet
from wsc_jax.fit.intake.rounds import SheetFlags, review_header
from wsc_jax.fit.intake.sheet import Entry, Sheet, check_no_other_table
from wsc_jax.fit.intake.spelling import class_key, tidy
from wsc_jax.fit.intake.statements import Reading, Round, Statement
from wsc_jax.fit.intake.voters import entries_in

_MOST_CLASSES_SHOWN = 20
_OTHER_SIGNATURES = (b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"\x89PNG", b"\xff\xd8")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Each format's title, the test of its signature, and its reader.
_FORMATS = {
    "label-studio": ("a Label Studio export", tools.is_label_studio, tools.read_label_studio),
    "crowd": ("crowd results", tools.is_crowd, tools.read_crowd),
    "via": ("a VIA export", tools.is_via, tools.read_via),
    "counts": ("counts of votes", class_columns.is_fer_plus, class_columns.read_counts),
    "one-hot": ("one-hot columns", class_columns.is_one_hot, class_columns.read_ticks),
    "huggingface": ("Hugging Face metadata", tools.is_hugging_face, tools.read_hugging_face),
}


def read_label_file(path: Path, index: FileIndex, flags: SheetFlags) -> Reading:
    try:
        grid, assumed_encoding = _open_as_meant(path, flags, index)
        reading = _read(path, grid, index, flags)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except RecursionError:
        raise UserError(f"{path}: its values are nested too deeply to be labels.") from None
    reading.notes[:0] = grid.notes
    if assumed_encoding:
        answers = {statement.classes for statement in reading.statements}
        reading.notes.insert(0, _encoding_note(assumed_encoding, answers))
    return reading


def _open_as_meant(path: Path, flags: SheetFlags, index: FileIndex) -> tuple[Grid, str]:
    """How the user's own files are to be opened says nothing about the page's."""
    options = flags.options
    if options.worksheet or options.encoding or options.format == "cvat":
        with contextlib.suppress(UserError):
            grid, assumed_encoding = open_grid(path, SheetOptions(), index)
            if flags.is_self_evident(grid) and not (assumed_encoding and options.encoding):
                return grid, assumed_encoding
    return open_grid(path, options, index)


def _read(path: Path, grid: Grid, index: FileIndex, flags: SheetFlags) -> Reading:
    options = flags.for_grid(grid)
    if review := review_header(grid):
        header, start = review
        layout = SheetLayout(header, grid.rows[start:], list(map(class_key, header)).index("file"))
        if not flags.is_first and not any(
            index.find(r.cell(layout.file_column)) for r in layout.rows
        ):
            return Reading(missing={r.cell(layout.file_column): r.number for r in layout.rows})
    if not grid.rows:
        raise UserError("it is empty. It needs a row for each image, with its file and label.")
    layout = _lay_out(grid, options, index)
    options = flags.for_columns(options, layout.header, layout.has)
    split_column, splits = marks.read_splits(layout, options, index)

    reading = Reading()
    row_splits = ["" if split_column is None else splits[r.cell(split_column)] for r in layout.rows]
    images = _find_images(path, layout, row_splits, index, options, reading)
    sheet = Sheet(
        path, layout, [r for r in layout.rows if id(r) in images], options, grid.delimited
    )
    if split_column is not None:
        sheet.take(split_column, "splits")
    reading.groups = marks.read_groups(sheet, images)
    checked = marks.read_ticks(sheet, "checked")
    excluded = {images[id(row)] for row in marks.read_ticks(sheet, "excluded")}
    if "excluded" in sheet.taken:
        reading.excluded = {file: file in excluded for file in images.values()}
    before: list[Entry] = []
    if review:
        reading.round, before = _read_round(sheet, images, index, flags.is_first)
    # Beside other sheets, one may give only groups or splits.
    entries = read_entries(sheet) if sheet.columns or sheet.named_labels or flags.is_first else []

    uses = collections.defaultdict(list)
    for entry in entries + before:
        uses[entry.cell].append(entry.row.number)
    strays = [row for row in layout.rows if id(row) not in images]
    check_no_other_table(sheet, strays, uses, index)
    separators = options.separators or sheet.separators
    classes, cell_notes = split_cells(
        uses, dataclasses.replace(options, separators=separators), grid.spaced
    )

    def statements(entries: list[Entry]) -> list[Statement]:
        return [
            Statement(images[id(row)], classes[cell], annotator, votes)
            for row, cell, annotator, votes in entries
            if classes[cell]
        ]

    reading.notes = [sheet.describe(), *sheet.notes, *reading.notes, *cell_notes]
    reading.notes += _nameless_notes(strays, sheet)
    entries = [entry for entry in entries if classes[entry.cell]]
    reading.statements = statements(_checked_first(entries, set(map(id, checked)), images, reading))
    if sheet.one_answer_each:
        reading.statements = _joined(reading.statements)
    reading.cleared = {images[id(row)] for row in checked} - reading.checked
    reading.apart = sheet.apart | grid.apart
    if reading.round:
        reading.round.before.extend(statements(before))
    if labels := sheet.taken.get("labels"):
        silent = sheet.rejected.union(map(id, grid.rows[len(grid.rows) - grid.unlisted :]))
        reading.covered = {file for row, file in images.items() if row not in silent}
        reading.guessed = layout.describe(labels) * sheet.is_guessed
    for column in sheet.columns:
        if column.role in (Role.UNKNOWN, Role.METADATA, Role.FILE):
            cells = {
                (images[id(row)], class_key(tidy(row.cell(column.at))))
                for row in sheet.rows
                if row.cell(column.at) and not options.is_blank(row.cell(column.at))
            }
            if len(dict(cells)) == len(cells):
                reading.hints[f"the column {layout.describe([column.at])}"] = dict(cells)
    roles = schema.Schema(
        layout.file_column,
        tuple(sheet.taken.get("labels", ())),
        annotators=tuple(sheet.taken.get("annotators", ())),
        weights=tuple(sheet.taken.get("weights", ())),
        split=split_column,
        group=next(iter(sheet.taken.get("groups", ())), None),
        checked=next(iter(sheet.taken.get("checked", ())), None),
        excluded=next(iter(sheet.taken.get("excluded", ())), None),
    )
    table = schema.Table(layout.header, layout.rows, "csv" * grid.delimited)
    files = [images.get(id(row), "") for row in layout.rows]
    reading.sheets = [schema.Sheet(path, table, roles, files)]
    return reading


def _lay_out(grid: Grid, options: SheetOptions, index: FileIndex) -> SheetLayout:
    """The header and the rows, with the values that lay inside cells as columns."""

    def names_images(rows: list[Row]) -> bool:
        return any(index.find(cell) for row in sample(rows) for cell in row.cells)

    if not names_images(grid.rows):  # The file names may be inside cells too.
        header = grid.rows[0].cells if grid.header is None else grid.header
        closed = SheetLayout(header, grid.rows[grid.header is None :], -1, grid.paths or {})
        opened = open_cells(closed, SheetOptions(), is_tagged=False, every=True)
        if names_images(opened.rows):
            grid = Grid(opened.rows, [], opened.header, paths=dict(opened.paths))
    layout = align_pasted_tables(find_layout(grid, options, index))
    is_tagged = options.format == "label-studio" or tools.has_label_studio_columns(layout.header)
    return open_cells(layout, options, is_tagged)


def _joined(statements: list[Statement]) -> list[Statement]:
    classes: dict[tuple[str, str], dict[str, None]] = collections.defaultdict(dict)
    for statement in statements:
        classes[statement.file, statement.annotator] |= dict.fromkeys(statement.classes)
    return [Statement(file, tuple(names), who) for (file, who), names in classes.items()]


def _find_images(
    path: Path,
    layout: SheetLayout,
    splits: list[str],
    index: FileIndex,
    options: SheetOptions,
    reading: Reading,
) -> dict[int, str]:
    """Each row's image, by its `id`, since the records of a JSON file can share a number.

    `splits` has each row's split. They, the missing files and notes are added to `reading`.
    """
    mentions = list(map(Mention, (row.cell(layout.file_column) for row in layout.rows), splits))
    first_rows: dict[Mention, int] = {}
    for row, said in zip(layout.rows, mentions, strict=True):
        if said.cell:
            first_rows.setdefault(said, row.number)
    files, reading.notes = match_files(first_rows, path, index, options.match_names)
    if not files:
        raise UserError(
            f"its rows are about another split or folder than {index.root}. "
            "If they are the same images, give --match-names."
        )
    reading.add_splits((file, said.split) for said, file in files.items() if said.split)
    for said, number in first_rows.items():
        if said not in files:
            reading.missing.setdefault(said.cell, number)
    pairs = zip(layout.rows, mentions, strict=True)
    return {id(row): files[said] for row, said in pairs if said in files}


def _read_round(
    sheet: Sheet, images: Mapping[int, str], index: FileIndex, is_first: bool
) -> tuple[Round, list[Entry]]:
    """What the review page's own columns say, with the earlier labels still in their cells."""
    rows = marks.read_ticks(sheet, "reviewed")
    at = sheet.take_headed("label_before", "earlier labels")
    found = Round({images[id(row)] for row in rows}, [], marks.read_chances(sheet, images))
    if at is None or "reviewed" not in sheet.taken:  # left out by a flag
        return Round(set(), [], {}), []
    if not sheet.options.group_column and sheet.has("group"):
        sheet.notes.append("To read its groups, give --group-column group.")
    if is_first and len(found.reviewed | found.chances.keys()) == len(images) < len(index.files):
        sheet.notes.append(
            "It holds decisions only, so the other images have no label. Put the earlier labels "
            "before it: --labels FIRST --labels THIS, where FIRST may be the folder of images."
        )
    return found, [Entry(row, row.cell(at), "", 1.0) for row in rows if row.cell(at)]


def _checked_first(
    entries: list[Entry], checked_rows: set[int], images: Mapping[int, str], reading: Reading
) -> list[Entry]:
    """A checked label settles its image, so the other rows about that image no longer count."""
    reading.checked = {images[id(entry.row)] for entry in entries if id(entry.row) in checked_rows}
    if not reading.checked:
        return entries
    kept = [
        entry
        for entry in entries
        if id(entry.row) in checked_rows or images[id(entry.row)] not in reading.checked
    ]
    if overruled := len(entries) - len(kept):
        reading.notes.append(f"Answers that a checked row overrules: {overruled:,}.")
    return kept


def _nameless_notes(strays: list[Row], sheet: Sheet) -> list[str]:
    columns = sheet.taken.get("labels", [])
    nameless = [
        row.number
        for row in strays
        if not row.cell(sheet.layout.file_column) and any(map(row.cell, columns))
    ]
    if not nameless:
        return []
    return [f"Rows with a label but no file are left out: {len(nameless)}, from row {nameless[0]}."]


def _encoding_note(encoding: str, answers: Collection[tuple[str, ...]]) -> str:
    """A wrong encoding shows in the names that are not ASCII, so those come first."""
    names = sorted({name for names in answers for name in names}, key=lambda n: (n.isascii(), n))
    shown = ", ".join(names[:_MOST_CLASSES_SHOWN]) + ", ..." * (len(names) > _MOST_CLASSES_SHOWN)
    return (
        f"The file is not Unicode, and was read as {encoding}. Its classes are then: {shown}. "
        "If they look wrong, give --encoding, such as cp1250, cp1251, shift_jis or gbk."
    )


def open_grid(path: Path, options: SheetOptions, index: FileIndex) -> tuple[Grid, str]:
    """The file's rows, and the encoding that had to be assumed, if any."""
    if (options.format == "cvat" and path.suffix != ".xml") or cvat.is_export(path):
        return cvat.read_lists(path, options, index)
    data = read_bytes(path)
    if data.startswith(_OTHER_SIGNATURES):
        raise UserError(
            "it is not CSV, TSV, xlsx, JSON or Parquet, or has a password. Save it as one of those."
        )
    if data.startswith(b"PK\x03\x04"):
        # openpyxl takes longer to import than most CSV files take to read.
        from wsc_jax.fit.intake.workbook import read_workbook

        return read_workbook(data, options, index), ""
    if data.startswith(b"PAR1") and b"\0" in data[:4096]:
        return read_parquet(data), ""
    if data.startswith(b"\x93NUMPY"):
        return read_matrix(data, options, index), ""
    text, assumed_encoding = decode(data, options.encoding)
    del data
    if options.format == "auto" and not options.label_columns and cvat.is_list(path, text):
        return cvat.read_lists(path, options, index)
    start = text[:4096].lstrip()
    is_json = start[:1] in ("[", "{") or (path.suffix.lower() in _JSON_SUFFIXES and "{" in start)
    grid = _read_json(path, text, options, index) if is_json else None
    if start.startswith(("<?xml", "<annotations")):
        return cvat.read_xml(text, options), assumed_encoding
    grid = grid or datasets.with_automl_columns(read_delimited(text, index), options)
    return grid, assumed_encoding


def _read_json(path: Path, text: str, options: SheetOptions, index: FileIndex) -> Grid | None:
    try:
        document = parse_json(text)
        known = tools.grid_of_export(document, options, index)
        if known is None and options.format == "auto":
            known = datasets.grid_of_dataset(document, options)
        return known or grid_of_document(document, index)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() in _JSON_SUFFIXES:
            raise UserError(
                f"it is not valid JSON ({error}). Mend it or export it again."
            ) from None
        return None  # a sheet whose first cell is a list


def read_entries(sheet: Sheet) -> list[Entry]:
    name = sheet.options.format
    questions = [column for column in sheet.columns if column.at in sheet.layout.questions]
    if questions and name in ("auto", "crowd") and not sheet.named_labels:
        return entries_in(sheet, tools.choose_question(sheet, questions))
    if name == "auto":
        name = next((name for name, (_, fits, _) in _FORMATS.items() if fits(sheet)), "sheet")
    if name not in _FORMATS:  # CVAT's lists are a plain sheet once they are opened
        return plain.read(sheet)
    sheet.format, _, read = _FORMATS[name]
    return read(sheet)
