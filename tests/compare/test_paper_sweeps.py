import jax
import numpy as np
import pytest

from tests.compare.folders import first_runs, plan_of
from wsc_jax.config.files import packaged_recipes
from wsc_jax.experiment.compile import assumed_facts
from wsc_jax.experiment.learner import build_learner
from wsc_jax.models import convolution

PAPERS = [f"wsc_table{n}" for n in (1, 2, 5, 8, 9, 10, 11)] + ["sat_table3", "sat_table4"]
PACKAGED = {path.stem for path in (packaged_recipes() / "sweeps").glob("[!_]*.py")}

_PARTIAL = ["lws", "proden", "cc", "mse", "gfws", "rcr", "pico", "wsc"]
# The methods of the WSC paper's rows, but for ULAREF.
ROWS = {
    "wsc_table1": [
        *("ce", "dividemix", "elr_plus", "sop", "gfws"),
        *("promix", "moit", "sel_cl", "tcl", "wsc"),
    ],
    "wsc_table2": _PARTIAL,
    "wsc_table5": ["ce", "forward", "coteaching", "elr_plus", "gfws", "cores", "sop", "wsc"],
    "wsc_table8": _PARTIAL,
    "wsc_table9": ["cel", "dirk", "nepll", "idgp", "pico", "proden", "wsc"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*PAPERS, *PACKAGED}))
def test_every_cell_of_a_packaged_sweep_is_valid(name):
    plan = plan_of(name)
    if name in PAPERS:
        cells = plan.manifest.cells
        trained = [cell for cell in cells if cell.seeds]
        assert len({str(run.settings.identity()) for run in plan.runs}) == 3 * len(trained)
        # The papers' figures for ELR are those of ELR+.
        assert {cell.row for cell in cells if cell.quoted} == set(plan.manifest.rows) - {"ELR"}


def test_the_tables_agree_where_they_quote_the_same_run():
    def quoted(name):
        return {str(run.settings.identity()): run.cell.quoted[0] for run in first_runs(name)}

    ablation, constructions = quoted("wsc_table10"), quoted("wsc_table11")
    shared = [run for run in ablation if run in constructions]
    assert [ablation[run] for run in shared] == [77.51, 71.92, 61.32, 77.26, 75.13]
    assert all(ablation[run] == constructions[run] for run in shared)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROWS)
def test_every_row_of_the_paper_trains_in_every_column(name):
    cells = {(run.settings.method, run.cell.column) for run in first_runs(name)}
    missing = {(m, column) for m in ROWS[name] for _, column in cells} - cells
    assert missing == ({("coteaching", "Clothing1M")} if name == "wsc_table5" else set())


TABLE_OF = {"ssr": "wsc_table1", "elr": "wsc_table1"}
TABLE_OF |= {method: name for name in reversed(ROWS) for method in ROWS[name]}


@pytest.mark.slow
@pytest.mark.parametrize(("method", "name"), TABLE_OF.items())
def test_each_methods_real_configuration_traces(method, name, monkeypatch):
    """In its last CIFAR column, if it has one: full size, with its own views and every stage."""
    monkeypatch.setattr(convolution, "_cpu_algorithm", lambda *_: None)  # A TPU drops that branch.
    cells = [run.settings for run in first_runs(name) if run.settings.method == method]
    settings = max(reversed(cells), key=lambda each: each.data.name.startswith("cifar"))
    learner = build_learner(settings, assumed_facts(settings), "tpu")
    state = jax.eval_shape(learner.initial_state, np.uint32(0))  # It visits every stage.
    after, metrics = jax.eval_shape(learner.train_step, state, learner.batch_shapes())
    assert jax.tree.leaves(after) == jax.tree.leaves(state)
    assert "loss/supervised" in metrics.names
