"""What a spreadsheet program makes of text that looks like a date or a number, and the way back."""

import collections
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from decimal import Context, Decimal

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.spelling import cell_key, parse_tick, tidy

# How Excel shortens each month in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    *("jan|janv|ene|gen", "feb|févr|fev", "mar|mär|mrz|mars|mrt|march", "apr|avr|abr"),
    *("may|mai|mag|mei", "jun|juin|giu", "jul|juil|lug", "aug|août|ago", "sep|sept|set"),
    *("oct|okt|ott|out", "nov", "dec|dez|déc|dic"),
)
_MONTH = {name: at for at, names in enumerate(_MONTHS, 1) for name in names.split("|")}
_WORD = rf"(?:{'|'.join(_MONTH)})\.?"
_SHORT_DATE = (
    rf"\d\d?(?:[-/.]|\. ){_WORD}(?:[-/ ]\d+)?|{_WORD}[- ]\d\d|\d+[月월] ?\d+[日일]"
    r"|[-/.\d]+[ T]0?0:00(?::00)?"
)
_FULL_DATE = r"\d{1,4}([-/.])\d\d?\2\d{2,4}|\d{4}/\d\d?/\d"
_DATE = re.compile(rf"({_SHORT_DATE})|{_FULL_DATE}|0\d:\d\d|\d\d?:\d\d:00", re.IGNORECASE)
# A date in any other language or style, and the count of days that a workbook stores for one.
_MAY_BE_DATE = re.compile(r"\d\d?\W+[^\W\d]{3,}\.?|[^\W\d]{3,}\W+\d\d?(\W+\d{4})?|\d\d?/\d\d?")
_DAYS = re.compile(r"[2-5]\d{4}")
_LIKE_A_DATE = re.compile(rf"\d{{1,4}}([-/.:]\d{{1,4}}){{1,2}}|{_WORD}[- ]?\d\d?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?(e[-+]?\d\d?)?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+(1[1-9]|[2-9]\d)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"-?\d+,(?!000$)\d+")  # 2,000 is two thousand
_SHOWN, _KEPT = Context(6), Context(15, "ROUND_DOWN")  # the digits of a long number


class Originals:
    """Names, by what a spreadsheet may make of them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[Hashable, set[str]] = collections.defaultdict(set)
        for name in names:
            if _NUMBER.fullmatch(text := name.removesuffix("%")):
                number = Decimal(text.replace(",", ".")).scaleb(-2 * (text != name), Context(200))
                rounded = (_SHOWN.plus(number), _KEPT.plus(number), Context(15).plus(number))
                for key in (number, *rounded) if abs(number) >= 1e11 else (number,):
                    self._names[key].add(name)
            if _LIKE_A_DATE.fullmatch(name):
                self._names[tuple(sorted(_parts(name)))].add(name)

    def of(self, cell: str) -> list[str]:
        """The names that could have become `cell`."""
        keys = [Decimal(cell.replace(",", "."))] if _NUMBER.fullmatch(cell) else _dates(cell)
        return sorted({name for key in keys for name in self._names.get(key, ())})


def _parts(text: str) -> list[int]:
    found = re.findall(r"\d+|[a-zäéû]+", re.sub(r"[ t]0?0:00(:00)?$", "", text.lower()))
    return [int(part) % 100 if part.isdecimal() else _MONTH.get(part, 0) for part in found]


def _dates(cell: str) -> Iterator[Hashable]:
    """A spreadsheet adds the year or the day that a name lacks, in the order of its country."""
    if _DATE.fullmatch(cell):
        parts = sorted(_parts(cell))
        yield tuple(parts)
        yield from ((*parts[:at], *parts[at + 1 :]) for at in range(len(parts)))


def is_rounded(cell: str) -> bool:
    return bool(_ROUNDED.fullmatch(cell))


def damage_to(cell: str) -> str:
    """What a spreadsheet has plainly made of some other text, or ''."""
    is_date = (date := _DATE.fullmatch(cell)) and date[1]
    return "a date" if is_date else "a rounded number" * is_rounded(cell)


def is_fragile(name: str) -> bool:
    """Whether a class would be refused as damaged, or could become another, as 1.10 does 1.1."""
    return bool(_DATE.fullmatch(name) or re.fullmatch(r"\d+\.\d+0", name) or is_rounded(name))


def damaged(row: int, cell: str, what: str, advice: str = "") -> UserError:
    return UserError(
        f"row {row}: {cell!r} looks like {what}, which a spreadsheet such as Excel makes of "
        f"some names. Format that column as text, and enter or import it again.{advice}"
    )


def restore_classes(
    rows: Mapping[str, list[int]], known: set[str], has_decimal_commas: bool, notes: list[str]
) -> dict[str, tuple[str]]:
    """The class that each changed label cell was. Stops where there is not just one."""
    originals, restored = Originals(known), {}
    keys = set(map(cell_key, known))
    cells = [cell for cell in rows if cell not in known]
    pairs = {cell: cell.split(",") for cell in cells if _DECIMAL_COMMA.fullmatch(cell)}
    wholes = {*rows, *known, *(whole for whole, _ in pairs.values())}
    has_lists = any(cell.count(",") > 1 for cell in cells)
    may_be_sets = any(decimals in wholes for _, decimals in pairs.values())
    as_saved = {name.encode("cp1252", "replace").decode("cp1252"): name for name in sorted(known)}
    garbled = {name.encode(errors="replace").decode("cp1252", "replace"): name for name in known}
    truths = {parse_tick(name): name for name in known if name.lower() in ("true", "false")}
    numbers = {part for name in known if _LIKE_A_DATE.fullmatch(name) for part in _parts(name)}
    is_all_dates = all(map(_DATE.fullmatch, cells)) and not known
    for cell in cells:
        row, names = rows[cell][0], originals.of(cell)
        if cell in garbled:  # It opened UTF-8 as cp1252.
            names = [garbled[cell]]
        elif cell.isupper() and cell[3:] and parse_tick(cell) in truths:  # as WAHR for true
            names = [truths[parse_tick(cell)]]
        elif cell in as_saved and "?" in cell:
            raise UserError(
                f"row {row}: {cell!r} may be {as_saved[cell]!r}, saved in an encoding that lacks "
                "its letters. Save it as CSV UTF-8, or give the cell to --blank or --keep."
            )
        elif cell in pairs and has_decimal_commas and not (names or has_lists):
            if may_be_sets:
                raise UserError(
                    f"row {row}: {cell!r} could be two classes, or a number with a decimal comma. "
                    "Give --separator ',' to split such cells, or write the number with a point."
                )
            names = [tidy(cell.replace(",", "."))]
        what = damage_to(cell) or ("a date" if _DATE.fullmatch(cell) and not is_all_dates else "")
        shares_a_number = _MAY_BE_DATE.fullmatch(cell) and numbers & set(_parts(cell)) - {0}
        if (shares_a_number or (numbers and _DAYS.fullmatch(cell))) and cell_key(cell) not in keys:
            what = "a date"
        if len(names) == 1:
            restored[cell] = (names[0],)
        elif names:
            raise damaged(row, cell, f"{names[0]!r} or {names[1]!r} as {what or 'a number'}")
        elif what:
            raise damaged(row, cell, what, " Or give the true names with --classes.")
    changed = [f"{c!r} as {n!r}" for c, (n,) in restored.items() if cell_key(c) != cell_key(n)]
    if changed:
        notes.append(f"Cells that a spreadsheet changed are read back: {', '.join(changed[:5])}.")
    return restored
