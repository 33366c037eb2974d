"""A decision changes only by an action that is aimed at its card, in headless Chromium."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from tests.fit.audit.examples import findings_of, inspected_findings, pictured, random_findings
from tests.fit.audit.reviewing import (
    button,
    current_row,
    decide_seen,
    download,
    downloaded_sheet,
    forget,
    load,
    marked,
    notice,
    open_kind,
    press,
    progress,
    reload,
    shown_rows,
)

pytestmark = pytest.mark.slow


def suspects(rows, names=("cat", "dog", "ship")):
    """Each is labeled with the first class and looks like the second. They rank in their order."""
    posterior = np.zeros((rows, len(names)))
    posterior[:, 1] = np.linspace(0.99, 0.6, rows)
    posterior[:, 0] = 1 - posterior[:, 1]
    files, given = [f"{row}.png" for row in range(rows)], [np.arange(len(names)) == 0] * rows
    return pictured(findings_of(None, files, names, given, posterior))


def decided(page):
    return int(progress(page).split()[0])


def test_space_after_a_click_presses_no_button_again(show):
    page = show(suspects(150))
    page.click(button(2, "accept"))
    press(page, "Space")
    assert page.get_attribute("#enlarged .card", "data-row") == "2"
    press(page, "Space")
    page.evaluate("scrollTo(0, 900)")
    press(page, "Space")
    page.wait_for_function("() => scrollY > 900")
    assert shown_rows(page, ".decided") == [2]
    page.click("#next")
    press(page, "Space Space")
    assert (page.input_value("#page"), current_row(page)) == ("2", 48)


def test_the_place_follows_the_viewer_and_the_last_card_is_decided_once(show, tmp_path):
    page = show(suspects(13))
    page.click("#cards [data-row='0'] .picture")
    press(page, "a " * 10 + "Escape")
    assert current_row(page) == 10
    press(page, "k k k x")
    assert "last image" in notice(page)
    reload(page)
    press(page, "x ArrowLeft Space k x c Escape x")
    labels = [cells["label"] for cells in downloaded_sheet(page, tmp_path)]
    assert (labels, progress(page)) == (["dog"] * 10 + ["cat"] * 3, "13 of 13 decided · 10 changed")


def test_accepting_many_takes_only_suggestions_that_were_on_the_screen(show):
    page = show(suspects(60))
    picture = page.locator("#cards [data-row='6'] .picture").bounding_box()
    pager = page.locator("#list-pager").bounding_box()
    window = int(picture["y"] + picture["height"] + pager["height"]) + 2
    page.set_viewport_size({"width": 1280, "height": window})  # the second row's pictures, whole
    page.wait_for_timeout(300)
    decide_seen(page, "Accept the 6 ")
    assert shown_rows(page, ".decided") == list(range(6))


def test_accepting_many_vouches_for_no_outlier_and_no_card_without_a_suggestion(show, tmp_path):
    is_outlier = np.isin(np.arange(12), [5, 6])
    page = show(pictured(inspected_findings(None, is_outlier=is_outlier)))
    page.set_viewport_size({"width": 1280, "height": 1400})
    assert {1, 5, 6} < set(shown_rows(page))
    decide_seen(page, "Accept the 1 ")
    assert marked(downloaded_sheet(page, tmp_path), "reviewed") == [1]


def pairs():
    """Three pairs of twins. The first copy of the last has no label."""
    given = [[True, False]] * 4 + [[False, False], [True, False]]
    files, posterior = [f"{row}.png" for row in range(6)], np.tile([0.9, 0.1], (6, 1))
    twins = np.arange(6) // 2
    return pictured(findings_of(None, files, "ab", given, posterior, duplicate_group=twins))


def test_the_copy_that_stays_is_shown_labeled_and_vouched_for(show, tmp_path):
    page = show(pairs(), "twins")
    assert shown_rows(page) == [0, 1, 2, 3, 5, 4]
    page.click(button(1, "keep"))
    page.click(button(2, "clear"))
    fates = page.locator("#cards .fate").all_inner_texts()
    assert fates == ["spare", "stays", "stays", "stays", "stays", "spare"]
    decide_seen(page, "Exclude the 2 spare")
    sheet = downloaded_sheet(page, tmp_path)
    assert (marked(sheet, "excluded"), marked(sheet, "checked")) == ([0, 4], [1, 2])
    assert page.inner_text("#kinds [value=twins] span") == "6 / 6"
    page.check("#undecided")
    assert shown_rows(page) == []


def test_a_merge_that_leaves_no_copy_warns(show, tmp_path):
    page = show(pairs(), "twins")
    page.click(button(3, "exclude"))
    theirs = download(page, tmp_path / "theirs.json", "#save")
    forget(page)
    page.click(button(2, "exclude"))
    assert "no copy stays now: 1" in load(page, theirs)
    page.get_by_text("Show the twins").click()
    assert current_row(page) == 2
    assert page.inner_text("#cards .current .fate") == "no copy stays"


def test_the_place_outlives_a_reload_a_filter_and_another_tab(show):
    page = show(suspects(150))
    page.click("#next")
    page.click(button(50, "accept"))
    page.check("#undecided")
    assert current_row(page) == 51
    page.click(button(55, "keep"))
    reload(page)
    assert (current_row(page), page.input_value("#page")) == (56, "2")
    open_kind(page, "all")
    press(page, "ArrowRight")
    open_kind(page, "suspect")
    assert current_row(page) == 56
    page.fill("#search", "14")
    assert current_row(page) == 14
    page.fill("#search", "")
    page.locator("#search").press("Enter")
    press(page, "k")
    assert shown_rows(page, ".decided") == [56]


def test_a_filter_keeps_the_keys_only_while_it_is_typed_in(show):
    page = show(suspects(20, ["cat", "ax", "cax"]))
    page.click("#given")
    page.select_option("#given", label="cat")
    press(page, "Escape ArrowRight a")
    assert (page.input_value("#given"), shown_rows(page, ".decided")) == ("0", [1])
    page.click("#search")
    press(page, "Shift+Tab a x")
    assert (page.input_value("#suggested"), decided(page)) == ("1", 1)
    press(page, "Enter k")
    assert shown_rows(page, ".decided") == [0, 1]


def test_the_keys_work_in_a_low_window_after_a_page_turn(show):
    page = show(suspects(150))
    page.set_viewport_size({"width": 910, "height": 433})
    page.click("#next")
    press(page, "a " * 50)
    assert (decided(page), current_row(page)) == (50, 98)
    card = page.locator("#cards .current").bounding_box()
    bar = page.locator(".bar").bounding_box()
    assert bar["height"] <= card["y"] < card["y"] + card["height"] <= 433


def test_no_key_decides_a_card_that_the_pager_covers(show):
    page = show(suspects(30))
    page.set_viewport_size({"width": 1366, "height": 657})
    press(page, "ArrowDown")
    page.evaluate("scrollBy(0, -90)")  # Its picture shows, but not its choices.
    press(page, "a")
    assert decided(page) == 0
    press(page, "a")
    card, pager = (page.locator(one).bounding_box() for one in (".decided", "#list-pager"))
    assert card["y"] + card["height"] <= pager["y"]


def test_typing_finds_the_class_that_was_meant(show, tmp_path):
    names = [f"class {number}" for number in range(200)]
    names += ["171", "17", "Ford F-150 Raptor", "Ford F-150", "C++", "C", "+"]
    typed = {"class 171": 171, "class 17": 17, "171": 200, "17": 201, "ford f150": 203}
    typed |= {"181": 181, "18": 18, "f 150 rap": 202, "c++": 204, "c": 205, "+": 206}
    page = show(suspects(12, names))
    for text in typed:
        press(page, "o")
        page.keyboard.type(text)
        press(page, "Enter")
    labels = [cells["label"].lstrip("'") for cells in downloaded_sheet(page, tmp_path)]
    assert labels[:11] == [names[index] for index in typed.values()]


def test_quick_clicks_in_the_viewer_each_count_and_an_undo_says_what_it_did(show):
    page = show(suspects(20))
    press(page, "Space")
    page.hover("#enlarged [data-action=accept]")
    for clicks in range(1, 6):
        page.mouse.down(click_count=clicks)
        page.mouse.up(click_count=clicks)
        page.wait_for_timeout(200)
    assert shown_rows(page, ".decided") == list(range(5))
    press(page, "u")
    assert page.is_visible("#viewer #notice")
    assert notice(page) == "Undone: 4.png is undecided again, not dog."


def test_an_undo_leaves_another_tabs_work(show):
    page = show(suspects(20))
    press(page, "a a")
    other = page.context.new_page()
    other.goto(page.url)
    other.click(button(1, "exclude"))
    other.click(button(5, "keep"))
    page.wait_for_selector("#cards [data-row='5'].decided")
    press(page, "u")
    assert "another tab" in notice(page)
    press(page, "u u")
    other.wait_for_selector("#cards [data-row='0']:not(.decided)")
    assert shown_rows(other, ".decided") == shown_rows(page, ".decided") == [1, 5]
    other.close()


def test_conflicts_can_be_looked_at_and_a_newer_decision_is_not_overwritten(show, tmp_path):
    page = show(suspects(20))
    press(page, "a a a a")
    theirs = download(page, tmp_path / "theirs.json", "#save")
    forget(page)
    press(page, "k o s h Enter k k")
    assert "differs: 4" in load(page, theirs)
    page.click(button(3, "exclude"))
    page.get_by_text("Use the loaded ones").click()
    assert progress(page) == "4 of 20 decided · 3 changed · 1 excluded"
    press(page, "u")
    reload(page)
    open_kind(page, "conflicts")
    assert page.locator("#cards [data-action=theirs] b").all_inner_texts() == ["dog"] * 3
    assert "K keep mine" in page.inner_text(".keys")
    press(page, "t k")
    assert page.inner_text("#kinds [value=conflicts] span") == "1"
    labels = [cells["label"] for cells in downloaded_sheet(page, tmp_path)]
    assert labels[:3] == ["dog", "ship", "cat"]  # K keeps the reviewer's own, as the page says.


class Model:
    """A reviewer's idea of the page: what was decided, and the steps that can be taken back."""

    def __init__(self, findings):
        self.findings, self.decisions, self.steps = findings, {}, []

    def choice(self, row, action):
        given = np.flatnonzero(self.findings.labels.candidates[row]).tolist()
        given *= bool(self.findings.labels.labeled[row])
        if action == "accept":
            action = int(self.findings.offered[row])
        return "keep" if given == [action] or (action == "clear" and not given) else action

    def follow(self, move):
        """Applies what `move` was aimed at, and checks that the page did that and no more."""
        before, now = dict(self.decisions), dict(move["decisions"])
        if move["kind"] == "undo" and self.steps:
            self.decisions = self.steps.pop()
            assert move["notice"].startswith("Undone")
        elif move["kind"] == "bulk":
            fresh = {row: choice for row, choice in now.items() if row not in before}
            assert len(fresh) == move["promised"]
            assert set(fresh) <= set(move["shown"])
            assert all(now[row] in (self.choice(row, "accept"), "exclude") for row in fresh)
            self.decisions |= fresh
        elif move["kind"] in ("decide", "pick") and (row := move["row"]) is not None:
            choice = self.choice(row, move["action"])
            if move["toggles"] and before.get(row) == choice:
                del self.decisions[row]
            elif move["action"] != "skip":
                self.decisions[row] = choice
        if move["kind"] != "undo" and (self.decisions != before or move["checksMore"]):
            self.steps = [*self.steps[-199:], before]
        assert now == self.decisions, move["kind"]
        assert move["pressed"] == [row for row in move["cards"] if row in now]
        if move["kind"] == "decide" and not move["toggles"] and move["row"] is not None:
            assert move["current"] != move["row"]  # Or the next key would overwrite it.


def test_thousands_of_random_moves_do_what_a_simple_model_says(show):
    rows = np.arange(170)
    findings = dataclasses.replace(
        pictured(random_findings(None, len(rows), 4)),
        is_outlier=rows % 17 == 0,
        duplicate_group=np.where(rows < 24, rows // 2, -1),
    )
    page, model, kinds = show(findings), Model(findings), []
    player = (Path(__file__).parent / "player.js").read_text()
    for seed in range(10):
        page.set_viewport_size({"width": 910, "height": (433, 900)[seed % 2]})
        for move in json.loads(page.evaluate(player, {"seed": seed, "moves": 250})):
            model.follow(move)
            kinds.append(move["kind"] if move.get("row", 0) is not None else "")
        place = page.evaluate("document.querySelector('#cards .current')?.dataset.row")
        keeps_cards = page.is_visible("#list") and not page.is_checked("#undecided")
        reload(page)
        if keeps_cards and place:
            assert current_row(page) == int(place)
    assert kinds.count("decide") > 500
    assert kinds.count("undo") > 100
    assert kinds.count("bulk") > 3
