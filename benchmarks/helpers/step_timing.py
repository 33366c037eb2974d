"""The timings of accelerator.py: a recipe's step in the real loop, and beside PyTorch's."""

import contextlib
import dataclasses
import functools
import statistics
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from wsc_jax.cli.common import start_jax
from wsc_jax.config import recipe
from wsc_jax.experiment import assemble
from wsc_jax.training import Observer, train
from wsc_jax.training.loop import Training

from .measuring import Rig, interleaved, median_ratio, peak_megabytes, seconds


@dataclasses.dataclass(frozen=True)
class Turns:
    """Lets processes compile side by side, and then be timed one at a time."""

    all_ready: Any
    lock: Any

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with contextlib.suppress(threading.BrokenBarrierError):  # The other has ended.
            self.all_ready.wait()
        with self.lock:
            yield


def _sizes() -> tuple[int, int]:
    """Steps in a round, and rounds. 39 divides both recipes' epochs."""
    return (1, 3) if jax.default_backend() == "cpu" else (39, 9)


def _milliseconds(times: list[float], steps: int) -> list[float]:
    return [round(1000 * f(times) / steps, 3) for f in (statistics.median, min, max)]


class Stopwatch(Observer):
    """Times rounds of steps, after one round that warms up."""

    def __init__(self, turns: Turns) -> None:
        self.turns, (self.steps, self.rounds) = turns, _sizes()
        self.marks: list[float] = []

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        training.stop = self.steps * (self.rounds + 1)
        with contextlib.ExitStack() as self._held:
            yield
        self.compile_seconds = training.compile_seconds

    def is_due(self, training: Training, step: int) -> bool:
        return step % self.steps == 0

    def observe(self, training: Training) -> None:
        if not self.marks:
            self._held.enter_context(self.turns.alone())
        self.marks.append(time.perf_counter())


def own_step(name: str, values: Mapping[str, Any], turns: Turns) -> dict[str, Any]:
    """Everything from the rows' numbers to the update, with the loop's own overhead."""
    start_jax()
    config, watch = recipe(name, values), Stopwatch(turns)
    train(*assemble(config), [watch])
    median, *spread = _milliseconds(np.diff(watch.marks).tolist(), watch.steps)
    return {
        "batch": config.batch_size,
        "ms_a_step": median,
        "ms_range": spread,
        "compile_seconds": round(watch.compile_seconds, 1),
        "peak_mb": round(peak_megabytes()),
    }


def against_torch(name: str, values: Mapping[str, Any], turns: Turns) -> dict[str, Any]:
    """Our step makes its views. PyTorch is given them for free, already on the device."""
    start_jax()
    import torch

    from .torch_step import TorchStep, loss_gap

    torch.backends.cudnn.benchmark = True
    device, (steps, rounds) = "cpu" if jax.default_backend() == "cpu" else "cuda", _sizes()
    rig = Rig(name, values, examples=2048, classes=100)
    variables, batch = jax.tree.map(np.array, rig.state.variables), rig.first_batch()
    # "reduce-overhead" adds CUDA graphs. On a CPU, compiling would take up the whole rehearsal.
    modes = {"compiled": "default", "graphed": "reduce-overhead"} if device == "cuda" else {}
    ports = {
        label: TorchStep(rig.settings, rig.data.facts, variables, 0.5, device)
        for label in ("eager", *modes)
    }
    gap = loss_gap(rig, ports["eager"], batch)
    tensors = ports["eager"].on_device(rig.views(batch), batch)
    placed = jax.device_put(batch, rig.placement.batched)

    def ours() -> Any:
        for _ in range(steps):
            rig.state, metrics = rig.compiled(rig.state, placed)
        return metrics

    def theirs(port: TorchStep) -> float:
        for _ in range(steps):
            torch.compiler.cudagraph_mark_step_begin()
            loss = port.step(*tensors)
        return loss.item()

    for label, mode in modes.items():
        ports[label].compile(mode)
    calls = {"jax": ours} | {label: functools.partial(theirs, t) for label, t in ports.items()}
    first = {label: round(seconds(call), 1) for label, call in calls.items()}
    with turns.alone():
        times = interleaved(calls, rounds)
    return {
        "torch": torch.__version__,
        "ms_a_step": {label: _milliseconds(each, steps)[0] for label, each in times.items()},
        "speedup": {label: round(median_ratio(times[label], times["jax"]), 2) for label in ports},
        "first_round_seconds": first,
        "relative_loss_gap": gap,
    }
