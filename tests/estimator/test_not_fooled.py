"""Inputs on which a label could vouch for itself, or a right one look wrong."""

import warnings

import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import make_circles, make_classification, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.preprocessing import normalize

from tests.estimator.samples import X, Y, blobs, fit, wrong
from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.learning import learn


def subjects(count=90, photos=5):
    """Photos of one subject are far more alike than those of one class."""
    x, y = blobs([count // 3] * 3, width=100, apart=0.25)
    groups = np.arange(count).repeat(photos)
    return (
        x[groups] + 0.2 * np.random.default_rng(2).normal(size=(len(groups), 100)),
        y[groups],
        groups,
    )


@pytest.mark.filterwarnings("ignore:The model has learnt little")
def test_a_group_is_held_out_whole_and_learnt_from():
    x, y, groups = subjects()
    honest = cross_val_score(
        LogisticRegression(C=0.01), x, y, groups=groups, cv=GroupKFold(10)
    ).mean()
    model = fit(x, y, groups=[("site", int(group)) for group in groups])
    assert 1 - model.disputed_.mean() == pytest.approx(honest, abs=0.07)
    assert 1 - fit(x, y).disputed_.mean() > honest + 0.1
    assert model.score(x, y) > honest + 0.05


def test_a_withheld_row_is_not_vouched_for_by_its_group():
    x, y, groups = subjects()
    answers, withheld = (
        Answers.from_sets((len(y), 3), range(len(y)), y[:, None]),
        np.arange(len(y)) % 5 == 0,
    )
    disputed = learn(x, answers, withheld=withheld, groups=groups).verdict.disputed
    assert disputed[withheld].mean() == pytest.approx(disputed[~withheld].mean(), abs=0.04)
    assert disputed[withheld].mean() > 0.05


def test_groups_join_through_shared_rows():
    groups = joined(np.array([0, 0, -1, -1, 5, -1]), None, np.array([-1, 7, 7, -1, -1, -1]))
    assert (groups == groups[0]).tolist() == [True, True, True, False, False, False]
    assert len(set(groups[3:])) == 3


def test_a_blank_group_is_none():
    x, y = blobs([20, 20])
    for groups in ([None] * 40, np.full(40, np.nan), [""] * 40):
        np.testing.assert_array_equal(fit(x, y, groups=groups).posterior_, fit(x, y).posterior_)


def test_a_class_seen_in_one_group_is_taken_as_given():
    x, y = blobs([60, 60, 6])
    with pytest.warns(UserWarning, match="one example or group.*: 2"):
        model = fit(x, y, groups=np.arange(126) // 6)
    assert not model.disputed_.any()
    assert model.score(x, y) == 1


@pytest.mark.parametrize("groups", [np.zeros(80), np.arange(80) // 40, np.arange(80) % 2])
def test_too_few_groups_check_nothing(groups):
    x, y = blobs([40, 40])
    with pytest.warns(UserWarning, match="taken as given"):
        model = fit(x, y, groups=groups)
    assert not model.disputed_.any()
    assert model.score(x, y) == 1


@pytest.mark.parametrize(("groups", "cause"), [([1, 2], "each of the 4"), ([{1}] * 4, "hashable")])
def test_bad_groups_are_named(groups, cause):
    with pytest.raises(ValueError, match=cause):
        fit(np.eye(4), [0, 1, 0, 1], groups=groups)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_identical_rows_do_not_vouch_for_each_other(form):
    x, y = blobs([50] * 3, width=300, apart=0.4)
    given, rng = wrong(0.15, y=y, classes=3), np.random.default_rng(0)
    rows = rng.permutation(np.arange(150).repeat(rng.integers(1, 5, 150)))
    model = fit(form(x[rows]), given[rows])
    assert np.mean(model.label_scores_[(given != y)[rows]] > 0.5) > 0.9


def test_equal_rows_of_a_categorical_table_are_separate_observations():
    level = np.arange(600) % 12
    given = wrong(0.15, y=level % 3, classes=3)
    np.testing.assert_array_equal(fit(np.eye(12)[level], given).disputed_, given != level % 3)


def two_tails(width):
    x = np.random.default_rng(0).normal(size=(700, width))
    return x, (x[:, 0] > 0.2) | (x[:, 0] < -1.4)


@pytest.mark.parametrize("rate", [0, 0.1])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        two_tails(1),
        two_tails(6),
        make_moons(500, noise=0.1, random_state=0),
        make_circles(500, noise=0.05, factor=0.5, random_state=0),
        make_classification(
            700, 8, n_informative=4, n_classes=3, class_sep=2, flip_y=0, random_state=2
        ),
    ],
)
def test_a_class_that_no_line_bounds_is_not_called_wrong(x, y, rate):
    given = wrong(rate, y=1 * y, classes=y.max() + 1)
    model = fit(x, given)
    assert model.choices_["model"] == "kernel"
    assert model.score(x, y) > 0.93
    assert np.mean(model.label_scores_[given == y] > 0.9) < 0.01
    assert model.error_rate_interval_[0] <= np.mean(given != y) + 0.005
    assert model.disputed_[given != y].sum() >= 0.8 * np.sum(given != y)


@pytest.mark.parametrize("classes_named", [1, 2])
def test_rules_that_name_few_classes_are_not_ignored(classes_named):
    x, y = blobs([150] * 4, width=8, apart=0.5)
    rng, table = np.random.default_rng(0), np.full((600, 8), -1)
    for column in range(8):
        for named in (column + np.arange(classes_named)) % 4:
            table[rng.random(600) < np.where(y == named, 0.4, 0.03), column] = named
    votes = (table[:, :, None] == np.arange(4)).sum(axis=1)
    known, model = votes.any(axis=1), fit(x, table)
    assert np.mean((model.posterior_.argmax(1) == y)[known]) >= np.mean(
        (votes.argmax(1) == y)[known]
    )


def test_rare_words_count_for_little_however_they_are_stored():
    rng, y = np.random.default_rng(0), np.arange(1000) % 4
    topics = normalize(np.exp(0.6 * rng.normal(size=(4, 800))) / np.arange(1, 801), "l1")
    x, given = normalize(np.sqrt(rng.multinomial(25, topics[y]))), wrong(0.1, y=y, classes=4)
    plain = LogisticRegression().fit(x[:400], given[:400]).score(x[400:], y[400:])
    for form in (x, scipy.sparse.csr_array(np.pad(x, [(0, 0), (0, 3000)]))):
        assert fit(form[:400], given[:400]).score(form[400:], y[400:]) > plain - 0.03


def test_trusted_rows_that_were_easy_are_no_sign_of_errors():
    trusted = fit(X, Y).predict_proba(X).max(axis=1).argsort().argsort() >= 0.8 * len(Y)
    assert fit(X, Y, trusted=trusted).transition_.diagonal().mean() > 0.97


@pytest.mark.parametrize(
    ("labeled", "blank"), [([150, 5, 5, 5], [200] * 4), ([12] * 4, [900, 10, 10, 10])]
)
def test_blank_rows_of_other_shares_do_not_hurt(labeled, blank):
    (x, y), (more, _) = blobs(labeled, apart=0.7), blobs(blank, apart=0.7, seed=3)
    test = blobs(blank, apart=0.7, seed=4)
    with_blanks = fit(np.vstack([x, more]), np.append(y, np.full(len(more), -1)))
    assert with_blanks.score(*test) >= fit(x, y).score(*test) - 0.005


def test_blank_rows_still_help():
    x, y = blobs([300] * 4, width=200, apart=0.25)
    known, test = np.arange(1200) % 20 == 0, blobs([100] * 4, width=200, apart=0.25, seed=4)
    assert fit(x, np.where(known, y, -1)).score(*test) > fit(x[known], y[known]).score(*test) + 0.03


def said(x, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return fit(x, y), " ".join(str(each.message) for each in caught)


def test_zeros_and_ones_are_annotators_only_if_they_agree():
    x, y = blobs([60] * 3)
    sets = np.eye(3, dtype=int)[y] | (np.random.default_rng(0).random((180, 3)) < 0.2)
    for table in (sets, scipy.sparse.csr_array(sets), sets * (np.arange(180) > 5)[:, None] * 1.0):
        with pytest.raises(ValueError, match="pass it as bool"):
            fit(x, table)
    assert "pass it as bool" in said(x, sets * (np.arange(180) % 2)[:, None])[1]
    crowd = np.stack([wrong(0.1, seed, y % 2, 2) for seed in range(3)], axis=1)
    model, warned = said(x, crowd)
    assert (model.classes_.tolist(), warned) == ([0, 1], "")


@pytest.mark.parametrize(
    ("names", "blank", "classes", "warning"),
    [
        (["ant", "bee"], -1, 2, ""),
        (["ants", "bees"], -1.0, 2, ""),
        (["a", "b"], -1, 3, "'-'"),
        (["ants", "bees"], None, 3, "'None'"),
        (["10", "11"], -1, 3, "'-1'"),
    ],
)
def test_a_blank_that_numpy_made_text_is_blank_or_named(names, blank, classes, warning):
    x, y = blobs([30, 30])
    labels = np.array(names)[y]
    labels[::4] = blank
    model, warned = said(x, labels)
    assert len(model.classes_) == classes
    assert warning in warned if warning else not warned


def test_look_alikes_are_found_and_joined_with_the_given_groups():
    x, y, groups = subjects(30)
    given = np.where(np.isin(np.arange(150), [0, 5]), "pair", None)
    found = fit(x, y, look_alikes=True, groups=given).groups_
    np.testing.assert_array_equal(found, np.maximum(groups - 1, 0))
    assert fit(x, y, groups=given).groups_[:6].tolist() == [0, -1, -1, -1, -1, 0]


def test_twenty_sites_that_each_hold_every_class_can_check_labels():
    x, y = blobs([40] * 10)
    given = wrong(0.1, y=y)
    np.testing.assert_array_equal(fit(x, given, groups=np.arange(400) % 20).disputed_, given != y)
