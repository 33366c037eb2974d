"""The main path of a review in Firefox. Playwright drives only its own build, so Selenium does."""

import csv
import shutil

import pytest

from tests.fit.audit.examples import inspected_findings, with_images
from tests.fit.audit.reviewing import marked
from wsc_jax.fit.audit.report import audit_files

pytestmark = pytest.mark.slow
webdriver = pytest.importorskip("selenium.webdriver")
WebDriverWait = pytest.importorskip("selenium.webdriver.support.wait").WebDriverWait


@pytest.fixture
def firefox(tmp_path):
    binary, geckodriver = shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and geckodriver):
        pytest.skip("needs firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("browser.download.folderList", 2)  # the folder below
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(geckodriver)) as browser:
        browser.set_window_size(1280, 1000)
        yield browser


def test_a_review_from_opening_to_the_sheet(firefox, tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"), size=(1000, 250))
    (tmp_path / "audit.html").write_bytes(audit_files(findings, tmp_path)["audit.html"])
    keys, wait = webdriver.Keys, WebDriverWait(firefox, 30, poll_frequency=0.05)

    def find(selector):
        return wait.until(lambda _: firefox.find_element("css selector", selector))

    firefox.get((tmp_path / "audit.html").as_uri())
    find("[data-ready]")
    webdriver.ActionChains(firefox, duration=0).send_keys("ksk").perform()
    assert find("#spot-rate").text.endswith("%")
    webdriver.ActionChains(firefox, duration=0).send_keys("uu").perform()
    webdriver.ActionChains(firefox, duration=0).send_keys("u").perform()
    find("#kinds [value=suspect]").click()
    webdriver.ActionChains(firefox, duration=0).send_keys("a ").perform()
    wait.until(lambda _: find("#enlarged img").get_property("naturalWidth") == 800)
    webdriver.ActionChains(firefox, duration=0).send_keys("odo", keys.ENTER, "x").perform()
    firefox.refresh()
    find("[data-ready]")
    assert find("#progress").text == "3 of 10 decided · 2 changed · 1 excluded"
    find("#download").click()
    (saved,) = wait.until(lambda _: [*tmp_path.glob("reviewed-labels-*.csv")])
    wait.until(lambda _: saved.stat().st_size)
    sheet = list(csv.DictReader(saved.read_text("utf-8-sig").splitlines()))
    assert (sheet[1]["label"], sheet[6]["label"]) == ("cat", "dog")
    assert (marked(sheet, "checked"), marked(sheet, "excluded")) == ([1, 6, 7], [8, 11])
