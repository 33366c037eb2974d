"""A sheet for each annotator, for each split, and for each round on the review page."""

import dataclasses

import pytest

from tests.fit.intake.samples import classes_of, make_images, notes_of, table, write
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder

FILES = ("a.png", "b.png", "c.png", "d.png")
PETS = "file,label\na.png,cat\nb.png,dog\nc.png,cat\n"
PAGE = "file,label,checked,excluded,reviewed,label_before,draw_chance,chosen,spot_check\n"


@pytest.fixture
def read(tmp_path):
    root = make_images(tmp_path / "photos", *FILES)

    def read(sheets, beside=(), **options):
        paths = {name: write(tmp_path / name, text) for name, text in sheets.items()}
        given = [path for name, path in paths.items() if name not in beside]
        return read_folder(root, given, SheetOptions(**options))

    return read


def said(folder):
    return " ".join(f"{file[0]}:{who}:{classes}" for file, who, classes, _ in table(folder))


def test_people_add_up_and_only_replace_their_own_answers(read):
    sheets = {
        "1.csv": "file,label,annotator\na.png,cat,ana\nb.png,dog,ana\nc.png,cat,ana",
        "2.csv": "image,worker,class\na.png,ben,dog\nb.png,ben,",
        "3.csv": "file,label,annotator\na.png,owl,ANA\nc.png,,ana",
        "4.csv": "file,rater_7\na.png,cat",
    }
    assert said(read(sheets)) == "a:ana:owl a:ben:dog a:rater_7:cat b:ana:dog"
    assert said(read(sheets, later_sheets="replace")) == "a:rater_7:cat"


def test_a_checked_label_outlasts_a_later_annotator(read):
    later = "file,label,annotator\na.png,cat,ben\nb.png,cat,ben"
    folder = read({"1.csv": PETS, "2.csv": "file,label,checked\na.png,owl,x", "3.csv": later})
    assert said(folder) == "a::owl b::dog b:ben:cat c::cat"
    assert folder.checked.tolist() == [True, False, False, False]


def test_sheets_that_name_nobody_may_be_people_or_versions(read):
    sheets = {"ana.csv": PETS, "ben.csv": PETS.replace("dog", "owl")}
    with pytest.raises(UserError, match=r"ben\.csv names no annotator.*--later-sheets"):
        read(sheets)
    assert said(read(sheets, later_sheets="replace")) == "a::cat b::owl c::cat"
    assert read(sheets, later_sheets="add").answers.annotators == ("ana.csv", "ben.csv")
    assert (
        said(read({"1.csv": PETS, "fixes.csv": "file,label\nb.png,owl"})) == "a::cat b::owl c::cat"
    )


@pytest.mark.parametrize(
    ("first", "second", "split"),
    [
        ("train.csv", "test.csv", "test"),
        ("labels.csv", "Test_labels.csv", "test"),
        ("pets-train.txt", "pets-valid.txt", "val"),
        ("labels.csv", "test_tubes.csv", "train"),
        ("training/labels.csv", "test/labels.csv", "test"),
        ("labels.csv", "dev/more.csv", "train"),
    ],
)
def test_a_sheets_name_gives_its_split(read, first, second, split):
    sheets = {first: PETS, second: "file,label\nd.png,dog"}
    assert read(sheets).split.tolist() == ["train"] * 3 + [split]
    assert read(dict(reversed(sheets.items()))).split[3] == split
    assert set(read(sheets, beside=[first]).split) == {"train"}
    alone = read(sheets, beside=[second])
    assert classes_of(alone)["d.png"] == ""
    assert alone.split[3] == (split if "train" in first else "train")


def test_an_image_in_the_sheets_of_two_splits_is_not_trained_on(read):
    folder = read({"test.csv": "a.png,cat", "train.csv": PETS})
    assert folder.split.tolist() == ["test", "train", "train", "train"]


def test_sheets_of_splits_may_share_a_folder_that_is_named_for_one(tmp_path):
    root = make_images(tmp_path / "train", *FILES)
    sheets = [write(tmp_path / "train.csv", PETS), write(tmp_path / "val.csv", "d.png,dog")]
    assert read_folder(root, sheets).split.tolist() == ["train"] * 3 + ["val"]


def test_the_page_declares_renames_and_merges_classes(read):
    first = "file,ann,bob\na.png,cat,Cat\nb.png,dog,cat\nc.png,pup,dog"
    rows = ",dog,,,,cat\n,cat,,,,dog\n,cat,,,,pup\n,owl\n,vixen,,,,fox\n"
    folder = read({"1.csv": first, "2.csv": PAGE + rows}, classes=("fox",))
    assert folder.class_names == ("cat", "dog", "owl", "vixen")
    assert said(folder) == "a:ann:dog a:bob:dog b:ann:cat b:bob:dog c:ann:cat c:bob:cat"


def test_rounds_keep_the_first_answers_and_the_last_spot_check(read):
    first = 'a.png,dog,yes,,yes,cat,0.5,,"{""n"": 1}"\nd.png,dog,,,,,,yes\n'
    second = "a.png,owl,yes,,yes,dog\nb.png,dog,,none of these classes,yes,dog,0.25\n"
    sheets = {"0.csv": PETS, "1.csv": PAGE + first}
    assert read(sheets).review.figures == '{"n": 1}'
    folder = read(sheets | {"2.csv": PAGE + second})
    assert said(folder) == "a::owl b::dog c::cat d::dog"
    before = dataclasses.replace(folder, answers=folder.review.before)
    assert said(before) == "a::cat b::dog c::cat d::dog"
    marks = (folder.checked, folder.excluded, folder.chosen, folder.review.earlier)
    assert [mark.nonzero()[0].tolist() for mark in marks] == [[0], [1], [3], [0]]
    assert folder.review.reviewed.tolist() == [True, True, False, False]
    assert (folder.review.chance.tolist(), folder.review.figures) == ([0, 0.25, 0, 0], "")


@pytest.mark.parametrize(
    "sheet",
    [
        "\ufefffile,label\r\na.png,dog\r\nb.png,dog\r\nc.png,cat\r\nd.png,\r\n",
        "\ufefffile,label,checked,excluded\r\na.png,dog,yes,\r\nb.png,dog,,\r\nc.png,cat,,\r\n",
    ],
)
def test_the_sheets_of_the_first_two_pages_stand_alone(read, sheet):
    assert said(read({"labels.csv": sheet})) == "a::dog b::dog c::cat"


def test_answers_with_several_classes_are_said_to_be_one_of_these(read):
    assert "multi-label" not in notes_of(read({"1.csv": PETS}))
    ticks = "filename,cat,dog\na.png,1,1\nb.png,0,1"
    assert "'one of these': 1, such as a.png's" in notes_of(read({"_classes.csv": ticks}))


def test_a_whole_sheet_that_mostly_disagrees_is_no_list_of_corrections(read):
    with pytest.raises(UserError, match="--later-sheets"):
        read({"ana.csv": PETS, "ben.csv": "file,label\na.png,dog\nb.png,cat\nc.png,dog"})


def test_one_persons_sheet_brings_back_nothing_that_another_left_out(read):
    header = "file,label,annotator,excluded,split\n"
    ana = header + "a.png,cat,ana,yes,train\nb.png,dog,ana,,test"
    folder = read({"1.csv": ana, "2.csv": header + "a.png,cat,ben,,train\nb.png,dog,ben,,train"})
    assert (folder.excluded[0], folder.split[1]) == (True, "test")


@pytest.mark.parametrize(
    ("name", "text"),
    [("held-out.csv", "file,label\nd.png,dog"), ("test.tsv", "file\tx\ty\nd.png\tp\tq")],
)
def test_the_images_of_any_test_sheet_beside_train_csv_are_held_out(read, name, text):
    assert read({"train.csv": PETS, name: text}, beside=[name]).split[3] == "test"


def test_two_spellings_of_an_annotator_are_pointed_out(read):
    folder = read({"1.csv": "file,label,annotator\na.png,cat,José\nb.png,dog,Jose"})
    assert "are read as two people" in "\n".join(folder.findings.notes)
