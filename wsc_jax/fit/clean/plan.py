"""What becomes of each row: its label, its split, or why it is left out."""

import collections
import dataclasses
import logging
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.look_alikes import NEIGHBOURS, numbered
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.audit.twins import originals
from wsc_jax.fit.grouping import Examples, among_twin_photos
from wsc_jax.fit.intake import SPLITS, TEST, TRAIN, LabeledFolder, format_classes
from wsc_jax.images.files import load_photo
from wsc_jax.images.sources import source_at, split_box
from wsc_jax.neighbours import nearest

logger = logging.getLogger(__name__)

_GROUPS_DEALT = 200_000  # over all the tries at a split


@dataclasses.dataclass(slots=True)
class Row:
    name: str
    label_before: tuple[str, ...] = ()
    split_before: str = ""
    label: tuple[str, ...] = ()
    split: str = ""
    is_checked: bool = False
    is_flagged: bool = False  # and nobody has checked it
    left_out: str = ""  # why
    notes: list[str] = dataclasses.field(default_factory=list)
    new_file: str = ""

    @property
    def change(self) -> str:
        if self.left_out:
            return "left out"
        if self.label != self.label_before:
            return "relabeled"
        return "none" if self.split == self.split_before else "moved"


def make_plan(
    findings: Findings,
    given: LabeledFolder,
    now: LabeledFolder,
    test_share: float | None,
    examples: Examples | None,
) -> list[Row]:
    """A row for each of the run's, and then the unreadable ones. `given` is before any review."""
    states = zip(
        _labels(given), given.split.tolist(), _labels(now), now.split.tolist(), strict=True
    )
    rows = [Row(name, *state) for name, state in zip(findings.files, states, strict=True)]
    for at, row in enumerate(rows):
        row.is_checked, row.left_out = bool(now.checked[at]), "excluded" * bool(now.excluded[at])
        row.is_flagged = bool(findings.flagged[at]) and not row.is_checked
        if row.label != row.label_before or row.is_checked:
            row.notes.append("checked in the review" if row.is_checked else "set in the review")
    ranked = (findings.best_first(group) for group in findings.twin_groups.values())
    rank = {at: place for members in ranked for place, at in enumerate(members)}
    twins = later = findings.duplicate_group
    if twins is not None and twins.max() >= 0:
        _leave_out_twins(rows, twins, rank)
        if examples:
            _leave_out_twins(rows, later := _twins_left(rows, examples, now), {})
    for row in (row for row in rows if row.is_flagged):
        row.notes.append("its label is flagged, and nobody has checked it")
    groups = _groups(rows, findings.groups, findings.named_groups, twins, later)
    if any(row.split == TEST and not row.left_out for row in rows):
        if test_share:
            logger.warning("There is a test split already. It is kept, and --test-share is unused.")
    elif test_share:
        _split(groups, test_share)
    for group in groups:
        last = max(group, key=lambda row: SPLITS.index(row.split))
        for row in (row for row in group if row.split != last.split):
            row.left_out = f"leaks into {last.split}: it is in one group with {last.name}"
    unreadable = findings.unreadable.items()
    return rows + [Row(name, left_out=f"unreadable: {why}") for name, why in unreadable]


def _labels(folder: LabeledFolder) -> list[tuple[str, ...]]:
    """People's answers alone: the most voted classes."""
    if not folder.class_names:
        return [()] * len(folder.files)
    names, (candidates, labeled) = np.array(folder.class_names, object), folder.answers.plurality()
    return [(*names[top],) if has else () for top, has in zip(candidates, labeled, strict=True)]


def _twins_left(rows: list[Row], examples: Examples, folder: LabeledFolder) -> np.ndarray:
    """The fit compared images with only one of each set of twins, and another may be kept."""
    left, twins = np.flatnonzero([not row.left_out for row in rows]), np.full(len(rows), -1)
    sources = [source_at(folder.root, rows[at].name) for at in left]
    if len(left) > 1:
        graph, outlines = nearest(examples.features[left], NEIGHBOURS), examples.outlines[left]

        def load(at: int, side: int) -> Any:
            return load_photo(sources[at], side, folder.decoding)

        found = numbered(originals(graph, outlines, load))
        twins[left] = among_twin_photos(found, [rows[at].name for at in left])
    return twins


def _leave_out_twins(rows: list[Row], twins: np.ndarray, rank: dict[int, int]) -> None:
    """A photo goes whole, if most of its boxes are copies. One box less would be a missing box."""
    photos = collections.defaultdict(list)
    for at, row in enumerate(rows):
        if not row.left_out:
            photos[split_box(row.name)[0]].append(at)

    def expendability(own: list[int]) -> tuple[int, ...]:
        checked = sum(rows[at].is_checked and bool(rows[at].label) for at in own)
        split = max(SPLITS.index(rows[at].split) for at in own)
        return -split, -checked, -len(own), sum(rank.get(at, 0) for at in own)

    kept: dict[int, Row] = {}
    for own in sorted((own for own in photos.values() if twins[own].max() >= 0), key=expendability):
        copies = [(rows[at], kept[twins[at]]) for at in own if twins[at] in kept]
        if 2 * len(copies) <= len(own):
            for at in sorted((at for at in own if twins[at] >= 0), key=lambda at: rank.get(at, 0)):
                if _is_drawn_again(rows[at], first := kept.setdefault(twins[at], rows[at])):
                    rows[at].left_out = f"drawn twice: {first.name}"
            continue
        for at in own:
            photo = split_box(copies[0][1].name)[0]
            rows[at].left_out = f"a twin: the copy that is kept is {photo}"
        for copy, twin in (pair for pair in copies if pair[0].label):
            if not twin.is_checked and (copy.is_checked or not twin.label):
                twin.label, twin.is_checked = copy.label, copy.is_checked
                twin.is_flagged = copy.is_flagged
                twin.notes.append(f"it takes the label of its twin {copy.name}")
            elif copy.label != twin.label:
                twin.is_flagged = not twin.is_checked
                twin.notes.append(
                    f"its twin {copy.name} had the label {format_classes(copy.label)}"
                )


def _is_drawn_again(row: Row, twin: Row) -> bool:
    (photo, box), (other_photo, other) = split_box(row.name), split_box(twin.name)
    is_beside = row is not twin and photo == other_photo and row.label == twin.label
    return bool(is_beside and box and other and box.overlap(other) > 0.5)


def _groups(rows: list[Row], *links: np.ndarray | None) -> list[list[Row]]:
    """The rows that are left, joined by their photo and by each of these numberings."""
    photos: dict[str, int] = {}
    by_photo = np.array([photos.setdefault(split_box(row.name)[0], len(photos)) for row in rows])
    groups = collections.defaultdict(list)
    for row, number in zip(rows, joined(by_photo, *links).tolist(), strict=True):
        if not row.left_out:
            groups[number].append(row)
    return list(groups.values())


def _split(groups: list[list[Row]], share: float) -> None:
    """Whole groups go to the test, so that each class comes as near to `share` as it can."""
    free = [group for group in groups if all(row.split == TRAIN for row in group)]
    counts = [collections.Counter(row.label for row in group if row.label) for group in free]
    totals = collections.Counter(row.label for group in free for row in group if row.label)
    tries = range(min(max(_GROUPS_DEALT // max(len(free), 1), 1), 50))
    _, chosen = min(_deal(counts, totals, share, seed) for seed in tries)
    if not chosen:
        raise UserError(
            f"No test split near {share:g} keeps each group whole and leaves every class something "
            f"to train on: there are {len(free):,} group(s). Give a larger --test-share, or none."
        )
    for row in (row for at in chosen for row in free[at]):
        row.split = TEST
        row.notes.append("drawn for the test")


def _deal(
    counts: Sequence[collections.Counter], totals: collections.Counter, share: float, seed: int
) -> tuple[float, list[int]]:
    """In a random order, takes each group that lowers the chi-squared distance from the aim."""
    taken, chosen = dict.fromkeys(totals, 0), []

    def miss(label: tuple[str, ...], more: int = 0) -> float:
        return (taken[label] + more - share * totals[label]) ** 2 / totals[label]

    for at in random.Random(seed).sample(range(len(counts)), len(counts)):
        sizes = counts[at].items()
        leaves_some = all(taken[label] + size < totals[label] for label, size in sizes)
        if leaves_some and sum(miss(label, size) - miss(label) for label, size in sizes) < 0:
            chosen.append(at)
            taken |= {label: taken[label] + size for label, size in sizes}
    return sum(map(miss, totals)), chosen
