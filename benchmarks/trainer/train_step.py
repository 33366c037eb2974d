"""The whole train step of both CIFAR-10 recipes, augmentation included, against PyTorch."""

import argparse
import statistics
import time
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.helpers import torch_augment
from benchmarks.helpers.measuring import (
    CIFAR_RECIPES,
    Rig,
    interleaved,
    median_ratio,
    print_result,
    print_table,
    seconds,
)
from benchmarks.helpers.torch_step import TorchStep, loss_gap
from wsc_jax import runtime


def compare(name: str, args: argparse.Namespace) -> dict[str, Any]:
    clock = time.process_time if args.cpu_seconds else time.perf_counter
    values = {"batch_size": args.batch_size} if args.batch_size else {}
    rig = Rig(name, values, examples=2048, clock=clock)
    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    variables = jax.tree.map(np.array, rig.state.variables)
    eager, compiled, halved = (
        TorchStep(rig.settings, rig.data.facts, variables, 0.5, device, bfloat16)
        for bfloat16 in (False, False, True)
    )
    batch, rng = rig.first_batch(), np.random.default_rng(0)
    gap = loss_gap(rig, eager, batch)

    def views() -> np.ndarray:
        return torch_augment.make_views(rig.settings.augment, batch["inputs"], rng)

    steps = {"jax": lambda: rig.step(batch), "eager": lambda: eager(views(), batch), "views": views}
    steps["bfloat16"] = lambda: halved(views(), batch)
    torch_compile_seconds = None
    if args.torch_compile:
        compiled.compile()
        steps["compiled"] = lambda: compiled(views(), batch)
        torch_compile_seconds = seconds(steps["compiled"], clock)
    times = interleaved(steps, args.rounds, clock)
    ratios = np.divide(times["eager"], times["jax"])
    without_views = np.subtract(times["eager"], times["views"])
    return {
        "batch": rig.settings.batch_size,
        "jax_seconds": statistics.median(times["jax"]),
        "torch_seconds": statistics.median(times["eager"]),
        "torch_bfloat16_seconds": statistics.median(times["bfloat16"]),
        "speedup": median_ratio(times["eager"], times["jax"]),
        "speedup_range": f"{ratios.min():.2f} to {ratios.max():.2f}",
        "speedup_over_torchs_best_precision": min(
            median_ratio(times[precision], times["jax"]) for precision in ("eager", "bfloat16")
        ),
        # As if worker processes hid PyTorch's augmentation, which they do beside a GPU.
        "speedup_if_torch_augments_for_free": median_ratio(list(without_views), times["jax"]),
        "speedup_over_torch_compile": (
            median_ratio(times["compiled"], times["jax"]) if args.torch_compile else None
        ),
        "jax_compile_seconds": rig.compile_seconds,
        "torch_compile_first_step_seconds": torch_compile_seconds,
        "relative_loss_gap": gap,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, help="default: each recipe's own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--torch-compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--cpu-seconds", action="store_true", help="in place of wall time, for a busy machine"
    )
    args = parser.parse_args()
    runtime.tune_cpu_backend()  # Its allocator settings serve PyTorch too.
    jax.config.update("jax_enable_compilation_cache", False)
    torch.backends.cudnn.benchmark = True
    results = {model: compare(name, args) for model, name in CIFAR_RECIPES.items()}
    measures = list(next(iter(results.values())))
    table = {m: {model: result[m] for model, result in results.items()} for m in measures}
    print_table([{"": measure, **values} for measure, values in table.items()])
    print_result({"speedup": table["speedup"], **table})


if __name__ == "__main__":
    main()
