"""What a person does on the review page, and reads from it."""

import csv
import io
import shlex
from pathlib import Path

from wsc_jax.cli import main


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def reload(page):
    page.reload()
    page.wait_for_selector("[data-ready]")


def open_kind(page, kind):
    page.click(f"#kinds [value={kind}]")


def button(row, action):
    return f"#cards [data-row='{row}'] [data-action={action}]"


def shown_rows(page, which=""):
    cards = page.locator(f"#cards .card{which}")
    return cards.evaluate_all("cards => cards.map(card => Number(card.dataset.row))")


def current_row(page):
    """None once the list's last card is done."""
    return next(iter(shown_rows(page, ".current")), None)


def forget(page, kind="suspect"):
    """As in another person's browser."""
    page.evaluate("localStorage.clear(), sessionStorage.clear()")
    reload(page)
    open_kind(page, kind)


def notice(page):
    return page.locator("#notice > span").first.inner_text() if page.is_visible("#notice") else ""


def load(page, path):
    if page.is_visible("#notice"):
        page.click("#notice-close")
    with page.expect_file_chooser() as chooser:
        page.click("#load")
    chooser.value.set_files(path)
    page.wait_for_selector("#notice")
    return notice(page)


def decide_seen(page, text):
    """Presses the button under the cards once it says `text`, without scrolling to it."""
    page.wait_for_selector(f"#decide-seen:has-text('{text}')")
    page.dispatch_event("#decide-seen", "click")


def progress(page):
    return page.inner_text("#progress")


def download(page, target, control="#download"):
    with page.expect_download() as started:
        page.click(control)
    started.value.save_as(target)
    return target


def next_round(page, control="#download-decisions"):
    """Downloads a sheet and runs its command, just as the page gives them. Returns the new run."""
    with page.expect_download() as started:
        page.click(control)
    name = started.value.suggested_filename
    assert not Path(name).exists()
    started.value.save_as(name)
    program, *words = shlex.split(page.inner_text("#notice code"))
    assert (program, Path(words[-1]).exists()) == ("wsc", False)
    assert main(words) == 0
    return Path(words[-1]).absolute()


def choose(page, text):
    """Types a class's name into the picker."""
    page.keyboard.press("o")
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def downloaded_sheet(page, folder, control="#download"):
    text = download(page, folder / "reviewed.csv", control).read_bytes().decode("utf-8-sig")
    return [cells for cells in csv.DictReader(io.StringIO(text, newline="")) if cells["file"]]


def marked(sheet, column):
    return [row for row, cells in enumerate(sheet) if cells[column] == "yes"]


def spot_row(page):
    """The row that the spot check asks about; None once it is done."""
    return page.eval_on_selector("#spot-card", "card => card.hidden ? null : +card.dataset.row")


def shown_rate(page):
    """The spot check's rate, and the two ends of its interval."""
    texts = [page.inner_text("#spot-rate"), *page.inner_text("#spot-interval").split(" to ")]
    return [float(text.removesuffix("%")) / 100 for text in texts]
