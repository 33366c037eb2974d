"""The practitioner's walk-through, on small drawn shapes that take the flowers' names."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.fit.digits import read_table, write_rows, write_sheet
from tests.manual import run_page
from wsc_jax.fit.auditing import read_findings
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.slow

NAMES = ("daisy", "dandelion", "roses", "sunflowers", "tulips")
INKS = ("black", "red", "green", "blue", "purple")


def shape(kind, rng, ground="white"):
    image, (x, y) = Image.new("RGBA", (64, 56), ground), rng.integers(2, 16, 2)
    pen, side, ink = ImageDraw.Draw(image), rng.integers(28, 40), INKS[kind]
    box = (x, y, x + side, y + side)
    if kind < 2:
        pen.ellipse(box, fill=ink if kind else None, outline=ink, width=3)
    elif kind == 2:
        pen.rectangle(box, fill=ink)
    elif kind == 3:
        pen.polygon([box[:2], box[2:], (x, y + side)], fill=ink)
    else:
        for step in range(0, side, 8):
            pen.line((x + step, y, x + step, y + side), ink, 3)
    return image


def review(run, truth, count=100):
    """Saves the decisions of a person who does the spot check, and then the flagged labels."""
    findings = read_findings(RunFolder(run))
    chances = dict(zip(findings.draw.rows[:count], findings.draw.chances(count), strict=True))
    header = ("file", "label", "checked", "excluded", "reviewed", "label_before", "draw_chance")
    rows = [
        (file, truth[file], "yes", "", "yes", *findings.given(row), chances.get(row, ""))
        for row, file in enumerate(findings.files)
        if row in chances or findings.flagged[row]
    ]
    write_rows(Path("review-1.csv"), header, *rows)


def test_the_walk_through_runs_and_its_export_agrees_with_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, truth = np.random.default_rng(0), {f"{n:03}.jpg": NAMES[n % 5] for n in range(120)}
    for folder in ("photos", "new_photos"):
        Path(folder).mkdir()
    for n, file in enumerate(truth):
        shape(n % 5, rng).convert("RGB").save(f"photos/{file}")
    given = {file: NAMES[(n + (n % 12 == 0)) % 5] for n, file in enumerate(truth)}
    write_sheet(Path("labels.csv"), given)
    shape(1, rng).convert("RGB").save("new_photos/001.jpg")
    for kind in range(5):
        shape(kind, rng, (0, 0, 0, 0)).save(f"new_photos/clear{kind}.png")
    grey = np.asarray(shape(0, rng).convert("L"), np.uint16)
    Image.fromarray(grey * 240 + 3000).save("new_photos/deep.png")
    Image.fromarray(rng.integers(256, size=(56, 56, 3), dtype=np.uint8)).save("new_photos/odd.png")

    def prepare(words):
        if "review-1.csv" in words:
            review("runs/first", truth)
        return words + ["--image-size", "56"] * (words[1] == "fit")

    run_page("docs/your-data.md", prepare=prepare)
    audit, predicted = (
        read_table(Path("runs/photos/audit.csv")),
        read_table(Path("predictions.csv")),
    )
    assert {file: row["given"] for file, row in audit.items()} == truth
    exported = runpy.run_path("runs/photos/export/predict.py")["Model"]("runs/photos/export")
    for file, name in [
        *((f"clear{kind}.png", NAMES[kind]) for kind in range(5)),
        ("deep.png", NAMES[0]),
    ]:
        assert exported.predict(f"new_photos/{file}")["label"] == predicted[file]["label"] == name
    assert len(list(Path("photos-clean").rglob("*.jpg"))) > 100
