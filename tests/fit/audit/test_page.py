"""Finding and judging images on the review page, as a person would, in headless Chromium."""

import csv
import dataclasses
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.fit.audit.examples import (
    CLASSES,
    ROWS,
    awkward_findings,
    findings_of,
    inspected_findings,
    random_findings,
    with_images,
)
from tests.fit.audit.reviewing import (
    button,
    current_row,
    decide_seen,
    download,
    downloaded_sheet,
    marked,
    open_kind,
    press,
    progress,
    reload,
    shown_rows,
)
from wsc_jax.fit.audit import pictures
from wsc_jax.fit.audit.findings import Annotator
from wsc_jax.fit.audit.pictures import PREVIEW_FOLDER
from wsc_jax.fit.audit.report import audit_files
from wsc_jax.fit.intake import SheetOptions, read_folder

pytestmark = pytest.mark.slow
GIVEN = {file: set(classes) for file, classes, _ in ROWS}
FILES = list(GIVEN)
CUT_OFF = """all => all.filter(
  one => one.scrollWidth > one.clientWidth + 1 || one.scrollHeight > one.clientHeight + 1
)"""
EVERY_PAGE = """() => {
  const rows = [];
  for (const next = document.getElementById("next"); ; next.click()) {
    for (const card of document.querySelectorAll("#cards .card")) rows.push(+card.dataset.row);
    if (next.disabled) return rows;
  }
}"""


def downloaded_labels(page, findings):
    """The downloaded sheet as `fit` reads it: file -> indices into CLASSES."""
    sheet = download(page, findings.root.parent / "reviewed.csv")
    folder = read_folder(findings.root, sheet, SheetOptions())
    classes = np.array([CLASSES.index(name) for name in folder.class_names])
    return {
        file: set(classes[candidates]) if labeled else set()
        for file, candidates, labeled in zip(folder.files, *folder.labels, strict=True)
    }


def wait_for_picture(page, selector, width, height):
    page.wait_for_function(
        """([selector, size]) => {
          const image = document.querySelector(selector + " img");
          return `${[image?.naturalWidth, image?.naturalHeight]}` === `${size}`;
        }""",
        arg=[selector, [width, height]],
    )


def test_names_stay_text_and_an_untouched_sheet_keeps_every_label(show, tmp_path):
    findings = awkward_findings(
        tmp_path / "<i>images",
        history=[{"epoch": 1.0, "train_loss": 2.0, "loss/<b>": 1.0}],
        unreadable={"<u>.png": "<script>"},
        annotators=[Annotator("<script>window.ran=1</script>", 9, 0.5, np.eye(4)[[1, 1, 2, 3]])],
    )
    page = show(findings)
    assert page.inner_text("h1 span") == "<i>images"
    assert page.inner_text("#wrong-labels b") == "about 44.4%"
    assert page.locator("#cards .file").all_inner_texts() == [FILES[r] for r in (1, 2, 3, 8, 0)]
    assert page.locator("#cards [data-row='1'] b").all_inner_texts() == [CLASSES[0], CLASSES[1]]
    assert page.locator(".matrix [scope=row]").all_inner_texts() == list(CLASSES)
    assert page.locator("#unreadable td").all_inner_texts() == ["<u>.png", "<script>"]
    assert page.locator("#annotators td").all_inner_texts() == [
        *("<script>window.ran=1</script>", "9", "50.0%"),
        f"takes {CLASSES[0]} for {CLASSES[1]}",
    ]
    assert "Loss term: <b>" in page.locator("#training figcaption").last.inner_text()
    page.wait_for_selector("#cards img.tiny")
    press(page, "Space o")
    assert page.locator("#comparisons b").all_inner_texts() == [CLASSES[0], CLASSES[1]]
    assert sorted(page.locator("#picker li").all_inner_texts()) == sorted(CLASSES)
    press(page, "Escape Escape")
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 4]

    assert downloaded_labels(page, findings) == GIVEN
    sheet = (tmp_path / "reviewed.csv").read_bytes().decode()
    assert sheet.startswith("\ufefffile,label,checked,excluded,reviewed,")
    assert not any(cell.startswith("=") for row in csv.reader(sheet.splitlines()) for cell in row)


def test_a_review_by_mouse(show, tmp_path):
    findings = awkward_findings(tmp_path / "images")
    page = show(findings)
    for row, action in [(1, "accept"), (2, "clear"), (3, "accept"), (3, "accept")]:
        page.click(button(row, action))
    open_kind(page, "blank")
    page.click(button(7, "other"))
    page.get_by_role("option", name=CLASSES[0]).last.click()
    decide_seen(page, "Accept the 1 ")
    reload(page)
    assert progress(page) == "4 of 9 decided · 4 changed"
    assert page.inner_text("#cards [data-row='7'] [aria-pressed=true]") == CLASSES[0]
    changes = {FILES[1]: {1}, FILES[2]: set(), FILES[7]: {0}, FILES[6]: {3}}
    assert downloaded_labels(page, findings) == GIVEN | changes
    page.click("#reset")
    assert progress(page).startswith("0 of 9")


def test_a_review_by_keyboard(show, tmp_path):
    findings = awkward_findings(tmp_path / "images")
    page = show(findings)
    press(page, "k a")  # rows 1 and 2
    press(page, "a u o Escape o b l a c k Enter")  # row 3; typing in the picker decides nothing
    press(page, "ArrowRight c")  # skips row 8 and clears row 0
    press(page, "/ x Backspace")  # nor does typing in the search
    assert progress(page) == "4 of 9 decided · 3 changed"
    changes = {FILES[2]: {2}, FILES[3]: {2}, FILES[0]: set()}
    assert downloaded_labels(page, findings) == GIVEN | changes


def test_every_flagged_ambiguous_and_blank_image_is_reached(show, tmp_path):
    findings = random_findings(tmp_path / "moved away", 1500, 5)
    page, flagged = show(findings), findings.flagged
    for kind, wanted, former_cap in [
        ("suspect", flagged, 360),
        ("ambiguous", findings.ambiguous & ~flagged, 120),
        ("blank", ~findings.labels.labeled, 120),
    ]:
        open_kind(page, kind)
        assert wanted.sum() > former_cap
        assert sorted(page.evaluate(EVERY_PAGE)) == np.flatnonzero(wanted).tolist()
    assert (
        page.locator("#cards .missing").first.inner_text() == "Image moved, changed or unreadable"
    )
    assert page.is_disabled("#decide-seen")


def test_filters_by_class_pair_and_name_and_the_matrix_open_their_images(show, tmp_path):
    findings = random_findings(None, 150, 4)
    given = findings.labels.candidates & findings.labels.labeled[:, None]
    page = show(findings)

    def shows(wanted):
        return wanted.any() and sorted(shown_rows(page)) == np.flatnonzero(wanted).tolist()

    page.select_option("#given", label="class 1")
    assert shows(findings.flagged & given[:, 1])
    page.select_option("#suggested", label="class 2")
    assert shows(findings.flagged & given[:, 1] & (findings.suggested == 2))
    for label, suggested in [(3, 0), (2, 2)]:
        cell = page.locator(f".matrix [data-given='{label}'][data-suggested='{suggested}']")
        cell.click()
        assert shows(given[:, label] & (findings.suggested == suggested))
        assert int(cell.inner_text()) == len(shown_rows(page))

    page.click("#unfilter")
    open_kind(page, "suspect")
    page.fill("#search", "PHOTOS\\000002")  # a blank row, so it is not among the suspects
    assert shown_rows(page) == []
    page.click("#elsewhere")
    assert shown_rows(page) == [2]
    page.click(button(2, "accept"))
    page.check("#undecided")
    assert shown_rows(page) == []


def test_photos_are_whole_and_enlarge_beside_examples(show, tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"), size=(1000, 250))
    requests = []
    page = show(findings, previews=True)
    page.on("request", note := lambda request: requests.append(request.url))
    reload(page)
    wait_for_picture(page, "#cards [data-row='6']", 224, 56)
    assert (
        page.eval_on_selector("#cards img", "image => getComputedStyle(image).objectFit")
        == "contain"
    )
    assert not [url for url in requests if PREVIEW_FOLDER in url]
    page.remove_listener("request", note)

    page.click("#cards [data-row='6'] .picture")
    wait_for_picture(page, "#enlarged", 800, 200)
    assert page.locator("#enlarged img").bounding_box()["width"] > 600
    captions = page.locator("#comparisons figcaption").all_inner_texts()
    examples = page.locator("#comparisons figure").evaluate_all(
        "all => all.map(one => [...one.querySelectorAll(':has(> img)')].map(e => e.title))"
    )
    assert captions == ["Given: cat", "Suggested: dog"]
    assert examples == [["0.png", "9.png", "11.png"], ["2.png", "10.png"]]
    press(page, "ArrowLeft")
    assert page.locator("#comparisons figcaption").first.inner_text() == "Twins: 1"
    press(page, "a Escape")
    assert (shown_rows(page, ".decided"), current_row(page)) == ([1], 6)

    shutil.rmtree(tmp_path / PREVIEW_FOLDER)  # as when the page is mailed
    page = show(findings)
    press(page, "Space")
    wait_for_picture(page, "#enlarged", 224, 56)


def test_images_that_do_not_fit_in_the_page_come_from_the_folder(show, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_BYTES", 0)
    findings = with_images(inspected_findings(tmp_path / "images", workdir="/run"))
    page = show(findings)
    assert PREVIEW_FOLDER in page.inner_text("#cards [data-row='6'] .missing")
    page.wait_for_selector("#no-pictures:has-text('wsc audit /run --all-pictures')")
    press(page, "a x o")
    assert (progress(page)[:4], page.locator("#cards button:visible").count()) == ("0 of", 0)

    whole = tmp_path / "mailed.html"
    whole.write_bytes(audit_files(findings, all_pictures=True)["audit-all-pictures.html"])
    wait_for_picture(show(whole), "#cards [data-row='6']", 12, 8)
    assert not page.is_visible("#no-pictures")
    wait_for_picture(show(findings, previews=True), "#cards [data-row='6']", 12, 8)


def test_an_image_that_was_not_asked_about_comes_from_the_image_folder(show, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "FILL_UP_TO", 0)
    findings = awkward_findings(tmp_path / "my #1 images", checked=np.arange(9) == 3)
    assert 3 not in pictures.pictured_rows(findings)
    wait_for_picture(show(findings, "all"), "#cards [data-row='3']", 8, 8)


def test_look_alikes_stand_together_and_none_is_offered_for_exclusion(show, tmp_path):
    groups = np.array([-1, -1, 0, 0, 0, 1, -1, -1, -1, 1, 2, 2])  # The first are only twins.
    findings = inspected_findings(tmp_path, groups=groups, group_note="By <b>features</b>.")
    page = show(with_images(findings), "alike")
    assert shown_rows(page) == [11, 10, 9, 5]
    assert page.locator("#cards .tags:has-text('labels conflict')").count() == 2
    assert "By <b>features</b>." in page.inner_text("#kind-note")
    press(page, "x")
    assert (progress(page)[:4], page.locator("#cards [data-action=exclude]").count()) == ("0 of", 0)


def test_a_box_is_cropped_on_its_card_and_drawn_on_its_photo(show, tmp_path):
    Image.new("RGB", (400, 200), "teal").save(tmp_path / "a, b.png")
    files = ["a, b.png#xywh=100,50,200,100", "a, b.png#xywh=0,0,30,30"]
    given, posterior = [[1, 0], [0, 1]], np.array([[0.1, 0.9], [0.2, 0.8]])
    findings = findings_of(tmp_path, files, "ab", given, posterior, groups=np.zeros(2, int))
    page = show(findings)
    width = page.wait_for_function("document.querySelector('#cards img').naturalWidth").json_value()
    assert 200 <= width < 300
    press(page, "Space")
    wait_for_picture(page, "#enlarged .photo", 400, 200)
    photo = page.locator("#enlarged .photo").bounding_box()
    box = page.eval_on_selector("#enlarged rect", "one => one.getBoundingClientRect().toJSON()")
    assert box["width"] == pytest.approx(photo["width"] / 2, abs=8)
    assert box["x"] - photo["x"] == pytest.approx(photo["width"] / 4, abs=8)
    press(page, "a Escape")
    sheet = downloaded_sheet(page, tmp_path, "#download-decisions")
    assert [(c["file"], c["box"], c["label"]) for c in sheet] == [
        ("a, b.png", "100 50 200 100", "b")
    ]
    table = audit_files(findings)["audit.csv"].decode("utf-8-sig").splitlines()
    assert (table[0][-14:], table[1][-18:]) == (",group,ask,box", ",0,,100 50 200 100")
    assert "conflict" not in table[1]


def test_a_double_click_or_a_held_key_decides_one_card(show, tmp_path):
    page = show(with_images(random_findings(tmp_path / "images", 60, 30)))
    rows = shown_rows(page)
    page.dblclick(button(rows[0], "accept"))
    assert shown_rows(page, ".decided") == rows[:1]

    def hold(key):
        for _ in range(4):
            page.keyboard.down(key)
        page.keyboard.up(key)

    press(page, "ArrowRight")
    hold("k")
    assert shown_rows(page, ".decided") == rows[:2]
    hold("o")
    assert page.input_value("#picker-search") == ""
    hold("Enter")
    assert shown_rows(page, ".decided") == rows[:3]
    assert page.locator("dialog[open]").count() == 0
    press(page, "Space")
    page.dblclick("#enlarged [data-action=keep]")
    assert shown_rows(page, ".decided") == rows[:4]
    press(page, "o")
    page.locator("#picker li").nth(8).dblclick()
    assert shown_rows(page, ".decided") == rows[:5]


def test_the_picker_among_200_long_names(show, tmp_path):
    names = [f"Breed {c} of the Épagneul, " + "with a long pedigree " * 4 for c in range(200)]
    findings = dataclasses.replace(random_findings(None, 30, 200), class_names=names)
    page = show(findings)
    first, second = shown_rows(page)[:2]
    press(page, "o")
    options = page.locator("#picker li")
    assert len(set(options.all_inner_texts())) == options.count() == 200
    assert options.first.get_attribute("id") == f"class-{findings.posterior[first].argsort()[-2]}"
    assert page.locator("#picker li, #cards b").evaluate_all(CUT_OFF) == []
    page.keyboard.type("epagn 137")
    assert options.count() == 1
    press(page, "Enter o")
    assert page.inner_text(button(first, "other")) == names[137].strip()
    assert page.inner_text("#picker .file") == findings.files[second]
    assert page.locator("#picker [data-hint=recent]").get_attribute("id") == "class-137"


def test_no_card_offers_a_class_twice(show, tmp_path):
    page = show(awkward_findings(tmp_path / "images"))
    assert page.locator("#cards [data-row='8'] b").all_inner_texts() == [CLASSES[3]]
    page.click("#cards [data-row='8'] .file")
    press(page, "a")
    assert page.get_attribute(button(8, "keep"), "aria-pressed") == "true"


def test_outliers_and_twins_are_excluded_and_earlier_marks_are_kept(show, tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"))
    page = show(findings)
    assert page.inner_text("#twin-counts") == "2\n1 in conflict, 1 across splits"
    assert not {7, 8} & set(shown_rows(page))
    page.click(button(6, "keep"))
    open_kind(page, "outliers")
    assert shown_rows(page) == [5]
    press(page, "x")
    open_kind(page, "twins")
    assert shown_rows(page) == [0, 1, 4, 2, 3]
    assert "labels conflict" in page.inner_text("#cards [data-row='1'] .tags")
    page.click(button(0, "exclude"))  # So row 1 is no longer spare.
    decide_seen(page, "Exclude the 2 spare copies")
    sheet = downloaded_sheet(page, tmp_path)
    assert (marked(sheet, "checked"), marked(sheet, "excluded")) == ([6, 7], [0, 2, 3, 5, 8])
    assert [cells["split"] for cells in sheet] == list(findings.split)
    assert [[cells["label"]] for cells in sheet] == [findings.given(row) for row in range(12)]

    open_kind(page, "all")
    page.click(button(8, "accept"))
    assert downloaded_sheet(page, tmp_path)[8] == {
        **{"file": "8.png", "label": "cat", "split": "train"},
        **{
            "checked": "yes",
            "excluded": "",
            "reviewed": "yes",
            "label_before": "dog",
            "draw_chance": "",
            "chosen": "",
            "spot_check": "",
        },
    }


def test_the_range_leads_or_gives_way_to_a_caution(show, tmp_path):
    rate = {"estimated_error_rate": 0.125, "error_rate_interval": (0.05, 0.25)}
    page = show(inspected_findings(tmp_path, **rate))
    assert page.inner_text(".alert b") == "5.0% to 25.0%"
    assert "The spot check tells" in page.inner_text(".alert dd")
    page = show(inspected_findings(tmp_path, caution="Too <b>few</b> images.", **rate))
    assert page.inner_text(".alert dd") == "Too <b>few</b> images."
