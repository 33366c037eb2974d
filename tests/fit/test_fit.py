"""`wsc fit`, with the real weights."""

import csv
import dataclasses
import json
import shutil

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.fit.digits import (
    COMMON,
    RARE,
    WRONG,
    copy_run,
    fit,
    given_labels,
    read_table,
    write_digits,
    write_rows,
    write_sheet,
    wsc,
)
from wsc_jax.experiment import load_run
from wsc_jax.fit import inputs
from wsc_jax.fit.auditing import read_findings
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.slow


def test_the_audit_finds_the_wrong_labels_and_fills_the_blanks(work):
    audit = read_table(work / "run" / "audit.csv")
    assert len(audit) == 138
    assert set(WRONG) == set(list(audit)[:3])
    suggested = [audit[f"{n:03}.png"]["suggested"] for n in (0, 1, 2, 3, 135)]
    assert suggested == [COMMON] * 4 + [f"'{RARE}"]
    # Eleven examples of its class are too few to overrule this label, but the doubt is told.
    assert f"like {RARE}" in audit["136.png"]["reason"]
    assert audit["010.png"]["reason"] == "label agrees with the image"
    assert "unreadable" in audit["empty.png"]["reason"]
    assert "validation_accuracy" in json.loads((work / "run" / "summary.json").read_text())


def test_marked_rows_are_trusted_left_out_or_kept_for_testing(work, capsys):
    labels = given_labels(work)
    tested = [f"{n:03}.png" for n in (*range(20, 40), 130)]

    def fitted(run, relabeled):
        rows = [
            (
                file,
                relabeled.get(file, label),
                "test" if file in tested else "train",
                file == "000.png",
                file == "001.png",
            )
            for file, label in labels.items()
        ]
        write_rows(work / "marked.csv", ("file", "label", "split", "checked", "excluded"), *rows)
        assert fit(work, sheet="marked.csv", run=run) == 0
        assert "features of 0 of 137 images" in capsys.readouterr().err
        return load_run(work / run).variables["params"]["head"]

    head = fitted("marked", {})
    audit = read_table(work / "marked" / "audit.csv")
    assert [audit[file]["reason"] for file in ("000.png", "001.png")] == [
        "checked by a person",
        "excluded",
    ]
    assert audit["000.png"]["suggested"] == f"'{RARE}"
    assert json.loads((work / "marked" / "summary.json").read_text())["test_accuracy"] > 0.9
    np.testing.assert_equal(fitted("relabeled", dict.fromkeys([*tested, "001.png"], "once")), head)


def test_annotators_are_weighed(work):
    rng, truth = np.random.default_rng(0), np.arange(137) >= 125
    answers = {
        name: truth ^ (rng.random(137) < rate)
        for name, rate in (("ann", 0.02), ("bo", 0.3), ("cy", 0.3))
    }
    rows = [
        (f"{n:03}.png", name, RARE if said[n] else COMMON)
        for name, said in answers.items()
        for n in range(137)
    ]
    write_rows(work / "crowd.csv", ("file", "annotator", "label"), *rows)
    assert fit(work, sheet="crowd.csv", run="crowd") == 0
    with (work / "crowd" / "annotators.csv").open(newline="") as file:
        estimated = {row["annotator"]: float(row["accuracy"]) for row in csv.DictReader(file)}
    assert estimated == {
        name: pytest.approx(np.mean(said == truth), abs=0.03) for name, said in answers.items()
    }


def test_labels_that_the_images_do_not_explain_get_no_error_rate(work, capsys):
    write_sheet(work / "random.csv", {f"{n:03}.png": "abc"[n * n % 7 % 3] for n in range(125)})
    assert fit(work, sheet="random.csv", run="random") == 0
    said = capsys.readouterr().out
    assert "no better than chance" in said
    assert "look wrong" not in said
    assert json.loads((work / "random" / "audit.json").read_text())["error_rate"] is None

    mixed = copy_run(work / "run", work / "mixed")
    shutil.copy(work / "random" / "beliefs.npz", mixed)
    assert wsc("audit", mixed) == 2
    assert "from another run" in capsys.readouterr().err


@pytest.mark.parametrize("labels", [{}, {"000.png": COMMON, "001.png": COMMON}])
def test_too_few_labels_give_a_page_to_label_on_and_no_model(work, tmp_path, capsys, labels):
    write_sheet(tmp_path / "few.csv", labels)
    command = ("fit", work / "images", "--image-size", 60, "--workdir", run := tmp_path / "run")
    command += ("--labels", tmp_path / "few.csv") * bool(labels)
    assert wsc(*command) == 0
    assert "needs labeled images of two classes" in capsys.readouterr().err
    asked = [row for row in read_table(run / "audit.csv").values() if row["ask"]]
    assert sorted(int(row["ask"]) for row in asked) == [*range(1, 51)]
    assert not {row["file"] for row in asked} & labels.keys()
    page = (run / "audit.html").read_bytes()
    assert wsc(*command) == 0
    assert (run / "audit.html").read_bytes() == page  # So its saved work is still its own.
    for other in (("predict", run, work / "images" / "000.png"), ("evaluate", run)):
        assert wsc(*other) == 2
        assert "no model yet" in capsys.readouterr().err


def test_an_unfinished_format_1_fit_keeps_its_backbone_and_gets_its_audit(
    tmp_path, capsys, quick_compilation
):
    from wsc_jax.config import recipe
    from wsc_jax.config.settings import Settings

    write_sheet(tmp_path / "labels.csv", write_digits("train", 12, 12, tmp_path / "images"))
    model = {
        "model.frozen": "timm/resnet18.a1_in1k",
        "model.backbone": "linear",
        "model.mirror": True,
    }
    data = {"data.name": "folder", "data.image_size": 32, "labels.kind": "given"}
    config = recipe({**model, **data, "epochs": 2, "batch_size": 8, "wsc.weights.wsc": 0})
    (tmp_path / "run").mkdir()
    stored = {"format_version": 1, **Settings.from_config(config).to_dict()}
    (tmp_path / "run" / "config.json").write_text(json.dumps(stored))
    assert fit(tmp_path) == 2
    assert "--image-size is 32 there and 60 here" in capsys.readouterr().err
    assert fit(tmp_path, "--image-size", 32) == 0
    run = load_run(tmp_path / "run")
    assert (run.config.model.frozen, run.step) == ("timm/resnet18.a1_in1k", 6)
    assert len(read_table(tmp_path / "run" / "audit.csv")) == 24

    Image.open(tmp_path / "images" / "020.png").convert("RGB").resize((301, 200)).save(
        tmp_path / "a.jpg"
    )
    assert wsc("export", tmp_path / "run", "--format", "onnx") == 0
    session = onnxruntime.InferenceSession(tmp_path / "run" / "export" / "model.onnx")
    (exported,) = session.run(None, {"inputs": np.asarray(Image.open(tmp_path / "a.jpg"))[None]})
    np.testing.assert_allclose(exported, run.predict_files([tmp_path / "a.jpg"]), atol=3e-3)


def grouped(work):
    """Each ten images are a group, and the test images share the group `g2` with trained ones."""
    rows = [
        (file, label, f"g{n // 10 if n < 120 else n}", "test" if 25 <= n < 40 else "train")
        for n, (file, label) in enumerate(given_labels(work).items())
    ]
    write_rows(work / "grouped.csv", ("file", "label", "subject", "split"), *rows)
    return ("--labels", work / "grouped.csv", "--group-column", "subject")


def test_groups_are_held_out_whole_and_reported_where_they_cross_splits(work, capsys):
    sheet = grouped(work)
    assert fit(work, *sheet[2:], "--groups", "none", sheet="grouped.csv", run="grouped") == 0
    assert "1 group lies in several splits" in capsys.readouterr().out
    page = (work / "grouped" / "audit.html").read_bytes()
    assert wsc("audit", work / "grouped") == 0
    assert (work / "grouped" / "audit.html").read_bytes() == page
    assert wsc("evaluate", work / "grouped", *sheet[2:]) == 0
    assert "without its group's labels" in capsys.readouterr().out
    assert wsc("evaluate", work / "grouped", work / "images", *sheet[:2], "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert [result[key] for key in ("leaked", "images", "accuracy")] == [5, 10, 1]
    # The ten are one group, and so one piece of evidence.
    assert result["accuracy_interval"] == pytest.approx([0.025, 1])

    assert fit(work, "--ignore-column", "subject", sheet="grouped.csv", run="grouped") == 2
    assert "other groups" in capsys.readouterr().err
    for run, column in (("run", "subject"), ("grouped", "split")):
        assert wsc("evaluate", work / run, "--group-column", column) == 2
        assert f"fitted without groups by {column!r}" in capsys.readouterr().err


def test_the_next_fit_reports_the_spot_check_and_asks_nothing_again(work, capsys):
    labels, drawn = given_labels(work), [f"{n:03}.png" for n in (0, 1, *range(10, 120, 4))]
    header = ("file", "label", "checked", "excluded", "reviewed", "label_before", "draw_chance")
    rows = [
        (file, COMMON, "yes", "", "yes", labels[file], 1 if file in WRONG else 0.2)
        for file in drawn
    ]
    write_rows(work / "review-1.csv", header, *rows)
    assert fit(work, "--labels", work / "review-1.csv", run="reviewed") == 0
    said, run = capsys.readouterr().out, work / "reviewed"
    checked = read_findings(RunFolder(run)).checked_rate
    assert (checked.answered, checked.found) == (30, 2)
    assert checked.interval[0] <= 3 / 135 <= checked.interval[1]
    assert "spot check" in said
    assert not any(read_table(run / "audit.csv")[file]["flagged"] for file in drawn)
    written = {name: (run / name).read_bytes() for name in ("audit.html", "audit.json")}
    assert wsc("audit", run) == 0
    assert capsys.readouterr().out == said
    assert {name: (run / name).read_bytes() for name in written} == written
    assert "--workdir" not in "".join(read_findings(RunFolder(run)).fit_arguments)


def test_evaluate_scores_the_model_that_is_kept_and_not_the_judge(work, monkeypatch, capsys):
    learn = inputs.learn

    def predicting_one_class(*given, **named):
        learnt = learn(*given, **named)
        always_common = np.full(137, 3)
        return dataclasses.replace(learnt, probabilities=np.eye(4)[always_common])

    monkeypatch.setattr(inputs, "learn", predicting_one_class)
    assert fit(work, run="one class") == 0
    capsys.readouterr()
    assert wsc("evaluate", work / "one class", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["recall"] == {RARE: 0, "once": 0, COMMON: 1}
    summary = json.loads((work / "one class" / "summary.json").read_text())
    assert summary["validation_accuracy"] == result["accuracy"]
