"""The picture of a confusion matrix."""

import functools
import io
import warnings
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

MOST_CLASSES, LONGEST_NAME = 30, 24


def draw_confusion(confusion: np.ndarray, names: Sequence[str]) -> bytes:
    """`confusion` is `[given, predicted]`. Of many classes, the most confused are shown."""
    errors = confusion - np.diag(confusion.diagonal())
    worst = np.maximum(errors.max(axis=0), errors.max(axis=1))
    shown = np.sort(np.argsort(-worst, kind="stable")[:MOST_CLASSES])
    shares = (confusion / np.maximum(confusion.sum(axis=1, keepdims=True), 1e-9))[shown][:, shown]
    figure = Figure(figsize=(3.5 + 0.35 * len(shown),) * 2, layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(confusion[shown][:, shown].round()):
        colour = "white" if shares[row, column] > 0.5 else "black"
        text = f"{count:.0f}" * bool(count)
        axes.text(column, row, text, ha="center", va="center", color=colour, size=8)
    labels = [names[at][:LONGEST_NAME] + "…" * (len(names[at]) > LONGEST_NAME) for at in shown]
    style: dict[str, Any] = {"parse_math": False, "fontfamily": _fonts()}
    axes.set_xticks(range(len(shown)), labels, rotation=45, ha="right", **style)
    axes.set_yticks(range(len(shown)), labels, **style)
    title = f"The {len(shown)} most confused of {len(names):,} classes" * (len(shown) < len(names))
    axes.set(xlabel="predicted", ylabel="given label", title=title)
    picture = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(picture, format="png", dpi=120)
    return picture.getvalue()


@functools.cache
def _fonts() -> list[str]:
    """Matplotlib's own has no Chinese, Japanese or Korean, and a server often has no other."""
    path = str(resources.files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf")
    font_manager.fontManager.addfont(path)
    return ["DejaVu Sans", font_manager.FontProperties(fname=path).get_name()]
