import csv
import json

import numpy as np
import pytest
import scipy.sparse
from PIL import Image

from tests.fit.audit.reviewing import downloaded_sheet, open_kind, press, shown_rows, spot_row
from wsc_jax import WeakLabelClassifier, audit_dataset
from wsc_jax.errors import UserError

RNG = np.random.default_rng(0)
TRUE = np.arange(90) % 3
FEATURES = 4 * np.eye(8)[TRUE] + RNG.normal(size=(90, 8)) / 2
PIXELS = RNG.integers(256, size=(90, 20, 24, 3), dtype=np.uint8)
FEATURES[33], PIXELS[33] = FEATURES[30], PIXELS[30]
LABELS = [["cat", "dog", "=ox"][true] for true in TRUE]
LABELS[4], LABELS[5], LABELS[6] = "cat", None, {"cat", "dog"}


@pytest.fixture(scope="module")
def audit():
    return audit_dataset(LABELS, features=FEATURES)


def test_the_table_is_the_files_in_the_order_given_and_has_the_estimators_scores(audit, tmp_path):
    table, page = audit.table, audit.write(tmp_path / "new" / "folder")
    assert np.flatnonzero(table["flagged"]).tolist() == [4]
    assert table["given"][3:7].tolist() == ["cat", "cat", "", "cat|dog"]
    assert table["suggested"][3:7].tolist() == ["cat", "dog", "=ox", "cat"]
    assert np.flatnonzero(table["duplicate_group"] >= 0).tolist() == [30, 33]
    scores = WeakLabelClassifier(0).fit(FEATURES, LABELS).label_scores_
    np.testing.assert_allclose(table["score"], scores, atol=0.02)
    with page.with_suffix(".csv").open(encoding="utf-8-sig") as stream:
        written = list(csv.DictReader(stream))
    assert list(written[0]) == list(table)
    assert all(cells["reason"] == table["reason"][int(cells["file"])] for cells in written)
    assert json.loads(page.with_suffix(".json").read_text())["summary"] == str(audit)
    assert not (page.parent / "annotators.csv").exists()


def test_writing_replaces_only_what_it_wrote(audit, tmp_path):
    theirs = [tmp_path / name for name in ("audit.csv", "labels.npz")]
    for path in theirs:
        path.write_text("mine")
    page = audit.write(tmp_path)
    first = page.read_bytes()
    assert audit_dataset(LABELS, features=FEATURES).write(tmp_path).read_bytes() == first
    page.write_text("edited")
    assert audit.write(tmp_path) == tmp_path / "audit.new.html"
    assert [path.read_text() for path in (*theirs, page)] == ["mine", "mine", "edited"]
    assert (tmp_path / "audit.new.csv").exists()
    for name, content in [("written.json", "mine"), ("config.json", "{}")]:
        (tmp_path / name).write_text(content)
        with pytest.raises(UserError, match="another folder"):
            audit.write(tmp_path)
    assert (tmp_path / "written.json").read_text() == "mine"


def test_annotators_groups_trusted_rows_and_sparse_features(tmp_path):
    answers = np.stack([TRUE, TRUE, RNG.integers(3, size=90)], axis=1).astype(float)
    answers[0], answers[1], answers[2] = 1, 2, np.nan
    features = scipy.sparse.csr_array(FEATURES)
    audit = audit_dataset(answers, None, features, np.arange(90) // 2, trusted=np.arange(90) == 1)
    assert np.flatnonzero(audit.table["flagged"]).tolist() == [0]
    assert audit.table["given"][:3].tolist() == ["1", "2", ""]
    audit.write(tmp_path)
    accuracy = np.loadtxt(tmp_path / "annotators.csv", delimiter=",", skiprows=1, usecols=2)
    assert accuracy[2] < 0.5 < 0.9 < accuracy[0]
    assert json.loads((tmp_path / "audit.json").read_text())["outliers"] is None


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "images, features or both"),
        ({"features": FEATURES[1:]}, "90 rows of labels, but 89 of features"),
        ({"images": PIXELS[1:]}, "89 of images"),
        ({"images": PIXELS / 255}, "uint8"),
        ({"images": [PIXELS[0], PIXELS[1, 1:]]}, "one shape"),
        ({"features": FEATURES * np.nan}, "NaN"),
        ({"features": FEATURES, "groups": [1]}, "groups"),
    ],
)
def test_bad_input_is_named(given, cause):
    with pytest.raises((UserError, ValueError), match=cause):
        audit_dataset(LABELS, **given)


@pytest.mark.slow
def test_the_page_shows_pictures_or_else_the_rows_numbers(audit, show, tmp_path):
    page = show(audit.write(tmp_path / "numbers"), kind=None)
    assert page.inner_text("#spot-card .picture") == f"Row {spot_row(page)}"
    assert "wsc fit" not in page.inner_text("main")
    open_kind(page, "suspect")
    assert (shown_rows(page)[0], page.inner_text("#cards .current .picture")) == (4, "Row 4")
    press(page, "a")
    (decision,) = downloaded_sheet(page, tmp_path, "#download-decisions")
    assert (decision["file"], decision["label"]) == ("4", "dog")

    paths = [tmp_path / f"{row}.png" for row in range(90)]
    for path, pixels in zip(paths, PIXELS, strict=True):
        Image.fromarray(pixels).save(path)
    for images, name in [(PIXELS, "4"), (paths, str(paths[4]))]:
        show(audit_dataset(LABELS, images, FEATURES).write(tmp_path / "pictures"))
        page.wait_for_selector("#cards [data-row='4'] img.tiny")
        assert page.inner_text("#cards [data-row='4'] .file") == name
