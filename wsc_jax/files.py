"""What every stored file shares: it appears whole or not at all, and it names its format."""

import contextlib
import functools
import hashlib
import os
import platform
import re
import time
import uuid
from collections.abc import Iterator
from typing import IO

FORMAT_VERSION = 4  # of all that is stored; `store.upgrade` reads the earlier ones
FORGOTTEN_SECONDS = 3600  # after which another machine cannot still be writing a partial file

PathLike = str | os.PathLike[str]

_MACHINE = hashlib.sha256(os.fsencode(platform.node())).hexdigest()[:8]
_PARTIAL = re.compile(r"\.[0-9a-f]{32}(?:-(?P<machine>[0-9a-f]{8}))?\.partial")


def is_remote(path: PathLike) -> bool:
    return "://" in str(path) or "://" in os.fspath(path)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    from etils import epath  # Not above: `wsc check` writes nothing, and should not wait for it.

    target = epath.Path(path)
    if is_remote(target):  # An object in a bucket appears only when it is whole.
        with target.open("wb") as file:
            yield file
        return
    partial = target.parent / f".{uuid.uuid4().hex}-{_MACHINE}.partial"
    _clear_once(os.fspath(target.parent), second=int(time.monotonic()))
    with _locked(target.parent, alone=False):
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(target)
        finally:
            with contextlib.suppress(OSError):  # It must not hide the cause.
                partial.unlink(missing_ok=True)


def clear_partial_files(folder: PathLike) -> None:
    """Removes what `replacing` left in a local folder when its process was killed."""
    with contextlib.suppress(OSError), _locked(folder, alone=True) as is_alone:
        for found in filter(None, map(_PARTIAL.fullmatch, os.listdir(folder))):
            path = os.path.join(folder, found[0])
            # A lock on a shared disk's folder holds only on one machine.
            is_dead = is_alone and found["machine"] in (None, _MACHINE)
            if is_dead or time.time() - os.path.getmtime(path) > FORGOTTEN_SECONDS:
                os.remove(path)


@functools.lru_cache
def _clear_once(folder: str, second: int) -> None:
    """So that writing many files does not list their folder for each."""
    clear_partial_files(folder)


@contextlib.contextmanager
def _locked(folder: PathLike, *, alone: bool) -> Iterator[bool]:
    """Writers share a folder's lock, and whoever clears up needs it alone. Says if it was had."""
    with contextlib.ExitStack() as stack:
        is_held = False
        with contextlib.suppress(OSError, ImportError):  # Not every system has such locks.
            import fcntl

            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            is_held = True
        yield is_held


def safe_name(name: str) -> str:
    """A readable file name that no other name shares, even where case is ignored."""
    plain = re.sub(r"[^a-z0-9_.,=+]+", "-", name.lower())[:80].strip("-.")
    if plain == name and not name.endswith(".json"):
        return plain
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:6]
    return f"{plain}-{digest}".lstrip("-")
