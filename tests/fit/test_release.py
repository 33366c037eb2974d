"""Whole fit folders of formats 2 and 3. Never write them anew: every version must open them."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.fit.digits import read_table, wsc
from wsc_jax.experiment import load_run
from wsc_jax.models.pretrained import load_pretrained

pytestmark = pytest.mark.slow

FORMAT_3 = Path(__file__).parents[1] / "fixtures" / "format_3" / "whole"
SHEET = ("shapes", "--labels", "labels.csv", "--image-size", 56)
REVIEWED = (*SHEET, "--labels", "review.csv", "--group-column", "subject")


@pytest.fixture
def stored_fit(stored_fit, monkeypatch):
    monkeypatch.chdir(stored_fit)
    return stored_fit


@pytest.fixture(scope="module")
def encoder_of_format_3(tmp_path_factory):
    """The stored file, with the weights that are too large to keep among the fixtures."""
    path = tmp_path_factory.mktemp("encoder") / "frozen.npz"
    weights = load_pretrained("facebook/dinov2-small").to_arrays()
    rest = dict(np.load(FORMAT_3 / "frozen_without_weights.npz"))
    np.savez(path, **rest, **{name: weights[name] for name in rest["variables"]})
    return path, hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def reviewed(encoder_of_format_3, tmp_path, monkeypatch):
    """Images, a sheet with groups, a review, and what format 3 made of them."""
    stored = shutil.copytree(FORMAT_3, tmp_path / "stored")
    (encoder, digest), record = encoder_of_format_3, stored / "finished" / "written.json"
    (stored / "finished" / "frozen.npz").hardlink_to(encoder)
    content = json.loads(record.read_text())
    content["digests"]["frozen.npz"] = [digest]
    record.write_text(json.dumps(content))
    monkeypatch.chdir(stored)
    return stored


def test_a_finished_fit_gives_the_same_answers_also_when_it_is_fitted_again(stored_fit, capsys):
    run = stored_fit / "finished"
    audit, kept = read_table(run / "audit.csv"), ("config.json", "head.npz", "beliefs.npz")
    before = [(run / name).read_bytes() for name in kept]
    assert wsc("fit", *SHEET, "--workdir", run) == 0
    assert "warning" not in capsys.readouterr().err
    assert [(run / name).read_bytes() for name in kept] == before
    for column in ("file", "given", "suggested", "score", "outlier_score", "duplicate_group"):
        now = read_table(run / "audit.csv")
        assert [row[column] for row in now.values()] == [row[column] for row in audit.values()]

    assert wsc("evaluate", run, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    expected = json.loads((stored_fit / "evaluation.json").read_text())
    for key in ("images", "accuracy", "balanced_accuracy", "recall", "confusion"):
        assert result[key] == expected[key]
    assert result["label_error_rate"] == pytest.approx(expected["label_error_rate"])

    assert wsc("predict", run, "shapes", "--top", 3, "--out", "now.csv") == 0
    now = read_table(stored_fit / "now.csv")
    for file, row in read_table(stored_fit / "predictions.csv").items():
        assert (now[file]["novelty"], now[file]["unfamiliar"]) == ("", "")
        assert now[file]["label"] == row["label"]
        confidences = [float(each["confidence"] or 0) for each in (now[file], row)]
        assert confidences[0] == pytest.approx(confidences[1], abs=1e-3)


def test_an_unfinished_fit_keeps_its_encoder(stored_fit, capsys):
    run = stored_fit / "unfinished"
    assert wsc("fit", *SHEET, "--workdir", run, "--fast") == 2
    assert "--fast is False there and True here" in capsys.readouterr().err
    assert wsc("fit", *SHEET, "--workdir", run) == 0
    model, expected = load_run(run), read_table(stored_fit / "predictions.csv")
    (encoder,) = model.extractors
    assert (encoder.fast, encoder.layers, encoder.decoding.ground) == (False, "last", "white")
    files = ["27.png", "28.png", "29.png"]
    predicted = model.predict_files([stored_fit / "shapes" / file for file in files]).argmax(axis=1)
    assert [model.class_names[at] for at in predicted] == [expected[f]["label"] for f in files]


@pytest.mark.parametrize("name", ["head.npz", "labels.npz"])
def test_another_runs_file_is_refused_though_it_has_no_stamp(stored_fit, name, capsys):
    arrays = dict(np.load(stored_fit / "finished" / name))
    key = "bias" if name == "head.npz" else "class_names"
    np.savez(stored_fit / "finished" / name, **{**arrays, key: arrays[key][::-1]})
    assert wsc("predict", "finished", "shapes/09.png") == 2
    assert f"{name} belongs to another run" in capsys.readouterr().err


def test_an_earlier_export_is_known_as_this_models(stored_fit):
    info = stored_fit / "finished" / "export" / "model.json"
    before = json.loads(info.read_text())
    assert wsc("export", "finished") == 0
    now = json.loads(info.read_text())
    assert [now[key] for key in ("class_names", "weights_checksum")] == [
        before[key] for key in ("class_names", "weights_checksum")
    ]


def test_a_reviewed_fit_with_groups_is_audited_and_scored_as_it_was(reviewed, capsys):
    run, kept = reviewed / "finished", ("config.json", "task.json", "head.npz", "beliefs.npz")
    table, report = read_table(run / "audit.csv"), json.loads((run / "audit.json").read_text())
    before = [(run / name).read_bytes() for name in kept]
    assert wsc("fit", *REVIEWED, "--workdir", run) == 0
    assert "By your spot check of 13 labels" in capsys.readouterr().out
    assert [(run / name).read_bytes() for name in kept] == before
    now = read_table(run / "audit.csv")
    for column in ("file", "given", "suggested", "score", "outlier_score", "duplicate_group"):
        assert [row[column] for row in now.values()] == [row[column] for row in table.values()]
    now = json.loads((run / "audit.json").read_text())
    for key in ("images", "error_rate", "error_rate_interval", "flagged"):
        assert now[key] == report[key]

    assert wsc("evaluate", run, "--group-column", "subject", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    expected = json.loads((reviewed / "evaluation.json").read_text())
    for key in ("images", "accuracy", "recall", "confusion", "label_error_rate"):
        assert result[key] == expected[key]


@pytest.mark.parametrize(("images", "stored"), [("shapes", ""), ("new", "new_")])
def test_a_reviewed_fit_predicts_as_it_did(reviewed, images, stored):
    """`new` has deep, float, transparent and turned images, whose decoding a model keeps."""
    assert wsc("predict", "finished", images, "--top", 3, "--out", "now.csv") == 0
    now = read_table(reviewed / "now.csv")
    for file, row in read_table(reviewed / f"{stored}predictions.csv").items():
        assert now[file]["label"] == row["label"]
        for column in ("confidence", "novelty"):  # Processors round 8-bit products differently.
            values = [float(each[column] or 0) for each in (now[file], row)]
            assert values[0] == pytest.approx(values[1], abs=0.05)


def test_a_reviewed_fits_export_is_known_as_its_own(reviewed):
    assert wsc("export", "finished", "--format", "onnx") == 0


def test_stored_features_are_fitted_on_without_computing_any(reviewed, capsys):
    assert wsc("embed", "shapes", "--out", "features") == 0
    assert "37 images; 0 are new" in capsys.readouterr().out
    assert wsc("fit", *REVIEWED, "--features", "features", "--workdir", "again") == 0
    assert read_table(reviewed / "again" / "audit.csv")["07.jpg"]["suggested"] == "disc"


def test_an_unfinished_fine_tuning_goes_on(reviewed, quick_compilation):
    assert wsc("fit", *REVIEWED, "--workdir", "unfinished") == 0
    assert "fine_tuning" in json.loads((reviewed / "unfinished" / "summary.json").read_text())
