"""Training in memory, with observers and backbones of one's own."""

import re
from pathlib import Path

import chex
import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.tiny import NOISY, PARTIAL, TINY, tiny_config
from wsc_jax.config import recipe
from wsc_jax.config.settings import Settings
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.feeds import DeviceFeed, StreamedFeed, device
from wsc_jax.data.sources import DataSpec, is_streamed, load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment import assemble, load_run, train_and_evaluate
from wsc_jax.experiment.learner import learner_and_feed, prepare_in_memory
from wsc_jax.images.files import ImageFiles
from wsc_jax.models import register_backbone
from wsc_jax.training import Observer, loop, train
from wsc_jax.training.model import Model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("quick_compilation", "own_registrations_are_forgotten"),
]

IMAGES = load_dataset(DataSpec(), 0).test.inputs[:5]


class Weights(Observer):
    """Keeps the weights, as they are trained, after every step."""

    def __init__(self):
        self.seen = []

    def is_due(self, training, step):
        return True

    def observe(self, training):
        self.seen.append(jax.tree.map(np.array, training.state.params))


def test_a_model_trained_in_memory_equals_that_of_a_run_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = tiny_config(NOISY)
    model = train(*assemble(config))
    assert not list(tmp_path.iterdir())
    train_and_evaluate(config, "run")
    run = load_run("run")
    assert model.step == run.step == 6
    chex.assert_trees_all_equal(model.variables, run.variables)
    np.testing.assert_array_equal(model.predict(IMAGES), run.predict(IMAGES))


def test_observers_look_when_due_and_can_record_and_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_A_DISPATCH_ON_CPU", 1e9)
    dispatches = []

    class Mine(Observer):
        def glance(self, training):
            dispatches.append(training.step)

        def observe(self, training):
            training.record({"mine": training.model().step})
            if training.step == 9:
                training.stop = training.step

    config = tiny_config({"epochs": 20, "eval_every": 20, "log_every": 5})
    summary = train_and_evaluate(config, tmp_path, [Mine()])
    assert dispatches == [1, 3, 5, 6, 9]
    assert (summary["step"], summary["finished"]) == (9, False)
    assert [line.get("mine") for line in load_run(tmp_path).history] == [3, None, 6, 9]
    assert (tmp_path / "metrics.jsonl").read_text().count('"mine"') == 3


def test_the_manuals_examples_run(tmp_path, monkeypatch, capsys):
    def small(*layers):
        return recipe(*layers, TINY, {"epochs": 1})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wsc_jax.config.recipe", small)
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    names = {"images": np.resize(IMAGES, (48, 8, 8, 1)), "labels": np.arange(48) % 10}
    for source in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(source, names)
    assert names["probabilities"].shape == (48, 10)
    assert names["summary"]["finished"]
    assert "step 3:" in capsys.readouterr().out
    state = jax.eval_shape(assemble(names["get_config"]())[0].initial_state, np.uint32(0))
    assert "Conv_0" in state.params["network"]["backbone"]


@pytest.mark.parametrize(("labels", "method"), [(NOISY, "wsc"), (PARTIAL, "pico")])
def test_a_backbone_of_ones_own_may_use_dropout(labels, method, tmp_path):
    class Dropping(nn.Module):
        hidden: tuple

        @nn.compact
        def __call__(self, x, train):
            x = nn.Dense(self.hidden[0])(x.reshape(len(x), -1))
            mask = nn.Dropout(0.5, deterministic=not train)(jax.numpy.ones(64))
            if train and self.is_mutable_collection("batch_stats"):
                self.variable("batch_stats", "mask", lambda: mask).value = mask
            return x * mask[: x.shape[1]]

    masks = []

    class Masks(Observer):
        def observe(self, training):
            masks.append(training.model().variables["batch_stats"]["network"]["backbone"]["mask"])

    register_backbone("dropping", Dropping)
    config = tiny_config(labels, {"method": method, "model.backbone": "dropping"})
    train_and_evaluate(config, tmp_path, [Masks()])
    assert set(masks[0]) == {0, 2}
    assert (masks[0] != masks[1]).any()
    run = load_run(tmp_path)
    np.testing.assert_array_equal(run.predict(IMAGES), run.predict(IMAGES))


def test_a_backbone_that_cannot_work_is_named():
    with pytest.raises(UserError, match="class"):
        register_backbone("made", nn.Dense(3))

    class Unpooled(nn.Module):
        def __call__(self, x, train):
            return x

    register_backbone("unpooled", Unpooled)
    with pytest.raises(UserError, match=r"'unpooled' gives shape \(48, 8, 8, 1\)"):
        train(*assemble(tiny_config({"model.backbone": "unpooled"})))


def test_the_average_of_the_weights_predicts_and_resumes(tmp_path):
    values = {"method": "ce", "optimizer.average": 0.5, "optimizer.accumulate": 2}
    weights = Weights()
    for last in (3, 0):
        train_and_evaluate(tiny_config(values, {"max_steps": last}), tmp_path, [weights])
    shares = 0.5 ** np.arange(6)[::-1]
    wanted = jax.tree.map(lambda *each: np.average(each, axis=0, weights=shares), *weights.seen)
    chex.assert_trees_all_close(load_run(tmp_path).variables["params"], wanted, atol=1e-6)
    kernels = [params["network"]["classifier"]["Dense_0"]["kernel"] for params in weights.seen]
    moves = [(a != b).any() for a, b in zip(kernels, kernels[1:], strict=False)]  # noqa: RUF007
    assert moves == [True, False, True, False, True]


def untrained(*layers):
    learner, _ = assemble(tiny_config(*layers))
    return Model(learner, jax.jit(learner.initial_state)(np.uint32(0)).variables, 0, [])


@pytest.mark.parametrize(
    ("values", "diagonal"),
    [
        ({"method": "gfws"}, np.e / (np.e + 9)),
        ({"method": "gfws", "add_wsc": True}, np.e / (np.e + 9)),
        ({"method": "forward"}, 1.0),
        ({"method": "ce"}, None),
    ],
)
def test_a_method_that_learns_a_transition_matrix_gives_it(values, diagonal):
    transition = untrained(NOISY, values).transition
    if diagonal is None:
        assert transition is None
    else:
        np.testing.assert_allclose(transition.diagonal(), diagonal, rtol=1e-5)
        np.testing.assert_allclose(transition.sum(axis=1), 1, rtol=1e-5)


def test_wider_integers_are_never_wrapped():
    model = untrained({"method": "ce"})
    np.testing.assert_array_equal(model.predict(IMAGES.astype(np.uint16)), model.predict(IMAGES))
    for dtype in (np.uint16, np.uint32, np.uint64):
        with pytest.raises(UserError, match=r"hold 256, and this run takes uint8"):
            model.predict(IMAGES.astype(dtype) + 1)


def test_auto_streams_files_tfds_and_what_does_not_fit(monkeypatch):
    def chosen():
        settings = Settings.from_config(tiny_config())
        dataset = Dataset(Split(np.resize(IMAGES, (48, 8, 8, 1)), np.arange(48) % 2), None, "ab")
        return type(learner_and_feed(settings, prepare_in_memory(settings, dataset))[1])

    assert is_streamed(DataSpec("cifar10n"), IMAGES)
    assert is_streamed(DataSpec("cub200"), Split(ImageFiles(["a"], 8), None).take([0]).inputs)
    assert chosen() is DeviceFeed
    monkeypatch.setattr(device, "BYTES_ON_CPU", 1000)
    assert chosen() is StreamedFeed
    monkeypatch.setattr(StreamedFeed, "is_available", lambda: False)
    assert chosen() is DeviceFeed
