"""Runs and sweeps from before methods and recipes were corrected. Never write the fixtures anew."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.compare.folders import pretend_to_train, write_run, wsc
from tests.tiny import NOISY, PARTIAL, tiny_config
from wsc_jax.compare.definition import from_file
from wsc_jax.compare.manifest import safe_name
from wsc_jax.compare.plan import make_plan, with_stored_configs
from wsc_jax.compare.search.plan import Budget
from wsc_jax.config import load_config, recipe
from wsc_jax.config.settings import Settings
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment import load_run, train_and_evaluate
from wsc_jax.experiment.runs.identity import correction_record, warn_of_corrections
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("quick_compilation")

FIXTURES = Path(__file__).parents[1] / "fixtures" / "before_corrections"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dividemix", "forward", "pico"])
@pytest.mark.slow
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
    assert (f"began before {method} was corrected" in caplog.text) == (method != "pico")


@pytest.mark.parametrize(
    ("method", "labels", "kind", "warns"),
    [
        ("sop", NOISY, "noisy", True),
        ("elr", NOISY, "noisy", True),
        ("gfws", PARTIAL, "partial", True),
        ("gfws", NOISY, "noisy", False),
    ],
)
def test_only_a_run_whose_formula_changed_is_warned(method, labels, kind, warns, tmp_path, caplog):
    settings, folder = (
        Settings.from_config(tiny_config(labels, {"method": method})),
        RunFolder(tmp_path),
    )
    for record in (correction_record(settings), {}):
        assert not caplog.text
        folder.write_json("task.json", {"kind": kind, **record})
        warn_of_corrections(folder, settings)
    assert bool(caplog.text) == warns


def early_config(*layers):
    config = Settings.from_config(recipe(*layers)).to_dict()
    for key in ("crop", "balanced_size"):
        del config["data"][key]
    for key in ("least_area", "weak_colour", "own_views"):
        del config["augment"][key]
    return config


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
def test_own_views_tell_runs_apart_only_where_the_method_has_some(method, is_same):
    layers = ("cifar10_pll", {"method": method})
    old, new = (
        Settings.from_config(c).identity() for c in (early_config(*layers), recipe(*layers))
    )
    assert (old == new) == is_same


@pytest.mark.slow
def test_a_sweep_keeps_its_stored_configs_and_withdraws_their_quotes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wsc_jax.cli.sweep.start_jax", lambda: None)
    trained = pretend_to_train(monkeypatch)
    path = tmp_path / safe_name("PiCO") / safe_name("CUB-200 0.1") / "seed0"
    config = early_config("cub200_pll", EARLY_CUB, {"method": "pico", "labels.rate": 0.1})
    folder = write_run(path, config, finished=False)
    folder.write_json("task.json", {"kind": "partial"})
    command = ("sweep", "wsc_table8", "--workdir", tmp_path, "--seeds", 0, 1)

    assert wsc(*command, "--config.model.projector=(8,)") == 2
    assert "model.projector is (512, 256) there" in capsys.readouterr().err
    for _ in range(2):  # The first time brings the stored config up to this version's keys.
        assert wsc(*command) == 0
        printed = capsys.readouterr()
        assert "PiCO / CUB-200 0.1 began before its settings were corrected" in printed.err
        assert "62.02" not in printed.out
        assert "72.12" in printed.out

    stored = Settings.from_config(config).identity()
    on_cub = [s for s in trained if (s.method, s.data.name) == ("pico", "cub200")]
    assert [s.identity() for s in on_cub if s.labels.rate == 0.1] == [stored, {**stored, "seed": 1}]
    others = {(s.data.crop, s.options.queue_size) for s in on_cub if s.labels.rate != 0.1}
    assert others == {("whole", 4096)}


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.parametrize("column", ["CIFAR-100 noise 0.1", "CUB-200 noise 0.1"])
def test_a_noisy_partial_cell_goes_on_as_it_began(column, is_tuned, tmp_path, caplog):
    """The stored configs are those that format 2's release gave these cells."""
    config = json.loads((FIXTURES / "noisy_partial.json").read_text())[column]
    stored, cell = Settings.from_config(config), tmp_path / safe_name("CC") / safe_name(column)
    if is_tuned:
        (cell / "search").mkdir(parents=True)
        RunFolder(cell / "search").write_json("search.json", {"config": config})
    else:
        write_run(cell / "seed0", config).write_json("task.json", correction_record(stored))
    table = from_file("sat_table3")
    table = dataclasses.replace(table, layers={("CC", column): table.layers["CC", column]})
    planned = make_plan(table, {}, [0], Budget(2) if is_tuned else None)
    plan = with_stored_configs(planned, RunFolder(tmp_path), ())
    assert planned.runs[0].settings.identity() != stored.identity()
    assert plan.runs[0].settings.identity() == stored.identity()
    assert [start.identity() for start, _ in plan.searches.values()] == [
        stored.identity()
    ] * is_tuned
    assert "began before its settings were corrected" in caplog.text


def test_a_later_noisy_partial_run_with_one_earlier_value_is_not_taken_for_an_early_one(tmp_path):
    planned = make_plan(from_file("sat_table3"), {}, [0])
    first, sweep = planned.runs[0], RunFolder(tmp_path)
    config = recipe(first.settings.to_dict(), {"augment.policy": "autoaugment"})
    folder = write_run(first.cell.folder(sweep, 0).path, Settings.from_config(config).to_dict())
    folder.write_json("task.json", correction_record(first.settings))
    assert with_stored_configs(planned, sweep, ()).runs == planned.runs
