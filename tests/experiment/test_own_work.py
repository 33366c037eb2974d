"""A researcher's own arrays and methods, from training to prediction and the report."""

import json
import platform
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

import wsc_jax
from tests.compare.folders import write_run, wsc
from tests.tiny import tiny_config
from wsc_jax.compare import plots
from wsc_jax.compare.results import read_comparisons
from wsc_jax.errors import UserError
from wsc_jax.experiment import assemble, load_run, train_and_evaluate
from wsc_jax.experiment.runs.code_digest import code_digest
from wsc_jax.methods import METHODS
from wsc_jax.store import provenance
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("quick_compilation", "own_registrations_are_forgotten")

TRUE = np.arange(48) % 3
SHIFTED = (TRUE + 1) % 3
IMAGES = np.broadcast_to(255 * np.eye(3, dtype=np.uint8)[TRUE, None, None], (48, 4, 4, 3))
ARRAYS = {"train_images": IMAGES, "train_labels": TRUE, "shifted": SHIFTED}
OWN = """
import jax
from tests.tiny import tiny_config
from wsc_jax.methods import register_loss

SCALE = 1.0


def agreement(logits, candidates):
    return (jax.nn.softmax(logits) * candidates).sum(1)


def unused():
    return 1


register_loss("mine", lambda logits, candidates: SCALE * (1 - agreement(logits, candidates)))


def get_config():
    return tiny_config({"method": "mine", "epochs": 10, "optimizer.learning_rate": 0.2})
"""


@pytest.fixture(autouse=True)
def commands_leave_jax_as_it_is(monkeypatch):
    for command in ("train", "common"):
        monkeypatch.setattr(f"wsc_jax.cli.{command}.start_jax", lambda: None)


@pytest.mark.slow
def test_arrays_train_on_the_given_labels_and_are_scored_on_their_own_splits(tmp_path):
    splits = {"val_images": IMAGES[:6], "val_labels": TRUE[:6], "val_shifted": SHIFTED[:6]}
    splits |= {"test_images": IMAGES[:9], "test_labels": TRUE[:9]}
    config = tiny_config({"method": "ce", "epochs": 10, "labels.kind": "given"})
    summary = train_and_evaluate(config, tmp_path, arrays=ARRAYS | splits)
    assert (summary["validation_accuracy"], summary["test_accuracy"]) == (1, 0)
    with pytest.raises(UserError, match="takes its data from Python"):
        assemble(load_run(tmp_path).config)


@pytest.mark.parametrize(
    ("kind", "warns"), [("clean", True), ("symmetric", True), ("given", False)]
)
def test_passing_over_the_weak_labels_gets_a_warning(kind, warns, caplog):
    _, feed = assemble(tiny_config({"labels.kind": kind}), arrays=ARRAYS)
    assert ("(shifted). To train on those, set labels.kind=given" in caplog.text) == warns
    np.testing.assert_array_equal(
        feed.columns["candidates"].argmax(axis=1), TRUE if warns else SHIFTED
    )


@pytest.mark.slow
def test_a_run_of_ones_own_method_opens_only_with_the_file_that_is_named(tmp_path, capsys):
    run, data, image = tmp_path / "run", tmp_path / "x.npz", tmp_path / "green.png"
    np.savez(data, **ARRAYS)
    Image.fromarray(IMAGES[1]).save(image)
    run.mkdir()
    (own := run / "mine.py").write_text(OWN)
    flags = (f"--config={own}", "--config.data.name=npz", f"--config.data.dir={data}")
    with mock.patch.dict(METHODS):
        assert wsc("train", *flags, "--workdir", run) == 0
        digest = code_digest(METHODS["mine"])
    (start,) = json.loads((run / "provenance.json").read_text())["starts"]
    assert (start["code"], start["version"]) == ({"mine": digest}, wsc_jax.__version__)
    assert (start["packages"]["jax"], start["python"]) == (
        jax.__version__,
        platform.python_version(),
    )
    assert start["devices"] == {"platform": "cpu", "kind": "cpu", "count": 4, "hosts": 1}

    for command in (("predict", run, image), ("export", run)):
        capsys.readouterr()
        assert wsc(*command) == 2
        assert "method=mine, which is not built in. Give --config" in capsys.readouterr().err
        with mock.patch.dict(METHODS):
            assert wsc(*command, "--config", own) == 0
        assert ("class_1" if image in command else "Wrote") in capsys.readouterr().out

    assert wsc("report", run, "--out", tmp_path / "report") == 0
    assert "warning" not in capsys.readouterr().err


def test_a_report_draws_the_transition_of_a_method_that_is_not_registered(tmp_path, caplog):
    run = shutil.copytree(Path(__file__).parents[1] / "fixtures/format_2/run", tmp_path / "run")
    learned, config = load_run(run).transition, run / "config.json"
    config.write_text(config.read_text().replace('"method": "wsc"', '"method": "mine"'))
    RunFolder(run).write_json("summary.json", {"finished": True})
    (comparison,) = read_comparisons([str(run)])
    assert (plots.transitions(comparison).axes[0].images[0].get_array() == learned).all()
    assert not caplog.text


@pytest.mark.parametrize(
    ("old", "new", "is_change"),
    [
        ("SCALE = 1.0", "SCALE = 2.0", True),
        (".sum(1)", ".max(1)", True),
        ("(1 - agreement", "(1 + agreement", True),
        ("    return (jax", '    """Explained."""\n    # And more.\n\n    return (jax', False),
        ("return 1", "return 2", False),
        ('"epochs": 10', '"epochs": 20', False),
    ],
)
def test_the_digest_follows_what_a_method_runs(old, new, is_change, tmp_path):
    digests = set()
    for number, text in enumerate((OWN, OWN.replace(old, new))):
        (file := tmp_path / f"{number}.py").write_text(text)
        runpy.run_path(str(file))
        digests.add(code_digest(METHODS["mine"]))
    assert old in OWN
    assert len(digests) == 1 + is_change


def test_a_shared_loss_is_in_the_digest_of_only_the_methods_that_use_it(monkeypatch):
    before = {name: code_digest(METHODS[name]) for name in ("wsc", "gce")}
    monkeypatch.setattr("wsc_jax.losses.contrastive._moment", lambda a, b: a.T @ b)
    assert [name for name in before if code_digest(METHODS[name]) != before[name]] == ["wsc"]


def test_a_report_warns_only_of_the_method_whose_code_changed(tmp_path, capsys):
    for seed in (0, 1):
        for method in ("elr", "ce"):
            run = write_run(tmp_path / f"{method}{seed}", {"method": method, "seed": seed})
            provenance.record_provenance(run, 0, {method: method})
    write_run(tmp_path / "early", {"method": "ce", "seed": 2})
    assert wsc("report", tmp_path) == 0
    assert "changed" not in capsys.readouterr().err

    resumed = RunFolder(tmp_path / "elr1")
    for step, digest in ((5, "elr"), (7, "lost"), (7, "edited")):
        provenance.record_provenance(resumed, step, {"elr": digest})
    starts = provenance.read_provenance(resumed)
    assert [(each["step"], each["code"]["elr"]) for each in starts] == [(0, "elr"), (7, "edited")]
    assert wsc("report", tmp_path) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert "The code of elr changed" in warning
    assert "elr1 from step 7" in warning


def test_the_commit_is_that_of_the_checkout_and_says_if_it_was_edited(tmp_path, monkeypatch):
    def git(*arguments):
        who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        return subprocess.check_output(["git", *who, *arguments], text=True).strip()

    def commits():
        found = provenance._software.__wrapped__()
        return found["commit"], found["working_directory_commit"]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(wsc_jax, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(provenance, "_installed_commit", lambda: None)
    Path("__init__.py").touch()
    git("init", "-q")
    git("commit", "-qm", "Another project", "--allow-empty")
    assert commits() == (None, git("rev-parse", "HEAD"))
    git("add", ".")
    git("commit", "-qm", "This one")
    Path("__init__.py").write_text("edited")
    assert commits()[0] == git("rev-parse", "HEAD") + "-dirty"


def test_the_version_is_printed_without_loading_jax():
    program = "import sys; sys.modules['jax'] = None; from wsc_jax.cli import main; main()"
    root = Path(wsc_jax.__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", program, "--version"], cwd=root)
    assert printed.decode().split() == ["wsc", wsc_jax.__version__]
