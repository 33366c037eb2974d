"""What the audit finds, beside cleanlab and crowd-kit. The true labels only score the results.

DATA holds `flowers/` (photos in class folders under `train/` and `test/`), `cifar10.npz` with
CIFAR-10N's human labels, `dinov2_features.npz` with the features of CIFAR-10 and CIFAR-100, and
`defects/` with photos of magnetic tiles and of steel in `tiles/` and `steel/`.
"""

import argparse
from pathlib import Path

from benchmarks.fit import audit_annotators, audit_faults, audit_rate
from benchmarks.helpers.measuring import print_result, print_table
from wsc_jax.cli.common import start_jax

PARTS = {
    "flowers": audit_faults.on_flowers,
    "small_images": audit_faults.on_small_images,
    "lookalikes": audit_faults.separate_pictures,
    "outliers": audit_faults.other_outliers,
    "annotators": audit_annotators.simulated,
    "human_annotators": audit_annotators.human,
    "rate": audit_rate.planted,
    "rounds": audit_rate.after_a_round,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    start_jax()
    results = {}
    for part in args.parts:
        results[part] = PARTS[part](args.data)
        print_table(results[part])
    print_result(results)


if __name__ == "__main__":
    main()
