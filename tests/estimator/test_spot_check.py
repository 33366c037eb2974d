import copy
import pickle

import numpy as np
import pytest
from scipy import optimize
from scipy.special import expit, logit
from scipy.stats import binomtest

from tests.estimator.samples import X, Y, blobs, fit, wrong
from wsc_jax.answers import Answers, Review
from wsc_jax.estimator import spot_check
from wsc_jax.estimator.learning import learn


@pytest.fixture(scope="module")
def hard():
    """Mistakes as people make them: the hardest rows get their second likeliest class."""
    x, y = blobs([250] * 4, apart=0.7)
    p = fit(x, y).predict_proba(x)
    rival = np.where(np.eye(4)[y], 0, p)
    given = np.where(
        np.random.default_rng(5).random(1000) < 0.02 + rival.max(1) ** 0.3, rival.argmax(1), y
    )
    return fit(x, given), given, y


@pytest.fixture
def model(hard):
    return copy.deepcopy(hard[0])


def checked(fitted, truth, seed, count=100):
    model = copy.deepcopy(fitted).set_params(random_state=seed)
    rows = model.spot_check(count)
    return model.record_checks(rows, truth[rows])


def test_the_rate_is_unbiased_where_the_scores_are_not(hard):
    fitted, given, y = hard
    rate, models = np.mean(given != y), [checked(fitted, y, seed) for seed in range(150)]
    assert fitted.error_rate_ < rate - 0.04
    assert np.mean([each.error_rate_ for each in models]) == pytest.approx(rate, abs=0.008)
    assert np.mean([each.label_scores_.mean() for each in models]) == pytest.approx(rate, abs=0.02)
    low, high = np.transpose([each.error_rate_interval_ for each in models])
    assert np.mean((low <= rate) & (rate <= high)) >= 0.92
    plain = binomtest(round(100 * rate), 100).proportion_ci(method="wilson")
    assert np.mean(high - low) < plain.high - plain.low


@pytest.mark.parametrize("comes_first", [False, True])
def test_rows_picked_for_being_wrong_do_not_bias_it(hard, comes_first):
    fitted, given, y = hard
    picked, rates = np.flatnonzero(given != y)[::2], []
    for seed in range(100):
        model = copy.deepcopy(fitted).record_checks(picked, y[picked]) if comes_first else fitted
        rates.append(checked(model, y, seed).record_checks(picked, y[picked]).error_rate_)
    assert np.mean(rates) == pytest.approx(np.mean(given != y), abs=0.01)


def test_it_goes_on_until_the_rate_is_exact(hard, model):
    _, given, y = hard
    seen, widths = [], []
    while len(rows := model.spot_check(300)):
        np.testing.assert_array_equal(model.spot_check(300), rows)
        model = pickle.loads(pickle.dumps(model.record_checks(rows[::-1], y[rows[::-1]])))
        seen += rows.tolist()
        widths.append(np.ptp(model.error_rate_interval_))
    assert sorted(seen) == list(range(1000))
    assert widths == sorted(widths, reverse=True)
    assert model.error_rate_interval_ == pytest.approx((np.mean(given != y),) * 2)
    np.testing.assert_array_equal(model.label_scores_, given != y)


def test_skipping_the_wrong_ones_widens_the_interval_and_says_so(hard):
    (fitted, given, y), highs = hard, []
    for seed in range(40):
        model = copy.deepcopy(fitted).set_params(random_state=seed)
        rows = model.spot_check(100)
        with pytest.warns(UserWarning, match="have no answer"):
            model.record_checks(rows, np.where(given == y, y, None)[rows])
        assert model.error_rate_interval_[0] == 0
        highs.append(model.error_rate_interval_[1])
    assert np.mean(np.array(highs) >= np.mean(given != y)) >= 0.95
    assert model.record_checks(rows, y[rows]).error_rate_ == checked(fitted, y, seed).error_rate_


def test_clean_labels_are_cleared():
    model = checked(fit(X, Y), Y, 0)
    assert model.error_rate_interval_[0] == 0
    assert model.error_rate_interval_[1] < 0.05


def test_sets_blanks_annotators_groups_and_trusted_rows():
    names, rows = np.array(list("abcdefghij"), object), np.arange(len(Y))
    table = np.stack([names[wrong(0.3, seed)] for seed in range(2)], axis=1)
    table[rows % 4 == 1, 1], table[rows % 4 == 2] = None, None
    table[::8, 0] = [{name, "a"} for name in table[::8, 0]]
    trusted = rows < 40
    table[trusted] = names[Y[trusted], None]
    model = fit(X, table, trusted=trusted, groups=rows // 3)
    first, is_blank = model.spot_check(150), (rows % 4 == 2) & ~trusted
    assert not (trusted | is_blank)[first].any()
    low, high = model.record_checks(first, names[Y[first]]).error_rate_interval_
    rate = model.record_checks(rows, names[Y]).error_rate_
    assert 0.05 < low < rate < high
    assert rate == pytest.approx(model.label_scores_.sum() / (~is_blank).sum())
    assert not model.label_scores_[is_blank].any()


@pytest.mark.parametrize(
    ("rows", "classes", "cause"),
    [
        ([3, 1000], [0, 0], "Row 1000 is out of range"),
        ([3, -1], [0, 0], "Row -1 is out of range"),
        ([3, 4], [0, 9], "9 is unknown"),
        ([3, 4], [0, "1"], "'1' is unknown"),
        ([3, 4], [0, {0, 1}], "several classes"),
        ([3, 4], [0], "2 rows and 1 classes"),
        ([3, 3], [0, 1], "twice"),
        ([True, False], [0, 1], "whole numbers"),
    ],
)
def test_a_bad_record_changes_nothing(model, rows, classes, cause):
    model.spot_check(10)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.record_checks(rows, classes)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("count", [0, -1, 2.5])
def test_a_bad_count_is_named(model, count):
    with pytest.raises(ValueError, match="whole number"):
        model.spot_check(count)


def test_each_row_is_drawn_as_often_as_its_chance_says():
    scores, counted = np.array([0.0, 0.0, 0.01, 0.1, 0.2, 0.5, 0.9, 1.0]), np.zeros(8)
    for seed in range(16_000):
        order = spot_check.draw(scores, np.ones(8, bool), seed)
        counted[order.rows[:3]] += 1 / order.chances(3)
    np.testing.assert_allclose(counted / 16_000, 1, atol=0.08)


def test_the_calibration_is_the_minimum_of_its_loss():
    rng, everyone = np.random.default_rng(0), np.ones(200, bool)
    scores = expit(rng.normal(-3, 3, 200)).clip(1e-4, 1 - 1e-4)
    is_wrong = rng.random(200) < expit(0.6 * logit(scores) + 2)

    def loss(line):
        z = line[0] * logit(scores) + line[1]
        return (np.logaddexp(0, z) - is_wrong * z).sum() + 2 * (line[0] - 1) ** 2 + line[1] ** 2 / 8

    result = spot_check.checked_rate(scores, everyone, everyone, np.ones(200), 1.0 * is_wrong)
    np.testing.assert_allclose(
        [result.slope, result.shift], optimize.minimize(loss, [1, 0]).x, atol=1e-4
    )


def test_the_next_fit_repeats_the_checked_rate_and_counts_what_is_left():
    def answers(labels):
        return Answers.from_sets((len(Y), 10), range(len(Y)), labels[:, None])

    given, everyone = wrong(0.2), np.ones(len(Y), bool)
    scores = learn(X, answers(given)).verdict.scores
    order, chance = spot_check.draw(scores, everyone, 0), np.zeros(len(Y))
    chance[order.rows[:100]] = order.chances(100)
    reviewed = (chance > 0) | (scores > np.quantile(scores, 0.9))
    is_wrong, mended = np.where(reviewed, given != Y, np.nan), np.where(reviewed, Y, given)

    after = learn(X, answers(mended), reviewed, review=Review(reviewed, answers(given), chance))
    earlier = spot_check.checked_rate(scores, everyone, everyone, chance, is_wrong)
    assert after.checked.rate == pytest.approx(earlier.rate, abs=0.005)
    assert after.verdict.accuracy[0] == pytest.approx(np.mean(given == Y), abs=0.02)
    assert after.verdict.error_rate == pytest.approx(np.mean(mended != Y), abs=0.025)
    assert after.verdict.interval[0] <= np.mean(mended != Y) <= after.verdict.interval[1]
    assert after.given.transition.diagonal().mean() == pytest.approx(0.8, abs=0.04)
    assert not after.verdict.scores[reviewed].any()
