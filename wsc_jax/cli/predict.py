"""`wsc predict`."""

import argparse
from pathlib import Path

from wsc_jax.cli.common import start_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("images", type=Path, metavar="IMAGES", help="the folder of images")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("predictions.csv"),
        metavar="FILE",
        help="the table of file, label and confidence (default: predictions.csv)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(args: argparse.Namespace) -> None:
    start_jax()
    from wsc_jax.fit.predict import write_predictions

    count = write_predictions(args.run, args.images, args.out, overwrite=args.overwrite)
    print(f"Wrote the classes of {count:,} images to {args.out}.")
