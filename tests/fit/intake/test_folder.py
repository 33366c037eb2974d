import hashlib
import json
import tracemalloc

import pytest

from tests.fit.intake.samples import classes_of, folder_with, make_images
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.fit.intake.spelling import find_misspellings
from wsc_jax.fit.intake.statements import Reading, Statement, tabulate


def test_bad_and_missing_files_shift_no_labels(tmp_path):
    make_images(tmp_path, "b.png", "c.png", "d.png", "e.png")
    (tmp_path / "a.png").touch()
    sheet = tmp_path / "labels.csv"
    sheet.write_text(
        "file,label\na.png,fox\ngone.png,owl\nb.png,DOG\nc.png,cat\nc.png,dog|Cat\ne.png,\n"
    )
    folder = read_folder(tmp_path, sheet)
    assert folder.files == ("b.png", "c.png", "d.png", "e.png")
    assert folder.class_names == ("cat", "dog")
    assert folder.annotations == (((1,),), ((0,), (0, 1)), (), ())
    assert folder.labels.candidates.tolist() == [[False, True]] + [[True, True]] * 3
    assert folder.labels.labeled.tolist() == [True, True, False, False]
    assert folder.findings.missing == {"gone.png": 3}
    assert folder.findings.unreadable == {"a.png": "empty file"}


def test_the_digest_follows_content_and_not_place(tmp_path):
    make_images(tmp_path / "here", "a.png", "b.png")
    digest = read_folder(tmp_path / "here").digest
    files = sorted((tmp_path / "here").iterdir())
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert digest == hashlib.sha256(json.dumps(hashes).encode()).hexdigest()  # as runs store it
    moved = (tmp_path / "here").rename(tmp_path / "there")
    assert read_folder(moved).digest == digest
    make_images(moved, "b.png", "a.png")
    assert read_folder(moved).digest != digest


def test_too_many_classes(tmp_path):
    make_images(tmp_path, "a.png")
    (tmp_path / "labels.csv").write_text("a.png," + "|".join(map(str, range(10_001))))
    with pytest.raises(UserError, match=r"10,001 classes.*the limit is 10,000"):
        read_folder(tmp_path, tmp_path / "labels.csv")


def test_a_folder_with_nothing_to_read(tmp_path):
    with pytest.raises(UserError, match="holds no images"):
        read_folder(tmp_path)
    (tmp_path / "a.png").touch()
    with pytest.raises(UserError, match="empty file"):
        read_folder(tmp_path)


def test_misspellings_are_rare_neighbours_of_common_classes():
    common = dict.fromkeys(["cat", "bat", "dog", "sea lion", "elephant", "type1", "10"], 20)
    slips = {"dgo": "dog", "dogs": "dog", "sea_lion": "sea lion", "elefant": "elephant"}
    rare = dict.fromkeys([*slips, "zebra", "type2", "100"], 1)
    assert find_misspellings(common | rare) == slips
    assert not find_misspellings({"RBC": 1600, "WBC": 126})


def test_memory_follows_the_answers_and_not_rows_times_classes():
    files = [f"{n}.png" for n in range(10_000)]
    reading = Reading([Statement(file, (f"class {n}",)) for n, file in enumerate(files)])
    tracemalloc.start()
    answers = tabulate(reading, files)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answers.candidates.shape == (10_000, 10_000)
    assert peak < 20e6


def test_columns_whose_values_repeat_are_hints(tmp_path):
    rows = "a.png,cat,P1,1,x,cat\nb.png,dog,p1,2,x,dog\nc.jpg,cat,P2,3,x,cat\nd.png,dog,nan,4,x,dog"
    header = "file,label,patient,serial,camera,true_label\n"
    folder = folder_with(tmp_path, header + rows, label_columns=("label",))
    assert {name: hint.tolist() for name, hint in folder.hints.items()} == {
        "the column 'patient'": [0, 0, 1, -1]
    }
    other = folder_with(tmp_path, "file,label,patient\na.png,cat,P2\nb.png,dog,P3\nc.jpg,dog,P3")
    (ours,), (theirs,) = folder.hint_keys.values(), other.hint_keys.values()
    assert set(ours) & set(theirs) == {ours[1]} == {theirs[0]}


def test_a_folder_may_have_no_label_and_classes_no_image(tmp_path):
    make_images(tmp_path, "a.png", "b.png")
    folder = read_folder(tmp_path)
    assert (folder.class_names, folder.labels.candidates.shape) == ((), (2, 0))
    make_images(tmp_path, "Cat/subject 1/c.png", "dog/subject 2/d.png")
    folder = read_folder(tmp_path, options=SheetOptions(classes=("fox", "cat")))
    assert folder.class_names == ("Cat", "dog", "fox")
    assert list(classes_of(folder).values()) == ["Cat", "", "", "dog"]
