import csv
import io
import json
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.fit.intake.samples import FILES, labels, read
from wsc_jax.errors import UserError

CLEAN = "file,label\na.png,cat\nb.png,café\nc.jpg,cat|café\nd.png,\n"
EXPECTED = {"a.png": ["cat"], "b.png": ["café"], "c.jpg": ["café", "cat"]}
HEADER, BODY = CLEAN.split("\n", 1)


def each_line(template):
    return "".join(
        template.format(*line.split(","), n=n) + "\n" for n, line in enumerate(BODY.splitlines())
    )


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace("|", " or ").replace(",", "|"),
    "spaces": each_line("{0} {1}"),
    "excel delimiter line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "cp1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title": "Labels, second batch\nExported,2024-05-01\n,,\n\n" + CLEAN,
    "title and no header": "My labels\n\n" + BODY,
    "groups above the header": "Image,Annotation\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n , \n"),
    "no header": BODY,
    "repeated header": CLEAN + CLEAN,
    "index": ",file,label\n" + each_line("{n},{0},{1}"),
    "index read and saved again": "Unnamed: 0,file,pet\n" + each_line("{n},{0},{1}"),
    "index and no header": each_line("{n},{0},{1}"),
    "other headers": " Image Name , CLASS \n" + BODY,
    "unknown headers": "Aufnahme,Tier\n" + BODY,
    "label first": "label,file\n" + each_line("{1},{0}"),
    "quotes and spaces": HEADER + "\n" + each_line(' {0} , " {1} "'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "windows paths": HEADER + "\n" + each_line("C:\\Users\\x\\pics\\{0},{1}"),
    "relative paths": HEADER + "\n" + each_line("./photos/{0},{1}"),
    "urls": HEADER + "\n" + each_line("file:///my%20pics/{0},{1}"),
    "no extensions": CLEAN.replace(".png", "").replace(".jpg", ""),
    "file name case": CLEAN.replace("a.png", "A.PNG"),
    "notes": "file,label,notes\n" + each_line("{0},{1},cat"),
    "metadata": "id,file,pet,confidence,date\n" + each_line("{n},{0},{1},0.9{n},2024-01-0{n}"),
    "unknown extra column": "file,label,camera\n" + each_line("{0},{1},Nikon"),
    "annotator names": "file,annotator,label\n" + each_line("{0},person{n},{1}"),
    "label and its code": "file,class_id,class_name\n" + each_line("{0},{n},{1}"),
    "path and name": "path,name,label\n" + each_line("/data/{0},{0},{1}"),
    "note over two lines": "file,label,note\n" + each_line('{0},{1},"blurry,\nsee above"'),
}


@pytest.mark.parametrize("form", FORMS)
def test_reads_like_the_clean_sheet(tmp_path, form):
    assert labels(tmp_path, FORMS[form]) == EXPECTED
    assert read(tmp_path, FORMS[form]).missing == {}


@pytest.mark.parametrize(
    "sheet",
    [
        "file,label1,label2\na.png,cat,dog\nb.png,dog,dog\nc.jpg,,cat",
        "file,annotator_1,Annotator 2\na.png,cat,dog\nb.png,dog,dog\nc.jpg,,cat",
        "file,ann,bob,notes\na.png,cat,dog,dark\nb.png,dog,dog\nc.jpg,,cat",
        "file,label_ann,label_bob\na.png,cat,dog\nb.png,dog,dog\nc.jpg,,cat",
        "file,rater1,label1,rater2,label2\na.png,x,cat,y,dog\nb.png,y,dog,x,dog\nc.jpg,x,,y,cat",
        "a.png,cat,dog\nb.png,dog,dog\nc.jpg,,cat",
        "file,worker,label\na.png,1,cat\nb.png,1,dog\nc.jpg,1,\na.png,2,dog\nb,2,dog\nc.jpg,2,cat",
    ],
)
def test_annotators_as_columns_or_rows(tmp_path, sheet):
    assert read(tmp_path, sheet).answers == {
        "a.png": [["cat"], ["dog"]],
        "b.png": [["dog"], ["dog"]],
        "c.jpg": [["cat"]],
    }


@pytest.mark.parametrize(("delimiter", "between"), [",;", ",|", "\t,", ";,", "|,"])
def test_many_classes_in_every_cell_do_not_pass_for_columns(tmp_path, delimiter, between):
    rows = "".join(f"{file}{delimiter}{between.join('vwxyz')}\n" for file in FILES)
    assert labels(tmp_path, rows, separators=(between,)) == {f: list("vwxyz") for f in FILES}


def test_numeric_annotators_beside_an_index(tmp_path):
    sheet = ",file,ann,bob\n0,a.png,3,3.0\n1,b.png,1,\n2,c.jpg,1,1.0\n3,d.png,3,1.0"
    assert labels(tmp_path, sheet) == dict(
        zip(FILES, [["3"], ["1"], ["1"], ["1", "3"]], strict=True)
    )


def test_yes_or_no_annotators_are_told_from_a_column_for_each_class(tmp_path):
    sheet = "file,label_1,label_2\na.png,1,{}\nb.png,0,1\nc.jpg,0,0"
    assert labels(tmp_path, sheet.format(1)) == {
        "a.png": ["1"],
        "b.png": ["0", "1"],
        "c.jpg": ["0"],
    }
    with pytest.raises(UserError, match="If each is a class"):
        read(tmp_path, sheet.format(0))


def test_an_empty_label_column_is_not_replaced_by_another(tmp_path):
    assert labels(tmp_path, "file,label,camera\na.png,,Nikon\nb.png,,Canon") == {}


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("file,pet,camera", "cat,Nikon", "dog,Canon"),
        ("", "cat,ann", "dog,bob"),
        ("file,label,true_label", "cat,dog", "dog,dog"),
        ("file,given,suggested", "cat,dog", "dog,dog"),
        ("file,label,guess", "cat,dog", "dog,dog"),
        ("file,label,verified_label", "cat,dog", "dog,dog"),
        ("file,expert,crowd", "cat,dog", "dog,dog"),
        ("file,pet,worker_country", "cat,Peru", "dog,Chad"),
        ("file,class,category", "cat,animal", "dog,animal"),
        ("file,label_0,label_1", "1,0", "0,1"),
        ("file,digit,quality", "2,3", "3,2"),
        ("file,notes,comment", "cat,dark", "dog,"),
        ("file,label", "cat,dog", "dog"),
    ],
)
def test_unclear_columns_are_settled_by_the_flag(tmp_path, header, first, second):
    sheet = f"{header}\na.png,{first}\nb.png,{second}"
    with pytest.raises(UserError, match=r"row 2.*--label-column"):
        read(tmp_path, sheet)
    expected = {"a.png": first.split(",")[:1], "b.png": second.split(",")[:1]}
    assert labels(tmp_path, sheet, label_columns=("2",)) == expected


def test_two_file_columns_are_settled_by_the_flag(tmp_path):
    sheet = "left,right,label\na.png,b.png,cat"
    with pytest.raises(UserError, match=r"row 2.*--file-column"):
        read(tmp_path, sheet)
    assert labels(tmp_path, sheet, file_column="Right") == {"b.png": ["cat"]}


def test_other_encodings_are_settled_by_the_flag(tmp_path):
    sheet = "file,label\na.png,кошка".encode("cp1251")
    assert re.search("cp1252.*êîøêà.*--encoding", read(tmp_path, sheet).notes)
    assert labels(tmp_path, sheet, encoding="cp1251") == {"a.png": ["кошка"]}


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ("", {}, "empty"),
        ("file,label\n", {}, "no row names an image"),
        ("file,label\nx.png,cat", {}, "'x.png'; the folder has 'a.png'"),
        ("file\na.png\nb.png", {}, "no labels"),
        ('file,label\na.png,"cat\nb.png,dog\n', {}, "row 2 has a quote"),
        (b"\xd0\xcf\x11\xe0 old Excel", {}, "Save it as"),
        (CLEAN, {"label_columns": ("lable",)}, "Did you mean 'label'"),
        (CLEAN, {"label_columns": ("file",)}, "holds the file names"),
        (CLEAN, {"file_column": "label"}, "names no image"),
        (CLEAN.encode("cp1252"), {"encoding": "ascii"}, "not ascii text"),
        (CLEAN, {"encoding": "klingon"}, "not a known encoding"),
        pytest.param("a.png" + ",x" * 2_000, {}, "limit of 2,000 columns", id="columns"),
    ],
)
def test_refusals(tmp_path, sheet, options, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, sheet, **options)


@pytest.mark.parametrize("title", ["", "Pets\n\n"])
def test_the_limit_counts_the_rows_below_the_header(tmp_path, monkeypatch, title):
    monkeypatch.setattr("wsc_jax.fit.intake.table.MAX_ROWS", 50)
    sheet = title + "file,label\n" + "a.png,x\n" * 50
    assert len(read(tmp_path, sheet).answers["a.png"]) == 50
    with pytest.raises(UserError, match="limit of 50 rows"):
        read(tmp_path, sheet + "a.png,x")


CLASSES = ["cat", "None", "NA", "3", "sea lion", "Möwe", "猫", "o'clock"]
STYLES = ["|".join, " | ".join, repr, json.dumps, lambda names: str(np.array(names))]


@seed(0)
@settings(max_examples=120, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    truth=st.lists(st.lists(st.sampled_from(CLASSES), max_size=3, unique=True), min_size=1),
    random=st.randoms(use_true_random=False),
)
def test_any_mix_of_habits_reads_the_same(tmp_path, truth, random):
    files = [f"set {n % 2}/img_{n}.png" for n in range(len(truth))]
    spell = random.choice(
        [str, lambda file: "D:\\x\\" + file.replace("/", "\\"), lambda file: file[6:-4], str.upper]
    )
    columns = [
        [random.choice(["file", "Image", "path"]), *map(spell, files)],
        [random.choice(["label", "Class"]), *(random.choice(STYLES)(names) for names in truth)],
        ["", *range(len(truth))],
        ["notes", *(random.choice(["", "cat", 'a "b"; c, d']) for _ in truth)],
    ][: random.randint(2, 4)]
    random.shuffle(columns)
    header, *rows = zip(*columns, strict=True)
    rows += [[]] * random.randint(0, 2)
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=random.choice(",;\t"),
        lineterminator=random.choice(["\n", "\r\n"]),
        quoting=random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows([*random.choice([[], [["Batch 7"], []]]), header, *rows])
    data = text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16"]))

    expected = {file: sorted(names) for file, names in zip(files, truth, strict=True) if names}
    assert labels(tmp_path, data, files) == expected


@seed(0)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([*FILES, "file", "label", "cat", " or ", *",,\n\n;|/[]'\" 1\0"])))
def test_any_text_is_read_or_refused_with_a_message(tmp_path, parts):
    try:
        answers = read(tmp_path, "".join(parts)).answers
    except UserError:
        return
    assert set(answers) <= set(FILES)
    assert all(name.strip() for found in answers.values() for answer in found for name in answer)


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("label1,label2", "cat,owl cat, dog,fox dog,", "cat|owl cat dog|fox dog"),
        ("label1,label2", "0,1 2,0 1, 0,", "0|1 0|2 1 0"),
        ("defect,verified", "0,1 1,0 0,1 1,0", "0 1 0 1"),
        ("kind", "train test train test", "train test train test"),
        ("tool", "saw saw axe axe", "saw saw axe axe"),
    ],
)
def test_sheets_that_only_resemble_another_format(tmp_path, header, rows, expected):
    lines = map(",".join, zip(FILES, rows.split(), strict=True))
    found = labels(tmp_path, "\n".join([f"file,{header}", *lines]))
    assert " ".join(map("|".join, found.values())) == expected
