"""Every method's train step on `fashion_mlp`, views included, beside cross-entropy's.

It is the step of the method's longest stage. Surveys between epochs are not counted.
"""

import argparse
import functools
import statistics
from typing import Any

from benchmarks.helpers.measuring import Rig, interleaved, median_ratio, print_result, print_table
from wsc_jax.cli.common import start_jax
from wsc_jax.labels import LabelKind
from wsc_jax.methods import METHODS

STEPS_A_ROUND = 10


def take_steps(rig: Rig) -> None:
    batch = rig.first_batch()
    for _ in range(STEPS_A_ROUND):
        rig.step(batch)


def measure(kind: LabelKind, with_wsc: list[str], rounds: int) -> list[dict[str, Any]]:
    names = [name for name, method in METHODS.items() if kind in method.accepts]
    cases: dict[str, dict[str, Any]] = {name: {"method": name} for name in names}
    cases |= {f"{n} + WSC": {"method": n, "add_wsc": True} for n in names if n in with_wsc}
    steps = {
        name: functools.partial(take_steps, Rig(f"fashion_mlp:{kind}", values, 10_000, (28, 28, 1)))
        for name, values in cases.items()
    }
    times = interleaved(steps, rounds)
    return [
        {
            "labels": str(kind),
            "method": name,
            "ms_a_step": 1000 * statistics.median(seconds) / STEPS_A_ROUND,
            "relative": median_ratio(seconds, times["ce"]),
        }
        for name, seconds in times.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument(
        "--add-wsc",
        nargs="+",
        default=[],
        choices=[name for name in METHODS if name != "wsc"],
        metavar="METHOD",
        help="also time these with the WSC term",
    )
    args = parser.parse_args()
    start_jax()
    kinds = (LabelKind.NOISY, LabelKind.PARTIAL)
    results = [row for kind in kinds for row in measure(kind, args.add_wsc, args.rounds)]
    print_table(results)
    print_result({"results": results})


if __name__ == "__main__":
    main()
