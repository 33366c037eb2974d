import numpy as np
import pytest
from sklearn import datasets

from tests.estimator.samples import blobs, fit, wrong
from wsc_jax.estimator.given_labels import read_labels
from wsc_jax.estimator.look_alikes import NEIGHBOURS, find_look_alikes, search
from wsc_jax.neighbours import nearest

WIDTH = 192


def subjects(count, frames, spread=0.25, classes=3, seed=0):
    """Features, each row's class and its subject."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(count), frames)
    looks = rng.normal(size=(count, WIDTH))
    looks += 0.5 * rng.normal(size=(classes, WIDTH))[np.arange(count) % classes]
    features = looks[subject] + spread * rng.normal(size=(len(subject), WIDTH))
    return features, subject % classes, subject


def answers(labels):
    return read_labels(labels)[0]


def together(groups):
    return (groups[:, None] == groups) & (groups >= 0) & ~np.eye(len(groups), dtype=bool)


@pytest.mark.parametrize(("count", "frames"), [(90, 2), (60, 5), (30, 25), (24, 35), (12, 200)])
@pytest.mark.parametrize("shares_a_graph", [False, True])
def test_each_subject_is_one_group(count, frames, shares_a_graph):
    features, labels, subject = subjects(count, frames)
    candidates = nearest(features[:, :96], NEIGHBOURS).index if shares_a_graph else None
    found = search(features, answers(labels), candidates=candidates).groups
    np.testing.assert_array_equal(together(found), together(subject))


def test_drifting_clips_are_found_among_single_photos():
    features, labels, subject = subjects(306, [150] * 6 + [1] * 300, spread=0)
    steps = 0.05 * np.random.default_rng(1).normal(size=(6, 150, WIDTH))
    features[:900] += steps.cumsum(axis=1).reshape(900, WIDTH)
    found = find_look_alikes(features, answers(labels))
    np.testing.assert_array_equal(together(found), together(subject))


def test_subjects_are_found_without_a_label():
    features, _, subject = subjects(100, 4)
    np.testing.assert_array_equal(together(find_look_alikes(features)), together(subject))


@pytest.mark.parametrize(("classes", "rows"), [(10, 60), (40, 8), (2, 100)])
@pytest.mark.parametrize("spread", [0.1, 0.4, 1.5])
@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_tight_class_is_no_subject(classes, rows, spread, noise):
    features, labels, _ = subjects(classes, rows, spread, classes)
    rng = np.random.default_rng(2)
    labels = np.where(rng.random(len(labels)) < noise, rng.permutation(labels), labels)
    assert np.mean(find_look_alikes(features, answers(labels)) >= 0) <= 0.05


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_a_table_of_few_columns_has_no_look_alikes(name):
    features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert (find_look_alikes(features, answers(labels)) == -1).all()


def test_a_curve_in_many_columns_has_no_look_alikes():
    points, position = datasets.make_swiss_roll(600, random_state=0)
    features = points @ np.random.default_rng(0).normal(size=(3, WIDTH))
    assert (find_look_alikes(features, answers(position > 10)) == -1).all()


def test_the_columns_units_change_nothing():
    features, labels, _ = subjects(40, 3, spread=0.6)
    units = 10.0 ** np.random.default_rng(0).integers(-4, 5, WIDTH)
    np.testing.assert_array_equal(
        find_look_alikes(features, answers(labels)),
        find_look_alikes((features + 5) * units, answers(labels)),
    )


def test_only_a_hint_that_the_features_bear_out_is_used():
    features, labels, subject = subjects(45, 4)
    strays = np.arange(0, len(subject), 12)  # A view that looks like no other of its subject.
    features[strays] = np.random.default_rng(3).normal(size=(len(strays), WIDTH))
    hints = {
        "shift": np.random.default_rng(4).integers(20, size=len(subject)),
        "class": labels,
        "camera": subject % 2,
        "patient": subject,
    }
    assert (find_look_alikes(features, answers(labels))[strays] == -1).all()
    found = search(features, answers(labels), hints=hints)
    assert found.hints == ("patient",)
    np.testing.assert_array_equal(together(found.groups), together(subject))


def test_known_groups_add_to_those_that_are_found():
    features, labels, subject = subjects(40, 3)
    known = np.where(np.isin(subject, [0, 1]), 7, -1)
    found = find_look_alikes(features, answers(labels), known)
    np.testing.assert_array_equal(together(found), together(np.maximum(subject, 1)))


def test_a_few_alike_pairs_do_not_chain_known_sites_together():
    features, labels, _ = subjects(400, 1)
    site = np.arange(400) // 20
    features[20::20] = features[19:-1:20] + 0.01  # Each site has a row like one of the last.
    features[380:] = features[:20] + 0.01  # The last site is the first, under another name.
    found = find_look_alikes(features, answers(labels), site)
    np.testing.assert_array_equal(together(found), together(site % 19))


def test_real_independent_photos_stay_apart_and_finer_classes_are_no_subjects(shared_data):
    stored = np.load(shared_data / "dinov2_features.npz")
    features, labels = stored["cifar100_features"][:3000], stored["cifar100_labels"][:3000]
    found = search(features, answers(labels // 5), hints={"fine": labels})
    assert found.hints == ()
    assert np.mean(found.groups >= 0) < 0.03


@pytest.mark.parametrize("look_alikes", [True, False])
def test_a_row_that_every_site_has_does_not_make_one_group_of_them(look_alikes):
    x, y = blobs([100, 100, 100], width=64, apart=1.0)
    sites, labels = np.arange(300) % 20, wrong(0.1, y=y, classes=3)
    x[:20] = x[0]
    model = fit(x, labels, look_alikes, groups=sites)
    assert len(np.unique(model.groups_)) == 20
    assert np.mean(model.disputed_ == (labels != y)) > 0.97
