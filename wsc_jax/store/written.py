"""Results that people may edit, or may have files of the same name as.

`written.json` holds a digest of each as it was written. Only a file that still matches is replaced.
"""

import hashlib
import itertools
import logging
import os
from collections.abc import Iterable, Iterator

from wsc_jax.errors import TrainingError
from wsc_jax.store.folder import RECORD, DamagedFile, RunFolder
from wsc_jax.store.upgrade import UNRECORDED_RESULTS

logger = logging.getLogger(__name__)

_OPENED_BY_PEOPLE = (".csv", ".html", ".png", ".onnx")
UNKNOWN = "unknown"  # for a file of a run whose record is missing or damaged


def start_record(folder: RunFolder, earlier: Iterable[str] = ()) -> None:
    """`earlier` names files that the product may have written before it kept digests.

    For a run, call it before `labels.npz` is written, since a run that has that file and no
    record is taken to have results already.
    """
    digests = {name: [UNKNOWN] for name in earlier if folder.has(name)} | _digests(folder)
    _record(folder, digests)


def is_someone_elses(folder: RunFolder, name: str) -> bool:
    """Whether a file of this name is there, which was not written here or was edited since."""
    if not os.path.lexists(folder.path / name) and not folder.has(name):
        return False
    known = _digests(folder).get(name, [])
    return UNKNOWN not in known and _digest_of(folder, name) not in known


def was_replaced(folder: RunFolder, name: str) -> bool:
    """Whether the record shows that a file of this name was written here, and is another now."""
    return name in _digests(folder) and is_someone_elses(folder, name)


def publish(folder: RunFolder, name: str, content: bytes) -> str:
    """Writes a result, beside any file that is not ours to replace. Returns the name it got."""
    problem = "was edited or is not from wsc_jax"
    for free in itertools.chain([name], _variants(name, "new")):
        try:
            if not is_someone_elses(folder, free):
                _replace(folder, free, content)
                break
        except TrainingError as error:
            # Windows cannot replace a file that is open, as a table in Excel is.
            is_held = isinstance(error.__cause__, PermissionError) and folder.has(free)
            if not is_held or not free.endswith(_OPENED_BY_PEOPLE):
                raise
            problem = "is open in another program"
    if free != name:
        logger.warning(
            f"{folder.path / name} {problem}, so it is kept as it is. The new one is {free}."
        )
    return free


def _replace(folder: RunFolder, name: str, content: bytes) -> None:
    digests, old, new = _digests(folder), _digest_of(folder, name), _digest(content)
    if old not in (None, new) and UNKNOWN in digests.get(name, []):
        _set_aside(folder, name, "may have been edited")
    # Both digests, so that the file is ours whether or not the next write happens.
    _record(folder, {**digests, name: sorted({new, old or new})})
    if old != new:
        folder.write(name, content)


def _set_aside(folder: RunFolder, name: str, reason: str) -> None:
    backup = next(n for n in _variants(name, "backup") if not folder.has(n))
    with folder.writing(backup):
        (folder.path / name).rename(folder.path / backup)
    logger.info(f"The earlier {name} {reason}, so it is kept as {backup}.")


def _record(folder: RunFolder, digests: dict[str, list[str]]) -> None:
    recorded = _recorded(folder)
    if recorded is None and folder.has(RECORD):
        _set_aside(folder, RECORD, "is damaged")
    if recorded != digests:
        folder.write_json(RECORD, {"digests": digests})


def _recorded(folder: RunFolder) -> dict[str, list[str]] | None:
    """None if there is no record, or if a run's is damaged: that must not cost the run."""
    try:
        digests = folder.read_json(RECORD).get("digests", {})
    except DamagedFile:
        if folder.has(RECORD) and not folder.has("labels.npz"):
            raise
        return None
    is_whole = isinstance(digests, dict) and all(isinstance(x, list) for x in digests.values())
    return digests if is_whole else None


def _digests(folder: RunFolder) -> dict[str, list[str]]:
    if (recorded := _recorded(folder)) is not None:
        return recorded
    if folder.has(RECORD):
        return {path.name: [UNKNOWN] for path in folder.path.iterdir()}
    is_run = folder.has("labels.npz")
    return {name: [UNKNOWN] for name in UNRECORDED_RESULTS if is_run and folder.has(name)}


def _variants(name: str, mark: str) -> Iterator[str]:
    stem, suffix = os.path.splitext(name)
    return (f"{stem}.{mark}{n if n > 1 else ''}{suffix}" for n in itertools.count(1))


def _digest_of(folder: RunFolder, name: str) -> str | None:
    path = folder.path / name
    if not path.exists() or path.is_dir():
        return None
    with folder.writing(name):
        return _digest(path.read_bytes())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
