"""The one test by which a model replaces another: paired, on held-out labels, and by group."""

from typing import NamedTuple

import numpy as np
from scipy import special

from wsc_jax.estimator.calibration import weigh
from wsc_jax.estimator.groups import joined

STANDARD_ERRORS = 1.0


class Comparison(NamedTuple):
    is_clear: bool  # whether the challenger wins
    sharpness: float  # the factor that calibrates the challenger's logits
    log_likelihood: tuple[float, float]  # a row's mean: the holder's, and the challenger's


def is_clear_gain(gains: np.ndarray, groups: np.ndarray | None = None) -> bool:
    """Whether the rows' gains in log-likelihood sum to more than chance would give.

    The labels of a group rise and fall together, so it is one piece of evidence. `groups` is
    `int[N]`, with -1 for a row in none.
    """
    sums = np.bincount(joined(groups, count=len(gains)), gains)
    return bool(sums.sum() > 1 + STANDARD_ERRORS * sums.std() * np.sqrt(len(sums)))


def compare(
    challenger: np.ndarray,
    holder: np.ndarray,
    likelihood: np.ndarray,
    groups: np.ndarray | None = None,
) -> Comparison:
    """Of two models' logits `[N, C]` for rows that neither has seen, each at its best sharpness.

    `likelihood[i, c]` is the chance of row `i`'s answers if its class is `c`.
    """
    rows, even, fits = np.arange(len(holder)), np.zeros(holder.shape[1]), []
    for logits in (holder, challenger):
        best = weigh([logits.astype(np.float32)], even, likelihood, rows, [1.0])
        sharpness = max(float(best.weights[0]), 0.01)
        fits.append(np.log((special.softmax(logits * sharpness, axis=1) * likelihood).sum(axis=1)))
    means = (float(fits[0].mean()), float(fits[1].mean()))
    return Comparison(is_clear_gain(fits[1] - fits[0], groups), sharpness, means)
