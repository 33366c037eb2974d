import dataclasses

import numpy as np
import pytest

from tests.audit.examples import awkward_findings, findings_of, random_findings
from wsc_jax.audit import confusion
from wsc_jax.audit.curves import BOTTOM, LEFT, MAX_POINTS, RIGHT, TOP, curves
from wsc_jax.audit.sections import MAX_RESOLVED, MAX_SUSPECT, MIN_SUSPECT, sections


def test_confusion_and_error_rate_match_a_count_row_by_row(tmp_path):
    findings = random_findings(tmp_path, 90, 5)
    expected = np.zeros((5, 5))
    for row in np.flatnonzero(findings.labels.labeled):
        given = np.flatnonzero(findings.labels.candidates[row])
        for true, belief in enumerate(findings.posterior[row]):
            if true in given:
                expected[true, true] += belief
            else:
                expected[given, true] += belief / len(given)
    np.testing.assert_allclose(findings.confusion, expected, rtol=1e-5)
    assert findings.error_rate == pytest.approx(1 - expected.trace() / 60, rel=1e-5)


def test_each_kind_of_row_has_its_reason(tmp_path):
    findings = awkward_findings(tmp_path)
    assert [findings.reason(row) for row in (0, 1, 4, 7)] == [
        "label agrees with the image",
        "label disputed; looks like =SUM(A1) (90%)",
        "several classes given; most likely black or white (85%)",
        "no label; looks like black or white (35%)",
    ]
    assert findings.reason(3).startswith("none of the given classes fits")
    assert findings.reason(8).startswith("label doubtful")


@pytest.mark.parametrize("score", [np.zeros(3), np.full(9, np.nan)])
def test_scores_of_the_wrong_shape_or_not_finite_are_refused(tmp_path, score):
    with pytest.raises(ValueError, match="score"):
        dataclasses.replace(awkward_findings(tmp_path), score=score)


def test_sections_are_capped_ordered_and_disjoint(tmp_path):
    findings = random_findings(tmp_path, 3000, 10)
    suspect, ambiguous, blank = found = sections(findings)
    assert [len(section.shown) for section in found] == [MAX_SUSPECT, MAX_RESOLVED, MAX_RESOLVED]
    assert (np.diff(findings.score[suspect.shown + suspect.rest]) <= 0).all()
    for section in (ambiguous, blank):
        assert (np.diff(findings.confidence[section.shown + section.rest]) >= 0).all()
    rows = [row for section in found for row in section.shown + section.rest]
    wanted = findings.flagged | findings.ambiguous | ~findings.labels.labeled
    assert sorted(rows) == np.flatnonzero(wanted).tolist()


def test_a_clean_folder_still_shows_its_most_suspect_images(tmp_path):
    doubt = np.linspace(0, 0.1, 30)
    posterior = np.stack([1 - doubt, doubt], axis=1)
    findings = findings_of(tmp_path, ["x"] * 30, "ab", [[True, False]] * 30, posterior)
    (suspect,) = sections(findings)
    assert suspect.shown == list(range(29, 29 - MIN_SUSPECT, -1))


def test_the_largest_confusions_among_200_classes_stay_in_view():
    counts = 50 * np.eye(200) + 0.01
    counts[170, 33] = 20
    names = [str(c) for c in range(200)]
    grid = confusion.grid(counts, names)
    assert len(grid) == confusion.MAX_GRID_CLASSES
    assert {cell.true: cell.images for cell in grid["170"] if cell.images} == {"33": 20, "170": 50}
    listed = confusion.by_class(counts, names)
    assert (len(listed), listed[0].name, listed[0].mostly) == (200, "170", "33")


def test_a_curve_lies_on_its_axes():
    (curve,) = curves([{"epoch": e, "train_loss": loss} for e, loss in [(0, 3), (2, 0), (4, -1)]])
    x_of = {text: x for x, text in curve.x_ticks}
    y_of = {text: y for y, text in curve.y_ticks}
    assert curve.points == [(LEFT, TOP), (x_of["2"], y_of["0"]), (RIGHT, BOTTOM)]


@pytest.mark.parametrize("losses", [[0.0], [-2.0] * 3, [1, np.nan, None, np.inf], range(5000)])
def test_flat_broken_and_long_histories_are_drawn(losses):
    (curve,) = curves([{"epoch": step, "loss/wsc": loss} for step, loss in enumerate(losses)])
    assert 1 <= len(curve.points) <= MAX_POINTS
    assert all(LEFT <= x <= RIGHT and TOP <= y <= BOTTOM for x, y in curve.points)
