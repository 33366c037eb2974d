"""Runs that are killed, stopped, damaged or refused, and then run again."""

import shutil
import signal
from functools import partial

import numpy as np
import pytest

from tests.tiny import NOISY, TINY
from tests.training import faults
from tests.training.processes import arguments, assert_identical, check, run, state
from wsc_jax.config import recipe
from wsc_jax.config.settings import Settings
from wsc_jax.data.corruption import corrupt
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources import load_dataset
from wsc_jax.errors import UserError
from wsc_jax.experiment.runs.checkpoint import Checkpoints
from wsc_jax.experiment.train import train_in_folder
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.slow

# Every kind of state, with saves that fall inside epochs and between log lines.
RUN = {
    **NOISY,
    "epochs": 13,
    "checkpoint_every": 5,
    "wsc.similarity": "unmasked_table",
    "augment.noise": 0.1,
}


def steps(workdir):
    return Checkpoints(RunFolder(workdir)).steps()


def contents(workdir):
    return {path: path.read_bytes() for path in workdir.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    check(run(arguments(workdir, RUN)), 0, "Finished at step 39")
    for part in ("transition", "memory", "batch_stats", "opt_state", "key"):
        assert any(part in name for name in state(workdir))
    return workdir


def test_ten_kills_change_nothing(unbroken, tmp_path):
    rng = np.random.default_rng(0)

    def up_to(most):
        return int(rng.integers(1, most + 1))

    kills = {
        "start": lambda: partial(faults.kill_at_file_operation, 4 + up_to(10), str(tmp_path)),
        "step": lambda: partial(faults.signal_after_steps, up_to(8), signal.SIGKILL),
        "save": lambda: partial(faults.kill_while_saving, up_to(5)),
        "removal": lambda: partial(faults.kill_while_removing, 1 + up_to(3)),
    }
    reached = set()
    for moment in ["start", "save", *rng.permutation(["step"] * 5 + ["save"] * 2 + ["removal"])]:
        check(run(arguments(tmp_path, RUN), kills[moment]()), -signal.SIGKILL)
        reached.update(steps(tmp_path)[:1])
        if moment == "removal":
            assert len(steps(tmp_path)) == 3
    assert len(reached) >= 3
    result = run(arguments(tmp_path, RUN))
    check(result, 0, f"Resuming from step {max(reached)}.")
    assert "damaged" not in result.output
    assert_identical(tmp_path, unbroken)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["35", "39"]


def test_a_signal_a_full_disk_and_damage_change_nothing(unbroken, tmp_path):
    argv = arguments(tmp_path, RUN)
    check(run(argv, partial(faults.signal_after_steps, 6, signal.SIGINT)), 130, "saved step 7")
    saved = contents(tmp_path / "checkpoints" / "7")

    result = run(argv, partial(faults.limit_files_from_step, 10, 4096))
    check(result, 1, "Cannot write checkpoint 10", "run the same command")
    assert steps(tmp_path) == [7, 5]
    assert contents(tmp_path / "checkpoints" / "7") == saved

    largest = max(saved, key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:100])
    check(run(argv), 0, "warning: Checkpoint 7 is damaged", "Resuming from step 5")
    assert_identical(tmp_path, unbroken)


def test_a_hang_up_saves_unless_under_nohup_and_the_feed_may_change(unbroken, tmp_path):
    streamed = arguments(tmp_path, RUN, {"data.feed": "tf_data"})
    assert run(streamed, partial(faults.hang_up_after_steps, 6)).status == 129
    assert steps(tmp_path) == [7, 5]
    for feed, last in (("tf_data", 17), ("device", 26)):
        check(run(arguments(tmp_path, RUN, {"data.feed": feed, "max_steps": last})), 0)
    check(run(streamed, partial(faults.hang_up_under_nohup, 3)), 0, "Finished at step 39")
    assert_identical(tmp_path, unbroken)


def test_a_finished_run_says_so_and_changes_nothing(unbroken):
    before = contents(unbroken)
    check(run(arguments(unbroken, RUN, {"log_every": 7})), 0, "already finished", "test_accuracy")
    assert contents(unbroken) == before


def test_a_changed_config_is_refused_by_name(unbroken):
    before = contents(unbroken)
    result = run(arguments(unbroken, RUN, {"labels.rate": 0.4}))
    check(result, 2, "labels.rate is 0.3 there and 0.4 here")
    assert contents(unbroken) == before


def test_changed_labels_or_images_are_refused(unbroken, tmp_path):
    folder = RunFolder(shutil.copytree(unbroken, tmp_path / "run"))
    settings = Settings.from_config(recipe(TINY, RUN))
    data = load_dataset(settings.data, settings.seed)
    inputs, targets = data.train.inputs[np.arange(48)], data.train.targets
    # A row that the noise leaves alone, so that its weak label follows the true one.
    others = Dataset(Split(inputs, (targets + 1) % 10), data.test, data.class_names)
    weak = corrupt(settings.labels, others, settings.seed, None)[0].candidates
    row = np.flatnonzero((weak != folder.read_arrays("labels.npz")["candidates"]).any(axis=1))[3]
    relabeled = np.where(np.arange(48) == row, (targets + 1) % 10, targets)
    for changed, message in (
        (Split(inputs, relabeled), f"other labels: 1 of 48 differ, the first in row {row}"),
        (Split(inputs[:40], targets[:40]), "it had 48 examples, and there are now 40"),
        (Split(255 - inputs, targets), "other images"),
    ):
        with pytest.raises(UserError, match=message):
            train_in_folder(settings, folder, Dataset(changed, data.test, data.class_names))


def test_a_second_process_on_a_live_folder_is_refused(tmp_path):
    with lock.exclusive(RunFolder(tmp_path)):
        check(run(arguments(tmp_path, RUN)), 2, "Another process is using")
    assert not contents(tmp_path)


def test_another_programs_lock_file_is_not_emptied(tmp_path):
    (tmp_path / ".lock").write_text("mine")
    check(run(arguments(tmp_path, RUN)), 2, ".lock is another program's")
    assert (tmp_path / ".lock").read_text() == "mine"
