import pytest

from wsc_jax.compare.definition import from_file
from wsc_jax.compare.plan import make_plan
from wsc_jax.config.files import packaged_recipes

PAPERS = [f"wsc_table{n}" for n in (1, 2, 5, 8, 9, 10, 11)] + ["sat_table3", "sat_table4"]
PACKAGED = {path.stem for path in (packaged_recipes() / "sweeps").glob("[!_]*.py")}


@pytest.mark.parametrize("name", sorted({*PAPERS, *PACKAGED}))
def test_every_cell_of_a_packaged_sweep_is_valid(name):
    plan = make_plan(from_file(name), {})
    if name in PAPERS:
        cells = plan.manifest.cells
        assert len({str(run.settings.identity()) for run in plan.runs}) == 3 * len(cells)
        assert {cell.row for cell in cells if cell.quoted} == set(plan.manifest.rows)


def test_the_tables_agree_where_they_quote_the_same_run():
    def quoted(name):
        runs = make_plan(from_file(name), {}, [0]).runs
        return {str(run.settings.identity()): run.cell.quoted[0] for run in runs}

    ablation, constructions = quoted("wsc_table10"), quoted("wsc_table11")
    shared = [run for run in ablation if run in constructions]
    assert [ablation[run] for run in shared] == [77.51, 71.92, 61.32, 77.26, 75.13]
    assert all(ablation[run] == constructions[run] for run in shared)
