"""Groups, and sheets that add up, as the review page's do."""

import csv
import dataclasses
import io
import json

import pytest

from tests.fit.intake.samples import classes_of, make_images, notes_of, table, workbook, write
from tests.fit.intake.test_formats import SAVED, SHEETS, annotation, task
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder

FILES = ("a.png", "b.png", "c.png", "d.png")
ORIGINAL = """photo,ann,bob,cy,notes,split,tile
a.png,cat,cat,dog,blurred,train,1
b.png,dog,dog,cat,,train,1
c.png,cat,dog,cat,,test,2
d.png,dog,dog,dog,,train,
gone.png,cat,cat,cat,lost,test,3
"""
FLAGS = {"label_columns": ("ann", "bob", "cy"), "group_column": "tile"}
HEADER = "file,label,checked,excluded,reviewed,label_before,draw_chance\n"
# a.png is corrected, b.png is drawn and skipped, and d.png is excluded.
DECISIONS = HEADER + "a.png,dog,yes,,yes,cat,0.001\nb.png,dog,,,,,0.25\nd.png,dog,,yes,yes,dog,\n"
FULL = """file,label,checked,excluded,split,group,reviewed,label_before,draw_chance
a.png,dog,yes,,train,1,yes,cat,0.001
b.png,dog,,,train,1,,,0.25
c.png,cat,,,test,2,,,
d.png,dog,,yes,train,,yes,dog,
"""


@pytest.fixture
def read(tmp_path):
    def read(*sheets, files=FILES, **options):
        root = make_images(tmp_path / "photos", *files)
        paths = [write(tmp_path / f"{n}.csv", s) if s else root for n, s in enumerate(sheets, 1)]
        return read_folder(root, paths, SheetOptions(**options))

    return read


def groups_of(folder):
    return [folder.group_names[at] if at >= 0 else "" for at in folder.groups]


def before(folder):
    return table(dataclasses.replace(folder, answers=folder.review.before))


@pytest.mark.parametrize("sheet", [DECISIONS, FULL])
def test_a_review_changes_only_what_was_decided(read, sheet):
    original = table(read(ORIGINAL, **FLAGS))
    folder = read(ORIGINAL, sheet, **FLAGS)
    assert table(folder) == [("a.png", "", "dog", 1), *original[3:]]
    assert before(folder) == original
    assert folder.review.before.annotators == folder.answers.annotators
    assert folder.review.reviewed.tolist() == [True, False, False, True]
    assert folder.review.chance.tolist() == [0.001, 0.25, 0, 0]
    assert folder.checked.tolist() == [True, False, False, False]
    assert folder.excluded.tolist() == [False, False, False, True]
    assert folder.split.tolist() == ["train", "train", "test", "train"]
    assert groups_of(folder) == ["1", "1", "2", ""]
    assert folder.findings.missing == {"gone.png": 6}


def test_a_second_round_keeps_the_first(read):
    second = HEADER + "b.png,,yes,,yes,dog,\nd.png,dog,,,yes,dog,\n"
    first, folder = read(ORIGINAL, DECISIONS, **FLAGS), read(ORIGINAL, DECISIONS, second, **FLAGS)
    assert table(folder) == [answer for answer in table(first) if answer[0] != "b.png"]
    assert before(folder) == table(read(ORIGINAL, **FLAGS))
    assert folder.checked.tolist() == [True, True, False, False]
    assert folder.review.reviewed.tolist() == [True, True, False, True]
    assert not folder.excluded.any()
    assert folder.review.chance.tolist() == [0.001, 0.25, 0, 0]
    assert not folder.review.earlier.any()


@pytest.mark.parametrize("rows", ["", "gone.png,cat,yes,,yes,dog,"])
def test_a_round_may_decide_nothing_that_is_still_there(read, rows):
    folder = read(ORIGINAL, DECISIONS, HEADER + rows, **FLAGS)
    assert table(folder) == table(read(ORIGINAL, DECISIONS, **FLAGS))
    assert folder.review.reviewed.sum() == 2


def test_the_full_sheet_stands_alone_under_the_flags_of_the_original(read):
    folder = read(FULL, **FLAGS)
    assert list(classes_of(folder).values()) == ["dog", "dog", "cat", "dog"]
    assert [answer[2] for answer in before(folder)] == ["cat", "dog", "cat", "dog"]
    assert groups_of(folder) == ["1", "1", "2", ""]
    assert read(FULL).groups is None


def test_a_label_that_was_edited_in_the_full_sheet_wins(read):
    folder = read(ORIGINAL, FULL.replace("c.png,cat", "c.png,owl"), **FLAGS)
    assert classes_of(folder)["c.png"] == "owl"


@pytest.mark.parametrize("way", [*SAVED, "exponent", "percent", "words"])
def test_the_pages_sheet_may_be_saved_again(tmp_path, read, way):
    rows = list(csv.reader(io.StringIO(DECISIONS)))
    if way in SAVED:
        sheet = SAVED[way](rows, tmp_path)
    elif way == "words":
        sheet = DECISIONS.replace(HEADER, HEADER.replace("_", " ").title())
    else:
        chance = "1,00E-03" if way == "exponent" else "0,10%"
        sheet = DECISIONS.replace(",", ";").replace("0.001", chance)
    folder = read(ORIGINAL, sheet, **FLAGS)
    assert table(folder) == table(read(ORIGINAL, DECISIONS, **FLAGS))
    assert folder.review.chance.tolist() == pytest.approx([0.001, 0.25, 0, 0])


@pytest.mark.parametrize(
    ("first", "flags"),
    [
        ("file,cat,dog\na.png,3,1\nb.png,0,2", {"format": "counts"}),
        ("x,cat,a.png\ny,dog,b.png", {"file_column": "3", "label_columns": ("2",)}),
        ("img,who,group\na.png,p,cat\nb.png,p,dog", {"label_columns": ("group",)}),
        ("img,x,y\na.png,p,cat\nb.png,p,dog", {"file_column": "img", "annotator_column": "x"}),
        ("file,label,checked\na.png,cat,x\nb.png,dog,x", {"ignored_columns": ("checked",)}),
        ("file,label\na.png,cat dog\nb.png,dog", {"separators": (" ",)}),
        ("file,label,notes\na.png,cat,кот\nb.png,dog,".encode("cp1251"), {"encoding": "cp1251"}),
        ([["a.png", "cat"], ["b.png", "dog"]], {"worksheet": "Mine"}),
    ],
)
@pytest.mark.parametrize("later", [HEADER + "a.png,sea bé,yes,,yes,cat,", "old"])
def test_flags_are_about_the_users_own_sheets(tmp_path, read, first, flags, later):
    first = workbook(tmp_path, Mine=first) if isinstance(first, list) else first
    later = later.replace("old", "file,label,checked,excluded\na.png,sea bé,yes,")
    later = (
        workbook(tmp_path, Saved=list(csv.reader(later.split("\n"))))
        if "worksheet" in flags
        else later
    )
    folder = read(first, later, **flags)
    assert list(classes_of(folder).values()) == ["sea bé", "dog", "", ""]
    assert folder.checked.tolist() == [True, False, False, False]


def test_a_sheet_of_corrections_replaces_answers(read):
    first = "file,label,checked,excluded,split\n"
    first += "a.png,cat,x,x,test\nb.png,cat,x,,val\nc.png,cat\nd.png,cat"
    later = (
        "image,kind,status,split\na.png,dog,approved,train\nb.png,,approved,\nc.png,dog,rejected,"
    )
    folder = read(first, later, label_columns=("kind",))
    assert list(classes_of(folder).values()) == ["dog", "", "cat", "cat"]
    assert folder.split.tolist() == ["train", "val", "train", "train"]
    assert not folder.checked.any()
    assert folder.excluded[0]
    assert folder.review is None
    assert "2.csv: Earlier answers that it replaces: 2" in notes_of(folder)
    with pytest.raises(UserError, match=r"no sheet has such a column\. Did you mean 'label'"):
        read(first, first, label_columns=("labels",))


def test_the_folder_stands_for_its_subfolders(read):
    files = ("cat/a.png", "cat/b.png", "dog/c.png")
    tiles = "file,tile\na.png,x\nb.png,x"
    decisions = HEADER + "cat/b.png,dog,yes,,yes,cat,"
    folder = read(None, tiles, decisions, files=files, group_column="tile")
    assert list(classes_of(folder).values()) == ["cat", "dog", "dog"]
    assert groups_of(folder) == ["x", "x", ""]
    assert classes_of(read(None, decisions, files=files, format="folders")) == classes_of(folder)


def test_a_class_that_the_review_removed_still_counts_as_wrong(read):
    first = "file,label\na.png,catt\nb.png,catt|owl\nc.png,dog\nd.png,Owl"
    folder = read(first, HEADER + "a.png,cat,yes,,yes,catt,1\nb.png,owl,yes,,yes,catt|owl,")
    assert folder.class_names == ("cat", "dog", "owl")
    assert [answer[2] for answer in before(folder)] == ["dog|owl", "owl", "dog", "owl"]


def test_one_of_cvats_lists_does_not_blank_another(tmp_path):
    for name, text in {"synsets": "cat\ndog", "Train": "a.png 0", "Test": "b.png 1"}.items():
        write(tmp_path / f"{name}.txt", text)
    root = make_images(tmp_path / "photos", "a.png", "b.png")
    folder = read_folder(root, [tmp_path / "Test.txt", tmp_path / "Train.txt"])
    assert list(classes_of(folder).values()) == ["cat", "dog"]


@pytest.mark.parametrize(
    ("header", "cells", "groups"),
    [
        ("group", "7,7.0,007,nan", "7,7,7,"),
        ("class of 2020", "x,NA,'=y,", "x,,=y,"),
        ("source", "a.png,a.png,b.png,c.png", "a.png,a.png,b.png,c.png"),
        ("station", "train,train,test,test", "train,train,test,test"),
    ],
)
def test_the_group_column_is_never_taken_for_another(read, header, cells, groups):
    rows = zip(cells.split(","), FILES, ["cat", "dog"] * 2, strict=True)
    folder = read("\n".join([f"{header},name,pet", *map(",".join, rows)]), group_column=header)
    assert ",".join(groups_of(folder)) == groups
    assert list(classes_of(folder).values()) == ["cat", "dog"] * 2
    assert set(folder.split) == {"train"}


def test_only_the_flag_makes_groups(read):
    folder = read("file,group\na.png,cat\nb.png,dog")
    assert folder.groups is None
    assert folder.class_names == ("cat", "dog")
    with pytest.raises(UserError, match=r"row 3: a\.png is in the group 'y'"):
        read("file,label,site\na.png,cat,x\na.png,cat,y", group_column="site")


@pytest.mark.parametrize("source", SHEETS)
def test_every_format_with_columns_takes_groups(tmp_path, source):
    name, text, expected = SHEETS[source]
    header, *rows = text.splitlines()
    path = write(tmp_path / name, "\n".join([f"site,{header}", *(f"1,{row}" for row in rows)]))
    root = make_images(tmp_path / "photos", "a b.png", "c.png", "d.png")
    folder = read_folder(root, path, SheetOptions(group_column="site"))
    assert table(folder) == expected
    assert groups_of(folder)[1] == "1"


@pytest.mark.parametrize("name", ["site", "data.site", "meta.site"])
def test_label_studios_tasks_take_groups(read, name):
    tasks = [task(file, annotation(1, "cat")) | {"meta": {}} for file in FILES[:2]]
    for number, one in enumerate(tasks):
        one["meta" if name == "meta.site" else "data"]["site"] = number
    assert groups_of(read(json.dumps(tasks), group_column=name)) == ["0", "1", "", ""]
