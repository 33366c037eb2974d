import jax.numpy as jnp
import numpy as np
import pytest

from wsc_jax import transition

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize(("error_rate", "classes"), [(0.1, 2), (0.4, 10), (0.8, 100)])
def test_equal_weights_give_their_error_rate(error_rate, classes):
    odds = error_rate / (1 - error_rate) / (classes - 1)  # of each wrong label to the right one
    matrix = transition.transition_matrix(jnp.full((classes, classes), np.log(odds / (1 - odds))))
    np.testing.assert_allclose(matrix.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(matrix.diagonal(), 1 - error_rate, rtol=1e-4)


def test_anchors_recover_an_asymmetric_matrix():
    rng = np.random.default_rng(0)
    true = np.array([[0.7, 0.3, 0.0], [0.1, 0.6, 0.3], [0.2, 0.0, 0.8]])
    observed = rng.dirichlet(np.full(3, 0.1), 2000) @ true
    observed[:100] = np.eye(3)[0]
    estimate = transition.anchor_transition(jnp.asarray(observed), np.arange(2000) >= 100)
    np.testing.assert_allclose(estimate, true, atol=0.01)


def test_mixture_proportions_recover_sigma():
    rng = np.random.default_rng(0)
    sigma, rows = np.array([0.1, 0.3, 0.5, 0.7]), 20_000
    truth = np.eye(4, dtype=bool)[rng.integers(4, size=rows)]
    candidates = truth | (rng.random((rows, 4)) < sigma)
    scores = truth + rng.normal(0, 0.25, truth.shape)
    estimate = transition.estimate_sigma(scores, candidates, np.ones(rows, bool))
    np.testing.assert_allclose(estimate, sigma, atol=0.05)
