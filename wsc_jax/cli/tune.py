"""`wsc tune`: choose a config's settings by held-out weak labels."""

import argparse
from collections.abc import Iterator, Sequence

from wsc_jax import runtime
from wsc_jax.cli.common import add_config_argument, config_from_args, start_jax
from wsc_jax.compare.search.plan import CRITERIA, SAMPLERS, Budget, Shard, Trial, best_of
from wsc_jax.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--trials", type=int, default=20, help="in all (default: 20)")
    parser.add_argument("--workdir", help="the search's folder (default: under runs/)")
    parser.add_argument(
        "--space",
        action="append",
        default=[],
        metavar="KEY=LOW:HIGH",
        help="also search this key, in a range or, as KEY=A,B, among some values",
    )
    add_search_arguments(parser)
    parser.epilog = "--config.KEY=VALUE sets a key, and keeps it out of the search."


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shard", default="0/1", metavar="I/N", help="do the I-th of N shares, counted from 0"
    )
    parser.add_argument(
        "--sampler",
        choices=SAMPLERS,
        default="tpe",
        help="tpe, the default, follows the scores so far; random does not depend on them",
    )
    parser.add_argument(
        "--prune",
        action=argparse.BooleanOptionalAction,
        help="stop trials that are behind (default: only with the sampler tpe)",
    )
    parser.add_argument(
        "--criterion",
        choices=("auto", *CRITERIA),
        default="auto",
        help="auto is covering_rate for candidate sets, and otherwise likelihood",
    )
    parser.add_argument(
        "--test",
        action="store_true",
        help="also measure each trial's test accuracy, which never affects the choice",
    )


def budget_from_args(args: argparse.Namespace, trials: int) -> Budget:
    prunes = args.sampler == "tpe" if args.prune is None else args.prune
    return Budget(trials, args.sampler, prunes, args.criterion, args.test)


def run(args: argparse.Namespace) -> None:
    budget, shard = budget_from_args(args, args.trials), Shard.parse(args.shard)
    runtime.share_gpu_memory()
    start_jax()
    from wsc_jax.compare import tables
    from wsc_jax.compare.search.searching import SearchFolder, as_flags, run_trials, winner
    from wsc_jax.compare.search.space import parse_space, space_of, with_values
    from wsc_jax.config.files import short_name
    from wsc_jax.config.overrides import parse_overrides
    from wsc_jax.config.settings import Settings
    from wsc_jax.store.folder import RunFolder

    settings, fixed = Settings.from_config(config_from_args(args)), parse_overrides(args.overrides)
    more = parse_space(args.space, settings)
    if both := more.keys() & fixed.keys():
        raise UserError(f"{min(both)} is both set and searched. Leave out one of its two flags.")
    folder = RunFolder(args.workdir or f"runs/{short_name(args.config)}_tune")
    search = SearchFolder(folder, settings, space_of(settings, fixed, more), budget)
    run_trials(search, shard)
    trials, best = search.trials(), winner(search)
    if best is None:
        print(f"{len(trials)} of {budget.trials} trials have ended. The last writes best.json.")
        return
    path = search.save_best(with_values(settings, best.values))
    header = ["trial", "state", *search.space, *CRITERIA, *["test accuracy (%)"] * budget.tests]
    rows = [_row(trial)[: len(header)] for trial in trials]
    notes = list(_gaps(trials)) if budget.tests else []
    print(tables.markdown(tables.ResultTable("Trials", header, rows, notes)))
    print(f"Trial {best.number} has the best {search.criterion()}: {as_flags(best.values)}")
    print(f"Train it with --config={path}")


def _row(trial: Trial) -> list[str]:
    scores = [f"{trial.scores[name]:.4f}" if trial.scores else "" for name in CRITERIA]
    tested = "" if trial.test_accuracy is None else f"{100 * trial.test_accuracy:.2f}"
    return [str(trial.number), trial.state, *map(str, trial.values.values()), *scores, tested]


def _gaps(trials: Sequence[Trial]) -> Iterator[str]:
    accuracy = {trial.number: 100 * (trial.test_accuracy or 0) for trial in trials}
    for criterion in CRITERIA:
        if chosen := best_of(trials, criterion):
            gap = max(accuracy.values()) - accuracy[chosen.number]
            yield f"{criterion} picks trial {chosen.number}, {gap:.2f} points below the best."
