"""What a sweep asks for, read from a sweep file or from `--grid` flags."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wsc_jax.compare.manifest import LAST_FIVE, Layout
from wsc_jax.config.files import packaged, running, short_name
from wsc_jax.config.settings import flatten
from wsc_jax.errors import UserError, check_choice

Place = tuple[str, str]  # row, column
NAMES = (
    *("BASE", "ROWS", "COLUMNS", "SEEDS", "SKIP", "EXTRA", "METRICS"),
    *("QUOTED", "QUOTED_METRIC", "QUOTED_NOTES"),
    *("TUNE_TRIALS", "TUNE_WITH", "RANK_ROWS"),
)


class Flags(dict[str, str]):
    """A layer whose values are command-line text."""


@dataclasses.dataclass(frozen=True)
class Definition(Layout):
    name: str  # of the default folder
    layers: dict[Place, list[Any]]  # of each cell that is run
    # The keys that make a cell what it is, and so are never searched.
    fixed: Mapping[Place, set[str]]
    seeds: Sequence[int] = ()  # if empty, the config's own
    quoted: Mapping[Place, list[float]] = dataclasses.field(default_factory=dict)
    trials: int = 0  # of each cell's search; 0 is no search
    tune_with: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # keys for trials alone

    def only(self, texts: Sequence[str]) -> "Definition":
        """The cells that match every text: their row or column holds it, or it is ROW / COLUMN."""

        def matches(place: Place, text: str) -> bool:
            row, column, text = (name.casefold() for name in (*place, text))
            return text in row or text in column or text.strip() == f"{row} / {column}".strip()

        layers = {p: own for p, own in self.layers.items() if all(matches(p, t) for t in texts)}
        if not layers:
            columns = f" Its columns are: {'; '.join(self.columns)}." if any(self.columns) else ""
            raise UserError(
                f"No cell that this sweep trains matches --only {' and '.join(map(repr, texts))}. "
                f"Its rows are: {'; '.join(self.rows)}.{columns}"
            )
        quoted = {p: each for p, each in self.quoted.items() if all(matches(p, t) for t in texts)}
        return dataclasses.replace(self, layers=layers, quoted=quoted)


def from_grid(config: str, grids: Sequence[str], overrides: Mapping[str, str]) -> Definition:
    """Of several grids, the last gives the columns and the others the rows."""
    axes: dict[str, list[str]] = {}
    for grid in grids:
        key, equals, values = grid.partition("=")
        if not equals:
            raise UserError(f"--grid {grid} has no values. Write it like --grid method=wsc,ce.")
        if key == "seed":
            raise UserError("Give seeds with --seeds, such as --seeds 0 1 2, not with --grid.")
        if key in axes or key in overrides:
            raise UserError(f"{key} is set twice. Give all its values in one --grid.")
        # Commas inside brackets belong to a tuple.
        axes[key] = [value.strip() for value in re.split(r",(?![^(\[]*[)\]])", values)]

    def combinations(keys: list[str]) -> dict[str, Flags]:
        products = itertools.product(*(axes[key] for key in keys))
        every = [Flags(zip(keys, values, strict=True)) for values in products]
        return {",".join(f"{k}={v}" for k, v in flags.items()): flags for flags in every}

    name = short_name(config)
    keys, split = list(axes), max(len(axes) - 1, 1)
    rows = combinations(keys[:split]) if keys else {name: Flags()}
    columns = combinations(keys[split:])
    layers = {(r, c): [config, columns[c], rows[r]] for r in rows for c in columns}
    fixed = {place: set(axes) for place in layers}
    return Definition(name, list(rows), list(columns), f"{name}_sweep", layers, fixed)


def from_file(name: str) -> Definition:
    if not (path := Path(name)).is_file():
        may_be_packaged = path.parent.as_posix() in (".", "sweeps", "configs/sweeps")
        path = packaged(path.stem if may_be_packaged else name, name, "sweep")
    with running(path) as values:
        try:
            return _definition(path.stem, values)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error


def _definition(name: str, values: Mapping[str, Any]) -> Definition:
    if "ROWS" not in values:
        raise UserError("ROWS is missing. To sweep a recipe, use --config=FILE and --grid.")
    for known in NAMES:
        if known not in values and (near := {known[:-1], f"{known}S"} & set(values)):
            raise UserError(f"{near.pop()} would be ignored. Did you mean {known}?")
    base = _layers("BASE", values.get("BASE", []))
    rows = _axis("ROWS", values["ROWS"])
    columns = _axis("COLUMNS", values["COLUMNS"]) if "COLUMNS" in values else {"": []}

    def place(where: str, given: Any) -> Place:
        if not isinstance(given, tuple) or len(given) != 2:
            raise UserError(f"{where} has {given!r}, but must name a cell as (row, column).")
        check_choice(f"A row in {where}", str(given[0]), rows)
        check_choice(f"A column in {where}", str(given[1]), columns)
        return str(given[0]), str(given[1])

    layers = {(r, c): base + columns[c] + rows[r] for r in rows for c in columns}
    for given, extra in _typed("EXTRA", values.get("EXTRA", {}), dict).items():
        layers[place("EXTRA", given)] += _layers(f"EXTRA[{given}]", extra)
    for given in _typed("SKIP", values.get("SKIP", []), list, tuple, set):
        layers.pop(place("SKIP", given), None)
    quoted = {}
    for row, figures in _typed("QUOTED", values.get("QUOTED", {}), dict).items():
        if not isinstance(figures, list) or len(figures) != len(columns):
            raise UserError(f"QUOTED[{row!r}] must be a list with a figure or None per column.")
        for column, figure in zip(columns, figures, strict=True):
            quoted[place("QUOTED", (row, column))] = _figure(figure)
    title = (values.get("__doc__") or name).strip().partition("\n")[0].rstrip(".")
    fixed = {(r, c): _keys(own[len(base + columns[c]) :]) for (r, c), own in layers.items()}

    def option(where: str, default: Any, *kinds: type) -> Any:
        return _typed(where, values.get(where, default), *kinds or [type(default)])

    def texts(where: str) -> list[str]:
        return [
            _typed(f"An entry of {where}", each, str) for each in option(where, [], list, tuple)
        ]

    return Definition(
        *(title, list(rows), list(columns), name, layers, fixed),
        seeds=list(option("SEEDS", [], list, tuple, range)),
        quoted=quoted,
        trials=option("TUNE_TRIALS", 0),
        tune_with=flatten(option("TUNE_WITH", {})),
        quoted_metric=option("QUOTED_METRIC", LAST_FIVE),
        metrics=texts("METRICS"),
        notes=texts("QUOTED_NOTES"),
        ranks=option("RANK_ROWS", False),
    )


def _keys(layers: Sequence[Any]) -> set[str]:
    return {key for layer in layers if isinstance(layer, Mapping) for key in flatten(layer)}


def _typed(where: str, value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise UserError(f"{where} is {value!r}, but must be a {kinds[0].__name__}.")
    return value


def _axis(where: str, given: Any) -> dict[str, list[Any]]:
    names = list(_typed(where, given, dict))
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UserError(f"{where} must have at least one entry, each named by some text.")
    return {name: _layers(f"{where}[{name!r}]", given[name]) for name in names}


def _layers(where: str, given: Any) -> list[Any]:
    layers = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(layer, str | Mapping) for layer in layers):
        raise UserError(f"{where} must be a recipe's name, a dict of keys, or a list of those.")
    return layers


def _figure(given: Any) -> list[float]:
    parts = [] if given is None else list(given) if isinstance(given, tuple) else [given]
    if len(parts) > 2 or not all(isinstance(part, int | float) for part in parts):
        raise UserError(f"QUOTED has {given!r}, but takes a percentage, (mean, spread) or None.")
    return parts
