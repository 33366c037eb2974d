from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pytest
from pyarrow import parquet

from tests.fit.intake.parquet_files import png, write_parquet
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.images import parquet as rows
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import content_of, source_at


def labels_of(folder):
    names, (sets, labeled) = np.array(folder.class_names), folder.labels
    return ["|".join(names[each]) * bool(has) for each, has in zip(sets, labeled, strict=True)]


def test_names_classes_blanks_and_splits(tmp_path):
    write_parquet(tmp_path / "data/train-00000-of-00001.parquet", [0, 1, -1], farm=["x", "x", "y"])
    write_parquet(tmp_path / "data/validation-00000-of-00001.parquet", [None, 0], first=3)
    write_parquet(tmp_path / "test/0000.parquet", [0], names=["cat"], first=5)
    (tmp_path / "banner.png").write_bytes(png(9))
    folder = read_folder(tmp_path, None, SheetOptions(group_column="farm"))
    assert folder.files[1] == "data/train-00000-of-00001.parquet/000001/1.png"
    assert labels_of(folder) == ["dog", "cat", "", "", "dog", "cat"]
    assert folder.split.tolist() == ["train"] * 3 + ["val"] * 2 + ["test"]
    assert folder.groups.tolist() == [0, 0, 1, -1, -1, -1]
    assert list(map(content_of, folder.paths)) == list(map(png, range(6)))
    assert list(folder.findings.unreadable) == ["banner.png"]


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [(["b", None], ["b", ""]), ([7.0, -1], ["7", ""]), ([["a", "b"], []], ["a|b", ""])],
)
def test_labels_without_names_in_one_file(tmp_path, cells, wanted):
    folder = read_folder(write_parquet(tmp_path / "test.parquet", cells, names=None))
    assert (labels_of(folder), set(folder.split)) == (wanted, {"train"})


def test_a_review_finds_its_row(tmp_path):
    path = write_parquet(tmp_path / "pets.parquet", [0, 1])
    review = (
        f"file,label,checked,reviewed,label_before\n{read_folder(path).files[0]},cat,yes,yes,dog"
    )
    (tmp_path / "review.csv").write_text(review)
    assert labels_of(read_folder(path, [path, tmp_path / "review.csv"])) == ["cat", "cat"]


@pytest.mark.parametrize("rows_a_group", [7, 1000])
def test_rows_come_in_any_order_from_a_bounded_buffer(tmp_path, monkeypatch, rows_a_group):
    monkeypatch.setattr(rows, "_KEPT_BYTES", 0)
    monkeypatch.setattr(rows, "ROWS_AT_ONCE", 2)
    root, names, _ = find_images(
        write_parquet(tmp_path / "a.parquet", [0] * 60, rows_a_group=rows_a_group)
    )
    order = np.random.default_rng(0).integers(60, size=200)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda at: content_of(source_at(root, names[at])), order))
    assert found == list(map(png, order))


def test_a_file_of_paths_is_a_sheet(tmp_path):
    (tmp_path / "a.png").write_bytes(png(0))
    parquet.write_table(
        pyarrow.table({"file": ["a.png"], "label": ["cat"]}), tmp_path / "l.parquet"
    )
    folder = read_folder(tmp_path, tmp_path / "l.parquet")
    assert (folder.files, labels_of(folder), folder.findings.unreadable) == (
        ("a.png",),
        ["cat"],
        {},
    )


def test_bad_input_names_the_file_and_the_row(tmp_path):
    with pytest.raises(UserError, match=r"Row 1 of a\.parquet has the class 2"):
        read_folder(path := write_parquet(tmp_path / "a.parquet", [0, 2]))
    with pytest.raises(UserError, match=r"no column 'lable'\. Did you mean 'label'"):
        read_folder(path, None, SheetOptions(label_columns=("lable",)))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(UserError, match=r"a\.parquet is cut short"):
        read_folder(tmp_path)
    parquet.write_table(
        pyarrow.table({"image": [png(0), b"text", None], "label": list("abc")}), path
    )
    assert list(read_folder(path).findings.unreadable) == ["a.parquet/000001", "a.parquet/000002"]
