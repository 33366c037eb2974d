"""What the trainer relies on, checked for every method."""

import re

import chex
import jax
import numpy as np
import pytest
from jax.extend.core import jaxpr_as_fun

from tests.tiny import tiny_config
from wsc_jax.config.settings import Settings
from wsc_jax.data.feeds import DeviceFeed
from wsc_jax.data.feeds.device import compile_loop
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.experiment.learner import build_learner
from wsc_jax.experiment.runs.checkpoint import from_arrays, to_arrays
from wsc_jax.experiment.training_data import Facts
from wsc_jax.labels import LabelKind, WeakLabels
from wsc_jax.methods import METHODS
from wsc_jax.training.epochs import Epochs, weights_to_draw_by

pytestmark = pytest.mark.slow

ROWS, CLASSES, FEATURES, BATCH, EPOCHS = 32, 4, 6, 16, 4
STEPS = EPOCHS * ROWS // BATCH
NOISY, PARTIAL, BOTH = LabelKind.NOISY, LabelKind.PARTIAL, LabelKind.NOISY_PARTIAL

# The variants with every stage and term. Sel-CL shares MOIT's fine-tuning.
FULLEST = {
    "moit": {"moit.fine_tune": 0.5},
    "cores": {"cores.retrain": 0.5},
    "dirk": {"dirk.contrast_weight": 1},
}
EVERY_METHOD = [
    (kind, {"method": name, **FULLEST.get(name, {})})
    for name, method in METHODS.items()
    for kind in (NOISY, PARTIAL)
    if kind in method.accepts and (name, kind) != ("ce", PARTIAL)
]
STATEFUL_VARIANTS = [
    (BOTH, {"method": "wsc", "wsc.weights.volume": 0.01, "wsc.weights.balance": 0.1}),
    (NOISY, {"wsc.similarity": "bootstrap", "wsc.prior": "labels", "wsc.temperature": 0.5}),
    (NOISY, {"wsc.similarity": "inverse", "wsc.environment": "estimated"}),
    (PARTIAL, {"wsc.similarity": "posterior", "wsc.environment": "estimated"}),
    (PARTIAL, {"wsc.similarity": "enhancement", "wsc.supervised": "sat"}),
    (NOISY, {"method": "ce", "add_wsc": True}),
    (NOISY, {"wsc.contrast": "supcon"}),
]


def make_data(kind):
    rng = np.random.default_rng(0)
    classes = np.arange(ROWS) % CLASSES
    candidates = np.eye(CLASSES, dtype=bool)[classes]
    if kind.is_ambiguous:
        candidates |= rng.random(candidates.shape) < 0.4
    labeled = np.arange(ROWS) % 7 != 0
    inputs = rng.normal(size=(CLASSES, FEATURES))[classes] + rng.normal(size=(ROWS, FEATURES))
    return {
        "inputs": inputs.astype(np.float32),
        "candidates": candidates | ~labeled[:, None],
        "labeled": labeled,
        "index": np.arange(ROWS, dtype=np.int32),
    }


def make_learner(kind, values):
    sizes = {"epochs": EPOCHS, "batch_size": BATCH, "augment.noise": 0.3}
    facts = Facts(
        class_names=list("abcd"),
        kind=kind,
        num_examples=ROWS,
        example_shape=[FEATURES],
        input_shape=[FEATURES],
        mean=[0.0] * FEATURES,
        std=[1.0] * FEATURES,
        class_shares=[0.25] * CLASSES,
        mean_candidates=2.2 if kind.is_ambiguous else 1.0,
        candidate_rates=(0.6 * np.eye(CLASSES) + 0.1).tolist(),
        inputs_digest="",
    )
    return build_learner(Settings.from_config(tiny_config(sizes, values)), facts, "cpu")


def first_with_step(learner, stage):
    return next(each.start for each in learner.stages if each.has_the_step_of(stage))


def distinct_steps(learner):
    return {first_with_step(learner, stage) for stage in learner.stages}


def traced_once(learner, state):
    """The train step. Each set of devices would otherwise trace and differentiate it anew."""
    jaxpr, result = jax.make_jaxpr(learner.train_step, return_shape=True)(
        state, learner.batch_shapes()
    )
    run, tree = jaxpr_as_fun(jaxpr), jax.tree.structure(result)
    return lambda *arguments: tree.unflatten(run(*jax.tree.leaves(arguments)))


class Stepper:
    """The training loop's steps, with programs that several runs share."""

    def __init__(self, learner, devices, traced):
        self.learner, self.placement, self.traced = learner, Placement(devices, BATCH), traced
        self.feed = DeviceFeed(
            np.zeros((ROWS, FEATURES)), WeakLabels(None, None), BATCH, 0, devices
        )
        self.epochs, self.steps = Epochs(learner, self.feed), {}

    def step_of(self, epoch):
        first = first_with_step(self.learner, self.learner.stage_at(epoch))
        if first not in self.steps:
            shapes = self.learner.at_epoch(first).batch_shapes()
            self.steps[first] = self.placement.compile_step(self.traced[first], self.state, shapes)
        return self.steps[first]

    def run(self, data, state, start, stop):
        self.feed.inputs, self.feed.columns = data["inputs"], data
        self.state, logged = self.placement.replicate(jax.tree.map(np.copy, state)), []
        for step in range(start, stop):
            epoch, place = divmod(step, 2)
            if not place:
                self.state = self.epochs.begin(self.state, epoch)
            draws = self.learner.stage_at(epoch).drawn_views
            rows = self.feed.rows(
                epoch, (lambda: weights_to_draw_by(self.state)) if draws else None
            )
            batch = {name: column[rows[place]] for name, column in data.items()}
            batch = jax.device_put(batch, self.placement.batched)
            self.state, metrics = self.step_of(epoch)(self.state, batch)
            logged.extend(np.asarray(metrics.values))
            if place:
                self.state = self.epochs.end(self.state)
        return jax.device_get(self.state), np.array(logged)


def case_name(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else str(value)


@pytest.mark.usefixtures("quick_randomness")
@pytest.mark.parametrize(("kind", "values"), EVERY_METHOD + STATEFUL_VARIANTS, ids=case_name)
def test_contract(kind, values, monkeypatch):
    # A beta distribution's sampler takes seconds to compile.
    monkeypatch.setattr(
        jax.random, "beta", lambda key, a, b, shape=(): jax.random.uniform(key, shape)
    )
    learner, data = make_learner(kind, values), make_data(kind)
    start = jax.device_get(jax.jit(learner.initial_state)(np.uint32(0)))
    traced = {at: traced_once(learner.at_epoch(at), start) for at in distinct_steps(learner)}

    one, four = (Stepper(learner, jax.devices()[:count], traced) for count in (1, 4))
    end, metrics = one.run(data, start, 0, STEPS)
    assert np.isfinite(metrics).all()
    chex.assert_tree_all_finite(end.params)
    assert not np.allclose(*(jax.tree.leaves(state.params)[0] for state in (start, end)))

    for pause in {3, *(2 * stage.start for stage in learner.stages[1:])}:
        middle, _ = one.run(data, start, 0, pause)
        resumed, _ = one.run(data, from_arrays(start, to_arrays(middle)), pause, STEPS)
        chex.assert_trees_all_equal(resumed, end)

    # With no label, a method that selects rows has none to select.
    clean = np.eye(CLASSES, dtype=bool)[np.arange(ROWS) % CLASSES]
    for candidates, labeled in ((clean, True), (np.ones_like(clean), False)):
        edge = {**data, "candidates": candidates, "labeled": np.full(ROWS, labeled)}
        chex.assert_tree_all_finite(one.run(edge, start, 0, STEPS))

    sharded_end, sharded_metrics = four.run(data, start, 0, STEPS)
    np.testing.assert_allclose(sharded_metrics, metrics, rtol=2e-3, atol=2e-4)
    chex.assert_trees_all_close(sharded_end.variables, end.variables, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize(
    ("kind", "values"), [case for case in EVERY_METHOD if case[1]["method"] != "wsc"], ids=case_name
)
def test_every_method_takes_the_wsc_term(kind, values):
    learner = make_learner(kind, {**values, "add_wsc": True})
    state = jax.eval_shape(learner.initial_state, np.uint32(0))
    for staged in map(learner.at_epoch, distinct_steps(learner)):
        batch = staged.batch_shapes()
        assert "loss/wsc" in jax.eval_shape(staged.train_step, state, batch)[1].names
    # Of any number of rows, as in an export.
    inputs = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"rows, {FEATURES}"), np.float32)
    probabilities, _ = jax.eval_shape(learner.predict, state.variables, inputs)
    assert probabilities.shape == (inputs.shape[0], CLASSES)


def one_step(placement, learner, state):
    return placement.compile_step(learner.train_step, state, learner.batch_shapes())


def many_steps(placement, learner, state):
    table = placement.replicate(make_data(PARTIAL))
    return compile_loop(placement, learner.train_step, state, table, BATCH)


@pytest.mark.parametrize("compile", [one_step, many_steps])
def test_a_step_copies_no_per_example_table(monkeypatch, compile):
    monkeypatch.setitem(globals(), "ROWS", 77_777)
    learner = make_learner(PARTIAL, {})
    state = jax.eval_shape(learner.initial_state, np.uint32(0))
    program = compile(Placement(jax.devices()[:1], BATCH), learner, state).as_text()
    assert "f32[77777,4]" in program
    assert not re.search(r"f32\[77777,4\]\S* copy\(", program)
