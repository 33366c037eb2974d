"""Each method's space, and trials that really train."""

import dataclasses

import jax
import numpy as np
import pytest

from tests.tiny import NOISY, tiny_config
from wsc_jax.compare.search.shared_step import COLUMN, sharing_learner_and_feed
from wsc_jax.compare.search.space import space_of, with_values
from wsc_jax.compare.search.training import Trainer, prepare_for_trials
from wsc_jax.config.settings import Settings
from wsc_jax.experiment.learner import learner_and_feed
from wsc_jax.methods import METHODS, OneOf

pytestmark = pytest.mark.usefixtures("quick_compilation")
RATE = "optimizer.learning_rate"


def settings_of(method, *layers):
    return Settings.from_config(tiny_config(NOISY, {"method": method}, *layers))


@pytest.fixture(scope="module")
def prepared():
    return prepare_for_trials(settings_of("ce"))


@pytest.mark.parametrize("method", METHODS)
def test_a_method_with_options_searches_some_and_may_keep_its_defaults(method):
    settings = settings_of(method)
    own = {key: values for key, values in space_of(settings).items() if key.startswith(method)}
    assert bool(own) == bool(vars(settings.options))
    for key, values in own.items():
        assert not isinstance(values, OneOf) or settings.identity()[key] in values.values


def step_of(learner, feed):
    state = jax.eval_shape(learner.initial_state, 0)
    return jax.jit(learner.train_step).lower(state, feed.batch_shapes()).as_text()


@pytest.mark.slow
def test_trials_share_one_program_which_takes_the_step_of_an_ordinary_run(prepared):
    values = {RATE: 0.1, "optimizer.weight_decay": 0.2, "elr.weight": 7.0, "elr.momentum": 0.4}
    first = settings_of("elr", {"optimizer.weight_decay": 0.01, "model.backbone": "linear"})
    second = with_values(first, values)
    learner, feed = sharing_learner_and_feed(first, prepared, list(values))
    other = sharing_learner_and_feed(second, prepared, list(values))
    assert step_of(learner, feed) == step_of(*other)

    batch = {name: column[np.arange(16)] for name, column in other[1].columns.items()}
    batch["index"], results = np.arange(16), []
    for each in (learner, learner_and_feed(second, prepared)[0]):
        state, step = jax.jit(each.initial_state)(0), jax.jit(each.train_step)
        results.append(jax.tree.leaves(step(step(state, batch)[0], batch)[0].variables))
    for shared, ordinary in zip(*results, strict=True):
        np.testing.assert_allclose(shared, ordinary, atol=1e-5)


def test_a_number_that_counts_epochs_stays_a_constant(prepared):
    settings = settings_of("forward", {"model.backbone": "linear"})
    learner, feed = sharing_learner_and_feed(settings, prepared, [RATE, "forward.warmup"])
    assert COLUMN in feed.columns
    assert step_of(learner, feed) == step_of(learner_and_feed(settings, prepared)[0], feed)


@pytest.mark.slow
def test_a_poor_trial_stops_halfway_and_a_broken_one_fails(prepared):
    settings = settings_of("ce", {"model.backbone": "linear", "epochs": 4})
    trainer = Trainer(settings, space_of(settings), prepared, "likelihood", tests=True)
    whole = trainer.run(0, {}, lambda checks: False)
    pruned = trainer.run(1, {}, lambda checks: True)
    assert (whole.state, len(whole.checks)) == ("finished", 2)
    assert (pruned.state, pruned.checks, pruned.test_accuracy) == ("pruned", whole.checks[:1], None)
    assert pruned.scores["likelihood"] == whole.checks[0] != whole.scores["likelihood"]
    broken = trainer.run(2, {RATE: 1e30, "optimizer.weight_decay": 1.0}, None)
    assert (broken.state, broken.scores) == ("failed", {})


@pytest.mark.parametrize(("weak", "sizes"), [(True, (40, 7)), (False, (36, 4))])
def test_the_datas_own_validation_split_serves_only_with_weak_labels(tmp_path, weak, sizes):
    x, y = np.random.default_rng(0).random((47, 3)), np.arange(47) % 2
    arrays = {"train_images": x[:40], "crowd": y[:40], "val_images": x[40:], "val_labels": y[40:]}
    np.savez(tmp_path / "a.npz", **arrays, **({"val_crowd": y[40:]} if weak else {}))
    settings = settings_of("ce", {"labels.kind": "given", "labels.rate": 0})
    data = dataclasses.replace(settings.data, name="npz", dir=str(tmp_path / "a.npz"))
    prepared = prepare_for_trials(dataclasses.replace(settings, data=data))
    assert (len(prepared.train), len(prepared.validation)) == sizes
