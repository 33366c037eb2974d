import pickle
import subprocess
import sys

import numpy as np
import pyarrow
import pytest
import scipy.sparse
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from tests.estimator.samples import X_TEST, Y_TEST, X, Y, blobs, fit, wrong
from wsc_jax import WeakLabelClassifier
from wsc_jax.estimator.splitting import WeakLabelKFold

EXEMPT = {"check_classifiers_classes": "It uses -1 as a class, and here -1 is a blank."}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_pass():
    results = check_estimator(WeakLabelClassifier(), expected_failed_checks=EXEMPT)
    assert {r["check_name"] for r in results if r["status"] == "xfail"} == set(EXEMPT)


@pytest.mark.parametrize("rate", [0.0, 0.3, 0.6])
def test_wrong_labels_are_found_counted_and_not_learnt(rate):
    given = wrong(rate)
    model, truth = fit(X, given), np.mean(given != Y)
    assert model.score(X_TEST, Y_TEST) > 0.95 - 0.12 * rate
    assert model.error_rate_ == pytest.approx(truth, abs=0.025)
    assert model.error_rate_interval_[0] <= truth <= model.error_rate_interval_[1]
    assert model.transition_.diagonal().mean() == pytest.approx(1 - truth, abs=0.05)
    np.testing.assert_allclose(model.transition_.sum(axis=1), 1, atol=1e-5)
    confidence = model.predict_proba(X_TEST).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_TEST, Y_TEST), abs=0.05)
    if rate:
        assert roc_auc_score(given != Y, model.label_scores_) > 0.98


def test_a_confused_pair_shows_in_the_transition():
    flips = (Y == 3) & (np.random.default_rng(0).random(len(Y)) < 0.4)
    model = fit(X, np.where(flips, 8, Y))
    assert model.transition_[3, 8] == pytest.approx(0.4, abs=0.12)
    assert model.transition_[8, 3] < 0.05
    assert np.mean(model.posterior_[flips].argmax(axis=1) == 3) > 0.8


def test_candidate_sets_and_a_table_of_them_are_the_same():
    table = (np.random.default_rng(0).random((len(Y), 10)) < 0.5) | np.eye(10, dtype=bool)[Y]
    table[:50] = False
    model = fit(X, table)
    assert model.score(X_TEST, Y_TEST) > 0.92
    assert model.error_rate_ < 0.02
    assert not model.label_scores_[:50].any()
    as_sets = fit(X, [set(np.flatnonzero(row)) for row in table])
    np.testing.assert_array_equal(as_sets.posterior_, model.posterior_)


def test_every_kind_of_blank_is_the_same():
    blank, names = np.arange(len(Y)) % 3 > 0, np.array(list("abcdefghij"), object)
    first = fit(X, np.where(blank, -1, Y))
    assert np.mean(first.posterior_[blank].argmax(axis=1) == Y[blank]) > 0.9
    for y in (
        np.where(blank, np.nan, Y),
        np.ma.array(Y, mask=blank),
        *(list(np.where(blank, mark, names[Y])) for mark in (None, np.nan, "", -1, set())),
    ):
        np.testing.assert_array_equal(fit(X, y).posterior_, first.posterior_)


def test_a_careful_annotator_outweighs_two_careless_ones():
    table = np.stack([wrong(0.4, 1), wrong(0.03, 2), wrong(0.4, 3), np.full(len(Y), -1)], axis=1)
    model, actual = fit(X, table), (table == Y[:, None]).mean(axis=0)
    np.testing.assert_allclose(model.annotator_accuracy_[:3], actual[:3], atol=0.02)
    assert np.isnan(model.annotator_accuracy_[3])
    assert np.mean(model.posterior_.argmax(axis=1) == Y) > actual.max()


def test_annotators_check_each_other_where_the_features_say_nothing():
    table = np.stack([wrong(0.4, 1), wrong(0.03, 2), wrong(0.4, 3)], axis=1)
    with pytest.warns(UserWarning, match="no better than chance"):
        model = fit(np.random.default_rng(0).normal(size=X.shape), table)
    assert np.mean(model.posterior_.argmax(axis=1) == Y) > 0.95


def test_a_trusted_label_stands():
    given = wrong(0.2)
    trusted = np.zeros(len(Y), bool)
    trusted[np.flatnonzero(given != Y)[:3]] = True
    model = fit(X, given, trusted=trusted)
    assert not model.label_scores_[trusted].any()
    np.testing.assert_array_equal(model.posterior_[trusted].argmax(axis=1), given[trusted])


def test_the_errors_that_a_review_leaves_are_still_counted():
    given = wrong(0.24)
    suspects = np.argsort(-fit(X, given).label_scores_)
    for checked in (suspects[:140], np.arange(500)):
        trusted = np.isin(np.arange(len(Y)), checked)
        mended = np.where(trusted, Y, given)
        model = fit(X, mended, trusted=trusted)
        assert model.error_rate_ == pytest.approx(np.mean(mended != Y), abs=0.035)


def test_a_rare_class_is_kept():
    x, y = blobs([400, 400, 12])
    model = fit(x, wrong(0.1, y=y, classes=3))
    x_test, y_test = blobs([50, 50, 50], seed=5)
    assert model.score(x_test, y_test) > 0.95


@pytest.mark.filterwarnings("ignore:A class with one")
@pytest.mark.parametrize("seed", range(3))
def test_stray_classes_claim_no_part_of_a_common_one(seed):
    x, y = blobs([125, 12], width=200, apart=0.7, seed=seed)
    model = fit(x, [1, 1, {0, 2}, 3, *y[4:]])
    assert model.error_rate_ < 0.05
    assert model.score(*blobs([50, 50], width=200, apart=0.7, seed=9)) > 0.95


@pytest.mark.filterwarnings("ignore:A class with one")
@pytest.mark.parametrize("sizes", [[125, 12], [40, 40], [25] * 5])
def test_typing_mistakes_hide_no_wrong_label(sizes):
    x, y = blobs(sizes, width=64, apart=1.0)
    given, mistyped, moved = y.copy(), [3, 4, 5], [0, 1, len(y) - 1]
    given[moved], given[mistyped] = (y[moved] + 1) % len(sizes), [10, 11, 12]
    model = fit(x, given)
    assert np.flatnonzero(model.label_scores_ > 0.5).tolist() == moved
    np.testing.assert_allclose(model.transition_.sum(axis=1), 1, atol=1e-5)

    given[mistyped] = -1
    without = fit(x, given)
    np.testing.assert_allclose(model.label_scores_, without.label_scores_, atol=0.1)
    new, truth = blobs(sizes, width=64, apart=1.0, seed=7)
    assert model.score(new, truth) >= without.score(new, truth) - 0.02


def test_one_annotators_typing_mistake_is_outvoted():
    table = np.stack([wrong(0.1, seed) for seed in range(3)], axis=1)
    table[0], table[1] = [Y[0], 77, Y[0]], [78, Y[1], -1]
    model = fit(X, table)
    np.testing.assert_array_equal(model.posterior_[:2].argmax(axis=1), Y[:2])
    assert set(model.predict(X)) == set(range(10))


def test_a_class_between_two_others_is_not_taken_for_noise():
    y = np.arange(300) % 3
    x = (y + np.random.default_rng(0).normal(0, 0.2, 300))[:, None]
    model = fit(x, y)
    assert model.score(x, y) > 0.95
    assert model.error_rate_ < 0.05


def test_units_and_sparsity_do_not_matter():
    given = wrong(0.2)
    expected = fit(X, given).predict(X_TEST)
    units = 10.0 ** np.linspace(-6, 6, 64)
    assert (
        np.mean(fit(X * units + 50 * units, given).predict(X_TEST * units + 50 * units) == expected)
        > 0.99
    )
    assert np.mean(fit(scipy.sparse.csr_array(X), given).predict(X_TEST) == expected) > 0.99


def test_wide_sparse_features_are_learnt():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    words = np.where(
        rng.random((400, 30)) < 0.4,
        rng.integers(0, 40, (400, 30)) + 40 * y[:, None],
        rng.integers(0, 5000, (400, 30)),
    )
    x = scipy.sparse.csr_array(
        (np.ones(words.size), (np.arange(400).repeat(30), words.ravel())), (400, 5000)
    )
    assert fit(x[:300], wrong(0.2, y=y[:300], classes=4)).score(x[300:], y[300:]) > 0.95


def test_it_works_in_a_pipeline_and_after_pickling():
    labels = [
        None if n % 7 == 0 else {f"d{c}", "d0"} if n % 5 == 0 else f"d{c}" for n, c in enumerate(Y)
    ]
    pipeline = make_pipeline(StandardScaler(), WeakLabelClassifier(random_state=0)).fit(X, labels)
    again = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(again.predict_proba(X_TEST), pipeline.predict_proba(X_TEST))
    assert again.score(X_TEST, [f"d{c}" for c in Y_TEST]) > 0.93
    assert cross_val_score(pipeline, X, np.where(np.arange(len(Y)) % 4, Y, -1), cv=2).min() > 0.9


def test_features_that_say_nothing_are_not_blamed_on_the_labels():
    with pytest.warns(UserWarning, match="no better than chance"):
        model = fit(np.random.default_rng(0).normal(size=X.shape), Y)
    assert model.error_rate_ < 0.05
    assert model.predict_proba(X_TEST / 16).max() < 0.2


def test_poor_features_are_named():
    with pytest.warns(UserWarning, match="learnt little"):
        fit(*blobs([200] * 6, width=4, apart=0.6))


def test_one_example_of_each_class_is_taken_as_given():
    x, y = blobs([1] * 5)
    with pytest.warns(UserWarning, match="too few to check|cannot be checked"):
        model = fit(x, y)
    np.testing.assert_array_equal(model.predict(x), y)


def test_a_class_with_one_example_keeps_it_and_takes_no_others():
    x, y = blobs([100] * 20 + [1], width=32)
    with pytest.warns(UserWarning, match="taken as given: 20"):
        model = fit(x, y)
    np.testing.assert_array_equal(model.posterior_.argmax(axis=1), y)
    np.testing.assert_array_equal(model.predict(x), y)


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        (np.where(np.eye(4), np.nan, 1), [0, 1, 0, 1], "NaN"),
        (np.eye(4), ["a"] * 4, "one class"),
        (np.eye(4), [-1, 1, -1, 1], "-1 are blanks"),
        (np.eye(4), [None] * 4, "at least two classes"),
        (np.eye(4), np.eye(4), "pass it as bool"),
        (np.eye(4), [[0, 1], [1], [0], [1]], "as a set"),
        (np.eye(4), ["a", 1, "b", 2], "mixes text and numbers"),
        (np.eye(4), [0.5, 1, 0, 1], "continuous"),
        (np.eye(4), [0, 1, 0], "inconsistent numbers"),
        (np.ones((4, 3)), [0, 1, 0, 1], "the same features"),
    ],
)
def test_bad_input_is_named(x, y, cause):
    with pytest.raises(ValueError, match=cause):
        fit(x, y)


def test_trusted_must_be_a_mask():
    with pytest.raises(ValueError, match=r"bool\[1200\]"):
        fit(X, Y, trusted=[0, 5, 9])


def test_it_needs_no_jax():
    program = "import sys; sys.modules['jax'] = None; from wsc_jax import WeakLabelClassifier"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_classes_are_sorted_whatever_the_order_of_a_tables_columns():
    x, y = blobs([20] * 3)
    names = np.array(["zebra", "cat", "moose"])
    model = fit(x, pyarrow.table({name: names[y] == name for name in names.tolist()}))
    assert model.classes_.tolist() == ["cat", "moose", "zebra"]
    np.testing.assert_array_equal(model.classes_[model.predict_proba(x).argmax(axis=1)], names[y])


@pytest.mark.parametrize("seed", range(3))
def test_renaming_the_classes_or_rescaling_the_features_changes_no_answer(seed):
    rng = np.random.default_rng(seed)
    x, y = blobs(rng.integers(20, 60, 4), apart=0.7, seed=seed)
    given = np.where(rng.random(len(y)) < 0.3 * seed, -1, wrong(0.2, seed, y, 4))
    names, units = np.append(rng.permutation(4), -1), 10 ** rng.uniform(-4, 4, x.shape[1])
    first, renamed, rescaled = fit(x, given), fit(x, names[given]), fit((x + 5) * units, given)
    np.testing.assert_array_equal(renamed.predict(x), names[first.predict(x)])
    np.testing.assert_array_equal(rescaled.predict((x + 5) * units), first.predict(x))
    for other in (renamed, rescaled):
        np.testing.assert_array_equal(other.disputed_, first.disputed_)
        np.testing.assert_allclose(other.label_scores_, first.label_scores_, atol=0.01)


def test_the_splitter_stratifies_weak_labels_that_come_in_class_order():
    x, y = blobs([30] * 3)
    labels = [None if row % 5 == 0 else {c} for row, c in enumerate(y)]
    for _, test in WeakLabelKFold(3).split(x, labels):
        assert np.bincount(y[test], test % 5 > 0).tolist() == [8, 8, 8]
    assert cross_val_score(WeakLabelClassifier(0), x, labels, cv=WeakLabelKFold(3)).min() == 1
    groups = np.arange(90) // 6
    for train, test in WeakLabelKFold(3).split(x, labels, groups):
        assert not set(groups[train]) & set(groups[test])
    with pytest.raises(ValueError, match="number of labeled rows or groups"):
        next(WeakLabelKFold(16).split(x, labels, groups))


def test_the_middle_ones_of_ordered_grades_are_predicted_among_many_features():
    rng = np.random.default_rng(0)
    severity = rng.uniform(0, 5, 900)
    x = 2 * np.outer(severity, rng.normal(size=60)) + rng.normal(size=(900, 60))
    assert fit(x[:400], severity[:400] // 1).score(x[400:], severity[400:] // 1) > 0.85


def test_the_rare_classes_of_a_long_tail_are_predicted():
    x, y = blobs([80, 40, 20, 10] + [2] * 12, width=64, apart=0.8)
    model = fit(x, y)
    assert model.score(*blobs([20] * 16, width=64, apart=0.8, seed=1)) > 0.9
    assert model.disputed_.sum() <= 2
