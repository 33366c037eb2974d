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
from wsc_jax.compare.search.searching import SEARCH
from wsc_jax.compare.search.space import space_of, with_values
from wsc_jax.config import default_config, load_config
from wsc_jax.config.overrides import apply_overrides, set_values
from wsc_jax.config.settings import Settings, checked, flatten
from wsc_jax.errors import UserError
from wsc_jax.experiment.runs.identity import predates_the_corrected_recipes, stored_settings
from wsc_jax.methods.space import Space
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)

# The keys that the corrections changed. A difference in any other is the user's, and is refused.
CORRECTED = frozenset(
    {"model.projector", "model.embedding_norm", "model.train_projector", "model.pretrained"}
    | {"data.crop", "data.balanced_size", "augment.own_views", "augment.weak_colour"}
    | {"augment.crop", "augment.policy", "augment.erase", "augment.cutout"}
    | {"sop.u_rate", "sop.v_rate", "gfws.noise_scale", "elr.weight", "elr.momentum"}
    | {"dividemix.warmup", "dividemix.confidence_penalty", "dividemix.unlabeled_weight"}
    | {"dividemix.threshold", "dividemix.loss_epochs", "pico.warmup", "pico.queue_size"}
    | {
        f"{name}.{key}"
        for name in ("pico_plus", "pico_plus_sat")
        for key in ("neighbours", "warmup")
    }
)
# The noisy partial recipes were corrected later, and their runs are known by these values:
# for each data set and key, the value before and the one after.
_ON_CIFAR = {
    "optimizer.final_ratio": (0.01, 0.001),
    "augment.policy": ("autoaugment", "randaugment"),
    "augment.erase": ("random", "cutout"),
    "augment.cutout": (16, 0),
}
CORRECTED_NOISY_PARTIAL: dict[str, dict[str, tuple[Any, Any]]] = {
    "cifar10": _ON_CIFAR,
    "cifar100": _ON_CIFAR,
    "cub200": {
        "data.image_size": (256, 224),
        "augment.crop": ("resized", "pad"),
        "augment.pad": (4, 28),
        "augment.weak_colour": (True, False),
        "optimizer.decay_biases": (True, False),
        "optimizer.schedule": ("cosine_by_epoch", "cosine"),
        "wsc.consistency_through_transition": (True, False),
        "wsc.table_update": ("auto", "weak"),
        "wsc.weights.consistency": (1, 1 / 3),
        "wsc.ramps.consistency": ((0, 1), (0, 0)),
        "wsc.ramps.wsc": ((0, 1), (0.25, 1)),
        "wsc.ramps.beta": ((0, 1), (0.25, 1)),
    },
}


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
            if budget:
                start, _ = _settings(_config([*layers, definition.tuning], load), overrides)
                fixed = {*definition.fixed[row, column], *definition.tuning, *overrides}
                searches[row, column] = start, space_of(start, fixed)
        except UserError as error:
            raise UserError(f"In the cell {cell_name(row, column)}: {error}") from error
        quoted = definition.quoted.get((row, column), [])
        cell = SweepCell(row, column, seeds or [settings.seed], quoted, changed)
        cells.append(cell)
        runs += [PlannedRun(cell, dataclasses.replace(settings, seed=s)) for s in cell.seeds]
    for (row, column), quoted in definition.quoted.items():
        if quoted and (row, column) not in definition.layers:
            beside = {key for cell in cells if cell.column == column for key in cell.changed}
            cells.append(SweepCell(row, column, [], quoted, sorted(beside)))
    # Seed by seed, so that a sweep stopped early has something in every cell.
    runs.sort(key=lambda run: run.cell.seeds.index(run.settings.seed))
    table = (definition.title, definition.rows, definition.columns, cells)
    shown = (definition.quoted_metric, definition.metrics, definition.notes)
    tuning = budget.in_words() if budget else ""
    return Plan(Manifest(*table, *shown, tuning, definition.ranks), runs, searches)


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
    """`plan`, in which each cell that has such a run keeps that run's values, for every seed."""
    earlier = read_manifest(sweep).cells if sweep.has(MANIFEST) else []
    begun = {cell.place: cell for cell in earlier}
    cells, kept = {cell.place: cell for cell in plan.manifest.cells}, {}
    searches = dict(plan.searches)
    for place, run in {run.cell.place: run for run in plan.runs}.items():
        cell = begun.get(place, run.cell)
        stored = _stored_values(cell, run.settings, sweep)
        stored |= _noisy_partial_values(cell, run.settings, sweep, overridden)
        if values := {key: value for key, value in stored.items() if key not in overridden}:
            logger.warning(
                f"{run.cell.name} began before its settings were corrected, and keeps its stored "
                f"{', '.join(values)}. For the corrected ones, choose another --workdir."
            )
            kept[place] = values
            cells[place] = dataclasses.replace(run.cell, changed=[*run.cell.changed, *values])
            if place in searches:
                searches[place] = with_values(searches[place][0], values), searches[place][1]

    def continued(run: PlannedRun) -> PlannedRun:
        if run.cell.place not in kept:
            return run
        return PlannedRun(cells[run.cell.place], with_values(run.settings, kept[run.cell.place]))

    manifest = dataclasses.replace(plan.manifest, cells=list(cells.values()))
    return Plan(manifest, [continued(run) for run in plan.runs], searches)


def _stored_values(cell: SweepCell, settings: Settings, sweep: RunFolder) -> dict[str, Any]:
    """The corrected keys in which an early run of `cell` differs from `settings`."""
    folders = (cell.folder(sweep, seed) for seed in cell.seeds)
    early = next(filter(predates_the_corrected_recipes, folders), None)
    if early is None:
        return {}
    old, new = stored_settings(early).identity(), settings.identity()
    return {key: old[key] for key in old if key in CORRECTED and old[key] != new.get(key, old[key])}


def _noisy_partial_values(
    cell: SweepCell, settings: Settings, sweep: RunFolder, overridden: Collection[str]
) -> dict[str, Any]:
    """The earlier values of its recipe, if `cell` began with every one of them."""
    changes = CORRECTED_NOISY_PARTIAL.get(settings.data.name) if settings.labels.noise else None
    if not changes or not cell.seeds:
        return {}
    folders = [cell.folder(sweep, seed) for seed in cell.seeds]
    search = RunFolder(folders[0].path.parent / "search")
    if search.has(SEARCH):
        old = Settings.from_config(search.read_json(SEARCH)["config"]).identity()
    elif first := next((folder for folder in folders if folder.has("config.json")), None):
        old = stored_settings(first).identity()
    else:
        return {}
    new = settings.identity()
    keys = [key for key in changes if key not in overridden and new.get(key) == changes[key][1]]
    earlier = {key: changes[key][0] for key in keys}
    return earlier if earlier.items() <= old.items() else {}


def with_earlier_quotes(plan: Plan, sweep: RunFolder) -> Plan:
    """A plan for a part of a table, with the stored table's cells that are only quoted."""
    earlier = read_manifest(sweep).cells if sweep.has(MANIFEST) else []
    cells = {cell.place: cell for cell in earlier if not cell.seeds}
    cells |= {cell.place: cell for cell in plan.manifest.cells}
    manifest = dataclasses.replace(plan.manifest, cells=list(cells.values()))
    return dataclasses.replace(plan, manifest=manifest)
