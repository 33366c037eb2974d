"""A comparison's figures for one metric: as a table, in Markdown and LaTeX, and as records."""

import dataclasses
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from wsc_jax.compare.results import CellResult, Comparison
from wsc_jax.errors import check_choice

VANISHED, FAILED = "†", "‡"
RECORD_HEADER = (
    *("table", "metric", "row", "column", "mean", "std", "seeds_counted", "seeds_planned"),
    *("failed", "with_vanished_classes", "quoted_mean", "quoted_std"),
)
# An underscore between two letters or digits is never emphasis.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # `\\` would take them as options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "—": "---",
}


@dataclasses.dataclass(frozen=True)
class ResultTable:
    caption: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def default_metrics(comparison: Comparison) -> list[str]:
    """The sweep file's; or the last five epochs and the best, of the test set if there is one."""
    known = comparison.known_metrics()
    if comparison.metrics:
        for metric in comparison.metrics if known else ():
            check_choice("An entry of the sweep's METRICS", metric, sorted(known))
        return list(comparison.metrics)
    if known and not known & {"test_accuracy_last5", "validation_accuracy_last5"}:
        return ["train_loss"]
    split = "validation" if known and "test_accuracy_last5" not in known else "test"
    return [f"{split}_accuracy_last5", f"{split}_accuracy_best"]


def build_table(comparison: Comparison, metric: str) -> ResultTable:
    cells = comparison.cells.values()
    quoting = {cell.column for cell in cells if _quoted(comparison, cell, metric)}
    most = _most_seeds(comparison)
    ranks = {column: _ranks(comparison, column, metric) for column in comparison.columns}
    names = sorted(
        comparison.rows, key=lambda r: [each.get(r, math.inf) for each in ranks.values()]
    )
    header, rows = [""], [[row] for row in names]
    for column in comparison.columns:
        header += [column or "measured"] + (["quoted"] if column in quoting else [])
        for line in rows:
            cell = comparison.cells.get((line[0], column))
            line.append(_measured(cell, metric, most) if cell and cell.runs else "")
            if column in quoting:
                line.append(" ± ".join(map(str, _quoted(comparison, cell, metric))) if cell else "")
        if ranks[column]:
            header.append("rank")
            rows = [[*line, str(ranks[column].get(line[0], ""))] for line in rows]
    caption = f"{comparison.title}: {_describe(metric)}"
    return ResultTable(caption, header, rows, list(_notes(comparison, metric, bool(quoting))))


def records(comparison: Comparison, metric: str) -> Iterator[list[Any]]:
    """A row under `RECORD_HEADER` for each cell. Accuracies are percentages."""
    for cell in comparison.cells.values():
        values = _values(cell, metric)
        yield [
            *(comparison.title, metric, cell.row, cell.column),
            statistics.fmean(values) if values else None,
            statistics.stdev(values) if len(values) > 1 else None,
            len(values),
            len(cell.runs),
            sum(run.failed for run in cell.runs),
            sum(run.vanished for run in cell.runs),
            *[*_quoted(comparison, cell, metric), None, None][:2],
        ]


def _ranks(comparison: Comparison, column: str, metric: str) -> dict[str, int]:
    """By row, from 1, among the cells that have a figure. None, unless the sweep asks for them."""
    means = {
        cell.row: statistics.fmean(cell.values(metric))
        for cell in comparison.cells.values()
        if comparison.ranks and _is_accuracy(metric) and cell.column == column
        if cell.values(metric)
    }
    return {row: 1 + sum(other > mean for other in means.values()) for row, mean in means.items()}


def _is_accuracy(metric: str) -> bool:
    return "accuracy" in metric


def _values(cell: CellResult, metric: str) -> list[float]:
    return [value * (100 if _is_accuracy(metric) else 1) for value in cell.values(metric)]


def _quoted(comparison: Comparison, cell: CellResult, metric: str) -> Sequence[float]:
    return cell.quoted if metric == comparison.quoted_metric and not cell.changed else ()


def _most_seeds(comparison: Comparison) -> int:
    return max((len(cell.runs) for cell in comparison.cells.values()), default=0)


def _measured(cell: CellResult, metric: str, seeds: int) -> str:
    values, form = _values(cell, metric), ".2f" if _is_accuracy(metric) else ".4g"
    text = format(statistics.fmean(values), form) if values else "—"
    if len(values) > 1:
        text += f" ± {statistics.stdev(values):{form}}"
    if len(values) < seeds:
        text += f" ({len(values)} of {seeds})"
    marks = VANISHED * any(run.vanished for run in cell.runs)
    marks += FAILED * any(run.failed for run in cell.runs)
    return f"{text} {marks}".strip()


def _describe(metric: str) -> str:
    text = metric.replace("_last5", ", mean of the last five epochs")
    text = text.replace("_best", " at the best epoch").replace("knn", "k-NN").replace("_", " ")
    return f"{text} (%)" if _is_accuracy(metric) else text


def _notes(comparison: Comparison, metric: str, quotes: bool) -> Iterator[str]:
    cells = list(comparison.cells.values())
    seeds = _most_seeds(comparison)
    yield "One seed." if seeds == 1 else f"Mean ± standard deviation over {seeds} seeds."
    if comparison.tuning:
        yield f"Each cell was tuned on held-out weak labels, with {comparison.tuning}."
    if any(len(cell.values(metric)) < seeds for cell in cells if cell.runs):
        yield "(k of n): only k seeds have finished with this figure."
    if metric == "test_accuracy_best":
        yield "The best epoch is picked with test labels, so it flatters every method."
    if any(run.vanished for cell in cells for run in cell.runs):
        yield f"{VANISHED} A run ended with classes that it had stopped predicting."
    if any(run.failed for cell in cells for run in cell.runs):
        yield f"{FAILED} A run failed with a loss that was not finite, and is not in the mean."
    if quotes:
        yield "Quoted figures are the paper's, and were not measured here."
        yield from comparison.notes
    changed = sorted({key for cell in cells if cell.quoted for key in cell.changed})
    if changed and metric == comparison.quoted_metric:
        yield (
            f"The paper's figures are left out where overrides or stored configs changed "
            f"{', '.join(changed)}: they are not comparable."
        )


def markdown(table: ResultTable) -> str:
    lines = [[_markdown_text(cell) for cell in line] for line in (table.header, *table.rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    body = [f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines]
    notes = map(_markdown_text, table.notes)
    return "\n".join([f"### {_markdown_text(table.caption)}", "", *body, "", *notes, ""])


def latex(table: ResultTable) -> str:
    """A `table` environment that needs the package booktabs."""
    header, *rows = (
        " & ".join(map(_latex_text, line)) + r" \\" for line in (table.header, *table.rows)
    )
    caption = _latex_text(" ".join([f"{table.caption}.", *table.notes]))
    return "\n".join(
        [
            *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
            rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            *(r"\end{tabular}", r"\end{table}", ""),
        ]
    )


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))
