import itertools
import shutil
from pathlib import Path

import pytest

from wsc_jax.fit.audit.report import audit_files

WINDOW = {"width": 1280, "height": 900}
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        context = browser.new_context(offline=True, viewport=WINDOW)
        context.set_default_timeout(8000)
        yield context.new_page()
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Opens an audit. Afterwards, no page may have raised an error or fetched from elsewhere."""
    problems, numbers = [], itertools.count()
    own = (tmp_path.parent.as_uri(), "data:", "blob:")
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda note: "ERR_FILE_NOT_FOUND" in note.text or problems.append(note.text),
        "request": lambda request: request.url.startswith(own) or problems.append(request),
        "dialog": lambda dialog: dialog.accept(),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_audit(findings, kind="suspect", previews=False):
        """`findings` may be a page that is already written. With no `kind`, no tab is chosen."""
        page = findings
        if not isinstance(page, Path):
            page = tmp_path / f"audit{next(numbers)}.html"
            page.write_bytes(audit_files(findings, tmp_path if previews else None)["audit.html"])
        tab.goto(page.as_uri())
        tab.wait_for_selector("[data-ready]")
        if kind:
            tab.dispatch_event(f"#kinds [value={kind}]", "click")
        return tab

    yield open_audit
    if tab.url != "about:blank":
        tab.evaluate("localStorage.clear(), sessionStorage.clear()")
    tab.set_viewport_size(WINDOW)
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems
