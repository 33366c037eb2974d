"""The page's charts: the confusion matrix in two forms, and the training history as lines."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wsc_jax.fit.audit.findings import Findings

MAX_GRID_CLASSES = 20
MAX_POINTS = 200
LEFT, RIGHT, TOP, BOTTOM = 46, 290, 10, 128  # the plot, inside an SVG drawing of 300 by 150


class MatrixCell(NamedTuple):
    suggested: int
    images: int
    shade: float  # in [0, 1]


class ClassFlags(NamedTuple):
    given: int
    labels: int
    flagged: int
    mostly: int | None  # the class that is most often offered in its place


def grid(counts: np.ndarray) -> dict[int, list[MatrixCell]]:
    """Rows by given class. With too many classes, those of the largest confusions."""
    errors = _off_diagonal(counts)
    worst = np.maximum(errors.max(axis=0), errors.max(axis=1))
    shown = np.sort(np.argsort(-worst, kind="stable")[:MAX_GRID_CLASSES]).tolist()
    largest_error, totals = max(worst.max(), 1), np.maximum(counts.sum(axis=1), 1)

    def cell(given: int, suggested: int) -> MatrixCell:
        count = int(counts[given, suggested])
        # Errors have a scale of their own, or the diagonal would wash them out.
        shade = count / (totals[given] if given == suggested else largest_error)
        return MatrixCell(suggested, count, round(float(shade), 2))

    return {given: [cell(given, suggested) for suggested in shown] for given in shown}


def by_class(findings: Findings) -> list[ClassFlags]:
    """Every class, the one with most flagged labels first. A set counts for each of its classes."""
    sets, count = findings.labels.candidates, len(findings.class_names)
    rows, given = np.nonzero(sets & findings.flagged[:, None])
    flagged, totals = np.bincount(given, minlength=count), findings.offers_by_label.sum(axis=1)
    rivals = np.zeros((count, count), int)
    np.add.at(rivals, (given, findings.offered[rows]), ~sets[rows, findings.offered[rows]])
    listed = [
        ClassFlags(c, int(totals[c]), int(flagged[c]), int(row.argmax()) if row.any() else None)
        for c, row in enumerate(rivals)
    ]
    return sorted(listed, key=lambda row: -row.flagged)


def commonest_mistake(confusion: np.ndarray | None, names: Sequence[str]) -> tuple[str, str]:
    """The true class and the answer of an annotator's likeliest mistake; blank if unknown."""
    if confusion is None or not (errors := _off_diagonal(confusion)).max() > 0:
        return "", ""
    true, answered = divmod(int(errors.argmax()), len(names))
    return names[true], names[answered]


def _off_diagonal(confusion: np.ndarray) -> np.ndarray:
    return confusion - np.diag(confusion.diagonal())


@dataclasses.dataclass(frozen=True)
class Curve:
    title: str
    last: str  # the final value
    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]  # position and text
    y_ticks: list[tuple[float, str]]


def curves(history: Sequence[Mapping[str, Any]]) -> list[Curve]:
    """One chart for each quantity that has a finite value, since their scales differ widely."""
    titles = {"validation_accuracy": "Agreement with held-out labels", "train_loss": "Total loss"}
    for record in history:
        titles |= {key: f"Loss term: {key[5:]}" for key in record if key.startswith("loss/")}
    charts = []
    for key, title in titles.items():
        series = np.array([(r["epoch"], r[key]) for r in history if key in r], float).reshape(-1, 2)
        series = series[np.isfinite(series).all(axis=1)]
        if len(series):
            charts.append(_curve(title, series, is_agreement=key == "validation_accuracy"))
    return charts


def _curve(title: str, series: np.ndarray, is_agreement: bool) -> Curve:
    scale, unit = (100, "%") if is_agreement else (1, "")
    last = f"{series[-1, 1] * scale:.3g}{unit}"
    width = math.ceil(len(series) / MAX_POINTS)
    chunks = np.split(series, range(width, len(series), width))
    epochs, values = np.array([chunk.mean(axis=0) for chunk in chunks]).T
    xs, x_ticks = _axis(epochs, LEFT, RIGHT, "")
    ys, y_ticks = _axis(values * scale, BOTTOM, TOP, unit)
    return Curve(title, last, list(zip(xs, ys, strict=True)), x_ticks, y_ticks)


def _axis(
    values: np.ndarray, start: float, end: float, unit: str
) -> tuple[list[float], list[tuple[float, str]]]:
    """The positions of `values` between `start` and `end`, and round ticks that enclose them."""
    low, high = values.min(), values.max()
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
        low, high = min(low, 0.0), max(high, 0.0)
    rough = (high - low or 1.0) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    first = math.floor(low / step)
    ticks = step * np.arange(first, max(math.ceil(high / step), first + 1) + 1)

    def place(numbers: np.ndarray) -> list[float]:
        return np.interp(numbers, ticks[[0, -1]], [start, end]).round(1).tolist()

    return place(values), [(at, f"{t:g}{unit}") for at, t in zip(place(ticks), ticks, strict=True)]
