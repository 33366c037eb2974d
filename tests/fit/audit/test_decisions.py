"""How the review page keeps, undoes and shares decisions, in headless Chromium."""

import csv
import dataclasses
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.fit.audit.examples import (
    awkward_findings,
    inspected_findings,
    pictured,
    random_findings,
    with_images,
)
from tests.fit.audit.reviewing import (
    button,
    current_row,
    download,
    downloaded_sheet,
    forget,
    load,
    marked,
    open_kind,
    press,
    progress,
    reload,
    shown_rows,
)
from wsc_jax.fit.auditing import audit_run

pytestmark = pytest.mark.slow
FIXTURES = Path(__file__).parents[2] / "fixtures"
# What release 2049327's page stored in Chromium, and the labels that it then downloaded.
FIRST_PAGE = json.loads((FIXTURES / "first_page.json").read_text())
# The same of release 2e2eece, with the file that it saved.
SECOND_PAGE = json.loads((FIXTURES / "second_page.json").read_text())
BLOCK_STORAGE = "Storage.prototype.setItem = () => { throw new Error('full') };"


def after_an_earlier_page(show, findings, saved):
    page = show(findings, kind=None)
    page.evaluate("sessionStorage.clear()")
    page.evaluate("stored => { Object.assign(localStorage, stored) }", saved["storage"])
    reload(page)
    return page


def rerun(findings):
    """Another run of format 1, with the same labels and suggestions."""
    return dataclasses.replace(findings, posterior=np.nextafter(findings.posterior, 0))


def test_runs_with_the_same_labels_and_suggestions_share_no_decisions(show, tmp_path):
    findings = awkward_findings(tmp_path / "images")
    runs = [findings, rerun(findings), *(dataclasses.replace(findings, identity=i) for i in "ab")]
    for run, row in zip(runs, (0, 1, 2, 3), strict=True):
        page = show(run)
        assert shown_rows(page, ".decided") == []
        page.click(button(row, "keep"))
    assert shown_rows(show(runs[2]), ".decided") == [2]


def test_a_format_1_fit_loads_what_its_first_page_saved(show, tmp_path):
    saved = FIRST_PAGE["format_1_fit"]
    run = shutil.copytree(FIXTURES / "format_1" / "fit", tmp_path / "fit")
    page = after_an_earlier_page(show, audit_run(str(run), tmp_path).findings, saved)
    assert progress(page) == saved["progress"]
    assert [cells["label"] for cells in downloaded_sheet(page, tmp_path)] == saved["labels"]


def test_the_first_pages_decisions_go_whole_to_one_run_and_others_ask(show, tmp_path):
    saved, findings = FIRST_PAGE["random_400"], random_findings(tmp_path, 400, 5)
    page = after_an_earlier_page(show, dataclasses.replace(findings, identity="new"), saved)
    assert progress(page).startswith("0 of")

    sheet = downloaded_sheet(show(findings, kind=None), tmp_path)
    assert [cells["label"] for cells in sheet] == saved["labels"]
    # Of the four cards, the accepted one is not vouched for. Nor are the 13 accepted unseen.
    assert progress(page).startswith("17 of")
    assert marked(sheet, "checked") == sorted(findings.ranking[1:4])
    page.click("#reset")
    reload(page)
    assert (progress(page)[:4], page.is_visible("#notice")) == ("0 of", False)

    assert progress(show(rerun(findings))).startswith("0 of")
    page.get_by_text("Load them").click()
    assert progress(page).startswith("17 of")
    assert saved["storage"].items() <= page.evaluate("({...localStorage})").items()


@pytest.mark.parametrize("name", SECOND_PAGE)
def test_what_the_page_of_format_2_stored_and_saved_still_loads(show, tmp_path, name):
    if name.endswith("_fit"):
        run = shutil.copytree(FIXTURES / name.removesuffix("_fit") / "fit", tmp_path / "fit")
        findings = audit_run(str(run), tmp_path).findings
    elif name == "awkward":
        findings = awkward_findings(tmp_path, identity="a run")
    else:
        findings = inspected_findings(tmp_path)
    saved = SECOND_PAGE[name]
    then = list(csv.DictReader(io.StringIO(saved["sheet"].removeprefix("\ufeff"), newline="")))

    def now():
        return [{key: row[key] for key in then[0]} for row in downloaded_sheet(page, tmp_path)]

    page = after_an_earlier_page(show, findings, saved)
    assert page.get_attribute("#kinds [value=all]", "aria-pressed") == "true"
    assert page.is_checked("#undecided")
    assert now() == then
    forget(page)
    assert now() != then
    (tmp_path / "saved.json").write_bytes(saved["decisions_file"].encode())
    assert load(page, tmp_path / "saved.json") == "New decisions from saved.json: 5."
    assert now() == then


@pytest.mark.parametrize("name", ["fit", "awkward"])
def test_what_the_page_of_format_3_stored_and_saved_still_loads(show, tmp_path, name):
    saved = json.loads((FIXTURES / "format_3" / "page" / f"{name}.json").read_text())
    findings = awkward_findings(tmp_path, identity="a run")
    if name == "fit":
        run = shutil.copytree(FIXTURES / "format_3" / "whole" / "finished", tmp_path / "fit")
        findings = audit_run(str(run), FIXTURES / "format_3" / "whole" / "shapes").findings
    then = list(csv.DictReader(io.StringIO(saved["sheet"].removeprefix("\ufeff"), newline="")))

    def now():
        return [{key: row[key] for key in then[0]} for row in downloaded_sheet(page, tmp_path)]

    page = after_an_earlier_page(show, findings, saved)
    assert (now(), progress(page)) == (then, saved["progress"])
    assert page.inner_text("#kinds [value=conflicts] span") == "1"
    page.evaluate("stored => { Object.assign(sessionStorage, stored) }", saved["session"])
    reload(page)
    press(page, "u " * 9)
    assert (progress(page)[:4], page.is_disabled("#reset")) == ("0 of", True)
    (tmp_path / "saved.json").write_text(saved["decisions_file"])
    assert load(page, tmp_path / "saved.json") == "New decisions from saved.json: 7."
    assert now() == then


def test_accepting_many_takes_only_seen_cards_and_is_undone_after_a_reload(show, tmp_path):
    page = show(with_images(random_findings(tmp_path / "images", 200, 30)))
    rows = shown_rows(page)
    press(page, "k")
    on_screen = page.locator("#cards .picture").evaluate_all(
        "all => all.filter(one => one.getBoundingClientRect().top < innerHeight).length"
    )
    box = page.wait_for_selector("#decide-seen:enabled").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)  # page.click may scroll, and so show more cards
    taken = shown_rows(page, ".decided")
    assert 1 < len(taken) <= on_screen < len(rows)
    assert (taken, progress(page).split()[0]) == (rows[: len(taken)], str(len(taken)))
    reload(page)
    page.click("#undo")
    assert shown_rows(page, ".decided") == rows[:1]


def test_reopening_returns_to_the_same_list_and_card(show, tmp_path):
    findings = pictured(random_findings(None, 900, 2))
    page = show(findings)
    open_kind(page, "blank")
    page.select_option("#suggested", label="class 1")
    page.click("#next")
    rows = shown_rows(page)
    press(page, "ArrowDown ArrowDown ArrowDown k")
    row = current_row(page)
    assert row == rows[19]  # Six cards fit across.
    page.evaluate("sessionStorage.clear()")  # as in a new tab
    show(findings, kind=None)
    assert (shown_rows(page), current_row(page)) == (rows, row)
    press(page, "k")  # It decides only a card that is in view.
    assert shown_rows(page, ".decided") == rows[18:20]


def test_two_tabs_keep_each_others_decisions(show, tmp_path):
    page = show(awkward_findings(tmp_path / "images"))
    other = page.context.new_page()
    other.goto(page.url)
    other.click(button(1, "keep"))
    page.wait_for_selector(".decided")
    other.close()
    page.click(button(2, "keep"))
    reload(page)
    assert shown_rows(page, ".decided") == [1, 2]


def test_a_browser_that_cannot_store_says_so_in_sight(show, tmp_path):
    page = show(pictured(random_findings(None, 200, 30)))
    assert not page.is_visible(".bar .unsaved")
    page.evaluate(f"() => {{ {BLOCK_STORAGE} }}")
    page.click(button(shown_rows(page)[-1], "keep"))
    assert page.evaluate("scrollY") > 1000
    assert 0 < page.locator(".bar .unsaved").bounding_box()["y"] < 100
    assert progress(page).startswith("1 of")
    page.locator("#cards .picture").last.click()
    assert page.is_visible("#viewer .unsaved")

    blocked = page.context.new_page()
    blocked.add_init_script(BLOCK_STORAGE)
    blocked.goto(page.url)
    blocked.wait_for_selector("[data-ready]")
    assert blocked.is_visible(".bar .unsaved")  # before any work is put at risk
    blocked.close()


def test_two_people_share_the_work_through_a_file(show, tmp_path):
    page = show(awkward_findings(tmp_path / "images"))
    press(page, "a x c k")  # rows 1, 2, 3 and 8
    theirs = download(page, tmp_path / "theirs.json", "#save")
    sheet = downloaded_sheet(page, tmp_path)
    forget(page)
    page.click(button(1, "keep"))
    page.click(button(0, "keep"))
    assert "theirs.json: 3. Yours were kept where it differs: 1" in load(page, theirs)
    assert page.get_attribute(button(1, "keep"), "aria-pressed") == "true"
    page.get_by_text("Use the loaded ones").click()
    kept = {"checked": "yes", "reviewed": "yes", "label_before": sheet[0]["label"]}
    assert downloaded_sheet(page, tmp_path) == [sheet[0] | kept, *sheet[1:]]
    press(page, "u u")
    assert shown_rows(page, ".decided") == [1, 0]


def test_a_bad_file_of_decisions_changes_nothing(show, tmp_path):
    page = show(awkward_findings(tmp_path / "images"))
    press(page, "a x")
    saved = download(page, tmp_path / "saved.json", "#save")
    text = saved.read_text()
    press(page, "u u")
    for cause, damaged in {
        "cut short": text[:-20],
        "holds no decisions": "null",
        "newer page": text.replace('"version": 2', '"version": 3'),
        "another run": text.replace("wsc-review-", "wsc-review-0"),
        "spot check": text.replace('"reached": 0', '"reached": 99'),
        "Its classes": text.replace('"classes": [', '"classes": [7,'),
        "Decision 2 names": text.replace('"exclude"', '"<b>"'),
    }.items():
        saved.write_text(damaged)
        assert cause in load(page, saved)
        assert progress(page).startswith("0 of")
