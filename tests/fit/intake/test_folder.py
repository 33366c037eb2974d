import hashlib
import json
import tracemalloc

import pytest

from tests.fit.intake.samples import make_images
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import read_folder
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
    with pytest.raises(UserError, match="10,001 classes, over the limit"):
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


def test_memory_follows_the_answers_and_not_rows_times_classes():
    files = [f"{n}.png" for n in range(10_000)]
    reading = Reading([Statement(file, (f"class {n}",)) for n, file in enumerate(files)])
    tracemalloc.start()
    answers = tabulate(reading, files).answers
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert answers.candidates.shape == (10_000, 10_000)
    assert peak < 20e6
