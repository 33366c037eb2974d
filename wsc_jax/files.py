"""What every stored file shares: it appears whole or not at all, and it names its format."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from typing import IO, Any

from wsc_jax.errors import UserError

FORMAT_VERSION = 4  # of all that is stored; `store.upgrade` reads the earlier ones

PathLike = str | os.PathLike[str]


def is_remote(path: PathLike) -> bool:
    return "://" in str(path) or "://" in os.fspath(path)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` if the block ends without an error."""
    from etils import epath  # Not above: `wsc check` writes nothing, and should not wait for it.

    target = epath.Path(path)
    # An object in a bucket appears only when it is whole.
    partial = target if is_remote(target) else target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            yield file
        if partial is not target:
            partial.replace(target)
    finally:
        if partial is not target:
            with contextlib.suppress(OSError):  # It must not hide the cause.
                partial.unlink(missing_ok=True)


def check_version(version: Any, path: PathLike, newest: int = FORMAT_VERSION) -> None:
    if not isinstance(version, int):
        raise UserError(f"{path} has the format version {version!r}, which must be a whole number.")
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this wsc_jax reads up to "
            f"{newest}. Upgrade wsc_jax."
        )
