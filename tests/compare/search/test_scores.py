import numpy as np
import pytest
from scipy.special import softmax

from wsc_jax.compare.search.scores import score
from wsc_jax.labels import WeakLabels

ROWS, CLASSES = 6000, 5


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def truth(rng):
    return rng.integers(CLASSES, size=ROWS)


def model(rng, truth, skill):
    """Logits that are the exact log posterior of a noisy look at the class."""
    return skill * (skill * np.eye(CLASSES)[truth] + rng.normal(size=(ROWS, CLASSES)))


def noisy(rng, truth, rate=0.6):
    redrawn = np.where(rng.random(ROWS) < rate, rng.integers(CLASSES, size=ROWS), truth)
    return WeakLabels.from_classes(redrawn, CLASSES)


def partial(rng, truth, rate=0.5):
    extra = rng.random((ROWS, CLASSES)) < rate
    return WeakLabels.from_candidates(extra | np.eye(CLASSES, dtype=bool)[truth])


def scores(logits, labels):
    return score(softmax(logits, axis=1), labels)


def test_plenchs_criteria_match_their_definitions_for_a_calibrated_model(rng, truth):
    logits, labels = model(rng, truth, 1.5), partial(rng, truth)
    covered, approximated = [], []
    for p, candidates in zip(softmax(logits, axis=1), labels.candidates, strict=True):
        top = p.argmax()
        covered.append(candidates[top])
        approximated.append(candidates[top] * p[top] / p[candidates].sum())
    found = scores(logits, labels)
    assert found["covering_rate"] == pytest.approx(np.mean(covered))
    assert found["approximated_accuracy"] == pytest.approx(np.mean(approximated), abs=0.01)
    accuracy = np.mean(logits.argmax(axis=1) == truth)
    assert found["approximated_accuracy"] == pytest.approx(accuracy, abs=0.02)


def test_the_likelihood_is_that_under_the_true_noise_which_it_is_not_told(rng, truth):
    logits, labels = model(rng, truth, 2), noisy(rng, truth, 0.6)
    observed = softmax(logits, axis=1) @ (0.4 * np.eye(CLASSES) + 0.6 / CLASSES)
    expected = np.log(observed[labels.candidates]).mean()
    assert scores(logits, labels)["likelihood"] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("weaken", [noisy, partial])
def test_confidence_changes_no_score_and_skill_raises_all(rng, truth, weaken):
    labels, worse, better = weaken(rng, truth), model(rng, truth, 1), model(rng, truth, 1.5)
    plain = scores(worse, labels)
    for sharpness in (0.05, 8):
        assert scores(sharpness * worse, labels) == pytest.approx(plain, abs=1e-4)
    assert all(value > plain[name] for name, value in scores(0.1 * better, labels).items())


def test_learning_the_noise_does_not_beat_learning_the_classes(rng, truth):
    flips = 0.6 * np.eye(CLASSES) + 0.4 * np.roll(np.eye(CLASSES), 1, axis=1)
    labels = WeakLabels.from_classes((truth + (rng.random(ROWS) < 0.4)) % CLASSES, CLASSES)
    of_the_labels = softmax(model(rng, truth, 2.5), axis=1) @ flips
    of_the_classes = softmax(model(rng, truth, 3), axis=1)
    assert score(of_the_classes, labels)["likelihood"] > score(of_the_labels, labels)["likelihood"]


def test_swapping_two_classes_is_not_explained_away_as_noise(rng, truth):
    logits, labels = model(rng, truth, 3), noisy(rng, truth, 0.4)
    swapped = scores(logits[:, [1, 0, 2, 3, 4]], labels)
    assert swapped["likelihood"] < scores(logits, labels)["likelihood"] - 0.1


def test_certain_and_blank_predictions_have_finite_scores(rng, truth):
    labels = noisy(rng, truth)
    blank = score(np.full((ROWS, CLASSES), 1 / CLASSES, np.float32), labels)
    certain = score(np.eye(CLASSES, dtype=np.float32)[truth], labels)
    assert blank["likelihood"] == pytest.approx(-np.log(CLASSES), abs=1e-3)
    assert blank["likelihood"] < certain["likelihood"] < 0


def test_unlabeled_rows_are_not_scored(rng, truth):
    logits, labels, half = model(rng, truth, 1), noisy(rng, truth), np.arange(ROWS // 2)
    blanked = WeakLabels.from_candidates(labels.candidates & (np.arange(ROWS) < len(half))[:, None])
    assert scores(logits, blanked) == scores(logits[half], labels.take(half))
