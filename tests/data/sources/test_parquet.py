"""Parquet files, laid out as Hugging Face's `datasets` writes them."""

import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import UserError
from wsc_jax.images.files import load_image

NAMES = ["dog", "cat", "bird"]


def class_label(names=NAMES):
    return {"names": names, "_type": "ClassLabel"}


def encoded(pixels, **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, **{"format": "PNG", **options})
    return file.getvalue()


def write(path, shades, features=None, images=None, **columns):
    images = images or [encoded(np.full((4, 6), shade)) for shade in shades]
    table = pyarrow.table({"img": [{"bytes": each, "path": "x.png"} for each in images], **columns})
    if features is not None:
        info = {"info": {"features": {"img": {"_type": "Image"}, **features}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(info)})
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path)
    return path


def load(path, **fields):
    return load_dataset(DataSpec("parquet", str(path), **fields), 0)


def shades(split):
    return split.inputs[np.arange(len(split))][:, 0, 0, 0].tolist()


def sets(labels):
    rows = zip(labels.candidates, labels.labeled, strict=True)
    return [np.flatnonzero(row).tolist() if is_labeled else None for row, is_labeled in rows]


@pytest.mark.parametrize(
    "files",
    [
        [
            f"data/{name}.parquet"
            for name in (
                *("train-00000-of-00002", "train-00001-of-00002-6cd2b176"),
                *("validation-00000-of-00001", "test-00000-of-00001"),
            )
        ],
        [f"default/{name}.parquet" for name in ("train/9", "train/10", "dev/0", "test/0")],
        ["my_training1.parquet", "my_training2.parquet", "Valid.PARQUET", "eval.parquet"],
    ],
)
def test_shards_and_splits_keep_their_order_and_labels(files, tmp_path):
    for number, file in enumerate(files):
        labels = [number % 3, 2]
        write(tmp_path / file, [number, 10 + number], {"label": class_label()}, label=labels)
    (tmp_path / "._train.parquet").write_text("what macOS leaves")
    dataset = load(tmp_path, train_size=3)
    assert (dataset.class_names, dataset.train.inputs.shape) == (tuple(NAMES), (3, 4, 6, 1))
    found = [
        (shades(s), s.targets.tolist()) for s in (dataset.train, dataset.validation, dataset.test)
    ]
    assert found == [([0, 10, 1], [0, 2, 1]), ([2, 12], [2, 2]), ([3, 13], [0, 2])]


def test_other_columns_are_label_sets_only_if_they_have_the_same_classes(tmp_path):
    features = {
        "fine": class_label(),
        "coarse": class_label(["pet", "wild"]),
        "reversed": class_label(NAMES[::-1]),
        "sets": {"feature": class_label(), "_type": "List"},
    }
    columns = {"fine": [0, 1, 2], "coarse": [0, 0, 1], "reversed": [0, -1, 1], "id": [7, 8, 9]}
    columns |= {"sets": [[0, 2], [], [1]], "typed": ["cat", None, "dog"], "gaps": [2, np.nan, 0]}
    path = write(tmp_path / "x.parquet", range(3), features, **columns)
    with pytest.raises(UserError, match=r"Set data\.label_column .* fine, coarse"):
        load(path)
    assert {key: sets(each) for key, each in load(path, label_column="fine").given.items()} == {
        "reversed": [[2], None, [1]],
        "sets": [[0, 2], None, [1]],
        "typed": [[1], None, [0]],
        "gaps": [[2], None, [0]],
    }
    assert load(path, label_column="coarse").class_names == ("pet", "wild")


def test_missing_labels_are_no_class(tmp_path, caplog):
    write(tmp_path / "train.parquet", range(3), label=["b", None, "a"])
    write(tmp_path / "test.parquet", [5, 6], label=["", "b"])
    dataset = load(tmp_path)
    assert (dataset.class_names, dataset.train.targets) == (("a", "b"), None)
    assert sets(dataset.given["label"]) == [[1], None, [0]]
    assert (shades(dataset.test), dataset.test.targets.tolist()) == ([6], [1])
    write(tmp_path / "test.parquet", [5, 6], label=[-1, -1])
    assert load(tmp_path).class_names == ("a", "b")
    assert load(tmp_path).test is None
    assert "2 of the 2 test rows have no single class" in caplog.text


def test_photos_of_several_sizes_load_as_their_files_do(tmp_path):
    rng, exif = np.random.default_rng(0), Image.Exif()
    exif[0x0112] = 6
    images = [
        encoded(rng.integers(256, size=(20, 30, 3)), format="JPEG", exif=e) for e in (exif, b"")
    ]
    path = write(tmp_path / "x.parquet", (), images=images, label=[0, 1])
    loaded = load(path, image_size=32).train.inputs[np.arange(2)]
    for image, pixels in zip(images, loaded, strict=True):
        (tmp_path / "x.jpg").write_bytes(image)
        np.testing.assert_array_equal(pixels, load_image(tmp_path / "x.jpg", 32))


@pytest.mark.parametrize(
    ("files", "content", "message"),
    [
        (["train-00000-of-00002"], {}, "has 2 files, and .* holds 1"),
        (["train-00000-of-00001", "train-00000-of-00001 (1)"], {}, "remove the copies"),
        (["small/train", "large/train"], {}, "folder of one"),
        (["test"], {}, "has train in its name"),
        (["train_val"], {}, "train or validation"),
        (["train"], {"images": [encoded([[1]]), b"<html>"]}, "image in row 1 of the train split"),
        (["train"], {"images": [encoded([[1]]), None]}, "row 1 of train.parquet has no image"),
        (["train"], {"label": [0, 3], "features": {"label": class_label()}}, "label holds 3"),
        (["train"], {"label": [0, 1.5]}, "label holds 1.5"),
        (["train"], {"label": [[0, 1], [1, 0]]}, "lists of 0 and 1"),
        ([], {}, "needs data.dir"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(files, content, message, tmp_path):
    for file in files:
        write(tmp_path / f"{file}.parquet", [0, 1], **{"label": [0, 1], **content})
    with pytest.raises(UserError, match=message):
        load(tmp_path)


def test_splits_that_number_their_classes_differently_agree_by_name(tmp_path):
    write(tmp_path / "train.parquet", [0, 1], {"label": class_label()}, label=[0, 1])
    write(tmp_path / "test.parquet", [0, 1], {"label": class_label(["bird", "dog"])}, label=[0, 1])
    assert load(tmp_path).test.targets.tolist() == [2, 0]
    (tmp_path / "test.parquet").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(UserError, match=r"test\.parquet is cut short, damaged.*git lfs pull"):
        load(tmp_path)


def test_a_clear_ground_is_white_as_in_stored_runs(tmp_path):
    marks = np.full((4, 6, 4), 255)
    marks[0, :, 3] = 0
    path = write(tmp_path / "train.parquet", [], images=[encoded(marks)] * 2, label=[0, 1])
    assert shades(load(path).train) == [255, 255]
