"""The practitioner's commands as programs: what they load, and how they meet a system's errors."""

import errno
import json
import os
import subprocess
import sys

import pytest

from tests.fit.digits import wsc

pytestmark = pytest.mark.slow

HEAVY = (
    *("orbax", "tensorboard", "tensorflow", "optuna", "optax", "ml_collections"),
    *(f"wsc_jax.{name}" for name in ("methods", "training", "experiment")),
    *(f"wsc_jax.{name}" for name in ("config", "data", "compare")),
)
WITHOUT_UNIX = """
import json, os, signal, sys
del signal.SIGHUP, os.pread, os.pwrite, os.symlink
from wsc_jax.cli import main
statuses = [main(command) for command in json.loads(sys.argv[1])]
print(json.dumps([statuses, list(sys.modules)]))
"""


def loaded_by(*commands):
    """The modules of a process that runs them, without the names that Windows lacks."""
    words = json.dumps([list(map(str, command)) for command in commands])
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_UNIX, words], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    statuses, modules = json.loads(done.stdout.splitlines()[-1])
    assert statuses == [0] * len(commands), done.stderr
    return set(modules)


def test_the_commands_load_neither_the_trainer_nor_jax(work, tmp_path):
    run, folder = tmp_path / "run", (work / "images", "--labels", work / "labels.csv")
    loaded = loaded_by(
        ("check", *folder),
        ("fit", *folder, "--workdir", run, "--image-size", 60),
        ("audit", run),
        ("evaluate", run),
        ("evaluate", run, *folder),
        ("predict", run, work / "images", "--out", tmp_path / "p.xlsx"),
    )
    assert not loaded & {*HEAVY, "jax", "flax"}


def test_the_exact_encoder_needs_no_trainer(stored_fit, tmp_path):
    image = tmp_path / "unseen.png"
    image.write_bytes((stored_fit / "shapes" / "09.png").read_bytes() + os.urandom(8))
    run, folder = (
        stored_fit / "finished",
        (stored_fit / "shapes", "--labels", stored_fit / "labels.csv"),
    )
    loaded = loaded_by(
        ("fit", *folder, "--workdir", run),
        ("audit", run),
        ("evaluate", run),
        ("predict", run, image),
    )
    assert not loaded & {*HEAVY}


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_to_a_full_disk_is_one_message(work):
    command = [sys.executable, "-m", "wsc_jax", "check", work / "images"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space left on device" in done.stderr


@pytest.mark.parametrize("command", ["check", "audit", "predict", "evaluate"])
def test_a_folder_that_may_not_be_entered_is_one_message(work, command, monkeypatch, capsys):
    images, stat = work / "images", os.stat

    def forbidden(path, *rest, **named):
        if str(path).startswith(str(images)):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return stat(path, *rest, **named)

    monkeypatch.setattr(os, "stat", forbidden)
    run, where = [work / "run"] * (command != "check"), [images] * (command != "audit")
    assert wsc(command, *run, *where) == 2
    said = capsys.readouterr().err
    assert (str(images) in said, "Permission denied" in said, said.count("\n")) == (True, True, 1)
