"""The whole train step of both CIFAR-10 recipes, augmentation included, against PyTorch."""

import argparse
import statistics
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
from benchmarks.helpers.torch_step import TorchStep
from wsc_jax import runtime


def loss_gap(rig: Rig, port: TorchStep, batch: dict[str, np.ndarray]) -> float:
    """The largest gap in loss over two steps from the same weights and views.

    The second step's loss depends on the first one's gradient and update.
    """
    stacked = rig.views(batch)
    losses = [(rig.step(batch), port(stacked, batch)) for _ in range(2)]
    gap = max(abs(ours - theirs) / abs(theirs) for ours, theirs in losses)
    if gap > (2e-3 if port.device == "cpu" else 5e-2):
        raise SystemExit(f"The two steps differ, so their times mean nothing: {losses}")
    return gap


def compare(name: str, args: argparse.Namespace) -> dict[str, Any]:
    rig = Rig(name, {"batch_size": args.batch_size} if args.batch_size else {}, examples=2048)
    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    variables = jax.tree.map(np.array, rig.state.variables)
    eager, compiled = (
        TorchStep(rig.settings, rig.data.facts, variables, 0.5, device) for _ in range(2)
    )
    batch, rng = rig.first_batch(), np.random.default_rng(0)
    gap = loss_gap(rig, eager, batch)

    def views() -> np.ndarray:
        return torch_augment.make_views(rig.settings.augment, batch["inputs"], rng)

    steps = {"jax": lambda: rig.step(batch), "eager": lambda: eager(views(), batch), "views": views}
    torch_compile_seconds = None
    if args.torch_compile:
        compiled.compile()
        steps["compiled"] = lambda: compiled(views(), batch)
        torch_compile_seconds = seconds(steps["compiled"])
    times = interleaved(steps, args.rounds)
    ratios = np.divide(times["eager"], times["jax"])
    without_views = np.subtract(times["eager"], times["views"])
    return {
        "batch": rig.settings.batch_size,
        "jax_seconds": statistics.median(times["jax"]),
        "torch_seconds": statistics.median(times["eager"]),
        "speedup": median_ratio(times["eager"], times["jax"]),
        "speedup_range": f"{ratios.min():.2f} to {ratios.max():.2f}",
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
