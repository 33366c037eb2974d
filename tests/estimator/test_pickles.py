"""Estimators that earlier releases pickled. Never write them anew."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_2" / "estimators"
ATTRIBUTES = (
    *("label_scores_", "posterior_", "error_rate_", "error_rate_interval_"),
    *("transition_", "annotator_accuracy_"),
)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", ["plain", "cells", "crowd"])
def test_a_pickled_estimator_gives_the_same_answers(name):
    model = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    expected = np.load(FIXTURES / "expected.npz")
    new, predicted = expected["new"], expected[f"{name}/predict"].tolist()
    assert model.classes_.tolist() == expected[f"{name}/classes_"].tolist()
    assert model.predict(new).tolist() == predicted
    assert model.score(new, predicted) == 1
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities, expected[f"{name}/predict_proba"], atol=1e-6)
    for attribute in ATTRIBUTES:
        np.testing.assert_array_equal(getattr(model, attribute), expected[f"{name}/{attribute}"])
    assert model.get_params()["random_state"] == 0
    np.testing.assert_equal(pickle.loads(pickle.dumps(model)).predict_proba(new), probabilities)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_a_pickled_spot_check_goes_on_and_is_stored_as_plain_values():
    folder = FIXTURES.parents[1] / "format_3" / "estimators"
    stored = pickle.dumps(pickle.loads((folder / "checked.pickle").read_bytes()))
    named = {word for _, word, _ in pickletools.genops(stored) if str(word).startswith("wsc_jax")}
    assert named == {"wsc_jax.estimator.classifier"}
    model, expected = pickle.loads(stored), np.load(folder / "expected.npz")
    probabilities = model.predict_proba(expected["new"])
    np.testing.assert_allclose(probabilities, expected["predict_proba"], atol=1e-6)
    for attribute in (*ATTRIBUTES, "disputed_"):
        np.testing.assert_array_equal(getattr(model, attribute), expected[attribute])
    np.testing.assert_array_equal(rows := model.spot_check(20), expected["next_rows"])
    model.record_checks(rows, expected["truth"][rows])
    for attribute in ("label_scores_", "error_rate_", "error_rate_interval_"):
        np.testing.assert_allclose(getattr(model, attribute), expected[f"then/{attribute}"])
