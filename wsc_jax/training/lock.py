"""Keeps a second process out of a run folder that is in use."""

import contextlib
import threading
import time
from collections.abc import Iterator

import filelock
from etils import epath

from wsc_jax.errors import UserError
from wsc_jax.training.run_folder import RunFolder

LEASE_SECONDS = 60.0


@contextlib.contextmanager
def exclusive(folder: RunFolder) -> Iterator[None]:
    """Creates the folder if need be, and holds it."""
    with contextlib.ExitStack() as stack:
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            if folder.is_remote:
                stack.enter_context(lease(folder.path / ".lease"))
            else:
                # The system drops this lock when its holder dies, however it dies.
                stack.enter_context(filelock.FileLock(folder.path / ".lock", blocking=False))
        except filelock.Timeout as error:
            raise _in_use(folder.path, "Wait for it") from error
        except OSError as error:
            raise UserError(
                f"Cannot use {folder.path} as the run folder ({error}). Choose another --workdir."
            ) from error
        yield


@contextlib.contextmanager
def lease(path: epath.Path, seconds: float = LEASE_SECONDS) -> Iterator[None]:
    """A lock for object stores, which have none: a file that holds the time when it lapses."""
    with contextlib.suppress(FileNotFoundError, ValueError):
        left = float(path.read_text()) - time.time()
        if left > 0:
            raise _in_use(path.parent, f"If it was killed, try again in {left:.0f} seconds")
    released = threading.Event()

    def renew() -> None:
        path.write_text(str(time.time() + seconds))

    def keep_renewing() -> None:
        while not released.wait(seconds / 4):
            with contextlib.suppress(OSError):
                renew()

    renew()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        path.unlink(missing_ok=True)


def _in_use(folder: epath.Path, advice: str) -> UserError:
    return UserError(f"Another process is using {folder}. {advice}, or choose another --workdir.")
