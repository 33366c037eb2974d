"""Each closed form against its slow definition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn import linear_model

from wsc_jax.answers import Answers
from wsc_jax.estimator import logistic
from wsc_jax.estimator.annotators import Annotators
from wsc_jax.estimator.calibration import calibrate
from wsc_jax.estimator.comparing import is_clear_gain
from wsc_jax.estimator.head import Head
from wsc_jax.estimator.learning import learn
from wsc_jax.estimator.ridge import DualRidge, Ridge
from wsc_jax.estimator.spaces import spaces_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("form", ["narrow", "wide", "dual"])
@pytest.mark.parametrize("sizes", [[1] * 20, [1, 1, 2, 2, 3, 11]])
def test_held_out_predictions_equal_fitting_without_the_group(rng, form, sizes):
    x, targets = (rng.normal(size=(20, n)).astype("f4") for n in (5 if form == "narrow" else 40, 3))
    groups = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    weights = np.float32(rng.integers(3, size=20))  # Some rows are only predicted.
    weights /= weights.sum()
    ridge = (
        DualRidge(x @ x.T, weights, groups, 0.3)
        if form == "dual"
        else Ridge(x, weights, groups, 0.3)
    )
    quick = ridge.held_out(targets)
    for own in groups == np.unique(groups)[:, None]:
        slow = linear_model.Ridge(0.3).fit(x[~own], targets[~own], weights[~own]).predict(x[own])
        mean = np.average(targets[~own], 0, weights[~own])
        np.testing.assert_allclose(quick[own], slow - mean, atol=1e-3)


@pytest.mark.parametrize(("rows", "width"), [(30, 4), (30, 50), (3001, 2)])
def test_a_head_gives_on_the_features_what_its_model_gives_on_the_coordinates(rng, rows, width):
    features = (rng.normal(size=(rows, width)) + 3) * rng.uniform(1, 100, width)
    for space in spaces_of(features, 0).values():
        x = space.coordinates
        model = logistic.Linear(x.T @ np.float32(rng.normal(size=(rows, 3))) / rows, np.ones(3))
        head = Head.from_arrays(space.head(model).to_arrays() | {"step": 0})
        forms = (features, scipy.sparse.csr_array(features))
        for logits in (*map(head.logits, forms), jax.jit(head.logits)(features)):
            np.testing.assert_allclose(logits, model.logits(x), atol=2e-3)


def test_calibration_finds_the_weights_and_shares_that_made_the_labels(rng):
    scores, bias = list(rng.normal(size=(3, 6000, 3)).astype("f4")), np.array([1, 0, -1])
    y = (2 * scores[0] + 0.5 * scores[1] + bias + rng.gumbel(size=(6000, 3))).argmax(axis=1)
    found = calibrate(scores, np.eye(3)[y], np.arange(6000), [1, 1, 1], np.bincount(y) / 6000)
    np.testing.assert_allclose(found.weights, [2, 0.5, 0], atol=0.1)
    np.testing.assert_allclose(found.bias - found.bias[1], bias, atol=0.15)
    slow = np.log(logistic.softmax(found.logits(scores))[np.arange(6000), y])
    np.testing.assert_allclose(found.fit, slow, atol=1e-4)


def test_a_group_is_one_piece_of_evidence():
    gains = np.repeat([1.0, 1.0, -1.0], 50)
    assert is_clear_gain(gains)
    assert is_clear_gain(gains, np.full(150, -1))
    assert not is_clear_gain(gains, np.arange(150) // 50)


@pytest.mark.parametrize("with_sets", [False, True])
def test_the_logistic_loss_and_its_gradient(rng, with_sets):
    x, sets = rng.normal(size=(700, 4)).astype("f4"), rng.random((700, 600)).astype("f4")
    model = logistic.Linear(
        rng.normal(size=(4, 600)).astype("f4"), rng.normal(size=600).astype("f4")
    )

    def slow(model):
        logits = x @ model.kernel + model.bias
        named = jax.nn.logsumexp(logits + jnp.log(sets), axis=1) if with_sets else 0
        return jnp.mean(jax.nn.logsumexp(logits, axis=1) - named)

    loss, gradient = logistic.loss_and_gradient(model, x, sets if with_sets else None)
    assert loss == pytest.approx(float(slow(model)), rel=1e-5)
    np.testing.assert_allclose(np.vstack(gradient), np.vstack(jax.grad(slow)(model)), atol=1e-5)


def test_logistic_regression_finds_scikit_learns_minimum(rng):
    y = np.arange(600) % 3
    x = spaces_of(rng.normal(size=(600, 8)) + 0.7 * np.eye(8)[y], 0)["linear"].coordinates
    ours = logistic.fit_logistic(x, np.eye(3, dtype="f4")[y], penalty=0.05)
    theirs = linear_model.LogisticRegression(C=1 / (0.05 * 600)).fit(x, y)
    np.testing.assert_allclose(logistic.softmax(ours.logits(x)), theirs.predict_proba(x), atol=0.02)


def test_the_evidence_is_the_sum_over_answers(rng):
    mistakes = rng.random((2, 4, 4)) * (1 - np.eye(4))
    mistakes /= mistakes.sum(axis=1, keepdims=True)
    model = Annotators(rng.random((3, 4)), mistakes, np.array([1, 0, 1]), rng.random((3, 4)))
    given = [(0, [1], 0, 1.0), (0, [1, 3], 1, 2.0), (2, [0], 2, 0.5)]
    expected = np.zeros((3, 4))
    for row, named, who, votes in given:
        for true, accuracy in enumerate(model.accuracy[who]):
            errors = (1 - accuracy) * model.mistakes[model.kind[who], :, true]
            expected[row, true] += votes * np.log(
                model.interest[who, true] * sum(accuracy if c == true else errors[c] for c in named)
            )
    answers = Answers.from_sets((3, 4), *zip(*given, strict=True), annotators="abc")
    np.testing.assert_allclose(model.evidence(answers), expected, atol=1e-5)


def test_copies_do_not_vouch_for_each_other(rng):
    y = np.arange(120) % 3
    x = rng.normal(size=(120, 200)) + 0.7 * rng.normal(size=(3, 200))[y]
    rows = np.concatenate([np.arange(120), np.arange(6).repeat(4)])
    given = np.where(rows < 6, (y[rows] + 1) % 3, y[rows])
    answers = Answers.from_sets((len(rows), 3), range(len(rows)), given[:, None])
    x = x[rows] + 0.01 * rng.normal(size=(len(rows), 200))
    together = learn(x, answers, copies=np.where(rows < 6, rows, -1))
    assert np.median(together.verdict.scores[rows < 6]) > 0.5
    assert np.median(learn(x, answers).verdict.scores[rows < 6]) < 0.5
