"""The page's spot check, in headless Chromium, against the estimator's arithmetic."""

import dataclasses
import json

import numpy as np
import pytest
from scipy.special import expit

from tests.fit.audit.examples import findings_of, random_findings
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
from wsc_jax.estimator.spot_check import CheckedRate, checked_rate, draw
from wsc_jax.fit.audit.report import describe, summary

pytestmark = pytest.mark.slow


def in_python(findings, sheet):
    """The checked rate, from nothing of the page but its full sheet."""
    chance = np.array([float(cells["draw_chance"] or 0) for cells in sheet])
    wrong = [
        1.0
        if cells["excluded"] == "none of these classes"
        else np.nan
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


def hidden_mistakes(rows=400):
    """Every tenth label is wrong, and the model is sure of that."""
    true, given = np.zeros(rows, int), (np.arange(rows) % 10 == 0).astype(int)
    posterior = np.eye(2)[true] * 0.998 + 0.001
    return findings_of(None, [*map(str, range(rows))], "ab", np.eye(2)[given], posterior)


def test_removed_errors_are_not_left_and_the_page_says_when_the_review_is_done(show, tmp_path):
    findings = dataclasses.replace(hidden_mistakes(), workdir="/my run")
    page = show(findings, kind=None)
    press(page, "1 " * 40)
    before = assert_agrees(page, findings, tmp_path)
    assert before.remaining[0] == pytest.approx(40 - before.found, abs=1)
    open_kind(page, "suspect")
    page.check("#undecided")
    wrong = [row for row in range(0, 400, 10) if row not in findings.sections["spot"][:40]]
    press(page, " ".join("xcn"[at % 3] for at in range(len(wrong) - 1)))
    assert not page.is_visible("#done")
    press(page, "a")
    assert "100 suspects would find about 0 wrong" in page.inner_text("#done")
    open_kind(page, "spot")
    after = assert_agrees(page, findings, tmp_path)
    assert after.remaining[0] < 1
    assert after.rate == pytest.approx(before.rate)

    later = {"checked_rate": after, "checked": np.arange(400) % 10 == 0}
    findings = dataclasses.replace(findings, identity="next", **later)
    assert summary(findings)["spot_check"]["done"]
    assert "wsc clean '/my run' --out '/my run-clean'" in show(findings).inner_text("#done")


# Each round draws 60 labels, corrects the 20 most suspect, and excludes 10 at random.
ROUNDS = """async (worlds) => {
  const { checkedRate, overRounds } = await import("arithmetic.js");
  return worlds.map(({ logOdds, isWrong, rounds }) => {
    let earlier = null;
    return rounds.map(({ open, drawn, checked, removed }) => {
      const wrong = new Map(checked.map((row) => [row, isWrong[row]]));
      const round = { logOdds, labels: open.length, open, drawn: new Map(drawn), wrong, removed };
      earlier = overRounds(earlier, checkedRate(round), round);
      return [...earlier.remaining, ...earlier.interval];
    });
  });
}"""


def test_over_three_rounds_the_intervals_hold_the_truth_and_narrow(show):
    rng, worlds, truths = np.random.default_rng(0), [], []
    for seed in range(60):
        is_wrong, is_open = rng.random(600) < 0.2, np.ones(600, bool)
        log_odds, rounds = rng.normal(-3.5 + 3 * is_wrong, 1.5), []
        for number in range(3):
            order, rows = draw(expit(log_odds), is_open, 3 * seed + number), np.flatnonzero(is_open)
            others = np.setdiff1d(rows, order.rows[:60])
            others = others[np.argsort(-log_odds[others])]
            checked, removed = [*order.rows[:60], *others[:20]], rng.choice(others[20:], 10, False)
            drawn = np.column_stack([order.rows[:60], order.chances(60)])
            parts = {"open": rows, "drawn": drawn, "checked": checked, "removed": removed}
            rounds.append({name: np.array(part).tolist() for name, part in parts.items()})
            is_open[[*checked, *removed]] = False
            truths.append([(is_wrong & is_open).sum(), is_wrong.mean()])
        worlds.append(
            {"logOdds": log_odds.tolist(), "isWrong": (1 * is_wrong).tolist(), "rounds": rounds}
        )
    page = show(hidden_mistakes(10), kind=None)
    figures = page.evaluate(f"text => ({ROUNDS})(JSON.parse(text))", json.dumps(worlds))
    left, least, most, low, high = np.array(figures).transpose(2, 0, 1)
    errors, rate = np.reshape(truths, (60, 3, 2)).transpose(2, 0, 1)
    assert ((least <= errors) & (errors <= most)).mean(axis=0).min() >= 0.9
    assert ((low <= rate) & (rate <= high)).mean(axis=0).min() >= 0.9
    assert np.abs((left - errors).mean(axis=0)).max() < 5
    assert (np.diff((most - least).mean(axis=0)) < 0).all()
