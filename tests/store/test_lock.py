import contextlib
import errno
import os
import shutil

import filelock
import pytest
from etils import epath

from wsc_jax.errors import FolderInUse, UserError
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder


def test_a_folder_is_held_until_it_is_released(tmp_path):
    folder = RunFolder(tmp_path / "new" / "run")
    with lock.exclusive(folder), pytest.raises(UserError, match="Another process is using"):
        lock.exclusive(folder).__enter__()
    with lock.exclusive(folder):
        assert folder.path.is_dir()


def test_a_file_is_no_run_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(UserError, match="Choose another --workdir"):
        lock.exclusive(RunFolder(tmp_path / "file")).__enter__()
    assert (tmp_path / "file").read_text() == "mine"


def test_a_live_lease_is_refused_and_stays_with_its_holder(tmp_path):
    path = epath.Path(tmp_path / ".lease")
    with lock.lease(path, 0.3):
        with pytest.raises(UserError, match="Another process is using"):
            lock.lease(path, 6).__enter__()
        assert path.exists()
    assert not path.exists()


def test_the_lease_of_a_killed_process_is_taken_over(tmp_path):
    path = epath.Path(tmp_path / ".lease")
    path.write_text("a killed process")
    with lock.lease(path, 0.1):
        assert path.read_text() != "a killed process"


def test_of_two_that_start_together_the_overwritten_one_yields(tmp_path, monkeypatch):
    path = epath.Path(tmp_path / ".lease")
    monkeypatch.setattr(lock.time, "sleep", lambda _: path.write_text("the other"))
    with pytest.raises(UserError, match="Another process is using"):
        lock.lease(path).__enter__()
    assert path.read_text() == "the other"


def test_an_object_store_gets_a_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(lock.time, "sleep", lambda _: None)
    folder = RunFolder(tmp_path)
    folder.is_remote = True
    with lock.exclusive(folder):
        assert [path.name for path in tmp_path.iterdir()] == [".lease"]


SOFT_LOCK = "4242\nnode-17.cluster\n"


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def without_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(lock, "BRIEF_LEASE_SECONDS", 0.1)


@pytest.mark.usefixtures("without_flock")
def test_without_flock_a_live_folder_is_busy(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    with lock.exclusive(folder):
        monkeypatch.setattr(lock, "LEASE_SECONDS", 3)
        with pytest.raises(FolderInUse):
            lock.exclusive(folder).__enter__()


@pytest.mark.usefixtures("without_flock")
def test_without_flock_what_a_kill_leaves_holds_no_one_up(tmp_path):
    folder = RunFolder(tmp_path / "run")
    with lock.exclusive(folder), lock.in_turn(folder, "sweep"):
        killed = shutil.copytree(tmp_path / "run", tmp_path / "killed")
    for name in (".lock", ".sweep.lock"):
        (killed / name).write_text(SOFT_LOCK)
    assert len(list(killed.glob("*.lease"))) == 2
    with lock.exclusive(RunFolder(killed)), lock.in_turn(RunFolder(killed), "sweep"):
        pass
    assert not list(killed.glob("*.lease"))


def test_filelocks_own_stand_in_is_not_another_programs_file(tmp_path):
    with filelock.SoftFileLock(tmp_path / "soft"):
        shutil.copy(tmp_path / "soft", tmp_path / ".lock")
    with lock.exclusive(RunFolder(tmp_path)):
        pass
    (tmp_path / ".lock").write_text("4242\n")
    with pytest.raises(UserError, match="another program's"):
        lock.exclusive(RunFolder(tmp_path)).__enter__()


def test_a_turn_is_waited_for_but_not_for_ever(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    with contextlib.ExitStack() as other:
        other.enter_context(lock.in_turn(folder, "sweep"))
        monkeypatch.setattr(lock, "LONGEST_WAIT_SECONDS", 0)
        with pytest.raises(FolderInUse):
            lock.in_turn(folder, "sweep").__enter__()
        monkeypatch.undo()
        monkeypatch.setattr(lock.time, "sleep", lambda _: other.close())
        with lock.in_turn(folder, "sweep"):
            pass
