"""Which images a cell could mean, by the ways that people and tools write paths."""

import functools
import posixpath
import re
import sys
import unicodedata
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wsc_jax.fit.intake.spelling import spaced
from wsc_jax.fit.intake.splits import find_split_folders, split_folder_of
from wsc_jax.images.files import IMAGE_SUFFIXES
from wsc_jax.store.tables import from_text

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0+)?")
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
    if _PLAIN_PATH.fullmatch(path):
        return path.lower()
    path = spaced(path).casefold().replace("\\", "/")
    return posixpath.normpath("/".join(map(str.strip, path.split("/"))))


class _Lookup:
    """Files by key. Most keys have one, and a list for each would double the memory."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._first: dict[str, str] = {}
        self._others: dict[str, list[str]] = {}
        for key, file in pairs:
            if self._first.setdefault(key, file) is not file:
                self._others.setdefault(key, []).append(file)

    def __getitem__(self, key: str) -> list[str]:
        return [self._first[key], *self._others.get(key, ())] if key in self._first else []


class FileIndex:
    """The images of a folder, by their paths from `root`."""

    def __init__(self, root: Path, files: Sequence[str]) -> None:
        self.root = root
        self.files = files
        self._exact = set(files)
        self._lookups: dict[tuple[bool, bool], _Lookup] = {}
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
                return [Match(file, sure=False) for file in self._by_upload[fold(upload[1])]]
        return []

    def _find_folded(self, path: str) -> list[Match]:
        # Most cells name no image, and the stems tell so without building every lookup.
        name = path.rpartition("/")[2]
        forms = [
            has_suffix
            for has_suffix, stem in ((True, name.rpartition(".")[0]), (False, name))
            if stem in self._stems
        ]

        def files_at(key: str, tails: bool = False) -> list[str]:
            if key.count("/") + tails > self._depth:
                return []
            return [file for form in forms for file in self._lookup(form, tails)[key]]

        for root in self._roots:
            if path.startswith(root):
                return [Match(file) for file in files_at(path[len(root) :])]
        if files := files_at(path):
            return [Match(file) for file in files]
        if files := files_at(path, tails=True):
            return [Match(file, sure=False) for file in files]
        for prefix, tail in _cuts(path):
            if files := files_at(tail):
                sure = prefix.rpartition("/")[2] in self.root_names
                return [Match(file, sure, sys.intern(prefix)) for file in files]
        # A spreadsheet makes 7 or 7.0 of 007.
        number = _WHOLE_NUMBER.fullmatch(path)
        return [Match(file) for file in self._by_number[number[1]]] if number else []

    def _lookup(self, has_suffix: bool, tails: bool) -> _Lookup:
        """Files by their folded paths, or by what follows each slash in those."""
        if (has_suffix, tails) not in self._lookups:
            paths = self._folded if has_suffix else (p.rpartition(".")[0] for p in self._folded)
            pairs: Iterable[tuple[str, str]] = zip(paths, self.files, strict=True)
            if tails:
                pairs = ((tail, file) for path, file in pairs for _, tail in _cuts(path))
            self._lookups[has_suffix, tails] = _Lookup(pairs)
        return self._lookups[has_suffix, tails]

    @functools.cached_property
    def _folded(self) -> list[str]:
        return list(map(fold, self.files))

    @functools.cached_property
    def _stems(self) -> set[str]:
        return set(map(_stem, self._folded))

    @functools.cached_property
    def _depth(self) -> int:
        return max(path.count("/") for path in self._folded)

    @functools.cached_property
    def _by_number(self) -> _Lookup:
        numbers = {stem: n[1] for stem in self._stems if (n := _WHOLE_NUMBER.fullmatch(stem))}
        pairs = zip(map(_stem, self._folded), self.files, strict=True) if numbers else ()
        return _Lookup((numbers[stem], file) for stem, file in pairs if stem in numbers)

    @functools.cached_property
    def _by_upload(self) -> _Lookup:
        """The server keeps only letters, digits, dots and dashes, and writes _ for a space."""
        names = zip((path.rpartition("/")[2] for path in self._folded), self.files, strict=True)
        return _Lookup(
            (key, file)
            for name, file in names
            for key in {name, re.sub(r"[^-\w.]", "", name.replace(" ", "_"))}
        )


def _stem(path: str) -> str:
    return path[path.rfind("/") + 1 : path.rfind(".")]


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
