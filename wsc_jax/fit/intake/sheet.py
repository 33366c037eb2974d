"""A sheet whose rows have found their images, while its columns are given their meanings."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.grid import Row, sample
from wsc_jax.fit.intake.headers import Role, header_key, heads_files, letters_of, role_of, words
from wsc_jax.fit.intake.layout import SheetLayout
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex, has_image_suffix
from wsc_jax.fit.intake.spelling import class_key, tidy

_CELLS_SAMPLED = 1000
_BETWEEN_NAMES = re.compile(r"""[|,;/\[\]{}()'"\uff0c\u3001]|\sor\s""")


class Entry(NamedTuple):
    """One answer, with its classes still in their cell."""

    row: Row
    cell: str
    annotator: str
    votes: float


@dataclasses.dataclass(frozen=True, eq=False)
class SheetColumn:
    at: int
    header: str
    values: dict[int, str]  # a sample of its cells that are not blank, folded, by row

    @functools.cached_property
    def role(self) -> Role:
        return role_of(self.header)

    @functools.cached_property
    def names(self) -> set[str]:
        """Roughly the classes it would give."""
        return set().union(*map(_rough_classes, set(self.values.values())))

    @property
    def is_numeric(self) -> bool:
        return all(map(str.isdecimal, self.names))

    @property
    def never_repeats(self) -> bool:
        return len(self.values) == len(set(self.values.values())) and all(
            len(_rough_classes(cell)) == 1 for cell in self.values.values()
        )

    def share(self, fits: Callable[[str], bool]) -> float:
        """The fraction of its cells that fit. One stray cell must not change what a column is."""
        counts = collections.Counter(self.values.values())
        return sum(count for cell, count in counts.items() if fits(cell)) / max(counts.total(), 1)

    def draws_on(self, names: set[str]) -> bool:
        """Whether at least half its cells hold one of `names`."""
        cells = [parts for cell in self.values.values() if (parts := _rough_classes(cell))]
        return bool(cells) and 2 * sum(bool(parts & names) for parts in cells) >= len(cells)


class Sheet:
    def __init__(
        self,
        path: Path,
        layout: SheetLayout,
        rows: list[Row],
        options: SheetOptions,
        delimited: bool,
    ) -> None:
        self.path = path
        self.layout = layout
        self.rows = rows
        self.options = options
        self.delimited = delimited
        self.format = ""  # for the notes, if it is not a plain sheet
        self.separators: tuple[str, ...] = ()  # where the format fixes them
        self.apart: set[str] = set()  # classes that the format lists, and that only look alike
        self.taken: dict[str, list[int]] = {}  # the columns read as labels, annotators and so on
        self.notes: list[str] = []
        self.rejected: set[int] = set()  # the `id` of each row that a status leaves out
        self.one_answer_each = False  # whether the rows about an image are parts of one answer
        self.is_guessed = False  # whether only their cells say which columns are the labels
        self._columns = [
            SheetColumn(at, layout.name(at), cells) for at, cells in self._sample().items()
        ]
        images = [column.at for column in self._columns if column.share(has_image_suffix) > 0.8]
        self.image_columns = {layout.file_column, *images}
        self.named_labels = layout.find_all("--label-column", options.label_columns)
        if layout.file_column in self.named_labels:
            raise UserError(
                f"--label-column names column {layout.describe([layout.file_column])}, which holds "
                "the file names. Name another, or say where the files are with --file-column."
            )
        self._closed = self.image_columns | set(self.named_labels)
        self._closed |= set(layout.find_all("--ignore-column", options.ignored_columns))
        if options.annotator_column:
            self.take(layout.find_columns("--annotator-column", options.annotator_column)[0])
        if options.group_column:
            at = layout.find_columns("--group-column", options.group_column)[0]
            if at in self.named_labels:
                raise UserError(
                    f"the column {layout.describe([at])} cannot hold both the labels and the "
                    "groups, since a group is held out whole. Leave out --group-column."
                )
            self.take(at, "groups")

    @property
    def columns(self) -> list[SheetColumn]:
        """Those that have no meaning yet."""
        return [column for column in self._columns if column.at not in self._closed]

    def take(self, at: int, meaning: str = "annotators") -> None:
        self.taken.setdefault(meaning, []).append(at)
        self._closed.add(at)

    def has(self, *headers: str) -> bool:
        return set(map(letters_of, headers)) <= set(map(letters_of, self.layout.header))

    def take_headed(self, header: str, meaning: str) -> int | None:
        """The column with this header, if it had no meaning yet."""
        at = next((c.at for c in self.columns if header_key(c.header) == header), None)
        if at is not None:
            self.take(at, meaning)
        return at

    def first_rows(self, at: int) -> dict[str, int]:
        """Each distinct cell of a column, and the row where it first occurs."""
        return {row.cell(at): row.number for row in reversed(self.rows)}

    def unclear(self, columns: Iterable[SheetColumn], reason: str) -> UserError:
        shown = sorted(column.at for column in columns)[:8]
        row = max(sample(self.rows), key=lambda row: sum(bool(row.cell(at)) for at in shown))
        cells = ", ".join(repr(row.cell(at)[:40]) for at in shown)
        return UserError(
            f"which column holds the labels is unclear: {self.layout.describe(shown)} (in row "
            f"{row.number}: {cells}). {reason}"
        )

    def describe(self) -> str:
        layout = self.layout
        note = f"Read as {self.format}. " * bool(self.format)
        note += f"Files are from column {layout.describe([layout.file_column])}"
        for meaning in sorted(self.taken, key=lambda meaning: meaning != "labels"):
            note += f", {meaning} from {layout.describe(self.taken[meaning])}"
        read = {layout.file_column}.union(*self.taken.values())
        if unread := [c.at for c in self._columns if c.values and c.at not in read]:
            note += f"; not read: {layout.describe(unread)}"
        return note + "."

    def _sample(self) -> dict[int, dict[int, str]]:
        """Some cells of each column, wherever they are: an annotator may cover few rows."""
        layout = self.layout

        @functools.lru_cache(maxsize=2**16)
        def fold(cell: str) -> str:
            return "" if self.options.is_blank(cell) else class_key(tidy(cell))

        values: dict[int, dict[int, str]] = {
            at: {} for at in range(len(layout.header)) if layout.name(at)
        }
        full: set[int] = set()
        spread = sample(range(len(self.rows)))
        for position in (*spread, *range(len(self.rows))):
            for at, cell in enumerate(self.rows[position].cells):
                if cell and at not in full:
                    column = values.setdefault(at, {})
                    if folded := fold(cell):
                        column[position] = folded
                    if len(column) == _CELLS_SAMPLED:
                        full.add(at)
        width = len(self.rows[0].cells)
        if not layout.header and set(values) == {layout.file_column} and width > 1:
            values[width - 1] = {}
        return dict(sorted(values.items()))


def _rough_classes(cell: str) -> set[str]:
    return {class_key(tidy(part)) for part in _BETWEEN_NAMES.split(cell)} - {""}


def check_no_other_table(
    sheet: Sheet, strays: list[Row], labels: Mapping[str, Sequence[int]], index: FileIndex
) -> None:
    """Refuses rows that are laid out otherwise. `strays` are those that name no image."""
    for cell, numbers in labels.items():
        if has_image_suffix(cell) and index.find(cell):
            raise _other_table(numbers[0], f"has the image {cell!r} where its label should be")
    for row in strays:
        name = row.cell(sheet.layout.file_column)
        if has_image_suffix(name):
            continue
        if _is_other_header(row, sheet):
            raise _other_table(row.number, "is a header with other columns than the first")
        for at, cell in enumerate(row.cells):
            is_telling = has_image_suffix(cell) or (name in labels and cell not in labels)
            if is_telling and at not in sheet.image_columns and index.find(cell):
                raise _other_table(row.number, f"has its image, {cell!r}, in another column")


def _is_other_header(row: Row, sheet: Sheet) -> bool:
    """One that names the same things in the same places, as image,class for file,label, is not."""
    layout = sheet.layout
    if not any(heads_files(cell) and words(cell)[-1].isalpha() for cell in row.cells):
        return False
    if len(words(row.cell(layout.file_column))) > 2 or Role.LABEL not in map(role_of, row.cells):
        return False
    return bool(layout.header) and not all(
        class_key(row.cell(at)) == class_key(layout.name(at))
        or role_of(row.cell(at))
        is (Role.LABEL if meaning == "labels" else role_of(layout.name(at)))
        for meaning, columns in sheet.taken.items()
        for at in columns
    )


def _other_table(row: int, problem: str) -> UserError:
    return UserError(
        f"row {row} {problem}, as if a second table were pasted below the first. "
        "Put its columns in the same order, or give it the same headers."
    )
