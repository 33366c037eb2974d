"""`wsc predict`."""

import argparse
import logging
from pathlib import Path

from wsc_jax.cli.common import add_max_error_argument, add_own_code_argument, open_model, printable
from wsc_jax.errors import UserError
from wsc_jax.images.decoding import PAGES_HELP

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="an image, a folder of them, or a Parquet file"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the .csv, .tsv or .xlsx table to write (default: predictions.csv; one image's "
        "classes are only printed)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")
    parser.add_argument(
        "--top", type=int, default=1, metavar="K", help="give the K likeliest classes (default: 1)"
    )
    add_max_error_argument(parser)
    parser.add_argument("--pages", metavar="WHICH", help=f"{PAGES_HELP} (default: as in the fit)")
    add_own_code_argument(parser)


def run(args: argparse.Namespace) -> None:
    from wsc_jax.fit.predict import is_one_image, predict
    from wsc_jax.store.tables import check_can_write

    is_one = is_one_image(args.images)
    out = args.out or (None if is_one else Path("predictions.csv"))
    if out:
        if out.is_file() and not args.overwrite:
            raise UserError(f"{out} already exists. Choose another --out, or add --overwrite.")
        check_can_write(out, 1)
    predictions = predict(
        open_model(args), args.images, args.top, out, max_error=args.max_error, pages=args.pages
    ).values()
    if is_one:
        for name, confidence in next(iter(predictions)).likeliest:
            print(f"{confidence:6.1%}  {printable(name)}")
    if out:
        count = sum(bool(each.likeliest) for each in predictions)
        print(printable(f"Wrote the classes of {count:,} image{'s' * (count != 1)} to {out}."))
    if args.max_error is not None:
        accepted = sum(each.is_accepted for each in predictions)
        print(f"Accepted: {accepted:,} of {len(predictions):,}.")
    strange = sum(each.is_unfamiliar for each in predictions)
    if strange and is_one:
        logger.warning("This image is unfamiliar: it is unlike those that were trained on.")
    elif strange:
        print(f"Marked unfamiliar: {strange:,}. They are unlike the images that were trained on.")
