"""The commands and figures of docs/comparing.md and docs/tuning.md."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.compare.folders import first_runs, first_table, wsc
from tests.data.layouts import write_layout
from tests.tiny import TINY, as_flags
from wsc_jax.compare.definition import from_file
from wsc_jax.compare.plan import make_plan
from wsc_jax.experiment.compile import assumed_facts
from wsc_jax.main import main

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "comparing.md").read_text()
SMALL = {"epochs": 1, "model.backbone": "linear", "model.projector": (8,), "augment.jitter": 0}


def commands(text):
    blocks = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


@pytest.fixture
def in_a_new_folder(tmp_path, monkeypatch, quick_compilation):
    monkeypatch.chdir(tmp_path)
    for name in ("train", "sweep", "tune"):
        monkeypatch.setattr(f"wsc_jax.cli.{name}.start_jax", lambda: None)
    monkeypatch.setattr("wsc_jax.runtime.forget_programs", lambda: None)


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_new_folder")
def test_the_walk_through_runs_at_a_small_size(tmp_path, capsys):
    cifar = {"data.dir": write_layout("cifar10", tmp_path / "tfds")["dir"], "batch_size": 8}
    cifar |= {"data.train_size": 16, "data.test_size": 8, "augment.policy": "none"}
    for words in commands(PAGE):
        size = as_flags(TINY if "digits" in " ".join(words) else cifar, SMALL)
        capsys.readouterr()
        if words[:3] == ["python", "-m", "wsc_jax.main"]:
            assert main([*words[3:], *size]) == 0
        else:
            assert words[0] == "wsc"
            assert wsc(*words[1:], *size * (words[1] == "sweep")) == 0
    header, *rows = first_table(capsys.readouterr().out)
    assert (header[1], [row[0] for row in rows]) == ("CIFAR-10 sym. 0.5", ["CE", "WSC"])
    assert len(list(Path("runs/wsc_table1").glob("*/*/seed*/summary.json"))) == 2
    assert json.loads(Path("runs/first/timing.json").read_text())["seconds_per_step"] > 0
    assert "over 3 seeds" in Path("runs/demo/report/tables.md").read_text()
    assert Path("runs/demo/report/curves.png").is_file()


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_new_folder")
def test_the_search_runs_at_a_small_size(capsys):
    tune, train = commands((DOCS / "tuning.md").read_text())
    assert wsc(*tune[1:], "--trials=2", *as_flags(TINY, SMALL, {"method": "ce"})) == 0
    assert wsc(*train[1:]) == 0
    assert "Finished at step 3" in capsys.readouterr().out


def test_the_sweep_file_is_valid(tmp_path):
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    assert len(make_plan(from_file(str(tmp_path / "mine.py")), {}).runs) == 5 * 3


@pytest.mark.slow
def test_each_table_costs_what_the_manual_says():
    rows = re.findall(r"^\| `(\w+_table\d+)` \|.*\| (\d+) \| (.*) \|$", PAGE, re.MULTILINE)
    assert len(rows) == len(list(DOCS.parent.glob("configs/sweeps/*_table*.py")))
    for name, cells, shown in rows:
        runs = [run.settings for run in first_runs(name)]
        steps = [assumed_facts(each).task(each).total_steps for each in runs]
        ends = dict.fromkeys(f"{end(steps):,}" for end in (min, max))
        assert (int(cells), shown) == (len(runs), " to ".join(ends)), name
