"""Which run a folder holds: the observers that lock and claim it, and the checks that it, and
every other host, has the same config, data and method as this one."""

import contextlib
import dataclasses
import hashlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from wsc_jax.config.settings import Settings, flatten
from wsc_jax.errors import UserError
from wsc_jax.experiment.runs.code_digest import code_digest
from wsc_jax.methods import METHODS
from wsc_jax.methods.plug_in import WithWSC
from wsc_jax.models.encoders import ENCODERS
from wsc_jax.store import lock
from wsc_jax.store.folder import ELSEWHERE, RunFolder, check_data, holds_a_fit, holds_a_run
from wsc_jax.store.provenance import read_provenance, record_provenance
from wsc_jax.store.written import start_record
from wsc_jax.training import hosts
from wsc_jax.training.loop import Observer, Training

logger = logging.getLogger(__name__)


class NotRegistered(UserError):
    """A run's method or backbone is the user's own, and its file has not been run."""


class Lock(Observer):
    """Keeps other processes out of the folder for as long as the run goes on."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            hosts.on_first(lambda: held.enter_context(lock.exclusive(self.folder)))
            if jax.process_count() > 1:
                self._warn_unless_shared()
            yield

    def _warn_unless_shared(self) -> None:
        folder = self.folder
        if not hosts.on_first(lambda: folder.is_remote) and not hosts.is_shared(folder.path):
            logger.warning(
                f"{folder.path} is on the first host's own disk, so the run is lost if that host "
                "is pre-empted or replaced. Give --workdir a gs:// bucket or a shared folder."
            )


@dataclasses.dataclass(frozen=True)
class Claim(Observer):
    """Writes the files that say which run the folder holds, unless it holds another."""

    folder: RunFolder
    settings: Settings
    labels: Mapping[str, np.ndarray]
    facts: Mapping[str, Any]
    frozen: Mapping[str, Any]  # the fixed backbone, if there is one

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        _ = training.state  # A method that refuses its task does so here, and leaves no files.
        hosts.on_first(self._claim)
        if training.step < training.stop:
            hosts.on_first(lambda: self._record_start(training.step))
        yield

    def _record_start(self, step: int) -> None:
        name = self.settings.method
        added = {"add_wsc": code_digest(WithWSC)} if self.settings.add_wsc else {}
        record_provenance(self.folder, step, {name: code_digest(METHODS[name]), **added})
        *earlier, now = read_provenance(self.folder) or [{}]
        if step and now.get("step") == step and (not earlier or earlier[-1]["code"] != now["code"]):
            logger.warning(
                f"{self.folder.path} began with another version of {name}'s code, or of Python, "
                "and goes on with this one. For a result that is comparable with new runs, train "
                "again in another --workdir."
            )

    def _claim(self) -> None:
        folder = self.folder
        # Again, now under the lock.
        check_config(folder, self.settings)
        check_data(folder, self.labels, self.facts["inputs_digest"])
        folder.write_json("config.json", self.settings.to_dict())
        start_record(folder)
        if not folder.has("labels.npz"):
            folder.write_arrays("labels.npz", self.labels)
        if not folder.has("task.json"):
            folder.write_json("task.json", self.facts)
        if self.frozen and not folder.has("frozen.npz"):
            folder.write_arrays("frozen.npz", self.frozen)


def stored_settings(folder: RunFolder) -> Settings:
    if holds_a_fit(folder):
        raise UserError(f"{folder.path} holds a run of `wsc fit`. {ELSEWHERE}")
    content = folder.read_json("config.json")
    _check_is_registered(folder, content)
    return Settings.from_config(content)


def _check_is_registered(folder: RunFolder, config: Mapping[str, Any]) -> None:
    values = flatten(config)
    for key, known in (("method", METHODS), ("model.backbone", ENCODERS)):
        if isinstance(name := values.get(key), str) and name not in known:
            raise NotRegistered(
                f"{folder.path} was trained with {key}={name}, which is not built in. Give "
                "--config the Python file that registers it, or in Python first call "
                "wsc_jax.config.load_config on that file."
            )


def check_config(folder: RunFolder, settings: Settings) -> None:
    """Refuses a folder that holds anything but this run."""
    if not holds_a_run(folder):
        return
    stored = stored_settings(folder)
    if changes := _differences(stored.identity(), settings.identity()):
        again = f"To continue that one, give --config={folder.path / 'config.json'}. "
        is_fit = stored.data.name == "folder"
        raise UserError(
            f"{folder.path} holds a different run: {changes}. {'' if is_fit else again}{ELSEWHERE}"
        )


def check_hosts_agree(what: str, values: Mapping[str, Any]) -> None:
    first, *others = hosts.gather(dict(values))
    for host, theirs in enumerate(others, 1):
        if changes := _differences(first, theirs, "on host 0", f"on host {host}"):
            raise UserError(
                f"The hosts disagree on {what}: {changes}. Give every host the same command, "
                "code and data."
            )


def digests(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    return {name: hashlib.sha256(a.tobytes()).hexdigest()[:12] for name, a in arrays.items()}


def _differences(
    old: Mapping[str, Any], new: Mapping[str, Any], there: str = "there", here: str = "here"
) -> str:
    changed = [key for key in old if key in new and old[key] != new[key]]
    listed = "; ".join(f"{k} is {old[k]!r} {there} and {new[k]!r} {here}" for k in changed[:5])
    return listed + (f"; and {len(changed) - 5} more keys" if len(changed) > 5 else "")
