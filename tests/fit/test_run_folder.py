"""A fit's folder: what is kept, what is refused, and what has strayed into it."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.fit.digits import (
    COMMON,
    OWN_FILES,
    copy_run,
    fit,
    given_labels,
    write_digits,
    write_sheet,
    wsc,
)
from wsc_jax.experiment import load_run
from wsc_jax.main import main as train
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS

pytestmark = pytest.mark.slow


def test_the_run_is_reported_and_is_no_recipe(work, capsys):
    shutil.copytree(
        work / "run", work / "reported", ignore=lambda *_: ["timing.json", "frozen.npz"]
    )
    assert wsc("report", work / "reported") == 0
    accuracy = json.loads((work / "run" / "summary.json").read_text())["validation_accuracy"]
    assert f"{100 * accuracy:.2f}" in capsys.readouterr().out
    assert train([f"--config={work}/run/config.json", f"--workdir={work}/other"]) == 2
    assert train(["--config=configs/digits_nll.py", f"--workdir={work}/run"]) == 2
    assert capsys.readouterr().err.count("`wsc fit`") == 2


def test_audit_and_fit_write_the_same_files_again(work, tmp_path):
    before = {name: (work / "run" / name).read_bytes() for name in ("audit.csv", "audit.html")}
    moved = shutil.copytree(work / "images", tmp_path / "images")
    for command in (lambda: wsc("audit", work / "run", "--images", moved), lambda: fit(work)):
        (work / "run" / "audit.csv").unlink()
        assert command() == 0
        assert (work / "run" / "audit.csv").read_bytes() == before["audit.csv"]
    assert (work / "run" / "audit.html").read_bytes() == before["audit.html"]


def test_own_files_and_edits_outlive_another_fit(work, capsys):
    run = copy_run(work / "run", work / "edited")
    table = (run / "audit.csv").read_text()
    (run / "audit.csv").write_text("my corrections")
    assert fit(work, run="edited") == 0
    assert "edited/audit.new.csv ranks every image" in capsys.readouterr().out
    assert (run / "audit.csv").read_text() == "my corrections"
    assert (run / "audit.new.csv").read_text() == table
    assert [(run / name).read_text() for name in OWN_FILES] == ["mine"] * 2


@pytest.mark.parametrize("name", ["images.json", "beliefs.npz", "frozen.npz", "head.npz"])
def test_a_file_whose_name_fit_needs_stops_it(work, name, tmp_path, capsys):
    (tmp_path / name).write_text("mine")
    assert fit(work, run=tmp_path) == 2
    assert name in capsys.readouterr().err
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_model_that_is_gone_is_fitted_again(work, tmp_path, capsys):
    run = copy_run(work / "run", work / "emptied")
    (run / "head.npz").unlink()
    assert wsc("predict", run, work / "images", "--out", tmp_path / "out.csv") == 2
    assert "run the same `wsc fit` again" in capsys.readouterr().err
    assert fit(work, run="emptied") == 0
    np.testing.assert_equal(load_run(run).variables, load_run(work / "run").variables)


def test_other_labels_do_not_overwrite_the_run(work, capsys):
    labels = given_labels(work)
    write_sheet(work / "mended.csv", {**labels, "000.png": COMMON})
    assert fit(work, sheet="mended.csv") == 2
    assert "other labels: 1 of 137 differ" in capsys.readouterr().err
    assert fit(work, "--seed", 1) == 2
    assert "--seed is 0 there and 1 here" in capsys.readouterr().err


def test_an_audit_of_bad_input_changes_nothing(work, tmp_path, capsys):
    run = copy_run(work / "run", work / "damaged")
    page = (run / "audit.html").read_bytes()
    assert wsc("audit", run, "--images", tmp_path) == 2
    assert "left as it is" in capsys.readouterr().err

    labels = dict(np.load(run / "labels.npz"))
    np.savez(run / "labels.npz", **{**labels, "candidates": labels["candidates"][::-1]})
    assert wsc("audit", run) == 2
    assert "from another run" in capsys.readouterr().err
    np.savez(run / "labels.npz", **labels)

    (run / "metrics.jsonl").write_text('{"step": 1, "ep')
    assert wsc("audit", run) == 2
    assert "cut short" in capsys.readouterr().err
    assert (run / "audit.html").read_bytes() == page

    for name in ("metrics.jsonl", "audit.html"):
        (run / name).unlink()
    assert wsc("audit", run, "--images", tmp_path) == 0
    assert "have no picture" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["head.npz", "frozen.npz", "labels.npz", "beliefs.npz"])
def test_another_runs_file_is_refused(work, exact, name, tmp_path, capsys):
    """The two runs have the same images and labels, and differ only in their encoders."""
    run = copy_run(work / "run", tmp_path / "run")
    (run / "written.json").unlink()
    (run / name).unlink()
    (run / name).hardlink_to(exact / name)
    image = [] if name == "beliefs.npz" else [work / "images" / "010.png"]
    assert wsc("predict" if image else "audit", run, *image) == 2
    said = capsys.readouterr().err
    assert f"{name} " in said
    assert "another run" in said


def test_an_empty_record_does_not_stop_an_intact_run(work, tmp_path):
    run = copy_run(work / "run", tmp_path / "run")
    (run / "written.json").write_text("")
    assert wsc("predict", run, work / "images" / "010.png") == 0
    assert wsc("evaluate", run) == 0
    assert fit(work, run=run) == 0
    assert (run / "confusion.png").is_file()
    assert (run / "audit.csv").read_bytes() == (work / "run" / "audit.csv").read_bytes()


def test_a_replaced_image_is_not_shown_beside_the_old_verdict(work, tmp_path, capsys):
    run, images = copy_run(work / "run", tmp_path / "run"), tmp_path / "images"
    shutil.copytree(work / "images", images)
    shutil.rmtree(run / "audit-previews")
    (images / "000.png").unlink()
    assert wsc("audit", run, "--images", images) == 0
    page = (run / "audit.html").read_bytes()
    capsys.readouterr()
    Image.new("RGB", (8, 8), "red").save(images / "000.png")
    assert wsc("audit", run, "--images", images) == 0
    assert "Only 136 of the page's 137" in capsys.readouterr().err
    assert (run / "audit.html").read_bytes() == page


def test_weights_that_were_replaced_make_another_run(tmp_path, capsys):
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file, save_file

    write_sheet(tmp_path / "labels.csv", write_digits("train", 4, 4, tmp_path / "images"))
    tensors = load_file(hf_hub_download(DEFAULT_WEIGHTS, "model.safetensors"))
    save_file(tensors, weights := tmp_path / "mine.safetensors")
    assert [
        fit(tmp_path, "--weights", weights, "--no-fast", "--layers", "all") for _ in range(2)
    ] == [0, 0]
    save_file({**tensors, "layernorm.bias": tensors["layernorm.bias"] + 1}, weights)
    for _ in ("finished", "unfinished"):
        assert fit(tmp_path, "--weights", weights, "--no-fast", "--layers", "all") == 2
        assert "has been replaced" in capsys.readouterr().err
        (tmp_path / "run" / "summary.json").unlink(missing_ok=True)


def test_a_run_folder_among_the_images_is_not_taken_for_data(work, tmp_path, capsys):
    images = shutil.copytree(work / "images", tmp_path / "images")
    shutil.copy(work / "labels.csv", tmp_path)
    for _ in range(2):
        assert fit(tmp_path, run=images / "runs" / "first") == 0
        assert "Images: 137 " in capsys.readouterr().err
        assert wsc("evaluate", images / "runs" / "first") == 0


def test_a_later_program_alone_opens_a_new_folder(work):
    """Format 2 would overlook the encoder's layers and ground, and so answer wrongly."""
    config = json.loads((work / "run" / "config.json").read_text())
    assert config["format_version"] == 4
    assert (config["fit"]["fast"], config["fit"]["ground"]) == (True, "contrast")
