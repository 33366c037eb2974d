"""The folder that is written: it appears whole, and no name in it can leave it or collide."""

import contextlib
import json
import os
import re
import shutil
import unicodedata
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import filelock

from wsc_jax.errors import UserError
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.images.sources import digest_of

TABLE = "changes.csv"
_RECORD, _STAGE = ".wsc-clean.json", ".wsc-clean.unfinished"
# What Windows forbids, what would hide a file, and what is no text.
_UNSAFE = re.compile(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_LONGEST = 200  # bytes of a name


class Target:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._names: dict[tuple[str, str, Hashable], str] = {}
        self._taken = {f"/{TABLE}"}
        self._tries: dict[str, int] = {}

    def path(self, *parts: str, owner: Hashable = None) -> str:
        """A safe path of these parts, the same each time. Each `owner` gets a file of its own."""
        path = ""
        for depth, part in enumerate(parts, 1):
            key = (path, part, owner if depth == len(parts) else None)
            if key not in self._names:
                self._names[key] = self._new(path, part, is_file=depth == len(parts))
            path = self._names[key]
        return path[1:]

    def _new(self, folder: str, name: str, is_file: bool) -> str:
        name = "_" * bool(_DEVICE.match(name)) + _UNSAFE.sub("_", name) or "_"
        stem, suffix = os.path.splitext(name) if is_file else (name, "")
        stem = stem.encode()[:_LONGEST].decode(errors="ignore")
        path = f"{folder}/{stem}{suffix}"
        wanted = _folded(path)
        while _folded(path) in self._taken:
            self._tries[wanted] = self._tries.get(wanted, 1) + 1
            path = f"{folder}/{stem}~{self._tries[wanted]}{suffix}"
        self._taken.add(_folded(path))
        return path

    def file(self, path: str) -> Path:
        """Where to write what `path` has named."""
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / path

    def copy(self, source: Path, *parts: str) -> str:
        shutil.copyfile(source, self.file(path := self.path(*parts, owner=source)))
        return path


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


@contextlib.contextmanager
def staged(out: Path, sources: Sequence[Path], identity: Path | None) -> Iterator[Target]:
    """What is written in the block moves to `out` at its end.

    It takes the place of an earlier result for the data set `identity`, if that is unchanged.
    """
    out = Path(os.path.realpath(out))
    for source in (Path(os.path.realpath(each)) for each in sources):
        if out.is_relative_to(source) or source.is_relative_to(out):
            raise UserError(f"--out must lie apart from {source}, which is never changed.")
    _check_is_ours(out, str(identity))
    # A folder that exists may be a mount point, onto which nothing can be renamed.
    stage = out / _STAGE if out.exists() else out.with_name(f".{out.name}{_STAGE}")
    new, old = stage / "new", stage / "old"
    stage.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(stage / "lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UserError(f"Another `wsc clean` is writing {out}. Wait for it.") from None
    try:
        with lock:
            for folder in (new, old):
                shutil.rmtree(folder, ignore_errors=True)  # what a killed run has left
                folder.mkdir()
            yield Target(new)
            files = {file: digest_of(new / file) for file in _files_in(new)}
            record = {"format_version": FORMAT_VERSION, "source": str(identity), "files": files}
            (new / _RECORD).write_text(json.dumps(record))
            if out.exists():
                _check_is_ours(out, str(identity))
                for name in sorted({*os.listdir(out)} - {_STAGE}, key=_place)[::-1]:
                    (out / name).rename(old / name)
                for name in sorted(os.listdir(new), key=_place):
                    (new / name).rename(out / name)
            else:
                new.rename(out)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _place(name: str) -> int:
    """The record is there while any file is, and the table only once all are."""
    return (name == TABLE) - (name == _RECORD)


def _files_in(folder: Path) -> Iterator[str]:
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        is_file = path.is_symlink() or not path.is_dir()
        if is_file and name.partition("/")[0] not in (_RECORD, _STAGE):
            yield name


def _check_is_ours(out: Path, identity: str) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a new or empty folder.")
    written = {}
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((out / _RECORD).read_bytes())
        written = dict(record["files"]) if record["source"] == identity else {}
    homes = {name.partition("/")[0] for name in written} | {_RECORD, _STAGE}
    others = (name for name in (os.listdir(out) if out.exists() else ()) if name not in homes)
    edited = (f for f in _files_in(out) if f not in written or digest_of(out / f) != written[f])
    if name := next(others, "") or next(edited, ""):
        raise UserError(
            f"{out} holds {name}, which `wsc clean` did not write from these images, or which has "
            "changed since. Give --out a new or empty folder."
        )
