import numpy as np
import pytest

from tests.methods.noisy.harness import LABELED, Case
from wsc_jax.methods.noisy.elr import ELR

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_two_visits_match_the_definition():
    case = Case(ELR)
    first = case.params
    for share_of_first in (0.0, 0.7 * 0.3):

        def target(fixed, i, share=share_of_first):
            return share * case.p(first, i) + 0.3 * case.p(fixed, i)

        def definition(params, fixed):
            total = 0
            for i in LABELED:
                p = case.p(params, i)
                total += -np.log(p[case.labels[i]]) + 3 * np.log(1 - p @ target(fixed, i))
            return total / len(LABELED)

        estimate, expected = case.check(definition), target(case.params, 0)
        np.testing.assert_allclose(estimate[0], expected / expected.sum(), atol=1e-6)
        case.params = {"network": {"w": case.rng.normal(size=(2, 3))}}
