"""`wsc fit`."""

import argparse
import contextlib
import itertools
import os
import shlex
import subprocess
import sys
from pathlib import Path

from wsc_jax.cli.audit import describe_audit
from wsc_jax.cli.check import add_folder_arguments, describe, folder_from_args
from wsc_jax.cli.common import printable, start_jax
from wsc_jax.cli.embed import add_encoder_arguments
from wsc_jax.errors import UserError

_FLAGS = (
    *("image_size", "weights", "fast", "layers", "features"),
    *("fine_tune", "epochs", "fine_tune_blocks", "groups", "use_names", "seed"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--workdir", required=True, metavar="RUN", help="the run folder")
    parser.add_argument(
        "--groups",
        choices=("auto", "none"),
        help="whether look-alikes are found and held out together (default: auto)",
    )
    add_encoder_arguments(parser)
    parser.add_argument(
        "--features", metavar="DIR", help="take the features that `wsc embed` wrote"
    )
    parser.add_argument(
        "--use-names",
        action=argparse.BooleanOptionalAction,
        help="also compare each image with each class's name, by SigLIP (a download of 813 MB)",
    )
    parser.add_argument(
        "--fine-tune",
        action=argparse.BooleanOptionalAction,
        help="also train the encoder's last blocks, and keep that if held-out labels prefer it",
    )
    parser.add_argument(
        "--epochs", type=int, metavar="N", help="of the fine-tuned model (default: 5)"
    )
    parser.add_argument(
        "--fine-tune-blocks", type=int, metavar="N", help="how many are trained (default: 4)"
    )
    parser.add_argument("--seed", type=int, help="default: 0")


def run(args: argparse.Namespace) -> None:
    from wsc_jax.images.decoding import Decoding
    from wsc_jax.store.folder import RunFolder, holds_a_fit, holds_a_run

    run, decoding = RunFolder(args.workdir), None
    with contextlib.suppress(UserError):  # A finished run reads its images as it did at first.
        decoding = Decoding.from_json(str(run.read_arrays("beliefs.npz")["decoding"]))
    folder = folder_from_args(args, decoding)
    print(describe(folder), file=sys.stderr, flush=True)
    start_jax()
    if holds_a_run(run) and not holds_a_fit(run):
        from wsc_jax.experiment.trained_fit import fit
    else:
        from wsc_jax.fit.pipeline import fit

    flags = {name: getattr(args, name) for name in _FLAGS if getattr(args, name) is not None}
    flags |= {"pages": folder.decoding.pages} if args.pages else {}
    audit = fit(folder, args.workdir, flags, words := _for_any_folder(args))
    print(describe_audit(audit, args.workdir))
    if audit.advice:
        tuning = ["wsc", "fit", *words, "--fine-tune", "--workdir", f"{run.path}-tuned"]
        quoted = subprocess.list2cmdline(tuning) if os.name == "nt" else shlex.join(tuning)
        print(audit.advice, printable(quoted), sep="\n  ")


def _for_any_folder(args: argparse.Namespace) -> list[str]:
    """The command's words without --workdir: IMAGES first, and every path absolute."""
    words = [part for word in args.words for part in word.split("=", word.startswith("--"))]
    kept, has_images = [], False
    for before, word in itertools.pairwise(["", *words]):
        if "--workdir" in (before, word):
            continue
        if before in ("--labels", "--features", "--weights"):
            kept.append(os.path.abspath(word) if os.path.exists(word) else word)
        elif Path(word) == args.images and not has_images:
            has_images = True
        elif word.startswith("-") and f"{before}={word}" in args.words:
            kept[-1] += f"={word}"  # Apart, it would be taken for a flag.
        else:
            kept.append(word)
    return [os.path.abspath(args.images), *kept]
