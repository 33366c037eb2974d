"""What the text of a cell stands for: a class in any spelling, a number, a tick or nothing."""

import collections
import difflib
import functools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

_INVISIBLE = re.compile(r"[\u200b\u200e\u200f\u2060\ufeff]")
# 3.0 and 3E+00, but not codes such as 003 or 3E1.
_FLOAT = re.compile(r"[-+]?\d{1,15}(\.\d*(e[-+]?0?\d)?|e\+0\d)", re.IGNORECASE)
_FULL_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
# Letter case counts here, since Nan and Null are also names.
_MISSING = re.compile(r"-?(nan|NaN|NAN)|NaT|<(NA|na)>|\\N|NULL|null|[(\[<](NULL|null)[)\]>]")
# Spreadsheets translate their errors. Most end in ! or ?, but "not available" often does not.
_ERROR_IN_CAPITALS = re.compile(r"#[¡¿]?[^\W\d][\w/. ]*[!?]")
_OTHER_ERROR = re.compile(
    r"#(\w/\w( N/A)?|N[AV]|YOK|HIÁNYZIK|NENÍ_K_DISPOZICI|NEDOSTUPNÝ|GETTING_DATA|###+)|Err:\d{3}",
    re.IGNORECASE,
)
_TICKED = """1 true t yes y x ✓ ✔ ☑ ☒ ✅ wahr ja vrai oui verdadero verdadeiro vero waar sí si sim
    tak истина да 是 はい"""
_UNTICKED = """0 false f no n ☐ falsch nein nee nej faux non falso onwaar não
    nie ложь нет 否 いいえ"""
_TICKS = dict.fromkeys(_TICKED.split(), True) | dict.fromkeys(_UNTICKED.split(), False)
_NOTHING = re.compile(r"[-\u2013\u2014]*|N\.?A\.?|[nN]/[aA]|n\.a\.|None")
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)", re.IGNORECASE)
_PLACEHOLDERS = re.compile(r"[-?.]+|-1|n/?a|nan|none|null|unknown|unsure|unlabell?ed|skip|tbd")
_JOINERS = re.compile(r"\s+(?:or|and)\s+|\s*[|,;/&+]\s*")
_MOST_COMPARED = 300  # names on each side of the search for misspellings, which is quadratic


def spaced(name: str) -> str:
    """`name` in one Unicode form, without stray spaces."""
    if not name.isascii():
        name = unicodedata.normalize("NFC", _INVISIBLE.sub("", name))
    return " ".join(name.split())


def tidy(name: str) -> str:
    """`name` without stray spaces, and a whole number without its decimals."""
    name = spaced(name)
    if name.isdecimal():
        return name.translate(_FULL_WIDTH)
    return str(int(float(name))) if _FLOAT.fullmatch(name) and float(name).is_integer() else name


def class_key(name: str) -> str:
    """Equal for two spellings of one class."""
    key = spaced(name).translate(_FULL_WIDTH).casefold()
    return (key.lstrip("0") or "0") if key.isdecimal() else key


@functools.lru_cache(2**16)
def cell_key(cell: str) -> str:
    return class_key(tidy(cell))


def is_nothing(cell: str) -> bool:
    """Whether a cell that is not about a class is left open."""
    return bool(_NOTHING.fullmatch(cell)) or is_missing_value(cell)


def is_missing_value(text: str) -> bool:
    """Whether a program writes `text` where it has no value."""
    if _MISSING.fullmatch(text) or _OTHER_ERROR.fullmatch(text):
        return True
    return bool(_ERROR_IN_CAPITALS.fullmatch(text)) and text == text.upper()


def parse_tick(cell: str) -> bool | None:
    """None if the cell says neither yes nor no."""
    number = parse_number(cell)
    return bool(number) if number in (0, 1) else _TICKS.get(cell_key(cell).rstrip(".!\ufe0f"))


def parse_number(cell: str) -> float | None:
    if not (match := _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell))):
        return None
    number = float(match[1].replace(",", ".")) / (100 if match[2] else 1)
    return number if math.isfinite(number) else None


def choose_spellings(uses: Mapping[str, int], apart: Collection[str] = ()) -> dict[str, str]:
    """The name of each spelling's class: as most uses have it, else in lower case if any is.

    The spellings in `apart` are each a class of their own.
    """
    groups = collections.defaultdict(list)
    for spelling in uses:
        is_apart = spaced(spelling) in apart
        groups[is_apart, spaced(spelling) if is_apart else class_key(spelling)].append(spelling)
    names: dict[str, str] = {}
    for (is_apart, key), group in groups.items():
        half = sum(uses[spelling] for spelling in group) / 2
        _, _, _, best = max((uses[name] > half, name == key, uses[name], name) for name in group)
        is_number = key.isdecimal() and len(group) > 1 and not is_apart
        names |= dict.fromkeys(group, key if is_number else best)
    return names


def namesakes(paths: Iterable[str]) -> set[str]:
    """Names such as a and A in one list of classes or one folder, where each was put on purpose."""
    groups = collections.defaultdict(set)
    for parent, _, name in (path.rpartition("/") for path in paths):
        groups[parent, class_key(name)].add(spaced(name))
    return {name for group in groups.values() if len(group) > 1 for name in group}


def describe_merges(names: Mapping[str, str]) -> list[str]:
    """A note on the spellings that were read as another class's."""
    merged = sorted(spelling for spelling in names if spaced(spelling) != spaced(names[spelling]))
    if not merged:
        return []
    shown = ", ".join(f"{spelling!r} as {names[spelling]!r}" for spelling in merged[:5])
    more = f", and {len(merged) - 5:,} more" if len(merged) > 5 else ""
    return [f"Spellings are merged: {shown}{more}. To keep one apart, give --keep {merged[0]!r}."]


def find_variants(names: Iterable[str]) -> dict[str, str]:
    """The names that differ from an earlier one only in accents, punctuation or a plural s."""
    first: dict[str, str] = {}
    originals = {n: first.setdefault(key, n) for n in names if len(key := _letters(n)) > 2}
    return {name: original for name, original in originals.items() if name != original}


def find_misspellings(uses: Mapping[str, int]) -> dict[str, str]:
    """Classes that are probably a slip for a commoner one, and that one."""
    ranked = sorted(uses, key=lambda name: (-uses[name], len(name), name))
    found = find_variants(ranked)
    common = {_letters(name): name for name in reversed(ranked[:_MOST_COMPARED])}
    for name in ranked[-_MOST_COMPARED:]:
        letters = _letters(name)
        if name in found or not 2 <= len(letters) <= 60:
            continue
        least = uses[name] * (2 if uses[name] <= 10 else 50)  # A slip is seldom made many times.
        rivals = [
            other
            for other, spelling in common.items()
            if uses[spelling] >= least
            and re.sub(r"\d", "", letters) != re.sub(r"\d", "", other)  # as type1 and type2 are
        ]
        cutoff = 0.65 if len(letters) <= 3 else 0.75  # one slip is a third of a short word
        if close := difflib.get_close_matches(letters, rivals, n=1, cutoff=cutoff):
            found[name] = common[close[0]]
    return dict(sorted(found.items()))


def doubt_classes(names: list[str]) -> list[str]:
    """A note on each class that may be meant as no label, or as several."""
    keys = set(map(class_key, names))
    notes = []
    for name in names:
        key = class_key(name)
        if _PLACEHOLDERS.fullmatch(key):
            notes.append(
                f"{name!r} is read as a class. If it means no label, leave it blank, "
                f"or give --blank{'=' if name.startswith('-') else ' '}{name!r}."
            )
        elif any(len(p) > 1 and keys.issuperset(p) for p in (_JOINERS.split(key), key.split())):
            notes.append(
                f"{name!r} is read as one class, though its parts are classes too. "
                "In a cell that is no list, --separator splits it."
            )
    return notes


def _letters(name: str) -> str:
    """What is left without accents, punctuation and a plural s."""
    plain = unicodedata.normalize("NFKD", name.casefold())
    letters = re.sub(r"[\s_\-.?!'\u0300-\u036f]", "", plain)
    return letters.removesuffix("s") if len(letters) > 3 else letters
