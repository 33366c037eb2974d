import numpy as np
import pytest

from tests.methods.noisy.harness import INDEX, LABELED, RATES, ROWS, Case
from wsc_jax.errors import UserError
from wsc_jax.methods.noisy.forward import Forward

pytestmark = pytest.mark.usefixtures("quick_compilation")


def corrected(case, transition):
    def definition(params, _):
        return np.mean(
            [-np.log(case.p(params, i) @ transition[:, case.labels[i]]) for i in LABELED]
        )

    return definition


def test_a_known_transition_corrects_from_the_start():
    case = Case(Forward, transition="known")
    estimate = case.check(corrected(case, RATES))
    joint = case.p(case.params, 0) * RATES[:, case.labels[0]]
    np.testing.assert_allclose(estimate[0], joint / joint.sum(), atol=1e-6)


def test_anchors_are_taken_once_after_the_warm_up():
    case = Case(Forward, warmup=0.1)
    predictions = np.array([case.p(case.params, i) for i in range(ROWS)])
    case.check(corrected(case, np.eye(3)), step=0)
    case.end_epoch(2)
    estimate = case.check(corrected(case, np.eye(3)), step=3)
    np.testing.assert_allclose(estimate, predictions, atol=1e-6)

    case.end_epoch(4)
    case.memory["predictions"]["rows"][INDEX] = 1 / 3
    case.end_epoch(6)
    # Of eight rows, the one at the 97th percentile is the top one.
    case.check(corrected(case, predictions[predictions.argmax(axis=0)]), step=6)


def test_a_known_transition_needs_true_labels():
    with pytest.raises(UserError, match=r"forward\.transition=estimated"):
        Case(Forward, rates=None, transition="known")
