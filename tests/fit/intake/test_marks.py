"""The columns beside the label: splits, ticks, statuses and confidences."""

import pytest

from tests.fit.intake.samples import classes_of, folder_with, notes_of, table
from wsc_jax.errors import UserError


def with_column(header, cells):
    rows = zip(("a.png,cat", "b.png,dog", "c.jpg,cat"), cells.split(","), strict=True)
    return f"file,label,{header}" + "".join(f"\n{row},{cell}" for row, cell in rows)


@pytest.mark.parametrize(
    ("header", "cells", "splits"),
    [
        ("split", "train,Validation,TEST", "train val test"),
        ("split", ",,test", "train train test"),
        ("Usage", "Training,PublicTest,PrivateTest", "train test test"),
        ("group", "train,test,train", "train test train"),
        ("is_test", "False,True,False", "train test train"),
        ("split", "0,1,2", "train train train"),
        ("vehicle", "train,car,test rig", "train train train"),
    ],
)
def test_a_split_column(tmp_path, header, cells, splits):
    folder = folder_with(tmp_path, with_column(header, cells))
    assert " ".join(folder.split[:3]) == splits
    assert list(classes_of(folder).values()) == ["cat", "dog", "cat", ""]


def test_an_image_in_two_splits_is_not_trained_on(tmp_path):
    folder = folder_with(tmp_path, "file,label,split\na.png,cat,test\na.png,cat,train")
    assert folder.split[0] == "test"
    assert "two splits" in notes_of(folder)


@pytest.mark.parametrize(
    "ticks", ["1,0,", "TRUE,FALSE,FALSE", "WAHR,FALSCH,", "x,,", "1.0,nan,0.0"]
)
def test_checked_and_excluded(tmp_path, ticks):
    for header, other in (("checked", "excluded"), ("excluded", "checked")):
        folder = folder_with(tmp_path, with_column(header.title(), ticks))
        assert getattr(folder, header).tolist() == [True, False, False, False]
        assert not getattr(folder, other).any()
        assert len(folder.answers) == 3


def test_a_checked_row_overrules_the_others(tmp_path):
    sheet = "file,label,checked,excluded\na.png,cat,,\na.png,dog,1,\nb.png,,,1"
    folder = folder_with(tmp_path, sheet)
    assert table(folder) == [("a.png", "", "dog", 1)]
    assert folder.checked.tolist() == [True, False, False, False]
    assert folder.excluded.tolist() == [False, True, False, False]


def test_a_checked_blank_is_settled_but_vouches_for_no_other_row(tmp_path):
    folder = folder_with(
        tmp_path, "file,label,checked\na.png,cat,\na.png,,yes\nb.png,,yes\nc.png,,"
    )
    assert table(folder) == [("a.png", "", "cat", 1)]
    assert folder.checked.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("header", "cells", "votes"),
    [
        ("status", "approved,Rejected,pending", [1, None, 1]),
        ("review_status", ",not approved,REJECTED (spam)", [1, None, None]),
        ("was_cancelled", "False,True,False", [1, None, 1]),
        ("approved", "yes,no,", [1, None, 1]),
        ("confidence", "1,0,0.25", [1, None, 0.25]),
        ("confidence", "100%,0%,", [1, None, 1]),
        ("confidence", "5,0,1", [1, None, 0.2]),
        ("model_confidence", "1,0,0.25", [1, 1, 1]),
        ("votes", "7,0,1", [7, None, 1]),
    ],
)
def test_statuses_and_weights(tmp_path, header, cells, votes):
    sheet = with_column(header, cells)
    for options in ({}, {"label_columns": ("label",)}):
        found = {file: n for file, _, _, n in table(folder_with(tmp_path, sheet, **options))}
        assert list(map(found.get, ("a.png", "b.png", "c.jpg"))) == votes
    assert folder_with(tmp_path, sheet, ignored_columns=(header,)).answers.votes.tolist() == [1] * 3


def test_statuses_may_be_the_classes(tmp_path):
    folder = folder_with(
        tmp_path, with_column("status", "ok,rejected,ok"), label_columns=("status",)
    )
    assert folder.class_names == ("ok", "rejected")


@pytest.mark.parametrize(
    ("header", "cells"),
    [("split", "train,tset,test"), ("confidence", "1,-1,1")],
)
def test_a_stray_value_is_refused(tmp_path, header, cells):
    with pytest.raises(UserError, match=r"row 3: .*--ignore-column"):
        folder_with(tmp_path, with_column(header, cells))


@pytest.mark.parametrize("header", ["excluded", "Exclude", "is_excluded", "exclusion reason"])
@pytest.mark.parametrize("cells", ["consent withdrawn,,", "blurred,no,keep", "yes,0,-"])
def test_a_reason_excludes_too(tmp_path, header, cells):
    folder = folder_with(tmp_path, with_column(header, cells))
    assert folder.excluded.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("state", "expired,fresh,rejected"),
        ("status", "expired,deleted,invalid"),
        ("order_status", "cancelled,sent,sent"),
        ("verdict", "rejected,ok,ok"),
        ("gps_confidence", "0,0.5,1"),
    ],
)
def test_only_a_documented_column_drops_or_weighs_an_answer(tmp_path, header, cells):
    folder = folder_with(tmp_path, with_column(header, cells))
    assert folder.answers.votes.tolist() == [1, 1, 1]
    assert folder.sheets[0].schema.ignored == (() if header == "status" else (2,))


def test_any_column_of_exclusions_excludes(tmp_path):
    text = "file,label,exclude,exclusion_reason\na.png,cat,x,\nb.png,dog,,blur\nc.jpg,dog,n/a,"
    assert folder_with(tmp_path, text).excluded.tolist() == [True, True, False, False]


@pytest.mark.parametrize(("header", "cell"), [("excluded", "?"), ("checked", "maybe")])
def test_a_mark_that_is_neither_yes_nor_no_stops(tmp_path, header, cell):
    with pytest.raises(UserError, match=r"row 2.*neither yes"):
        folder_with(tmp_path, f"file,label,{header}\na.png,cat,{cell}\nb.png,dog,")
