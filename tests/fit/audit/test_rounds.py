"""Rounds of review, from `wsc fit` through the page to the command that it gives."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from tests.fit.audit.examples import inspected_findings
from tests.fit.audit.reviewing import (
    button,
    choose,
    next_round,
    open_kind,
    press,
    shown_rate,
    spot_row,
)
from wsc_jax import audit_dataset
from wsc_jax.cli import main
from wsc_jax.fit.audit.page import TAG, sheets
from wsc_jax.fit.intake import SheetOptions, read_folder

CLASSES, ROWS = ("one", "two", "zero"), 90
FLAGS = ["--image-size", "42", "--group-column", "writer"]


def write_survey():
    """Three annotators, of whom two share a mistake on every sixth image, and a missing image."""
    digits = load_digits()
    chosen = np.flatnonzero(digits.target < 3)[:ROWS]
    true = (digits.target[chosen] + 2) % 3
    Path("my photos").mkdir()
    lines = [("file", "annotator_1", "annotator_2", "annotator_3", "writer", "notes", "split")]
    for row, image in enumerate(digits.images[chosen]):
        Image.fromarray((image * 15).astype(np.uint8)).save(f"my photos/{row:02}.png")
        said = [CLASSES[(true[row] + (who > 0 and row % 6 == 0)) % 3] for who in range(3)]
        lines.append((f"{row:02}.png", *said, f"w{row // 2}", f"note {row}", "train"))
    lines.append(("late.png", "two", "two", "one", "w99", "still at the lab", "test"))
    with open("survey.csv", "w", newline="") as stream:
        csv.writer(stream).writerows(lines)
    return true


def assert_the_same_figures(show, page, wrong_before, wrong_now):
    """On this page, in the next fit's audit.json, and on its page. Returns that page and run."""
    tile, rate = page.inner_text("#wrong-labels"), shown_rate(page)
    run = next_round(page)
    audit = json.loads((run / "audit.json").read_text())
    checked, left = audit["spot_check"], [audit["error_rate"], *audit["error_rate_interval"]]
    before = [checked["error_rate"], *checked["error_rate_interval"]]
    assert rate == pytest.approx(before, abs=5.1e-4)
    shares = [float(text) / 100 for text in re.findall(r"([\d.]+)%", tile)]
    assert shares == pytest.approx([*left, before[0]], abs=5.1e-4)
    assert before[1] <= wrong_before / ROWS <= before[2]
    assert checked["left_interval"][0] <= wrong_now <= checked["left_interval"][1]
    page = show(run / "audit.html", kind=None)
    assert page.inner_text("#wrong-labels") == tile
    return page, run


@pytest.mark.slow
def test_three_annotators_exclusions_and_skips_over_three_rounds(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true, survey = write_survey(), Path("survey.csv")
    original, wrong = survey.read_bytes(), set(range(0, ROWS, 6))
    assert main(["fit", "my photos", "--labels", "survey.csv", *FLAGS, "--workdir", "0"]) == 0
    page, labels, runs = show(tmp_path / "0" / "audit.html", kind=None), {}, []

    def check(count):
        open_kind(page, "spot")
        for _ in range(count):
            row = spot_row(page)
            labels[row] = true[row]
            press(page, str(true[row] + 1))

    def in_the_list(row, action):
        open_kind(page, "all")
        page.fill("#search", f"{row:02}.png")
        page.click(button(row, action))

    def end_the_round(*removed):
        open_kind(page, "spot")
        left = len(wrong - {*labels, *removed})
        runs.append(assert_the_same_figures(show, page, len(wrong), left)[1])

    check(30)
    skipped = spot_row(page)
    press(page, "s")
    excluded, cleared, *_ = sorted(wrong - {*labels, skipped})
    in_the_list(excluded, "exclude")
    in_the_list(cleared, "clear")
    end_the_round(excluded, cleared)
    assert not page.is_visible("#spot")

    changed = min({*range(ROWS)} - {*labels, skipped, excluded, cleared})
    in_the_list(changed, "other")  # This round has no spot check, and must not forget the rate.
    page.keyboard.type(CLASSES[true[changed]])
    press(page, "Enter")
    labels[changed] = true[changed]
    end_the_round(excluded, cleared)

    check(10)
    in_the_list(excluded, "other")
    page.keyboard.type(CLASSES[true[excluded]])
    press(page, "Enter")
    labels[excluded] = true[excluded]
    end_the_round(cleared)
    checks = [json.loads((run / "audit.json").read_text())["spot_check"] for run in runs]
    assert [(one["answered"], one["skipped"]) for one in checks] == [(30, 1), (30, 1), (40, 1)]
    assert checks[0]["error_rate"] == pytest.approx(checks[1]["error_rate"])
    for run in runs:  # Correcting their mistakes makes nobody more accurate.
        with open(run / "annotators.csv", encoding="utf-8-sig") as stream:
            people = [
                (int(one["answers"]), float(one["accuracy"])) for one in csv.DictReader(stream)
            ]
        expected = [(ROWS, 1), (ROWS, 5 / 6), (ROWS, 5 / 6)]
        assert np.array(people) == pytest.approx(np.array(expected), abs=0.05, rel=0.04)

    Image.new("L", (8, 8)).save("my photos/late.png")
    options = SheetOptions(group_column="writer")
    before = read_folder(Path("my photos"), survey, options)
    after = read_folder(Path("my photos"), [survey, *sorted(Path().glob("review-*"))], options)
    decided = {row: ((index,),) for row, index in labels.items()} | {cleared: ()}
    assert after.annotations == tuple(decided.get(*one) for one in enumerate(before.annotations))
    assert len(after.annotations[-1]) == 3
    assert (after.split[-1], after.excluded.any(), survey.read_bytes()) == ("test", False, original)
    np.testing.assert_array_equal(after.groups, before.groups)


@pytest.mark.slow
def test_the_audit_of_arrays_finds_what_fit_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("wsc_jax.fit.embedding.extractor.DEFAULT_SIZE", 42)
    labels = [CLASSES[(true + (row % 20 == 0)) % 3] for row, true in enumerate(write_survey())]
    rows = "".join(f"{row:02}.png,{label}\n" for row, label in enumerate(labels))
    Path("labels.csv").write_text(f"file,label\n{rows}")
    assert main(["fit", "my photos", "--labels", "labels.csv", *FLAGS[:2], "--workdir", "0"]) == 0
    with open("0/audit.csv", encoding="utf-8-sig", newline="") as stream:
        fitted = sorted(csv.DictReader(stream), key=lambda cells: cells["file"])
    pixels = [np.asarray(Image.open(f"my photos/{c['file']}").convert("RGB")) for c in fitted]
    for images in ("my photos", pixels):
        table = audit_dataset(labels, images).table
        assert table["reason"].tolist() == [cells["reason"] for cells in fitted]
        assert table["score"] == pytest.approx([float(c["score"]) for c in fitted], abs=1e-3)


def unlabeled_digits(_):
    true = write_survey()
    return {f"{row:02}.png": CLASSES[index] for row, index in enumerate(true)}, FLAGS[:2]


def unlabeled_flowers(request):
    Path("my photos").mkdir()
    paths = sorted(request.getfixturevalue("shared_data").glob("flowers/train/*/*.jpg"))[::2]
    for path in paths:
        shutil.copy(path, "my photos")
    return {path.name: path.parent.name for path in paths}, ["--image-size", "112"]


@pytest.mark.slow
@pytest.mark.parametrize("photos", [unlabeled_digits, unlabeled_flowers])
def test_forty_answers_take_a_folder_with_no_label_to_a_model(
    show, tmp_path, monkeypatch, request, photos
):
    monkeypatch.chdir(tmp_path)
    (truth, flags), run, answered = photos(request), tmp_path / "run", set()
    assert main(["fit", "my photos", *flags, "--workdir", "run"]) == 0
    (tmp_path / "Downloads").mkdir()
    monkeypatch.chdir(tmp_path / "Downloads")
    for _ in range(2):
        page = show(run / "audit.html", kind=None)
        for _ in range(20):
            answered.add(file := page.inner_text("#label-card .file"))
            press(page, "t")  # Only these answers count, and no neighbour's label.
            choose(page, truth[file])
        run = next_round(page)
    with open(run / "audit.csv", encoding="utf-8-sig") as stream:
        unseen = [cells for cells in csv.DictReader(stream) if not cells["given"]]
    accuracy = np.mean([cells["suggested"] == truth[cells["file"]] for cells in unseen])
    print(f"{accuracy:.1%} of {len(unseen)} images with no label")
    assert (len(answered), len(unseen)) == (40, len(truth) - 40)
    assert accuracy >= 0.9
    audit = json.loads((run / "audit.json").read_text())
    assert (audit["error_rate"], "no random sample" in audit["summary"]) == (None, True)


@pytest.mark.parametrize(
    ("typed", "workdir", "command"),
    [
        (["/a b"], "/r", "'/a b' --labels '/a b' --labels review-1-#.csv --workdir /r-round2-#"),
        (
            ["a", "--classes", "x,y", "--labels=old/review-4-00ff00.csv"],
            "/r-round5-00ff00",
            "a --labels=old/review-4-00ff00.csv --labels review-5-#.csv --workdir /r-round6-#",
        ),
        (
            ["--seed", "1", "$(a)"],
            "",
            "--seed 1 '$(a)' --labels /photos --labels review-1-#.csv --workdir run-round2-#",
        ),
    ],
)
def test_the_next_command_keeps_what_was_typed(typed, workdir, command):
    offered = sheets(inspected_findings(Path("/photos"), fit_arguments=typed, workdir=workdir))
    command = f"wsc fit {command}".replace("#", TAG)
    assert offered["decisions"]["command"] == command
    whole = re.sub("--labels.* review-", "--labels reviewed-labels-", command)
    assert offered["whole"]["command"] == whole
    assert ("where you ran" in offered["whole"]["advice"]) == (typed[0] == "a")


def test_a_run_that_forgot_its_command_offers_only_one_that_works():
    offered = sheets(inspected_findings(Path("/photos")))
    assert offered["decisions"]["command"] == ""
    assert offered["whole"]["command"].startswith("wsc fit /photos --labels reviewed-labels-1-")
