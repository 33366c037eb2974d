"""`wsc fit`."""

import argparse
import sys

from wsc_jax.cli.audit import describe_audit
from wsc_jax.cli.check import add_folder_arguments, describe, folder_from_args
from wsc_jax.cli.common import start_jax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--workdir", required=True, metavar="RUN", help="the run folder")
    parser.add_argument(
        "--image-size", type=int, default=224, metavar="N", help="side in pixels (default: 224)"
    )
    parser.add_argument(
        "--weights",
        default="timm/resnet18.a1_in1k",
        help="a timm ResNet-18, 34 or 50 on Hugging Face, or a .safetensors file "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--fine-tune",
        action=argparse.BooleanOptionalAction,
        help="train the backbone too (default: only on a GPU or TPU)",
    )
    parser.add_argument("--epochs", type=int, metavar="N", help="default: chosen from the data")
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    folder = folder_from_args(args)
    print(describe(folder), file=sys.stderr, flush=True)
    start_jax()
    from wsc_jax.fit.fitting import fit
    from wsc_jax.fit.plan import FitOptions

    options = FitOptions(args.image_size, args.weights, args.fine_tune, args.epochs, args.seed)
    print(describe_audit(fit(folder, args.workdir, options), args.workdir))
