"""The tables of several comparisons, and the folder of files that holds them."""

from collections.abc import Sequence

from wsc_jax.compare import tables
from wsc_jax.compare.results import Comparison
from wsc_jax.errors import UserError, check_choice
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.tables import csv_bytes
from wsc_jax.store.written import publish, start_record

INDEX = "report.json"  # lists the files that a later report may replace
CSV = "tables.csv"

Request = tuple[Comparison, str]  # one table: a comparison and a metric


def choose_tables(comparisons: Sequence[Comparison], metrics: Sequence[str]) -> list[Request]:
    """Without `metrics`, each comparison's usual ones."""
    if known := sorted(set().union(*(each.known_metrics() for each in comparisons))):
        for metric in metrics:
            if metric.startswith(("linear_probe", "knn")) and "knn_accuracy" not in known:
                raise UserError(
                    f"No run has {metric}. Repeat the command that trained them with "
                    "--config.probe=True, which measures it without training again."
                )
            check_choice("--metric", metric, known)
    return [
        (comparison, metric)
        for comparison in comparisons
        for metric in dict.fromkeys(metrics or tables.default_metrics(comparison))
    ]


def as_markdown(requests: Sequence[Request]) -> str:
    return "\n".join(tables.markdown(tables.build_table(*request)) for request in requests)


def draw_plots(comparisons: Sequence[Comparison]) -> dict[str, bytes]:
    from wsc_jax.compare import plots

    return {
        f"{name}{f'-{number}' if len(comparisons) > 1 else ''}.png": picture
        for number, comparison in enumerate(comparisons, 1)
        for name, picture in plots.draw(comparison)
    }


def write_report(out: RunFolder, requests: Sequence[Request], plots: dict[str, bytes]) -> list[str]:
    """Writes the files and returns their names. Only a report's unedited ones are replaced."""
    latex = "\n".join(tables.latex(tables.build_table(*request)) for request in requests)
    records = [record for request in requests for record in tables.records(*request)]
    files = {
        CSV: csv_bytes(tables.RECORD_HEADER, records),
        "tables.md": as_markdown(requests).encode(),
        "tables.tex": latex.encode(),
        **plots,
    }
    earlier = out.read_json(INDEX).get("files", []) if out.has(INDEX) else []
    for name in files:
        if out.has(name) and name not in earlier:
            raise UserError(f"{out.path / name} is not from wsc report. Choose another --out.")
    try:
        out.path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot create {out.path} ({error}). Choose another --out.") from error
    start_record(out, earlier)
    out.write_json(INDEX, {"files": sorted({*earlier, *files})})
    return [publish(out, name, content) for name, content in files.items()]
