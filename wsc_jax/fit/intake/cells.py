"""The classes in each label cell.

A comma, a slash or "or" may join two classes or belong to the name of one. A cell cannot tell
which, so the whole sheet is asked: do the parts occur as classes elsewhere?
"""

import ast
import collections
import functools
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.grid import check_calculated
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.spelling import class_key, is_missing_value, tidy
from wsc_jax.store.tables import from_text

# The escapes are the bar, semicolon, commas and slash of Chinese, Japanese and Arabic keyboards.
_USUALLY_BETWEEN_CLASSES = ("or", ";", "\uff5c", "\uff1b", "\uff0c", "\u3001", "\u060c")
_OFTEN_IN_NAMES = ("\n", ",", "/", "\uff0f")

Uses = Mapping[str, Sequence[int]]  # the rows in which each cell occurs
_WRAPPER = re.compile(r"(?:array|frozenset|set|list)\((.*?)(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_CHOICES = re.compile(r"""\{\s*['"]choices['"]\s*:\s*(\[.*\])\s*\}""", re.DOTALL)
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(('[^']*'|\"[^\"]*\"|[^()]*)\)")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_ITEM = re.compile(rf"{_QUOTED}|{_NUMBER}|nan|NaN|None|null|<NA>")
_ITEMS = re.compile(rf"\s*(?:(?>{_ITEM.pattern})(?:[\s,;|]+|$))*+")
_BRACKETS = ("[]", "{}", "()")
# All that the reader may split, unwrap as a list or take for a spreadsheet's error.
_SYNTAX = re.compile(
    r"""[|,;/\uff5c\uff0c\uff1b\uff0f\u3001\u060c]|\sor\s|_x000D_"""
    r"""|^[\[{('"#]|^(array|frozenset|set|list)\(""",
    re.IGNORECASE,
)


class _Piece(NamedTuple):
    text: str
    literal: bool = False  # an item of a list, which is never split


def format_classes(names: Iterable[str]) -> str:
    """The cell for a set of classes: `cat|dog`, or a JSON list if a name could be misread."""
    names = list(names)
    return "|".join(names) if all(map(_is_plain, names)) else json.dumps(names, ensure_ascii=False)


def _is_plain(name: str) -> bool:
    has_syntax = _SYNTAX.search(name) or is_missing_value(name)
    return not has_syntax and name == tidy(name) and name.isprintable()


def split_cells(
    uses: Uses, options: SheetOptions, spaced: bool = False
) -> tuple[dict[str, tuple[str, ...]], list[str]]:
    """The class names in each distinct cell, and notes on the choices made.

    In a `spaced` file, which has spaces for its delimiter, a space may divide classes too.
    So it may between numbers.
    """
    blanks: dict[str, int] = {}

    @functools.cache
    def as_piece(text: str, literal: bool) -> _Piece | None:
        if options.is_blank(text, literal) or not class_key(text):
            return None
        return _Piece(text, literal or options.is_kept(text))

    def without_blanks(texts: Iterable[str], literal: bool, cell: str) -> Iterator[_Piece]:
        for text in texts:
            if piece := as_piece(text, literal):
                yield piece
            elif class_key(text):
                blanks.setdefault(text, uses[cell][0])

    pieces = {
        cell: list(without_blanks(*_unpack(cell, rows[0], options), cell))
        for cell, rows in uses.items()
    }
    _check_not_vectors(pieces, uses)
    notes: list[str] = []
    texts = _open_texts(pieces)
    spaced = spaced or all(text.replace(" ", "").isdecimal() for text in texts)
    for separator in (
        options.separators or _USUALLY_BETWEEN_CLASSES + _OFTEN_IN_NAMES + (" ",) * spaced
    ):
        parts = {text: split for text in texts if (split := _split(text, separator)) != [text]}
        if parts and not options.separators:
            parts = _judge(separator, parts, pieces, uses, notes)
        if not parts:
            continue
        for cell, old in pieces.items():
            pieces[cell] = []
            for piece in old:
                if piece.literal or piece.text not in parts:
                    pieces[cell].append(piece)
                else:
                    pieces[cell] += without_blanks(parts[piece.text], False, cell)
        texts = _open_texts(pieces)
    tidied = {text: tidy(text) for text in texts}
    names = {
        cell: tuple(piece.text if piece.literal else tidied[piece.text] for piece in found)
        for cell, found in pieces.items()
    }
    return names, [_blank_note(text, row, options) for text, row in blanks.items()] + notes


def _open_texts(pieces: dict[str, list[_Piece]]) -> list[str]:
    """In the order of the rows, so that a message names the first."""
    return list({p.text: None for found in pieces.values() for p in found if not p.literal})


def _blank_note(text: str, row: int, options: SheetOptions) -> str:
    advice = "" if options.is_blank(text, literal=True) else " If it is a class, give --keep."
    return f"{text} (first in row {row}) is read as no label.{advice}"


def _unpack(cell: str, row: int, options: SheetOptions) -> tuple[list[str], bool]:
    """The parts of a cell, and whether they are the items of a list."""
    check_calculated(cell, row)
    text = from_text(cell)
    if options.is_kept(text) or options.is_blank(text):
        return [text], False
    try:
        items = parse_list(text)
    except ValueError:
        raise UserError(
            f"row {row}: {cell[:80]!r} starts like a list of classes, but is not a whole one. "
            'Write it as cat|dog or as ["cat", "dog"].'
        ) from None
    if items is not None:
        return items, True
    # A workbook's carriage return stays escaped when pandas saves the workbook as text.
    return _split(text.replace("_x000D_", "\n"), "|"), False


def _check_not_vectors(pieces: dict[str, list[_Piece]], uses: Uses) -> None:
    """[0, 1, 0] ticks the second class. It does not name the classes 0 and 1."""
    filled = {cell: found for cell, found in pieces.items() if found}
    if filled and all(
        len(found) > 2 and {piece.text for piece in found} <= {"0", "1"}
        for found in filled.values()
    ):
        cell = next(iter(filled))
        raise UserError(
            f"row {uses[cell][0]}: {cell[:80]!r} has a 0 or 1 for each class, but no class names. "
            "Write the names, or give each class a column and use --format one-hot."
        )


def _split(text: str, separator: str) -> list[str]:
    if separator == "/" and text.casefold() == "n/a":
        return [text]
    if not separator.isalpha() and separator.swapcase() == separator:
        return [name for part in text.split(separator) if (name := part.strip())]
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


def parse_list(cell: str) -> list[str] | None:
    """The items of `cell`, or None if it is not a list. Raises ValueError on a broken one."""
    if choices := _CHOICES.fullmatch(cell):
        cell = choices[1]
    if cell.startswith('["'):
        try:
            items = json.loads(cell)
        except (ValueError, RecursionError):
            pass
        else:
            if all(isinstance(item, str) for item in items):
                return items
    if wrapped := _WRAPPER.fullmatch(cell):
        cell = wrapped[1] or "[]"
    bracketed = cell[0] + cell[-1] in _BRACKETS
    inner = _NUMPY_SCALAR.sub(r"\1", cell[1:-1] if bracketed else cell)
    if not bracketed and cell[0] not in "'\"":
        if re.match(r"""[\[{(]\s*['"]|\[[^\]]*$""", cell):
            raise ValueError
        return None
    if _ITEMS.fullmatch(inner) and inner.strip() != "None":
        return [name for item in _ITEM.findall(inner) if (name := _item(item))]
    if not bracketed or (cell[0] == "(" and "," not in inner):
        return None
    if re.search(r"""^\s*['"]|,\s*['"]|[\[\]{}]|\.\.\.""", inner):
        raise ValueError
    items = map(tidy, re.split(r"[,;|\uff0c\u3001]", inner))
    return [item for item in items if not is_missing_value(item)]


def _item(text: str) -> str:
    if text[0] not in "'\"":
        return tidy(text) if re.fullmatch(_NUMBER, text) else ""
    try:
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes
            return tidy(ast.literal_eval(text))
    except SyntaxError:
        raise ValueError from None
