"""How quickly the review page of a large audit opens and answers, in headless Chromium.

The findings are made up, and the photos in PHOTOS stand for the images in turn.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from benchmarks.helpers.measuring import print_result, print_table
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.audit.report import audit_files
from wsc_jax.images.listing import list_images
from wsc_jax.labels import WeakLabels

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
# Both clocks stop once the frame that shows the result has been drawn.
STOPWATCH = """
const drawn = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
window.opened = new Promise((done) => {
  const ready = () => drawn().then(() => done(performance.now()));
  new MutationObserver(ready).observe(document, { subtree: true, attributeFilter: ["data-ready"] });
});
addEventListener("keydown", ({ timeStamp }) => {
  window.answered = drawn().then(() => performance.now() - timeStamp);
}, true);
"""


def large_findings(photos: Path, root: Path, images: int, classes: int) -> Findings:
    """Of the images, 10% are suspect, 4% blank, 2% twins and 1% outliers."""
    rng, sources = np.random.default_rng(0), list_images(photos)
    files = [f"photo-{row:06}.jpg" for row in range(images)]
    root.mkdir()
    for row, file in enumerate(files):
        (root / file).symlink_to((photos / sources[row % len(sources)]).absolute())
    true, lot, rows = rng.integers(classes, size=images), rng.random(images), np.arange(images)
    given = np.where(lot < 0.1, (true + rng.integers(1, 4, images)) % classes, true)
    labels = WeakLabels.from_classes(np.where(lot > 0.96, -1, given), classes)
    posterior = rng.random((images, classes), np.float32) ** 8
    posterior[rows, true] += classes * rng.uniform(0.3, 3, images)
    posterior /= posterior.sum(axis=1, keepdims=True)
    strangeness = rng.random(images)
    return Findings(
        root,
        files,
        [f"Class {number} with a name of some length" for number in range(classes)],
        labels,
        posterior,
        score=(posterior * ~labels.candidates).sum(axis=1),
        outlier_score=strangeness,
        is_outlier=strangeness > 0.99,
        duplicate_group=np.where(rows < images // 50, rows // 2, -1),
        identity="benchmark",
    )


def measure(browser: Browser, path: Path) -> dict[str, tuple[float, float]]:
    """For each action, the median wait and the main thread's mean CPU time, in milliseconds."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
    page.on("dialog", lambda dialog: dialog.accept())
    page.add_init_script(STOPWATCH)
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(one["value"] for one in metrics if one["name"] == "TaskDuration")

    def answer(keys: list[str]) -> tuple[float, float]:
        began, waits = busy(), []
        for key in keys:
            page.keyboard.press(key)
            waits.append(page.evaluate("answered"))
        return statistics.median(waits), (busy() - began) / len(keys)

    page.goto(path.as_uri())
    times = {"open": (page.evaluate("opened"), busy())}
    if page.is_visible("#spot"):
        times["answer the spot check"] = answer(["k"] * 40)
        page.click("#reset")
        page.click("#kinds [value=suspect]")
    page.keyboard.press("ArrowRight")
    times["decide in the list"] = answer(["a"] * 60)
    times["pick a class"] = answer(["o", "1", "7", "Enter"] * 5)
    times["decide in the viewer"] = answer(["Space"] + ["a"] * 25 + ["Escape"])
    times["search"] = answer(["/", *"photo-0012"])
    if not page.inner_text("#progress").startswith("90 of"):
        raise RuntimeError(f"Keys were lost: {page.inner_text('#progress')}")
    page.close()
    return times


def compare(pages: dict[str, Path], rounds: int) -> list[dict[str, Any]]:
    """The pages take turns, so that a busy machine slows them alike."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        runs = [
            {name: measure(browser, path) for name, path in pages.items()} for _ in range(rounds)
        ]
    return [
        {"page": name, "action": action, "wait_ms": float(wait), "cpu_ms": float(cpu)}
        for name, times in runs[0].items()
        for action in times
        for wait, cpu in [np.median([run[name][action] for run in runs], axis=0)]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", metavar="PHOTOS", type=Path)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--classes", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="copy the page here")
    parser.add_argument("--against", type=Path, help="a page that another version has kept")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        findings = large_findings(args.photos, work / "images", args.images, args.classes)
        began = time.process_time()
        size = (work / "audit.html").write_bytes(audit_files(findings, work)["audit.html"])
        writing = time.process_time() - began
        if args.keep:
            shutil.copy(work / "audit.html", args.keep)
        pages = {"this": work / "audit.html", **({"other": args.against} if args.against else {})}
        rows = compare({name: path.absolute() for name, path in pages.items()}, args.rounds)
    print_table(rows)
    print_result({"megabytes": size / 1e6, "cpu_seconds_to_write": writing, "results": rows})


if __name__ == "__main__":
    main()
