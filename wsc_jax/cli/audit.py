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


def run(args: argparse.Namespace) -> None:
    from wsc_jax.fit.auditing import audit_run

    print(describe_audit(audit_run(args.run, args.images), args.run))


def describe_audit(audit: "Audit", workdir: str) -> str:
    from wsc_jax.fit.audit.report import describe

    page, table = (os.path.join(workdir, name) for name in (audit.page, audit.table))
    return "\n".join(map(printable, describe(audit.findings, page, table).split("\n")))
