"""Runs and sweeps from before methods and recipes were corrected. Never write the fixtures anew."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.compare.folders import pretend_to_train, write_run, wsc
from wsc_jax.compare.definition import from_file
from wsc_jax.compare.plan import make_plan, with_stored_configs
from wsc_jax.compare.search.plan import Budget
from wsc_jax.config import load_config, recipe
from wsc_jax.config.settings import Settings
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment import load_run, train_and_evaluate
from wsc_jax.files import safe_name
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("quick_compilation")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "before_corrections"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dividemix", "forward", "pico"])
def test_a_run_predicts_as_it_did_and_continues(method, tmp_path, caplog):
    run = shutil.copytree(FIXTURES / method, tmp_path / "run")
    images = load_dataset(DataSpec(), 0).test.inputs[np.arange(2)]
    wanted = EXPECTED[method]
    np.testing.assert_allclose(load_run(run).predict(images), wanted["probabilities"], atol=1e-5)
    config = load_config(str(run / "config.json"))
    config.max_steps = 0
    summary = train_and_evaluate(config, run)
    # What is left of these runs has no survey, so they end where they would have.
    assert summary["train_loss"] == pytest.approx(wanted["final_loss"], rel=1e-3)
    assert f"began with another version of {method}'s code" in caplog.text


def early_config(*layers):
    config = Settings.from_config(recipe(*layers)).to_dict()
    for key in ("crop", "balanced_size"):
        del config["data"][key]
    for key in ("least_area", "weak_colour", "own_views"):
        del config["augment"][key]
    return {**config, "format_version": 2}


def write_manifest(sweep, row, column):
    """As formats 1 to 3 have it, without the cell's settings."""
    cell = {"row": row, "column": column, "seeds": [0], "quoted": [], "changed": []}
    table = {"title": "", "rows": [row], "columns": [column], "cells": [cell]}
    RunFolder(sweep).write_json("sweep.json", {"format_version": 2, **table})
    return sweep / safe_name(row) / safe_name(column)


EARLY_CUB = {
    "model.pretrained": "timm/resnet18.a1_in1k",
    "model.projector": (512, 256),
    "model.embedding_norm": "unit",
}


def test_the_refusal_of_a_changed_recipe_names_the_stored_config(tmp_path):
    write_run(tmp_path, early_config("cub200_pll", EARLY_CUB))
    with pytest.raises(UserError, match=f"'centre' there.* --config={tmp_path}/config.json"):
        train_and_evaluate(recipe("cub200_pll"), tmp_path)
    assert load_config(str(tmp_path / "config.json")).data.crop == "centre"


@pytest.mark.parametrize(("method", "is_same"), [("wsc", True), ("pico", False)])
def test_own_views_tell_runs_apart_only_where_the_method_has_some(method, is_same, tmp_path):
    layers = ("cifar10_pll", {"method": method})
    stored = write_run(tmp_path, early_config(*layers)).read_json("config.json")
    old, new = (Settings.from_config(c).identity() for c in (stored, recipe(*layers)))
    assert (old == new) == is_same


@pytest.mark.slow
def test_a_sweep_keeps_its_stored_configs_and_withdraws_their_quotes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wsc_jax.cli.sweep.start_jax", lambda: None)
    trained = pretend_to_train(monkeypatch)
    path = write_manifest(tmp_path, "PiCO", "CUB-200 0.1") / "seed0"
    config = early_config("cub200_pll", EARLY_CUB, {"method": "pico", "labels.rate": 0.1})
    stored = write_run(path, config, finished=False).read_json("config.json")
    command = ("sweep", "wsc_table8", "--workdir", tmp_path, "--seeds", 0, 1)

    assert wsc(*command, "--config.model.projector=(8,)") == 2
    assert "model.projector is (512, 256) there" in capsys.readouterr().err
    for _ in range(2):  # The first time brings the stored files up to today's format.
        assert wsc(*command) == 0
        printed = capsys.readouterr()
        assert "PiCO / CUB-200 0.1 began before its recipe was changed" in printed.err
        assert "62.02" not in printed.out
        assert "72.12" in printed.out

    stored = Settings.from_config(stored).identity()
    on_cub = [s for s in trained if (s.method, s.data.name) == ("pico", "cub200")]
    assert [s.identity() for s in on_cub if s.labels.rate == 0.1] == [stored, {**stored, "seed": 1}]
    others = {(s.data.crop, s.options.queue_size) for s in on_cub if s.labels.rate != 0.1}
    assert others == {("whole", 4096)}


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.parametrize("column", ["CIFAR-100 noise 0.1", "CUB-200 noise 0.1"])
def test_a_noisy_partial_cell_goes_on_as_it_began(column, is_tuned, tmp_path, caplog):
    """The stored configs are those that format 2's release gave these cells."""
    config = json.loads((FIXTURES / "noisy_partial.json").read_text())[column]
    stored, cell = Settings.from_config(config), write_manifest(tmp_path, "CC", column)
    if is_tuned:
        (cell / "search").mkdir(parents=True)
        RunFolder(cell / "search").write_json("search.json", {"config": config})
    else:
        write_run(cell / "seed0", config)
    table = from_file("sat_table3")
    table = dataclasses.replace(table, layers={("CC", column): table.layers["CC", column]})
    planned = make_plan(table, {}, [0], Budget(2) if is_tuned else None)
    plan = with_stored_configs(planned, RunFolder(tmp_path), ())
    assert planned.runs[0].settings.identity() != stored.identity()
    assert plan.runs[0].settings.identity() == stored.identity()
    assert [start.identity() for start, _ in plan.searches.values()] == [
        stored.identity()
    ] * is_tuned
    assert "began before its recipe was changed" in caplog.text


def test_an_earlier_sweep_still_refuses_a_change_that_no_release_made(tmp_path, capsys):
    config = early_config("digits_nll", {"optimizer.learning_rate": 0.5})
    write_run(write_manifest(tmp_path, "method=wsc", "epochs=100") / "seed0", config)
    grids = ("--grid", "method=wsc", "--grid", "epochs=100")
    assert wsc("sweep", "--config=digits_nll.py", *grids, "--workdir", tmp_path, "--dry-run") == 2
    assert "optimizer.learning_rate is 0.5 there" in capsys.readouterr().err
