"""The share of wrong labels, from a few that a person checks.

Rows are drawn with known chances, the scores are calibrated on the answers, and what the scores
still miss among the drawn rows is added back (Zrnic and Candès, "Active Statistical Inference",
ICML 2024). The review page repeats this arithmetic, so a change here is a change there.
"""

import contextlib
import dataclasses
import json
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from wsc_jax.answers import Answers, Review

Z = 1.96
LEAST_SCORE = 1e-5
SCORES_RUN_LOW = 1.5  # in log-odds, on people's mistakes
LEAST_WEIGHT = 0.1  # so that errors which the model cannot see are drawn too
PRIOR, PRIOR_SPREAD = (1.0, 0.0), (0.5, 2.0)  # of the calibration's slope and shift
LEAST_SLOPE = 0.05  # The order of the scores stays.
NEWTON_STEPS = 20
MOST_GAPS = 0.2  # as a share of the rows that count as drawn
SALT = 7919  # Without it, seed 0 would draw the very rows that a user's seed 0 mislabelled.


class Draw(NamedTuple):
    """Rows in a random order, of which the first so many are a sample, however many that is.

    This is priority sampling: a row's key is a uniform number over its weight.
    """

    rows: np.ndarray  # int[M], by rising key
    weights: np.ndarray  # [M]
    keys: np.ndarray  # [M]

    def chances(self, count: int) -> np.ndarray:
        """Each of the first `count` rows' chance to be among them."""
        bar = self.keys[count] if count < len(self.rows) else np.inf
        return np.minimum(self.weights[:count] * bar, 1.0)


class CheckedRate(NamedTuple):
    """How many labels were wrong before anyone checked them, and how many still are."""

    rate: float  # before the checks
    interval: tuple[float, float]  # at 95%
    labels: int  # of which the rate is a share
    answered: int  # drawn rows
    skipped: int  # drawn rows with no answer, which may be right or wrong for all the interval says
    found: int  # wrong labels among all that were checked, drawn or not
    slope: float
    shift: float
    unchecked: int  # labels that are still in use, and that nobody has checked
    remaining: tuple[float, float, float]  # how many of those are wrong: estimate, least and most

    @classmethod
    def from_json(cls, text: str) -> "CheckedRate":
        """Raises a ValueError or a TypeError if `text` is not these fields by name."""
        given = cls(**json.loads(text))
        (low, high), (left, least, most) = given.interval, given.remaining
        counts = (given.labels, given.answered, given.skipped, given.found, given.unchecked)
        is_ordered = 0 <= low <= given.rate <= high <= 1 and 0 <= least <= left <= most
        if not (is_ordered and np.isfinite([given.slope, given.shift, most, *counts]).all()):
            raise ValueError("These are not the figures of a spot check.")
        return given._replace(interval=(low, high), remaining=(left, least, most))

    def calibrated(self, scores: np.ndarray) -> np.ndarray:
        return expit(self.slope * _log_odds(scores) + self.shift)

    def among(self, unchecked: int) -> "CheckedRate":
        """After labels have come or gone unseen by the check. Each may be right or wrong."""
        (left, least, most), added = self.remaining, unchecked - self.unchecked
        least, most = max(least + min(added, 0), 0), min(most + max(added, 0), unchecked)
        left += added * (left / self.unchecked if self.unchecked else self.rate)
        return self._replace(unchecked=unchecked, remaining=(left, least, most))


@dataclasses.dataclass(eq=False)
class SpotCheck:
    """One person's checks of one fit's labels, as far as they have gone."""

    scores: np.ndarray  # [N], before any check
    labeled: np.ndarray  # bool[N]
    is_open: np.ndarray  # bool[N]: labeled, and not known when the rows were drawn
    wrong: np.ndarray  # [N]: 1, 0, or NaN where it is not known
    is_recorded: np.ndarray  # bool[N]: answered, or passed over
    order: Draw | None = None
    handed_out: int = 0  # of the order's rows

    def next_rows(self, count: int, seed: int) -> np.ndarray:
        """The first rows of the order that are not recorded. `seed` matters the first time."""
        if self.order is None:
            self.is_open = self.is_open & np.isnan(self.wrong)
            self.order = draw(self.scores, self.is_open, seed)
        places = np.flatnonzero(~self.is_recorded[self.order.rows])[:count]
        end = places[-1] + 1 if len(places) == count else len(self.order.rows)
        self.handed_out = max(self.handed_out, int(end))
        return self.order.rows[places]

    def result(self) -> CheckedRate | None:
        if self.order is None:
            return None
        # A few gaps count as skipped. Answers beyond many gaps wait until those are filled.
        places = 1 + np.flatnonzero(self.is_recorded[self.order.rows[: self.handed_out]])
        gaps = places - 1 - np.arange(len(places))
        reached = int(places[gaps <= MOST_GAPS * places].max(initial=0))
        chance = np.zeros(len(self.scores))
        chance[self.order.rows[:reached]] = self.order.chances(reached)
        return checked_rate(self.scores, self.labeled, self.is_open, chance, self.wrong)


def draw(scores: np.ndarray, is_open: np.ndarray, seed: int) -> Draw:
    """Orders the rows that `is_open` marks. Those whose label is most uncertain come sooner."""
    rows = np.flatnonzero(is_open)
    doubt = expit(_log_odds(scores[rows]) + SCORES_RUN_LOW)
    weights = np.sqrt(doubt * (1 - doubt)) + LEAST_WEIGHT
    keys = (1 - np.random.default_rng([SALT, seed]).random(len(rows))) / weights
    order = np.argsort(keys, kind="stable")
    return Draw(rows[order], weights[order], keys[order])


def reviewed_rate(
    review: Review, answers: Answers, trusted: np.ndarray, scores: np.ndarray
) -> CheckedRate | None:
    """What the spot checks of a review say about `answers`, the labels as they are after it.

    These are the page's own figures, if its sheet carries them. Otherwise they are worked out from
    the latest draw and from `scores`, the chance that each label of `review.before` is wrong.
    """
    with contextlib.suppress(ValueError, TypeError):
        return CheckedRate.from_json(review.figures).among(int((answers.labeled & ~trusted).sum()))
    before, now = review.before, answers.labeled
    holds = (before.plurality().candidates & answers.plurality().candidates).any(axis=1)
    wrong = np.where(review.reviewed & now & trusted, ~holds, np.nan)
    labeled = before.labeled & (review.reviewed | now)
    was_known = now & trusted & (review.earlier | ~review.reviewed)
    return checked_rate(scores, labeled, labeled & ~was_known, review.chance, wrong, ~now)


def checked_rate(
    scores: np.ndarray,
    labeled: np.ndarray,
    is_open: np.ndarray,
    chance: np.ndarray,
    wrong: np.ndarray,
    removed: np.ndarray | bool = False,
) -> CheckedRate | None:
    """None until a drawn row has an answer.

    Args:
      labeled: `bool[N]`, the rows that the rate is about.
      is_open: `bool[N]`, those of them that could be drawn. The rest are known, and are right
        unless `wrong` says otherwise.
      chance: `[N]`, for the drawn rows that the person has reached; 0 for the others.
      wrong: `[N]`, 1 or 0 where a label was checked, and NaN elsewhere. An open row that was
        checked without being drawn only bounds the result, since it may have been picked for
        being wrong.
      removed: `bool[N]`, the rows that were excluded or cleared. Their errors are not left.
    """
    drawn, is_known = is_open & (chance > 0), labeled & ~np.isnan(wrong)
    if not (answered := drawn & is_known).any():
        return None
    slope, shift = _calibration(_log_odds(scores[answered]), wrong[answered])
    expected = expit(slope * _log_odds(scores) + shift)
    guess, seen, others = expected[drawn], wrong[drawn], is_open & ~drawn
    # How many of the rows that were not drawn each drawn one stands for.
    stands_for = 1 / chance[drawn] - 1
    stands_for *= others.sum() / max(stands_for.sum(), 1e-12)
    settled = np.nansum(wrong[labeled & ~is_open]) + expected[others].sum()

    def total(if_skipped: np.ndarray | float) -> float:
        outcome = np.where(np.isnan(seen), if_skipped, seen)
        return float(settled + outcome.sum() + stands_for @ (outcome - guess))

    leverage = stands_for * (stands_for + 1)

    def reach(if_skipped: float, movable: np.ndarray, mass: float) -> float:
        """As in Wilson's interval, each end has the variance that would hold if it were true.

        Getting there flips an even share of the labels of one kind, of which `mass` are expected.
        """
        # The misses that were seen are too few to give the variance alone.
        misses = np.nan_to_num(seen, nan=if_skipped) - guess
        variance = leverage @ (guess * (1 - guess) + misses**2) / 2
        linear = Z**2 * (leverage @ (movable * (2 * movable - 1))) / mass
        square = 1 + Z**2 * (leverage @ movable**2) / mass**2
        return float(linear + np.sqrt(linear**2 + 4 * square * Z**2 * variance)) / (2 * square)

    errors, count = float(expected[is_open].sum()), int(labeled.sum())
    low = total(0.0) - reach(0.0, guess, max(errors, 1e-9)) if np.nansum(seen) else 0.0
    high = total(1.0) + reach(1.0, 1 - guess, max(is_open.sum() - errors, 1e-9))
    found = int(wrong[is_known].sum())
    most = found + (is_open & ~is_known).sum()
    totals = np.clip([total(guess), low, high], found, most)
    gone = is_open & ~is_known & removed
    # A label may have been removed for being wrong, so the low end allows for more than expected.
    likely, size = expected[gone & ~drawn].sum(), (gone & ~drawn).sum()
    taken = [expected[gone].sum(), min(likely + size**0.5, size), likely + (gone & drawn).sum()]
    unchecked = int((is_open & ~is_known & ~gone).sum())
    left, least, most = np.clip(totals - found - taken, 0, unchecked).tolist()
    rate, low, high = (totals / count).tolist()
    counts = (count, int(answered.sum()), int((drawn & ~is_known).sum()), found)
    remaining = (left, min(least, left), max(most, left))
    return CheckedRate(rate, (low, high), *counts, slope, shift, unchecked, remaining)


def _log_odds(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(np.asarray(scores, np.float64), LEAST_SCORE, 1 - LEAST_SCORE))


def _calibration(log_odds: np.ndarray, wrong: np.ndarray) -> tuple[float, float]:
    """A logistic regression of `wrong` on `log_odds`, drawn towards leaving them as they are."""
    x, stiffness = np.column_stack([log_odds, np.ones(len(wrong))]), np.power(PRIOR_SPREAD, -2)
    line = np.array(PRIOR)
    for _ in range(NEWTON_STEPS):
        p = expit(x @ line)
        curvature = (x.T * (p * (1 - p))) @ x + np.diag(stiffness)
        step = np.linalg.solve(curvature, x.T @ (wrong - p) - stiffness * (line - PRIOR))
        # A full step from far away overshoots, and never comes back.
        line += step / max(np.abs(x @ step).max() / 2, 1)
    return max(float(line[0]), LEAST_SLOPE), float(line[1])
