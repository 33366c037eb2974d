"""From a format's coordinates to whole pixels of the upright image, and what is wrong with them."""

import collections
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape
from wsc_jax.images.decoding import Decoding, describe, orientation_of
from wsc_jax.images.sources import Box, UnreadableImage, box_name, source_at, split_box

SAME_BOX = 0.9  # intersection over union
_EMPTY, _OUTSIDE = "are empty, and are left out", "lie outside their image, and are left out"
_CUT = "reach beyond their image, and are cut at its edge"
_SCALED = "were drawn on the image at another size, and are scaled"
_MISFIT = "were drawn on an image of other proportions, and may be misplaced"


def place(document: Document, photos: Sequence[Photo], root: Path, decoding: Decoding) -> list[str]:
    """Gives each shape its row, and returns notes. An unreadable photo is itself the row."""
    faults = collections.defaultdict(list)
    for photo in (photo for photo in photos if photo.shapes):
        source = source_at(root, photo.file)
        try:
            height, width, _ = describe(source, decoding)
        except UnreadableImage:
            for shape in photo.shapes:
                shape.row = photo.file
            continue
        (across, down), turn, doubt = photo.size if all(photo.size) else (width, height), 1, ""
        fits, fits_turned = (
            math.isclose(across * b, down * a, rel_tol=0.02)
            for a, b in ((width, height), (height, width))
        )
        if fits_turned and not fits and (stored := orientation_of(source)) > 4:
            turn = stored  # The tool did not turn the photo, as its stated size shows.
        elif not fits and not photo.is_relative:
            across, down, doubt = width, height, _MISFIT
        elif (across, down) != (width, height) and not photo.is_relative:
            doubt = _SCALED
        for shape in photo.shapes:
            xs, ys = [x / across for x in shape.points[::2]], [y / down for y in shape.points[1::2]]
            if turn > 4:
                xs, ys = (
                    [1 - y if turn in (6, 7) else y for y in ys],
                    [1 - x if turn > 6 else x for x in xs],
                )
            box, fault = _box([x * width for x in xs], [y * height for y in ys], width, height)
            shape.row = box_name(photo.file, box) if box else ""
            for each in filter(None, (fault, doubt)):
                faults[each].append(shape.where)
    notes = [f"Boxes that {fault}: {len(at):,}, such as {at[0]}." for fault, at in faults.items()]
    if document.others:
        notes.append(f"Points, crowds and other shapes that are not read: {document.others:,}.")
    return [
        *notes,
        "Each box is a row. Only its class is checked: missing boxes are not looked for.",
    ]


def _box(xs: list[float], ys: list[float], width: int, height: int) -> tuple[Box | None, str]:
    if not xs or max(xs) - min(xs) < 0.5 or max(ys) - min(ys) < 0.5:
        return None, _EMPTY
    # A half rounds up, whatever digits its format has lost.
    edges = [math.floor(edge + 0.51) for edge in (min(xs), min(ys), max(xs), max(ys))]
    left, top = max(edges[0], 0), max(edges[1], 0)
    right, bottom = (
        min(max(edges[2], edges[0] + 1), width),
        min(max(edges[3], edges[1] + 1), height),
    )
    if right <= left or bottom <= top:
        return None, _OUTSIDE
    beyond = max(-edges[0], -edges[1], edges[2] - width, edges[3] - height)
    return Box(left, top, right - left, bottom - top), _CUT * (beyond > 1)


def drawn_twice(photo: Photo) -> Iterator[tuple[Shape, Shape]]:
    """Each shape that nearly covers an earlier one by the same person, after that one."""
    boxes = [(box, shape) for shape in photo.shapes if (box := split_box(shape.row)[1])]
    boxes.sort(key=lambda pair: pair[0])
    for at, (box, shape) in enumerate(boxes):
        for other, earlier in map(boxes.__getitem__, reversed(range(at))):
            if box.left - other.left > (1 / SAME_BOX - 1) * box.width:
                break
            if box.overlap(other) >= SAME_BOX and shape.annotator == earlier.annotator:
                yield earlier, shape
                break
