import numpy as np
import pytest

from tests.methods.noisy.harness import LABELED, STEPS_PER_EPOCH, Case
from wsc_jax.errors import UserError
from wsc_jax.methods.noisy.coteaching import Coteaching

pytestmark = pytest.mark.usefixtures("quick_compilation")


def exchanged(case, count):
    def loss(params, network, i):
        return -np.log(case.p(params, i, network=network)[case.labels[i]])

    def picked(params, network):
        return sorted(LABELED, key=lambda i: loss(params, network, i))[:count]

    def definition(params, fixed):
        first = np.mean([loss(params, "network", i) for i in picked(fixed, "peer")])
        return first + np.mean([loss(params, "peer", i) for i in picked(fixed, "network")])

    if count < len(LABELED):
        assert set(picked(case.params, "network")) != set(picked(case.params, "peer"))
    return definition


def test_the_dropped_share_rises_to_the_measured_noise_rate():
    case = Case(Coteaching, ramp=0.15)  # three epochs, to a rate of one half
    for epoch, count in [(0, 6), (2, 4), (3, 3), (19, 3)]:
        case.check(exchanged(case, count), step=epoch * STEPS_PER_EPOCH)


def test_a_given_noise_rate_needs_no_true_labels():
    case = Case(Coteaching, rates=None, noise_rate=0.67)
    case.check(exchanged(case, 2), step=30)
    with pytest.raises(UserError, match=r"Set coteaching\.noise_rate"):
        Case(Coteaching, rates=None)
