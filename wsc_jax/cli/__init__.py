"""The `wsc` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from wsc_jax import __version__
from wsc_jax.cli.common import guarded

COMMANDS = {
    "check": "read a folder of images and its labels, and report what was found",
    "fit": "train on a folder of images, and list the labels to re-check",
    "embed": "compute a folder's features, or one share of them, for wsc fit --features",
    "audit": "write a run's audit.csv and audit.html again",
    "evaluate": "measure a model's accuracy, overall and by class",
    "predict": "classify an image, or a folder of them",
    "export": "write a model that runs without this package",
    "clean": "write the data set as it stands after the review, in its own form",
    "train": "train a recipe, or continue its run",
    "tune": "choose a recipe's settings by held-out weak labels",
    "sweep": "run a grid of overrides and seeds",
    "report": "turn run folders into tables and plots",
    "compile": "compile a recipe for a TPU pod, without one",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        "wsc", description="Train image classifiers from noisy, partial and missing labels."
    )
    parser.add_argument("--version", action="version", version=f"wsc {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if argv and argv[0] == name:  # Only the chosen command pays for its imports.
            command = importlib.import_module(f"wsc_jax.cli.{name}")
            command.add_arguments(subparser)
    args, rest = parser.parse_known_args(argv)
    if rest and "config" not in args:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    args.overrides, args.words = rest, list(argv[1:])
    return guarded(lambda: command.run(args))
