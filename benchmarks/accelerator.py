"""An accelerator's first minutes, on all of CIFAR-100. It needs no TensorFlow.

In order: the step time of both recipes; the WSC paper's Table 10 pair at partial rate 0.3; the
PyTorch port; and that table's pair at 90% noise. Beside each pair it trains our wsc_plus.
It stops within its time, and continues when run again. On a CPU it is a small rehearsal, whose
figures say nothing of an accelerator.
"""

import argparse
import importlib.util
import json
import logging
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax

from wsc_jax.cli.common import guarded
from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import TrainingError, UserError, check_range
from wsc_jax.experiment.runs.checkpoint import Checkpoints
from wsc_jax.runtime import share_gpu_memory
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger("wsc_jax.benchmark")
spawn = multiprocessing.get_context("spawn")

STAGES = ("steps", "partial", "torch", "noisy")
RECIPES = {"partial": "cifar100_pll", "noisy": "cifar100_nll"}
RATES = {"partial": 0.3, "noisy": 0.9}
ROWS = {"with_wsc": {}, "without_wsc": {"wsc.weights.wsc": 0}, "wsc_plus": {"method": "wsc_plus"}}
QUOTED = {
    "partial": {"with_wsc": 69.15, "without_wsc": 60.16},
    "noisy": {"with_wsc": 61.32, "without_wsc": 45.10},
}
FULL_SIZE = {"eval_every": 10, "log_every": 195, "checkpoint_every": 10_000}
REHEARSAL = {
    "epochs": 2,
    "batch_size": 8,
    "log_every": 8,
    "data.train_size": 128,
    "data.test_size": 32,
}
SECONDS_TO_SAVE = 15
MACHINE = "machine.json"


class Benchmark:
    """Each piece of work has a process of its own, which can be stopped at the deadline."""

    def __init__(self, args: argparse.Namespace, deadline: float) -> None:
        self.args, self.deadline, self.folder = args, deadline, RunFolder(args.workdir)
        with ProcessPoolExecutor(1, spawn) as pool:
            self.machine = pool.submit(_describe_machine).result()
        self.is_rehearsal = self.machine["platform"] == "cpu"
        has_port = self.machine["platform"] != "tpu" and importlib.util.find_spec("torch")
        self.skipped = [] if has_port else ["torch"]
        self.failures: list[str] = []

    def claim_folder(self) -> None:
        """Figures from two kinds of device must not end up in one result."""
        if not self.folder.has(MACHINE):
            with self.folder.writing(MACHINE):
                self.folder.path.mkdir(parents=True, exist_ok=True)
            self.folder.write_json(MACHINE, self.machine)
        earlier, now = self.folder.read_json(MACHINE).get("device"), self.machine["device"]
        if earlier != now:
            raise UserError(
                f"{self.folder.path} was measured on {earlier}, and this is {now}. "
                "Choose another --workdir."
            )

    def values(self, kind: str) -> dict[str, Any]:
        """What changes in a recipe: its data, its labels and how often it pauses."""
        data = {"data.name": "npz", "data.dir": self.args.data, "data.feed": "device"}
        epochs = getattr(self.args, f"{kind}_epochs")
        sizes = REHEARSAL if self.is_rehearsal else FULL_SIZE
        return {
            **data,
            "labels.rate": RATES[kind],
            **sizes,
            **({"epochs": epochs} if epochs else {}),
        }

    def run(self, stage: str) -> None:
        if stage in RECIPES:
            work = {
                f"{stage}_{row}": (RECIPES[stage], {**self.values(stage), **changes})
                for row, changes in ROWS.items()
            }
            for group in self._groups(work):
                self._side_by_side(_train, group)
        else:
            work = {
                f"{stage}_{recipe}.json": (recipe, self.values(kind))
                for kind, recipe in RECIPES.items()
                if not self.folder.has(f"{stage}_{recipe}.json")
            }
            for group in self._groups(work):
                self._side_by_side(_measure, group, spawn.Barrier(len(group) or 1), spawn.Lock())

    def _groups(self, work: dict[str, tuple]) -> list[dict[str, tuple]]:
        """The work that may run at the same time. A TPU admits one process."""
        is_tpu = self.machine["platform"] == "tpu"
        return [{name: task} for name, task in work.items()] if is_tpu else [work]

    def _side_by_side(self, job: Callable, work: dict[str, tuple], *shared: Any) -> None:
        stop = self.deadline - SECONDS_TO_SAVE
        if time.monotonic() > stop:
            return
        processes = {
            name: spawn.Process(target=job, args=(self.args.workdir, name, *task, *shared))
            for name, task in work.items()
        }
        try:
            for name, process in processes.items():
                logger.info(f"Starting {name}.")
                process.start()
            while time.monotonic() < stop and any(p.is_alive() for p in processes.values()):
                if shared and any(process.exitcode for process in processes.values()):
                    shared[0].abort()  # The other must not wait for one that has died.
                time.sleep(0.1)
            self.failures += [name for name, process in processes.items() if process.exitcode]
        finally:
            alive = [process for process in processes.values() if process.is_alive()]
            for process in alive:
                process.terminate()  # A run saves first.
            for process in alive:
                process.join(max(self.deadline - 3 - time.monotonic(), 0))
                process.kill()

    def result(self) -> dict[str, Any]:
        timings = {
            stage: {recipe: self._read(f"{stage}_{recipe}.json") for recipe in RECIPES.values()}
            for stage in ("steps", "torch")
        }
        pairs = {kind: {row: self._run_result(kind, row) for row in ROWS} for kind in RECIPES}
        done = {stage: all(found.values()) for stage, found in timings.items()}
        done |= {
            kind: all(run["finished"] for run in pair.values()) for kind, pair in pairs.items()
        }
        return {
            **self.machine,
            "rehearsal": self.is_rehearsal,
            **timings,
            **pairs,
            "left": [stage for stage in STAGES if not done[stage] and stage not in self.skipped],
            "skipped": self.skipped,
            "failed": self.failures,
        }

    def _run_result(self, kind: str, row: str) -> dict[str, Any]:
        summary = self._read(f"{kind}_{row}/summary.json") or {}
        config = self._read(f"{kind}_{row}/config.json") or {}
        return {
            "epochs": config.get("epochs"),
            "step": max(
                Checkpoints(RunFolder(self.folder.path / f"{kind}_{row}")).steps(), default=0
            ),
            "finished": summary.get("finished", False),
            **{name: round(100 * v, 2) for name, v in summary.items() if "test_accuracy" in name},
            "quoted_for_the_full_recipe": QUOTED[kind].get(row),
        }

    def _read(self, name: str) -> dict[str, Any] | None:
        if not self.folder.has(name):
            return None
        return {k: v for k, v in self.folder.read_json(name).items() if k != "format_version"}


def _describe_machine() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "platform": device.platform,
        "device": device.device_kind,
        "devices": jax.device_count(),
        "jax": jax.__version__,
    }


def _train(workdir: str, name: str, recipe: str, values: dict[str, Any]) -> None:
    from wsc_jax.main import main

    os.dup2(2, 1)  # Only the result goes to standard output.
    flags = [f"--config.{key}={value}" for key, value in values.items()]
    sys.exit(main([f"--config={recipe}", f"--workdir={workdir}/{name}", *flags]))


def _measure(workdir: str, name: str, recipe: str, values: dict[str, Any], *turns: Any) -> None:
    from helpers import step_timing

    os.dup2(2, 1)
    measure = step_timing.own_step if name.startswith("steps") else step_timing.against_torch

    def measure_and_keep() -> None:
        RunFolder(workdir).write_json(name, measure(recipe, values, step_timing.Turns(*turns)))

    sys.exit(guarded(measure_and_keep))


def _check_data(path: str) -> None:
    dataset = load_dataset(DataSpec("npz", path, train_size=1, test_size=1), 0)
    shape, classes = dataset.train.inputs.shape[1:], len(dataset.class_names)
    if (shape, classes) != ((32, 32, 3), 100) or dataset.test is None:
        raise UserError(
            f"{path} is not CIFAR-100, which has a test set, 100 classes and images of 32 by 32 "
            f"by 3. It has {classes} classes, and examples of shape {shape}."
        )


def run(args: argparse.Namespace, began: float) -> None:
    check_range("--minutes", args.minutes, 0.5)
    _check_data(args.data)
    benchmark = Benchmark(args, began + 60 * args.minutes)
    benchmark.claim_folder()
    if benchmark.skipped:
        logger.warning("The port needs PyTorch and a GPU or CPU, so it is skipped.")
    if benchmark.is_rehearsal:
        logger.warning(f"There is no accelerator, so this is a rehearsal with {REHEARSAL}.")
    for stage in benchmark.result()["left"]:
        if stage in args.only:
            benchmark.run(stage)
    result = benchmark.result()
    if result["left"]:
        logger.info(f"Left to do: {', '.join(result['left'])}. Run it again to continue.")
    print(json.dumps(result), flush=True)
    if benchmark.failures:
        raise TrainingError(f"These failed, as said above: {', '.join(benchmark.failures)}.")


def main(argv: Sequence[str] | None = None) -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA.npz", help="CIFAR-100, as docs/data.md lays it out")
    parser.add_argument("--minutes", type=float, default=10, help="default: %(default)s")
    parser.add_argument("--workdir", default="runs/accelerator", help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=STAGES, help="default: all")
    for kind in RECIPES:
        parser.add_argument(
            f"--{kind}-epochs", type=int, metavar="N", help=f"shorten the {kind} pair's schedule"
        )
    args = parser.parse_args(argv)
    share_gpu_memory()  # Between its processes, and with PyTorch.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the runs save, and end.
    return guarded(lambda: run(args, began))


if __name__ == "__main__":
    sys.exit(main())
