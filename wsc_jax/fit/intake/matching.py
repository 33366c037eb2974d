"""Which image each row is about, when other folders have images of the same names."""

import collections
import contextlib
import posixpath
import re

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.intake import spreadsheets
from wsc_jax.fit.intake.layout import other_table
from wsc_jax.fit.intake.paths import FileIndex, Match, fold, has_image_suffix
from wsc_jax.fit.intake.source import Source
from wsc_jax.fit.intake.splits import TEST, TRAIN, are_other_splits, split_named
from wsc_jax.fit.intake.statements import Reading
from wsc_jax.fit.intake.table import Table, sample
from wsc_jax.images.files import load_image

_Mention = tuple[str, str]  # a file cell, and the split that its row states
_SAME_PICTURE = 4  # the mean difference, of 255, that resizing and saving again can make


def match_rows(
    source: Source, table: Table, at: int, splits: list[str], reading: Reading
) -> list[str]:
    """The image of each row, or ''. Those that are missing are added to `reading`."""
    index, mentions = source.index, list(zip(table.column(at), splits, strict=True))
    rows: dict[_Mention, int] = {}
    for mention, row in zip(mentions, table.rows, strict=True):
        rows.setdefault(mention, row.number)
    beside, root = source.path.parent.resolve(), index.root.resolve()
    home = beside.relative_to(root).as_posix() if beside.is_relative_to(root) else ""
    root_split, own_split = split_named(index.root.name), split_named(source.path.stem)
    matches = {}
    for (cell, split), number in rows.items():
        if not cell or (root_split not in ("", split) and (cell, root_split) in rows):
            continue
        found = _find_from(home, cell, index) if home in index.folders else index.find(cell)
        if split == TRAIN and not source.options.match_names:  # It may only share a test's name.
            found = [m for m in found if m.sure or index.split_of(m.file) != TEST]
            found *= root_split != TEST
        if len(found) > 1:
            found = [m for m in found if index.split_of(m.file) == (split or own_split)] or found
        if len(found) != 1 and (damage := spreadsheets.damage_to(cell)):
            raise spreadsheets.damaged(number, cell, damage)
        if len(found) > 1:
            raise UserError(
                f"row {number}: {cell!r} could be {found[0].file!r} or {found[1].file!r}. Write "
                "its path from the image folder, or name a column that does with --file-column."
            )
        if found:
            matches[cell, split] = found[0]
    if foreign := _about_other_folders(matches, rows, source):
        reading.notes.append(
            f"Rows about another folder are left out: {len(foreign):,}, such as {foreign[0][0]!r}. "
            "If they are the same images, give --match-names."
        )
    files = {mention: matches[mention].file for mention in matches.keys() - set(foreign)}
    reading.missing = {m[0]: number for m, number in rows.items() if m[0] and m not in files}
    found_files = [files.get(mention, "") for mention in mentions]
    _check_no_other_table(table, at, found_files, index)
    return found_files


def _find_from(home: str, cell: str, index: FileIndex) -> list[Match]:
    """A sheet among the images, as Hugging Face's is, gives paths from its own folder."""
    beside = [match for match in index.find(f"{home}/{cell}") if not match.prefix]
    found = index.find(cell)
    for matches in (beside, found):
        if inside := [match for match in matches if match.file.startswith(f"{home}/")]:
            return inside
    return [m for m in found if not index.split_of(f"{home}/") or (m.sure and "/" in fold(cell))]


def _about_other_folders(
    matches: dict[_Mention, Match], rows: dict[_Mention, int], source: Source
) -> list[_Mention]:
    """Those that only share a name with an image, as old/1.png does beside new/1.png."""
    # Two people may reach one folder by other whole paths, but two relative paths are two folders.
    families: dict[str, dict[str, list[_Mention]]] = collections.defaultdict(dict)
    for mention, match in matches.items():
        is_whole = match.prefix and re.match(r"/|\w+:", match.prefix)
        family = families[posixpath.dirname(match.prefix) if is_whole else ""]
        family.setdefault(match.prefix, []).append(mention)
    foreign = []
    for family in families.values():
        own = [prefix for prefix, group in family.items() if not prefix or matches[group[0]].sure]
        seen: dict[str, _Mention] = {}
        for prefix in sorted(family, key=lambda prefix: prefix not in own):
            group = family[prefix]
            if not source.options.match_names and _is_elsewhere(prefix, group, matches, source):
                foreign += group
                continue
            twice = next((m for m in group if matches[m].file in seen), None)
            if twice and not own:
                first = seen[matches[twice].file]
                raise UserError(
                    f"rows {rows[first]} and {rows[twice]}: {first[0]!r} and {twice[0]!r} fit one "
                    "image. Write the paths from the image folder, or give its parent."
                )
            if prefix not in own and (twice or (any(own) and not source.options.match_names)):
                foreign += group
            elif len(family) > 1:
                seen |= {matches[mention].file: mention for mention in group}
    return foreign


def _is_elsewhere(
    prefix: str, group: list[_Mention], matches: dict[_Mention, Match], source: Source
) -> bool:
    """Whether these rows are about another split, or about other pictures on this computer."""
    root, beside = source.index.root, source.path.absolute().parent
    steps = zip(prefix.split("/")[::-1], map(fold, root.parts[::-1]), strict=False)
    if are_other_splits(*next((pair for pair in steps if pair[0] != pair[1]), ("", ""))):
        return True
    is_above = root.resolve().is_relative_to(beside.resolve()) or beside.is_relative_to(root)
    bases = [beside, *root.parents[:2]] if prefix else [beside] * (not is_above)
    if not prefix and are_other_splits(source.path.stem, root.name):  # train.csv, given with test/
        bases.append(root.parent / source.path.stem)
    differences = []
    for base, mention in ((base, mention) for base in bases for mention in group[:5]):
        with contextlib.suppress(UserError):
            paths = (base / mention[0].replace("\\", "/"), root / matches[mention].file)
            there, here = (load_image(path, 8, whole=True).astype(int) for path in paths)
            differences.append(np.abs(there - here).mean(axis=(0, 1)).max() > _SAME_PICTURE)
    return 2 * sum(differences) > len(differences)


def _check_no_other_table(table: Table, at: int, files: list[str], index: FileIndex) -> None:
    """Refuses a row that has its image in a column where the other rows have none."""
    found = sample([row for row, file in zip(table.rows, files, strict=True) if file])
    usual = {(column, cell) for row in found for column, cell in enumerate(row.cells)}
    images = {column for column, cell in usual if has_image_suffix(cell)}
    for row in (row for row, file in zip(table.rows, files, strict=True) if not file):
        for column, cell in enumerate(row.cells) if not has_image_suffix(row.cell(at)) else ():
            is_swapped = (column, row.cell(at)) in usual and (column, cell) not in usual
            if (has_image_suffix(cell) or is_swapped) and column not in images and index.find(cell):
                raise other_table(row, f"has its image, {cell!r}, in another column")
