"""The classes in each label cell.

A comma, a slash or "or" may join two classes or belong to the name of one. A cell cannot tell
which, so the whole sheet is asked: do the parts occur as classes elsewhere?
"""

import ast
import collections
import contextlib
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.spelling import cell_key, class_key, is_missing_value, tidy
from wsc_jax.fit.intake.spreadsheets import is_fragile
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


def format_classes(names: Iterable[str]) -> str:
    """The cell for a set of classes: `cat|dog`, or a JSON list if a name could be misread."""
    names = list(names)
    return "|".join(names) if all(map(_is_plain, names)) else json.dumps(names, ensure_ascii=False)


def _is_plain(name: str) -> bool:
    has_syntax = _SYNTAX.search(name) or is_missing_value(name) or is_fragile(name)
    return not has_syntax and name == tidy(name) and name.isprintable()


def split_cells(
    uses: Uses, options: SheetOptions, notes: list[str], delimiter: str = ","
) -> dict[str, tuple[str, ...]]:
    """The class names in each distinct cell. The choices that are made are added to `notes`.

    A space may divide classes too, between numbers or where it is the file's `delimiter`.
    """
    whole = options.kept | set(options.classes)  # and the items of lists, which are never split
    blanks: dict[str, int] = {}

    def without_blanks(texts: Iterable[str], cell: str) -> Iterator[str]:
        for text in filter(class_key, texts):
            if options.is_blank(text, literal=text in whole):
                blanks.setdefault(text, uses[cell][0])
            else:
                yield text

    pieces = {}
    for cell, rows in uses.items():
        text = from_text(cell)
        is_one = options.is_kept(text) or options.is_blank(text) or text in options.classes
        items = None if is_one else _items(text, rows[0])
        whole.update(items or ())
        # A workbook's carriage return stays escaped when pandas saves the workbook as text.
        parts = [text] if is_one else _split(text.replace("_x000D_", "\n"), "|")
        pieces[cell] = list(without_blanks(parts if items is None else items, cell))
    filled = [cell for cell in pieces if pieces[cell]]
    if filled and all(len(pieces[c]) > 2 and set(pieces[c]) <= {"0", "1"} for c in filled):
        raise UserError(
            f"row {uses[filled[0]][0]}: {filled[0][:80]!r} has a 0 or 1 for each class, but no "
            "names. Write the names, or give each class a column and use --format one-hot."
        )
    texts = {text: None for found in pieces.values() for text in found if text not in whole}
    spaced = delimiter == " " or all(text.replace(" ", "").isdecimal() for text in texts)
    usual = _USUALLY_BETWEEN_CLASSES + _OFTEN_IN_NAMES + (" ",) * spaced
    for separator in options.separators or usual:
        parts_of = {text: split for text in texts if (split := _split(text, separator)) != [text]}
        if parts_of and not options.separators:
            parts_of = _judge(separator, parts_of, pieces, uses, notes)
        if parts_of:
            for cell, old in pieces.items():
                split_up = (part for text in old for part in parts_of.get(text, [text]))
                pieces[cell] = list(without_blanks(split_up, cell))
            texts = {text: None for found in pieces.values() for text in found if text not in whole}
    for text, row in blanks.items():
        advice = "" if options.is_blank(text, literal=True) else " If it is a class, give --keep."
        notes.append(f"{text} (first in row {row}) is read as no label.{advice}")
    return {cell: tuple(t if t in whole else tidy(t) for t in pieces[cell]) for cell in pieces}


def _split(text: str, separator: str) -> list[str]:
    if separator == "/" and text.casefold() == "n/a":
        return [text]
    pattern = rf"(?<=\s){separator}(?=\s)" if separator.isalpha() else re.escape(separator)
    return [part.strip() for part in re.split(pattern, text, flags=re.IGNORECASE) if part.strip()]


def _judge(
    separator: str,
    parts: dict[str, list[str]],
    pieces: dict[str, list[str]],
    uses: Uses,
    notes: list[str],
) -> dict[str, list[str]]:
    """Those of `parts` in which `separator` divides classes."""
    rows: dict[str, list[int]] = collections.defaultdict(list)
    for cell, found in pieces.items():
        for text in parts.keys() & found:
            rows[text] += uses[cell]
    alone = {cell_key(text) for found in pieces.values() for text in found if text not in parts}
    joined = [text for text in parts if parts[text] and cell_key(text) not in alone]
    sets = {text: frozenset(map(cell_key, parts[text])) for text in joined}
    combinations = collections.Counter(key for keys in set(sets.values()) for key in keys)
    proven = any(len(keys) > 1 and keys <= alone for keys in sets.values())
    has_bars, is_usual = any("|" in cell for cell in uses), separator in _USUALLY_BETWEEN_CLASSES
    divided: dict[str, list[str]] = {}
    said: dict[bool, str] = {}
    for text, keys in sets.items():
        known, row = bool(keys & alone), min(rows[text])
        recurs = known or any(combinations[key] > 1 for key in keys)
        # One part is a stray separator, or one class twice.
        divides = is_usual or (known and (proven or len(keys) == 1))
        if is_usual:
            is_clear = recurs or proven or (len(rows[text]) == 1 and not has_bars)
        else:
            is_clear = divides or not (proven or recurs)
        if not is_clear and len(keys) > 1:
            raise UserError(
                f"row {row}: {text!r} could be one class or several. Give --separator "
                f"{separator!r} to split such cells, or --separator '|' to keep them whole."
            )
        divided |= {text: parts[text]} if divides else {}
        said.setdefault(divides, f"Cells such as {text!r} (row {row})")
    if True in said:
        notes.append(f"{said[True]} are split. To keep them whole, give --separator '|'.")
    if False in said:
        notes.append(f"{said[False]} are one class. To split them, give --separator {separator!r}.")
    return divided


def _items(cell: str, row: int) -> list[str] | None:
    try:
        return parse_list(cell)
    except (ValueError, SyntaxError):
        raise UserError(
            f"row {row}: {cell[:80]!r} starts like a list of classes, but is not a whole one. "
            'Write it as cat|dog or as ["cat", "dog"].'
        ) from None


def parse_list(cell: str) -> list[str] | None:
    """The items of `cell`, or None if it is not a list. Raises ValueError on a broken one."""
    if choices := _CHOICES.fullmatch(cell):
        cell = choices[1]
    with contextlib.suppress(ValueError, RecursionError):
        if cell.startswith('["') and all(isinstance(item, str) for item in json.loads(cell)):
            return json.loads(cell)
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
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes
        return tidy(ast.literal_eval(text))
