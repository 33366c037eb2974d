"""Estimators that were pickled in format version 2. Never write them anew."""

import pickle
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
