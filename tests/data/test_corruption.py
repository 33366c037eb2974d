import dataclasses

import numpy as np
import pytest

from tests.data.layouts import CIFAR10_CLASSES
from wsc_jax.data.corruption import KINDS, Corruption, corrupt, describe_labels
from wsc_jax.data.dataset import Dataset, Split
from wsc_jax.data.sources.idx import FASHION_CLASSES
from wsc_jax.errors import UserError
from wsc_jax.labels import LabelKind, WeakLabels

N = 50_000


def make(names=CIFAR10_CLASSES, count=N, **fields):
    return Dataset(
        Split(np.zeros((count, 1)), np.arange(count) % len(names)), None, names, **fields
    )


def numbered(count):
    return tuple(f"c{c}" for c in range(count))


def draw(dataset, *args, run_seed=0, **settings):
    return corrupt(Corruption(*args, **settings), dataset, run_seed, pytest.fail)


def assert_rates(labels, dataset, expected):
    """`expected[true, c]` is how often c is a candidate; five standard errors are allowed."""
    targets, classes = dataset.train.targets, range(len(expected))
    realised = np.stack([labels.candidates[targets == c].mean(axis=0) for c in classes])
    error = np.sqrt(expected * (1 - expected) * len(expected) / len(targets))
    assert (np.abs(realised - expected) <= 5 * error + 1e-9).all()


def flips(num_classes, pairs, rate):
    matrix = np.eye(num_classes)
    for true, observed in pairs:
        matrix[true, true], matrix[true, observed] = 1 - rate, rate
    return matrix


def test_clean_ignores_a_recipes_rate_with_a_warning(caplog):
    labels, kind = draw(make(), "clean", 0.8)
    assert kind is LabelKind.EXACT
    assert_rates(labels, make(), np.eye(10))
    assert "labels.rate=0.8 has no effect" in caplog.text


def test_symmetric():
    labels, kind = draw(make(), "symmetric", 0.8)
    assert kind is LabelKind.NOISY
    assert_rates(labels, make(), 0.2 * np.eye(10) + 0.08)


def test_symmetric_other_makes_exactly_the_rate_wrong():
    labels, _ = draw(make(), "symmetric_other", 0.45)
    assert_rates(labels, make(), np.where(np.eye(10), 0.55, 0.05))
    assert describe_labels(labels, make().train.targets)["wrong_share"] == 0.45


@pytest.mark.parametrize(
    ("names", "pairs"),
    [
        (CIFAR10_CLASSES, [(9, 1), (2, 0), (4, 7), (3, 5), (5, 3)]),
        (CIFAR10_CLASSES[::-1], [(0, 8), (7, 9), (5, 2), (6, 4), (4, 6)]),
        (FASHION_CLASSES, [(9, 7), (7, 5), (2, 6), (4, 3), (3, 4)]),
        (tuple("0123456789"), [(2, 7), (3, 8), (5, 6), (6, 5), (7, 1)]),
    ],
)
def test_asymmetric_by_class_name(names, pairs):
    assert_rates(draw(make(names), "asymmetric", 0.4)[0], make(names), flips(10, pairs, 0.4))


def test_asymmetric_by_superclass():
    dataset = make(numbered(100), superclass=np.arange(100) % 20)
    expected = flips(100, [(c, (c + 20) % 100) for c in range(100)], 0.4)
    assert_rates(draw(dataset, "asymmetric", 0.4)[0], dataset, expected)


def test_asymmetric_released_swaps_one_pair_in_five():
    dataset = make(numbered(100))
    labels, _ = draw(dataset, "asymmetric_released", 0.4)
    targets, observed = dataset.train.targets, labels.candidates.argmax(axis=1)
    pairs = {(a, b) for a, b in zip(targets, observed, strict=True) if a != b}
    assert pairs == {(b, a) for a, b in pairs}
    assert sorted((a // 5, b // 5) for a, b in pairs) == [(g // 2, g // 2) for g in range(40)]
    assert_rates(labels, dataset, flips(100, pairs, 0.4))
    assert (targets != observed).mean() == pytest.approx(0.16, abs=0.006)


def test_partial_keeps_full_sets_labeled():
    labels, kind = draw(make(), "partial", 0.8)
    assert kind is LabelKind.PARTIAL
    assert_rates(labels, make(), np.where(np.eye(10), 1, 0.8))
    assert labels.labeled.all()
    assert labels.candidates.all(axis=1).mean() == pytest.approx(0.8**9, abs=0.006)


def test_hierarchical():
    dataset = make(numbered(20), superclass=np.arange(20) // 5)
    expected = np.maximum(np.kron(np.eye(4), np.full((5, 5), 0.5)), np.eye(20))
    assert_rates(draw(dataset, "hierarchical", 0.5)[0], dataset, expected)


def test_instance_partial():
    dataset = make(numbered(4))
    by_class = np.array([[0.9, 0.07, 0.02, 0.01], [0.25] * 4, [0, 0, 1, 0], [0.1, 0.1, 0, 0.8]])
    probabilities = by_class[dataset.train.targets]
    spec = Corruption("instance_partial", 0.4)
    labels, kind = corrupt(spec, dataset, 0, lambda: probabilities)
    even = 0.4 * 4 / 3
    expected = [[1, 1, 0.32, 0.16], [even, 1, even, even], [even, even, 1, even], [0.8, 0.8, 0, 1]]
    assert kind is LabelKind.PARTIAL
    assert_rates(labels, dataset, np.array(expected))
    np.testing.assert_array_equal(probabilities[:4], by_class)


def test_noisy_partial_swaps_the_true_class_for_one_non_candidate():
    before, _ = draw(make(), "partial", 0.3)
    after, kind = draw(make(), "partial", 0.3, noise=0.2)
    assert kind is LabelKind.NOISY_PARTIAL
    np.testing.assert_array_equal(after.candidates.sum(axis=1), before.candidates.sum(axis=1))
    assert_rates(after, make(), np.where(np.eye(10), 0.8, 0.3 + 0.2 / 9))
    assert draw(make(), "partial", 1.0, noise=1.0)[0].candidates.all()


@pytest.mark.parametrize("kind", ["clean", "symmetric", "partial"])
def test_keep_is_balanced_and_changes_no_kept_label(kind):
    dataset = make(count=1000)
    labels, _ = draw(dataset, kind, 0.5, keep=53)
    kept = labels.labeled
    assert sorted(np.bincount(dataset.train.targets[kept])) == [5] * 7 + [6] * 3
    assert labels.candidates[~kept].all()
    np.testing.assert_array_equal(labels.candidates[kept], draw(dataset, kind, 0.5)[0][0][kept])
    np.testing.assert_array_equal(kept, draw(dataset, keep=53)[0].labeled)


def test_keep_without_true_labels_and_with_a_rare_class():
    classes = np.array([0] * 2 + [1] * 20 + [2] * 20 + [-1] * 8)
    given = {"web": WeakLabels.from_classes(classes, 3)}
    dataset = Dataset(Split(np.zeros((50, 1)), None), None, numbered(3), given)
    assert np.bincount(classes[draw(dataset, "given", keep=12)[0].labeled]).tolist() == [2, 5, 5]
    assert draw(dataset, "given", keep=99)[0].labeled.sum() == 42
    with pytest.raises(UserError, match=r"labels\.kind=given"):
        draw(dataset, "symmetric", 0.2)


def test_the_kind_of_given_labels_comes_from_them_alone():
    given = {
        "single": WeakLabels.from_classes(np.array([0, 1, -1]), 3),
        "sets": WeakLabels.from_candidates(np.array([[0, 1, 1], [0, 1, 0], [0, 0, 1]])),
    }
    dataset = make(numbered(3), 3, given=given)
    assert draw(dataset, "given", name="single")[1] is LabelKind.NOISY
    assert draw(dataset, "given", name="sets")[1] is LabelKind.PARTIAL
    labels, kind = draw(dataset, "given", name="sets", noise=0.5)
    assert kind is LabelKind.NOISY_PARTIAL
    assert labels is given["sets"]
    with pytest.raises(UserError, match="single, sets"):
        draw(dataset, "given")


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"clean", "given", "instance_partial"}))
def test_seeds(kind):
    dataset = make(count=200, superclass=np.arange(10) // 5)
    first = draw(dataset, kind, 0.5, run_seed=3)[0].candidates
    assert (first == draw(dataset, kind, 0.5, run_seed=4, seed=3)[0].candidates).all()
    assert (first != draw(dataset, kind, 0.5, run_seed=4)[0].candidates).any()


@pytest.mark.parametrize("kind", ["asymmetric", "asymmetric_released", "hierarchical", "given"])
def test_a_kind_that_the_data_set_cannot_have(kind):
    with pytest.raises(UserError, match=r"labels\.kind"):
        draw(make(numbered(7), 14), kind, 0.2)


@pytest.mark.parametrize(
    ("key", "value"),
    [("kind", "sym"), ("rate", 1.5), ("rate", np.nan), ("noise", -1), ("keep", -1), ("seed", -2)],
)
def test_bad_settings(key, value):
    with pytest.raises(UserError, match=f"labels.{key}"):
        dataclasses.replace(Corruption(), **{key: value})


def test_describe_labels_counts_only_labeled_rows():
    labels = WeakLabels.from_candidates(np.array([[1, 1, 0], [1, 0, 0], [0, 0, 0]]))
    expected = {"labeled": 2, "mean_candidates": 1.5, "wrong_share": 0.5}
    assert describe_labels(labels, np.array([0, 1, 2])) == expected
    assert describe_labels(labels, None) == {**expected, "wrong_share": None}
    assert describe_labels(labels.take(np.array([2])), np.array([2]))["mean_candidates"] is None
