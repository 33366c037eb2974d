import math

import jax
import numpy as np
import pytest

from wsc_jax.labels import LabelKind
from wsc_jax.methods.base import Task
from wsc_jax.training.optimizer import OptimizerSpec, learning_rate_schedule, make_optimizer

TASK = Task(LabelKind.NOISY, 2, 1000, 100, 20, np.full(2, 0.5), 1.0)  # ten steps an epoch


def cosine(step):
    return 2e-4 + (0.02 - 2e-4) * (1 + math.cos(math.pi * step / 200)) / 2


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({}, {step: cosine(step) for step in (0, 57, 200)}),
        ({"schedule": "cosine_by_epoch"}, {9: 0.02, 57: cosine(50)}),
        ({"schedule": "steps", "drops": (0.8, 0.9)}, {159: 0.02, 160: 0.002, 180: 0.0002}),
        (
            {"schedule": "constant", "reference_batch_size": 25, "warmup_epochs": 2},
            {0: 0.004, 9: 0.04, 19: 0.08, 199: 0.08},
        ),
    ],
)
def test_schedules(options, rates):
    schedule = learning_rate_schedule(OptimizerSpec(**options), TASK)
    assert {step: float(schedule(step)) for step in rates} == pytest.approx(rates, rel=1e-5)


@pytest.mark.parametrize("decay_biases", [False, True])
def test_two_steps_match_sgd_by_hand(decay_biases):
    spec = OptimizerSpec(weight_decay=0.5, decay_biases=decay_biases)
    optimizer = make_optimizer(spec, lambda step: 0.1, {"transition": 0.2, "projector": 0.0})
    matrix = np.ones((1, 1))
    params = {
        "kernel": matrix,
        "bias": np.ones(1),
        "transition": matrix,
        "projector": {"w": matrix},
    }
    grads, state = params, optimizer.init(params)
    for _ in range(2):
        updates, state = optimizer.update(grads, state, params)
        params = jax.tree.map(np.add, params, updates)

    def by_hand(decay):
        velocity = 1 + decay
        value = 1 - 0.1 * velocity
        return value - 0.1 * (0.9 * velocity + 1 + decay * value)

    assert params["kernel"].item() == pytest.approx(by_hand(0.5))
    assert params["bias"].item() == pytest.approx(by_hand(0.5 * decay_biases))
    assert params["transition"].item() == pytest.approx(0.6)
    assert params["projector"]["w"].item() == 1
