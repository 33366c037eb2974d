"""Checkpoints and logs, on a disk that fails and on a stand-in for an object store."""

import errno
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.compat.proto.event_pb2 import Event

from wsc_jax.errors import TrainingError, UserError
from wsc_jax.experiment.runs import checkpoint
from wsc_jax.experiment.runs.checkpoint import Checkpoint, Checkpoints
from wsc_jax.experiment.runs.logs import LogFiles
from wsc_jax.store.folder import RunFolder


def example(step):
    weights = np.random.default_rng(step).normal(size=(40, 40)).astype(np.float32)
    return Checkpoint({"step": np.int32(step), "params": {"w": weights}}, {"history": [step]})


def assert_is_example(loaded):
    wanted = example(loaded.step)
    np.testing.assert_array_equal(loaded.arrays["params"]["w"], wanted.arrays["params"]["w"])
    assert loaded.log == wanted.log


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    saves = Checkpoints(RunFolder(tmp_path_factory.mktemp("saves")))
    for step in (8, 9, 10):
        saves.save(example(step))
    return saves.folder.path


@pytest.fixture
def saves(original, tmp_path):
    return Checkpoints(RunFolder(shutil.copytree(original, tmp_path / "run")))


def files_in(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return sorted(paths, key=lambda path: path.stat().st_size)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip(path):
    content = bytearray(path.read_bytes() or b"0")
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_the_two_newest_are_kept(saves):
    assert saves.steps() == [10, 9]
    assert saves.latest().step == 10
    assert_is_example(saves.latest())


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("damage", [truncate, flip, Path.unlink])
def test_damage_to_any_file_never_gives_wrong_values(saves, damage, caplog, capfd):
    fallbacks = 0
    for path in files_in(saves.path / "10"):
        content = path.read_bytes()
        damage(path)
        caplog.clear()
        loaded = saves.latest()
        assert_is_example(loaded)
        assert ("Checkpoint 10 is damaged" in caplog.text) == (loaded.step == 9)
        fallbacks += loaded.step == 9
        path.write_bytes(content)
    assert fallbacks >= 2
    assert "Traceback" not in capfd.readouterr().err


def test_a_damaged_checkpoint_is_kept_aside_and_its_step_saved_again(saves):
    truncate(files_in(saves.path / "10")[-1])
    (saves.path / "10" / "default" / "_METADATA").unlink()
    assert saves.latest(set_damaged_aside=True).step == 9
    saves.save(example(10))
    assert saves.latest().step == 10
    assert len(list(saves.path.glob("10.damaged-*"))) == 1


def test_with_every_checkpoint_damaged_nothing_starts_again_from_zero(saves):
    for path in files_in(saves.path):
        truncate(path)
    with pytest.raises(UserError, match="Every checkpoint"):
        saves.latest(set_damaged_aside=True)
    assert saves.steps() == [10, 9]


@pytest.mark.parametrize(
    "name",
    [
        *("Survey [2024]", "a*b?", "**", "[", "{a,b}", "100% #1", 'it\'s "x" $HOME', "猫 é"),
        *("two\nlines", "a\\b", "c:d", "x.orbax-checkpoint-tmp", os.fsdecode(b"caf\xe9")),
    ],
    ids=ascii,
)
def test_any_folder_name_works_without_links(name, original, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "symlink")
    copied = Checkpoints(RunFolder(shutil.copytree(original, tmp_path / name / "copied")))
    assert copied.latest().step == 10
    saves = Checkpoints(RunFolder(tmp_path / name / "run"))
    for step in (1, 2, 3):
        saves.save(example(step))
    assert saves.steps() == [3, 2]
    assert saves.latest().step == 3
    assert_is_example(saves.latest())
    moved = Checkpoints(RunFolder((tmp_path / name).rename(tmp_path / "plain") / "run"))
    assert moved.latest().step == 3


def test_retention_leaves_other_entries_alone(saves):
    for name in ("best", "7.damaged-abc123", "8 copy"):
        shutil.copytree(saves.path / "9", saves.path / name)
    (saves.path / "notes.txt").write_text("mine")
    saves.save(example(11))
    names = {path.name for path in saves.path.iterdir()}
    assert names == {"10", "11", "best", "7.damaged-abc123", "8 copy", "notes.txt"}


def test_a_newer_format_is_refused_and_not_taken_for_damage(saves, monkeypatch):
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", checkpoint.FORMAT_VERSION + 1)
    saves.save(example(11))
    with pytest.raises(UserError, match="Upgrade"):
        saves.latest(set_damaged_aside=True)


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    folder.write_json("summary.json", {"step": 1})

    class FullAfterFiveBytes(io.FileIO):
        def write(self, content):
            super().write(content[:5])
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(type(folder.path), "open", lambda *args: FullAfterFiveBytes(*args))
    with pytest.raises(TrainingError, match="the disk is full"):
        folder.write_json("summary.json", {"step": 2})
    monkeypatch.undo()
    assert folder.read_json("summary.json")["step"] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["summary.json"]


def test_a_bucket_path_stays_a_bucket_path():
    folder = RunFolder("gs://bucket/run")  # Only named, never opened.
    assert folder.is_remote
    assert str(RunFolder(folder.path / "teacher").path) == "gs://bucket/run/teacher"


def test_on_an_object_store_a_save_without_its_commit_file_is_no_checkpoint(saves, caplog):
    saves.folder.is_remote = True
    (saves.path / "10" / checkpoint.COMMIT_FILE).unlink()
    assert saves.latest().step == 9
    assert "damaged" not in caplog.text
    saves.save(example(10))
    assert saves.steps() == [10, 9]


def events(records):
    """A TFRecord is a length of 8 bytes, a checksum of 4, the data, and another checksum."""
    while records:
        end = 12 + int.from_bytes(records[:8], "little")
        yield Event.FromString(records[12:end])
        records = records[end + 4 :]


@pytest.mark.parametrize("is_remote", [False, True])
def test_logs_go_back_to_the_checkpoint(tmp_path, is_remote):
    folder = RunFolder(tmp_path)
    folder.is_remote = is_remote
    folder.write("metrics.jsonl", b'{"step": 2}\n{"step": 4}\n{"st')
    files = LogFiles(folder, [{"step": 2}], 3)
    files.add({"step": 4, "loss": 0.5})
    files.flush()
    assert (tmp_path / "metrics.jsonl").read_text() == '{"step": 2}\n{"step": 4, "loss": 0.5}\n'
    *_, restart, last = events((tmp_path / files.events).read_bytes())
    assert (restart.step, restart.session_log.status) == (4, restart.session_log.START)
    assert (last.step, last.summary.value[0].simple_value) == (4, 0.5)
