"""Which image each row is about, when other folders have images of the same names."""

import collections
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.paths import FileIndex, Match, fold
from wsc_jax.fit.intake.splits import TEST, TRAIN, are_other_splits, split_named
from wsc_jax.images.files import UnreadableImage, load_image

_ABSOLUTE = re.compile(r"/|[a-z]:/|\w+:/")
_IMAGES_COMPARED = 5
_SAME_PICTURE = 4  # the mean difference, of 255, that resizing and saving again can make


class Mention(NamedTuple):
    cell: str
    split: str  # that its row states, or ''


def match_files(
    mentions: Mapping[Mention, int], sheet: Path, index: FileIndex, match_names: bool
) -> tuple[dict[Mention, str], list[str]]:
    """The image for each mention that has one, and notes. `mentions` gives their first rows."""
    home = _home(sheet, index)
    named_split = split_named(sheet.stem)
    root_split = split_named(index.root.name)
    matches = {}
    for mention, row in mentions.items():
        cell, split = mention
        if root_split and split != root_split and Mention(cell, root_split) in mentions:
            continue
        found = _find_from(home, cell, index) if home else index.find(cell)
        if split == TRAIN and not match_names:
            found = [match for match in found if not _is_test_namesake(match, root_split, index)]
        if len(found) > 1 and (split := split or named_split):
            found = [match for match in found if index.split_of(match.file) == split] or found
        if len(found) > 1:
            raise UserError(
                f"row {row}: {cell!r} could be {found[0].file!r} or {found[1].file!r}. Write its "
                "whole path from the image folder, or name a column that does with --file-column."
            )
        if found:
            matches[mention] = found[0]

    foreign = [] if match_names else _in_other_folders(matches, sheet, index)
    notes = []
    if foreign:
        first = foreign[0]
        cause = (
            f"{first.cell!r} has the name of {matches[first].file!r}, but is about another folder "
            f"than {index.root.name!r}. If they are the same images, give --match-names."
        )
        if len(foreign) == len(matches):
            raise UserError(f"row {mentions[first]}: {cause}")
        notes.append(f"Rows left out: {len(foreign):,}. In row {mentions[first]}, {cause}")
    for mention in foreign:
        del matches[mention]
    for mention in _namesakes(matches, mentions):
        del matches[mention]
    return {mention: match.file for mention, match in matches.items()}, notes


def _is_test_namesake(match: Match, root_split: str, index: FileIndex) -> bool:
    """Whether a row that says train only shares its name with this image."""
    return root_split == TEST or (not match.sure and index.split_of(match.file) == TEST)


def _home(sheet: Path, index: FileIndex) -> str:
    """The subfolder of images that the sheet lies in, or ''."""
    for folder, root in ((sheet.absolute(), index.root), (sheet.resolve(), index.root.resolve())):
        if folder.is_relative_to(root):
            home = folder.parent.relative_to(root).as_posix()
            return home if home in index.folders else ""
    return ""


def _find_from(home: str, cell: str, index: FileIndex) -> list[Match]:
    """A sheet among the images, as Hugging Face's is, gives paths from its own folder."""
    beside = [match for match in index.find(f"{home}/{cell}") if not match.prefix]
    if beside := [match for match in beside if match.file.startswith(f"{home}/")]:
        return beside
    found = index.find(cell)
    inside = [match for match in found if match.file.startswith(f"{home}/")]
    if inside or not index.split_of(f"{home}/"):
        return inside or found
    return [match for match in found if match.sure and "/" in fold(cell)]


def _in_other_folders(
    matches: Mapping[Mention, Match], sheet: Path, index: FileIndex
) -> list[Mention]:
    """Those that place their image somewhere that is known not to be the image folder."""
    by_prefix = collections.defaultdict(list)
    for mention, match in matches.items():
        if match.prefix or (match.sure and "/" not in match.file) or match.file == mention.cell:
            by_prefix[match.prefix].append(mention)
    # Where rows tell photos/ from other/, and the folder is photos/, other/ is not it.
    parents = {
        posixpath.dirname(prefix)
        for prefix in by_prefix
        if posixpath.basename(prefix) in index.root_names
    }
    foreign = []
    for prefix, group in by_prefix.items():
        parent, name = posixpath.split(prefix)
        is_sibling = bool(prefix) and parent in parents and name not in index.root_names
        files = [matches[mention].file for mention in group[:_IMAGES_COMPARED]]
        if (
            is_sibling
            or _is_other_split(prefix, index.root)
            or any(_differ(place, index.root, files) for place in _places(prefix, sheet, index))
        ):
            foreign += group
    return foreign


def _is_other_split(prefix: str, root: Path) -> bool:
    """True of train/images for the root test/images."""
    for written, real in zip(reversed(prefix.split("/")), reversed(root.parts), strict=False):
        if written != fold(real):
            return are_other_splits(written, real.casefold())
    return False


def _places(prefix: str, sheet: Path, index: FileIndex) -> list[Path]:
    """The folders on this computer that `prefix` could mean, unless one is the image folder."""
    beside = sheet.absolute().parent
    if prefix:
        places = [_descend(base, prefix) for base in (beside, *index.root.parents[:2])]
    else:
        twins = are_other_splits(sheet.stem, index.root.name)  # train.csv, given with test/
        places = [index.root.parent / sheet.stem if twins else None]
        places.append(beside if beside.resolve() not in index.root.resolve().parents else None)
    found = [place for place in places if place and place.resolve() != index.root.resolve()]
    return found if len(found) == sum(map(bool, places)) else []


def _descend(folder: Path, prefix: str) -> Path | None:
    """The folder at `prefix` from this one, whatever the letter case."""
    try:
        for name in prefix.split("/"):
            if not name or (folder / name).is_dir():
                folder /= name or "/"
            else:
                folder = next(path for path in folder.iterdir() if fold(path.name) == name)
    except (StopIteration, OSError, ValueError):
        return None
    return folder


def _differ(place: Path, root: Path, files: list[str]) -> bool:
    """Whether `place` has other pictures under these names. A resized copy is the same picture."""
    differences = []
    for file in files:
        try:
            there, here = (load_image(folder / file, 8, whole=True) for folder in (place, root))
        except UnreadableImage:
            continue
        differences.append(np.abs(there.astype(int) - here).mean(axis=(0, 1)).max())
    return 2 * sum(difference > _SAME_PICTURE for difference in differences) > len(differences)


def _namesakes(matches: Mapping[Mention, Match], rows: Mapping[Mention, int]) -> set[Mention]:
    """Those that only share a name with an image, as old/1.png does beside new/1.png."""

    def within(mention: Mention) -> str:
        return "" if matches[mention].sure else posixpath.basename(matches[mention].prefix)

    doubtful = {match.file for match in matches.values() if not match.sure}
    uses = collections.Counter(match.file for match in matches.values() if match.file in doubtful)
    by_file = collections.defaultdict(list)
    for mention, match in matches.items():
        if uses.get(match.file, 0) > 1:
            by_file[match.file].append(mention)
    namesakes = set()
    for file, group in by_file.items():
        sure = [mention for mention in group if matches[mention].sure]
        places = {within(mention): mention for mention in group if within(mention)}
        if len(places) > 1 and not sure:
            first, second, *_ = places.values()
            raise UserError(
                f"rows {rows[first]} and {rows[second]}: {first.cell!r} and {second.cell!r} both "
                f"fit {file!r}. Write the paths from the image folder, or give its parent."
            )
        if sure:
            # Beside a bare name, a full path is the same image as another annotator wrote it.
            full = any(_ABSOLUTE.match(fold(mention.cell)) for mention in sure)
            namesakes |= {
                mention
                for mention in group
                if mention not in sure and (full or not _ABSOLUTE.match(fold(mention.cell)))
            }
    elsewhere = set(map(within, namesakes)) - {""}
    return namesakes | {
        mention for mention in matches if elsewhere and within(mention) in elsewhere
    }
