"""From measured values, such as 16-bit counts or kelvin, to the 8 bits that an encoder sees."""

from collections.abc import Iterable

import numpy as np

Range = tuple[float, float]  # the values that are shown as black and as white

# Cameras and scanners save 8 or 12 bits in a 16-bit file, and seldom say so.
_WHITES = (1, 255, 4095, 65535)
_NO_DATA = 1e30  # Beyond it lie only the markers of missing pixels.


def range_of(values: np.ndarray) -> Range | None:
    """Of one image, without its darkest and brightest thousandth, where dead and hot pixels are."""
    step = max(int(np.sqrt(values.size / 1e6)), 1)
    values = values[::step, ::step].astype(float).ravel()
    values = values[np.abs(values) < _NO_DATA]
    if not len(values):
        return None
    dropped = min(max(len(values) // 1000, 3), len(values) // 8)
    low, high = np.partition(values, ends := [dropped, len(values) - 1 - dropped])[ends]
    return float(low), float(high)


def common_scale(ranges: Iterable[Range | None], least_share: float = 0.5) -> Range | None:
    """One scale for images with these ranges, in which blank frames and strays have no say.

    It is a standard range if they fill `least_share` of one, so that a deep copy of a photo equals
    the photo. Otherwise it is rounded outwards, so that a few more images seldom change it.
    """
    known = np.array([each for each in ranges if each]).reshape(-1, 2)
    if not len(known):
        return None
    spans = known[:, 1] - known[:, 0]
    lows, highs = known[spans >= 0.1 * np.median(spans[spans > 0] if spans.any() else 0)].T
    low, high = np.quantile(lows, 0.1, method="nearest"), np.quantile(highs, 0.9, method="nearest")
    low, high = lows[lows >= 2 * low - high].min(), highs[highs <= 2 * high - low].max()
    white = next((white for white in _WHITES if high <= white), np.inf)
    if low >= 0 and white < np.inf and not 0 < high - low < least_share * white:
        return 0.0, float(white)
    step = 2 ** np.floor(np.log2((high - low or 1) / 8))
    return float(np.floor(low / step) * step), float((np.floor(high / step) + 1) * step)


def bit_depth_scale(values: np.ndarray) -> Range:
    """The least standard range that holds one image's brightest value."""
    whites, brightest = _WHITES[values.dtype.kind != "f" :], np.nan_to_num(values).max()
    return 0, next((white for white in whites if brightest <= white), whites[-1])


def to_eight_bits(values: np.ndarray, scale: Range) -> np.ndarray:
    """A pixel that is not a number is black."""
    black, white = scale
    values = values.astype(np.result_type(values, np.float32)).clip(black, white)
    return np.rint(np.nan_to_num((values - black) * (255 / (white - black)))).astype(np.uint8)
