import numpy as np
import pytest
from scipy.special import softmax

from wsc_jax.audit import scores
from wsc_jax.labels import WeakLabels

T = np.array([[0.7, 0.3, 0.0], [0.1, 0.8, 0.1], [0.2, 0.0, 0.8]])


def draw(probabilities, rng):
    return (probabilities.cumsum(axis=1) < rng.random((len(probabilities), 1))).sum(axis=1)


def simulate(transition, overconfidence):
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(8000, 3))
    true = draw(softmax(logits, axis=1), rng)
    given = draw(transition[true], rng)
    answers = scores.Answers.collect([[[label]] for label in given], 3)
    beliefs = scores.infer(overconfidence * logits, answers)
    return beliefs, scores.chance_wrong(beliefs.posterior, answers.plurality(8000)), true != given


@pytest.mark.parametrize("overconfidence", [0.5, 3.0])
def test_recovers_the_noise_and_is_calibrated_whatever_the_models_temperature(overconfidence):
    beliefs, score, wrong = simulate(T, overconfidence)
    np.testing.assert_allclose(beliefs.transition, T, atol=0.04)
    assert beliefs.sharpness * overconfidence == pytest.approx(1, abs=0.2)
    for rows in (score < 0.2, (score >= 0.2) & (score < 0.8), score >= 0.8):
        assert score[rows].mean() == pytest.approx(wrong[rows].mean(), abs=0.05)


def test_the_models_own_mistakes_are_not_blamed_on_clean_labels():
    _, score, _ = simulate(np.eye(3), 3.0)
    assert score.mean() < 0.02


def test_the_posterior_multiplies_every_answers_likelihood():
    answers = scores.Answers.collect([[[0], [0], [1, 2]], [], [[2]]], 3)
    log_p = np.log([[0.2, 0.5, 0.3], [0.6, 0.3, 0.1], [0.1, 0.1, 0.8]])
    posterior, t, sharpness, _ = scores.infer(log_p, answers)
    joint = np.exp(sharpness * log_p) * [t[:, 0] ** 2 * (t[:, 1] + t[:, 2]), [1, 1, 1], t[:, 2]]
    np.testing.assert_allclose(posterior, joint / joint.sum(axis=1, keepdims=True), rtol=1e-4)


def test_plurality_keeps_ties_and_blanks():
    annotations = [[[0], [0], [1]], [[0], [2]], [[0, 1], [1, 2]], []]
    labels = scores.Answers.collect(annotations, 3).plurality(4)
    expected = WeakLabels.from_candidates([[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 0, 0]])
    np.testing.assert_equal(labels, expected)
    np.testing.assert_allclose(
        scores.chance_wrong(np.full((4, 3), 1 / 3), labels) * 3, [2, 1, 2, 0]
    )
