"""`wsc embed`."""

import argparse
import shlex
from pathlib import Path

from wsc_jax.cli.common import printable, start_jax
from wsc_jax.errors import UserError, check_range
from wsc_jax.images.decoding import PAGES_HELP, Decoding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="a folder, or Parquet files")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder of features")
    parser.add_argument(
        "--shard", default="0/1", metavar="I/N", help="do the I-th of N shares, counted from 0"
    )
    parser.add_argument("--pages", help=f"for a stack of pages: {PAGES_HELP}")
    add_encoder_arguments(parser)


def add_encoder_arguments(parser: argparse.ArgumentParser) -> None:
    """Each is None unless it is given."""
    parser.add_argument("--image-size", type=int, metavar="N", help="side in pixels (default: 224)")
    parser.add_argument(
        "--weights",
        help="DINOv2, ViT-B/16, SigLIP or a timm ResNet: a Hugging Face name, a folder or a "
        ".safetensors file (default: facebook/dinov2-small)",
    )
    parser.add_argument(
        "--fast",
        action=argparse.BooleanOptionalAction,
        help="on a CPU, run a transformer in 8-bit integers or bfloat16 (default: yes)",
    )
    parser.add_argument(
        "--layers",
        choices=("auto", "last", "all"),
        help="whose features to use: the last layer's, the inner ones' too, or whichever held-out "
        "labels prefer (default: auto)",
    )


def run(args: argparse.Namespace) -> None:
    start_jax()
    from wsc_jax.compare.search.plan import Shard
    from wsc_jax.fit.embedding.extractor import new_extractor
    from wsc_jax.fit.embedding.features import checked_features, listed
    from wsc_jax.fit.embedding.shards import FeatureFolder, sample_of
    from wsc_jax.images.files import with_scale
    from wsc_jax.images.sources import source_at

    shard, out = Shard.parse(args.shard), FeatureFolder(args.out)
    if args.image_size is not None:
        check_range("--image-size", args.image_size, 14, 1024)
    files, root = listed(args.images)[1], args.images
    if root.is_file() and root.suffix.lower() != ".parquet":
        raise UserError(f"{root} is a file. Give the folder that holds the images.")
    flags = (args.weights, args.image_size, args.fast, args.layers or "auto")
    if not out.is_started:
        decoding = with_scale(Decoding(pages=args.pages), [source_at(root, file) for file in files])
        extractor = new_extractor(len(files), *flags, decoding)
        if extractor.fast:
            extractor = checked_features(extractor, sample_of(extractor, root, files))[0]
        out.start(extractor, args.weights, shard.count)
        flags = (*flags[:2], None, flags[3])  # The check may have overruled --fast.
    extractor = out.extractor(*flags, args.pages)
    held, new = out.fill(extractor, root, files, shard.index, shard.count)
    share = f" of shard {args.shard}" * (shard.count > 1)
    print(printable(f"{args.out} holds the features of {held:,} images{share}; {new:,} are new."))
    then = "When every shard has finished" if share else "Next"
    command = shlex.join(["wsc", "fit", str(root), "--features", args.out, "--workdir", "RUN"])
    print(printable(f"{then}: {command}"))
