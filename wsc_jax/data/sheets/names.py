"""When two spellings are one class, and when a class looks like a mistake."""

import collections
import difflib
import re
import unicodedata
from collections.abc import Mapping

_INVISIBLE = re.compile(r"[\u200b\u200e\u200f\u2060\ufeff]")
# 3.0 and 3E+00, but not codes such as 003 or 3E1.
_FLOAT = re.compile(r"[-+]?\d{1,15}(\.\d*(e[-+]?0?\d)?|e\+0\d)", re.IGNORECASE)
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_PLACEHOLDERS = re.compile(r"[-?.]+|-1|n/?a|nan|none|null|unknown|unsure|unlabell?ed|skip|tbd")
_JOINERS = re.compile(r"\s+(?:or|and)\s+|\s*[|,;/&+]\s*")
_MOST_COMPARED = 300  # names on each side of the search for misspellings, which is quadratic


def tidy(name: str) -> str:
    """`name` without stray spaces, and a whole number without its decimals."""
    name = _spaced(name)
    if name.isdecimal():
        return name.translate(_FULL_WIDTH_DIGITS)
    return str(int(float(name))) if _FLOAT.fullmatch(name) and float(name).is_integer() else name


def class_key(name: str) -> str:
    """Equal for two spellings of one class."""
    return _spaced(name).casefold()


def choose_spellings(uses: Mapping[str, int]) -> dict[str, str]:
    """The name of each spelling's class: as most uses have it, else in lower case if any is."""
    groups = collections.defaultdict(list)
    for spelling in uses:
        groups[class_key(spelling)].append(spelling)
    names: dict[str, str] = {}
    for key, group in groups.items():
        half = sum(uses[spelling] for spelling in group) / 2
        _, _, _, best = max((uses[name] > half, name == key, uses[name], name) for name in group)
        names |= dict.fromkeys(group, best)
    return names


def find_misspellings(uses: Mapping[str, int]) -> dict[str, str]:
    """Classes that are probably a slip for a commoner one, and that one."""
    ranked = sorted(uses, key=lambda name: (-uses[name], len(name), name))
    found = {}
    by_letters: dict[str, str] = {}
    for name in ranked:
        letters = _letters(name)
        if len(letters) > 2 and by_letters.setdefault(letters, name) != name:
            found[name] = by_letters[letters]
    common = {_letters(name): name for name in reversed(ranked[:_MOST_COMPARED])}
    for name in ranked[-_MOST_COMPARED:]:
        letters = _letters(name)
        if name in found or not 2 <= len(letters) <= 60:
            continue
        rivals = [
            other
            for other, spelling in common.items()
            if uses[spelling] >= 2 * uses[name] and _differ_in_letters(letters, other)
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
            notes.append(f"{name!r} is read as a class. If it means no label, leave it blank.")
        elif any(len(p) > 1 and keys.issuperset(p) for p in (_JOINERS.split(key), key.split())):
            notes.append(
                f"{name!r} is read as one class, though its parts are classes too. "
                "In a sheet, --separator splits it."
            )
    return notes


def _spaced(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())


def _letters(name: str) -> str:
    """What is left without accents, punctuation and a plural s."""
    plain = unicodedata.normalize("NFKD", name.casefold())
    letters = re.sub(r"[\s_\-.?!'\u0300-\u036f]", "", plain)
    return letters.removesuffix("s") if len(letters) > 3 else letters


def _differ_in_letters(first: str, second: str) -> bool:
    """False of a series such as type1 and type2."""
    return re.sub(r"\d", "", first) != re.sub(r"\d", "", second)
