"""The page's spot check, in headless Chromium, against the estimator's arithmetic."""

import dataclasses

import numpy as np
import pytest

from tests.fit.audit.examples import random_findings
from tests.fit.audit.reviewing import (
    button,
    download,
    downloaded_sheet,
    forget,
    load,
    marked,
    open_kind,
    press,
    reload,
    shown_rate,
    spot_row,
)
from wsc_jax.estimator.spot_check import CheckedRate, checked_rate
from wsc_jax.fit.audit.report import describe, summary

pytestmark = pytest.mark.slow


def in_python(findings, sheet):
    """The checked rate, from nothing of the page but its full sheet."""
    chance = np.array([float(cells["draw_chance"] or 0) for cells in sheet])
    wrong = [
        np.nan
        if not (cells["reviewed"] and cells["label"]) or cells["excluded"]
        else float(not {*cells["label"].split("|")} <= {*cells["label_before"].split("|")})
        for cells in sheet
    ]
    is_open = findings.counted & ~findings.settled
    removed = np.array([bool(cells["excluded"] or not cells["label"]) for cells in sheet])
    return checked_rate(findings.score, findings.counted, is_open, chance, np.array(wrong), removed)


def assert_agrees(page, findings, folder):
    sheet = downloaded_sheet(page, folder)
    expected, carried = in_python(findings, sheet), CheckedRate.from_json(sheet[0]["spot_check"])
    np.testing.assert_allclose(np.hstack(carried), np.hstack(expected), rtol=1e-3, atol=1e-4)
    assert shown_rate(page) == pytest.approx([expected.rate, *expected.interval], abs=5.1e-4)
    return expected


def test_the_rate_is_pythons_and_narrows_and_skipped_rows_widen_it(show, tmp_path):
    rows = np.arange(900)
    findings = random_findings(None, 900, 4)
    findings = dataclasses.replace(findings, checked=rows % 20 == 0, excluded=rows % 50 == 1)
    drawn, rng = findings.sections["spot"], np.random.default_rng(0)
    true = [rng.choice(4, p=belief / belief.sum()) for belief in findings.posterior.astype(float)]
    page = show(findings)
    press(page, "a k a c x")  # Decisions in a list are not drawn, and only bound the rate.
    open_kind(page, "spot")
    assert page.inner_text("#spot-title") == "Check 100 labels, and know how many are wrong"

    def answer_up_to(position):
        while (row := spot_row(page)) in drawn[:position]:
            press(page, str(true[row] + 1))
        return np.ptp(assert_agrees(page, findings, tmp_path).interval)

    widths = [answer_up_to(position) for position in (1, 12, 40)]
    assert widths == sorted(widths, reverse=True)
    press(page, "s s x s")
    assert page.inner_text("#spot-skipped b") == "4"
    assert np.ptp(assert_agrees(page, findings, tmp_path).interval) > widths[-1]
    reload(page)
    answer_up_to(100)
    assert page.is_visible("#spot-end")
    checked = assert_agrees(page, findings, tmp_path)
    assert checked.answered + checked.skipped == 100
    left, least, most = (round(count) for count in checked.remaining)
    assert page.inner_text("#spot-left").endswith(f"About {left} are left ({least} to {most}).")
    decided = marked(downloaded_sheet(page, tmp_path), "reviewed")
    is_open = findings.counted & ~findings.settled & ~np.isin(rows, decided)
    finds = checked.calibrated(np.sort(findings.score[is_open])[-100:]).sum()
    assert page.inner_text("#spot-next") == f"The next 100 suspects would find about {finds:.0f}."

    page.click("#spot-revisit")
    assert spot_row(page) in drawn[:44]
    press(page, "k")
    assert assert_agrees(page, findings, tmp_path).skipped == checked.skipped - 1
    press(page, "s s s")
    page.click("#spot-more")
    answer_up_to(103)

    later = dataclasses.replace(findings, checked_rate=checked)
    assert f"{checked.rate:.1%} were wrong before the review" in describe(later, "", "")
    assert summary(later)["spot_check"]["error_rate_interval"] == list(checked.interval)


def test_a_small_set_is_checked_whole_and_its_rate_is_then_exact(show, tmp_path):
    findings = random_findings(None, 12, 3)
    page = show(findings, kind=None)
    assert page.inner_text("#spot-title").startswith("Check 8 labels")
    other = int(findings.labels.candidates[spot_row(page)].argmin())
    press(page, f"{other + 1} " + "k " * 8)
    assert shown_rate(page) == [0.125] * 3
    assert page.inner_text("#wrong-labels b") == "0.0%"
    assert page.inner_text("#wrong-labels").endswith("12.5% before the review")
    assert "Every label has been checked" in page.inner_text("#done")
    assert not page.is_visible("#spot-more")
    assert_agrees(page, findings, tmp_path)


def test_nothing_shows_what_the_model_thinks(show, tmp_path):
    findings = random_findings(None, 90, 12)
    page = show(findings, kind=None)
    row = spot_row(page)
    assert row == findings.sections["spot"][0]
    assert page.inner_text("#spot-label") == " | ".join(findings.given(row))
    assert "%" not in page.inner_text("#spot")
    press(page, "a ArrowRight o")
    options = page.locator("#picker li")
    assert options.all_inner_texts() == list(findings.class_names)
    assert {option.get_attribute("data-hint") for option in options.all()} <= {"", "given"}
    assert (spot_row(page), page.inner_text("#progress")[:4]) == (row, "0 of")


def test_the_draw_is_undone_saved_and_loaded_with_the_decisions(show, tmp_path):
    findings = random_findings(None, 90, 3)
    drawn, page = findings.sections["spot"], show(findings, "all")
    page.fill("#search", findings.files[drawn[1]])
    page.click(button(drawn[1], "keep"))
    open_kind(page, "spot")
    press(page, "k s k u")  # The second row is not asked again.
    assert spot_row(page) == drawn[3]
    sheet = downloaded_sheet(page, tmp_path, "#download-decisions")
    by_file = {cells["file"]: cells for cells in sheet}
    reached = [by_file.pop(findings.files[row]) for row in drawn[:3]]
    assert ([cells["reviewed"] for cells in reached], by_file) == (["yes", "yes", ""], {})
    chances = [float(cells["draw_chance"]) for cells in reached]
    assert chances == pytest.approx(findings.draw.chances(3))
    saved = download(page, tmp_path / "work.json", "#save")
    forget(page)
    load(page, saved)
    assert downloaded_sheet(page, tmp_path, "#download-decisions") == sheet
