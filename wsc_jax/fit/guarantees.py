"""What held-out predictions can promise: an accuracy's interval, and a confidence to act on.

Throughout, a group is at most one piece of evidence, however many images it has.
"""

import logging
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import betaincinv

from wsc_jax.errors import UserError
from wsc_jax.estimator.spot_check import checked_rate

if TYPE_CHECKING:
    from wsc_jax.fit.intake import LabeledFolder

logger = logging.getLogger(__name__)

RISK = 0.05  # that an interval misses the truth, or that a threshold breaks its promise
# For a threshold. A subject may have been split in two groups, which then vouch for each other.
GROUP_WORTH = 0.5
THRESHOLDS = 200  # that are tried at most


class Trials(NamedTuple):
    """Predictions by a model that never saw their groups, of labels that nobody picked."""

    confidence: np.ndarray  # [N]
    is_right: np.ndarray  # bool[N]
    groups: np.ndarray  # int[N]; -1 for an image alone


NO_TRIALS = Trials(np.zeros(0), np.zeros(0, bool), np.zeros(0, int))


class Threshold(NamedTuple):
    accept_above: float | None  # a confidence; None if nothing may be accepted
    explanation: str


def effective_count(groups: np.ndarray, worth: float = 1) -> float:
    """How many independent images these are worth (Kish): with groups of one size, their number,
    times the `worth` of one."""
    sizes = np.bincount(groups[groups >= 0]).astype(float)
    return len(groups) ** 2 / max(float(sizes @ sizes / worth + (groups < 0).sum()), 1.0)


def upper_bound(share: np.ndarray | float, count: np.ndarray | float, risk: float) -> np.ndarray:
    """Clopper and Pearson's, on a chance of which this `share` of `count` trials was seen."""
    misses = np.multiply(count, 1 - share)
    bound = betaincinv(np.multiply(count, share) + 1, np.maximum(misses, 1e-9), 1 - risk)
    return np.where(misses > 1e-9, bound, 1.0)


def interval(share: float, groups: np.ndarray) -> tuple[float, float]:
    """At 95%, around the `share` of these images that were right."""
    count = effective_count(groups)
    low, high = (float(upper_bound(seen, count, RISK / 2)) for seen in (1 - share, share))
    return 1 - low, high


def true_accuracy(
    probabilities: np.ndarray, folder: "LabeledFolder", rows: np.ndarray, groups: np.ndarray
) -> tuple[float, float, float] | None:
    """The accuracy against the true classes, and its interval. None without a spot check.

    `probabilities` and `groups` are of these `rows`. The spot check's draw is a random sample of
    the predictions too, so the share of those that are wrong follows as that of the labels does.
    """
    if (review := folder.review) is None or not len(rows):
        return None
    before, now = (each.take(rows).plurality() for each in (review.before, folder.answers))
    at = np.arange(len(rows)), probabilities.argmax(axis=1)
    # The guess may not know the checked labels. However poor it is, the sample corrects it.
    error_rate = max((1 - before.candidates[at].mean()) / 2, 0.01)
    odds = error_rate / (1 - error_rate) / max(probabilities.shape[1] - 1, 1)
    belief = (probabilities + 1e-9) * np.where(before.candidates, 1, odds)
    is_known = folder.checked[rows]
    was_known = is_known & (review.earlier | ~review.reviewed | ~review.before.labeled)[rows]
    wrong = np.where(is_known, ~now.candidates[at], np.nan)
    guess = 1 - belief[at] / belief.sum(axis=1)
    checked = checked_rate(guess, now.labeled, ~was_known, review.chance[rows], wrong)
    if checked is None:
        return None
    # These images' own accuracy is uncertain, and they are themselves only a sample.
    share, (least, most) = 1 - checked.rate, checked.interval
    low, high = interval(share, groups)
    below, above = math.hypot(most - checked.rate, share - low), high - share
    above = math.hypot(checked.rate - least, above)
    return share, max(share - below, 0.0), min(share + above, 1.0)


def announced(trials: Trials, max_error: float) -> float | None:
    """`threshold_for`'s confidence, once its explanation has been logged."""
    above, explanation = threshold_for(trials, max_error)
    logger.log(logging.WARNING if above is None else logging.INFO, explanation)
    return above


def threshold_for(trials: Trials, max_error: float) -> Threshold:
    """The lowest confidence above which at most `max_error` of new images' answers are wrong.

    Thresholds are tested in a falling order, until one fails (Angelopoulos et al., "Learn then
    Test", 2021). So the promise is broken with a chance of at most `RISK`.
    """
    if not 0 < max_error < 1:
        raise UserError(f"--max-error is a share between 0 and 1, such as 0.02, not {max_error}.")
    fewest = math.ceil(math.log(RISK) / math.log1p(-max_error))
    nothing = f"Nothing is accepted at an error of {100 * max_error:g}%."
    if not len(trials.groups):
        return Threshold(
            None,
            f"{nothing} This run has no held-out answers on randomly chosen labels, of which it "
            f"would take at least {fewest:,}. Fit with such labels, in a new --workdir.",
        )
    order = np.argsort(-trials.confidence, kind="stable")
    confidence, is_right, groups = (column[order] for column in trials)
    # A threshold accepts all the images that are equally confident, or none of them.
    ends = np.flatnonzero(np.diff(confidence, append=-1.0) < 0) + 1
    ends = ends[np.unique(np.linspace(len(ends) - 1, 0, THRESHOLDS).astype(int))]
    counts = np.array([effective_count(groups[:end], GROUP_WORTH) for end in ends])
    seen, claimed = (np.cumsum(x)[ends - 1] / ends for x in (~is_right, 1 - confidence))
    # The first test is the one most likely to pass, by the confidences alone. A few surprises
    # are allowed for, or one wrong label among the surest images would end the search.
    first = int(upper_bound(np.minimum(claimed + max_error / 4, 1), counts, RISK).argmin())
    first = min(first, _first(upper_bound(max_error / 2, counts, RISK) <= max_error))
    passed = _first(upper_bound(seen, counts, RISK)[first:] > max_error)
    if passed:
        end = ends[first + passed - 1]
        return Threshold(
            float(np.nextafter(np.float32(confidence[end - 1]), np.float32(0))),
            f"Answers above a confidence of {confidence[end - 1]:.2%} are accepted, as "
            f"{end / len(order):.0%} of the held-out images would be. For new images like those, "
            f"it is {1 - RISK:.0%} certain that at most {100 * max_error:g}% of them are wrong.",
        )
    evidence = (
        f"The surest {ends[first]:,} of {len(order):,} held-out answers are worth "
        f"{counts[first]:,.0f} independent ones, and {seen[first]:.1%} differ from their label."
    )
    if seen[first] >= max_error:
        return Threshold(
            None,
            f"{nothing} {evidence} At that rate no number of labels is enough. Wrong labels count "
            f"as errors, so review the flagged ones; then it takes at least {fewest:,} sure ones.",
        )
    factors = 1.05 ** np.arange(1, 400)
    enough = _first(upper_bound(seen[first], counts[first] * factors, RISK) <= max_error)
    needed = math.ceil(len(order) * factors[min(enough, len(factors) - 1)])
    return Threshold(None, f"{nothing} {evidence} It would take about {needed:,} such labels.")


def _first(marks: np.ndarray) -> int:
    """The first marked position, or the length if there is none."""
    return int(np.append(marks, True).argmax())
