"""From a sweep's definition to the checked settings of each of its runs."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

from ml_collections import ConfigDict

from wsc_jax.compare.definition import Definition, Flags, Place
from wsc_jax.compare.manifest import MANIFEST, Manifest, SweepCell, cell_name, read_manifest
from wsc_jax.compare.search.plan import Budget
from wsc_jax.compare.search.space import space_of, with_values
from wsc_jax.config import default_config, load_config
from wsc_jax.config.overrides import apply_overrides, set_values
from wsc_jax.config.settings import Settings, checked, flatten
from wsc_jax.errors import UserError
from wsc_jax.methods.space import Space
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PlannedRun:
    cell: SweepCell
    settings: Settings

    @property
    def name(self) -> str:
        return f"{self.cell.name}, seed {self.settings.seed}"


@dataclasses.dataclass(frozen=True)
class Plan:
    manifest: Manifest
    runs: list[PlannedRun]
    # In a tuned sweep, what each cell's trials start from, and what they may change.
    searches: Mapping[Place, tuple[Settings, Space]] = dataclasses.field(default_factory=dict)


def make_plan(
    definition: Definition,
    overrides: Mapping[str, str],
    seeds: Sequence[int] = (),
    budget: Budget | None = None,
) -> Plan:
    """`overrides` and `seeds` come from the command line, and win over the definition."""
    if seeds and "seed" in overrides:
        raise UserError("Give either --seeds or --config.seed, not both.")
    seeds = seeds or (() if "seed" in overrides else definition.seeds)
    seeds = list(dict.fromkeys(checked("Each seed", seed, 0) for seed in seeds))
    load = cache(lambda name: load_config(name).to_dict())
    cells, runs, searches = [], [], {}
    for (row, column), layers in definition.layers.items():
        try:
            settings, changed = _settings(_config(layers, load), overrides)
            start = settings
            if budget:
                start, _ = _settings(_config([*layers, definition.tune_with], load), overrides)
                fixed = {*definition.fixed[row, column], *definition.tune_with, *overrides}
                searches[row, column] = start, space_of(start, fixed)
        except UserError as error:
            raise UserError(f"In the cell {cell_name(row, column)}: {error}") from error
        quoted = definition.quoted.get((row, column), [])
        cell = SweepCell(row, column, seeds or [settings.seed], quoted, changed, start.to_dict())
        cells.append(cell)
        runs += [PlannedRun(cell, dataclasses.replace(settings, seed=s)) for s in cell.seeds]
    for (row, column), quoted in definition.quoted.items():
        if quoted and (row, column) not in definition.layers:
            beside = {key for cell in cells if cell.column == column for key in cell.changed}
            cells.append(SweepCell(row, column, [], quoted, sorted(beside)))
    # Seed by seed, so that a sweep stopped early has something in every cell.
    runs.sort(key=lambda run: run.cell.seeds.index(run.settings.seed))
    manifest = Manifest(cells=cells, **definition.layout)
    tuning = budget.in_words() if budget else ""
    return Plan(dataclasses.replace(manifest, tuning=tuning), runs, searches)


def _config(layers: Sequence[Any], load: Callable[[str], dict[str, Any]]) -> ConfigDict:
    # Loaded first, since a config file may register a method, and with it a section.
    loaded = [load(layer) if isinstance(layer, str) else layer for layer in layers]
    config = default_config()
    for layer in loaded:
        if isinstance(layer, Flags):
            apply_overrides(config, layer)
        else:
            set_values(config, flatten(layer))
    return config


def _settings(config: ConfigDict, overrides: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """The settings after `overrides`, and those keys of theirs that change what is trained."""
    before = flatten(config.to_dict())
    apply_overrides(config, overrides)
    settings = Settings.from_config(config)
    after = settings.identity()
    return settings, [key for key in after if key != "seed" and after[key] != before[key]]


def with_stored_configs(plan: Plan, sweep: RunFolder, overridden: Collection[str]) -> Plan:
    """`plan`, in which a cell whose recipe a release has changed keeps the values it began with.

    A difference in any other key is the user's, and the runs' folders refuse it.
    """
    cells, searches = {cell.place: cell for cell in plan.manifest.cells}, dict(plan.searches)
    runs = list(plan.runs)
    for stored in read_manifest(sweep).cells if sweep.has(MANIFEST) else []:
        cell = cells.get(stored.place)
        if not (stored.kept and cell and cell.seeds):
            continue
        start = Settings.from_config(cell.settings)
        old, new = Settings.from_config(stored.settings).identity(), start.identity()
        keys = [key for key in stored.kept if key in old and key in new and key not in overridden]
        if not (values := {key: old[key] for key in keys if old[key] != new[key]}):
            continue
        logger.warning(
            f"{cell.name} began before its recipe was changed, and keeps its stored "
            f"{', '.join(values)}. For today's values, choose another --workdir."
        )
        start = with_values(start, values)
        cells[cell.place] = cell = dataclasses.replace(
            cell, changed=[*cell.changed, *values], settings=start.to_dict(), kept=list(values)
        )
        if cell.place in searches:
            searches[cell.place] = start, searches[cell.place][1]
        runs = [
            PlannedRun(cell, with_values(run.settings, values))
            if run.cell.place == cell.place
            else run
            for run in runs
        ]
    return Plan(dataclasses.replace(plan.manifest, cells=list(cells.values())), runs, searches)


def with_earlier_quotes(plan: Plan, sweep: RunFolder) -> Plan:
    """A plan for a part of a table, with the stored table's cells that are only quoted."""
    earlier = read_manifest(sweep).cells if sweep.has(MANIFEST) else []
    cells = {cell.place: cell for cell in earlier if not cell.seeds}
    cells |= {cell.place: cell for cell in plan.manifest.cells}
    manifest = dataclasses.replace(plan.manifest, cells=list(cells.values()))
    return dataclasses.replace(plan, manifest=manifest)
