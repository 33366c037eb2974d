"""What the benchmarks share: interleaved timing, a recipe's real step, and the report."""

import json
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from wsc_jax.config import recipe
from wsc_jax.config.settings import Settings
from wsc_jax.data.corruption import corrupt
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.data.spool import Spool
from wsc_jax.experiment.learner import build_learner
from wsc_jax.experiment.training_data import prepare
from wsc_jax.runtime import usable_cores

Clock = Callable[[], float]
CIFAR_RECIPES = {"preact_resnet18": "cifar10_nll", "wide_resnet28_2": "cifar10_pll"}


class Rig:
    """A recipe's real state and compiled step, on one device and random images."""

    def __init__(
        self,
        name: str,
        values: Mapping[str, Any],
        examples: int,
        shape: tuple[int, int, int] = (32, 32, 3),
        classes: int = 10,
        clock: Clock = time.perf_counter,
    ) -> None:
        self.settings = settings = Settings.from_config(recipe(name, values))
        rng = np.random.default_rng(0)
        images = Spool((examples, *shape), np.uint8)
        for rows in np.array_split(np.arange(examples), -(-examples // 1000)):
            images.write(rows, rng.integers(256, size=(len(rows), *shape), dtype=np.uint8))
        names = tuple(map(str, range(classes)))
        dataset = Dataset(Split(images, rng.integers(classes, size=examples)), None, names)
        labels, kind = corrupt(settings.labels, dataset, 0, lambda: np.zeros(0))
        self.data = prepare(settings, dataset, labels, kind, np.zeros(examples, bool))
        self.learner = build_learner(settings, self.data.facts, jax.default_backend())
        self.placement = Placement(jax.devices()[:1], settings.batch_size)
        quickly = {"xla_backend_optimization_level": 0}  # It runs only once.
        state = jax.jit(self.learner.initial_state, compiler_options=quickly)(np.uint32(0))
        # Half-way through, so that every ramped term counts.
        halfway = np.int32(self.learner.method.task.total_steps // 2)
        self.state = self.placement.replicate(state.replace(step=halfway))
        began = clock()
        self.compiled = self.placement.compile_step(
            self.learner.train_step, self.state, self.learner.batch_shapes()
        )
        self.compile_seconds = clock() - began

    def first_batch(self) -> dict[str, np.ndarray]:
        index = np.arange(self.learner.batch_shapes()["index"].size, dtype=np.int32)
        labels = self.data.labels.take(index)._asdict()
        return {"inputs": self.data.train.inputs[index], **labels, "index": index}

    def views(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        """The three views that the next step makes of `batch`, stacked."""
        key = jax.random.split(jax.random.wrap_key_data(self.state.key))[0]
        epoch = self.state.step // self.learner.method.task.steps_per_epoch
        views = jax.jit(self.learner.make_views)(key, epoch, batch["index"], batch["inputs"])
        return np.stack([views[name] for name in ("weak", "strong1", "strong2")])

    def step(self, batch: Any) -> float:
        """Takes one step, waits for it, and returns its loss."""
        self.state, metrics = self.compiled(
            self.state, jax.device_put(batch, self.placement.batched)
        )
        jax.block_until_ready(self.state)
        return float(np.asarray(metrics.values)[metrics.names.index("train_loss")])


def seconds(function: Callable[[], Any], clock: Clock = time.perf_counter) -> float:
    began = clock()
    jax.block_until_ready(function())
    return clock() - began


def interleaved(
    functions: Mapping[str, Callable[[], Any]], rounds: int, clock: Clock = time.perf_counter
) -> dict[str, list[float]]:
    """Times each function once a round, so that a noisy machine slows them all alike."""
    times: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            times[name].append(seconds(function, clock))
    return times


def median_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def peak_megabytes() -> float:
    """This process's peak, on the accelerator if it has one."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e6
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    lines = [list(rows[0]), ["---"] * len(rows[0]), *([*map(cell, r.values())] for r in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def print_result(result: Mapping[str, Any]) -> None:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{usable_cores()} cores of {named[1] if named else platform.machine()}"
    print(json.dumps({**result, "hardware": f"{jax.devices()[0].device_kind}, {cores}"}))
