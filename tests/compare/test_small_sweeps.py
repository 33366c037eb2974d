"""The comparisons in docs/results.md are on equal terms."""

import collections

import pytest

from tests.compare.folders import plan_of
from wsc_jax.labels import LabelKind
from wsc_jax.methods import METHODS


def cells_of(name):
    return {(r.cell.row, r.cell.column): r.settings for r in plan_of(name).runs}


def how_it_trains(settings):
    return {k: v for k, v in settings.identity().items() if not k.startswith(("data.", "seed"))}


@pytest.mark.parametrize(
    ("name", "tuning_row"), [("small_methods", "{0}, {1}"), ("small_ablation", "{1}, {0}")]
)
def test_each_tuned_cell_is_one_of_equally_many_held_out_trials(name, tuning_row):
    trials = collections.defaultdict(list)
    for (row, _), settings in cells_of(f"{name}_tuning").items():
        assert settings.data.validation_size > 0
        assert how_it_trains(settings) not in trials[row]
        trials[row].append(how_it_trains(settings))
    assert len({len(tried) for tried in trials.values()}) == 1

    cells = {
        tuning_row.format(row.removeprefix("tuned: "), column): settings
        for (row, column), settings in cells_of(name).items()
    }
    for row, tried in trials.items():
        assert how_it_trains(cells[row]) in tried


@pytest.mark.parametrize("kind", [LabelKind.NOISY, LabelKind.PARTIAL])
def test_every_method_is_run_on_the_digits(kind):
    recipe = {LabelKind.NOISY: "digits_nll", LabelKind.PARTIAL: "digits_pll"}[kind]
    rows = {row for row, column in cells_of("digits_methods") if column == recipe}
    assert rows == {name for name, method in METHODS.items() if kind in method.accepts}


@pytest.mark.parametrize("kind", [LabelKind.NOISY, LabelKind.PARTIAL])
def test_the_ranking_has_one_backbone_and_budget(kind):
    ranked = [s for (_, column), s in cells_of("small_methods").items() if column == kind]
    assert (
        len({(s.data, s.labels, s.augment, s.model, s.epochs, s.batch_size) for s in ranked}) == 1
    )


@pytest.mark.parametrize("name", ["ranking_fashion", "ranking_cifar100"])
@pytest.mark.parametrize("kind", [LabelKind.NOISY, LabelKind.PARTIAL])
def test_a_tuned_ranking_has_every_method_on_equal_terms(name, kind):
    ranked = [s for (_, column), s in cells_of(name).items() if column == kind]
    able = {n for n, m in METHODS.items() if kind in m.accepts}
    assert {s.method for s in ranked} == able - ({"cel"} if name == "ranking_cifar100" else set())
    terms = {(s.data, s.labels, s.augment, s.model, s.optimizer, s.epochs) for s in ranked}
    assert len(terms) == 1
