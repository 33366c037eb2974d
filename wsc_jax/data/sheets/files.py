"""Which image a cell of the file column means."""

import collections
import posixpath
import re
import unicodedata
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wsc_jax.data.images import IMAGE_SUFFIXES
from wsc_jax.data.sheets.writing import from_text
from wsc_jax.errors import UserError

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
_ABSOLUTE = re.compile(r"/|[a-z]:/|\w+:/")


class Match(NamedTuple):
    file: str
    sure: bool = True  # the cell gives the path from the image folder, or from that folder's name
    within: str = ""  # otherwise, the folder that the cell puts the image folder's content in


def has_image_suffix(cell: str) -> bool:
    return posixpath.splitext(cell.strip("\"'"))[1].lower() in IMAGE_SUFFIXES


class FileIndex:
    """Finds images by the ways people write their paths."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.files = files
        self._exact = set(files)
        self._roots = {_fold(str(path)) + "/" for path in (root.absolute(), root.resolve())}
        self._root_names = {posixpath.basename(path[:-1]) for path in self._roots}
        self._by_path = collections.defaultdict(list)
        self._by_tail = collections.defaultdict(list)
        self._by_number = collections.defaultdict(list)
        for file in files:
            path = _fold(file)
            stem = posixpath.splitext(path)[0]
            for spelling in (path, stem):
                self._by_path[spelling].append(file)
                for _, tail in _tails(spelling):
                    self._by_tail[tail].append(file)
            if number := _WHOLE_NUMBER.fullmatch(posixpath.basename(stem)):
                self._by_number[number[1]].append(file)

    def may_name_image(self, cell: str) -> bool:
        return has_image_suffix(cell) or bool(self.find(cell))

    def find(self, cell: str) -> list[Match]:
        """The images that `cell` fits best: none, one, or a few of many if it is ambiguous."""
        for spelling in (from_text(cell), cell):
            if spelling in self._exact:
                return [Match(spelling)]
        text = from_text(cell)
        if re.match(r"(file|https?)://", text):
            text = urllib.parse.unquote(text.partition("?")[0])
        for spelling in dict.fromkeys((text, text.strip("\"'"))):
            if spelling and (matches := self._find_folded(_fold(spelling))):
                # Files that differ in letter case alone are told apart by it.
                name = unicodedata.normalize("NFC", re.split(r"[\\/]", spelling)[-1])
                cased = [m for m in matches if name in unicodedata.normalize("NFC", m.file)]
                twins = len({_fold(match.file) for match in matches}) == 1
                return cased if twins and cased else matches
        return []

    def _find_folded(self, path: str) -> list[Match]:
        for root in self._roots:
            if path.startswith(root):
                return [Match(file) for file in self._by_path.get(path[len(root) :], ())]
        if path in self._by_path:
            return [Match(file) for file in self._by_path[path]]
        if path in self._by_tail:
            return [Match(file, sure=False) for file in self._by_tail[path][:3]]
        for folder, tail in _tails(path):
            if tail in self._by_path:
                sure = folder in self._root_names
                return [Match(file, sure, "" if sure else folder) for file in self._by_path[tail]]
        # A spreadsheet makes 7 or 7.0 of 007.
        number = _WHOLE_NUMBER.fullmatch(path)
        return [Match(file) for file in self._by_number.get(number[1], ())[:3]] if number else []


def match_files(cells: Mapping[str, int], index: FileIndex) -> dict[str, str]:
    """The image for each cell that has one. `cells` maps a cell to its first row."""
    matches = {}
    for cell, row in cells.items():
        found = index.find(cell)
        if len(found) > 1:
            raise UserError(
                f"row {row}: {cell!r} could be {found[0].file!r} or {found[1].file!r}. Write its "
                "whole path from the image folder, or name a column that does with --file-column."
            )
        if found:
            matches[cell] = found[0]
    for cell in _namesakes(matches, cells):
        del matches[cell]
    return {cell: match.file for cell, match in matches.items()}


def _namesakes(matches: Mapping[str, Match], rows: Mapping[str, int]) -> set[str]:
    """Cells that only share a name with an image, as test/1.png does with train/1.png."""
    by_file = collections.defaultdict(list)
    for cell, match in matches.items():
        by_file[match.file].append(cell)
    namesakes = set()
    for file, cells in by_file.items():
        if len(cells) == 1:
            continue
        unsure = [cell for cell in cells if not matches[cell].sure]
        places = {matches[cell].within: cell for cell in unsure if matches[cell].within}
        if len(places) > 1 and len(unsure) == len(cells):
            first, second, *_ = places.values()
            raise UserError(
                f"rows {rows[first]} and {rows[second]}: {first!r} and {second!r} both fit the "
                f"image {file!r}. Write the paths from the image folder, or give its parent."
            )
        sure = [cell for cell in cells if matches[cell].sure]
        if sure:
            # Beside a bare name, a full path is the same image as another annotator wrote it.
            full = any(_ABSOLUTE.match(_fold(cell)) for cell in sure)
            namesakes |= {cell for cell in unsure if full or not _ABSOLUTE.match(_fold(cell))}
    elsewhere = {matches[cell].within for cell in namesakes} - {""}
    return namesakes | {cell for cell, match in matches.items() if match.within in elsewhere}


def _fold(path: str) -> str:
    path = unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
    return posixpath.normpath("/".join(part.strip() for part in path.split("/")))


def _tails(path: str) -> list[tuple[str, str]]:
    """Each folder of `path` with all that follows it, from the outermost folder in."""
    parts = path.split("/")
    return [(parts[at - 1], "/".join(parts[at:])) for at in range(1, len(parts))]
