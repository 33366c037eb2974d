import functools
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from wsc_jax import sat_loss
from wsc_jax.losses import noisy, partial, regularizers
from wsc_jax.transition import transition_matrix

pytestmark = pytest.mark.usefixtures("quick_compilation")

REFERENCE = np.load(Path(__file__).parents[1] / "fixtures" / "reference_losses.npz")
close = functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)

rng = np.random.default_rng(0)
LOGITS = 2 * rng.normal(size=(6, 5))
CANDIDATES = (rng.random((6, 5)) < 0.4) | np.eye(5, dtype=bool)[[0, 1, 2, 3, 4, 0]]
T = rng.dirichlet(np.ones(5), 5)
TARGET = np.array([0.5, 0.0, 0.2, 0.2, 0.1])


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=-1, keepdims=True)


def with_target(loss):
    return lambda logits, _: loss(logits, jnp.broadcast_to(TARGET, logits.shape))


# Each loss beside its definition for one row of probabilities `p` and candidates `c`.
LOSSES = {
    "sat": (sat_loss, lambda p, c: -np.log(1 - np.prod(1 - p[c]))),
    "non_candidate": (partial.non_candidate_loss, lambda p, c: -np.log(1 - p[~c]).sum()),
    "average": (partial.average_loss, lambda p, c: -np.log(p[c]).mean()),
    "likelihood": (partial.likelihood_loss, lambda p, c: -np.log(p[c].sum())),
    "forward": (
        functools.partial(noisy.forward_loss, transition=T),
        lambda p, c: -np.log((p @ T)[c].sum()),
    ),
    "consistency": (with_target(regularizers.consistency_loss), lambda p, c: -TARGET @ np.log(p)),
    "divergence": (
        with_target(regularizers.divergence_loss),
        lambda p, c: sum(t * np.log(t / q) for t, q in zip(TARGET, p, strict=True) if t),
    ),
}


def complex_step_gradient(function, x):
    gradient = np.zeros(x.shape)
    for position in np.ndindex(x.shape):
        nudged = x.astype(complex)
        nudged[position] += 1e-20j
        gradient[position] = function(nudged).imag / 1e-20
    return gradient


def values_and_gradient(loss, logits, candidates):
    def total(logits):
        values = loss(logits, candidates)
        return values.sum(), values

    return jax.jit(jax.grad(total, has_aux=True))(logits)[::-1]


@pytest.mark.parametrize("name", LOSSES)
def test_matches_its_definition(name):
    loss, definition = LOSSES[name]

    def slow(logits):
        return np.array([definition(*row) for row in zip(softmax(logits), CANDIDATES, strict=True)])

    values, gradient = values_and_gradient(loss, LOGITS, CANDIDATES)
    close(values, slow(LOGITS))
    close(gradient, complex_step_gradient(lambda logits: slow(logits).sum(), LOGITS))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("name", LOSSES)
def test_is_finite_at_extremes(name, dtype):
    logits = jnp.array([[100, -100, -100, -100, -100], [100, 100, -100, 0, 0]] * 4, dtype)
    sets = [[1, 0, 0, 0, 0], [0, 0, 1, 1, 0], [1, 1, 1, 1, 1], [0, 0, 0, 0, 0]]
    values, gradient = values_and_gradient(LOSSES[name][0], logits, np.repeat(sets, 2, 0) > 0)
    assert values.dtype == jnp.float32
    chex.assert_tree_all_finite((values, gradient))


def test_sat_is_exact_where_the_direct_form_is_infinite():
    logits = np.array([[100.0, -100, -100]] * 2)
    values, gradient = values_and_gradient(sat_loss, logits, np.array([[0, 1, 0], [0, 1, 1]]) > 0)
    close(values, [200, 200 - np.log(2)])
    close(gradient, [[1, -1, 0], [1, -0.5, -0.5]])


def test_forward_loss_matches_the_authors_numbers():
    transition = transition_matrix(jnp.full((10, 10), -REFERENCE["forward/init_scale"]))
    close(transition, REFERENCE["forward/transition"])
    loss = functools.partial(noisy.forward_loss, transition=transition)
    observed = np.eye(10, dtype=bool)[REFERENCE["forward/labels"]]
    values, gradient = values_and_gradient(loss, REFERENCE["forward/logits"], observed)
    close(values.mean(), REFERENCE["forward/loss"])
    close(gradient / len(values), REFERENCE["forward/grad_logits"])


def test_non_candidate_loss_matches_the_authors_numbers():
    inputs = (REFERENCE[f"non_candidate/{name}"] for name in ("logits", "candidates"))
    values, gradient = values_and_gradient(partial.non_candidate_loss, *inputs)
    close(values.mean(), REFERENCE["non_candidate/loss"])
    close(gradient / len(values), REFERENCE["non_candidate/grad_logits"])


@pytest.mark.parametrize("prior", [None, TARGET])
def test_balance_matches_its_definition(prior):
    rows = np.array([1, 1, 0, 1, 0, 1], bool)

    def slow(logits):
        return -(np.full(5, 0.2) if prior is None else prior) @ np.log(
            softmax(logits[rows]).mean(0)
        )

    value, gradient = jax.value_and_grad(regularizers.balance_loss)(LOGITS, prior, rows)
    close(value, slow(LOGITS))
    close(gradient, complex_step_gradient(slow, LOGITS))


@pytest.mark.parametrize("labeled", [True, False])
def test_balance_is_finite_on_one_extreme_row(labeled):
    balance = jax.value_and_grad(regularizers.balance_loss)
    value, gradient = balance(jnp.array([[100.0, -100.0]]), None, jnp.array([labeled]))
    close(value, 100 * labeled)
    chex.assert_tree_all_finite(gradient)


def test_volume_matches_its_definition():
    value, gradient = jax.value_and_grad(noisy.volume_loss)(T)
    close(value, np.log(abs(np.linalg.det(T))))
    close(gradient, np.linalg.inv(T).T, rtol=1e-4)


def test_targets_carry_no_gradient():
    for loss in (regularizers.consistency_loss, regularizers.divergence_loss):
        assert not jax.grad(lambda t, loss=loss: loss(LOGITS, t).sum())(softmax(-LOGITS)).any()


def test_mismatched_shapes_are_refused():
    with pytest.raises(AssertionError):
        sat_loss(LOGITS, CANDIDATES[:, 0])
