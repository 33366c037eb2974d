"""A run in format version 2. Never write it anew: every later version must open it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from sklearn.datasets import load_digits

from wsc_jax.cli import main as wsc
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.experiment import load_run
from wsc_jax.main import main
from wsc_jax.models.pretrained import load_pretrained

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_2"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.usefixtures("quick_compilation")
def test_a_run_predicts_as_it_did_and_continues_from_half_an_update(tmp_path):
    run = shutil.copytree(FIXTURES / "run", tmp_path / "run")
    images = load_dataset(DataSpec(), 0).test.inputs[np.arange(3)]
    np.testing.assert_allclose(load_run(run).predict(images), EXPECTED["probabilities"], atol=1e-5)
    assert main([f"--config={run}/config.json", f"--workdir={run}", "--config.max_steps=0"]) == 0
    summary = json.loads((run / "summary.json").read_text())
    assert summary["step"] == 6
    assert summary["train_loss"] == pytest.approx(EXPECTED["final_loss"], rel=1e-3)
    assert [path.name for path in run.glob("timing*")] == ["timing.json"]


def test_a_fit_is_audited_and_predicts_as_it_did(tmp_path):
    fit = shutil.copytree(FIXTURES / "fit", tmp_path / "fit")
    expected = json.loads((FIXTURES / "expected_of_fit.json").read_text())
    assert wsc(["audit", str(fit), "--images", str(tmp_path)]) == 0
    rows = (fit / "audit.csv").read_text().splitlines()
    assert [row.split(",")[:3] for row in rows[1:]] == expected["audit"]
    assert (fit / "annotators.csv").read_text().splitlines() == expected["annotators"]

    # The encoder is too large to keep here, so it is laid out as that format has it.
    weights = load_pretrained("facebook/dinov2-small")
    flat = flatten_dict(weights.variables, sep="/")
    about = {"backbone": "dinov2_small", "mean": weights.mean, "std": weights.std, "size": 56}
    np.savez(
        fit / "frozen.npz", format_version=2, mirror=False, variables=list(flat), **about, **flat
    )
    images = np.repeat((load_digits().images[:2, ..., None] * 15).astype(np.uint8), 3, axis=3)
    np.testing.assert_allclose(load_run(fit).predict(images), expected["probabilities"], atol=1e-3)
