import shutil

import pytest

from tests.fit.intake.samples import classes_of, make_images, notes_of, write
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder

# For each file, its class and its split.
TREES = {
    "classes": {"dog/1": "dog train", "a,b/old/1": "a,b train", "loose": " train"},
    "one class": {"cat/1": "cat train", "loose": " train"},
    "letter case": {"a/1": "a train", "A/1": "A train", "01/1": "01 train", "1/1": "1 train"},
    "no label": {"cat/1": "cat train", "no_label/2": " train", "NULL/3": "NULL train"},
    "only a container": {"data/1": " train", "2": " train"},
    "splits": {"train/cat/1": "cat train", "valid/dog/1": "dog val", "Test/Cat/1": "cat test"},
    "test without labels": {
        "train/cat/1": "cat train",
        "train/dog/1": "dog train",
        "test/1": " test",
    },
    "splits inside classes": {
        "cat/train/1": "cat train",
        "cat/test/1": "cat test",
        "dog/test/1": "dog test",
    },
    "splits one level down": {"x/train/cat/1": "cat train", "x/test/dog/1": "dog test"},
    "unpacked twice": {
        "s_train/s_train/cat/1": "cat train",
        "s_test/s_test/dog/1": "dog test",
        "s_pred/1": " train",
    },
    "train is a vehicle": {"train/1": "train train", "car/1": "car train"},
    "and in a split": {
        "train/train/1": "train train",
        "train/car/1": "car train",
        "test/train/1": "train test",
    },
    "test among classes": {"cat/1": "cat train", "dog/1": "dog train", "test/cat/1": "cat test"},
}


@pytest.mark.parametrize("tree", TREES)
def test_classes_and_splits(tmp_path, tree):
    folder = read_folder(make_images(tmp_path, *(f"{file}.png" for file in TREES[tree])))
    found = zip(classes_of(folder).items(), folder.split, strict=True)
    assert {file[:-4]: f"{name} {split}" for (file, name), split in found} == TREES[tree]


def test_classes_one_level_down_are_named(tmp_path):
    with pytest.raises(UserError, match=f"Give {tmp_path}/pets as"):
        read_folder(make_images(tmp_path, "pets/cat/1.png", "pets/dog/1.png"))


def test_folders_that_may_be_splits_or_classes(tmp_path):
    make_images(tmp_path, "train/1.png", "test/1.png", "exam/1.png")
    with pytest.raises(UserError, match="--format folders"):
        read_folder(tmp_path)
    folder = read_folder(tmp_path, options=SheetOptions(format="folders"))
    assert (folder.class_names, set(folder.split)) == (("exam", "test", "train"), {"train"})


def test_blank_and_keep_apply_to_folders(tmp_path):
    make_images(tmp_path, "no_label/1.png", "unsorted/2.png")
    folder = read_folder(tmp_path, options=SheetOptions(blank=("unsorted",), keep=("no_label",)))
    assert list(classes_of(folder).values()) == ["no_label", ""]


def test_an_empty_class_folder_is_named(tmp_path):
    make_images(tmp_path, "train/cat/1.png", "train/dog/1.png", "train/@eaDir/1.png")
    (tmp_path / "train/owl").mkdir()
    assert "which are no classes: train/owl." in notes_of(read_folder(tmp_path))


def test_cvat_saves_an_image_with_two_labels_in_both_folders(tmp_path):
    make_images(tmp_path, "cat/1.png", "cat/2.png", "dog/2.png", "no_label/3.png")
    shutil.copy(tmp_path / "cat/1.png", tmp_path / "dog/1.png")
    found = list(classes_of(read_folder(tmp_path)).values())
    assert found == ["cat|dog", "cat", "cat|dog", "dog", ""]


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("metadata.jsonl", '{{"file_name": "0.png", "label": "{}"}}'),
        ("metadata.csv", "file_name,label\n0.png,{}"),
        ("_classes.csv", "filename, {}, owl\n0.png, 1, 0"),
    ],
)
def test_each_split_may_hold_its_own_label_file(tmp_path, name, template):
    make_images(tmp_path, "test/0.png", "train/0.png")
    write(tmp_path / "train" / name, template.format("cat"))
    write(tmp_path / "test" / name, template.format("dog"))
    folder = read_folder(tmp_path)
    assert classes_of(folder) == {"test/0.png": "dog", "train/0.png": "cat"}
    assert folder.split.tolist() == ["test", "train"]
    only_train = read_folder(tmp_path, tmp_path / "train" / name)
    assert classes_of(only_train) == {"test/0.png": "", "train/0.png": "cat"}
    assert only_train.split.tolist() == ["test", "train"]


def test_class_folders_come_before_a_metadata_file(tmp_path):
    make_images(tmp_path, "cat/0.png", "dog/1.png")
    write(tmp_path / "metadata.csv", "file_name,label\ncat/0.png,owl")
    assert read_folder(tmp_path).class_names == ("cat", "dog")
    assert read_folder(tmp_path, options=SheetOptions(format="huggingface")).class_names == ("owl",)
