"""The README's commands and the short examples of the manual, at a small size; and their links."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import wsc_jax
from tests.compare.test_manual import SMALL, in_a_new_folder  # noqa: F401
from tests.data.layouts import write_layout
from tests.fit.digits import read_table, write_sheet
from tests.manual import ROOT, run_page
from tests.test_your_data import NAMES, shape
from tests.tiny import as_flags

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_new_folder")
def test_the_readme_runs(tmp_path, monkeypatch):
    rng, labels = np.random.default_rng(0), {f"{NAMES[n % 3]}/{n}.jpg": n % 3 for n in range(30)}
    for file, kind in (labels | {f"../new_photos/{n}.jpg": n % 3 for n in range(9)}).items():
        Path("photos", file).parent.mkdir(parents=True, exist_ok=True)
        shape(kind, rng).convert("RGB").save(Path("photos", file))
    write_sheet(Path("labels.csv"), {file: NAMES[kind] for file, kind in labels.items()})
    write_sheet(Path("first-labels.csv"), {f"{n}.jpg": NAMES[n % 3] for n in range(6)})
    Path("review-1.csv").write_text("file,label,checked,excluded\ndaisy/0.jpg,daisy,,yes\n")
    monkeypatch.setattr(wsc_jax, "embed", functools.partial(wsc_jax.embed, image_size=56))
    cifar = {"data.dir": write_layout("cifar10", tmp_path / "tfds")["dir"], "batch_size": 8}
    cifar |= {"data.train_size": 16, "data.test_size": 8, "augment.policy": "none"}
    sizes = {"fit": ["--image-size", "56"], "predict": [], "clean": []}

    variables, _ = run_page(
        "README.md",
        prepare=lambda words: [*words, *sizes.get(words[1], as_flags(cifar, SMALL))],
        left_out=("pip install", "make"),
    )
    assert read_table(Path("predictions.csv"))["2.jpg"]["label"] == NAMES[2]
    assert read_table(Path("photos-clean/changes.csv"))["daisy/0.jpg"]["change"] == "left out"
    assert read_table(Path("runs/labeled/audit.csv"))["8.jpg"]["suggested"] == NAMES[2]
    assert variables["suspects"] == []
    assert np.isfinite(variables["loss"])
    assert len(list(Path("runs").rglob("checkpoints"))) == 3


def test_the_estimators_example_finds_its_wrong_label():
    variables, _ = run_page("docs/estimator.md")
    assert 0 in variables["suspects"]
    assert variables["model"].error_rate_interval_[1] < 0.06


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", _prose(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", _prose(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


def _prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
