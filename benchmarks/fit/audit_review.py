"""One round of review, by a script that knows the truth and presses the page's keys in Chromium.

It does the spot check, decides the flagged labels, downloads its decisions, and runs the command
that the page gives. TRUTH and LABELS are sheets with the columns `file` and `label`.
"""

import argparse
import contextlib
import csv
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from benchmarks.fit.audit_page import QUIET
from benchmarks.helpers.measuring import print_result
from wsc_jax.cli import main as wsc


def column(path: Path | str, name: str) -> dict[str, str]:
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return {row["file"]: row[name] for row in csv.DictReader(stream)}


def answer(page: Page, card: str, truth: dict[str, str]) -> None:
    page.keyboard.press("o")
    page.keyboard.insert_text(truth[page.inner_text(f"{card} .file")])
    page.keyboard.press("Enter")


def review(page: Page, truth: dict[str, str]) -> tuple[dict[str, Any], str]:
    """What the page said after the spot check, and the command for the next round."""
    page.wait_for_selector("[data-ready]")
    while page.is_visible("#spot-card"):
        answer(page, "#spot-card", truth)
    said: dict[str, Any] = {
        part: page.inner_text(f"#spot-{part}") for part in ("rate", "interval", "outlook")
    }
    page.click("#spot-suspects")
    page.check("#undecided")
    while page.locator("#cards .current.flagged").count():
        answer(page, "#cards .current", truth)
    said["at_download"] = page.inner_text("#wrong-labels")
    said["done"] = page.is_visible("#done")
    with page.expect_download() as started:
        page.click("#download-decisions")
    started.value.save_as(started.value.suggested_filename)
    return said, page.inner_text("#notice code")


def fit(*words: str) -> dict[str, Any]:
    if wsc(list(words)):
        raise RuntimeError(f"wsc {shlex.join(words)} failed.")
    return json.loads(Path(words[-1], "audit.json").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("images", "labels", "truth"):
        parser.add_argument(name, metavar=name.upper(), type=lambda path: Path(path).absolute())
    args = parser.parse_args()
    given, truth = column(args.labels, "label"), column(args.truth, "label")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        first = fit("fit", str(args.images), "--labels", str(args.labels), "--workdir", "first")
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
            page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
            page.goto(Path("first/audit.html").absolute().as_uri())
            said, command = review(page, truth)
        second = fit(*(words := shlex.split(command)[1:]))
        decided = column(words[-3], "label")
        flagged_before, flagged = (
            column(f"{r}/audit.csv", "flagged") for r in ("first", words[-1])
        )
        now = column(f"{words[-1]}/audit.csv", "given")
    wrong = [file for file in truth if given[file] != truth[file]]
    result = {
        "true_rate": len(wrong) / len(truth),
        "wrong": len(wrong),
        "flagged": first["flagged"],
        "flagged_and_wrong": sum(bool(flagged_before[file]) for file in wrong),
        "range_before_checking": first["error_rate_interval"],
        "page": said,
        "next_fit": second["spot_check"],
        "decided": len(decided),
        "asked_again": sum(bool(flagged[file]) for file in decided),
        "flagged_next": second["flagged"],
        "wrong_left": sum(now[file] != truth[file] for file in truth),
    }
    print_result(result)


if __name__ == "__main__":
    main()
