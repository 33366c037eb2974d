"""The columns that are about an image and not about its class: its split, group and review."""

from collections.abc import Callable, Mapping

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.grid import Row, check_calculated, sample
from wsc_jax.fit.intake.headers import Role, role_of, words
from wsc_jax.fit.intake.layout import SheetLayout
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.sheet import Sheet
from wsc_jax.fit.intake.spelling import class_key, is_missing_value, parse_number, parse_tick, tidy
from wsc_jax.fit.intake.splits import TEST, TRAIN, is_unassigned, split_in_cell, split_named
from wsc_jax.store.tables import from_text

_HEADS_SPLITS = {"split", "usage", "subset", "set", "partition", "phase", "dataset", "use"}
_YES_OR_NO = {"test": (TEST, TRAIN), "train": (TRAIN, TEST)}  # is_test and is_train


def read_splits(
    layout: SheetLayout, options: SheetOptions, index: FileIndex
) -> tuple[int | None, dict[str, str]]:
    """The split column, if there is one, and the split that each of its cells stands for."""
    closed = {layout.file_column}
    for flag, name in options.columns:
        # Groups may be the splits themselves.
        if flag != "--group-column" or class_key(name) != "split":
            closed.update(layout.find_columns(flag, name))
    rows = sample(layout.rows)
    width = max(len(row.cells) for row in layout.rows)
    found = {}
    for at in sorted(set(range(width)) - closed):
        cells = _filled(rows, at)
        # A few test images may lie where the sample has none.
        if all(map(split_in_cell, cells)) or not _HEADS_SPLITS.isdisjoint(words(layout.name(at))):
            cells = _filled(layout.rows, at)
        if parser := _split_parser(layout.name(at), cells):
            found[at] = parser
    if width == 2 and not any(_HEADS_SPLITS & set(words(layout.name(at))) for at in found):
        found = {}  # the only column beside the files holds the labels
    if not found:
        return None, {}
    named = [at for at in found if class_key(layout.name(at)) == "split"]
    if len(named or found) > 1:
        raise UserError(
            f"the columns {layout.describe(list(found))} all hold splits. "
            "Leave out all but one with --ignore-column."
        )
    (at,) = named or found
    splits: dict[str, str] = {}
    for row in layout.rows:
        if (cell := row.cell(at)) not in splits:
            splits[cell] = found[at](cell)
        if (
            cell
            and not splits[cell]
            and not _is_blank(cell)
            and index.find(row.cell(layout.file_column))
        ):
            raise _neither(row.number, cell, layout.describe([at]), "train, val or test")
    return at, splits


def read_ticks(sheet: Sheet, header: str) -> list[Row]:
    """The rows that are ticked in the column with this header."""
    if (at := sheet.take_headed(header, header)) is None:
        return []
    column = sheet.layout.describe([at])
    cells = {cell: row for cell, row in sheet.first_rows(at).items() if not _is_blank(cell)}
    ticks = {cell: parse_tick(cell) for cell in cells}
    others = sorted((cell for cell in cells if ticks[cell] is None), key=cells.__getitem__)
    # Leaving a label unchecked does no harm, but training on an excluded image may.
    if others and header == "excluded" and len(others) < len(cells):
        raise _neither(cells[others[0]], others[0], column, "yes or no")
    if others:
        sheet.notes.append(
            f"{others[0]!r} (row {cells[others[0]]}) in the column {column} is neither "
            "yes nor no. Such cells are read as no."
        )
    return [row for row in sheet.rows if ticks.get(row.cell(at))]


def read_groups(sheet: Sheet, images: Mapping[int, str]) -> dict[str, str]:
    """The group of each image that has a row, or ''. `images` is by the `id` of the row."""
    groups: dict[str, str] = {}
    for at in sheet.taken.get("groups", ()):
        names = {}
        for cell, number in sheet.first_rows(at).items():
            check_calculated(cell, number)
            is_blank = _is_blank(cell) or sheet.options.is_blank(cell)
            names[cell] = (
                "" if is_blank and not sheet.options.is_kept(cell) else tidy(from_text(cell))
            )
        for row in sheet.rows:
            file, name = images[id(row)], names[row.cell(at)]
            known = groups[file] = groups.get(file) or name
            if name not in ("", known) and class_key(name) != class_key(known):
                raise UserError(
                    f"row {row.number}: {file} is in the group {name!r}, but an earlier row has it "
                    f"in {known!r}. Give each image one group."
                )
        if blanks := sorted(cell for cell in names if cell and not names[cell]):
            sheet.notes.append(f"{blanks[0]!r} is read as no group. If it is one, give --keep.")
    return groups


def read_chances(sheet: Sheet, images: Mapping[int, str]) -> dict[str, float]:
    """Each image that was drawn for the spot check, and its chance of that."""
    if (at := sheet.take_headed("draw_chance", "the spot check")) is None:
        return {}
    chances = {}
    for row in sheet.rows:
        if not _is_blank(cell := row.cell(at)):
            chance = chances[images[id(row)]] = parse_number(cell) or 0.0
            if not 0 < chance <= 1:
                raise UserError(
                    f"row {row.number}: {cell!r} in the column 'draw_chance' is not above 0 and at "
                    "most 1, as if a spreadsheet had changed it. Download the sheet again, or do "
                    "without the spot check: --ignore-column draw_chance."
                )
    return chances


def _split_parser(header: str, cells: set[str]) -> Callable[[str], str] | None:
    found = words(header)
    if len(found) > 1 and found[0] == "is" and split_named(found[1]) in _YES_OR_NO:
        yes, no = _YES_OR_NO[split_named(found[1])]
        meanings = {True: yes, False: no, None: ""}
        is_ticks = cells and None not in map(parse_tick, cells)
        return (lambda cell: meanings[parse_tick(cell)]) if is_ticks else None
    if role_of(header) is Role.LABEL or not cells:
        return None
    if "split" in found and any(map(split_in_cell, cells)):
        return split_in_cell
    # Under any other header, the cells must prove it: train is also a class.
    splits = {TRAIN if is_unassigned(cell) else split_named(cell) for cell in cells}
    is_headed = not _HEADS_SPLITS.isdisjoint(found)
    if "" not in splits and (is_headed or {TRAIN} < splits or (not header and TEST in splits)):
        return split_in_cell
    return split_in_cell if is_headed and TEST in splits else None


def _filled(rows: list[Row], at: int) -> set[str]:
    return {cell for cell in {row.cell(at) for row in rows} if not _is_blank(cell)}


def _is_blank(cell: str) -> bool:
    return cell in ("", "NA", "N/A", "None", "-") or is_missing_value(cell)


def _neither(row: int, cell: str, column: str, allowed: str) -> UserError:
    return UserError(
        f"row {row}: {cell!r} in the column {column} is not {allowed}. "
        "Change it, or leave the column out with --ignore-column."
    )
