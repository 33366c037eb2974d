"""`sweep.json`, which tells a report the place of each run folder in a table."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.files import safe_name
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

MANIFEST = "sweep.json"
FAILURE = "failure.json"  # in the folder of a run whose loss was not finite
LAST_FIVE = "test_accuracy_last5"


@dataclasses.dataclass(frozen=True)
class SweepCell:
    row: str
    column: str  # empty in a table of one column
    seeds: list[int]  # none, in a cell that is only quoted
    quoted: list[float]  # the paper's percentage, then its standard deviation, as far as known
    changed: list[str]  # the keys in which the command line or a stored config leaves the sweep's
    # Its config as it was resolved. In a tuned sweep, that from which its trials start.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The keys in which those stand, since a release has changed the recipe after the cell began.
    kept: Sequence[str] = ()

    @property
    def place(self) -> tuple[str, str]:
        return self.row, self.column

    @property
    def name(self) -> str:
        return cell_name(self.row, self.column)

    def folder(self, sweep: RunFolder, seed: int) -> RunFolder:
        names = [safe_name(name) for name in (self.row, self.column) if name]
        return RunFolder(sweep.path.joinpath(*names, f"seed{seed}"))


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a comparison's tables show, besides their cells."""

    title: str
    rows: list[str]
    columns: list[str]
    _: dataclasses.KW_ONLY
    quoted_metric: str = LAST_FIVE
    metrics: Sequence[str] = ()  # the tables to print; if empty, the usual ones
    notes: Sequence[str] = ()  # printed under a table that quotes
    tuning: str = ""  # the budget that every cell had, in words
    ranks: bool = False  # whether the tables give each cell's rank in its column

    @property
    def layout(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Layout)}


@dataclasses.dataclass(frozen=True)
class Manifest(Layout):
    cells: list[SweepCell]


def cell_name(row: str, column: str) -> str:
    return f"{row} / {column}" if column else row


def read_manifest(folder: RunFolder) -> Manifest:
    content = folder.read_json(MANIFEST)
    try:
        return Manifest(**{**content, "cells": [SweepCell(**cell) for cell in content["cells"]]})
    except (KeyError, TypeError) as error:
        raise UserError(
            f"{folder.path / MANIFEST} is damaged. Delete it, and run the sweep again: its "
            "finished runs are kept."
        ) from error


def save_manifest(folder: RunFolder, manifest: Manifest) -> None:
    """Saves `manifest`, together with the runs that earlier commands left in `folder`."""
    with lock.in_turn(folder, "sweep"):
        if folder.has(MANIFEST):
            manifest = _merged(folder, read_manifest(folder), manifest)
        folder.write_json(MANIFEST, dataclasses.asdict(manifest))


def _merged(folder: RunFolder, old: Manifest, new: Manifest) -> Manifest:
    cells = {cell.place: cell for cell in new.cells}
    for cell in old.cells:
        if begun := [seed for seed in cell.seeds if cell.folder(folder, seed).has("config.json")]:
            asked = cells.get(cell.place, dataclasses.replace(cell, seeds=[]))
            seeds = sorted({*asked.seeds, *begun})
            cells[cell.place] = dataclasses.replace(asked, seeds=seeds)
    return dataclasses.replace(
        new,
        rows=_in_order(old.rows, new.rows, {row for row, _ in cells}),
        columns=_in_order(old.columns, new.columns, {column for _, column in cells}),
        cells=list(cells.values()),
    )


def _in_order(old: list[str], new: list[str], used: set[str]) -> list[str]:
    names = new if used <= set(new) else dict.fromkeys(old + new)
    return [name for name in names if name in used]
