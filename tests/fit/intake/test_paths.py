import pytest

from tests.fit.intake.samples import labels, read
from wsc_jax.errors import UserError

NUMBERED = ("0.png", "1.png", "2.png")


def test_one_name_in_two_folders_needs_its_folder(tmp_path):
    files = ("x/1.png", "y/1.png")
    with pytest.raises(UserError, match=r"row 2.*'x/1.png' or 'y/1.png'"):
        read(tmp_path, "file,label\n1.png,cat", files)
    sheet = f"file,label\nC:\\all\\x\\1.png,cat\n{tmp_path}/photos/y/1.png,dog"
    assert labels(tmp_path, sheet, files) == {"x/1.png": ["cat"], "y/1.png": ["dog"]}


def test_one_stem_with_two_extensions_needs_its_extension(tmp_path):
    with pytest.raises(UserError, match=r"row 2.*could be"):
        read(tmp_path, "file,label\na,cat", ("a.jpg", "a.png"))


def test_a_namesake_in_another_folder_is_missing(tmp_path):
    sheet = "file,label\nphotos/0.png,cat\ntest/0.png,dog\ntest/1.png,dog"
    assert labels(tmp_path, sheet, NUMBERED) == {"0.png": ["cat"]}
    assert read(tmp_path, sheet, NUMBERED).missing == {"test/0.png": 3, "test/1.png": 4}
    with pytest.raises(UserError, match="rows 2 and 3"):
        read(tmp_path, sheet.replace("photos", "train"), NUMBERED)


def test_letter_case_matters_only_between_twins(tmp_path):
    sheet = "file,label\nx\\A.png,cat\nx\\a.png,dog"
    assert labels(tmp_path, sheet, ("x/A.png", "x/a.png")) == {
        "x/A.png": ["cat"],
        "x/a.png": ["dog"],
    }


def test_accents_as_macos_stores_them(tmp_path):
    assert labels(tmp_path, "é.png,cat", ("e\u0301.png",)) == {"e\u0301.png": ["cat"]}


def test_numbers_that_lost_their_zeros(tmp_path):
    sheet = "id,label\n7,cat\n8.0,dog"
    assert labels(tmp_path, sheet, ("007.png", "008.png")) == {
        "007.png": ["cat"],
        "008.png": ["dog"],
    }


@pytest.mark.parametrize(
    "sheet",
    [
        ",id,label\n0,2,1\n1,0,2\n2,1,0",
        "label,image\n1,2\n2,0\n0,1",
        "0,2.png,1\n1,0.png,2\n2,1.png,0",
        "0,1\n2.png,1\n0.png,2\n1.png,0",
    ],
)
def test_numbered_images_are_not_confused_with_an_index_or_a_class(tmp_path, sheet):
    assert labels(tmp_path, sheet, NUMBERED) == {"2.png": ["1"], "0.png": ["2"], "1.png": ["0"]}


@pytest.mark.parametrize("header", ["file,label\n", "Aufnahme,Tier\n", "\n"])
def test_a_missing_first_file_is_not_the_header(tmp_path, header):
    sheet = read(tmp_path, header + "gone,cat\na,cat\nb,dog")
    assert sheet.missing == {"gone": 2}
    assert sheet.answers == {"a.png": [["cat"]], "b.png": [["dog"]]}


def test_any_kind_of_space_in_a_name(tmp_path):
    assert labels(tmp_path, "a\xa0b.png,cat", ("a\u202fb.png",)) == {"a\u202fb.png": ["cat"]}
