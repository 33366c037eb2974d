"""Whole runs, as a user starts them."""

import json
import logging
import re
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.tiny import NOISY, PARTIAL, TINY, as_flags, tiny_config
from wsc_jax import main, methods
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import TrainingError, UserError
from wsc_jax.experiment import load_run, train_and_evaluate
from wsc_jax.experiment.training_data import hold_out
from wsc_jax.labels import WeakLabels
from wsc_jax.training import log, progress
from wsc_jax.training.step import Learner

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("quick_compilation", "own_registrations_are_forgotten"),
]


def command(*layers, config="configs/digits_nll.py", workdir=None):
    where = [f"--workdir={workdir}"] if workdir else []
    return main.main([f"--config={config}", *where, *as_flags(TINY, *layers)])


def test_a_run_leaves_a_folder_that_tells_the_truth(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "TOO_LONG_ON_CPU", 0)
    values = {"epochs": 7, "eval_every": 7, "probe": True, "profile_steps": 1, "labels.rate": 0.25}
    assert command(values, {"data.validation_size": 8, "model.train_projector": False}) == 0
    folder, printed = tmp_path / "runs" / "digits_nll", capsys.readouterr()

    summary = json.loads((folder / "summary.json").read_text())
    history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    accuracies = [record["test_accuracy"] for record in history if "test_accuracy" in record]
    assert (summary["format_version"], summary["step"], len(accuracies)) == (4, 14, 5)
    assert summary["test_accuracy_last5"] == pytest.approx(np.mean(accuracies))
    assert summary["linear_probe_accuracy"] > 0.3
    terms = [value for name, value in history[-1].items() if name.startswith("loss/")]
    assert sum(terms) == pytest.approx(history[-1]["train_loss"], abs=1e-4)
    assert json.loads((folder / "config.json").read_text())["labels"]["rate"] == 0.25

    run, data = load_run(folder), load_dataset(DataSpec(train_size=48, test_size=21), 0)
    predicted = run.predict(data.test.inputs).argmax(axis=1)
    assert summary["test_accuracy"] == (predicted == data.test.targets).mean()
    held_out = np.flatnonzero(np.load(folder / "labels.npz")["held_out"])
    predicted = run.predict(data.train.inputs[held_out]).argmax(axis=1)
    assert summary["validation_accuracy"] == run.labels.candidates[held_out, predicted].mean()
    assert np.ptp(run.transition.diagonal()) > 0
    assert not run.variables["params"]["network"]["projector"]["BatchNorm_0"]["bias"].any()

    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("test_accuracy")] == pytest.approx(accuracies)
    assert list((folder / "tensorboard").rglob("*.xplane.pb"))
    wrong = (run.labels.candidates.argmax(axis=1) != data.train.targets).mean()
    assert f"{wrong:.1%} of the labels are wrong" in printed.err
    assert re.search(r"examples/s .* left", printed.err)
    assert "On this CPU the whole recipe will take" in printed.err
    assert f"test_accuracy: {summary['test_accuracy']:.2%}" in printed.out


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"label.rate": 0.1}, "no config key 'label.rate'"),
        ({"labels.rate": -0.1}, "labels.rate is -0.1"),
        ({"data.name": "cifar10", "data.dir": "/no/such/folder"}, "/no/such/folder"),
        ({"batch_size": 18}, "does not divide among 4 devices"),
        ({"batch_size": 64}, "only 48 training examples"),
        ({"method": "sat"}, "does not take noisy labels"),
        ({"data.validation_size": 40}, "can be spared"),
        ({"augment.crop": "pad", "augment.pad": 9}, "augment.pad"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_run(values, message, tmp_path, capsys):
    assert command(values, workdir=tmp_path) == 2
    errors = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error:")]
    assert len(errors) == 1
    assert message in errors[0]
    assert not list(tmp_path.glob("[!.]*"))


@pytest.mark.parametrize("name", ["config.json", "metrics.jsonl"])
def test_someone_elses_files_are_not_overwritten(name, tmp_path):
    (tmp_path / name).write_text("{}")
    assert command(workdir=tmp_path) == 2
    assert (tmp_path / name).read_text() == "{}"


def test_a_loss_that_is_not_finite_is_named_and_the_last_checkpoint_kept(tmp_path):
    class Fragile(methods.Method):
        def __call__(self, batch, step):
            logits, _ = self.network(batch.views["weak"], train=True)
            terms = {"fine": logits.var(), "fragile": jnp.where(step < 4, 0.0, jnp.inf)}
            return methods.Objective(terms, logits)

    methods.register_method("fragile", Fragile)
    config = tiny_config({"method": "fragile", "checkpoint_every": 3, "log_every": 100})
    with pytest.raises(TrainingError, match=r"step 5 is not finite: term 'fragile' is inf\."):
        train_and_evaluate(config, tmp_path)
    assert load_run(tmp_path).step == 3


def test_vanished_classes_are_reported(tmp_path, caplog):
    methods.register_loss("only_threes", lambda logits, _: -jax.nn.log_softmax(logits)[:, 3])
    values = {"method": "only_threes", "data.test_size": 0, "optimizer.learning_rate": 1}
    with caplog.at_level(logging.WARNING, "wsc_jax"):
        summary = train_and_evaluate(tiny_config(values), tmp_path)
    assert summary["vanished_classes"] == list("012456789")
    assert "vanished from the predictions" in caplog.text


@pytest.mark.parametrize(("labels", "feed"), [(NOISY, "tf_data"), (PARTIAL, "device")])
def test_an_accelerator_is_left_alone_between_logging_steps(labels, feed, tmp_path, monkeypatch):
    """The transfer guard lets reads from a CPU device pass, so those are counted as well."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    events, states = [], []

    def spy(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: (events.append(name), original(*a))[1])

    spy(Learner, "train_step")
    spy(jax, "block_until_ready")
    spy(jax, "device_get")
    spy(log.Log, "absorb")
    array_type, call = type(jnp.zeros(1)), jax.stages.Compiled.__call__
    read = array_type._value.fget
    monkeypatch.setattr(
        array_type, "_value", property(lambda x: (events.append("read"), read(x))[1])
    )

    def step(compiled, state, batch):
        events.append("step")
        states.append(state)
        guard.__enter__() if len(states) == 1 else None
        return call(compiled, state, batch)

    guard = jax.transfer_guard("disallow")
    monkeypatch.setattr(jax.stages.Compiled, "__call__", step)
    values = {"epochs": 9, "eval_every": 9, "log_every": 4, "max_steps": 9, "data.feed": feed}
    try:
        train_and_evaluate(tiny_config(labels, values), tmp_path)
    finally:
        guard.__exit__(None, None, None)

    after_each_step = " ".join(events).split(" step")[1:9]
    assert [bool(gap.strip()) for gap in after_each_step] == [False, False, False, True] * 2
    assert events.count("train_step") == 1
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(states[-1].params))


def test_the_manuals_own_method_trains(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "baselines.md").read_text()
    source = re.search(r"```python\n(.*?)```", manual, re.DOTALL).group(1)
    assert len(source.splitlines()) < 30
    (tmp_path / "mine.py").write_text(source)
    assert command(config=tmp_path / "mine.py", workdir=tmp_path / "run") == 0
    assert load_run(tmp_path / "run").variables["memory"]["past"]["rows"].any()


def test_rare_classes_and_unlabeled_rows_are_not_held_out():
    classes = np.array([0] * 30 + [1] + [-1] * 5)
    held_out = hold_out(WeakLabels.from_classes(classes, 2), 27, seed=0)
    assert classes[held_out].tolist() == [0] * 27


def test_a_stored_config_repeats_its_run_in_a_folder_of_any_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first = Path("Survey [2024]", "run")
    assert command({"max_steps": 2}, workdir=first) == command(workdir=first) == 0
    assert main.main([f"--config={first}/config.json"]) == 0
    for name in ("config.json", "metrics.jsonl", "summary.json"):
        assert Path("runs", "run_repeat", name).read_text() == (first / name).read_text()

    shutil.rmtree(first / "checkpoints")
    assert command(workdir=first) == 0
    assert "finished, but its last checkpoint is gone" in capsys.readouterr().err
    with pytest.raises(UserError, match="checkpoints are gone"):
        load_run(first)
