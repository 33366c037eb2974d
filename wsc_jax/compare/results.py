"""What sweep folders and run folders hold, read without importing JAX."""

import collections
import dataclasses
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from wsc_jax.compare.manifest import FAILURE, MANIFEST, Layout, read_manifest
from wsc_jax.errors import UserError
from wsc_jax.store.folder import RunFolder, flatten
from wsc_jax.store.provenance import read_provenance

logger = logging.getLogger(__name__)

# Runs that differ only in these keys are repeats of one experiment.
REPEAT_KEYS = frozenset(
    {"seed", "log_every", "eval_every", "checkpoint_every"}
    | {"profile_steps", "probe", "data.feed"}
)


@dataclasses.dataclass(frozen=True)
class RunResult:
    folder: RunFolder
    finished: bool
    failed: bool
    vanished: bool  # whether it ended with a class that it no longer predicts
    numbers: dict[str, float]  # of summary.json and timing.json, once it is finished


@dataclasses.dataclass(frozen=True)
class CellResult:
    row: str
    column: str
    runs: list[RunResult]
    quoted: Sequence[float] = ()
    changed: Sequence[str] = ()

    def values(self, metric: str) -> list[float]:
        return [run.numbers[metric] for run in self.runs if metric in run.numbers]


@dataclasses.dataclass(frozen=True)
class Comparison(Layout):
    cells: dict[tuple[str, str], CellResult]

    def known_metrics(self) -> set[str]:
        return {name for cell in self.cells.values() for run in cell.runs for name in run.numbers}


def read_comparisons(paths: Sequence[str]) -> list[Comparison]:
    """One comparison for each sweep, and one for all the plain runs together."""
    found: dict[str, RunFolder] = {}
    for path in paths:
        inside = {str(folder.path): folder for folder in _search(RunFolder(path))}
        if not inside:
            raise UserError(f"{path} holds no sweep and no run. Give the --workdir of one.")
        found.update(inside)
    sweeps = [read_sweep(folder) for folder in found.values() if folder.has(MANIFEST)]
    runs = [folder for folder in found.values() if not folder.has(MANIFEST)]
    return sweeps + ([_group(runs)] if runs else [])


def read_sweep(folder: RunFolder) -> Comparison:
    manifest, cells = read_manifest(folder), {}
    for cell in manifest.cells:
        runs = [_read_run(cell.folder(folder, seed)) for seed in cell.seeds]
        cells[cell.place] = CellResult(cell.row, cell.column, runs, cell.quoted, cell.changed)
    warn_of_changed_code(run.folder for cell in cells.values() for run in cell.runs if run.finished)
    return Comparison(cells=cells, **manifest.layout)


def _search(folder: RunFolder, depth: int = 3) -> Iterator[RunFolder]:
    if not folder.path.is_dir():
        return
    if folder.has(MANIFEST) or folder.has("config.json"):
        yield folder
    elif depth:
        for child in sorted(folder.path.iterdir()):
            yield from _search(RunFolder(child), depth - 1)


def _read_run(folder: RunFolder) -> RunResult:
    summary = folder.read_json("summary.json") if folder.has("summary.json") else {}
    if not summary.get("finished"):
        return RunResult(folder, False, folder.has(FAILURE), False, {})
    timing = folder.read_json("timing.json") if folder.has("timing.json") else {}
    numbers = {
        name: value
        for name, value in flatten({**timing, **summary}).items()
        if type(value) in (int, float)
    }
    return RunResult(folder, True, False, bool(summary.get("vanished_classes")), numbers)


def _group(folders: Sequence[RunFolder]) -> Comparison:
    stored = [flatten(folder.read_json("config.json")) for folder in folders]
    configs = list(map(_experiment_keys, stored))
    differing = [
        key
        for key in dict.fromkeys(key for config in configs for key in config)
        if len({str(config[key]) for config in configs if key in config}) > 1
    ]
    groups: dict[str, dict[Any, RunResult]] = {}
    for folder, config, whole in zip(folders, configs, stored, strict=True):
        name = ", ".join(f"{key}={config[key]}" for key in differing if key in config)
        seeds = groups.setdefault(name or str(config.get("method", "run")), {})
        first = seeds.setdefault(whole.get("seed"), _read_run(folder))
        if first.folder is not folder:
            logger.warning(f"{folder.path} repeats {first.folder.path}, so it is left out.")
    cells = {(row, ""): CellResult(row, "", list(runs.values())) for row, runs in groups.items()}
    warn_of_changed_code(run.folder for cell in cells.values() for run in cell.runs if run.finished)
    return Comparison("Runs", list(groups), [""], cells)


def _experiment_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    uses_wsc = config.get("method") == "wsc" or config.get("add_wsc")
    return {
        key: value
        for key, value in config.items()
        if key not in REPEAT_KEYS and (uses_wsc or not key.startswith("wsc."))
    }


def warn_of_changed_code(runs: Iterable[RunFolder]) -> None:
    versions: dict[tuple[str, str], dict[str, str]] = collections.defaultdict(dict)
    for run in runs:
        for start in read_provenance(run):
            python = start["python"].rpartition(".")[0]  # Digests compare only within one.
            where = f"{run.path}" + (f" from step {start['step']}" if start["step"] else "")
            commit = f" (wsc_jax at {start['commit'][:10]})" if start["commit"] else ""
            for method, digest in start["code"].items():
                versions[method, python].setdefault(digest, where + commit)
    for (method, _), examples in versions.items():
        if len(examples) > 1:
            logger.warning(
                f"The code of {method} changed between the runs of this table, so they may not be "
                f"comparable. Its {len(examples)} versions trained, for example, "
                f"{' and '.join(examples.values())}. Train the older runs again in a new --workdir."
            )
