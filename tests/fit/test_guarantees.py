import dataclasses
import re
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import UserError
from wsc_jax.fit.guarantees import NO_TRIALS, Trials, interval, threshold_for, true_accuracy


def trials(rng, subjects, frames=1, overconfidence=0.0):
    """The frames of a subject are all right or all wrong. Also each one's true chance."""
    log_odds = np.repeat(rng.normal(3.5, 2.5, subjects), frames)
    subject = np.repeat(np.arange(subjects), frames)
    chance = special.expit(log_odds - overconfidence)
    is_right = rng.random(subjects)[subject] < chance
    groups = subject if frames > 1 else np.full(subjects, -1)
    return Trials(special.expit(log_odds), is_right, groups), chance


@pytest.mark.parametrize(("right", "count"), [(0, 7), (7, 7), (30, 40), (1, 200)])
@pytest.mark.parametrize("frames", [1, 6])
def test_the_interval_is_the_exact_binomial_one_over_the_groups(right, count, frames):
    groups = np.repeat(np.arange(count), frames) if frames > 1 else np.full(count, -1)
    expected = stats.binomtest(right, count).proportion_ci(method="exact")
    assert interval(right / count, groups) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(("frames", "overconfidence"), [(1, 0), (8, 0), (1, 1.5)])
def test_the_threshold_keeps_its_promise_and_accepts_most(frames, overconfidence):
    rng, errors, shares = np.random.default_rng(0), [], []
    new, chance = trials(rng, 50_000, overconfidence=overconfidence)
    for _ in range(100):
        above = threshold_for(trials(rng, 600, frames, overconfidence)[0], 0.05).accept_above
        is_accepted = new.confidence > (above or 2)
        errors.append(1 - chance[is_accepted].mean() if above else 0)
        shares.append(is_accepted.mean())
    assert np.mean(np.greater(errors, 0.05)) <= 0.08  # 5%, and the error of a hundred draws
    assert np.mean(shares) > (0.15 if overconfidence else 0.6)


def test_too_few_labels_accept_nothing_and_the_number_that_is_named_is_enough():
    def perfect(count):
        return Trials(np.linspace(0.99, 1, count), np.ones(count, bool), np.full(count, -1))

    above, explanation = threshold_for(perfect(60), 0.02)
    needed = int(re.search(r"about (\d+) such labels", explanation)[1])
    assert above is None
    assert 149 <= needed < 160  # 0.98 ** 149 is the first power under 5%.
    assert threshold_for(perfect(needed), 0.02).accept_above < 0.99
    assert "at least 149" in threshold_for(NO_TRIALS, 0.02).explanation


def test_many_frames_of_a_few_subjects_accept_nothing():
    frames = Trials(np.ones(5000), np.ones(5000, bool), np.arange(5000) // 250)
    assert threshold_for(frames, 0.02).accept_above is None


@pytest.mark.parametrize("max_error", [0, 1, 2, -0.1, float("nan")])
def test_a_target_that_is_no_share_is_refused(max_error):
    with pytest.raises(UserError, match="between 0 and 1"):
        threshold_for(NO_TRIALS, max_error)


def test_a_spot_check_gives_the_accuracy_against_the_true_classes():
    rng, count, covered, found = np.random.default_rng(0), 800, 0, []
    rows, alone = np.arange(count), np.full(count, -1)
    for _ in range(40):
        truth = rng.integers(5, size=count)
        predicted, given = ((truth + (rng.random(count) < rate)) % 5 for rate in (0.03, 0.15))
        chance = np.where(predicted == given, 0.08, 0.4)
        is_drawn = rng.random(count) < chance
        before = Answers.from_sets((count, 5), rows, given[:, None])
        now = Answers.from_sets((count, 5), rows, np.where(is_drawn, truth, given)[:, None])
        review = Review(is_drawn, before, chance * is_drawn)
        folder = SimpleNamespace(answers=now, review=review, checked=is_drawn)
        probabilities = 0.9 * np.eye(5)[predicted] + 0.02
        share, low, high = true_accuracy(probabilities, folder, rows, alone)
        covered += low <= 0.97 <= high
        found.append((share, high - low))
    assert covered >= 38
    assert np.mean(found, axis=0)[0] == pytest.approx(0.97, abs=0.01)
    assert np.mean(found, axis=0)[1] < 0.1
    folder.review = dataclasses.replace(review, chance=np.zeros(count))
    assert true_accuracy(probabilities, folder, rows, alone) is None
