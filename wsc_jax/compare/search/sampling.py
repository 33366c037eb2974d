"""Optuna's part: which values to try next, and whether a trial is worth finishing.

Each answer comes from a new study of the trials so far, with a seed of its own. So a search needs
no database, and one that was stopped goes on as if it had not been.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from wsc_jax.compare.search.plan import Trial
from wsc_jax.methods.space import Between, OneOf, Space

RANDOM_TRIALS = 8  # before TPE begins to follow the scores
NEVER_PRUNED = 4  # trials that must finish before any is pruned
STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


def random_values(space: Space, seed: int, number: int) -> dict[str, Any]:
    """Each key has its own seed, so every method gets the same rates and decays."""
    values = {}
    for key in space:
        sampler = optuna.samplers.RandomSampler(_seed(seed, number, zlib.crc32(key.encode())))
        values.update(_ask(_study(sampler=sampler), {key: space[key]}))
    return values


def promising_values(
    space: Space, seed: int, number: int, earlier: Sequence[Trial], criterion: str
) -> dict[str, Any]:
    if number < RANDOM_TRIALS or not any(trial.state == "finished" for trial in earlier):
        return random_values(space, seed, number)
    study = _study(sampler=optuna.samplers.TPESampler(n_startup_trials=0, seed=_seed(seed, number)))
    study.add_trials([_for_optuna(trial, space, criterion) for trial in earlier])
    return _ask(study, space)


def is_poor(checks: Sequence[float], earlier: Sequence[Trial], criterion: str) -> bool:
    """Whether a trial with these scores so far is below the median of the finished ones."""
    study = _study(pruner=optuna.pruners.MedianPruner(NEVER_PRUNED))
    study.add_trials([_for_optuna(trial, {}, criterion) for trial in earlier])
    running = study.ask()
    for step, value in enumerate(checks):
        running.report(value, step)
    return running.should_prune()


def _seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def _study(**parts: Any) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It announces every study.
    try:
        return optuna.create_study(direction="maximize", **parts)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(values: Between | OneOf) -> BaseDistribution:
    if isinstance(values, Between):
        return FloatDistribution(values.low, values.high, log=values.low > 0)
    return CategoricalDistribution(range(len(values.values)))  # Optuna takes no tuples.


def _ask(study: optuna.Study, space: Space) -> dict[str, Any]:
    drawn = study.ask({key: _distribution(values) for key, values in space.items()}).params
    return {
        key: values.values[drawn[key]]
        if isinstance(values, OneOf)
        else float(np.clip(float(f"{drawn[key]:.3g}"), values.low, values.high))
        for key, values in space.items()
    }


def _for_optuna(trial: Trial, space: Space, criterion: str) -> optuna.trial.FrozenTrial:
    params = _inside(trial.values, space)
    return optuna.trial.create_trial(
        # TPE ignores a failed trial, and would try there again. A pruned one counts as poor.
        state=STATES.get(trial.state, TrialState.PRUNED),
        value=trial.scores[criterion] if trial.state == "finished" else None,
        params=params,
        distributions={key: _distribution(space[key]) for key in params},
        intermediate_values=dict(enumerate(trial.checks)),
    )


def _inside(values: Mapping[str, Any], space: Space) -> dict[str, Any]:
    """The config's own values, which are the first trial, may lie outside the space."""
    inside = {}
    for key, allowed in space.items():
        if isinstance(allowed, OneOf) and values[key] in allowed.values:
            inside[key] = allowed.values.index(values[key])
        elif isinstance(allowed, Between) and allowed.low <= values[key] <= allowed.high:
            inside[key] = values[key]
    return inside
