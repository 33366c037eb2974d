"""`wsc export`."""

import argparse

from wsc_jax.cli.common import (
    add_max_error_argument,
    add_own_code_argument,
    open_model,
    printable,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", metavar="FOLDER", help="where to write (default: RUN/export)")
    parser.add_argument(
        "--format",
        choices=("jax", "onnx"),
        default="jax",
        help="onnx gives what `wsc predict` gives, and needs no JAX; jax, the default, has the "
        "exact encoder, and loads only in JAX versions near this one",
    )
    parser.add_argument(
        "--novelty",
        action="store_true",
        help="write only model-novelty.*, whose second output says how unfamiliar an image is",
    )
    parser.add_argument(
        "--exact",
        action="store_true",
        help="give the ONNX file the exact encoder in standard operators, for other runtimes",
    )
    add_max_error_argument(parser)
    add_own_code_argument(parser)


def run(args: argparse.Namespace) -> None:
    model, out = open_model(args), args.out or f"{args.run}/export"
    from wsc_jax.export.exporting import INFO_FILE, compare, export_run
    from wsc_jax.store.folder import RunFolder

    options = {name: getattr(args, name) for name in ("novelty", "exact", "max_error")}
    paths = export_run(model, out, args.format, **options)
    for path in paths:
        print(printable(f"Wrote {path}"))
    print(f"The class names are in {INFO_FILE} beside {'them' if paths[1:] else 'it'}.")
    if args.novelty:
        print(f"An image is unfamiliar if its novelty is over unfamiliar_above in {INFO_FILE}.")
    if args.max_error is not None:
        print("Accept an answer if its confidence is over accept_above and it is not unfamiliar.")
    difference, given = compare(model, RunFolder(args.run), paths[0])
    print(f"On {given}, its probabilities differ from `wsc predict` by at most {difference:.4f}.")
    is_fast = any(each.fast for each in getattr(model, "extractors", ()))
    if is_fast and (args.exact or args.format == "jax"):
        print("It has the exact encoder. --format onnx without --exact has the run's own fast one.")
