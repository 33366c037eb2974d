import dataclasses
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from tests.fit.digits import COMMON, RARE, fit, read_table, write_digits, write_rows, wsc
from wsc_jax.errors import UserError
from wsc_jax.estimator.head import Head
from wsc_jax.experiment import load_run
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.fine_tuning import cost, judging, training
from wsc_jax.fit.fine_tuning.tokens import VIEWS, Views, store_tokens
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained
from wsc_jax.store.folder import RunFolder

OPTIONS = FitOptions(image_size=28, fast=False, epochs=1, fine_tune_blocks=2, groups="none")
FLAGS = (
    *("--fine-tune", "--epochs", 1, "--fine-tune-blocks", 2, "--image-size", 28, "--no-fast"),
    *("--groups", "none", "--group-column", "pair"),
)
PIXELS = np.random.default_rng(0).integers(256, size=(4, 32, 32, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """48 digits in groups of two. The first is wrong, the third blank, and four are for testing."""
    work = tmp_path_factory.mktemp("tuning")
    labels = write_digits("train", 24, 24, work / "images") | {"000.png": RARE, "002.png": ""}
    rows = [
        (file, label, f"p{n // 2}", "test" if n in (5, 6, 7, 47) else "train")
        for n, (file, label) in enumerate(labels.items())
    ]
    write_rows(work / "labels.csv", ("file", "label", "pair", "split"), *rows)
    return work


@pytest.fixture(scope="module")
def data(pairs):
    folder = read_folder(pairs / "images", pairs / "labels.csv", SheetOptions(group_column="pair"))
    return LabeledFeatures.embed(folder, OPTIONS)


def decide(monkeypatch, wins):
    compare = judging.compare
    monkeypatch.setattr(judging, "compare", lambda *x: compare(*x)._replace(is_clear=wins))


def spy_on_training(monkeypatch):
    """Nothing is trained. The list gets each training's start, rows and their targets."""
    calls = []

    def train(self, params, tokens, rows, targets, *_):
        calls.append((params["linear"]["kernel"], rows, targets[rows]))
        return params, np.ones(2)

    def logits(self, params, tokens, rows):
        return np.eye(2, dtype=np.float32)[1 - rows // 24]

    monkeypatch.setattr(training.LastBlocks, "train", train)
    monkeypatch.setattr(training.LastBlocks, "logits", logits)
    return calls


def test_a_kept_model_has_tuned_last_blocks_and_its_judges_write_the_audit(
    pairs, monkeypatch, capsys, quick_compilation
):
    earlier = pairs / "run" / "fine-tuning" / "notes.txt"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("mine")
    decide(monkeypatch, wins=True)
    assert fit(pairs, *FLAGS) == 0
    run, start = load_run(pairs / "run"), load_pretrained(DEFAULT_WEIGHTS).variables["params"]
    end = run.variables["params"]["backbone"]
    moved = [
        np.abs(end[f"block{n}"]["fc1"]["kernel"] - start[f"block{n}"]["fc1"]["kernel"]).max() > 0
        for n in (9, 10, 11)
    ]
    assert moved == [False, True, True]
    files = [pairs / "images" / f"{n:03}.png" for n in (0, 6, 47)]
    predicted = [run.class_names[at] for at in run.predict_files(files).argmax(axis=1)]
    assert predicted == [COMMON, COMMON, RARE]
    audit = read_table(pairs / "run" / "audit.csv")
    assert max(audit, key=lambda file: float(audit[file]["score"] or 0)) == "000.png"
    assert json.loads((pairs / "run" / "summary.json").read_text())["fine_tuning"]["kept"]
    assert np.isfinite(run.history[-1]["train_loss"])
    assert earlier.read_text() == "mine"

    # The tuned encoder still knows the images that it was trained on.
    capsys.readouterr()
    sources = (pairs / "images", "--labels", pairs / "labels.csv")
    assert wsc("evaluate", pairs / "run", *sources, "--json") == 0
    assert json.loads(capsys.readouterr().out)["leaked"] > 0


def test_no_judge_learns_anything_from_the_groups_that_it_judges(data, tmp_path, monkeypatch):
    calls, folder = spy_on_training(monkeypatch), RunFolder(tmp_path)
    decide(monkeypatch, wins=True)
    tuned = judging.fine_tune(data, data.learn(), OPTIONS, folder, 1)
    *judges, (_, everything, _) = calls
    assert everything.tolist() == [n for n in range(48) if n not in (2, 5, 6, 7, 47)]
    held = [np.setdiff1d(everything, rows) for _, rows, _ in judges]
    assert sorted(np.concatenate(held)) == everything.tolist()
    for (_, rows, _), judged in zip(judges, held, strict=True):
        assert not {*rows // 2} & {*judged // 2}
    # A test image or a blank one whose group was trained on is left to a judge too.
    crossing = np.array([2, 5, 47])
    assert (tuned.learnt.predicted[crossing] == 1 - crossing // 24).all()

    # With other labels in its fold, the first judge starts and ends in the same place.
    answers, folds = data.folder.answers, judging.deal_folds(data.taught, data.groups, 3, 0)
    sets = answers.candidates.toarray()
    flipped = np.isin(answers.row, held[0][::2])
    sets[flipped] = ~sets[flipped]
    answers = dataclasses.replace(answers, candidates=type(answers.candidates)(sets))
    other = dataclasses.replace(data, folder=dataclasses.replace(data.folder, answers=answers))
    monkeypatch.setattr(judging, "deal_folds", lambda *_: folds)
    calls.clear()
    judging.fine_tune(other, other.learn(), OPTIONS, folder, 2)
    for before, after in zip(judges[0], calls[0], strict=True):
        np.testing.assert_allclose(before, after, atol=1e-6)
    assert not np.allclose(judges[1][2], calls[1][2], atol=1e-3)


def test_it_resumes_from_its_own_judges_and_keeps_the_frozen_model_without_a_gain(
    data, tmp_path, monkeypatch
):
    calls, learnt, counts = spy_on_training(monkeypatch), data.learn(), []
    decide(monkeypatch, wins=False)
    for stamp in (1, 1, 2):
        calls.clear()
        tuned = judging.fine_tune(data, learnt, OPTIONS, RunFolder(tmp_path), stamp)
        assert (tuned.extractor is data.extractor, tuned.learnt is learnt) == (True, True)
        assert not tuned.report["kept"]
        counts.append(len(calls))
        next(tmp_path.glob("judge-3-*")).unlink()
    assert counts == [3, 1, 3]


def test_two_groups_are_too_few_to_hold_out(data, tmp_path, caplog):
    few = dataclasses.replace(data, groups=np.arange(48) % 2)
    assert judging.fine_tune(few, data.learn(), OPTIONS, RunFolder(tmp_path), 1).report == {
        "kept": False
    }
    assert "too few labels or groups" in caplog.text


def test_stored_tokens_give_the_encoders_own_features(data, tmp_path, quick_compilation):
    from wsc_jax.fit.embedding.features import features_of

    extractor = dataclasses.replace(data.extractor, layers="last")
    views, counts = Views(extractor.files(data.folder.paths[:3]), 0), np.array([VIEWS, 0, 1])
    tokens = store_tokens(extractor, views, counts, 10, RunFolder(tmp_path))
    assert (len(tokens.values), list(tmp_path.iterdir())) == (VIEWS + 1, [])
    features = features_of(extractor, views.images)[[2, 0]]
    head = Head(np.ones(384, "f4"), np.eye(384, 5, dtype="f4"), np.arange(5, dtype="f4"))
    model = training.LastBlocks(extractor.weights, 10, features.mean(axis=0))
    logits = model.logits(model.start(head), tokens, np.array([2, 0]))
    np.testing.assert_allclose(logits, head.logits(features), atol=0.02)


def test_a_full_disk_is_refused_before_the_work(data, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    views = Views(data.extractor.files(data.folder.paths[:2]), 0)
    with pytest.raises(UserError, match="GB on the disk"):
        store_tokens(data.extractor, views, np.array([1, 1]), 10, RunFolder(tmp_path))


def test_a_resnet_trains_its_last_block_and_keeps_its_statistics(tmp_path, quick_compilation):
    weights, rows = load_pretrained("timm/resnet18.a1_in1k"), np.arange(4)
    views, counts = Views(PIXELS, 0), np.full(4, VIEWS)
    tokens = store_tokens(Extractor(weights, 32), views, counts, 7, RunFolder(tmp_path))
    rng, centre = np.random.default_rng(0), np.zeros(weights.width("last"), np.float32)
    model = training.LastBlocks(weights, 7, centre)
    start = model.start(Head(centre, rng.normal(0, 0.01, (len(centre), 2)), np.zeros(2)))
    targets = np.eye(2, dtype=np.float32)[rows % 2]
    params, losses = model.train(start, tokens, rows, targets, 0 * targets, 32, rng)
    assert losses[-1] < losses[0]
    tuned = model.parted(params)[0].variables
    assert tuned["batch_stats"] is weights.variables["batch_stats"]
    assert [
        np.array_equal(*(x["params"][name]["conv1"]["kernel"] for x in (tuned, weights.variables)))
        for name in ("layer4_0", "layer4_1")
    ] == [True, False]


def test_a_view_is_moved_a_little_and_never_mirrored():
    images = np.zeros((20, 32, 32, 3), np.uint8)
    images[:, 12:20, 4:12] = 255
    views = Views(images, 0)[np.arange(20 * VIEWS)]
    assert (views[::VIEWS] == images).all()
    assert len(np.unique(views, axis=0)) == 1 + 20 * (VIEWS - 1)
    assert (views[:, :, :16].sum(axis=(1, 2, 3)) > 0.5 * images[0].sum()).all()
    assert (Views(images, 0)[np.array([5, 1])] == views[[5, 1]]).all()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (2, 2, 3, 4)])
def test_whitening_follows_its_definition(shape):
    gradient = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    rule = training.whitened_momentum()
    update = np.asarray(rule.update(gradient, rule.init(gradient))[0]).reshape(-1, shape[-1])
    g = gradient.reshape(update.shape)
    g, update = (g.T, update.T) if len(g) > g.shape[1] else (g, update)
    gram = g @ g.T + training.DAMPING * np.sum(g * g) / len(g) * np.eye(len(g))
    np.testing.assert_allclose(scipy.linalg.sqrtm(gram) @ update, g, atol=1e-4)


def test_only_a_weak_model_with_enough_labels_gets_the_advice(data, monkeypatch):
    strong = data.learn()
    weak = dataclasses.replace(strong, probabilities=np.eye(2)[np.arange(48) % 2])
    assert cost.advice(data, weak, OPTIONS) == ""
    monkeypatch.setattr(cost, "FEWEST_LABELS", 10)
    assert cost.advice(data, strong, OPTIONS) == ""
    assert cost.advice(data, weak, dataclasses.replace(OPTIONS, fine_tune=True)) == ""
    assert "about 2 minutes" in cost.advice(data, weak, OPTIONS)
    assert "hours" in cost.advice(data, weak, dataclasses.replace(OPTIONS, epochs=10**6))
