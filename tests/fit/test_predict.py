"""`wsc predict`, `evaluate` and `export` on a fitted folder."""

import json
import subprocess
import sys
import weakref

import numpy as np
import openpyxl
import pytest
from PIL import Image
from sklearn import metrics

from tests.fit.digits import (
    COMMON,
    RARE,
    read_table,
    write_digits,
    write_sheet,
    wsc,
)
from wsc_jax.experiment import load_run
from wsc_jax.fit.intake import read_folder
from wsc_jax.fit.leaks import find_leaks
from wsc_jax.images.files import load_image
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.slow


def test_predict_finds_the_rare_class_too(work, tmp_path, capsys):
    truth = write_digits("test", 20, 20, tmp_path / "new")
    (tmp_path / "new" / "005b.png").write_bytes(b"not an image")
    out = tmp_path / "predictions.csv"
    assert wsc("predict", work / "run", tmp_path / "new", "--out", out) == 0
    table = read_table(out)
    assert table.pop("005b.png") == {
        "file": "005b.png",
        **dict.fromkeys(("label", "confidence", "novelty", "unfamiliar"), ""),
    }
    assert np.mean([table[file]["label"].lstrip("'") == truth[file] for file in truth]) >= 0.85

    out.write_text("my notes")
    assert wsc("predict", work / "run", tmp_path / "new", "--out", out) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert out.read_text() == "my notes"


def test_predict_takes_one_image_and_gives_several_classes(work, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert wsc("predict", work / "run", work / "images" / "130.png", "--top", 2) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == [RARE, COMMON]
    assert not list(tmp_path.iterdir())
    assert wsc("predict", work / "run", work / "images", "--top", 9) == 0
    row = read_table(tmp_path / "predictions.csv")["010.png"]
    confidences = [float(value) for name, value in row.items() if name.startswith("confidence")]
    assert (len(confidences), sum(confidences)) == (4, pytest.approx(1, abs=1e-5))
    assert confidences == sorted(confidences, reverse=True)
    assert wsc("predict", work / "run", work / "images" / "empty.png") == 2


def test_evaluate_scores_held_out_predictions_and_another_folder(work, tmp_path, capsys):
    assert wsc("evaluate", work / "run", "--json") == 0
    assert json.loads(capsys.readouterr().out)["images"] == 135

    truth = write_digits("test", 30, 10, tmp_path / "new")
    given = {**truth, **dict.fromkeys(list(truth)[:8], RARE), "008.png": ""}
    write_sheet(tmp_path / "new.csv", {file: name.upper() for file, name in given.items()})
    assert (
        wsc("evaluate", work / "run", tmp_path / "new", "--labels", tmp_path / "new.csv", "--json")
        == 0
    )
    result, run = json.loads(capsys.readouterr().out), load_run(work / "run")
    files = [file for file in given if given[file]]
    assert result["images"] + result["leaked"] == len(files)
    predicted = np.array(run.class_names)[
        run.predict_files([tmp_path / "new" / f for f in files]).argmax(axis=1)
    ]
    labels = [given[file] for file in files]
    assert result["accuracy_with_leaked"] == pytest.approx(
        metrics.accuracy_score(labels, predicted)
    )
    folder = read_folder(tmp_path / "new", tmp_path / "new.csv")
    is_new = ~find_leaks(
        RunFolder(work / "run"), run, folder, np.flatnonzero(folder.answers.labeled)
    )[1]
    labels, predicted = np.array(labels)[is_new], predicted[is_new]
    assert is_new.sum() == result["images"] > 35
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert result["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(labels, predicted)
    )
    assert "can't be told apart before a spot check" in result["notes"][-1]
    assert Image.open(result["picture"]).format == "PNG"

    write_sheet(tmp_path / "new.csv", {"010.png": COMMON, "130.png": "seven"})
    assert wsc("evaluate", work / "run", work / "images", "--labels", tmp_path / "new.csv") == 0
    text = capsys.readouterr().out
    for expected in ("is unknown", "no class 'seven'", "not scored: 2 that were", "right on 50.0%"):
        assert expected in text


def test_the_export_runs_without_this_package_on_any_batch_and_size(work, exact, tmp_path):
    assert wsc("export", exact, "--out", tmp_path / "model") == 0
    files = [work / "images" / name for name in ("010.png", "130.png", "131.png")]
    wide = np.stack([load_image(file, 64) for file in files])[:, 8:-8]
    np.savez(tmp_path / "inputs.npz", wide)
    program = (
        "import sys; sys.modules['wsc_jax'] = sys.modules['flax'] = None\n"
        "import jax, numpy as np\n"
        "model = jax.export.deserialize(bytearray(open('model/model.jaxexport', 'rb').read()))\n"
        "np.savez('outputs.npz', *map(model.call, np.load('inputs.npz').values()))"
    )
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
    (exported,) = np.load(tmp_path / "outputs.npz").values()
    run = load_run(exact)
    np.testing.assert_allclose(exported, run.predict(wide), atol=3e-3)
    info = json.loads((tmp_path / "model" / "model.json").read_text())
    assert info["class_names"] == list(run.class_names)
    assert "six months" in info["expires"]

    translated = json.dumps({**info, "class_names": ["null", "eins"]})
    (tmp_path / "model" / "model.json").write_text(translated)
    assert wsc("export", exact, "--out", tmp_path / "model") == 0
    assert (tmp_path / "model" / "model.json").read_text() == translated

    (tmp_path / "model" / "model.json").write_text(json.dumps({**info, "weights_checksum": 0}))
    assert wsc("export", exact, "--out", tmp_path / "model") == 2


def test_predict_writes_a_workbook_through_a_link(work, tmp_path):
    (tmp_path / "p.xlsx").symlink_to("kept.xlsx")
    assert wsc("predict", work / "run", work / "images", "--out", tmp_path / "p.xlsx") == 0
    header, *rows = openpyxl.load_workbook(tmp_path / "kept.xlsx").active.values
    assert header == ("file", "label", "confidence", "novelty", "unfamiliar")
    assert rows[130][:2] == ("130.png", RARE)


def test_a_target_that_cannot_be_written_is_refused_before_the_work(work, tmp_path, capsys):
    (out := tmp_path / "p.csv").touch(0o444)
    assert wsc("predict", tmp_path / "no run", work / "images", "--out", out, "--overwrite") == 2
    assert f"Cannot write {out}" in capsys.readouterr().err


def test_predict_lets_go_of_each_batch(work, tmp_path, monkeypatch):
    from wsc_jax.fit import model

    batches, held, feature_batches = [], [], model.feature_batches

    def in_tens(extractor, images):
        for rows, features in feature_batches(extractor, images):
            for start in reversed(range(0, len(rows), 10)):
                batch = features[start : start + 10].copy()
                batches.append(weakref.ref(batch))
                held.append(sum(each() is not None for each in batches))
                yield rows[start : start + 10], batch

    assert wsc("predict", work / "run", work / "images", "--out", tmp_path / "whole.csv") == 0
    monkeypatch.setattr(model, "feature_batches", in_tens)
    assert wsc("predict", work / "run", work / "images", "--out", tmp_path / "tens.csv") == 0
    assert (len(held) >= 14, max(held)) == (True, 2)
    whole, tens = (read_table(tmp_path / name).values() for name in ("whole.csv", "tens.csv"))
    assert [row["label"] for row in tens] == [row["label"] for row in whole]


def test_images_of_no_class_are_marked_unfamiliar(work, tmp_path, capsys):
    truth = write_digits("test", 20, 0, tmp_path / "new")
    for number, noise in enumerate(np.random.default_rng(0).integers(256, size=(5, 40, 40, 3))):
        Image.fromarray(noise.astype(np.uint8)).save(tmp_path / "new" / f"noise{number}.png")
        truth[f"noise{number}.png"] = COMMON
    assert wsc("predict", work / "run", tmp_path / "new", "--out", tmp_path / "p.csv") == 0
    rows = list(read_table(tmp_path / "p.csv").values())
    marks, novelty = [row["unfamiliar"] for row in rows], [float(row["novelty"]) for row in rows]
    assert marks[20:] == ["yes"] * 5
    assert marks[:20].count("") >= 17
    assert min(novelty[20:]) > max(novelty[:20])
    assert f"Marked unfamiliar: {marks.count('yes')}." in capsys.readouterr().out
    assert wsc("predict", work / "run", tmp_path / "new" / "noise0.png") == 0
    assert "is unfamiliar" in capsys.readouterr().err
    write_sheet(tmp_path / "new.csv", truth)
    assert wsc("evaluate", work / "run", tmp_path / "new", "--labels", tmp_path / "new.csv") == 0
    said = capsys.readouterr().out
    scored = int(said.split()[1])  # A digit may be a look-alike of one that was trained on.
    assert f"Unfamiliar: {marks.count('yes') / scored:.1%}" in said


def test_evaluate_names_the_images_that_it_could_not_score(work, tmp_path, capsys):
    labels = {"010.png": COMMON, "130.png": RARE, "gone.png": RARE, "empty.png": RARE}
    write_sheet(tmp_path / "new.csv", labels)
    command = ("evaluate", work / "run", work / "images", "--labels", tmp_path / "new.csv")
    assert wsc(*command) == 0
    said = capsys.readouterr().out
    for expected in (
        "missing from the folder (gone.png)",
        "read (empty.png)",
        "135 images that had",
    ):
        assert expected in said
    assert wsc(*command, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert [result[key] for key in ("leaked", "missing", "unreadable")] == [
        2,
        ["gone.png"],
        ["empty.png"],
    ]


@pytest.mark.parametrize(
    "flag", ["--labels=a.csv", "--label-column=2", "--format=cvat", "--sheet=A", "--blank=NA"]
)
def test_evaluate_ignores_no_flag(work, flag, capsys):
    assert wsc("evaluate", work / "run", flag) == 2
    assert "wsc evaluate RUN IMAGES" in capsys.readouterr().err
