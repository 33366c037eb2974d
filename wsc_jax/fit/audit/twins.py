"""Copies of one picture: resaved, rescaled, turned, mirrored, made grey or slightly cropped.

A quick search proposes pairs, and their pixels decide. It goes by outlines as well as by features,
since a small image that went through JPEG can be further from its original, in features, than
dozens of other images are.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from wsc_jax.neighbours import Neighbours, nearest, unit_rows
from wsc_jax.progress import progress_bar

OUTLINE_SIDE, SKETCH_SIDE, COMPARED_SIDE, LOADED_SIDE = 10, 32, 128, 1024
MOST_LOOKALIKES = 50
MAX_FEATURE_RATIO = 0.4  # of the distance to the last neighbour, for a pair to be proposed
MAX_PROPOSED = 3000  # pairs by their features, or one for ten images, as each takes milliseconds
MOST_MISSES = 2  # after which an image's other lookalikes are passed over
MAX_CROP = 0.2  # of a side, at each margin
MOST_LIGHT = 6  # levels of 255, by which a crop's first rough fit may be brighter or darker
MIN_DETAIL = 0.3  # the share of a picture that is not plain, for it to count when turned or cropped

# How programs weigh red, green and blue to make grey. JPEG and Pillow use the first.
_GREYS = np.array([[0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722], [1 / 3] * 3], np.float32)
_WAVES = np.arange(OUTLINE_SIDE)
_COSINES = np.cos(np.pi * np.outer(_WAVES, _WAVES + 0.5) / OUTLINE_SIDE)

# A row's image in RGB, shrunk if need be to the given longest side.
Loader = Callable[[int, int], Image.Image]


def originals(
    graph: Neighbours, outlines: np.ndarray, load: Loader, inspected: int = 0
) -> np.ndarray:
    """For each row of the features' `graph`, the row that stands for it and its twins.

    The first `inspected` rows are not compared with each other.
    """
    count = len(graph.index)
    original = np.arange(count)
    if count < 2:
        return original
    # More alike images than this are a class with a fixed look, and not copies.
    lookalikes = nearest(outlines, int(np.clip(count // 20, 10, MOST_LOOKALIKES)))
    usual = 1 - lookalikes.similarity[:, -1].clip(0, 1)
    # Where images are much alike, as digits or scans are, a twin must stand out by more.
    by_outline = _closer_than(usual * usual.clip(0.03, 0.25), lookalikes)
    by_features = _closer_than(MAX_FEATURE_RATIO * (1 - graph.similarity[:, -1]), graph)
    by_outline, by_features = (
        [pair for pair in each if pair[1] >= inspected] for each in (by_outline, by_features)
    )
    pairs = dict.fromkeys(by_outline + by_features[: max(MAX_PROPOSED, count // 10)])

    def first(row: int) -> int:
        while original[row] != row:
            row = original[row]
        return row

    misses = np.zeros(count, int)
    photo = functools.lru_cache(32)(lambda row: load(row, LOADED_SIDE))
    with progress_bar(len(pairs), "Comparing similar images", unit="pairs") as bar:
        for pair in pairs:
            # The rows that stand for the two groups, so that small steps make no long chain.
            a, b = sorted(map(first, pair))
            if a != b and min(misses[row] for row in pair) < MOST_MISSES:
                if is_same_picture(photo(a), photo(b)):
                    original[b] = a
                else:
                    misses[list(pair)] += 1
            bar.update()
    return np.array([first(row) for row in range(count)])


def outlines_of(load: Loader, count: int) -> np.ndarray:
    """The strength of each image's coarse waves, which no turn or mirror changes.

    Shorter waves count for more, or any two bright things on dark ground would be alike.
    """
    found = np.empty((count, OUTLINE_SIDE**2), np.float32)

    def outline(row: int) -> None:
        grey = _scaled(load(row, 2 * SKETCH_SIDE).convert("F"), OUTLINE_SIDE)
        waves = np.abs(_COSINES @ (grey - grey.mean()) @ _COSINES.T)
        waves *= np.hypot(_WAVES, _WAVES[:, None])
        found[row] = np.round(np.triu(waves + waves.T) + np.tril(abs(waves - waves.T)), 2).ravel()

    with (
        ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool,
        progress_bar(count, "Looking for copies", unit="images") as bar,
    ):
        for start in range(0, count, 256):
            bar.update(len(list(pool.map(outline, range(start, min(start + 256, count))))))
    return unit_rows(found)


def _closer_than(reach: np.ndarray, graph: Neighbours) -> list[tuple[int, int]]:
    """The neighbours that are within each other's reach, closest first and each pair once."""
    distance = 1 - graph.similarity
    rows, ranks = np.nonzero(distance < np.minimum(reach[:, None], reach[graph.index]))
    pairs = np.sort(np.stack([rows, graph.index[rows, ranks]], axis=1), axis=1)
    order = np.argsort(distance[rows, ranks], kind="stable")
    return list(dict.fromkeys((a, b) for a, b in pairs[order].tolist()))


def is_same_picture(first: Image.Image, second: Image.Image) -> bool:
    """Whether two images differ by no more than copying explains, once one is laid on the other."""
    sketch, other = _sketch(first), _sketch(second)
    target = _edges(sketch)
    if target @ _edges(other) > 0.8 and _match(first, second):
        return not _have_their_own_grain(first, second)
    turn = max(Image.Transpose, key=lambda turn: target @ _edges(other.transpose(turn)))
    if _share_detail(sketch, other.transpose(turn)) and _match(first, second.transpose(turn)):
        return True
    mirror = Image.Transpose.FLIP_LEFT_RIGHT
    for view, small in ((second, other), (second.transpose(mirror), other.transpose(mirror))):
        if _is_crop(first, view, sketch, small) or _is_crop(view, first, small, sketch):
            return True
    return False


def _match(whole: Image.Image, part: Image.Image, margins: np.ndarray | None = None) -> bool:
    """Whether the light is the same, and no spot differs much. The bounds are in levels of 255."""
    side = _compared_side(whole, part)
    a, b = sorted((_scaled(whole, side, margins), _scaled(part, side)), key=_colourfulness)
    if _colourfulness(a) <= 3:
        b = min(np.moveaxis(b @ _GREYS.T, 2, 0), key=lambda grey: np.abs(grey - a[..., 1]).sum())
        b = b[..., None]
    difference, both = a - b, (a + b) / 2
    light = difference @ _GREYS[0]
    if abs(light.mean()) > 0.8 + 32 / side:
        return False
    error, contrast = np.abs(light), _contrast(both @ _GREYS[0])
    # Compression errs everywhere, and most at edges. A subject or a flaw differs in one place.
    return bool(
        np.abs(_scaled(Image.fromarray(light), 4)).max() < 1.5 + 64 / side
        and error.mean() < 1 + 0.2 * contrast.mean()
        and (error < 7 + 0.22 * contrast + 4 * np.median(error)).all()
        and (np.abs(difference).max(axis=2) < 40 + 0.6 * _contrast(both).max(axis=2)).all()
    )


def _compared_side(*images: Image.Image) -> int:
    """At half the smaller one's size, little is left of how each was scaled and compressed."""
    return int(np.clip(min(min(image.size) for image in images) // 2, 8, COMPARED_SIDE))


def _colourfulness(pixels: np.ndarray) -> float:
    return float(np.abs(pixels - pixels[..., 1:2]).max())


def _contrast(pixels: np.ndarray) -> np.ndarray:
    """The range of the values within two pixels of each."""
    low = high = np.pad(pixels, [(2, 2), (2, 2), (0, 0)][: pixels.ndim], "edge")
    for _ in range(2):
        shifts = [slice(at, at + len(pixels)) for at in range(5)]
        low = np.minimum.reduce([low[shift] for shift in shifts]).swapaxes(0, 1)
        high = np.maximum.reduce([high[shift] for shift in shifts]).swapaxes(0, 1)
    return high - low


def _have_their_own_grain(first: Image.Image, second: Image.Image) -> bool:
    """Whether they are two exposures of one scene, each with noise that the other lacks.

    That shows where the scene is smooth: both are as grainy, and they differ by more than either
    varies. Copying only takes grain away.
    """
    if first.size != second.size or min(first.size) < 64:
        return False
    a, b = (np.asarray(image.convert("F")) for image in (first, second))
    rows, columns = a.shape[0] // 8, a.shape[1] // 8
    in_a, in_b, between = (
        x[: 8 * rows, : 8 * columns].reshape(rows, 8, columns, 8).var(axis=(1, 3))
        for x in (a, b, a - b)
    )
    smooth = in_a + in_b <= np.quantile(in_a + in_b, 1 / 3)
    as_grainy = abs(np.median((in_a - in_b)[smooth])) < 0.2 * np.median(between[smooth])
    return bool(as_grainy and np.mean(between > 1.1 * np.maximum(in_a, in_b).clip(0.5)) > 0.03)


def _share_detail(
    sketch: Image.Image, other: Image.Image, margins: np.ndarray | None = None
) -> bool:
    """A drawing on plain ground that is turned or shifted is another picture, as a 6 is no 9."""
    a, b = _scaled(sketch, SKETCH_SIDE, margins), _scaled(other, SKETCH_SIDE)
    shared, apart = (np.hypot(*np.gradient(x)) for x in ((a + b) / 2, a - b))
    return bool(np.mean(shared > 0.3 + 2 * apart) > MIN_DETAIL)


def _is_crop(
    whole: Image.Image, part: Image.Image, of_whole: Image.Image, of_part: Image.Image
) -> bool:
    """Finds the margins on the two sketches first, which dismisses most pairs at little cost."""
    margins = np.full(4, MAX_CROP / 3)
    for side, least_cosine in ((8, 0.8), (16, 0.95)):
        margins = _aligned(of_whole, of_part, margins, side)
        if _edges(of_whole, margins) @ _edges(of_part) < least_cosine:
            return False
    if abs(_scaled(of_whole, 8, margins).mean() - _scaled(of_part, 8).mean()) > MOST_LIGHT:
        return False
    grey, part_grey = whole.convert("F"), part.convert("F")
    for side in (SKETCH_SIDE, _compared_side(whole, part)):
        margins = _aligned(grey, part_grey, margins, side)
    return _share_detail(grey, part_grey, margins) and _match(whole, part, margins)


def _aligned(whole: Image.Image, part: Image.Image, margins: np.ndarray, side: int) -> np.ndarray:
    """Better margins, by the Gauss-Newton steps of Lucas and Kanade."""
    target, across = _scaled(part, side), (np.arange(side) + 0.5) / side
    down = across[:, None]
    for _ in range(3):
        view = _scaled(whole, side, margins)
        dy, dx = np.gradient(view) * (side / (1 - margins[:2] - margins[2:]))[::-1, None, None]
        slopes = np.stack([dx * (1 - across), dy * (1 - down), -dx * across, -dy * down], axis=2)
        step = np.linalg.lstsq(slopes.reshape(-1, 4), (target - view).ravel(), rcond=1e-3)[0]
        margins = (margins + step).clip(0, 1.1 * MAX_CROP)
    return margins


def _sketch(image: Image.Image) -> Image.Image:
    return Image.fromarray(_scaled(image.convert("F"), SKETCH_SIDE))


def _edges(sketch: Image.Image, margins: np.ndarray | None = None) -> np.ndarray:
    """The differences between adjacent patches, as a unit vector; zeros for a plain image."""
    patches = _scaled(sketch, OUTLINE_SIDE, margins)
    steps = np.concatenate([patches[1:] - patches[:-1], patches[:, 1:] - patches[:, :-1]], None)
    return steps / max(float(np.linalg.norm(steps)), 1.0)


def _scaled(image: Image.Image, side: int, margins: np.ndarray | None = None) -> np.ndarray:
    """The image as a square, less its left, top, right and bottom `margins`, which are shares."""
    left, top, right, bottom = (0, 0, 0, 0) if margins is None else margins.tolist()
    width, height = image.size
    box = (left * width, top * height, (1 - right) * width, (1 - bottom) * height)
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box), np.float32)
