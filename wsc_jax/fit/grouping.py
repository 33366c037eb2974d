"""Which images show one subject: in a folder, and between new images and those of a run."""

import dataclasses
import hashlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import joined, widened
from wsc_jax.estimator.look_alikes import merged, names_a_class, numbered, search
from wsc_jax.fit.audit.checks import Inspection
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.model import of_another_run
from wsc_jax.images.sources import split_box
from wsc_jax.store.folder import RunFolder, array_bytes
from wsc_jax.store.written import publish

_LAST_WORD, _AFTER_FIRST_WORD = re.compile(r"[\W_]+[^\W_]*\W*$"), re.compile(r"(?<=.)[\W_].*")
_ACROSS = " across folders"
_IN_NAMES = ("the subfolders", "the stems of the file names", "the first words of the file names")

# For each kind of hint, `uint64[N]`: a digest of what it says about an image; 0 for nothing.
Hints = Mapping[str, np.ndarray]


class Grouping(NamedTuple):
    groups: np.ndarray  # int[N]: shared by images that are held out together; -1 for one alone
    note: str  # what was found, and from what


def group_images(
    features: np.ndarray,
    answers: Answers,
    inspection: Inspection | None,
    given: np.ndarray | None,
    files: Sequence[str],
    hints: Hints,
    *,
    searches: bool = True,
    searched: int = 0,
    last_width: int = 0,
) -> Grouping:
    """Twins, the boxes of one photo and the `given` groups, with the look-alikes if it `searches`.

    The first `searched` images are a run's, whose groups are among the given ones. The first
    `last_width` features are the last layer's, if there are others.
    """
    photos = [split_box(file)[0] for file in files]
    twins = inspection and inspection.duplicate_group
    is_new = np.arange(len(files)) >= searched
    boxes = 2 * np.unique(_keys(photos), return_inverse=True)[1] + is_new
    known = widened(joined(given, boxes), twins, len(files))
    sources = {
        "the groups that were given": joined(given, boxes).max() < joined(boxes).max(),
        "twins": joined(twins, count=len(files)).max() + 1 < len(files),
        "the boxes of each photo": len(np.unique(boxes)) < len(files),
    }
    groups = numbered(known)
    if searches:
        folders, staged = _numbers(_keys([posixpath.dirname(photo) for photo in photos])) + 1, {}
        for name, keys in hints.items():
            # Names often start afresh in each folder, and any values in a new set of images.
            places, numbers = 2 * folders * (name in _IN_NAMES) + is_new, _numbers(keys)
            staged[name] = np.where(keys > 0, numbers * (places.max() + 1) + places, -1)
            staged[name + _ACROSS] = numbers
        graph = inspection and inspection.neighbours
        # Textures show in the inner layers, but only the last knows a turned or cropped copy.
        views = [features, *[features[:, :last_width]] * (0 < last_width < features.shape[1])]
        found = [search(each, answers, known, staged, graph, searched) for each in views]
        groups = numbered(widened(known, joined(*(each.groups for each in found)), len(files)))
        used = [name for each in found for name in each.hints]
        sources["the features"] = joined(groups).max() < known.max()
        sources |= dict.fromkeys((name.removesuffix(_ACROSS) for name in used), True)
    return Grouping(groups, _note(groups, [name for name in sources if sources[name]], searches))


def among_twin_photos(twins: np.ndarray, files: Sequence[str]) -> np.ndarray:
    """Equal crops are common, so boxes are twins only where most of their photos' boxes are."""
    photos = _numbers(_keys([split_box(file)[0] for file in files]))
    return numbered(joined(np.where(twins < 0, -1, twins * len(files) + merged(photos, twins))))


def hints_in_names(files: Sequence[str]) -> dict[str, np.ndarray]:
    paths = [posixpath.split(split_box(file)[0]) for file in files]
    names = [posixpath.splitext(name)[0] for _, name in paths]
    stems = [_LAST_WORD.sub("", name) for name in names]
    originals = set(stems)  # such as IMG_7, beside IMG_7_flipped
    texts = (
        [posixpath.basename(folder) for folder, _ in paths],
        [name if name in originals else stem for name, stem in zip(names, stems, strict=True)],
        [_AFTER_FIRST_WORD.sub("", name) for name in names],
    )
    return dict(zip(_IN_NAMES, map(_keys, texts), strict=True))


def hints_in(folder: LabeledFolder) -> dict[str, np.ndarray]:
    columns = {
        name: np.append(_keys(folder.hint_keys[name]), np.uint64(0))[numbers]
        for name, numbers in folder.hints.items()
    }
    return columns | hints_in_names(folder.files)


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """What a run keeps of its images, to know their look-alikes when the images are gone."""

    levels: np.ndarray  # uint8[N, F]: the features, each column from its `least` in `steps`
    least: np.ndarray
    steps: np.ndarray
    outlines: np.ndarray  # by which twins are proposed
    hint_names: np.ndarray  # str[H]
    hint_keys: np.ndarray  # uint64[H, N]
    layers: str

    @classmethod
    def of(
        cls, features: np.ndarray, layers: str, outlines: np.ndarray, hints: Hints
    ) -> "Examples":
        least = features.min(axis=0)
        steps = np.maximum(features.max(axis=0) - least, 1e-12) / 255
        parts = np.array_split(features, 1 + features.size // 2**22)
        levels = np.concatenate([np.rint((x - least) / steps).astype(np.uint8) for x in parts])
        names, keys = np.array([*hints]), np.stack([*hints.values()])
        return cls(levels, least, steps, outlines, names, keys, layers)

    def save(self, run: RunFolder, stamp: int) -> None:
        publish(run, "examples.npz", array_bytes({**vars(self), "stamp": stamp}))

    @classmethod
    def read(cls, run: RunFolder, stamp: int) -> "Examples":
        arrays = run.read_arrays("examples.npz")
        if arrays.pop("stamp", None) != stamp:
            raise of_another_run(run, "examples.npz")
        return cls(layers=str(arrays.pop("layers")), **arrays)

    @property
    def features(self) -> np.ndarray:
        return self.levels * self.steps + self.least

    def hints_with(self, new: Hints, answers: Answers) -> dict[str, np.ndarray]:
        """Of these images, followed by the new ones. Only those `answers` tell their classes."""
        new = {name: x * ~names_a_class(_numbers(x), answers) for name, x in new.items()}
        own = dict(zip(self.hint_names.tolist(), self.hint_keys, strict=True))
        nothing = np.zeros(len(self.levels), np.uint64)
        return {name: np.append(own.get(name, nothing), keys) for name, keys in new.items()}


def _keys(texts: Sequence[str]) -> np.ndarray:
    digests = (
        hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() if text else bytes(8)
        for text in texts
    )
    return np.frombuffer(b"".join(digests), "<u8")


def _numbers(keys: np.ndarray) -> np.ndarray:
    return np.where(keys > 0, np.unique(keys, return_inverse=True)[1], -1)


def _note(groups: np.ndarray, sources: list[str], searches: bool) -> str:
    off = "Look-alikes were not looked for."
    if not (count := groups.max(initial=-1) + 1):
        return "No look-alikes were found." if searches else off
    listed = " and ".join(filter(None, [", ".join(sources[:-1]), sources[-1]]))
    return (
        f"{(groups >= 0).sum():,} images are in {count:,} group{'s' * int(count > 1)} of up to "
        f"{np.bincount(groups[groups >= 0]).max():,}, from {listed}. Each group is held out whole."
        + f" {off}"
        * (not searches)
    )
