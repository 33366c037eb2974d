"""The trainer's folders of format 3. Never write them anew: every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.compare.folders import first_table, pretend_to_train, wsc
from wsc_jax.config import load_config
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.experiment import load_run, train_and_evaluate

pytestmark = pytest.mark.usefixtures("quick_compilation")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_3"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
SMALL = (
    *("--config=digits_nll.py", "--config.epochs=2", "--config.batch_size=16"),
    *("--config.data.train_size=48", "--config.data.test_size=21"),
    *("--config.model.hidden=(4,)", "--config.model.projector=(4,)"),
)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    for command in ("sweep", "tune", "common"):
        monkeypatch.setattr(f"wsc_jax.cli.{command}.start_jax", lambda: None)
    return shutil.copytree(FIXTURES, tmp_path / "stored", ignore=lambda *_: ["whole", "page"])


def test_a_run_opens_without_a_write_and_predicts_as_it_did(stored):
    def files():
        return {path: path.stat().st_mtime_ns for path in stored.rglob("*")}

    before, images = files(), load_dataset(DataSpec(), 0).test.inputs[np.arange(3)]
    predicted = load_run(stored / "run").predict(images)
    np.testing.assert_allclose(predicted, EXPECTED["probabilities"], atol=1e-5)
    assert files() == before


def test_a_runs_export_is_known_as_its_own(stored):
    assert wsc("export", stored / "run", "--format", "onnx") == 0
    assert [path.name for path in (stored / "run" / "export").glob("*.onnx")] == ["model.onnx"]


@pytest.mark.slow
def test_a_run_of_wsc_plus_continues_to_where_it_would_have_ended(stored):
    config = load_run(stored / "run").config
    config.max_steps = 0
    summary = train_and_evaluate(config, stored / "run")
    assert summary["train_loss"] == pytest.approx(EXPECTED["final_loss"], rel=1e-3)


def test_a_sweep_keeps_its_result_and_takes_another_seed(stored, monkeypatch, capsys):
    trained, sweep = pretend_to_train(monkeypatch), stored / "sweep"
    assert wsc("sweep", *SMALL, "--grid", "method=ce", "--workdir", sweep, "--seeds", 1) == 0
    assert [settings.seed for settings in trained] == [1]
    mean = 100 * (EXPECTED["sweep_accuracy"] + 0.6) / 2
    assert first_table(capsys.readouterr().out)[1][1].startswith(f"{mean:.2f}")


def test_a_search_keeps_its_trials_and_its_winner(stored, capsys):
    search = stored / "search"
    best = load_config(str(search / "best.json")).to_dict()
    flags = ("--config.method=ce", "--config.log_every=2", "--trials", 2, "--workdir", search)
    assert wsc("tune", *SMALL, *flags) == 0
    assert "Trial 0 has the best likelihood" in capsys.readouterr().out
    assert load_config(str(search / "best.json")).to_dict() == best
