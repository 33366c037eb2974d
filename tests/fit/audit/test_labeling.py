"""The tabs Label next and Random draw, in headless Chromium."""

import dataclasses

import numpy as np
import pytest
from scipy.stats import binomtest

from tests.fit.audit.examples import findings_of, pictured, with_images
from tests.fit.audit.reviewing import (
    choose,
    download,
    downloaded_sheet,
    forget,
    load,
    marked,
    notice,
    press,
    reload,
)
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.labels import WeakLabels

pytestmark = pytest.mark.slow
ROWS = np.arange(40)
FILES = [f"{row:02}.png" for row in ROWS]
# The first ten are asked about. Each has three neighbours, of which it shares one with the next.
ASKING = {
    "ask": np.where(ROWS < 10, ROWS + 1, 0),
    "ask_neighbours": 10 + 2 * ROWS[:10, None] + np.arange(3),
}


def from_nothing(root):
    labels = WeakLabels.from_candidates(np.zeros((40, 0), bool))
    facts = {"root": root, "files": FILES, "class_names": [], **ASKING}
    return with_images(Findings.without_model(labels, **facts))


def rename(page, old, text, *keys):
    press(page, "r")
    page.keyboard.insert_text(old)
    press(page, "Enter")
    page.keyboard.insert_text(text)
    press(page, " ".join([*keys, "Enter"]))


def as_fit_reads(page, root, earlier=(), control="#download-decisions"):
    sheet = download(page, root.parent / "review.csv", control)
    folder = read_folder(root, [*earlier, sheet], SheetOptions())
    names = np.array(folder.class_names)
    labels = {row: "|".join(names[folder.labels.candidates[row]]) for row in ROWS}
    return folder, {row: labels[row] for row in np.flatnonzero(folder.labels.labeled).tolist()}


def test_classes_are_made_and_ticked_neighbours_get_ordinary_labels(show, tmp_path):
    page = show(from_nothing(root := tmp_path / "images"), kind=None)
    press(page, "1 b")  # There is no class yet.
    choose(page, "cat")  # 0, with 10 and 12
    assert page.locator("[data-neighbour]").count() == 2
    choose(page, "dog")  # 1, with 13 and 14
    press(page, "t 1 s n")  # 2 alone, 3 skipped, and 4 of no class
    choose(page, "CAT")  # 5, with 20 to 22
    press(page, "ArrowLeft c 2")  # On second thoughts, and without 22.
    reload(page)
    folder, labels = as_fit_reads(page, root)
    cats, dogs = dict.fromkeys([0, 10, 12, 2], "cat"), dict.fromkeys([1, 13, 14, 5, 20, 21], "dog")
    assert labels == cats | dogs
    assert np.flatnonzero(folder.checked).tolist() == [0, 1, 2, 5]
    assert np.flatnonzero(folder.excluded).tolist() == [4]
    assert np.flatnonzero(folder.chosen).tolist() == sorted(labels)
    press(page, "u " * 6)
    assert (page.inner_text("#class-list"), page.is_disabled("#reset")) == ("", True)


def test_typed_names_reach_the_next_fit_as_they_were_typed(show, tmp_path):
    names = ["NaN", "=1+1", 'a "b", c', "red or blue", "x|y", "<b>é</b>", "unknown", "3-9", "NA"]
    page = show(from_nothing(root := tmp_path / "images"), kind=None)
    for name in names:
        press(page, "t o")
        page.keyboard.insert_text(name)
        press(
            page, "ArrowDown ArrowDown Enter"
        )  # A new class comes after those that it is part of.
    assert page.locator("#class-list span").all_inner_texts() == names
    assert as_fit_reads(page, root)[1] == dict(enumerate(names))


def with_labels(root):
    """Rows from 34 on have labels, and the class `yak` has none."""
    given = np.zeros((40, 4), bool)
    given[34:, :3] = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]]
    posterior = np.tile([0.7, 0.1, 0.1, 0.1], (40, 1))
    classes = ["cat", "dog", "pup", "yak"]
    return with_images(findings_of(root, FILES, classes, given, posterior, **ASKING))


def test_renaming_and_merging_reach_the_earlier_labels_and_another_person(show, tmp_path):
    findings = with_labels(root := tmp_path / "images")
    own = tmp_path / "own.csv"
    cells = findings.given_cells
    own.write_text("file,label\n" + "".join(f"{FILES[row]},{cells[row]}\n" for row in ROWS[34:]))
    page = show(findings, kind=None)
    press(page, "t 3 t")
    choose(page, "owl")
    rename(page, "cat", "lion")
    rename(page, "pup", "do", "ArrowDown")
    assert notice(page) == "pup is merged into dog."
    assert page.inner_text("#class-list").split() == [
        "lion",
        "3",
        "dog",
        "5",
        "yak",
        "0",
        "owl",
        "1",
    ]
    expected = {0: "dog", 1: "owl", 34: "lion", 35: "lion", 36: "dog", 37: "dog"}
    expected |= {38: "dog|lion", 39: "dog"}
    for sheets, control in [([own], "#download-decisions"), ([], "#download")]:
        folder, labels = as_fit_reads(page, root, sheets, control)
        assert (folder.class_names, labels) == (("dog", "lion", "owl", "yak"), expected)
        assert folder.checked.sum() == 2

    saved = download(page, tmp_path / "work.json", "#save")
    forget(page, "ask")
    press(page, "s s t")
    choose(page, "bat")
    load(page, saved)
    assert as_fit_reads(page, root, [own])[1] == expected | {2: "bat"}


def test_only_the_random_draw_tells_the_accuracy(show, tmp_path):
    findings = dataclasses.replace(pictured(with_labels(tmp_path)), chosen=ROWS >= 34)
    drawn, page = findings.sections["random"], show(findings, kind=None)
    assert "no random sample" in page.inner_text("#wrong-labels")
    press(page, "t 2")
    page.click("#kinds [value=random]")
    press(page, "1 " * 9 + "2 2 2")
    reached = drawn[: 12 + (0 in drawn[:12])]
    low, high = binomtest(9, len(reached)).proportion_ci(method="wilson")
    said = f"9 of {len(reached)} random images right: {low:.0%} to {high:.0%}"
    assert said in page.inner_text("#accuracy")
    chosen = {0, *range(34, 40)} - {*reached}
    assert marked(downloaded_sheet(page, tmp_path), "chosen") == sorted(chosen)
