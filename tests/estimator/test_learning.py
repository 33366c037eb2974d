"""What the pipeline asks of `learn`: honest held-out beliefs, evidence, and classes to come."""

import numpy as np
import pytest

from tests.estimator.samples import blobs, wrong
from wsc_jax import label_next
from wsc_jax.answers import Answers
from wsc_jax.estimator.asking import rows_to_ask
from wsc_jax.estimator.learning import judge_predictions, learn


def answers_of(labels, classes=4):
    rows = np.flatnonzero(labels >= 0)
    return Answers.from_sets((len(labels), classes), rows, labels[rows, None])


def names_of(y, worth, seed=0):
    """Evidence about four classes, which is noise alone where it is worth 0."""
    return worth * (np.eye(4)[y] - 0.25) + np.random.default_rng(seed).normal(size=(len(y), 4))


def test_a_rows_own_label_does_not_come_back_by_way_of_the_blank_rows():
    x, y = blobs([100] * 4, width=200, apart=0.25)
    given, moved = np.where(np.arange(400) % 10, -1, y), []
    first = learn(x, answers_of(given))
    assert first.choices["blanks"]
    for row in range(0, 400, 70):
        other = (y[row] + 1) % 4
        changed = learn(x, answers_of(np.where(np.arange(400) == row, other, given)))
        moved.append(changed.probabilities[row, other] - first.probabilities[row, other])
    assert np.mean(moved) < 0.05


def test_withheld_rows_teach_nothing_even_in_a_taught_rows_group():
    x, y = blobs([40] * 4, apart=0.7)
    withheld, given = np.arange(160) % 4 == 0, np.where(np.arange(160) % 3, y, -1)
    heads = [
        learn(rows, answers_of(labels), withheld=withheld, groups=np.arange(160) // 2).head
        for rows, labels in ((x, given), (x + 3 * withheld[:, None], np.where(withheld, 0, given)))
    ]
    np.testing.assert_array_equal(heads[0].logits(x), heads[1].logits(x))


def test_confidence_on_new_subjects_is_their_accuracy():
    centres, y = blobs([170] * 3, width=60, apart=0.25)
    groups, is_new = np.arange(510).repeat(4), (np.arange(510) % 5 > 0).repeat(4)
    x, y = centres[groups] + np.random.default_rng(3).normal(0, 0.2, (2040, 60)), y[groups]
    learnt = learn(x, answers_of(y, 3), withheld=is_new, groups=groups)
    for rows in (is_new, ~is_new):
        accuracy = np.mean(learnt.predicted[rows] == y[rows])
        assert learnt.probabilities[rows].max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)


def test_evidence_gets_the_weight_that_held_out_labels_give_it():
    (x, y), (new, truth) = blobs([50] * 4, apart=0.4), blobs([100] * 4, apart=0.4, seed=2)
    answers = answers_of(wrong(0.2, y=y, classes=4))
    plain, useless = learn(x, answers), learn(x, answers, evidence=names_of(y, 0))
    assert useless.head.evidence_weight == 0
    np.testing.assert_array_equal(useless.head.logits(new), plain.head.logits(new))
    head = learn(x, answers, evidence=names_of(y, 3)).head
    gain = np.mean(head.logits(new, names_of(truth, 3, 1)).argmax(axis=1) == truth)
    assert gain > np.mean(plain.head.logits(new).argmax(axis=1) == truth) + 0.15


@pytest.mark.parametrize("labeled", [0, 1, 3])
def test_evidence_speaks_for_classes_that_have_no_label(labeled):
    x, y = blobs([40] * 4)
    answers = answers_of(np.where((y < labeled) & (np.arange(160) % 2 == 0), y, -1))
    learnt = learn(x, answers, evidence=names_of(y, 6))
    assert np.mean(learnt.head.logits(x, names_of(y, 6, 1)).argmax(axis=1) == y) > 0.9
    assert np.mean(learnt.predicted == y) > 0.9
    assert ("unknown" in learnt.verdict.caution) == (labeled < 2)


def test_a_class_with_no_label_is_never_predicted_without_evidence():
    x, y = blobs([40] * 3)
    given = wrong(0.1, y=y, classes=3)
    learnt = learn(x, answers_of(2 * given, 6))
    np.testing.assert_array_equal(learnt.head.logits(x).argmax(axis=1), 2 * y)
    np.testing.assert_array_equal(learnt.verdict.disputed, given != y)
    assert learnt.probabilities[:, 1::2].max() < 1e-6


def test_another_models_probabilities_judge_the_labels():
    y = np.arange(400) % 4
    given = wrong(0.2, y=y, classes=4)
    verdict = judge_predictions(0.001 + 0.996 * np.eye(4)[y], answers_of(given)).verdict
    np.testing.assert_array_equal(verdict.disputed, given != y)
    assert verdict.error_rate == pytest.approx(np.mean(given != y), abs=0.02)


def test_the_first_rows_to_label_show_every_class_and_no_outlier():
    x, y = blobs([150, 60, 20, 20, 20], width=32)
    x = np.vstack([x, np.random.default_rng(5).normal(0, 8, (5, 32))])
    rows = label_next(x, count=20)
    assert len(set(rows)) == 20
    assert rows.max() < len(y)
    assert sorted(y[rows[:5]]) == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(label_next(x, [None] * len(x), 5), rows[:5])


def test_later_rows_to_label_are_doubtful_and_blank():
    x, y = blobs([100] * 3, width=8, apart=1.0)
    given = np.where(np.arange(300) % 10, -1, y)
    rows, sure = label_next(x, given, 15), learn(x, answers_of(given, 3)).held_out.max(axis=1)
    assert (given[rows] == -1).all()
    assert sure[rows].mean() < sure.mean() - 0.05


def test_no_two_rows_to_label_share_a_group():
    x, numbers = blobs([30, 30])[0], np.arange(60)
    rows = rows_to_ask(x, numbers == 0, 50, groups=numbers // 6, never=numbers >= 48)
    assert sorted(rows // 6) == list(range(8))
    assert 0 < rows[-1] < 6  # Its group has a label already.
    assert label_next(x, numbers // 30).tolist() == []


@pytest.mark.parametrize(
    ("labels", "count", "cause"), [(None, 0, "whole number"), ([0, 1], 2, "inconsistent")]
)
def test_bad_input_to_label_next_is_named(labels, count, cause):
    with pytest.raises(ValueError, match=cause):
        label_next(np.eye(4), labels, count)
