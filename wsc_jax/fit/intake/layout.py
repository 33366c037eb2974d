"""Where the table starts, and which of its columns names the images."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.headers import Role, heads_files, role_of, words
from wsc_jax.fit.intake.nested import columns_of_objects, open_cells
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex, has_image_suffix
from wsc_jax.fit.intake.spelling import class_key, tidy
from wsc_jax.fit.intake.table import Row, Table, limited, sample

_Images = dict[int, dict[int, str]]  # for each column, the image in each row; '' if it fits several
_HEADS_ROW_NUMBERS = ("", "index", "#", "row", "level_0")


def lay_out(table: Table, options: SheetOptions, index: FileIndex) -> tuple[Table, int]:
    """The table below its header, and the position of its file column."""
    if not table.rows:
        raise UserError("it is empty. It needs a row for each image, with its file and label.")
    images = _images_in(sample(table.rows), index)
    if not images and (nested := columns_of_objects(table)):  # The names may be inside cells.
        table = _below_header(table, next(iter(nested)), options, lambda cell: "{" in cell)
        table = functools.reduce(open_cells, nested, table)
    if not (images := images or _images_in(table.rows, index)):
        cells = (cell for row in table.rows for cell in row.cells if has_image_suffix(cell))
        example = next(cells, None) or " ".join(table.rows[-1].cells)[:80]
        raise UserError(
            f"no row names an image in the folder. The sheet has {example!r}; the folder has "
            f"{index.files[0]!r}. Check that the two belong together, and that the sheet has "
            "file names in one column and labels in another."
        )
    # An index or a numeric class also fits images named 1.png, 2.png: extensions come first.
    rows = sample(table.rows)
    spelled_out = [at for at in images if any(has_image_suffix(row.cell(at)) for row in rows)]
    columns = sorted(spelled_out or images, key=lambda at: -len(set(images[at].values())))
    table = _below_header(table, columns[0], options, lambda cell: bool(index.find(cell)))
    if named := table.find(options.file_column):
        if named[0] not in images:
            raise UserError(
                f"--file-column is {options.file_column!r}, but that column names no image in "
                f"the folder. Try {table.describe(columns[:1])}."
            )
        return _aligned(table, named[0]), named[0]
    # A group may be named after an image, as the tiles of one photo are.
    aside = table.find_all([options.group_column, *options.ignored_columns])
    file = _file_column(table, [at for at in columns if at not in aside] or columns, images)
    _check_not_row_numbers(table, file, aside)
    return _aligned(table, file), file


def _images_in(rows: list[Row], index: FileIndex) -> _Images:
    images: _Images = collections.defaultdict(dict)
    for number, cells in rows:
        for at, cell in enumerate(cells):
            if cell and (matches := index.find(cell)):
                images[at][number] = matches[0].file if len(matches) == 1 else ""
    return images


def _below_header(
    table: Table, file: int, options: SheetOptions, is_file: Callable[[str], bool]
) -> Table:
    """Of the rows above the first image, the header is the one that is most like one."""

    def is_numbered(row: Row) -> bool:
        names = [name for name in row.cells if name]
        return len(names) > 1 and names == list(map(str, range(len(names))))

    def is_data(row: Row) -> bool:
        # A header can fit an image too: image.png, or 0.png under pandas' default 0, 1, 2.
        if is_numbered(row) and has_image_suffix(rows[-1].cell(file)):
            return False
        cell, has_images = row.cell(file), any(map(is_file, filter(has_image_suffix, row.cells)))
        is_word = heads_files(cell) and len(words(cell)) == 1
        return has_images or has_image_suffix(cell) or (is_file(cell) and not is_word)

    def may_be_header(row: Row) -> bool:
        """Not a title, and not the row of a missing image, whose label recurs below."""
        filled = [(at, cell) for at, cell in enumerate(row.cells) if cell]
        if is_numbered(row) or (len(filled) > 1 and Role.LABEL in map(role_of, row.cells)):
            return True
        return len(filled) > 2 or (filled[-1][0] > 0 and below.isdisjoint(filled))

    def likeness(at: int) -> tuple[int, ...]:
        names = [name for name in rows[at].cells if name]
        return (
            sum(class_key(name) in asked and not name.isdecimal() for name in names),
            heads_files(rows[at].cell(file)),
            sum(role_of(name) is not Role.UNKNOWN and len(words(name)) <= 2 for name in names),
            len(names),
            at,
        )

    if table.header:
        return table
    rows, asked = table.rows, {class_key(name) for _, name in options.columns}
    start = next((at for at, row in enumerate(rows) if is_data(row)), 0)
    below = {(at, cell) for row in sample(rows[start:]) for at, cell in enumerate(row.cells)}
    if candidates := [at for at in range(start) if may_be_header(rows[at])]:
        at = max(candidates, key=likeness)
        return dataclasses.replace(table, header=rows[at].cells, rows=rows[at + 1 :])
    missing = [row for row in rows[:start] if any(row.cells[1:])]
    return dataclasses.replace(table, rows=missing + rows[start:])


def _file_column(table: Table, columns: list[int], images: _Images) -> int:
    named = [at for at in columns if heads_files(table.name(at))]
    unlike_labels = [at for at in columns if role_of(table.name(at)) is not Role.LABEL]
    headed = [at for at in unlike_labels if table.name(at) not in _HEADS_ROW_NUMBERS]
    best, *others = named or headed or unlike_labels or columns
    for other in others:
        # A column of few values, such as numeric classes, or a sparse one, is no rival.
        is_rival = 2 * len(set(images[other].values())) > len(set(images[best].values()))
        for number, file in images[other].items() if is_rival else ():
            if file and images[best].get(number, file) not in (file, ""):
                raise UserError(
                    f"row {number}: the columns {table.describe([best, other])} name different "
                    "images. Choose one with --file-column."
                )
    return best


def _check_not_row_numbers(table: Table, file: int, aside: list[int]) -> None:
    """Row numbers fit images named 0.png, 1.png, even when the real file column fits none."""
    rows, name = sample(table.rows), table.name(file)
    if heads_files(name) or not all(tidy(row.cell(file) or "0").isdecimal() for row in rows):
        return
    is_id = role_of(name) is not Role.LABEL and name.casefold() not in _HEADS_ROW_NUMBERS
    for other in sorted(set(range(table.width)) - {file, *aside}):
        cells, header = [cell for row in rows if (cell := row.cell(other))], table.name(other)
        is_headed = heads_files(header) or (words(header) == ["name"] and not is_id)
        names = {c for c in cells if is_headed or (has_image_suffix(c) and "://" not in c)}
        if 2 * len(names) > len(cells):
            raise UserError(
                f"the column {table.describe([other])} has names such as {cells[0]!r}, which are "
                f"not in the folder. The numbers in column {table.describe([file])} fit, perhaps "
                "by chance. Mend the names, or choose the numbers with --file-column."
            )


def _aligned(table: Table, file: int) -> Table:
    """Drops the headers of tables pasted below, and puts their rows into the first one's order."""
    keys = [name.casefold() for name in table.header]
    roles = [Role.FILE if at == file else role_of(name) for at, name in enumerate(table.header)]

    def place(name: str) -> int | None:
        if name.casefold() in keys:
            return keys.index(name.casefold())
        role = role_of(name)
        is_told = role in (Role.FILE, Role.LABEL, Role.PERSON) and roles.count(role) == 1
        return roles.index(role) if is_told and not has_image_suffix(name) else None

    def may_be_header(cell: str) -> bool:
        return cell.casefold() in keys or not (re.search(r"[\d.]", cell) or place(cell) is None)

    rows, order = [], None
    starts = set(filter(may_be_header, set(table.column(file)))) if keys else set()
    for row in table.rows if starts else ():
        names = row.cells if row.cell(file) in starts else ()
        places = {place(name): at for at, name in enumerate(names) if name}
        if names and [name.casefold() for name in names] == keys:
            order = None
        elif file in places and len(places.keys() - {None}) > 1:
            if None in places:
                raise other_table(row, "is a header with other columns than the first")
            order = [places.get(at, table.width) for at in range(len(keys))]
        else:
            rows.append(Row(row.number, list(map(row.cell, order))) if order else row)
    return dataclasses.replace(table, rows=limited(rows if starts else table.rows, spare=0))


def other_table(row: Row, problem: str) -> UserError:
    return UserError(
        f"row {row.number} {problem}, as if a second table were pasted below the first. "
        "Put its columns in the same order, or give it the same headers."
    )
