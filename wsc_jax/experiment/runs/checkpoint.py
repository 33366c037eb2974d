"""Checkpoints: the state and the log so far, saved as one unit by Orbax, and resumed from.

The state is the same on every device, so one host saves and loads it as plain arrays. That makes
a checkpoint independent of the devices that wrote it.
"""

import contextlib
import dataclasses
import json
import logging
import uuid
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from etils import epath
from flax import serialization, traverse_util

from wsc_jax.errors import UserError
from wsc_jax.experiment.runs import orbax
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.upgrade import upgraded
from wsc_jax.training import hosts
from wsc_jax.training.log import Log, not_finite
from wsc_jax.training.loop import Observer, Training

logger = logging.getLogger(__name__)

KEEP = 2
COMMIT_FILE = "commit_success.txt"


class Checkpoint(NamedTuple):
    arrays: dict[str, Any]  # the state as nested dicts
    log: dict[str, Any]

    @property
    def step(self) -> int:
        return int(self.arrays["step"])

    @property
    def variables(self) -> dict[str, Any]:
        """Those that predict: with the running average of the parameters, if there is one."""
        params = self.arrays.get("average", self.arrays["params"])
        return {"params": params, **self.arrays.get("collections", {})}


def to_arrays(state: Any) -> dict[str, Any]:
    """The state on the host, without the empty parts that Orbax refuses."""
    flat = traverse_util.flatten_dict(serialization.to_state_dict(state))
    return traverse_util.unflatten_dict(jax.device_get(flat))


def from_arrays(template: Any, arrays: dict[str, Any]) -> Any:
    """The inverse of `to_arrays`, for a state shaped like `template`."""
    stored = traverse_util.flatten_dict(arrays)
    flat = traverse_util.flatten_dict(serialization.to_state_dict(template), keep_empty_nodes=True)
    for path, like in flat.items():
        if like is None or like is traverse_util.empty_node:
            continue
        if path not in stored or stored[path].shape != like.shape:
            raise UserError(
                f"The checkpoint does not fit the method: it lacks {'/'.join(path)} of shape "
                f"{like.shape}. Restore the method's code, or choose another --workdir."
            )
        flat[path] = stored[path]
    return serialization.from_state_dict(template, traverse_util.unflatten_dict(flat))


class Checkpoints:
    """The folder `checkpoints`, with one subfolder for each saved step."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.path = folder.path / "checkpoints"

    def steps(self) -> list[int]:
        """Complete saves, newest first."""
        saves = [path for path in self._entries() if not self._is_unfinished(path)]
        return sorted((int(path.name) for path in saves if path.name.isdecimal()), reverse=True)

    def _entries(self) -> list[epath.Path]:
        return list(self.path.iterdir()) if self.path.exists() else []

    def _is_unfinished(self, path: epath.Path) -> bool:
        # Orbax ends a save by renaming it or, on an object store, by adding a file.
        if self.folder.is_remote and path.name.isdecimal():
            return not (path / COMMIT_FILE).exists()
        return orbax.UNFINISHED in path.name

    def _remove_unfinished(self) -> None:
        for path in filter(self._is_unfinished, self._entries()):
            path.rmtree()

    def save(self, checkpoint: Checkpoint) -> None:
        content = {
            "state": jax.tree.map(np.asarray, checkpoint.arrays),  # Orbax would widen scalars.
            "log": np.frombuffer(json.dumps(checkpoint.log).encode(), np.uint8),
        }
        tree = {**content, "format_version": FORMAT_VERSION, "checksum": _checksum(content)}
        # TensorStore reports a full disk as a ValueError.
        with self.folder.writing(f"checkpoint {checkpoint.step}", (OSError, ValueError)):
            self._remove_unfinished()
            try:
                orbax.save(self.path, checkpoint.step, tree, keep=KEEP)
            except Exception:
                with contextlib.suppress(OSError):  # It must not hide the cause.
                    self._remove_unfinished()
                raise

    def latest(self, *, set_damaged_aside: bool = False) -> Checkpoint | None:
        """The newest checkpoint that is intact. Training must free the names of damaged ones."""
        steps = self.steps()
        for position, step in enumerate(steps):
            try:
                checkpoint = self._load(step)
            except UserError:
                raise
            except Exception as error:  # Damage shows as almost any error.
                cause = str(error).partition("\n")[0][:200]
                logger.warning(f"Checkpoint {step} is damaged ({cause}). Trying the one before.")
                continue
            if set_damaged_aside:
                for damaged in steps[:position]:
                    aside = self.path / f"{damaged}.damaged-{uuid.uuid4().hex[:6]}"
                    (self.path / str(damaged)).rename(aside)
            return checkpoint
        if steps:
            raise UserError(
                f"Every checkpoint in {self.path} is damaged. Restore one from a copy, or move "
                "that folder away to train from the start."
            )
        return None

    def _load(self, step: int) -> Checkpoint:
        path = self.path / str(step)
        content = jax.tree.map(np.asarray, orbax.restore(path))
        stored = {name: content[name] for name in ("state", "log")}
        content = upgraded("checkpoint", content, path)
        if int(content["checksum"]) != _checksum(stored):
            raise ValueError("its checksum does not match")
        return Checkpoint(content["state"], json.loads(content["log"].tobytes()))


def _checksum(arrays: dict[str, Any]) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(arrays):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).tobytes(), checksum)
    return checksum


class Resume(Observer):
    """Starts from the newest checkpoint that is intact, if there is one."""

    def __init__(self, folder: RunFolder) -> None:
        self.checkpoints = Checkpoints(folder)

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        self._restore(training)
        yield

    def _restore(self, training: Training) -> None:
        checkpoint = hosts.on_first(lambda: self.checkpoints.latest(set_damaged_aside=True))
        if checkpoint is None:
            return
        logger.info(f"Resuming from step {checkpoint.step}.")
        template = jax.eval_shape(training.learner.initial_state, np.uint32(0))
        state = from_arrays(template, checkpoint.arrays)
        training.state = training.feed.placement.replicate(state)
        training.step, training.log = checkpoint.step, Log(**checkpoint.log)


class Save(Observer):
    """Saves `every` so many steps and at the last, with what the observers before it recorded."""

    def __init__(self, folder: RunFolder, every: int) -> None:
        self.checkpoints, self.every = Checkpoints(folder), every

    def is_due(self, training: Training, step: int) -> bool:
        return step % self.every == 0 or step >= training.stop

    def observe(self, training: Training) -> None:
        hosts.on_first(lambda: self._save(training))

    def _save(self, training: Training) -> None:
        arrays = to_arrays(training.state)
        for name, leaf in traverse_util.flatten_dict(arrays, sep="/").items():
            if np.isnan(leaf).any() or (name.startswith("params") and np.isinf(leaf).any()):
                raise not_finite(f"The state after step {training.step}", [f"see {name}"])
        self.checkpoints.save(Checkpoint(arrays, dataclasses.asdict(training.log)))
