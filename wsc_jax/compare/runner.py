"""Trains a plan's runs one after another, beside any other process that does the same.

A tuned sweep first searches each cell with the same budget, and then trains the winner's seeds.
"""

import dataclasses
import logging
from collections.abc import Iterator, Sequence

from wsc_jax import runtime
from wsc_jax.compare.manifest import FAILURE, MANIFEST, read_manifest, save_manifest
from wsc_jax.compare.plan import Plan, PlannedRun
from wsc_jax.compare.search.plan import WHOLE, Budget, Shard
from wsc_jax.compare.search.searching import SearchFolder, run_trials, winner
from wsc_jax.compare.search.space import with_values
from wsc_jax.errors import FolderInUse, NotFinite, UserError
from wsc_jax.experiment.runs import identity
from wsc_jax.experiment.train import finished_summary, train_in_folder
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)

TunedCell = tuple[SearchFolder, list[PlannedRun]]


def check_folders(plan: Plan, sweep: RunFolder) -> None:
    """Refuses a folder in which a run of this plan would meet a different one."""
    if sweep.has("config.json"):
        raise UserError(f"{sweep.path} holds a single run. Give the sweep another --workdir.")
    if sweep.has("search.json"):
        raise UserError(f"{sweep.path} holds a search. Give the sweep another --workdir.")
    stored = read_manifest(sweep) if sweep.has(MANIFEST) else None
    if stored and stored.tuning != plan.manifest.tuning:
        raise UserError(
            f"The cells in {sweep.path} had {stored.tuning or 'no tuning'}, and these would have "
            f"{plan.manifest.tuning or 'none'}. One table takes one budget: choose another "
            "--workdir."
        )
    earlier = stored.cells if stored else []
    earlier_seeds = {cell.place: cell.seeds for cell in earlier}
    for place, run in {run.cell.place: run for run in plan.runs}.items():
        # Earlier seeds too, since they will be averaged with these.
        for seed in sorted({*run.cell.seeds, *earlier_seeds.get(place, [])}):
            settings = dataclasses.replace(run.settings, seed=seed)
            identity.check_config(run.cell.folder(sweep, seed), settings)


def folder_of(run: PlannedRun, sweep: RunFolder) -> RunFolder:
    return run.cell.folder(sweep, run.settings.seed)


def state_of(run: PlannedRun, sweep: RunFolder) -> str:
    folder = folder_of(run, sweep)
    if finished_summary(folder, run.settings):
        return "finished"
    if folder.has(FAILURE):
        return "failed"
    return "begun" if folder.has("config.json") else "new"


def run_sweep(plan: Plan, sweep: RunFolder, shard: Shard = WHOLE) -> None:
    check_folders(plan, sweep)
    save_manifest(sweep, plan.manifest)
    train_runs(shard.of(plan.runs), sweep)
    # Again, since a process with another plan drops the runs of this one that had not begun.
    save_manifest(sweep, plan.manifest)


def train_runs(runs: Sequence[PlannedRun], sweep: RunFolder) -> None:
    for number, run in enumerate(runs, 1):
        heading = f"[{number}/{len(runs)}] {run.name}"
        folder, state = folder_of(run, sweep), state_of(run, sweep)
        if state == "finished":
            identity.check_config(folder, run.settings)  # Another process may have trained it.
            logger.info(f"{heading}: already finished.")
        elif state == "failed":
            logger.warning(f"{heading}: failed earlier. To retry, delete {folder.path / FAILURE}")
        else:
            logger.info(heading)
            _train(run, folder)
            runtime.forget_programs()


def _train(run: PlannedRun, folder: RunFolder) -> None:
    try:
        train_in_folder(run.settings, folder)
    except FolderInUse:
        logger.info("Skipped, since another process is training it.")
    except NotFinite as error:
        folder.write_json(FAILURE, {"error": str(error)})
        logger.warning(f"{run.name} failed. {error}")


def tuned_cells(plan: Plan, sweep: RunFolder, budget: Budget) -> list[TunedCell]:
    """Each cell's search and its runs, once the folder has been checked against them all."""
    cells = []
    # Column by column, so that a sweep stopped early has whole comparisons.
    for place in sorted(plan.searches, key=lambda place: plan.manifest.columns.index(place[1])):
        runs = [run for run in plan.runs if run.cell.place == place]
        folder = RunFolder(folder_of(runs[0], sweep).path.parent / "search")
        cells.append((SearchFolder(folder, *plan.searches[place], budget), runs))
    check_folders(dataclasses.replace(plan, runs=[]), sweep)
    for search, _ in cells:
        search.check()
    known = [run for cell in cells for run in _winners_runs(*cell)]
    check_folders(dataclasses.replace(plan, runs=known), sweep)
    return cells


def run_tuned_sweep(plan: Plan, sweep: RunFolder, budget: Budget, shard: Shard = WHOLE) -> None:
    """A shard takes whole cells, so that its choices do not depend on the others' pace."""
    cells = tuned_cells(plan, sweep, budget)
    save_manifest(sweep, plan.manifest)
    for search, runs in shard.of(cells):
        if len(search.trials()) < budget.trials:
            logger.info(f"Tuning {runs[0].cell.name}")
            try:
                run_trials(search)
            except UserError as error:
                raise UserError(f"In the cell {runs[0].cell.name}: {error}") from error
            runtime.forget_programs()
        try:
            best = winner(search)
        except NotFinite as error:
            logger.warning(f"{runs[0].cell.name} failed. {error}")
            for run in runs:
                folder = folder_of(run, sweep)
                folder.path.mkdir(parents=True, exist_ok=True)
                folder.write_json(FAILURE, {"error": str(error)})
            continue
        if best:  # Or else another process has a trial, and will go on from there.
            search.save_best(with_values(runs[0].settings, best.values))
            train_runs(list(_winners_runs(search, runs)), sweep)
    save_manifest(sweep, plan.manifest)


def _winners_runs(search: SearchFolder, runs: list[PlannedRun]) -> Iterator[PlannedRun]:
    try:
        best = winner(search)
    except NotFinite:
        return
    if best:
        yield from (PlannedRun(run.cell, with_values(run.settings, best.values)) for run in runs)
