"""Two rounds of review, from `wsc fit` through the page to the command that it gives."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from tests.fit.audit.examples import inspected_findings
from tests.fit.audit.reviewing import button, download, open_kind, press, shown_rate, spot_row
from wsc_jax import audit_dataset
from wsc_jax.cli import main
from wsc_jax.fit.audit.page import sheets
from wsc_jax.fit.intake import SheetOptions, read_folder

CLASSES, ROWS = ("one", "two", "zero"), 60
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


def next_round(page, name, workdir):
    download(page, Path(name), "#download-decisions")
    words = shlex.split(page.inner_text("#notice code"))
    assert (words[0], words[-3]) == ("wsc", name)
    assert main([*words[1:-1], workdir]) == 0
    return json.loads(Path(workdir, "audit.json").read_text())


@pytest.mark.slow
def test_three_annotators_notes_and_a_missing_image_outlive_two_rounds(show, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true, survey = write_survey(), Path("survey.csv")
    original = survey.read_bytes()
    assert main(["fit", "my photos", "--labels", "survey.csv", *FLAGS, "--workdir", "0"]) == 0

    page, labels = show(tmp_path / "0" / "audit.html", kind=None), {}
    for _ in range(15):
        row = spot_row(page)
        labels[row] = true[row]
        press(page, str(true[row] + 1))
    skipped = spot_row(page)
    press(page, "s")
    rate = shown_rate(page)
    excluded, cleared, changed, *_ = sorted({*range(ROWS)} - {*labels, skipped})
    open_kind(page, "all")
    for row, action in [(excluded, "exclude"), (cleared, "clear")]:
        page.fill("#search", f"{row:02}.png")
        page.click(button(row, action))
    checked = next_round(page, "review-1.csv", "1")["spot_check"]
    assert (checked["answered"], checked["skipped"]) == (15, 1)
    in_python = [checked["error_rate"], *checked["error_rate_interval"]]
    assert rate == pytest.approx(in_python, abs=5.1e-4)

    page = show(tmp_path / "1" / "audit.html", kind=None)
    assert not page.is_visible("#spot")
    assert "by your check" in page.inner_text("#wrong-labels")
    open_kind(page, "all")
    for row in (excluded, changed):
        page.fill("#search", f"{row:02}.png")
        page.click(button(row, "other"))
        page.keyboard.type(CLASSES[true[row]])
        press(page, "Enter")
        labels[row] = true[row]
    assert next_round(page, "review-2.csv", "2")["checked"] == len(labels) + 1
    assert len(Path("2/annotators.csv").read_text().splitlines()) == 4

    Image.new("L", (8, 8)).save("my photos/late.png")
    options = SheetOptions(group_column="writer")
    before = read_folder(Path("my photos"), survey, options)
    after = read_folder(
        Path("my photos"), [survey, *map(Path, ["review-1.csv", "review-2.csv"])], options
    )
    decided = {row: ((index,),) for row, index in labels.items()} | {cleared: ()}
    assert after.annotations == tuple(decided.get(*one) for one in enumerate(before.annotations))
    assert (len(after.annotations[skipped]), len(after.annotations[-1])) == (3, 3)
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


@pytest.mark.parametrize(
    ("typed", "command"),
    [
        (["a b"], "'a b' --labels 'a b' --labels review-1.csv"),
        (["a", "--labels=old/review-1.csv"], "a --labels=old/review-1.csv --labels review-2.csv"),
        (["--seed", "1", "$(a)"], "--seed 1 '$(a)' --labels /photos --labels review-1.csv"),
        ([], "IMAGES --labels YOUR_LABELS --labels review-1.csv"),
    ],
)
def test_the_next_command_keeps_what_was_typed(typed, command):
    findings = inspected_findings(Path("/photos"), fit_arguments=typed)
    assert sheets(findings)["decisions"]["command"] == f"wsc fit {command} --workdir NEW_RUN"
    whole = f"wsc fit {command.partition(' --labels')[0]} --labels reviewed-labels.csv"
    assert sheets(findings)["whole"]["command"] == f"{whole} --workdir NEW_RUN"
