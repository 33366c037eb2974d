"""The classes in each label cell.

A comma, a slash or "or" may join two classes or belong to the name of one. A cell cannot tell
which, so the whole sheet is asked: do the parts occur as classes elsewhere?
"""

import collections
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wsc_jax.data.sheets.lists import parse_list
from wsc_jax.data.sheets.names import class_key, tidy
from wsc_jax.data.sheets.table import UNCALCULATED
from wsc_jax.data.sheets.writing import from_text
from wsc_jax.errors import UserError

_USUALLY_BETWEEN_CLASSES = ("or", ";")
_OFTEN_IN_NAMES = ("\n", ",", "/")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)")

Uses = Mapping[str, Sequence[int]]  # the rows in which each cell occurs


class _Piece(NamedTuple):
    text: str
    literal: bool = False  # an item of a list, which is never split


def split_cells(uses: Uses, separators: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The class names in each distinct cell, and notes on the choices made."""
    errors = [cell for cell in uses if _SPREADSHEET_ERROR.fullmatch(cell)]
    notes = [f"{cell} (first in row {uses[cell][0]}) is read as no label." for cell in errors]
    pieces = {cell: [] if cell in errors else _unpack(cell, rows[0]) for cell, rows in uses.items()}
    for separator in separators or _USUALLY_BETWEEN_CLASSES + _OFTEN_IN_NAMES:
        parts = {
            piece.text: split
            for cell in pieces.values()
            for piece in cell
            if not piece.literal and (split := _split(piece.text, separator)) != [piece.text]
        }
        if parts and not separators:
            parts = _judge(separator, parts, pieces, uses, notes)
        for cell, old in pieces.items():
            pieces[cell] = [
                _Piece(text, piece.literal)
                for piece in old
                for text in ([piece.text] if piece.literal else parts.get(piece.text, [piece.text]))
            ]
    names = {
        cell: [p.text if p.literal else tidy(p.text) for p in found if class_key(p.text)]
        for cell, found in pieces.items()
    }
    return names, notes


def _unpack(cell: str, row: int) -> list[_Piece]:
    if cell == UNCALCULATED:
        raise UserError(
            f"row {row} has a formula that was saved without its result. "
            "Open the workbook in a spreadsheet program and save it again."
        )
    text = from_text(cell)
    try:
        items = parse_list(text)
    except ValueError:
        raise UserError(
            f"row {row}: {cell[:80]!r} starts like a list of classes, but is not a whole one. "
            'Write it as cat|dog or as ["cat", "dog"].'
        ) from None
    if items is None:
        return [_Piece(part) for part in _split(text, "|")]
    return [_Piece(item, literal=True) for item in items]


def _split(text: str, separator: str) -> list[str]:
    if separator == "/" and text.casefold() == "n/a":
        return [text]
    pattern = rf"(?<=\s){separator}(?=\s)" if separator.isalpha() else re.escape(separator)
    return [part.strip() for part in re.split(pattern, text, flags=re.IGNORECASE) if part.strip()]


def _key(text: str) -> str:
    return class_key(tidy(text))


def _judge(
    separator: str,
    parts: dict[str, list[str]],
    pieces: dict[str, list[_Piece]],
    uses: Uses,
    notes: list[str],
) -> dict[str, list[str]]:
    """Those of `parts` in which `separator` divides classes. Adds to `notes`."""
    rows: dict[str, list[int]] = collections.defaultdict(list)
    alone = set()
    for cell, found in pieces.items():
        for piece in found:
            if piece.literal or piece.text not in parts:
                alone.add(_key(piece.text))
            else:
                rows[piece.text] += uses[cell]
    sets = {
        text: frozenset(map(_key, split))
        for text, split in parts.items()
        if split and _key(text) not in alone
    }
    combinations = collections.Counter(key for keys in set(sets.values()) for key in keys)
    proven = any(len(keys) > 1 and keys <= alone for keys in sets.values())
    has_bars = any("|" in cell for cell in uses)

    divided, whole = {}, []
    for text, keys in sets.items():
        known = bool(keys & alone)
        recurs = known or any(combinations[key] > 1 for key in keys)
        if len(keys) == 1:  # a stray separator, or one class twice
            divides = known or separator in _USUALLY_BETWEEN_CLASSES
            clear = True
        elif separator in _USUALLY_BETWEEN_CLASSES:
            divides = True
            clear = recurs or proven or (len(rows[text]) == 1 and not has_bars)
        else:
            divides = proven and known
            clear = divides or not (proven or recurs)
        if not clear:
            raise UserError(_ambiguity(text, min(rows[text]), separator))
        if divides:
            divided[text] = parts[text]
        else:
            whole.append(text)

    if divided and not all(sets[text] <= alone and separator == "or" for text in divided):
        text = max(divided, key=lambda text: len(sets[text] - alone))
        notes.append(
            f"Cells such as {text!r} (row {min(rows[text])}) are split at {separator!r}. "
            "To keep them whole, give --separator '|'."
        )
    if whole:
        notes.append(
            f"Cells such as {whole[0]!r} (row {min(rows[whole[0]])}) are read as one class. "
            f"To split them, give --separator {separator!r}."
        )
    return divided


def _ambiguity(text: str, row: int, separator: str) -> str:
    return (
        f"row {row}: {text!r} could be one class or several. Give --separator {separator!r} "
        "to split such cells, or --separator '|' to keep them whole."
    )
