"""Look-alikes through the commands, on drawn subjects of which each has several views."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.fit.digits import read_table, write_rows, wsc
from wsc_jax.estimator.given_labels import read_labels
from wsc_jax.fit.grouping import Examples, among_twin_photos, group_images, hints_in_names

SUBJECTS, VIEWS, CLASSES = 36, 3, ("red", "green", "blue")


def view(subject, number):
    """A pattern of the subject's own in its class's colour, in another light and grain."""
    rng = np.random.default_rng(subject)
    cells = rng.integers(0, 256, (*rng.integers(2, 12, 2), 3)) * (
        0.5 + 0.5 * np.eye(3)[subject % 3]
    )
    blur = (Image.Resampling.NEAREST, Image.Resampling.BICUBIC)[rng.integers(2)]
    pixels = np.asarray(Image.fromarray(cells.astype(np.uint8)).resize((56, 56), blur))
    grain = np.random.default_rng([subject, number]).normal(0, 1, pixels.shape)
    return Image.fromarray((pixels * (1 - 0.05 * number) + grain).clip(0, 255).astype(np.uint8))


def write_views(folder, views):
    """Their names say nothing. It returns each one's subject."""
    names = np.random.default_rng(len(views)).permutation(len(views))
    subjects = {}
    for name, (subject, number) in zip(names, views, strict=True):
        subjects[file := f"{CLASSES[subject % 3]}/{name}.png"] = subject
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        view(subject, number).save(folder / file)
    return subjects


def evaluated(capsys, *arguments):
    capsys.readouterr()
    assert wsc("evaluate", *arguments, "--json") == 0
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The run, whose images are gone, and each image's subject."""
    root = tmp_path_factory.mktemp("groups")
    views = [(subject, number) for subject in range(SUBJECTS) for number in range(VIEWS)]
    subjects = write_views(root / "images", views)
    for name, flags in (("run", ()), ("none", ("--groups", "none"))):
        assert (
            wsc("fit", root / "images", "--workdir", root / name, "--image-size", 56, *flags) == 0
        )
    shutil.move(root / "images", root / "moved")
    return root, subjects


def test_the_views_of_a_subject_share_a_group_and_are_no_twins(fitted):
    root, subjects = fitted
    rows = read_table(root / "run" / "audit.csv")
    assert len({(row["group"], subjects[file]) for file, row in rows.items()}) == SUBJECTS
    assert len({row["group"] for row in rows.values()} - {""}) >= SUBJECTS - 2
    assert not any(row["duplicate_group"] for row in rows.values())
    assert not any(row["group"] for row in read_table(root / "none" / "audit.csv").values())


def test_the_interval_counts_subjects_and_not_views(fitted, capsys):
    grouped, alone = (evaluated(capsys, fitted[0] / name) for name in ("run", "none"))
    assert np.ptp(grouped["accuracy_interval"]) > 2 * np.ptp(alone["accuracy_interval"])


def test_new_views_of_trained_subjects_have_leaked(fitted, tmp_path, capsys):
    root, _ = fitted
    write_views(tmp_path / "new", [(subject, 3) for subject in range(SUBJECTS - 9, SUBJECTS + 12)])
    result = evaluated(capsys, root / "run", tmp_path / "new")
    assert 9 <= result["leaked"] <= 10
    assert (
        result["images"] + result["leaked"] == 21 == np.sum(result["confusion"]) + result["leaked"]
    )
    assert evaluated(capsys, root / "none", tmp_path / "new")["leaked"] == 0
    result = evaluated(capsys, root / "run", root / "moved")
    assert [result[key] for key in ("accuracy", "accuracy_interval", "images")] == [None, None, 0]
    assert (result["leaked"], result["accuracy_with_leaked"]) == (SUBJECTS * VIEWS, 1)


def test_only_sure_and_familiar_answers_are_accepted(fitted, tmp_path, capsys):
    run, new, out = fitted[0] / "run", tmp_path / "new", tmp_path / "answers.csv"
    files = write_views(new, [(subject, 0) for subject in range(100, 115)])
    Image.effect_mandelbrot((56, 56), (-2, -1.5, 1, 1.5), 30).save(new / "fractal.png")
    write_rows(tmp_path / "new.csv", ("file", "label"), *((f, f.split("/")[0]) for f in files))

    assert wsc("predict", run, new, "--out", out, "--max-error", 0.001) == 0
    assert "Nothing is accepted" in capsys.readouterr().err
    assert {row["accepted"] for row in read_table(out).values()} == {""}

    assert wsc("predict", run, new, "--out", out, "--max-error", 0.4, "--overwrite") == 0
    rows = read_table(out)
    result = evaluated(capsys, run, new, "--labels", tmp_path / "new.csv", "--max-error", 0.4)
    assert [*rows["fractal.png"].items()][-2:] == [("unfamiliar", "yes"), ("accepted", "")]
    for row in rows.values():
        is_sure = float(row["confidence"]) > result["accept_above"]
        assert bool(row["accepted"]) == (is_sure and not row["unfamiliar"])
    assert result["accepted"] > 0.5
    assert result["accepted_error"] <= 0.4


def loose_subjects(count=40, views=5):
    """Features in which one view of each subject is like no other, with labels and subjects."""
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(count), views)
    features = rng.normal(size=(count, 192))[subject] + 0.3 * rng.normal(size=(len(subject), 192))
    features[::views] = rng.normal(size=(count, 192))
    return features, read_labels(subject % 2)[0], subject


@pytest.mark.parametrize(
    ("pattern", "source"),
    [
        ("{c}/patient{s}/view{v}.jpg", "subfolders"),
        ("{c}/{within}/{row}.jpg", "subfolders"),
        ("{c}/IMG_{s}_jpg.rf.{row:032x}.jpg", "stems"),
        ("clip {s} frame ({v}).png", "stems"),
        ("P{s}_{row}_left.png", "first words"),
        ("{c}/shift{shift}/IMG_{row}.jpg", None),
    ],
)
def test_names_are_a_hint_where_the_features_bear_them_out(pattern, source):
    features, answers, subject = loose_subjects()
    files = [
        pattern.format(c=s % 2, s=s, v=row % 5, row=row, within=s // 2, shift=row % 11)
        for row, s in enumerate(subject)
    ]
    groups, note = group_images(features, answers, None, None, files, hints_in_names(files))
    assert (groups[::5] == (groups[1::5] if source else -1)).all()
    assert groups.max() + 1 == 40
    assert (source or "from the features.") in note


@pytest.mark.parametrize("are_the_same", [True, False])
def test_subjects_that_are_numbered_afresh_are_not_taken_for_trained_ones(are_the_same):
    features, _, subject = loose_subjects(80)
    if are_the_same:
        features, subject = loose_subjects(40, 10)[::2]
        order = np.argsort(np.arange(400) % 10 >= 5, kind="stable")
        features, subject = features[order], subject[order]
    files = [f"{s % 40}/{row}.png" for row, s in enumerate(subject)]
    examples = Examples.of(features[:200], "last", features[:200], hints_in_names(files[:200]))
    np.testing.assert_allclose(examples.features, features[:200], atol=0.02)
    hints = examples.hints_with(hints_in_names(files[200:]), read_labels(subject[200:] % 2)[0])
    known = np.where(np.arange(400) < 200, subject, -1)
    groups, _ = group_images(
        features, read_labels(subject % 2)[0], None, known, files, hints, searched=200
    )
    assert np.isin(groups[200:], groups[:200]).mean() == are_the_same


@pytest.mark.parametrize("pattern", ["{c}/{row}.png", "kind{c}_{row}.png"])
def test_the_classes_of_a_small_test_set_are_not_taken_for_subjects(pattern):
    features, _, subject = loose_subjects(150)
    labels, old = subject % 6, 600
    files = [pattern.format(c=c, row=row) for row, c in enumerate(labels)]
    examples = Examples.of(features[:old], "last", features[:old], hints_in_names(files[:old]))
    hints = examples.hints_with(hints_in_names(files[old:]), read_labels(labels[old:])[0])
    known, trained = (np.where(np.arange(750) < old, x, -1) for x in (subject, labels))
    found = group_images(features, read_labels(trained)[0], None, known, files, hints, searched=old)
    assert len({*found.groups[old:]} - {-1}) == 30


def test_copies_that_only_the_last_layer_knows_are_found():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    last = rng.normal(size=(40, 192))[subject] + 0.3 * rng.normal(size=(200, 192))
    features, files = np.hstack([last, rng.normal(size=(200, 768))]), [*map(str, range(200))]
    given = (features, read_labels(subject % 2)[0], None, None, files, {})
    assert group_images(*given).groups.max() < 10
    assert group_images(*given, last_width=192).groups.tolist() == subject.tolist()


def test_icons_that_are_on_every_photo_make_no_twins_of_the_photos():
    files = [f"{photo}.png#xywh={box},0,5,5" for photo in range(12) for box in range(3)]
    icons = np.arange(36) % 3
    assert (among_twin_photos(icons, files) == -1).all()
    copied = np.where(np.arange(36) < 6, icons, -1)
    assert among_twin_photos(copied, files).tolist() == copied.tolist()


def test_the_boxes_of_one_photo_are_a_group_without_any_search():
    files = ["a.jpg#xywh=0,0,5,5", "a.jpg#xywh=9,9,5,5", "b.jpg#xywh=0,0,5,5"]
    groups, note = group_images(None, None, None, None, files, {}, searches=False)
    assert groups.tolist() == [0, 0, -1]
    assert "the boxes of each photo" in note
