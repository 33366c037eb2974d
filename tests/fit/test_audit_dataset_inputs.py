"""`audit_dataset` with splits, another model's probabilities, and pandas."""

import json

import numpy as np
import pytest

from wsc_jax import audit_dataset

pandas = pytest.importorskip("pandas")

NAMES, WRONG = np.array(["ant", "bee", "cow"]), [5, 70, 131]


@pytest.fixture(scope="module")
def rows():
    """Features of 60 subjects in three views, labels, and good held-out probabilities."""
    rng, subject = np.random.default_rng(0), np.arange(180) // 3
    truth = subject % 3
    features = (rng.normal(size=(3, 192))[truth] + rng.normal(size=(60, 192))[subject]) / 2
    labels = truth.copy()
    labels[WRONG] = (truth[WRONG] + 1) % 3
    return features + 0.1 * rng.normal(size=(180, 192)), labels, 0.94 * np.eye(3)[truth] + 0.02


def test_groups_that_cross_the_splits_are_reported(rows, tmp_path):
    features, labels, _ = rows
    splits = np.array([None] * 148 + ["val"] * 2 + ["test"] * 30)
    splits[0] = "test"
    audit_dataset(labels, features=features, splits=splits).write(tmp_path)
    crossing = json.loads((tmp_path / "audit.json").read_text())["groups_across_splits"]
    assert [group["files"] for group in crossing] == [["0", "1", "2"], ["147", "148", "149"]]
    assert (audit_dataset(labels, features=features, look_alikes=False).table["group"] < 0).all()


@pytest.mark.parametrize("form", ["sorted", "named", "numbered"])
def test_another_models_probabilities_judge_the_labels(rows, form):
    _, labels, probabilities = rows
    given = {
        "sorted": (NAMES[labels], probabilities),
        "named": (NAMES[labels], pandas.DataFrame(probabilities, columns=NAMES).iloc[:, ::-1]),
        "numbered": (2 * labels, np.insert(probabilities, [1, 2], 0, axis=1)),
    }[form]
    table = audit_dataset(given[0], pred_probs=given[1]).table
    assert np.flatnonzero(table["flagged"]).tolist() == WRONG
    assert table["looks_like"][5] == ("2" if form == "numbered" else "bee")


def test_the_table_keeps_a_pandas_index(rows):
    _, labels, probabilities = rows
    series = pandas.Series(NAMES[labels], [f"id{row}" for row in range(180)])
    audit = audit_dataset(series, pred_probs=probabilities)
    frame = audit.to_frame()
    assert frame.index[frame["flagged"]].tolist() == [f"id{row}" for row in WRONG]
    pandas.testing.assert_frame_equal(pandas.DataFrame(audit.table), frame)
    with pytest.raises(ValueError, match="different orders"):
        audit_dataset(series, pred_probs=pandas.DataFrame(probabilities, series.index[::-1]))


def test_bad_splits_and_probabilities_are_named(rows):
    _, labels, good = rows
    for cause, given in {
        "sum to 1": {"pred_probs": np.log(good)},
        "179 of pred_probs": {"pred_probs": good[1:]},
        "4 columns": {"pred_probs": np.pad(good, [(0, 0), (0, 1)])},
        "class 'cow'": {"pred_probs": pandas.DataFrame(good, columns=["ant", "bee", "Cow"])},
        "holds 'holdout'": {"pred_probs": good, "splits": ["holdout"] * 180},
        "2 of splits": {"pred_probs": good, "splits": ["train", "test"]},
    }.items():
        with pytest.raises(ValueError, match=cause):
            audit_dataset(NAMES[labels], **given)
