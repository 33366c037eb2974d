"""`wsc tune` and tuned sweeps. Most tests score a trial by a formula in place of training it."""

import json
import math
import shutil
import threading

import numpy as np
import pytest

from tests.compare.folders import first_table, pretend_to_train, wsc
from tests.tiny import NOISY, TINY, as_flags
from wsc_jax.compare import plots
from wsc_jax.compare.results import read_comparisons
from wsc_jax.compare.search.plan import CRITERIA, Trial
from wsc_jax.compare.search.training import Trainer
from wsc_jax.errors import Interrupted
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

RATE = "optimizer.learning_rate"
TUNE = ("tune", "--config=configs/digits_nll.py", *as_flags(TINY, NOISY, {"method": "elr"}))
TABLE = f"""
BASE = ["digits_nll", {TINY}]
SEEDS = [0, 1]
TUNE_TRIALS = 3
TUNE_WITH = {{"data.validation_size": 9}}
ROWS = {{"ce": {{"method": "ce"}}, "off": {{"wsc.weights.wsc": 0}}, "elr": {{"method": "elr"}}}}
"""


@pytest.fixture(autouse=True)
def _leave_jax_as_it_is(monkeypatch):
    for name in ("cli.tune.start_jax", "cli.sweep.start_jax", "runtime.forget_programs"):
        monkeypatch.setattr(f"wsc_jax.{name}", lambda: None)


@pytest.fixture
def tried(monkeypatch):
    """A rate of 0.05 scores best, and one above 1 fails. Returns the trainers that were used."""
    trainers = []

    def run(trainer, number, values, is_poor):
        trainers.append(trainer)
        if values[RATE] > 1:
            return Trial(number, values, "failed", {}, [])
        value = -abs(math.log(values[RATE] / 0.05))
        state = "pruned" if is_poor and is_poor([value]) else "finished"
        return Trial(number, values, state, dict.fromkeys(CRITERIA, value), [value])

    monkeypatch.setattr(Trainer, "run", run)
    return trainers


def read(path):
    return json.loads(path.read_text())


def trials_in(folder):
    trials = map(read, folder.glob("trials/*/trial.json"))
    return sorted(trials, key=lambda trial: trial["number"])


def side_by_side(*commands):
    threads = [threading.Thread(target=wsc, args=command) for command in commands]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.slow
def test_test_labels_and_true_labels_have_no_part_in_best_json_which_trains(tmp_path, capsys):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)
    x = (3 * np.eye(3)[truth] + rng.normal(size=(300, 3))).astype(np.float32)
    crowd = np.where(rng.random(200) < 0.3, rng.integers(3, size=200), truth[:200])
    config = {"method": "ce", "epochs": 2, "batch_size": 16, "labels.kind": "given"}
    config |= {"model.backbone": "linear", "data.name": "npz", "data.dir": str(tmp_path / "a.npz")}
    (tmp_path / "a.json").write_text(json.dumps(config))
    for name, labels in (("right", truth), ("shuffled", rng.permutation(truth))):
        arrays = {"train_images": x[:200], "train_labels": labels[:200], "crowd": crowd}
        np.savez(tmp_path / "a.npz", **arrays, test_images=x[200:], test_labels=labels[200:])
        flags = ("--trials=3", "--test", "--workdir", tmp_path / name)
        assert wsc("tune", "--config", tmp_path / "a.json", *flags) == 0
    assert "likelihood picks trial" in capsys.readouterr().out
    right, shuffled = trials_in(tmp_path / "right"), trials_in(tmp_path / "shuffled")
    assert [trial["scores"] for trial in right] == [trial["scores"] for trial in shuffled]
    assert max(t["test_accuracy"] for t in shuffled) < 0.5 < max(t["test_accuracy"] for t in right)
    best = tmp_path / "right" / "best.json"
    assert best.read_bytes() == (tmp_path / "shuffled" / "best.json").read_bytes()

    assert wsc("train", f"--config={best}", "--workdir", tmp_path / "run") == 0
    winner = max(right, key=lambda trial: trial["scores"]["likelihood"])
    trained = read(tmp_path / "run" / "config.json")
    assert trained["optimizer"]["learning_rate"] == winner["values"][RATE]
    assert read(tmp_path / "run" / "task.json")["num_examples"] == 200


def test_a_search_starts_from_the_config_follows_the_scores_and_prunes(tmp_path, tried):
    assert wsc(*TUNE, "--trials=24", "--workdir", tmp_path, "--config.elr.momentum=0.6") == 0
    trials = trials_in(tmp_path)
    assert trials[0]["values"] == {RATE: 0.02, "optimizer.weight_decay": 0.001, "elr.weight": 3}
    scores = [trial["scores"]["likelihood"] for trial in trials]
    assert wsc(*TUNE, "--trials=24", "--workdir", tmp_path / "blind", "--sampler=random") == 0
    blind = [trial["scores"]["likelihood"] for trial in trials_in(tmp_path / "blind")]
    assert np.mean(scores[8:]) > np.mean(blind[8:]) + 0.2
    for number, trial in enumerate(trials):
        before = [scores[t["number"]] for t in trials[:number] if t["state"] == "finished"]
        is_behind = len(before) >= 4 and scores[number] < np.median(before)
        assert trial["state"] == ("pruned" if is_behind else "finished")
    assert "pruned" in {trial["state"] for trial in trials}
    best, winner = read(tmp_path / "best.json"), trials[np.argmax(scores)]["values"]
    assert best["elr"] == {"weight": winner["elr.weight"], "momentum": 0.6}
    assert (len(tried[0].prepared.validation), best["data"]["validation_size"]) == (5, 0)


def test_a_stopped_search_goes_on_as_if_it_had_not_been(tmp_path, tried, monkeypatch):
    command = (*TUNE, "--space=optimizer.drops=(),(0.5,0.8)", "--workdir")
    assert wsc(*command, tmp_path / "whole", "--trials=12") == 0
    run = Trainer.run

    def stopping(trainer, number, *rest):
        if number == 9:
            raise Interrupted("Stopped.")
        return run(trainer, number, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run", stopping)
        assert wsc(*command, tmp_path / "parts", "--trials=10") == 143
    assert wsc(*command, tmp_path / "parts", "--trials=12") == 0
    assert len(tried) == 24
    assert trials_in(tmp_path / "parts") == trials_in(tmp_path / "whole")
    assert read(tmp_path / "parts" / "best.json") == read(tmp_path / "whole" / "best.json")


def test_two_shards_of_a_random_search_give_the_search_of_one(tmp_path, tried, capsys):
    command = (*TUNE, "--trials=9", "--sampler=random", "--workdir")
    assert wsc(*command, tmp_path / "one") == 0
    side_by_side(*((*command, tmp_path / "two", f"--shard={i}/2") for i in (0, 1)))
    assert len(tried) == 18
    assert trials_in(tmp_path / "two") == trials_in(tmp_path / "one")
    assert read(tmp_path / "two" / "best.json") == read(tmp_path / "one" / "best.json")

    assert wsc(*command, tmp_path / "half", "--shard=1/2") == 0
    assert [trial["number"] for trial in trials_in(tmp_path / "half")] == [1, 3, 5, 7]
    assert "4 of 9 trials" in capsys.readouterr().out
    assert not (tmp_path / "half" / "best.json").exists()


def test_a_trial_that_another_process_holds_is_left_to_it(tmp_path, tried):
    assert wsc(*TUNE, "--trials=1", "--workdir", tmp_path) == 0
    with lock.exclusive(RunFolder(tmp_path / "trials" / "1")):
        assert wsc(*TUNE, "--trials=3", "--workdir", tmp_path) == 0
    assert [trial["number"] for trial in trials_in(tmp_path)] == [0, 2]


def test_a_best_json_of_the_users_own_is_kept(tmp_path, tried, capsys):
    (tmp_path / "best.json").write_text("mine")
    assert wsc(*TUNE, "--trials=2", "--workdir", tmp_path) == 0
    assert (tmp_path / "best.json").read_text() == "mine"
    assert f"--config={tmp_path / 'best.new.json'}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--shard=2/2", "I from 0 to N - 1"),
        ("--shard=one", "must be I/N"),
        ("--trials=0", "at least 1"),
        ("--space=labels.seed=1,2", "cannot be searched"),
        ("--space=eval_every=1,2", "has no effect"),
        ("--space=sop.balance=0.1:1", "has no effect on method=elr"),
        ("--space=elr.wieght=1:2", "Did you mean 'elr.weight'"),
        ("--space=elr.momentum=0.5:2", "elr.momentum is 2"),
        ("--space=elr.weight=3:1", "must be finite, and rise"),
        ("--space=elr.weight", "must be KEY=LOW:HIGH"),
        ("--space=optimizer.accumulate=1:4", "takes no fractions"),
        ("--space=epochs=1,2", "both set and searched"),
        ("--config.labels.kind=partial", "does not take partial labels"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, capsys, flag, message):
    assert wsc(*TUNE, flag, "--workdir", tmp_path / "search") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "search").exists()


@pytest.mark.parametrize("flag", ["--config.seed=1", "--sampler=random", "--space=elr.weight=1:2"])
def test_another_search_is_refused_in_the_same_folder(tmp_path, tried, capsys, flag):
    assert wsc(*TUNE, "--trials=1", "--workdir", tmp_path) == 0
    assert wsc(*TUNE, "--trials=2", "--workdir", tmp_path, flag) == 2
    assert "holds a different search" in capsys.readouterr().err
    assert len(tried) == 1


def test_a_search_in_which_every_trial_fails_says_so(tmp_path, tried, capsys):
    (tmp_path / "hot.json").write_text(json.dumps({**TINY, RATE: 50}))
    assert wsc("tune", "--config", tmp_path / "hot.json", "--workdir", tmp_path / "search") == 1
    assert "not finite in any of the 20 trials" in capsys.readouterr().err


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "table.py").write_text(TABLE)
    return ("sweep", tmp_path / "table.py", "--workdir")


def test_a_tuned_sweep_trains_the_seeds_of_each_cells_winner(tmp_path, tried, sweep, monkeypatch):
    trained = pretend_to_train(monkeypatch)
    for _ in range(2):
        assert wsc(*sweep, tmp_path / "runs") == 0
        assert (len(tried), len(trained)) == (9, 6)
    assert {len(trainer.prepared.validation) for trainer in tried} == {9}
    rates = []
    for row, runs in zip(("ce", "off", "elr"), np.reshape(trained, (3, 2)), strict=True):
        trials = trials_in(tmp_path / "runs" / row / "search")
        rates.append([trial["values"][RATE] for trial in trials])
        winner = max(trials, key=lambda trial: trial["scores"]["likelihood"])["values"]
        assert winner != trials[0]["values"]
        for seed, settings in enumerate(runs):
            own = json.loads(json.dumps(settings.identity()))
            assert own == own | winner | {"seed": seed, "data.validation_size": 0}
    assert rates[0] == rates[1] == rates[2]
    assert trained[2].wsc.weights.wsc == 0


def test_only_the_chosen_cell_is_tuned(tmp_path, tried, sweep, monkeypatch):
    trained = pretend_to_train(monkeypatch)
    assert wsc(*sweep, tmp_path / "runs", "--only=elr") == 0
    assert [settings.method for settings in (*(t.settings for t in tried), *trained)] == ["elr"] * 5


def test_a_table_takes_one_budget(tmp_path, tried, sweep, monkeypatch, capsys):
    pretend_to_train(monkeypatch)
    assert wsc(*sweep, tmp_path / "runs") == 0
    assert "tuned on held-out weak labels, with 3 trials" in capsys.readouterr().out
    for flag in ("--trials=4", "--trials=0", "--no-prune"):
        assert wsc(*sweep, tmp_path / "runs", flag) == 2
        assert "One table takes one budget" in capsys.readouterr().err


@pytest.mark.parametrize(("trials", "share"), [(0, 3), (3, 2)])
def test_two_shards_of_a_sweep_give_the_table_of_one(
    tmp_path, tried, sweep, monkeypatch, capsys, trials, share
):
    trained, budget = pretend_to_train(monkeypatch), f"--trials={trials}"
    assert wsc(*sweep, tmp_path / "one", budget) == 0
    table = capsys.readouterr().out
    assert wsc(*sweep, tmp_path / "two", budget, "--shard=1/2") == 0
    assert len(trained) == 6 + share
    shutil.rmtree(tmp_path / "two")
    del trained[6:]

    side_by_side(*((*sweep, tmp_path / "two", budget, f"--shard={i}/2") for i in (0, 1)))
    assert sorted(map(repr, trained[6:])) == sorted(map(repr, trained[:6]))
    capsys.readouterr()
    assert wsc("report", tmp_path / "two") == 0
    assert capsys.readouterr().out.startswith(table)


def test_a_ranking_sorts_its_rows(tmp_path, sweep, monkeypatch, capsys):
    pretend_to_train(monkeypatch)
    (tmp_path / "table.py").write_text(f"{TABLE}RANK_ROWS = True")
    assert wsc(*sweep, tmp_path / "runs", "--trials=0") == 0
    summary = tmp_path / "runs" / "elr" / "seed0" / "summary.json"
    summary.write_text(json.dumps(read(summary) | {"test_accuracy_last5": 0.9}))
    capsys.readouterr()
    assert wsc("report", tmp_path / "runs") == 0
    ranks = [(row[0], row[2]) for row in first_table(capsys.readouterr().out)[1:]]
    assert ranks == [("elr", "1"), ("ce", "2"), ("off", "2")]
    panel = plots.ranking(*read_comparisons([str(tmp_path / "runs")])).axes[0]
    assert panel.get_yticklabels()[-1].get_text() == "elr"
    assert panel.lines[-1].get_xdata() == pytest.approx([75])
