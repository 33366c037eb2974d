"""Sheets that have a likely reading which is wrong."""

import pytest

from tests.fit.intake.samples import (
    classes_of,
    folder_with,
    labels,
    make_images,
    notes_of,
    read,
    table,
    write,
)
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder

MANY = [f"img{n}.png" for n in range(30)]
NUMBERED = ("0.jpg", "1.jpg", "2.jpg", "3.jpg")
PETS = ["cat", "dog", "owl"]


def sheet_of(header, cells):
    return header + "".join(f"\n{file},{cells(n)}" for n, file in enumerate(MANY))


@pytest.mark.parametrize("header", ["annotation_id", "answer id", "task", "uuid"])
def test_an_id_is_not_the_label(tmp_path, header):
    sheet = sheet_of(f"file,{header},pet", lambda n: f"{n + 40},{PETS[n % 3]}")
    assert labels(tmp_path, sheet, MANY) == {file: [PETS[n % 3]] for n, file in enumerate(MANY)}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("file,label_id,pet", lambda n: f"{n + 40},{PETS[n % 3]}"),
        ("file,annotation,pet", lambda n: f"a{n:x}1,{PETS[n % 3]}"),
        ("file,serial", lambda n: f"S-{n}"),
    ],
)
def test_values_that_never_repeat_are_not_taken_for_classes(tmp_path, header, cells):
    with pytest.raises(UserError, match=r"like ids.*--label-column"):
        read(tmp_path, sheet_of(header, cells), MANY)


@pytest.mark.parametrize(
    "sheet",
    [
        ",file,label\n0,3.png,dog\n1,2.png,dog\n2,1.png,cat\n3,0.png,cat",
        "id,photo,label\n1,x,dog\n2,y,dog\n3,z,cat",
        "index,name,label\n0,x,dog\n1,y,dog\n2,z,cat",
        "0,x.png,dog\n1,y.png,dog\n2,z.png,cat",
        "file,label\nx.png,0\ny.png,1\nz.png,1",
        '{"file": {"0": "x.png", "1": "y.png"}, "label": {"0": "cat", "1": "dog"}}',
    ],
)
def test_row_numbers_that_happen_to_fit_are_not_file_names(tmp_path, sheet):
    with pytest.raises(UserError, match=r"by chance.*--file-column"):
        read(tmp_path, sheet, NUMBERED)


def test_numbers_are_file_names_if_nothing_else_can_be_or_on_request(tmp_path):
    expected = {"0.jpg": ["cat"], "1.jpg": ["dog"]}
    assert labels(tmp_path, "id,label\n0,cat\n1,dog", NUMBERED) == expected
    sheet = "id,original file,label\n0,x.png,cat\n1,y.png,dog"
    assert labels(tmp_path, sheet, NUMBERED, file_column="id") == expected


@pytest.mark.parametrize("header", ["Category 1,Category 2", "label_1,label_2", "class,class"])
@pytest.mark.parametrize(
    "levels",
    [
        ["mammal,cat", "mammal,dog", "avian,owl"],
        ["mammal,cat", "mammal,dog", "bird,bird", "bird,bird", "bird,bird"],
        ["0,0", "0,1", "0,2", "1,3", "1,4"],
        ["cat,black", "cat,white", "dog,black"],
    ],
)
def test_two_levels_or_questions_are_not_annotators(tmp_path, header, levels):
    sheet = sheet_of(f"file,{header}", lambda n: levels[n % len(levels)])
    with pytest.raises(UserError, match="--label-column"):
        read(tmp_path, sheet, MANY)
    assert labels(tmp_path, sheet, MANY, label_columns=("3",))["img1.png"] == [
        levels[1].split(",")[1]
    ]


@pytest.mark.parametrize("header", ["cat,dog,owl,fox", "class_0,class_1,class_2,class_3"])
def test_counts_of_votes_are_not_annotators(tmp_path, header):
    counts = ["0,0,0,5", "0,0,4,0", "0,5,0,0", "4,0,0,0"]
    with pytest.raises(UserError, match="--format counts"):
        read(tmp_path, sheet_of(f"file,{header}", lambda n: counts[n % 4]), MANY)


@pytest.mark.parametrize(
    "second",
    [
        "label,file,worker\ndog,b.png,q\nowl,c.jpg,q\nowl,d.png,q",
        "File,Worker,Label\nb.png,q,dog\nc.jpg,q,owl\nd.png,q,owl",
        "\nlabel,file\ndog,b.png\nfile,label,worker\nc.jpg,owl,q\nd.png,owl,q",
        "annotator,class,image\nq,dog,b.png\nq,owl,c.jpg\nq,owl,d.png",
        "image,class,annotator\nb.png,dog,q\nc.jpg,owl,q\nd.png,owl,q",
    ],
)
def test_a_second_table_is_read_by_its_own_header(tmp_path, second):
    found = labels(tmp_path, f"file,label,worker\na.png,cat,p\n{second}")
    assert found == {"a.png": ["cat"], "b.png": ["dog"], "c.jpg": ["owl"], "d.png": ["owl"]}


@pytest.mark.parametrize(
    "sheet",
    [
        "file,label\na.png,cat\ndog,b.png\nowl,c.jpg",
        "a.png,cat\nb.png,dog\ndog,c.jpg",
        "file,label\na,cat\nb,dog\ncat,c",
        "file,label\na.png,cat\nimage,site,class\nb.png,x,dog",
    ],
)
def test_a_second_table_that_cannot_be_aligned_is_refused(tmp_path, sheet):
    with pytest.raises(UserError, match=r"row [34] .*second table"):
        read(tmp_path, sheet)


def test_spellings_of_one_number_are_one_class(tmp_path):
    folder = folder_with(tmp_path, "file,label\na.png,01\nb.png,01\nc.jpg,1\nd.png,007")
    assert list(classes_of(folder).values()) == ["1", "1", "1", "007"]


def test_letter_case_is_merged_with_a_note_unless_kept(tmp_path):
    sheet = "file,label\na.png,a\nb.png,A"
    folder = folder_with(tmp_path, sheet)
    assert folder.class_names == ("a",)
    assert "--keep 'A'" in notes_of(folder)
    assert folder_with(tmp_path, sheet, keep=("A",)).class_names == ("A", "a")


@pytest.mark.parametrize(
    ("name", "sheet"),
    [
        ("labels.csv", "file,label\ntrain/0.png,cat"),
        ("labels.csv", "file,label\nC:\\data\\train\\0.png,cat"),
        ("train.csv", "file,label\n0.png,cat"),
        ("train/labels.csv", "file,label\n0.png,cat"),
        ("labels.csv", "file,label,split\n0.png,cat,train"),
    ],
)
def test_rows_for_training_images_do_not_label_test_images(tmp_path, name, sheet):
    make_images(tmp_path, "train/0.png", "test/0.png")
    path = write(tmp_path / name, sheet)
    assert read_folder(tmp_path / "train", path).class_names == ("cat",)
    with pytest.raises(UserError, match="--match-names"):
        read_folder(tmp_path / "test", path)
    folder = read_folder(tmp_path / "test", path, SheetOptions(match_names=True))
    assert folder.class_names == ("cat",)


@pytest.mark.parametrize(
    "sheet",
    [
        "file,label\ntrain/0.png,cat\ntest/0.png,dog\ntrain/1.png,owl",
        "file,label,split\n0.png,cat,train\n0.png,dog,test\n1.png,owl,train",
    ],
)
def test_a_sheet_for_all_splits_gives_each_its_own_rows(tmp_path, sheet):
    make_images(tmp_path, "test/0.png", "test/1.png", "train/0.png", "train/1.png")
    path = write(tmp_path / "labels.csv", sheet)
    assert classes_of(read_folder(tmp_path / "test", path)) == {"0.png": "dog", "1.png": ""}
    assert list(classes_of(read_folder(tmp_path, path)).values()) == ["dog", "", "cat", "owl"]


@pytest.mark.parametrize("header", ["annotator", "Worker ID", "labeled_by", "username"])
def test_an_annotator_votes_once(tmp_path, header):
    rows = "a.png,p,cat\na.png,q,dog\na,P,Cat\nb.png,p,cat\nb.png,p,dog\nc.jpg,,cat\nc.jpg,,cat"
    assert table(folder_with(tmp_path, f"file,{header},label\n{rows}")) == [
        ("a.png", "p", "cat", 1),
        ("a.png", "q", "dog", 1),
        ("b.png", "p", "cat|dog", 1),
        ("c.jpg", "", "cat", 1),
        ("c.jpg", "", "cat", 1),
    ]


def test_a_repeated_row_of_annotators_or_of_counts_votes_once(tmp_path):
    folder = folder_with(tmp_path, "file,rater_1,rater_2" + "\na.png,cat,dog" * 2)
    assert table(folder) == [("a.png", "rater_1", "cat", 1), ("a.png", "rater_2", "dog", 1)]
    folder = folder_with(tmp_path, "file,cat,dog" + "\na.png,3,1" * 2, format="counts")
    assert table(folder) == [("a.png", "", "cat", 3), ("a.png", "", "dog", 1)]


@pytest.mark.parametrize("cell", ["{}", "0.{}1", "a photo of item {}"])
@pytest.mark.parametrize("answers", [1, 3])
def test_labels_that_nearly_all_differ_are_no_classes(tmp_path, cell, answers):
    files = [f"img{n}.png" for n in range(100)]
    rows = [f"{file},{cell.format(max(n, 3))}" for n, file in enumerate(files)] * answers
    with pytest.raises(UserError, match="97 classes, like ids"):
        read(tmp_path, "\n".join(["file,label", *rows]), files, label_columns=("label",))
