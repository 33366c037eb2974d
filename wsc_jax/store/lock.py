"""Keeps a second process out of a run folder that is in use."""

import contextlib
import errno
import logging
import re
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from wsc_jax.errors import FolderInUse, UserError
from wsc_jax.files import clear_partial_files
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)

LEASE_SECONDS = 60.0
BRIEF_LEASE_SECONDS = 6.0
LONGEST_WAIT_SECONDS = 120.0
# How a file system without locks answers, as Lustre does unless it is mounted with them.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)
# What filelock's stand-in for a lock leaves after a kill: a process, its host, perhaps a number.
_SOFT_LOCK = re.compile(rb"\d+\n[\w.-]+\n(\d+\n)?")


@contextlib.contextmanager
def exclusive(folder: RunFolder) -> Iterator[None]:
    """Creates the folder if need be, and holds it."""
    with contextlib.ExitStack() as stack:
        with _in_folder(folder):
            if folder.is_remote or not _system_lock(stack, folder.path / ".lock"):
                stack.enter_context(lease(folder.path / ".lease", LEASE_SECONDS))
        clear_partial_files(folder.path)
        yield


@contextlib.contextmanager
def in_turn(folder: RunFolder, name: str) -> Iterator[None]:
    """For a quick change to a file that processes share: waits until no other holds `name`."""
    lock_file, lease_file = (folder.path / f".{name}.{kind}" for kind in ("lock", "lease"))
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    with contextlib.ExitStack() as stack:
        while True:
            try:
                with _in_folder(folder):
                    if not folder.is_remote and not _system_lock(stack, lock_file):
                        stack.enter_context(lease(lease_file, BRIEF_LEASE_SECONDS))
                break
            except FolderInUse:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        yield


@contextlib.contextmanager
def _in_folder(folder: RunFolder) -> Iterator[None]:
    try:
        folder.path.mkdir(parents=True, exist_ok=True)
        yield
    except UserError:
        raise
    except Exception as error:  # Each storage client has errors of its own.
        raise folder.unusable(error) from error


def _system_lock(stack: contextlib.ExitStack, path: epath.Path) -> bool:
    """Takes a lock that the system drops however its holder dies, if the file system has such."""
    with contextlib.suppress(FileNotFoundError):
        if path.stat().length and not _SOFT_LOCK.fullmatch(path.read_bytes()):
            raise OSError(f"its {path.name} is another program's, and locking would empty it")
    try:
        stack.enter_context(filelock.FileLock(path, blocking=False, fallback_to_soft=False))
    except filelock.Timeout as error:
        raise _in_use(path.parent) from error
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        return False
    return True


@contextlib.contextmanager
def lease(path: epath.Path, seconds: float = LEASE_SECONDS) -> Iterator[None]:
    """A lock for storage that has none: a file that its holder keeps rewriting.

    One that stays unchanged for `seconds` was left by a killed process. No clocks are compared.
    """
    owner = uuid.uuid4().hex
    released = threading.Event()

    def read() -> str | None:
        try:
            return path.read_text()
        except FileNotFoundError:
            return None

    def keep_renewing() -> None:
        while not released.wait(seconds / 6):
            with contextlib.suppress(Exception):  # The next try may get through.
                path.write_text(f"{owner} {uuid.uuid4().hex}")

    if (found := read()) is not None:
        logger.info(f"Waiting up to {seconds:.0f} s to see whether {path.parent} is still in use.")
        for _ in range(12):
            time.sleep(seconds / 12)
            if (now := read()) is None:
                break
            if now != found:
                raise _in_use(path.parent)
    path.write_text(owner)
    time.sleep(seconds / 30)  # Of two that start together, the later writer stays.
    if read() != owner:
        raise _in_use(path.parent)
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(Exception):  # Left behind, it only delays the next start.
            path.unlink()


def _in_use(folder: epath.Path) -> FolderInUse:
    return FolderInUse(
        f"Another process is using {folder}. Wait for it, or choose another --workdir."
    )
