"""The one test by which a model replaces another: paired, on held-out labels, and by group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wsc_jax.estimator.calibration import calibrate

REACH = 5  # steps from the usual penalty, each of a factor 4


class Comparison(NamedTuple):
    is_clear: bool  # whether the challenger wins
    sharpness: float  # the factor that calibrates the challenger's logits
    log_likelihood: tuple[float, float]  # a row's mean: the holder's, and the challenger's


def is_clear_gain(gains: np.ndarray, groups: np.ndarray | None = None, errors: int = 1) -> bool:
    """Whether the rows' gains in log-likelihood sum to 1 more than so many standard `errors`.

    The labels of a group rise and fall together, so it is one piece of evidence. `groups` is
    `int[N]`, with -1 for a row in none.
    """
    if groups is not None:
        named = np.where(groups < 0, -1 - np.arange(len(groups)), groups)
        gains = np.bincount(np.unique(named, return_inverse=True)[1], gains)
    return bool(len(gains) and gains.sum() > 1 + errors * gains.std() * np.sqrt(len(gains)))


def climb(fit: Callable[[int], float], start: int = 0, least: int = -REACH) -> int:
    """The first peak of a log-likelihood that is reached from `start`."""
    for step in (1, -1):
        best = start
        while least <= best + step <= REACH and fit(best + step) > fit(best) + 1:
            best += step
        if best != start:
            return best
    return start


def compare(
    challenger: np.ndarray,
    holder: np.ndarray,
    likelihood: np.ndarray,
    groups: np.ndarray | None = None,
) -> Comparison:
    """Of two models' logits `[N, C]` for rows that neither has seen, each at its best sharpness.

    `likelihood[i, c]` is the chance of row `i`'s answers if its class is `c`.
    """
    rows = np.arange(len(holder))
    old, new = (calibrate([logits], likelihood, rows) for logits in (holder, challenger))
    means = (float(old.fit.mean()), float(new.fit.mean()))
    return Comparison(is_clear_gain(new.fit - old.fit, groups), float(new.weights[0]), means)
