"""The input pipeline alone, its share of a CIFAR step, and what ten times the examples cost."""

import argparse
import functools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from benchmarks.helpers.measuring import (
    CIFAR_RECIPES,
    Rig,
    interleaved,
    median_ratio,
    peak_megabytes,
    print_result,
    print_table,
    seconds,
)
from wsc_jax.cli.common import start_jax
from wsc_jax.data.feeds import StreamedFeed
from wsc_jax.images.files import ImageFiles
from wsc_jax.images.rows import Rows
from wsc_jax.labels import WeakLabels

# So small a network that any cost of a larger data set would show.
SMALL = {"model.backbone": "linear", "model.projector": (32,), "augment.policy": "none"}
EXAMPLES = (50_000, 500_000)


def images_per_second(inputs: Rows, steps: int) -> float:
    labels = WeakLabels.from_classes(np.zeros(inputs.shape[0], int), 10)

    def read() -> int:
        return sum(1 for _ in StreamedFeed(inputs, labels, 128).host_batches(0, steps))

    read()
    return 128 * steps / seconds(read)


def write_photos(folder: Path, count: int) -> list[Path]:
    """JPEG files of a photograph's size, 500 by 375, and about its entropy."""
    rng = np.random.default_rng(0)
    for number in range(count):
        coarse = Image.fromarray(rng.integers(256, size=(75, 100, 3), dtype=np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(
            folder / f"{number}.jpg", quality=90
        )
    return sorted(folder.iterdir())


def batches_of(rig: Rig) -> Iterator[Any]:
    feed = StreamedFeed(rig.data.train.inputs, rig.data.labels, rig.settings.batch_size)
    return feed.host_batches(0, 10**6)


def shares_of_a_step(name: str, rounds: int) -> dict[str, Any]:
    rig = Rig(name, {}, examples=50_000)
    # Without the queue on the device, which could only hide more of the wait.
    batches = batches_of(rig)
    first = jax.device_put(next(batches))
    make_views = jax.jit(rig.learner.make_views)
    calls = {
        "input": lambda: next(batches),
        "step": lambda: rig.step(first),
        "views": lambda: make_views(jax.random.key(0), 0, first["index"], first["inputs"]),
    }
    interleaved(calls, 1)
    times = interleaved(calls, rounds)
    return {
        "recipe": name,
        "step_seconds": statistics.median(times["step"]),
        "input_wait_share": sum(times["input"]) / sum(times["step"]),
        "augmentation_share": median_ratio(times["views"], times["step"]),
    }


def take_steps(rig: Rig, batches: Iterator[Any], count: int = 20) -> None:
    for _ in range(count):
        rig.step(next(batches))


def print_peak(examples: int) -> None:
    rig = Rig("cifar10_pll", SMALL, examples)
    take_steps(rig, batches_of(rig), 200)
    tables = sum(leaf.nbytes for leaf in jax.tree.leaves(rig.state.collections["memory"]))
    print(json.dumps({"peak_mb": peak_megabytes(), "tables_mb": tables / 1e6}))


def growth(memory: list[dict[str, float]], rounds: int) -> list[dict[str, Any]]:
    rigs = [Rig("cifar10_pll", SMALL, examples) for examples in EXAMPLES]
    calls = {str(n): functools.partial(take_steps, r, batches_of(r)) for n, r in enumerate(rigs)}
    interleaved(calls, 1)
    times = interleaved(calls, 3 * rounds)
    return [
        {
            "examples": examples,
            "images_mb": examples * 3072 / 1e6,
            **memory[n],
            "ms_per_step": 50 * statistics.median(times[str(n)]),
            "relative_time": median_ratio(times[str(n)], times["0"]),
        }
        for n, examples in enumerate(EXAMPLES)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cifar-steps", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--peak", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    start_jax()
    if args.peak:
        jax.config.update("jax_enable_compilation_cache", False)  # Both sizes must compile alike.
        return print_peak(args.peak)
    # First, while this process holds none of an accelerator's memory.
    commands = [
        [sys.executable, "-m", __spec__.name, f"--peak={examples}"] for examples in EXAMPLES
    ]
    memory = [json.loads(subprocess.check_output(command)) for command in commands]
    with tempfile.TemporaryDirectory() as folder:
        speeds = {
            "32_pixels": images_per_second(
                Rig("cifar10_pll", SMALL, 50_000).data.train.inputs, 800
            ),
            "jpeg_224": images_per_second(ImageFiles(write_photos(Path(folder), 256), 224), 6),
        }
    print_table([{"input": name, "images_per_second": round(v)} for name, v in speeds.items()])
    shares = []
    if args.cifar_steps:
        shares = [shares_of_a_step(name, args.rounds) for name in CIFAR_RECIPES.values()]
        print_table(shares)
    sizes = growth(memory, args.rounds)
    print_table(sizes)
    print_result({"images_per_second": speeds, "shares": shares, "growth": sizes})


if __name__ == "__main__":
    main()
