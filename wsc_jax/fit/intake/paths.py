"""Which images a cell could mean, by the ways that people and tools write paths."""

import collections
import functools
import posixpath
import re
import sys
import unicodedata
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wsc_jax.fit.intake.spelling import spaced
from wsc_jax.fit.intake.splits import find_split_folders, split_folder_of
from wsc_jax.fit.intake.spreadsheets import Originals
from wsc_jax.images.listing import IMAGE_SUFFIXES
from wsc_jax.store.tables import from_text

_ESCAPE = re.compile("_x([0-9a-f]{4})_", re.IGNORECASE)  # which a workbook reads as a character
_URL = re.compile(r"(file|https?)://")
# Label Studio serves a local file by a query, and gives an upload eight random digits.
_LOCAL_FILE = re.compile(r"/data/local-files/?\?d=(.+)")
_UPLOAD = re.compile(r"upload/(?:\d+/)?[0-9a-f]{8}(?:[0-9a-f]{24})?-([^/&]+)$")
_PLAIN_PATH = re.compile(r"(?:[\w-]++/)*+[\w-][\w.-]*+", re.ASCII)  # most are, and need no tidying
_SUFFIXES = tuple(IMAGE_SUFFIXES)


class Match(NamedTuple):
    file: str
    sure: bool = True  # the cell gives the path from the image folder, or from that folder's name
    prefix: str = ""  # the folder that the cell puts the image folder's content in, if any


def has_image_suffix(cell: str) -> bool:
    text = cell.strip("\"'").lower()
    return text.endswith(_SUFFIXES) or ("?" in text and text.partition("?")[0].endswith(_SUFFIXES))


def fold(path: str) -> str:
    """Equal for two spellings of one path."""
    if _PLAIN_PATH.fullmatch(path) and "_x" not in path:
        return path.lower()
    path = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), path)
    path = spaced(path).casefold().replace("\\", "/")
    return posixpath.normpath("/".join(map(str.strip, path.split("/"))))


class FileIndex:
    """The images of a folder, by their paths from `root`."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.root = root
        self.files = files
        self._exact = set(files)
        self._roots = {fold(str(path)) + "/" for path in (root.absolute(), root.resolve())}
        self.root_names = {posixpath.basename(path[:-1]) for path in self._roots}

    @functools.cached_property
    def folders(self) -> set[str]:
        """The subfolders that hold images, at any depth."""
        innermost = {file.rpartition("/")[0] for file in self.files} - {""}
        return innermost | {folder for path in innermost for folder, _ in _cuts(path)}

    @functools.cached_property
    def split_folders(self) -> dict[str, str]:
        return find_split_folders(self.folders)

    def split_of(self, file: str) -> str:
        """The split that the file's folder stands for, or ''."""
        return self.split_folders.get(split_folder_of(file, self.split_folders), "")

    def may_name_image(self, cell: str) -> bool:
        return has_image_suffix(cell) or bool(self.find(cell))

    def find(self, cell: str) -> list[Match]:
        """The images that `cell` fits best: none, one, or several if it is ambiguous."""
        text = from_text(cell)
        for spelling in (text, cell):
            if spelling in self._exact:
                return [Match(spelling)]
        for spelling in _spellings(text):
            if spelling and (matches := self._find_folded(fold(spelling))):
                return _by_case(spelling, matches) if len(matches) > 1 else matches
            if upload := _UPLOAD.search(spelling):
                files = self._by_upload.get(fold(upload[1]), ())
                return [Match(file, sure=False) for file in files]
        # A spreadsheet makes 7 of 007, and a date of 3-9.
        return [match for stem in self._originals.of(text) for match in self._find_folded(stem)]

    def _find_folded(self, path: str) -> list[Match]:
        def whole(key: str) -> list[str]:
            return [f for f in self._by_tail.get(key, ()) if f.count("/") == key.count("/")]

        # Most cells name no image, and the stems tell so without building the lookup.
        name = path.rpartition("/")[2]
        if name not in self._stems and name.rpartition(".")[0] not in self._stems:
            return []
        for root in self._roots:
            if path.startswith(root):
                return list(map(Match, whole(path[len(root) :])))
        if files := self._by_tail.get(path):
            return list(map(Match, whole(path))) or [Match(file, sure=False) for file in files]
        for prefix, tail in _cuts(path):
            if files := whole(tail):
                sure = prefix.rpartition("/")[2] in self.root_names
                return [Match(file, sure, sys.intern(prefix)) for file in files]
        return []

    @functools.cached_property
    def _stems(self) -> set[str]:
        return {fold(file).rpartition("/")[2].rpartition(".")[0] for file in self.files}

    @functools.cached_property
    def _originals(self) -> Originals:
        return Originals(self._stems)

    @functools.cached_property
    def _by_tail(self) -> dict[str, list[str]]:
        """Files by their folded paths and what follows each slash, with and without the suffix."""
        found = collections.defaultdict(list)
        for file in self.files:
            for _, tail in _cuts(f"/{fold(file)}"):
                found[tail].append(file)
                found[tail.rpartition(".")[0]].append(file)
        return found

    @functools.cached_property
    def _by_upload(self) -> dict[str, list[str]]:
        """The server keeps only letters, digits, dots and dashes, and writes _ for a space."""
        found = collections.defaultdict(list)
        for file in self.files:
            name = fold(file).rpartition("/")[2]
            for key in {name, re.sub(r"[^-\w.]", "", name.replace(" ", "_"))}:
                found[key].append(file)
        return found


def _spellings(text: str) -> Iterator[str]:
    for spelling in dict.fromkeys((text, text.strip("\"'"))):
        if local := _LOCAL_FILE.search(spelling):
            yield urllib.parse.unquote(local[1])
            yield urllib.parse.unquote_plus(local[1])
        elif _URL.match(spelling) or _UPLOAD.search(spelling):
            yield urllib.parse.unquote(spelling.partition("?")[0])
        else:
            yield spelling


def _by_case(spelling: str, matches: list[Match]) -> list[Match]:
    """Files that differ in letter case alone are told apart by it."""
    if any(fold(match.file) != fold(matches[0].file) for match in matches[1:]):
        return matches
    path = unicodedata.normalize("NFC", spelling).replace("\\", "/")
    for depth in range(path.count("/") + 1, 0, -1):
        end = "/".join(path.split("/")[-depth:])
        if cased := [match for match in matches if end in unicodedata.normalize("NFC", match.file)]:
            return cased
    return matches


def _cuts(path: str) -> Iterator[tuple[str, str]]:
    """`path` cut in two at each slash, from the first."""
    at = path.find("/")
    while at >= 0:
        yield path[:at], path[at + 1 :]
        at = path.find("/", at + 1)
