import json

import pytest

from tests.compare.folders import first_table, pretend_to_train, wsc
from tests.tiny import NOISY, TINY, as_flags
from wsc_jax.compare import plots, runner
from wsc_jax.compare.results import read_comparisons
from wsc_jax.errors import Interrupted
from wsc_jax.experiment import load_run
from wsc_jax.files import safe_name
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

GRID = ("sweep", "--config=configs/digits_nll.py")
TABLE = '''"""A table."""
BASE = ["digits_nll", {"epochs": 3}]
SEEDS = [0, 1]
COLUMNS = {"low": {"labels.rate": 0.2, "epochs": 4}, "partial": "digits_pll"}
ROWS = {"CE": {"method": "ce"}, "long": [{"epochs": 9}]}
SKIP = [("CE", "partial")]
EXTRA = {("long", "partial"): {"epochs": 11}}
QUOTED = {"CE": [(80.5, 0.3), None], "long": [None, 91.0]}
'''


@pytest.fixture(autouse=True)
def _leave_jax_as_it_is(monkeypatch):
    monkeypatch.setattr("wsc_jax.cli.sweep.start_jax", lambda: None)


@pytest.fixture
def trained(monkeypatch):
    return pretend_to_train(monkeypatch)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.py").write_text(TABLE)
    return ("sweep", tmp_path / "table.py", "--workdir", tmp_path / "runs")


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.slow
def test_a_real_sweep_outlives_a_failed_run_and_is_plotted(tmp_path, capsys, monkeypatch):
    forgotten = []  # Really clearing the caches would slow the tests that follow.
    monkeypatch.setattr("jax.clear_caches", lambda: forgotten.append(True))
    light = {"probe": True, "wsc.weights.wsc": 0, "wsc.weights.consistency": 0, "augment.jitter": 0}
    command = (*GRID, "--grid", "optimizer.learning_rate=1e30,0.05", "--workdir", tmp_path)
    assert wsc(*command, *as_flags(TINY, NOISY, light)) == 0
    good = tmp_path / "optimizer.learning_rate=0.05" / "seed0"
    accuracy = json.loads((good / "summary.json").read_text())["test_accuracy_last5"]
    printed = capsys.readouterr().out
    _, failed, finished = first_table(printed)
    assert failed[1] == "— (0 of 1) ‡"
    assert finished[1].startswith(f"{100 * accuracy:.2f}")
    assert len(forgotten) == 2

    monkeypatch.setattr(runner, "train_in_folder", None)
    assert wsc(*command, *as_flags(TINY, NOISY, light)) == 0
    assert capsys.readouterr().out == printed

    (comparison,) = read_comparisons([str(tmp_path)])
    drawn = plots.transitions(comparison).axes[0].images[0].get_array()
    assert (drawn == load_run(good).transition).all()
    assert len(plots.embeddings(comparison).axes[0].collections[0].get_offsets()) == 21


def test_a_grid_crosses_its_values_and_reads_tuples(tmp_path, trained, capsys):
    grids = ("--grid", "method=wsc,ce", "--grid", "wsc.ramps.wsc=(0,0),(0,1)")
    assert wsc(*GRID, *grids, "--seeds", 0, 2, "--workdir", tmp_path, "--config.data.dir=a b") == 0
    assert [(s.seed, s.method, s.wsc.ramps.wsc) for s in trained] == [
        (seed, method, ramp)
        for seed in (0, 2)
        for method in ("wsc", "ce")
        for ramp in ((0, 0), (0, 1))
    ]
    assert {settings.data.dir for settings in trained} == {"a b"}
    assert first_table(capsys.readouterr().out) == [
        ["", "wsc.ramps.wsc=(0,0)", "wsc.ramps.wsc=(0,1)"],
        ["method=wsc", "60.00 ± 14.14", "60.00 ± 14.14"],
        ["method=ce", "60.00 ± 14.14", "60.00 ± 14.14"],
    ]


def test_a_file_layers_base_column_row_and_extra(table, trained, capsys):
    assert wsc(*table, "--config.log_every=7", "--config.batch_size=128") == 0
    assert [(s.method, s.labels.rate, s.epochs) for s in trained] == 2 * [
        ("ce", 0.2, 4),
        ("wsc", 0.2, 9),
        ("wsc", 0.7, 11),
    ]
    assert first_table(capsys.readouterr().out) == [
        ["", "low", "quoted", "partial", "quoted"],
        ["CE", "55.00 ± 7.07", "80.5 ± 0.3", "", ""],
        ["long", "55.00 ± 7.07", "", "55.00 ± 7.07", "91.0"],
    ]


def test_overrides_win_and_withdraw_the_quoted_figures_of_cells_they_change(table, trained, capsys):
    assert wsc(*table, "--config.epochs=4", "--config.seed=3") == 0
    assert {(settings.epochs, settings.seed) for settings in trained} == {(4, 3)}
    printed = capsys.readouterr().out
    assert "80.5" in printed
    assert "91.0" not in printed
    assert "changed epochs: they are not comparable" in printed


def test_a_skipped_cell_is_only_quoted_and_notes_follow_the_table(table, trained, capsys):
    more = "QUOTED['CE'][1] = 70.5; QUOTED_NOTES = ['CE has no code.']"
    table[1].write_text(TABLE + more)
    for command in (table, ("report", table[-1], "--out", table[-1] / "report", "--no-plots")):
        assert wsc(*command) == 0
        printed = capsys.readouterr().out
        assert first_table(printed)[1][3:] == ["", "70.5"]
        assert "CE has no code." in printed
        assert "(k of n)" not in printed
    assert wsc(*table[:3], table[-1] / "shorter", "--config.epochs=2") == 0
    assert "70.5" not in capsys.readouterr().out


def test_a_file_names_the_tables_that_are_shown(table, trained, capsys):
    table[1].write_text(f"{TABLE}METRICS = ['test_accuracy_best', 'test_accuracy_last5']")
    for command in (table, ("report", table[-1])):
        assert wsc(*command) == 0
        printed = capsys.readouterr().out
        assert printed.index("at the best epoch") < printed.index("last five epochs")

    table[1].write_text(f"{TABLE}METRICS = ['test_acuracy_best']")
    assert wsc(*table) == 2
    assert "Did you mean 'test_accuracy_best'?" in capsys.readouterr().err
    assert len(trained) == 6


def test_later_rows_and_seeds_join_the_earlier_ones(tmp_path, trained, capsys):
    command = (*GRID, "--workdir", tmp_path, "--grid")
    assert wsc(*command, "method=wsc") == 0
    assert wsc(*command, "method=wsc,ce", "--seeds", 0, 1) == 0
    capsys.readouterr()
    assert wsc(*command, "method=ce", "--seeds", 2) == 0
    assert len(trained) == 5
    assert first_table(capsys.readouterr().out)[1:] == [
        ["method=wsc", "55.00 ± 7.07 (2 of 3)"],
        ["method=ce", "60.00 ± 10.00"],
    ]


@pytest.mark.parametrize(
    ("texts", "cells"),
    [
        (["ce"], ["CE / low"]),
        (["part"], ["long / partial"]),
        (["lo"], ["CE / low", "long / low", "long / partial"]),
        (["long", "low"], ["long / low"]),
        (["long / low"], ["long / low"]),
    ],
)
def test_only_chooses_cells_by_row_column_or_name(table, capsys, texts, cells):
    assert wsc(*table, "--dry-run", "--seeds", 0, *(f"--only={text}" for text in texts)) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.removeprefix("new").partition(",")[0].strip() for line in lines] == cells


def test_cells_that_are_run_one_by_one_add_up_to_the_table(table, trained, capsys):
    table[1].write_text(TABLE + "QUOTED['CE'][1] = 70.5")
    assert wsc(*table, "--only", "CE / low") == 0
    assert first_table(capsys.readouterr().out) == [
        ["", "low", "quoted"],
        ["CE", "55.00 ± 7.07", "80.5 ± 0.3"],
    ]
    assert wsc(*table, "--only", "partial") == 0
    assert len(trained) == 4
    capsys.readouterr()
    assert wsc(*table, "--only", "long / low") == 0
    in_parts = capsys.readouterr().out
    assert wsc(*table) == 0
    assert (capsys.readouterr().out, len(trained)) == (in_parts, 6)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_cell_never_mixes_two_configs(tmp_path, trained, capsys, seed):
    assert wsc(*GRID, "--workdir", tmp_path) == 0
    manifest = (tmp_path / "sweep.json").read_text()
    (cell,) = json.loads(manifest)["cells"]
    assert cell["settings"] == json.loads(json.dumps(trained[0].to_dict()))
    assert wsc(*GRID, "--workdir", tmp_path, "--seeds", seed, "--config.epochs=7") == 2
    assert "epochs is 100 there and 7 here" in capsys.readouterr().err
    assert len(trained) == 1
    assert (tmp_path / "sweep.json").read_text() == manifest


def test_a_run_that_another_process_holds_is_left_to_it(tmp_path, monkeypatch, capsys):
    real = runner.train_in_folder
    trained = pretend_to_train(monkeypatch)
    pretend = runner.train_in_folder
    monkeypatch.setattr(runner, "train_in_folder", lambda s, f: (pretend if s.seed else real)(s, f))
    with lock.exclusive(RunFolder(tmp_path / "digits_nll" / "seed0")):
        assert wsc(*GRID, "--workdir", tmp_path, "--seeds", 0, 1) == 0
    assert [settings.seed for settings in trained] == [1]
    assert first_table(capsys.readouterr().out)[1] == ["digits_nll", "60.00 (1 of 2)"]


def _signal(folder):
    raise Interrupted("Stopped on request.")


def _full_disk(folder):
    with folder.writing("a checkpoint"):
        raise OSError("No space left on device")


@pytest.mark.parametrize(("trouble", "status"), [(_signal, 143), (_full_disk, 1)])
def test_a_signal_or_a_full_disk_stops_the_sweep(tmp_path, monkeypatch, trouble, status):
    begun = []
    monkeypatch.setattr(
        runner, "train_in_folder", lambda s, folder: begun.append(s) or trouble(folder)
    )
    assert wsc(*GRID, "--workdir", tmp_path, "--seeds", 0, 1) == status
    assert len(begun) == 1
    assert not list(tmp_path.rglob("failure.json"))


def test_a_dry_run_lists_the_runs_and_writes_nothing(table, trained, capsys):
    assert wsc(*table, "--dry-run") == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 6
    assert lines[-1].split()[:6] == ["new", "long", "/", "partial,", "seed", "1"]
    assert not trained
    assert not table[-1].exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*GRID, "--grid", "labels.rate=0.5,2"), "In the cell labels.rate=2: "),
        ((*GRID, "--grid", "epoch=1"), "Did you mean 'epochs'"),
        ((*GRID, "--grid", "method"), "has no values"),
        ((*GRID, "--grid", "seed=0,1"), "--seeds"),
        ((*GRID, "--grid", "epochs=1,2", "--config.epochs=3"), "set twice"),
        ((*GRID, "--seeds", "0", "-1"), "seed is -1"),
        (("sweep", "wsc_table1", "--only", "ULAREF"), "No cell that this sweep trains"),
        ((*GRID, "--grid", "epochs=1,2", "--only", "3"), "Its rows are: epochs=1; epochs=2."),
        (("sweep",), "either a sweep file"),
        (("sweep", "wsc_tabel2"), "Did you mean 'wsc_table2'"),
        (("sweep", "wsc_table2", "--grid", "epochs=1"), "either a sweep file"),
    ],
)
def test_bad_flags_stop_before_any_training(tmp_path, trained, capsys, arguments, message):
    assert wsc(*arguments, "--workdir", tmp_path / "runs") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("del ROWS", "ROWS is missing"),
        ("ROWS = ['ce']", "must be a dict"),
        ("ROWS['CE'] = 3", "ROWS['CE'] must be"),
        ("SEED = SEEDS; del SEEDS", "Did you mean SEEDS"),
        ("SEEDS = [0.5]", "must be a whole number"),
        ("SKIP = [('CE', 'lo')]", "Did you mean 'low'"),
        ("QUOTED = {'CE': [1]}", "per column"),
        ("QUOTED_NOTES = 'one'", "must be a list"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_bad_sweep_file_is_one_message(table, trained, capsys, line, message):
    table[1].write_text(TABLE + line)
    assert wsc(*table) == 2
    assert message in capsys.readouterr().err


def test_folder_names_are_readable_distinct_and_stay_inside():
    names = ["a b", "a-b", "A b", "a/b", "..", ".", "猫", "x" * 300, "x" * 301, "sweep.json"]
    folders = [safe_name(name) for name in names]
    assert len({folder.lower() for folder in folders}) == len(names)
    assert all(f[0].isalnum() and "/" not in f and len(f) < 100 for f in folders)
    assert "sweep.json" not in folders
    assert safe_name("labels.rate=0.5") == "labels.rate=0.5"
