"""Learning curves, the learned T and t-SNE, each as one picture of a whole comparison."""

import io
import json
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from wsc_jax.compare.results import CellResult, Comparison
from wsc_jax.compare.tables import default_metrics, one_line
from wsc_jax.errors import UserError
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)

CURVES = {
    "test_accuracy": ("test accuracy (%)", 100),
    "validation_accuracy": ("validation accuracy (%)", 100),
    "train_loss": ("training loss", 1),
}
MOST_CLASSES = 20  # that are named on an axis, or coloured in a t-SNE plot
MOST_POINTS = 1000
PANEL_INCHES = 3.4


def draw(comparison: Comparison) -> Iterator[tuple[str, bytes]]:
    """The name and PNG of each plot for which the runs saved something."""
    kinds = {"ranking": ranking, "curves": curves, "transition": transitions, "tsne": embeddings}
    for name, plot in kinds.items():
        # Or a name between dollar signs would be typeset as a formula.
        with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
            figure = plot(comparison)
            if figure is None:
                continue
            picture = io.BytesIO()
            figure.savefig(picture, format="png", dpi=120, bbox_inches="tight")
        yield name, picture.getvalue()


def ranking(comparison: Comparison) -> Figure | None:
    """A panel for each column, with the best row on top: a ring a seed, and a dot for the mean."""
    metric = default_metrics(comparison)[0] if comparison.ranks else ""
    columns: dict[str, dict[str, np.ndarray]] = {}
    for cell in comparison.cells.values():
        if "accuracy" in metric and cell.values(metric):
            columns.setdefault(cell.column, {})[cell.row] = 100 * np.array(cell.values(metric))
    if not columns:
        return None
    size = (4.5 * len(columns), 1 + 0.2 * max(map(len, columns.values())))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(one_line(comparison.title))
    for place, column in enumerate(filter(columns.__contains__, comparison.columns), 1):
        panel = figure.add_subplot(1, len(columns), place)
        rows = sorted(columns[column].items(), key=lambda row: row[1].mean())
        for height, (_, seeds) in enumerate(rows):
            panel.plot(seeds, [height] * len(seeds), "o", color="C0", alpha=0.4, mfc="none")
            panel.plot(seeds.mean(), height, "o", color="C0")
        panel.set_yticks(range(len(rows)), [one_line(row) for row, _ in rows])
        panel.set(title=one_line(column), xlabel=f"{metric.replace('_', ' ')} (%)")
        panel.grid(alpha=0.3)
    return figure


def curves(comparison: Comparison) -> Figure | None:
    """A panel for each column. A line is a row's mean over seeds, and its band their range."""
    logs = {
        place: [_read_log(run.folder) for run in cell.runs if not run.failed]
        for place, cell in comparison.cells.items()
    }
    logged = {key for runs in logs.values() for log in runs for record in log for key in record}
    metric = next((name for name in CURVES if name in logged), None)
    if metric is None:
        return None
    label, scale = CURVES[metric]
    figure, panels = _panels(len(comparison.columns), f"{comparison.title}: learning curves")
    styles: dict[str, dict[str, Any]] = {
        row: {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
        for index, row in enumerate(comparison.rows)
        if any(cell.runs for cell in comparison.cells.values() if cell.row == row)
    }
    for panel, column in zip(panels, comparison.columns, strict=True):
        for row, style in styles.items():
            runs = logs.get((row, column), [])
            series = [{r["epoch"]: scale * r[metric] for r in log if metric in r} for log in runs]
            epochs = sorted({epoch for points in series for epoch in points})
            values = [[points[epoch] for points in series if epoch in points] for epoch in epochs]
            panel.plot(epochs, [np.mean(seeds) for seeds in values], marker=".", ms=3, **style)
            low, high = list(map(min, values)), list(map(max, values))
            panel.fill_between(epochs, low, high, color=style["color"], alpha=0.15, linewidth=0)
        panel.set(title=one_line(column), xlabel="epoch", ylabel=label)
        panel.grid(alpha=0.3)
    _legend(figure, list(styles.items()))
    return figure


def transitions(comparison: Comparison) -> Figure | None:
    found = _first_of_each_cell(comparison, _read_transition)
    if not found:
        return None
    figure, panels = _panels(len(found), f"{comparison.title}: the learned T")
    top = max(matrix.max() for _, (matrix, _) in found)
    for panel, (title, (matrix, names)) in zip(panels, found, strict=True):
        image = panel.imshow(matrix, vmin=0, vmax=top, cmap="Blues", interpolation="nearest")
        panel.set(title=title, xlabel="given label", ylabel="true class")
        if len(names) <= MOST_CLASSES:
            labels = [one_line(name)[:16] for name in names]
            turn = 90 if max(map(len, labels)) > 2 else 0
            panel.set_xticks(range(len(names)), labels, rotation=turn)
            panel.set_yticks(range(len(names)), labels)
    figure.colorbar(image, ax=panels, shrink=0.7, label="probability")
    return figure


def embeddings(comparison: Comparison) -> Figure | None:
    """Test features by t-SNE, coloured by true class, as in Figure 2 of the WSC paper."""
    found = _first_of_each_cell(comparison, _read_features)
    if not found:
        return None
    figure, panels = _panels(len(found), f"{comparison.title}: t-SNE of test features")
    paired = matplotlib.colormaps["tab20"](np.arange(MOST_CLASSES))
    palette = np.concatenate([paired[::2], paired[1::2]])
    legends = set()
    for panel, (title, (features, classes, names)) in zip(panels, found, strict=True):
        rows = clearest_rows(features, classes)
        shown, colours = np.unique(classes[rows], return_inverse=True)
        panel.scatter(*_tsne(features[rows]).T, c=palette[colours], s=7, linewidths=0)
        panel.set(title=title, xticks=[], yticks=[])
        legends.add(tuple(names[index] for index in shown))
    if len(legends) == 1:  # Otherwise a colour is not the same class in every panel.
        dot = {"marker": "o", "linestyle": ""}
        _legend(figure, [(n, {"color": palette[i], **dot}) for i, n in enumerate(legends.pop())])
    return figure


def clearest_rows(features: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Rows of the classes in which an example's nearest neighbour most often shares its class."""
    from sklearn.neighbors import NearestNeighbors

    nearest = NearestNeighbors(n_neighbors=1).fit(features).kneighbors(return_distance=False)
    agrees = classes[nearest[:, 0]] == classes
    ranked = sorted(np.unique(classes), key=lambda index: -agrees[classes == index].mean())
    rows = np.flatnonzero(np.isin(classes, ranked[:MOST_CLASSES]))
    return np.random.default_rng(0).permutation(rows)[:MOST_POINTS]


def _tsne(features: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE
    from threadpoolctl import threadpool_limits

    # A random start, since the default one divides by zero if the features have collapsed.
    tsne = TSNE(perplexity=min(30, len(features) / 3), max_iter=500, init="random", random_state=0)
    with threadpool_limits(1):  # Its threads wait on each other if a sweep is using the cores.
        return tsne.fit_transform(features)


def _read_log(folder: RunFolder) -> list[dict[str, float]]:
    if not folder.has("metrics.jsonl"):
        return []
    *lines, _ = (
        (folder.path / "metrics.jsonl").read_text().split("\n")
    )  # The last may be half done.
    try:
        return [json.loads(line) for line in lines]
    except ValueError:
        logger.warning(f"{folder.path / 'metrics.jsonl'} is damaged, so it is not plotted.")
        return []


def _read_transition(folder: RunFolder) -> tuple[np.ndarray, list[str]] | None:
    if not folder.has("checkpoints"):
        return None
    from wsc_jax.experiment.loading import stored_transition

    learned = stored_transition(folder)
    return None if learned is None else (learned, folder.read_json("task.json")["class_names"])


def _read_features(folder: RunFolder) -> tuple[np.ndarray, np.ndarray, list[str]] | None:
    if not folder.has("features.npz"):
        return None
    saved = folder.read_arrays("features.npz")
    features = np.nan_to_num(saved["features"]).astype(np.float32)  # float16 may have overflowed.
    names = folder.read_json("task.json")["class_names"]
    return (features, saved["classes"], names) if len(features) > 3 else None


def _first_of_each_cell(
    comparison: Comparison, read: Callable[[RunFolder], Any]
) -> list[tuple[str, Any]]:
    """A title for each cell, and what `read` finds in its first finished run that has any."""

    def first(cell: CellResult) -> Any:
        for run in cell.runs:
            try:
                if run.finished and (content := read(run.folder)):
                    return content
            except UserError as error:
                logger.warning(f"{run.folder.path} is left out of a plot. {error}")
        return None

    return [
        ("\n".join(one_line(name) for name in place if name), content)
        for place, cell in comparison.cells.items()
        if (content := first(cell))
    ]


def _panels(count: int, title: str) -> tuple[Figure, list[Any]]:
    across = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / across)
    size = (PANEL_INCHES * across + 0.8, PANEL_INCHES * down + 0.2)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(one_line(title))
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def _legend(figure: Figure, entries: list[tuple[str, dict[str, Any]]]) -> None:
    handles = [Line2D([], [], **style) for _, style in entries]
    labels = [one_line(name) for name, _ in entries]
    figure.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
