"""The files of a run, and which run they hold. All access goes through `etils.epath`, so the folder
may be on `gs://`."""

import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from etils import epath

from wsc_jax.errors import TrainingError, UserError
from wsc_jax.files import FORMAT_VERSION, is_remote, replacing
from wsc_jax.store.upgrade import upgraded

RECORD = "written.json"
RUN_FILES = (
    *("labels.npz", "task.json", "metrics.jsonl", "summary.json", "checkpoints", "frozen.npz"),
    RECORD,
)
ELSEWHERE = "To start a new run, choose another --workdir."


class DamagedFile(UserError):
    """A file of a run that is missing, or is not what its name says."""


class RunFolder:
    def __init__(self, workdir: str | os.PathLike[str]) -> None:
        self.is_remote = is_remote(workdir)
        # Orbax refuses relative paths.
        self.path = epath.Path(
            workdir if self.is_remote else os.path.abspath(os.path.expanduser(workdir))
        )

    def has(self, name: str) -> bool:
        try:
            return (self.path / name).exists()
        except Exception as error:  # Each storage client has errors of its own.
            raise self.unusable(error) from error

    def unusable(self, cause: Exception) -> UserError:
        return UserError(
            f"Cannot use {self.path} as the run folder ({cause}). Choose another --workdir."
        )

    def read_json(self, name: str) -> dict[str, Any]:
        """A file that `write_json` wrote, in today's form whichever release wrote it."""
        try:
            content = json.loads((self.path / name).read_text())
            _ = content["format_version"]
        except PermissionError as error:
            raise UserError(f"Cannot read {self.path / name}: {error.strerror}.") from error
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedFile(
                f"{self.path / name} is missing, damaged or not part of a wsc_jax run. "
                "Check the path, or choose another folder."
            ) from error
        return upgraded(os.path.basename(name), content, self.path / name, self._read_if_there)

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        self.write(name, json_bytes(content))

    def read_arrays(self, name: str) -> dict[str, np.ndarray]:
        try:
            path = self.path / name
            with np.load(io.BytesIO(path.read_bytes()) if self.is_remote else path) as stored:
                arrays = dict(stored)
            _ = arrays["format_version"]
        except Exception as error:  # NumPy and zipfile raise a dozen kinds.
            raise DamagedFile(
                f"{self.path / name} is missing or damaged ({error}). Restore it from a copy."
            ) from error
        return upgraded(name, arrays, path, self._read_if_there)

    def _read_if_there(self, name: str) -> dict[str, Any]:
        read = self.read_arrays if name.endswith(".npz") else self.read_json
        return read(name) if self.has(name) else {}

    def write_arrays(self, name: str, arrays: Mapping[str, Any]) -> None:
        self.write(name, array_bytes(arrays))

    def write(self, name: str, content: bytes) -> None:
        """Replaces a file whole, or not at all."""
        with self.writing(name), replacing(self.path / name) as file:
            file.write(content)

    def append(self, name: str, content: bytes) -> None:
        """For local folders only: an object store cannot append."""
        with self.writing(name), (self.path / name).open("ab") as file:
            file.write(content)

    @contextlib.contextmanager
    def writing(self, what: str, errors: Any = OSError) -> Iterator[None]:
        """Turns a failure to write into one message."""
        if self.is_remote:
            errors = Exception  # Each storage client has errors of its own.
        try:
            yield
        except errors as error:
            text = str(error)
            full = "No space left" in text or "quota exceeded" in text
            cause = "the disk is full" if full else text.partition("\n")[0][:300]
            raise TrainingError(
                f"Cannot write {what} in {self.path}: {cause}. Earlier checkpoints are intact. "
                "Free some space or mend the cause, then run the same command to continue."
            ) from error


def flatten(values: Any, prefix: str = "") -> dict[str, Any]:
    """The nested sections of a config or a summary as dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_section = hasattr(value, "items")
        flat.update(flatten(value, f"{prefix}{name}.") if is_section else {prefix + name: value})
    return flat


def json_bytes(content: Mapping[str, Any]) -> bytes:
    return (json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n").encode()


def array_bytes(arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    # Labels shrink tenfold, but weights hardly at all, and trying takes seconds.
    save = np.savez_compressed if "candidates" in arrays else np.savez
    save(buffer, format_version=FORMAT_VERSION, **arrays)
    return buffer.getvalue()


def holds_a_fit(folder: RunFolder) -> bool:
    """Whether its model is the estimator's, and not the trainer's."""
    return folder.has("config.json") and "fit" in folder.read_json("config.json")


def holds_a_run(folder: RunFolder) -> bool:
    # In this order, since another process that is starting here writes config.json first.
    found = [name for name in RUN_FILES if folder.has(name)]
    if folder.has("config.json"):
        return True
    if found:
        raise UserError(f"{folder.path} holds {found[0]} but no config.json. {ELSEWHERE}")
    return False


def check_data(folder: RunFolder, labels: Mapping[str, np.ndarray], inputs_digest: str) -> None:
    """`labels` is what `labels.npz` would hold."""
    if folder.has("labels.npz"):
        change = _label_change(folder.read_arrays("labels.npz"), labels)
        if change:
            raise UserError(f"{folder.path} was trained on other labels: {change}. {ELSEWHERE}")
    if folder.has("task.json") and folder.read_json("task.json")["inputs_digest"] != inputs_digest:
        raise UserError(f"{folder.path} was trained on other images or features. {ELSEWHERE}")


def _label_change(old: Mapping[str, np.ndarray], new: Mapping[str, np.ndarray]) -> str:
    if old["class_names"].tolist() != new["class_names"].tolist():
        odd = sorted({*old["class_names"].tolist()} ^ {*new["class_names"].tolist()})
        return f"the classes differ in {', '.join(odd[:5]) or 'their order'}"
    if len(old["labeled"]) != len(new["labeled"]):
        return f"it had {len(old['labeled'])} examples, and there are now {len(new['labeled'])}"
    changed = (old["candidates"] != new["candidates"]).any(axis=1)
    changed |= old["labeled"] != new["labeled"]
    if changed.any():
        return f"{changed.sum()} of {len(changed)} differ, the first in row {changed.argmax()}"
    is_same = np.array_equal(old["held_out"], new.get("held_out", old["held_out"]))
    return "" if is_same else "other rows were held out"
