"""Trains a plan's runs one after another, beside any other process that does the same."""

import gc
import logging

import jax

from wsc_jax.compare.manifest import FAILURE, save_manifest
from wsc_jax.compare.plan import Plan, PlannedRun
from wsc_jax.errors import TrainingError, UserError
from wsc_jax.experiment import identity
from wsc_jax.experiment.train import finished_summary, train
from wsc_jax.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


def check_folders(plan: Plan, sweep: RunFolder) -> None:
    """Refuses a folder in which a run of this plan would meet a different one."""
    if sweep.has("config.json"):
        raise UserError(f"{sweep.path} holds a single run. Give the sweep another --workdir.")
    for run in plan.runs:
        identity.check_config(folder_of(run, sweep), run.settings)


def folder_of(run: PlannedRun, sweep: RunFolder) -> RunFolder:
    return run.cell.folder(sweep, run.settings.seed)


def state_of(run: PlannedRun, sweep: RunFolder) -> str:
    folder = folder_of(run, sweep)
    if finished_summary(folder, run.settings):
        return "finished"
    if folder.has(FAILURE):
        return "failed"
    return "begun" if folder.has("config.json") else "new"


def run_sweep(plan: Plan, sweep: RunFolder) -> None:
    check_folders(plan, sweep)
    save_manifest(sweep, plan.manifest)
    for number, run in enumerate(plan.runs, 1):
        heading = f"[{number}/{len(plan.runs)}] {run.name}"
        folder, state = folder_of(run, sweep), state_of(run, sweep)
        if state == "finished":
            identity.check_config(folder, run.settings)  # Another process may have trained it.
            logger.info(f"{heading}: already finished.")
        elif state == "failed":
            logger.warning(f"{heading}: failed earlier. To retry, delete {folder.path / FAILURE}")
        else:
            logger.info(heading)
            _train(run, folder)
            # Each run compiles its own programs, which JAX would otherwise keep for good.
            jax.clear_caches()
            gc.collect()
    # Again, since a process with another plan drops the runs of this one that had not begun.
    save_manifest(sweep, plan.manifest)


def _train(run: PlannedRun, folder: RunFolder) -> None:
    try:
        train(run.settings, folder)
    except UserError as error:
        if not str(error).startswith("Another process is using"):
            raise
        logger.info("Skipped, since another process is training it.")
    except TrainingError as error:
        if " is not finite: " not in str(error):
            raise
        folder.write_json(FAILURE, {"error": str(error)})
        logger.warning(f"{run.name} failed. {error}")
