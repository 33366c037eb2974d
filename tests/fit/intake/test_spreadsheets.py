"""What Excel makes of classes, groups and file names that look like dates or numbers."""

import datetime

import pytest

from tests.fit.intake.samples import classes_of, folder_with, labels, workbook
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import format_classes


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        *(("3-9", cell) for cell in ("09-Mar", "3-Sep", "03. Sep", "3/9/2025", "2025-03-09")),
        *(("10-19", cell) for cell in ("Oct-19", "Okt 19", "01.10.2019", "10月19日")),
        ("3-9", datetime.date(2025, 3, 9)),
        ("1/2", "02-Jan"),
        ("1.5", "01. Mai"),
        ("1.5", "1,5"),
        ("SEPT2", "2-Sep"),
        ("1:1", "01:01"),
        ("2.50", 2.5),
        ("25%", 0.25),
        ("4006381333931", "4.00638E+12"),
        ("4006381333931", "4,00638E+12"),
        ("12345678901234567890", 1.23456789012345e19),
    ],
)
def test_a_class_is_restored_if_only_one_fits(tmp_path, name, saved):
    rows = [["file", "label"], ["a.png", saved], ["b.png", "0-2"]]
    sheet = (
        workbook(tmp_path, one=rows) if not isinstance(saved, str) else f"a.png;{saved}\nb.png;0-2"
    )
    assert labels(tmp_path, sheet, classes=(name, "0-2")) == {"a.png": [name], "b.png": ["0-2"]}


@pytest.mark.parametrize(
    ("cells", "options", "cause"),
    [
        ("09-Mar 0-2", {}, "a date"),
        ("3/9/2025 0-2", {}, "a date"),
        ("09-Mar 0-2", {"classes": ("3-9", "9-3")}, "'3-9' or '9-3' as a date"),
        ("4.00638E+12 7", {}, "a rounded number"),
        ("4.00638E+12 7", {"classes": ("4006381333931", "4006381333948")}, "a rounded number"),
        ("1,5 5", {}, "decimal comma"),
    ],
)
def test_otherwise_the_cause_is_named(tmp_path, cells, options, cause):
    with pytest.raises(UserError, match=f"row 2: .*{cause}"):
        labels(tmp_path, "file;label\na.png;{}\nb.png;{}".format(*cells.split()), **options)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [("0,5 1,5", "0.5 1.5"), ("1,2 1,2,3", "1|2 1|2|3"), ("2024-03-09 2024-04-01",) * 2],
)
def test_a_sheet_alone_may_leave_no_doubt(tmp_path, cells, classes):
    text = "a.png;{}\nb.png;{}\nc.jpg;1\nd.png;2" if "|" in classes else "a.png;{}\nb.png;{}"
    found = labels(tmp_path, text.format(*cells.split()))
    assert ["|".join(found[file]) for file in ("a.png", "b.png")] == classes.split()


def test_our_own_sheets_protect_what_could_not_be_told_apart(tmp_path):
    names = ("1.10", "Oct-19", "1.1")
    assert [format_classes([name]) for name in names] == ['["1.10"]', '["Oct-19"]', "1.1"]
    assert labels(tmp_path, 'a.png\t["Oct-19"]') == {"a.png": ["Oct-19"]}


def test_file_names_are_restored_and_rounded_groups_refused(tmp_path):
    files = ("3-9.png", "4006381333931.png", "5006381333931.png", "5006381333948.png")
    folder = folder_with(tmp_path, "id,label\n09-Mar,cat\n4.00638E+12,dog", files)
    assert list(classes_of(folder).values()) == ["cat", "dog", "", ""]
    with pytest.raises(UserError, match=r"row 2: .*rounded number"):
        labels(tmp_path, "id,label\n5.00638E+12,dog", files)
    with pytest.raises(UserError, match=r"row 2: .*rounded number"):
        labels(tmp_path, "file,label,site\na.png,dog,5.00638E+12", group_column="site")


def test_empty_cells_far_away_are_no_columns(tmp_path):
    def format_far_cells(book):
        for row in range(1, 100):
            book["one"].cell(row, 16384).number_format = "0.00"

    data = workbook(tmp_path, format_far_cells, one=[["tile_x0400_y.png", "cat"]])
    folder = folder_with(tmp_path, data, ["tile_x0400_y.png"])
    assert (folder.class_names, folder.sheets[0].table.width) == (("cat",), 2)


@pytest.mark.parametrize(
    ("cell", "meant"),
    [("cafÃ©", "café"), ("WAHR", "true"), ("3월 9일", "3-9"), ("2026/3/9 0:00", "3-9")],
)
def test_what_a_spreadsheet_of_another_country_wrote_is_read_back(tmp_path, cell, meant):
    classes = ("café", "true", "false", "3-9")
    assert labels(tmp_path, f"file,label\na.png,{cell}", classes=classes) == {"a.png": [meant]}


@pytest.mark.parametrize(
    ("cell", "cause"), [("46090", "a date"), ("9-bře", "a date"), ("???", "an encoding")]
)
def test_what_cannot_be_read_back_never_becomes_a_class(tmp_path, cell, cause):
    with pytest.raises(UserError, match=cause):
        labels(tmp_path, f"file,label\na.png,{cell}", classes=("3-9", "кот"))
