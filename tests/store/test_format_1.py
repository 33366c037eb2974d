"""Folders in format version 1. Never write them anew: every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from wsc_jax.cli import main
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment import load_run, train_and_evaluate

pytestmark = pytest.mark.usefixtures("quick_compilation")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "moved")


def test_a_run_opens_and_predicts_as_it_did(stored):
    run = load_run(stored / "run")
    images = load_dataset(DataSpec(), 0).test.inputs[np.arange(3)]
    assert (run.step, run.class_names) == (4, tuple("0123456789"))
    assert run.labels.candidates.shape == (48, 10)
    assert [record["step"] for record in run.history] == [2, 3, 4]
    np.testing.assert_allclose(run.predict(images), EXPECTED["probabilities"], atol=1e-5)
    np.testing.assert_allclose(run.transition[0], EXPECTED["transition_row"], atol=1e-6)


def test_a_run_continues_to_where_it_would_have_ended(stored):
    config = load_run(stored / "run").config
    config.max_steps = 0
    summary = train_and_evaluate(config, stored / "run")
    assert summary["step"] == 6
    assert summary["train_loss"] == pytest.approx(EXPECTED["final_loss"], rel=1e-3)


@pytest.mark.parametrize("name", ["Survey [2024]", "renamed"])
def test_a_checkpoint_that_was_saved_under_a_bracketed_name_opens(stored, name):
    """Orbax wrote its one shard there, and skipped the merged index beside it."""
    run = shutil.copytree(stored / "run", stored / name / "run")
    (run / "checkpoints" / "4" / "manifest.ocdbt").unlink()
    shutil.rmtree(run / "checkpoints" / "4" / "d")
    np.testing.assert_equal(load_run(run).variables, load_run(stored / "run").variables)


def test_a_fits_audit_is_written_again(stored):
    (stored / "fit" / "audit.csv").write_text("perhaps edited")
    assert main(["audit", str(stored / "fit"), "--images", str(stored)]) == 0
    assert (stored / "fit" / "audit.backup.csv").read_text() == "perhaps edited"
    rows = (stored / "fit" / "audit.csv").read_text().splitlines()
    assert [row.split(",")[:3] for row in rows[1:]] == EXPECTED["audit"]


def test_a_fits_beliefs_are_scored_unless_they_are_about_other_images(stored, capsys):
    assert main(["evaluate", str(stored / "fit"), "--json"]) == 0
    labels = dict(np.load(stored / "fit" / "labels.npz"))
    assert json.loads(capsys.readouterr().out)["images"] == labels["labeled"].sum()
    fewer = {name: labels[name][1:] for name in ("candidates", "labeled")}
    np.savez(stored / "fit" / "labels.npz", **labels | fewer)
    assert main(["audit", str(stored / "fit"), "--images", str(stored)]) == 2
    assert "from another run" in capsys.readouterr().err


def test_a_sweep_is_reported(stored, capsys):
    assert main(["report", str(stored / "sweep")]) == 0
    assert EXPECTED["sweep_accuracy"] in capsys.readouterr().out


def test_a_later_format_is_refused_by_name(stored):
    path = stored / "run" / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load_run(stored / "run")
