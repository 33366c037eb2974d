"""The training history as line charts, in the coordinates of an SVG drawing."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MAX_POINTS = 200
LEFT, RIGHT, TOP, BOTTOM = 46, 290, 10, 128  # the plot, inside a drawing of 300 by 150


@dataclasses.dataclass(frozen=True)
class Curve:
    title: str
    is_agreement: bool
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
    return Curve(title, is_agreement, last, list(zip(xs, ys, strict=True)), x_ticks, y_ticks)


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
