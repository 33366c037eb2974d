"""`wsc report`: tables and plots from sweep folders and run folders."""

import argparse
import logging

from wsc_jax.cli.common import add_own_code_argument, register_own_code

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", metavar="FOLDER", help="a sweep, a run, or a folder that holds some"
    )
    parser.add_argument("--out", metavar="DIR", help="write Markdown, CSV, LaTeX and plots here")
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        metavar="NAME",
        help="a key of summary.json or timing.json, such as knn_accuracy or seconds_per_step; "
        "repeat it for more tables (default: accuracy in the last five epochs, and in the best)",
    )
    parser.add_argument("--no-plots", action="store_true", help="write only the tables")
    add_own_code_argument(parser)


def run(args: argparse.Namespace) -> None:
    from wsc_jax.compare import report
    from wsc_jax.compare.results import read_comparisons
    from wsc_jax.store.folder import RunFolder

    register_own_code(args)
    comparisons = read_comparisons(args.folders)
    requests = report.choose_tables(comparisons, args.metric)
    print(report.as_markdown(requests), end="", flush=True)
    if args.out:
        plots = {} if args.no_plots else report.draw_plots(comparisons)
        names = report.write_report(RunFolder(args.out), requests, plots)
        logger.info(f"Wrote {', '.join(names)} in {args.out}.")
