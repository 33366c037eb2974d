"""Where the table starts, and which of its columns names the images."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping

from wsc_jax.errors import UserError, suggestion
from wsc_jax.fit.intake.grid import Grid, Row, check_row_count, sample
from wsc_jax.fit.intake.headers import Role, heads_files, heads_people, names_path, role_of, words
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex, has_image_suffix
from wsc_jax.fit.intake.spelling import class_key, tidy

_MOST_COLUMNS_SHOWN = 20
_HEADS_ROW_NUMBERS = ("", "index", "#", "row", "level_0")


@dataclasses.dataclass(frozen=True)
class SheetLayout:
    header: list[str]  # empty if the sheet has none
    rows: list[Row]  # those below the header
    file_column: int
    paths: Mapping[int, str] = dataclasses.field(default_factory=dict)  # of values that were nested
    questions: tuple[int, ...] = ()  # the columns of answers, where the format tells
    inner: range = range(0)  # the columns that were taken out of other columns' cells

    def path(self, column: int) -> str:
        return self.paths.get(column) or self.name(column)

    def name(self, column: int) -> str:
        name = self.header[column] if column < len(self.header) else ""
        return "" if name.startswith("Unnamed: ") else name  # pandas' word for no name

    def describe(self, columns: list[int]) -> str:
        """The columns as a flag would name them."""
        uses = collections.Counter(map(self.path, range(len(self.header))))
        names = [
            repr(path) if path and uses[path] == 1 else str(at + 1) + f" ({path!r})" * bool(path)
            for at, path in zip(columns, map(self.path, columns), strict=True)
        ]
        rest = len(names) - _MOST_COLUMNS_SHOWN
        return ", ".join(names[:_MOST_COLUMNS_SHOWN]) + f" and {rest:,} more" * (rest > 0)

    def find_all(self, flag: str, wanted: Iterable[str]) -> list[int]:
        return sorted({at for name in wanted for at in self.find_columns(flag, name)})

    def find_present(self, wanted: Iterable[str]) -> list[int]:
        return sorted({at for name in wanted for at in self._headed(name) or self._within(name)})

    def has(self, wanted: str) -> bool:
        return bool(self.find_present([wanted]))

    def find_columns(self, flag: str, wanted: str) -> list[int]:
        """The columns headed `wanted`, the one at that position, or a value on that path."""
        if found := self._headed(wanted):
            return found
        found = self._within(wanted)
        if flag == "--label-column":
            leaves = {at: role_of(self.path(at).rpartition(".")[2]) for at in found}
            found = [at for at in found if leaves[at] is Role.LABEL] or found
        if len(found) == 1 or (found and flag == "--ignore-column"):
            return found
        columns = found or [
            at for at in range(self._width) if self.name(at) or at not in self.paths
        ]
        raise UserError(
            f"{flag} is {wanted!r}, but {'that fits' if found else 'the columns are'} "
            f"{self.describe(columns)}."
            + (" Name one." if found else suggestion(wanted, map(self.path, columns)))
        )

    @functools.cached_property
    def _width(self) -> int:
        return max([len(self.header), *(len(row.cells) for row in self.rows)])

    def _headed(self, wanted: str) -> list[int]:
        named = [at for at, name in enumerate(self.header) if name]
        for key in (str, class_key):
            if found := [
                at for at in named if key(wanted) in map(key, (self.header[at], self.path(at)))
            ]:
                return found
        at = int(wanted) - 1 if wanted.isdecimal() else -1
        is_opened = at in self.paths and not self.name(at)
        return [at] if 0 <= at < self._width and not is_opened else []

    def _within(self, wanted: str) -> list[int]:
        if wanted.isdecimal():
            wanted = self.paths.get(int(wanted) - 1, "")
        named = [at for at, name in enumerate(self.header) if name]
        return [at for at in named if wanted and names_path(wanted, self.path(at))]


def find_layout(grid: Grid, options: SheetOptions, index: FileIndex) -> SheetLayout:
    def layout_for(column: int) -> SheetLayout:
        if grid.header is not None:
            return SheetLayout(grid.header, rows, column, grid.paths or {}, grid.questions)
        return _below_header(rows, column, options, index)

    rows = grid.rows
    images = _images_by_column(sample(rows), index) or _images_by_column(rows, index)
    if not images:
        cells = (cell for row in rows for cell in row.cells if has_image_suffix(cell))
        example = next(cells, None) or " ".join(rows[-1].cells)[:80]
        raise UserError(
            f"no row names an image in the folder. The sheet has {example!r}; the folder has "
            f"{index.files[0]!r}. Check that the two belong together, and that the sheet has "
            "file names in one column and labels in another."
        )
    # An index or a numeric class also fits images named 1.png, 2.png: extensions come first.
    spelled_out = [at for at in images if any(has_image_suffix(r.cell(at)) for r in sample(rows))]
    columns = sorted(spelled_out or images, key=lambda at: -len(set(images[at].values())))
    # Of two tables with their files in different columns, the upper one sets the layout.
    apart = [at for at in columns if images[at].keys().isdisjoint(images[columns[0]])]
    upper = min([columns[0], *apart], key=lambda at: min(images[at]))
    columns.sort(key=lambda at: at != upper)
    layout = layout_for(upper)
    # A group may be named after an image, as the tiles of one photo are.
    aside = layout.find_present(filter(None, (options.group_column, *options.ignored_columns)))
    columns = [at for at in columns if at not in aside] or columns
    if options.file_column:
        column = layout.find_columns("--file-column", options.file_column)[0]
        if column not in images:
            raise UserError(
                f"--file-column is {options.file_column!r}, but that column names no image in "
                f"the folder. Try {layout.describe(columns[:1])}."
            )
        return layout_for(column)
    layout = layout_for(_choose_file_column(layout, columns, images))
    _check_not_row_numbers(layout, aside)
    return layout


def _images_by_column(rows: list[Row], index: FileIndex) -> dict[int, dict[int, str]]:
    """For each column that names images, the image in each such row; '' if it fits several."""
    images: dict[int, dict[int, str]] = collections.defaultdict(dict)
    for row in rows:
        for column, cell in enumerate(row.cells):
            if matches := index.find(cell):
                images[column][row.number] = matches[0].file if len(matches) == 1 else ""
    return dict(images)


def _choose_file_column(
    layout: SheetLayout, columns: list[int], images: dict[int, dict[int, str]]
) -> int:
    named = [at for at in columns if heads_files(layout.name(at))]
    unlike_labels = [at for at in columns if role_of(layout.name(at)) is not Role.LABEL]
    headed = [at for at in unlike_labels if layout.name(at) not in _HEADS_ROW_NUMBERS]
    best, *others = named or headed or unlike_labels or columns
    for other in others:
        # A column of few values, such as numeric classes, or a sparse one, is no rival.
        if 2 * len(set(images[other].values())) <= len(set(images[best].values())):
            continue
        for number, file in images[other].items():
            if file and images[best].get(number, file) not in (file, ""):
                raise UserError(
                    f"row {number}: the columns {layout.describe([best, other])} name different "
                    "images. Choose one with --file-column."
                )
    return best


def _check_not_row_numbers(layout: SheetLayout, aside: list[int]) -> None:
    """Row numbers fit images named 0.png, 1.png, even when the real file column fits none."""
    at, rows = layout.file_column, sample(layout.rows)
    numbers = {tidy(row.cell(at)) for row in layout.rows[:1000]} - {""}
    if heads_files(layout.name(at)) or not all(map(str.isdecimal, numbers)):
        return
    is_id = role_of(layout.name(at)) is not Role.LABEL
    is_id &= layout.name(at).casefold() not in _HEADS_ROW_NUMBERS
    if is_id and not _is_a_count(layout):
        return
    for other in range(max(len(row.cells) for row in rows)):
        cells = [cell for row in rows if (cell := row.cell(other))]
        if other in (at, *aside) or not cells:
            continue
        if _may_name_files(layout.name(other), cells, beside_id=is_id):
            raise UserError(
                f"the column {layout.describe([other])} has names such as {cells[0]!r}, which are "
                f"not in the folder. The numbers in column {layout.describe([at])} fit its images, "
                "perhaps by chance. Mend the names, or choose the numbers with --file-column."
            )


def _may_name_files(header: str, cells: list[str], beside_id: bool) -> bool:
    if 2 * sum(has_image_suffix(cell) and "://" not in cell for cell in cells) > len(cells):
        return True
    names_things = words(header)[-1:] in (["id"], ["name"]) and not heads_people(header)
    is_varied = 2 * len(set(cells)) > len(cells)
    if heads_files(header):
        return is_varied or names_things or len(words(header)) == 1
    is_key = len(set(cells)) == len(cells) > 2 and role_of(header) in (Role.METADATA, Role.UNKNOWN)
    return names_things and is_key and not beside_id


def _is_a_count(layout: SheetLayout) -> bool:
    """Whether the file column numbers the rows from 0 or 1, in any order."""
    numbers = {tidy(row.cell(layout.file_column)) for row in layout.rows} - {""}
    return any(numbers == set(map(str, range(first, first + len(numbers)))) for first in (0, 1))


def _is_numbered(row: Row) -> bool:
    names = [name for name in row.cells if name]
    return len(names) > 1 and names == list(map(str, range(len(names))))


def _below_header(
    rows: list[Row], column: int, options: SheetOptions, index: FileIndex
) -> SheetLayout:
    def is_data(row: Row) -> bool:
        cell = row.cell(column)
        if has_image_suffix(cell):
            return True
        # A header can fit an image too: image.png, or 0.png under pandas' default 0, 1, 2.
        if _is_numbered(row) and has_image_suffix(rows[-1].cell(column)):
            return False
        return bool(index.find(cell)) and not (heads_files(cell) and len(words(cell)) == 1)

    start = next((at for at, row in enumerate(rows) if is_data(row)), 0)
    asked = {class_key(name) for _, name in options.columns}
    below = {(at, cell) for row in sample(rows[start:]) for at, cell in enumerate(row.cells)}

    def likeness(at: int) -> tuple[int, ...]:
        names = [name for name in rows[at].cells if name]
        return (
            sum(class_key(name) in asked and not name.isdecimal() for name in names),
            sum(role_of(name) is not Role.UNKNOWN and len(words(name)) <= 2 for name in names),
            len(names),
            at,
        )

    def may_be_header(row: Row) -> bool:
        """Not a title, and not the row of a missing image, whose label recurs below."""
        filled = [(at, cell) for at, cell in enumerate(row.cells) if cell]
        if _is_numbered(row) or (len(filled) > 1 and Role.LABEL in map(role_of, row.cells)):
            return True
        if len(filled) == 1:
            return filled[0][0] != 0 and filled[0] not in below
        return not below.intersection(filled) or len(filled) > 2

    candidates = [at for at in range(start) if may_be_header(rows[at])]
    if not candidates:
        return SheetLayout(
            [], [row for row in rows[:start] if len(row.cells) > 1] + rows[start:], column
        )
    at = max(candidates, key=likeness)
    return SheetLayout(rows[at].cells, rows[at + 1 :], column)


def align_pasted_tables(layout: SheetLayout) -> SheetLayout:
    """Drops repeated headers, and puts the rows below each into the first header's order."""
    keys = [name.casefold() for name in layout.header]
    known = {"", *keys}
    rows = []
    order = None
    for row in layout.rows:
        if keys and row.cell(layout.file_column).casefold() in known:
            names = [cell.casefold() for cell in row.cells]
            filled = list(filter(None, names))
            if names == keys:
                order = None
                continue
            if len(set(filled)) == len(filled) > 1 and known.issuperset(filled):
                order = [names.index(key) if key and key in names else None for key in keys]
                continue
        if order is not None:
            cells = ["" if at is None else row.cell(at) for at in order]
            row = Row(row.number, cells + row.cells[len(order) :])
        rows.append(row)
    check_row_count(len(rows))
    return dataclasses.replace(layout, rows=rows)
