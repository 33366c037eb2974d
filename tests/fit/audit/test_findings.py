import dataclasses

import numpy as np
import pytest
from PIL import Image

from tests.fit.audit.examples import (
    awkward_findings,
    findings_of,
    inspected_findings,
    random_findings,
)
from wsc_jax.fit.audit import charts
from wsc_jax.fit.audit.charts import BOTTOM, LEFT, MAX_POINTS, RIGHT, TOP, curves
from wsc_jax.fit.audit.findings import MIN_SUSPECT, Group
from wsc_jax.fit.audit.pictures import EXAMPLES_A_CLASS, examples, pictured_rows


def test_the_classes_table_and_the_error_rate_match_a_count_row_by_row(tmp_path):
    findings = random_findings(tmp_path, 90, 5)
    labeled = np.flatnonzero(findings.labels.labeled)
    for listed in charts.by_class(findings):
        rows = [row for row in labeled if findings.labels.candidates[row, listed.given]]
        flagged = [row for row in rows if findings.flagged[row]]
        rivals = [findings.suggested[row] for row in flagged if findings.overruled[row]]
        assert listed[1:] == (len(rows), len(flagged), np.bincount(rivals).argmax())
    right = sum(findings.posterior[row] @ findings.labels.candidates[row] for row in labeled)
    assert findings.error_rate == pytest.approx(1 - right / 60, rel=1e-5)


def test_every_disputed_label_is_listed_by_its_score_and_the_surest_are_marked(tmp_path):
    looks_like = np.array([0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 1, 0])  # Rows 3 and 9 score low.
    findings = inspected_findings(tmp_path, looks_like=looks_like)
    assert findings.sections["suspect"][:5] == [1, 6, 9, 3, 11]
    assert np.flatnonzero(findings.flagged).tolist() == [1, 3, 6, 9]
    assert np.flatnonzero(findings.probably_wrong).tolist() == [1, 6]
    assert (findings.suggested[9], findings.offered[9]) == (0, 1)
    assert findings.reason(9) == "label disputed; looks like dog"
    stored = inspected_findings(tmp_path, is_disputed=np.isin(np.arange(12), [7, 10]))
    assert (np.flatnonzero(stored.flagged).tolist(), stored.offered[10]) == ([1, 6, 10], 0)


def test_each_kind_of_row_has_its_reason(tmp_path):
    findings = awkward_findings(tmp_path)
    assert [findings.reason(row) for row in (0, 1, 4, 7)] == [
        "label agrees with the image",
        "label disputed; looks like =SUM(A1) (90%); probably wrong",
        "several classes given; most likely black or white (85%)",
        "no label; looks like black or white (35%)",
    ]
    assert findings.reason(3).startswith("none of the given classes fits")
    assert findings.reason(8).startswith("label doubtful")


@pytest.mark.parametrize("score", [np.zeros(3), np.full(9, np.nan)])
def test_scores_of_the_wrong_shape_or_not_finite_are_refused(tmp_path, score):
    with pytest.raises(ValueError, match="score"):
        dataclasses.replace(awkward_findings(tmp_path), score=score)


def test_sections_are_ordered_and_hold_each_doubtful_label_once(tmp_path):
    findings = random_findings(tmp_path, 3000, 10)
    _, suspect, ambiguous, blank = findings.sections.values()
    assert (np.diff(findings.score[suspect]) <= 0).all()
    for rows in (ambiguous, blank):
        assert (np.diff(findings.confidence[rows]) >= 0).all()
    wanted = findings.flagged | findings.ambiguous | ~findings.labels.labeled
    assert sorted(suspect + ambiguous + blank) == np.flatnonzero(wanted).tolist()


def test_what_a_person_has_settled_is_not_asked_again(tmp_path):
    rows = np.arange(12)
    findings = inspected_findings(
        tmp_path, checked=np.isin(rows, [2, 3, 7]), excluded=rows % 4 == 0
    )
    found = findings.sections
    assert findings.flagged.nonzero()[0].tolist() == [1, 6]
    assert sorted(found["suspect"]) == [1, 5, 6, 9, 10, 11]
    assert (found["outliers"], "twins" in found) == ([5], False)
    assert findings.twin_groups == {1: Group([2, 3], conflicting=False, crosses_splits=False)}


def test_a_blank_or_overlapping_label_is_no_conflict_between_twins(tmp_path):
    groups = np.array([0, -1, 1, 2, 1, 0, 0, 2, 1])
    found = awkward_findings(tmp_path, duplicate_group=groups).twin_groups
    assert [group.conflicting for group in found.values()] == [False, True, False]


def test_the_best_picture_among_twins_comes_first(tmp_path):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype="u1"))
    files = ["small.png", "grey.png", "worn.jpg", "best.jpg", "gone.jpg"]
    photo.resize((40, 30)).save(tmp_path / "small.png")
    photo.convert("L").save(tmp_path / "grey.png")
    photo.save(tmp_path / "worn.jpg", quality=20)
    photo.save(tmp_path / "best.jpg", quality=95)
    posterior, twins = np.array([[0.99, 0.01]] * 3 + [[0.4, 0.6]] * 2), np.zeros(5, int)
    findings = findings_of(tmp_path, files, "ab", [[1, 0]] * 5, posterior, duplicate_group=twins)
    assert findings.sections["twins"] == [3, 2, 0, 1, 4]


@pytest.mark.parametrize(
    ("groups", "conflicts"), [(np.arange(60) // 4, [1]), (np.arange(60) % 5, [])]
)
def test_labels_conflict_among_look_alikes_but_not_within_a_site(groups, conflicts):
    given = np.eye(3)[np.arange(60) // 20 + (np.arange(60) == 5)]
    findings = findings_of(None, ["x"] * 60, "abc", given, given, groups=groups)
    assert [n for n, group in findings.look_alikes.items() if group.conflicting] == conflicts
    assert ("labels conflict" in findings.reason(4)) == bool(conflicts)


def test_no_label_is_probably_wrong_while_it_is_the_suggestion(tmp_path):
    findings = awkward_findings(tmp_path, is_disputed=np.arange(9) == 8)
    assert (findings.score[8] > 0.5, findings.suggested[8], findings.flagged[8]) == (True, 3, True)
    assert not findings.probably_wrong[8]
    assert "probably" not in findings.reason(8)


def test_every_image_that_is_asked_about_has_a_picture(tmp_path):
    findings = random_findings(tmp_path, 6000, 10)
    asked = {row for rows in findings.sections.values() for row in rows}
    rows = pictured_rows(findings)
    assert len(rows) == len(set(rows)) == len(asked.union(*examples(findings)))
    assert [len(rows) for rows in examples(findings)] == [EXAMPLES_A_CLASS] * 10
    assert asked < set(rows)


def test_a_clean_folder_still_shows_its_most_suspect_images(tmp_path):
    doubt = np.linspace(0, 0.1, 30)
    posterior = np.stack([1 - doubt, doubt], axis=1)
    findings = findings_of(tmp_path, ["x"] * 30, "ab", [[True, False]] * 30, posterior)
    assert list(findings.sections) == ["spot", "suspect"]
    assert findings.sections["suspect"] == list(range(29, 29 - MIN_SUSPECT, -1))


def test_the_largest_confusions_among_200_classes_stay_in_view(tmp_path):
    given, true = np.arange(420) % 200, np.arange(420) % 200
    given[400:], true[400:] = 170, 33
    one_hot = np.eye(200)
    findings = findings_of(tmp_path, ["x"] * 420, range(200), one_hot[given], one_hot[true])
    counts = findings.offers_by_label
    grid = charts.grid(counts)
    assert len(grid) == charts.MAX_GRID_CLASSES
    assert {c.suggested: c.images for c in grid[170] if c.images} == {33: 20, 170: 2}
    listed = charts.by_class(findings)
    assert (len(listed), listed[0].given, listed[0].mostly) == (200, 170, 33)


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
