"""A sample of each named format, with the columns and keys that its makers describe."""

import csv
import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from tests.fit.intake.samples import (
    classes_of,
    folder_with,
    make_images,
    table,
    workbook,
    write,
)
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder

FILES = ("a b.png", "c.png", "d.png")
WHEN = "2024-03-01T10:00:11.120000Z"
FER = "neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"

# The file's name, its text, and its answers.
SHEETS = {
    "label studio": (
        "project-3.csv",
        f'''"annotation_id","annotator","choice","created_at","id","image","lead_time","updated_at"
41,"1","café, noir","{WHEN}",7,"/data/upload/3/1a2b3c4d-a_b.png",2.5,"{WHEN}"
42,"2","{{""choices"": [""dog"", ""owl""]}}","{WHEN}",7,"/data/upload/3/1a2b3c4d-a_b.png",3,"{WHEN}"
43,"1","dog","{WHEN}",8,"/data/local-files/?d=home%2Fphotos%2Fc.png",1.5,"{WHEN}"
"","","","",9,"/data/local-files/?d=photos/d.png","",""
''',
        [
            ("a b.png", "1", "café, noir", 1),
            ("a b.png", "2", "dog|owl", 1),
            ("c.png", "1", "dog", 1),
        ],
    ),
    "roboflow": (
        "_classes.csv",
        "filename, Unlabeled, café, date\na b.png, 0, 1, 1\nc.png, 0, 0, 1\nd.png, 1, 0, 0\n",
        [("a b.png", "", "café|date", 1), ("c.png", "", "date", 1)],
    ),
    "isic": (
        "GroundTruth.csv",
        "image,MEL,NV,BCC,UNK\na b,0.0,1.0,0.0,0.0\nc,1.0,0.0,0.0,0.0\nd,0.0,0.0,1.0,0.0\n",
        [("a b.png", "", "NV", 1), ("c.png", "", "MEL", 1), ("d.png", "", "BCC", 1)],
    ),
    "fer+": (
        "fer2013new.csv",
        f"Usage,Image name,{FER}\nTraining,a b.png,9,0,0,0,0,0,0,0,1,0\n"
        "Training,,0,0,0,0,0,0,0,0,0,10\nPublicTest,c.png,0,10,0,0,0,0,0,0,0,0\n",
        [
            ("a b.png", "", "neutral", 9),
            ("a b.png", "", "unknown", 1),
            ("c.png", "", "happiness", 10),
        ],
    ),
    "hugging face": (
        "metadata.csv",
        "file_name,text,animal\na b.png,A cup of it,café\nc.png,It barks,dog\nd.png,Who knows,\n",
        [("a b.png", "", "café", 1), ("c.png", "", "dog", 1)],
    ),
    "mturk": (
        "Batch_1_batch_results.csv",
        "HITId,RequesterAnnotation,WorkerId,AssignmentStatus,Input.image_url,"
        "Answer.category.label,Approve,Reject\n"
        "H1,BatchId:1;,W1,Approved,https://example.com/a%20b.png,café\n"
        "H1,BatchId:1;,W2,Rejected,https://example.com/a%20b.png,dog\n"
        "H2,BatchId:1;,W2,Submitted,https://example.com/c.png,dog\n"
        "H2,BatchId:1;,W3,Submitted,https://example.com/c.png,owl,,Too fast\n",
        [("a b.png", "W1", "café", 1), ("c.png", "W2", "dog", 1)],
    ),
    "toloka": (
        "assignments.csv",
        "INPUT:image,OUTPUT:result,GOLDEN:result,ASSIGNMENT:worker_id,ASSIGNMENT:status\n"
        "https://example.com/c.png,dog,dog,w1,APPROVED\n"
        "https://example.com/c.png,owl,dog,w2,REJECTED\n",
        [("c.png", "w1", "dog", 1)],
    ),
    "open images": (
        "annotations-human-imagelabels.csv",
        "ImageID,Source,LabelName,Confidence\n"
        "c,verification,/m/0a,1\nc,verification,/m/0b,0\nd,machine,/m/0b,0.5\n",
        [("c.png", "verification", "/m/0a", 1), ("d.png", "machine", "/m/0b", 0.5)],
    ),
}


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def as_parquet(records, metadata=None):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, metadata=metadata), stream)
    return stream.getvalue()


def as_records(rows):
    return [dict(zip(rows[0], row + [None] * len(rows[0]), strict=False)) for row in rows[1:]]


def with_decimal_commas(rows):
    return [[c.replace(".", ",") if c.replace(".", "").isdecimal() else c for c in r] for r in rows]


def retyped(header):
    return header if header in ("MEL", "NV", "BCC") else header.lower()


SAVED = {
    "excel utf-8": lambda rows, _: as_text(rows).encode("utf-8-sig"),
    "excel german": lambda rows, _: as_text(with_decimal_commas(rows), delimiter=";").encode(
        "cp1252"
    ),
    "excel unicode text": lambda rows, _: as_text(rows, delimiter="\t").encode("utf-16"),
    "title and blank rows": lambda rows, _: as_text([["Batch 7"], [], rows[0], [""], *rows[1:]]),
    "pandas index": lambda rows, _: as_text([[n - 1 if n else "", *r] for n, r in enumerate(rows)]),
    "sorted": lambda rows, _: as_text([rows[0], *rows[:0:-1]], quoting=csv.QUOTE_ALL),
    "header in lower case": lambda rows, _: as_text([list(map(retyped, rows[0])), *rows[1:]]),
    "row of totals": lambda rows, _: as_text([*rows, ["Total"]]),
    "xlsx": lambda rows, tmp_path: workbook(tmp_path, Sheet1=rows),
    "json": lambda rows, _: json.dumps(as_records(rows), indent=2),
    "json lines": lambda rows, _: "\r\n".join(map(json.dumps, as_records(rows))),
    "parquet": lambda rows, _: as_parquet(as_records(rows)),
}


@pytest.mark.parametrize("source", SHEETS)
def test_a_sample_is_read_as_written_and_as_saved_again(tmp_path, source):
    name, text, expected = SHEETS[source]
    assert table(folder_with(tmp_path, text, FILES, name)) == expected
    rows = list(csv.reader(io.StringIO(text)))
    for way, save in SAVED.items():
        folder = read_folder(tmp_path / "photos", write(tmp_path / name, save(rows, tmp_path)))
        assert table(folder) == expected, way
        assert set(folder.findings.missing) <= {"Total"}, way


def annotation(person, *choices, tag="choice", **fields):
    result = {
        "from_name": tag,
        "to_name": "image",
        "type": "choices",
        "value": {"choices": choices},
    }
    return {"id": 1, "completed_by": person, "result": [result], "was_cancelled": False} | fields


def task(file, *annotations):
    data = {"image": f"/data/local-files/?d=photos/{file}", "label": "from the import"}
    return {
        "id": 1,
        "data": data,
        "annotations": annotations,
        "predictions": [annotation(0, "fox")],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_label_studio_tasks(tmp_path, encoding):
    tasks = [
        task("a%20b.png", annotation(1, "café or tea"), annotation({"email": "q"}, "dog", "NULL")),
        task("c.png", annotation(1, "dog", was_cancelled=True), annotation(2, "dog")),
        task("c.png", annotation(3, "owl", reviews=[{"id": 1, "accepted": False}])),
        task("d.png"),
    ]
    text = json.dumps(tasks, ensure_ascii=False, indent=1).replace("\n", "\r\n")
    assert table(folder_with(tmp_path, text.encode(encoding), FILES, "export.json")) == [
        ("a b.png", "1", "café or tea", 1),
        ("a b.png", "q", "NULL|dog", 1),
        ("c.png", "2", "dog", 1),
    ]


def test_label_studio_with_two_tags_or_none(tmp_path):
    text = json.dumps([task("c.png", annotation(1, "dog"), annotation(2, "dark", tag="light"))])
    with pytest.raises(UserError, match=r"'choice', 'light'.*--label-column"):
        folder_with(tmp_path, text, FILES)
    assert folder_with(tmp_path, text, FILES, label_columns=("light",)).class_names == ("dark",)
    boxes = [task("c.png", annotation(1, result=[{"type": "rectanglelabels"}]))]
    with pytest.raises(UserError, match="Choices tag"):
        folder_with(tmp_path, json.dumps(boxes), FILES)


@pytest.mark.parametrize(
    "document",
    [
        {"c.png": "cat", "d.png": ["cat", "dog"], "a b.png": None},
        {"c.png": {"label": "cat"}, "d.png": {"label": "cat|dog"}},
        {"cat": ["c.png", "d.png"], "dog": ["d.png"]},
        {
            "version": 2,
            "images": [{"file": "c", "label": "cat"}, {"file": "d", "label": "cat|dog"}],
        },
        {"file": ["c.png", "d.png"], "label": ["cat", ["cat", "dog"]]},
        {"file": {"0": "c.png", "1": "d.png"}, "label": {"0": "cat", "1": "cat|dog"}},
        {"columns": ["file", "label"], "data": [["c.png", "cat"], ["d.png", "cat|dog"]]},
        [
            {"file": "c.png", "answers": [{"worker": 1, "label": "cat"}]},
            {"file": "d.png", "answers": [{"worker": 1, "label": "cat"}, {"label": "dog"}]},
        ],
    ],
)
def test_shapes_of_json(tmp_path, document):
    folder = folder_with(tmp_path, json.dumps(document), FILES, "labels.json")
    assert classes_of(folder) == {"a b.png": "", "c.png": "cat", "d.png": "cat|dog"}


def test_parquet_from_hugging_face_keeps_its_class_names(tmp_path):
    features = {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}
    records = [
        {"image": {"bytes": b"x", "path": file}, "label": label}
        for file, label in zip(FILES, (1, 0, -1), strict=True)
    ]
    data = as_parquet(records, {"huggingface": json.dumps({"info": {"features": features}})})
    assert list(classes_of(folder_with(tmp_path, data, FILES)).values()) == ["dog", "cat", ""]


def test_a_matrix_of_counts_as_cifar_10h_has(tmp_path):
    stream = io.BytesIO()
    np.save(stream, np.array([[0, 48, 2], [50, 0, 0]]))
    with pytest.raises(UserError, match="--format counts"):
        folder_with(tmp_path, stream.getvalue(), ("00.png", "01.png"))
    folder = folder_with(tmp_path, stream.getvalue(), ("00.png", "01.png"), format="counts")
    assert table(folder) == [
        ("00.png", "", "1", 48),
        ("00.png", "", "2", 2),
        ("01.png", "", "0", 50),
    ]


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_cvat_lists(tmp_path, newline, encoding):
    texts = {
        "synsets": "café\na\nA\n",
        "Train": '"a b".png 0\nc.png 1 2\ne.png \n',
        "Test": "d.png 2\nd.png 2",
    }
    for name, text in texts.items():
        write(tmp_path / f"export/{name}.txt", text.replace("\n", newline).encode(encoding))
    root = make_images(tmp_path / "photos", *FILES, "e.png")
    for name, test_label in (("", "A"), ("synsets.txt", "A"), ("Train.txt", "")):
        folder = read_folder(root, tmp_path / "export" / name)
        assert list(classes_of(folder).values()) == ["café", "A|a", test_label, ""]
        assert folder.split.tolist() == ["train", "train", "test", "train"]
    as_sheet = read_folder(root, tmp_path / "export/Test.txt", SheetOptions(format="sheet"))
    assert as_sheet.class_names == ("2",)
    with pytest.raises(UserError, match=r"line 1 of x\.txt is not .* classes of synsets"):
        read_folder(root, write(tmp_path / "export/x.txt", "c.png 3"))


def test_class_columns_lose_their_prefix_and_skip_ids_and_sums(tmp_path):
    text = "id,file,votes_cat,votes_dog,total\n1,c.png,2,1,3\n2,d.png,,1,1"
    folder = folder_with(tmp_path, text, FILES, format="counts")
    assert table(folder) == [
        ("c.png", "", "cat", 2),
        ("c.png", "", "dog", 1),
        ("d.png", "", "dog", 1),
    ]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("file,cat,dog,blurry\nc.png,1,0,1\nd.png,0,1,0\na b,1,0,0", "auto", "--format one-hot"),
        ("file,x,y,z\nc.png,n/a,1,0\nd.png,1,0,0\na b,0,0,1", "auto", "--format one-hot"),
        ("file,cat,dog\nc.png,1,0\nd.png,about 2,1", "counts", "row 3: 'about 2'"),
        ("file,p,q\nc.png,1,1\nd.png,0,0\na b,1,0", "auto", "--format one-hot"),
        ("file,cat,dog\nc.png,1,0\nd.png,0,1\na b,0,2", "one-hot", "row 4: '2'.*--format counts"),
        ("file,cat,dog\nc.png,1,0\nd.png,-1,1", "counts", "row 3: '-1'"),
        ("file,cat,dog,width\nc.png,1,0,64", "counts", "'width'.*--ignore-column"),
        ("file,label\nc.png,cat", "counts", "no columns of numbers"),
        ("file,label\nc.png,cat", "label-studio", "not Label Studio.*Leave out --format"),
        ("file,label\nc.png,cat", "crowd", "not the results of MTurk"),
        ("file,label\nc.png,cat", "cvat", "beside synsets.txt"),
        ("file,label\nc.png,cat", "folders", "Leave out --labels"),
        ("file_name,text\nc.png,A dog", "huggingface", "captions"),
        ('{"c.png": "cat", "c.png": "dog"}', "auto", "occurs twice"),
        ('[{"data": {"image": "c.png"}, "annotations": [3]}]', "auto", "not as Label Studio"),
        pytest.param(
            as_parquet([{"file": "c.png"}], {"huggingface": "["}), "auto", "damaged", id="hf"
        ),
        (b"PAR1\x15 cut short", "auto", "damaged"),
    ],
)
def test_refusals(tmp_path, text, format, message):
    with pytest.raises(UserError, match=message):
        folder_with(tmp_path, text, FILES, format=format)
