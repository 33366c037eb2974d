import os
import signal
import subprocess
import sys

from wsc_jax.files import FORGOTTEN_SECONDS, clear_partial_files, replacing
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

KILLED_WHILE_WRITING = """
import os, sys
from wsc_jax.files import replacing
with replacing(sys.argv[1]) as file:
    os.kill(os.getpid(), 9)
"""


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name != ".lock")


def test_the_next_run_clears_what_a_killed_one_was_writing_and_nothing_else(tmp_path):
    (tmp_path / ".mine.partial").touch()
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "head.npz"])
    assert (killed.returncode, len(names(tmp_path))) == (-signal.SIGKILL, 2)
    with lock.exclusive(RunFolder(tmp_path)):
        assert names(tmp_path) == [".mine.partial"]


def test_a_folder_that_has_no_lock_is_cleared_by_the_next_write(tmp_path):
    (tmp_path / f".{'a' * 32}.partial").touch()
    RunFolder(tmp_path).write("shard.npz", b"")
    assert names(tmp_path) == ["shard.npz"]


def test_a_file_that_is_still_being_written_stays(tmp_path):
    with replacing(tmp_path / "ours") as file:
        clear_partial_files(tmp_path)
        file.write(b"whole")
    assert (tmp_path / "ours").read_bytes() == b"whole"

    (another_machines := tmp_path / f".{'a' * 32}-00000000.partial").touch()
    clear_partial_files(tmp_path)
    long_ago = another_machines.stat().st_mtime - FORGOTTEN_SECONDS - 1
    os.utime(another_machines, (long_ago, long_ago))
    clear_partial_files(tmp_path)
    assert names(tmp_path) == ["ours"]
