import io
import re
import zipfile

import pytest

from tests.fit.intake.samples import labels, read, workbook
from wsc_jax.errors import UserError

ROWS = [["file", "label"], ["a.png", "cat"], ["b.png", 3.0], ["c.jpg", None]]
EXPECTED = {"a.png": ["cat"], "b.png": ["3"]}


def rewrite(data, old, new):
    source, out = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(old, new))
    assert any(old in source.read(name) for name in source.namelist())
    return out.getvalue()


def sheet_xml(data):
    return zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")


def test_finds_the_table_among_titles_and_other_worksheets(tmp_path):
    shifted = [["Pets"], [], *([None, *row] for row in ROWS)]
    assert labels(tmp_path, workbook(tmp_path, Help=[["Be careful"]], Pets=shifted)) == EXPECTED


def test_two_worksheets_of_labels_are_settled_by_the_flag(tmp_path):
    data = workbook(tmp_path, Old=[["a.png", "dog"]], New=ROWS)
    with pytest.raises(UserError, match=r"'Old', 'New'.*--sheet"):
        read(tmp_path, data)
    assert labels(tmp_path, data, worksheet="New") == EXPECTED
    with pytest.raises(UserError, match="Did you mean 'New'"):
        read(tmp_path, data, worksheet="new")


def test_a_merged_label_covers_its_rows(tmp_path):
    data = workbook(tmp_path, lambda book: book["Pets"].merge_cells("B3:B4"), Pets=ROWS)
    assert labels(tmp_path, data) == EXPECTED | {"c.jpg": ["3"]}


def test_a_formula_is_read_by_its_saved_result(tmp_path):
    data = workbook(tmp_path, Pets=[*ROWS, ["d.png", "=B2"]])
    with pytest.raises(UserError, match="row 5 has a formula"):
        read(tmp_path, data)
    data = rewrite(data, b'<c r="B5"><f>B2</f>', b'<c r="B5" t="str"><f>B2</f>')
    assert labels(tmp_path, data) == EXPECTED
    data = rewrite(data, re.search(rb"</f>.*?(?=</c>)", sheet_xml(data))[0], b"</f><v>cat</v>")
    assert labels(tmp_path, data) == EXPECTED | {"d.png": ["cat"]}


def test_a_wrong_recorded_size_cuts_no_rows(tmp_path):
    assert labels(tmp_path, rewrite(workbook(tmp_path, Pets=ROWS), b"A1:B4", b"A1:A1")) == EXPECTED


def test_a_zip_bomb_is_refused_unopened(tmp_path, monkeypatch):
    monkeypatch.setattr("wsc_jax.fit.intake.source.MAX_BYTES", 2**20)
    bomb = io.BytesIO(workbook(tmp_path, Pets=ROWS))
    with zipfile.ZipFile(bomb, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(2**20))
    with pytest.raises(UserError, match=r"over the limit.*once unpacked"):
        read(tmp_path, bomb.getvalue())


def test_a_truncated_workbook_is_refused(tmp_path):
    with pytest.raises(UserError, match="damaged"):
        read(tmp_path, workbook(tmp_path, Pets=ROWS)[:-200])


def test_an_escaped_carriage_return_is_no_part_of_a_class(tmp_path):
    data = rewrite(workbook(tmp_path, Pets=ROWS), b">cat<", b">cat_x000D_<")
    assert labels(tmp_path, data) == EXPECTED


def test_strict_open_xml_is_read(tmp_path):
    usual = b"schemas.openxmlformats.org/spreadsheetml/2006/main"
    data = rewrite(workbook(tmp_path, Pets=ROWS), usual, b"purl.oclc.org/ooxml/spreadsheetml/main")
    assert labels(tmp_path, data) == EXPECTED


def test_hidden_worksheets_are_read_only_by_name(tmp_path):
    data = rewrite(workbook(tmp_path, Pets=ROWS), b'state="visible"', b'state="hidden"')
    with pytest.raises(UserError, match=r"0 of its worksheets, 'Pets', are visible.*--sheet"):
        read(tmp_path, data)
    assert labels(tmp_path, data, worksheet="Pets") == EXPECTED
