"""`wsc export`."""

import argparse

from wsc_jax.cli.common import start_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", metavar="FOLDER", help="where to write (default: RUN/export)")


def run(args: argparse.Namespace) -> None:
    start_jax()
    from wsc_jax.experiment import load_run
    from wsc_jax.experiment.export import INFO_FILE, MODEL_FILE, export_run

    folder = export_run(load_run(args.run), args.out or f"{args.run}/export")
    print(f"Wrote {folder.path / MODEL_FILE}. Its class names are in {INFO_FILE} beside it.")
