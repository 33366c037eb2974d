"""What the methods' own definitions do not reach: rows that are left out, blocks and masks."""

import functools

import jax
import numpy as np
import pytest

from tests.methods import slow
from wsc_jax.losses.mixture import low_posterior, scaled
from wsc_jax.methods.parts import selection
from wsc_jax.methods.parts.mixing import Mixup, smooth_mask

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("with_itself", [False, True])
def test_neighbours_found_in_blocks_are_those_of_a_full_sort(with_itself, monkeypatch):
    monkeypatch.setattr(selection, "BLOCK_VALUES", 7 * 30)
    z = slow.unit(np.random.default_rng(0).normal(size=(30, 4)))
    found = jax.jit(lambda z: selection.nearest(z, 6, with_itself=with_itself))(z)
    assert found.tolist() == [slow.nearest(z, row, 6, with_itself) for row in range(30)]


def test_a_row_without_a_class_is_never_chosen_and_has_no_vote():
    @jax.jit
    def rules(classes):
        top = selection.top_in_class(np.array([9, 1, 3, 3, 3, 0.0]), classes, 2)
        votes = selection.votes(np.array([[0, 1, 5]]), classes, 3)
        return top, votes, selection.balancing_weights(top | (classes < 0), classes, 3)

    top, votes, weights = rules(np.array([-1, 0, 0, 0, 0, 2]))
    assert np.flatnonzero(top).tolist() == [2, 3, 5]
    assert votes.tolist() == [[1, 0, 1]]
    assert weights.tolist() == [0, 0, 0.5, 0.5, 0, 1]


def test_the_mixture_is_scikit_learns_on_the_marked_rows():
    rng = np.random.default_rng(0)
    values, rows = rng.gamma(2, size=200) + 4 * (rng.random(200) < 0.4), rng.random(200) < 0.8
    fit = functools.partial(low_posterior, rounds=100, tolerance=1e-3, added_variance=1e-6)
    found = jax.jit(lambda x: fit(scaled(x, rows), rows))(np.where(rows, values, 1e9))
    wanted = np.zeros(200)
    wanted[rows] = slow.low_gaussian(slow.stretched(values[rows]), 100, 1e-3, 1e-6)
    np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_a_mix_among_some_rows_holds_nothing_of_the_others():
    rows = np.array([False, True, False, True, True, False, False])
    mixup = Mixup(0.75, np.array([4, 0, 6, 1, 2, 3, 5]))
    blend = jax.jit(lambda mixup, rows, x: mixup.among(rows).blend(x))
    found = blend(mixup, rows, np.where(rows, np.arange(7.0), np.nan))
    assert found[rows].tolist() == [1.75, 2.5, 3.75]
    assert found[~rows].tolist() == [1.75, 2.5, 3.75, 1.75]


def test_fmixs_mask_covers_its_share_in_few_pieces():
    masks = jax.jit(jax.vmap(lambda key: smooth_mask(key, 0.25, (16, 20, 3))))(
        jax.random.split(jax.random.key(0), 50)
    )
    masks = np.asarray(masks)
    assert masks.shape == (50, 16, 20, 1)
    assert (masks.sum(axis=(1, 2, 3)) == 80).all()
    assert np.abs(np.diff(masks, axis=1)).mean() < 0.1  # Scattered pixels would give 0.375.
    assert masks.mean(axis=0).max() < 0.6
