"""Time and peak memory of `wsc_loss` with its gradient, beside the pairwise form (D=256, C=100)."""

import argparse
import functools
import json
import statistics
import subprocess
import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from benchmarks.helpers.measuring import (
    interleaved,
    median_ratio,
    peak_megabytes,
    print_result,
    print_table,
)
from wsc_jax import wsc_loss

SIZES = (128, 512, 1024, 4096, 16_384, 65_536)
LARGEST_PAIRWISE = 4096  # the next size needs over 10 GB
DIMENSIONS, CLASSES, ALPHA, BETA = 256, 100, 2.0, 300.0


def pairwise_loss(z1: Array, z2: Array, s: Array) -> Array:
    def inner(a: Array, b: Array) -> Array:
        return jnp.matmul(a, b.T, precision="highest")

    def off_diagonal_mean(matrix: Array) -> Array:
        return (matrix.sum() - matrix.trace()) / (len(matrix) * (len(matrix) - 1))

    z = jnp.concatenate([z1, z2])
    pulls = inner(s, s) * (inner(z1, z2) + inner(z1, z1) + inner(z2, z2)) / 3
    spread = (ALPHA + BETA / CLASSES) ** 2 * off_diagonal_mean(inner(z, z) ** 2)
    return -2 * ALPHA * (z1 * z2).sum(1).mean() - 2 * BETA * off_diagonal_mean(pulls) + spread


FORMS = {"moments": functools.partial(wsc_loss, alpha=ALPHA, beta=BETA), "pairwise": pairwise_loss}


def make_call(form: str, rows: int) -> Any:
    rng = np.random.default_rng(0)

    def embeddings() -> Array:
        z = rng.standard_normal((rows, DIMENSIONS), np.float32) + 0.1
        return jnp.asarray(z / np.linalg.norm(z, axis=1, keepdims=True))

    s = jnp.asarray(rng.dirichlet(np.full(CLASSES, 0.1), rows), jnp.float32)
    function = jax.jit(jax.value_and_grad(FORMS[form], argnums=(0, 1)))
    return functools.partial(function, embeddings(), embeddings(), s)


def peak_in_a_new_process(form: str, rows: int) -> float:
    command = [sys.executable, "-m", __spec__.name, "--peak", form, str(rows)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def forms_at(rows: int) -> list[str]:
    return list(FORMS) if rows <= LARGEST_PAIRWISE else ["moments"]


def measure(rows: int, rounds: int, peaks: dict[str, float]) -> dict[str, Any]:
    calls = {form: make_call(form, rows) for form in forms_at(rows)}
    values = [float(call()[0]) for call in calls.values()]
    np.testing.assert_allclose(values, values[0], rtol=1e-3, atol=1e-4)
    times = interleaved(calls, rounds)
    both = "pairwise" in times
    return {
        "N": rows,
        "ms": 1e3 * statistics.median(times["moments"]),
        "us_per_row": 1e6 * statistics.median(times["moments"]) / rows,
        "peak_mb": peaks["moments"],
        "pairwise_ms": 1e3 * statistics.median(times["pairwise"]) if both else None,
        "pairwise_peak_mb": peaks.get("pairwise"),
        "speedup": median_ratio(times["pairwise"], times["moments"]) if both else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peak", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peak:
        jax.block_until_ready(make_call(args.peak[0], int(args.peak[1]))())
        print(peak_megabytes())
        return
    # First, while this process holds none of an accelerator's memory.
    peaks = {n: {form: peak_in_a_new_process(form, n) for form in forms_at(n)} for n in SIZES}
    results = [measure(rows, args.rounds, peaks[rows]) for rows in SIZES]
    print_table(results)
    print_result({"speedup_at_4096": results[SIZES.index(4096)]["speedup"], "sizes": results})


if __name__ == "__main__":
    main()
