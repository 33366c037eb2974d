"""`wsc audit`."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from wsc_jax.cli.common import printable

if TYPE_CHECKING:
    from wsc_jax.fit.auditing import Audit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder that `wsc fit` wrote")
    parser.add_argument(
        "--images", type=Path, metavar="IMAGES", help="the folder of images, if it has moved"
    )
    parser.add_argument(
        "--all-pictures",
        action="store_true",
        help="also write audit-all-pictures.html, one file that holds a picture of every image",
    )


def run(args: argparse.Namespace) -> None:
    from wsc_jax.fit.auditing import audit_run

    audit = audit_run(args.run, args.images, args.all_pictures)
    print(describe_audit(audit, args.run))
    if audit.whole_page:
        print(printable(f"{os.path.join(args.run, audit.whole_page)} holds every picture."))


def describe_audit(audit: "Audit", workdir: str) -> str:
    from wsc_jax.fit.audit.report import describe

    page, table = (os.path.join(workdir, name) for name in (audit.page, audit.table))
    return "\n".join(map(printable, describe(audit.findings, page, table).split("\n")))
