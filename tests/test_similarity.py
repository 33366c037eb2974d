import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

from wsc_jax import similarity

pytestmark = pytest.mark.usefixtures("quick_compilation")
close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)

rng = np.random.default_rng(0)
LOGITS = rng.normal(size=(4, 4))
P = softmax(LOGITS, axis=1)
ONE_EACH = np.eye(4, dtype=bool)
T = 0.5 * np.eye(4) + 0.5 * rng.dirichlet(np.ones(4), 4)
SIGMA = np.array([0.1, 0.3, 0.5, 0.7])
SETS = np.array(list(itertools.product([False, True], repeat=4))[1:])


def chance_of_set(candidates, true):
    chances = np.where(candidates, SIGMA, 1 - SIGMA)
    return candidates[true] * np.prod(np.delete(chances, true))


SET_GIVEN_CLASS = np.array([[chance_of_set(q, y) for q in SETS] for y in range(4)])


# Proposition 2.1: averaged over the weak labels of an example, S is its class distribution.
def test_noisy_constructions_are_unbiased():
    same_example = np.tile(LOGITS[0], (4, 1))
    close(P[0] @ T @ similarity.noisy_posterior(same_example, ONE_EACH, T), P[0])
    close(P @ T @ similarity.noisy_inverse(ONE_EACH, T), P)


def test_partial_constructions_are_unbiased():
    same_example = np.tile(LOGITS[0], (len(SETS), 1))
    close(P[0] @ SET_GIVEN_CLASS @ similarity.partial_posterior(same_example, SETS, SIGMA), P[0])
    close(P @ SET_GIVEN_CLASS @ similarity.partial_inverse(SETS, SIGMA), P)


def test_posteriors_follow_bayes_rule():
    joint = np.array([[P[i, y] * T[y, i] for y in range(4)] for i in range(4)])
    close(similarity.noisy_posterior(LOGITS, ONE_EACH, T), joint / joint.sum(1, keepdims=True))
    joint = P * SET_GIVEN_CLASS[:, -4:].T
    expected = joint / joint.sum(1, keepdims=True)
    close(similarity.partial_posterior(LOGITS, SETS[-4:], SIGMA), expected)


def test_bootstrap_mixes_label_and_prediction():
    r = np.array([0, 0.25, 0.5, 1])
    expected = r[:, None] * ONE_EACH + (1 - r[:, None]) * P
    close(similarity.bootstrap(LOGITS, ONE_EACH, r), expected)


def test_sharpen_keeps_zeros():
    close(similarity.sharpen(np.array([[0.75, 0.25, 0]]), 0.5), [[0.9, 0.1, 0]])


@pytest.mark.parametrize(
    "construct",
    [
        similarity.prediction,
        lambda logits: similarity.noisy_posterior(logits, ONE_EACH, np.eye(4)),
        lambda logits: similarity.partial_posterior(logits, ONE_EACH, 0.0),
        lambda logits: similarity.bootstrap(logits, ONE_EACH, np.full(4, 0.5)),
    ],
)
def test_is_a_distribution_without_gradient_at_extreme_logits(construct):
    close(construct(100 * np.sign(LOGITS)).sum(axis=1), 1)
    assert not jax.grad(lambda logits: (construct(logits) ** 2).sum())(LOGITS).any()


def test_inverses_are_finite_when_labels_say_nothing():
    assert np.abs(similarity.noisy_inverse(ONE_EACH, np.full((4, 4), 0.25))).max() < 1
    assert np.isfinite(similarity.partial_inverse(SETS, 1.0)).all()


def test_low_loss_posterior_matches_scikit_learn():
    losses = np.concatenate([rng.normal(1, 0.3, 300), rng.normal(3, 0.6, 200)])
    scaled = ((losses - losses.min()) / np.ptp(losses))[:, None]
    mixture = GaussianMixture(2, reg_covar=5e-4, tol=1e-6, random_state=0).fit(scaled)
    expected = mixture.predict_proba(scaled)[:, mixture.means_.argmin()]
    with_strays = np.append(losses, [1e6, -1.0])
    found = similarity.low_loss_posterior(with_strays, np.arange(502) < 500)
    close(found, np.append(expected, [0, 0]), atol=0.01)
