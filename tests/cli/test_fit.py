"""One small `wsc fit` from end to end, with the real encoder, quick enough for `make check`."""

import json
from pathlib import Path

from tests.fit.digits import read_table, wsc

STORED = Path(__file__).parents[1] / "fixtures" / "format_3" / "whole"
TRUTH = {f"{n:02}.jpg": ("bar", "disc", "ring")[n % 3] for n in range(36)}
WRONG = {"00.jpg": "disc", "07.jpg": "ring"}


def test_a_fit_finds_the_wrong_labels_and_its_model_is_scored_and_predicts(tmp_path, capsys):
    images, sheet, run = STORED / "shapes", tmp_path / "labels.csv", tmp_path / "run"
    rows = [f"{file},{label}\n" for file, label in (TRUTH | WRONG).items()]
    sheet.write_text("file,label\n" + "".join(rows))
    assert wsc("fit", images, "--labels", sheet, "--image-size", 56, "--workdir", run) == 0
    audit = read_table(run / "audit.csv")
    assert set(list(audit)[:2]) == set(WRONG)
    assert all(audit[file]["suggested"] == TRUTH[file] for file in WRONG)
    assert (run / "audit.html").is_file()

    capsys.readouterr()
    assert wsc("evaluate", run, "--json") == 0
    assert 0.8 < json.loads(capsys.readouterr().out)["accuracy"] <= 34 / 36
    assert wsc("predict", run, images, "--out", tmp_path / "predictions.csv") == 0
    predicted = read_table(tmp_path / "predictions.csv")
    assert sum(predicted[file]["label"] == label for file, label in TRUTH.items()) >= 34
