"""`wsc sweep`: train every cell of a table, for every seed."""

import argparse

from wsc_jax import runtime
from wsc_jax.cli.common import start_jax
from wsc_jax.cli.tune import add_search_arguments, budget_from_args
from wsc_jax.compare.search.plan import Budget, Shard
from wsc_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a sweep file, such as wsc_table1")
    parser.add_argument(
        "--config", metavar="FILE[:VARIANT]", help="instead of a sweep file, a recipe for --grid"
    )
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="values of a config key to try; of several grids, the last gives the columns",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="TEXT",
        help='only the cells whose row or column holds this text, or the one cell "ROW / COLUMN"; '
        "if it is repeated, a cell must match each",
    )
    parser.add_argument(
        "--seeds", type=int, nargs="+", default=[], help="default: the sweep file's or the config's"
    )
    parser.add_argument("--workdir", help="the folder of all the runs (default: under runs/)")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and train nothing")
    parser.add_argument(
        "--trials",
        type=int,
        help="first tune each cell with this many, as wsc tune does (default: the sweep file's)",
    )
    add_search_arguments(parser)
    parser.epilog = "--config.KEY=VALUE sets a key in every run."


def run(args: argparse.Namespace) -> None:
    if args.file and args.file.startswith("--"):  # argparse takes a flag with a space for a file.
        args.overrides, args.file = [args.file, *args.overrides], None
    if bool(args.file) == bool(args.config) or (args.file and args.grid):
        raise UserError("Give either a sweep file, or --config=FILE with --grid KEY=A,B.")
    shard = Shard.parse(args.shard)
    runtime.share_gpu_memory()
    start_jax()
    from wsc_jax.compare import definition, results, runner, tables
    from wsc_jax.compare.plan import make_plan, with_earlier_quotes, with_stored_configs
    from wsc_jax.config.overrides import parse_overrides
    from wsc_jax.store.folder import RunFolder

    overrides = parse_overrides(args.overrides)
    if args.file:
        asked = definition.from_file(args.file)
    else:
        asked = definition.from_grid(args.config, args.grid, overrides)
    asked = asked.only(args.only) if args.only else asked
    sweep = RunFolder(args.workdir or f"runs/{asked.name}")
    trials = asked.trials if args.trials is None else args.trials
    if not trials and budget_from_args(args, 1) != Budget(1):
        raise UserError("--sampler, --prune, --criterion and --test are for tuning. Add --trials.")
    budget = budget_from_args(args, trials) if trials else None
    plan = with_stored_configs(make_plan(asked, overrides, args.seeds, budget), sweep, overrides)
    plan = with_earlier_quotes(plan, sweep) if args.only else plan
    if args.dry_run:
        if budget:
            cells = shard.of(runner.tuned_cells(plan, sweep, budget))
            mine = [planned for _, runs in cells for planned in runs]
        else:
            runner.check_folders(plan, sweep)
            mine = list(shard.of(plan.runs))
        for planned in mine:
            folder = runner.folder_of(planned, sweep)
            print(f"{runner.state_of(planned, sweep):8}  {planned.name}  {folder.path}")
        return
    if budget:
        runner.run_tuned_sweep(plan, sweep, budget, shard)
    else:
        runner.run_sweep(plan, sweep, shard)
    comparison = results.read_sweep(sweep)
    usual = tables.default_metrics(comparison)
    metrics = dict.fromkeys(usual if asked.metrics else usual[:1])
    if any(cell.quoted for cell in comparison.cells.values()):
        metrics[comparison.quoted_metric] = None
    print("\n".join(tables.markdown(tables.build_table(comparison, name)) for name in metrics))
