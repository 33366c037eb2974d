"""Which images are for training, validation and testing."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

TRAIN, VAL, TEST = SPLITS = ("train", "val", "test")  # from the most trained on to the least
_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), TRAIN),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), TEST),
}
_MORE_TO_TRAIN_ON = {"unlabeled", "unlabelled", "unsup", "unassigned", "extra"}
_FILLERS = {"set", "data", "split", "image", "images", "img", "imgs", "public", "private"}
_FILLERS |= {"label", "labels", "annotations", "instances", "list", "metadata", "gt", "of"}


def _parse(name: str) -> tuple[str, tuple[str, ...]]:
    """The split that a name mentions, if just one, and its other words: seg_test is test, seg."""
    spread = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).casefold()
    spread = re.sub(r"h[eo]ld[-_ ]?out", "test", spread)
    found = re.findall(r"[^\W\d_]+", re.sub(r"(?<=\w)set\b", "", spread))
    splits = {_WORDS[word] for word in found if word in _WORDS}
    if splits == {TRAIN, VAL}:
        splits = {TRAIN}
    rest = tuple(word for word in found if word not in _WORDS and word not in _FILLERS)
    return (splits.pop() if len(splits) == 1 else ""), rest


def split_named(name: str) -> str:
    """The split that a name such as Training or test_2 stands for. A test_tube is none."""
    split, rest = _parse(name)
    return "" if rest else split


def is_unassigned(name: str) -> bool:
    return name.casefold() in _MORE_TO_TRAIN_ON


def split_in_cell(cell: str) -> str:
    """The split that a cell of a split column stands for, where any mention is enough."""
    return TRAIN if is_unassigned(cell) else _parse(cell)[0]


def are_other_splits(first: str, second: str) -> bool:
    (one, rest), (other, other_rest) = _parse(first), _parse(second)
    return bool(one and other) and one != other and rest == other_rest


def split_among(name: str, others: Iterable[str]) -> str:
    """The split of a sheet such as test.csv, or pets_test.csv beside train.csv or pets.csv."""
    split, rest = _parse(name)
    is_paired = any(
        other != split and (bool(other) or other_rest == rest)
        for other, other_rest in map(_parse, others)
    )
    return split if is_paired or not rest else ""


def find_split_folders(folders: Iterable[str]) -> dict[str, str]:
    """Those of the folders, which include their parents, that are splits and not classes."""
    children = collections.defaultdict(list)
    for folder in folders:
        children[folder[: folder.rfind("/") + 1]].append(folder.rpartition("/")[2])
    found: dict[str, str] = {}
    # Where cat/ holds train/ and test/, a lone dog/test/ is a split as well.
    depths = {0} | {at.count("/") for at in children if _side_by_side(children[at])}
    for parent in sorted(children):
        if split_folder_of(parent, found):
            continue
        names = [name for name in children[parent] if not is_unassigned(name)]
        splits = _side_by_side(names)
        if splits or (parent.count("/") in depths and names and all(map(split_named, names))):
            splits |= {name: split_named(name) for name in names if split_named(name)}
            splits |= {name: TRAIN for name in children[parent] if name not in names}
            found |= {parent + name: split for name, split in splits.items()}
    return found


def _side_by_side(names: Collection[str]) -> dict[str, str]:
    """Names such as seg_train and seg_test, unless they are two classes among many."""
    groups: dict[tuple[str, ...], dict[str, str]] = collections.defaultdict(dict)
    for name in names:
        split, rest = _parse(name)
        if split:
            groups[rest][name] = split
    for group in groups.values():
        if {TRAIN} < set(group.values()) and 2 * len(group) >= len(names):
            return group
    return {}


def split_folder_of(path: str, split_folders: Mapping[str, str]) -> str:
    """The one of `split_folders` that `path` is in, or ''."""
    end = path.find("/") if split_folders else -1
    while end >= 0:
        if path[:end] in split_folders:
            return path[:end]
        end = path.find("/", end + 1)
    return ""
