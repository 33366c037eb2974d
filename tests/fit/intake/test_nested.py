"""Exports whose labels lie inside cells, lists or other tables, and rows of unequal length."""

import contextlib
import json
import random
import re

import pytest

from tests.fit.intake.samples import classes_of, folder_with, labels, table
from tests.fit.intake.test_formats import as_text
from wsc_jax.errors import UserError

FILES = ("a.png", "b.png", "c.png", "d.png")
BIRDS = ("heron", "coot", "heron", "coot")
SHARP = ("sharp", "sharp", "blurred", "sharp")


def cell(value):
    return value if isinstance(value, str) else json.dumps(value)


def sheet(header, cells):
    """`cells` gives an image's other cells from its bird and its sharpness."""
    rows = zip(FILES, map(cells, BIRDS, SHARP), strict=True)
    return as_text([header.split(","), *([file, *map(cell, rest)] for file, rest in rows)])


def lines(record):
    return "\n".join(map(json.dumps, map(record, FILES, BIRDS, SHARP)))


def mturk(answer):
    header = "Input.image_url,WorkerId,AssignmentStatus,RequesterAnnotation,Answer.taskAnswers"
    return sheet(header, lambda *said: ["W1", "Submitted", "BatchId:1;", [answer(*said)]])


def studio_csv(cells, tags="kind"):
    header = f"image,annotation_id,annotator,lead_time,{tags}"
    return sheet(header, lambda *said: [1, 1, 2.5, *cells(*said)])


def studio_min(tags):
    own = {"annotator": 1, "annotation_id": 1, "lead_time": 2.5}
    return lines(lambda file, *said: {"image": file} | tags(*said) | own)


def studio_json(tags):
    def task(file, *said):
        result = [
            {"from_name": tag, "type": kind, "value": {kind.removesuffix("area"): value}}
            for tag, kind, value in tags(*said)
        ]
        return {"data": {"image": file}, "annotations": [{"completed_by": 1, "result": result}]}

    return json.dumps(list(map(task, FILES, BIRDS, SHARP)))


def via_csv(of_file, of_region=lambda *_: {}):
    header = "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes"
    shape = {"name": "rect", "x": 1}
    text = sheet(
        f"{header},region_attributes", lambda *s: [900, of_file(*s), 2, 0, shape, of_region(*s)]
    )
    return text + text.split("\n")[1]  # a second region


def via_json(of_file, of_region=lambda *_: {}):
    return {
        f"{file}900": {
            **{"filename": file, "size": 900, "file_attributes": of_file(*said)},
            "regions": [{"shape_attributes": {"x": 1}, "region_attributes": of_region(*said)}] * 2,
        }
        for file, *said in zip(FILES, BIRDS, SHARP, strict=True)
    }


def coco(*more):
    pairs = [(13, 7), (10, 3), (10, 3), (11, 7), (12, 3), *more]
    return json.dumps(
        {
            "licenses": [{"id": 1, "name": ""}],
            "images": [{"id": n, "file_name": f, "site": n % 2} for n, f in enumerate(FILES, 10)],
            "categories": [
                {"id": n, "name": name, "supercategory": "bird"}
                for n, name in ((7, "coot"), (3, "heron"), (0, "unused"))
            ],
            "annotations": [{"image_id": image, "category_id": n} for image, n in pairs],
        }
    )


def cvat_xml(mark):
    images = (
        f'<image id="0" name="{file}" subset="default">{mark(*said)}</image>'
        for file, *said in zip(FILES, BIRDS, SHARP, strict=True)
    )
    return f'<?xml version="1.0" encoding="utf-8"?><annotations>{"".join(images)}</annotations>'


def ticks(bird):
    return {name: name == bird for name in ("heron", "coot")}


def tagged(name, question):
    return {"displayName": name, "annotationResourceLabels": {"label_type": question}}


def job(name, value):
    return {name: 1, f"{name}-metadata": {"class-name": value, "confidence": 0, "job-name": name}}


def labelbox(file, bird, sharp):
    asked = [
        {"name": "kind", "radio_answer": {"name": bird, "classifications": []}},
        {"name": "light", "checklist_answers": [{"name": sharp}]},
    ]
    label = {"label_kind": "Default", "annotations": {"objects": [], "classifications": asked}}
    return {"data_row": {"external_id": file}, "projects": {"p1": {"labels": [label]}}}


ONE_QUESTION = {
    "mturk": mturk(lambda bird, _: {"category": {"label": bird}}),
    "mturk, several": mturk(lambda bird, _: {"category": {"labels": [bird]}}),
    "mturk, a remark": mturk(lambda bird, sharp: {"kind": bird, "feedback": sharp}),
    "mturk, radio": mturk(lambda bird, _: {"kind": ticks(bird)}),
    "mturk, on": mturk(lambda bird, _: {name: {"on": on} for name, on in ticks(bird).items()}),
    "mturk, valued": mturk(lambda bird, _: {name: {name: on} for name, on in ticks(bird).items()}),
    **{
        f"mturk, {answers}": sheet(
            f"Input.url,WorkerId,AssignmentStatus,MaxAssignments,{answers}",
            lambda bird, _: ["W1", "Approved", 1, *ticks(bird).values()],
        )
        for answers in ("Answer.kind.heron,Answer.kind.coot", "Answer.heron.on,Answer.coot.on")
    },
    "studio, nested": studio_csv(lambda bird, _: [["Bird", bird]]),
    "studio, nested with its parent": studio_csv(lambda b, _: [{"choices": [["X"], ["X", b]]}]),
    "studio, taxonomy": studio_csv(lambda bird, _: [[{"taxonomy": [["Bird", bird]]}]]),
    "studio, renamed data": studio_csv(lambda bird, sharp: [bird, sharp], "label,_data_label"),
    "studio min, nested": studio_min(lambda bird, _: {"kind": ["Animal", "Bird", bird]}),
    "studio min, taxonomy": studio_min(lambda bird, _: {"kind": [{"taxonomy": [["Bird", bird]]}]}),
    "studio min, boxes": studio_min(
        lambda b, _: {"kind": b, "box": [{"x": 1, "labels": ["y"]}] * 2}
    ),
    "studio json, nested": studio_json(lambda bird, _: [("kind", "choices", [["Bird", bird]])]),
    "studio json, taxonomy and text": studio_json(
        lambda bird, sharp: [("kind", "taxonomy", [[bird]]), ("why", "textarea", [sharp])]
    ),
    "taxonomy alone": sheet("image,kind", lambda bird, _: [[{"taxonomy": [["Bird", bird]]}]]),
    "via": via_csv(lambda bird, _: {"kind": bird}),
    "via, check box": via_csv(lambda bird, sharp: {"kind": {bird: True}, "caption": sharp}),
    "via, regions": via_csv(lambda *_: {}, lambda bird, _: {"name": bird}),
    "via json": json.dumps(via_json(lambda bird, _: {"kind": bird})),
    "via project": json.dumps({"_via_img_metadata": via_json(lambda b, _: {"status": b})}),
    "coco": coco(),
    "cvat, tags": cvat_xml(lambda bird, sharp: f'<tag label="{bird}"/><box label="{sharp}"/>'),
    "cvat, shapes": cvat_xml(lambda bird, _: f'<box label="{bird}"/>' * 2),
    "vertex": lines(lambda f, b, _: {"imageGcsUri": f, "classificationAnnotation": tagged(b, "")}),
    "ground truth": lines(lambda file, bird, _: {"source-ref": f"s3://x/{file}"} | job("x", bird)),
    "ground truth, several": lines(
        lambda f, bird, _: {"source-ref": f, "x": [4], "x-metadata": {"class-map": {"4": bird}}}
    ),
    "labelbox": lines(lambda file, bird, _: labelbox(file, bird, None)),
    "json in a cell": sheet("file,result", lambda bird, sharp: [{"label": bird, "notes": sharp}]),
    "python in a cell": sheet("file,label", lambda bird, _: [repr({"name": bird})]),
    "json beside the label": sheet("file,label,more", lambda b, s: [b, {"label": s, "conf": 0}]),
    "the file in a cell": as_text(
        [["data", "label"], *([cell({"image": f}), b] for f, b in zip(FILES, BIRDS, strict=True))]
    ),
    "predictions beside the answers": lines(
        lambda file, bird, sharp: (
            {"file": file, "answers": [{"label": bird}]}
            | ({"predictions": [{"label": sharp}]} if file == "c.png" else {})
        )
    ),
    "a status of the answer": sheet("file,bird,status", lambda bird, _: [bird, "approved"]),
}
# In each, 'kind' has the birds and 'light' their sharpness.
TWO_QUESTIONS = {
    "mturk": mturk(
        lambda bird, sharp: {"kind": {"label": bird}, "light": ticks(sharp) | {sharp: True}}
    ),
    "studio": studio_csv(lambda bird, sharp: [[{"taxonomy": [["B", bird]]}], sharp], "kind,light"),
    "studio min": studio_min(lambda b, s: {"kind": [{"taxonomy": [["B", b]]}], "light": s}),
    "studio json": studio_json(
        lambda bird, sharp: [("kind", "taxonomy", [["B", bird]]), ("light", "choices", [sharp])]
    ),
    "via": via_csv(lambda bird, sharp: {"kind": bird, "light": sharp}),
    "via json": json.dumps(via_json(lambda b, _: {"kind": b}, lambda _, s: {"light": s})),
    "cvat": cvat_xml(
        lambda bird, sharp: (
            f'<tag label="photo"><attribute name="kind">{bird}</attribute>'
            f'<attribute name="light">{sharp}</attribute></tag>'
        )
    ),
    "vertex": lines(
        lambda file, bird, sharp: {
            "imageGcsUri": f"gs://x/{file}",
            "classificationAnnotations": [tagged(bird, "kind"), tagged(sharp, "light")],
        }
    ),
    "ground truth": lines(lambda f, b, s: {"source-ref": f} | job("kind", b) | job("light", s)),
    "labelbox": lines(labelbox),
    "json in a cell": sheet("file,result", lambda bird, sharp: [{"kind": bird, "light": sharp}]),
    "json beside a column": sheet("file,kind,light", lambda bird, sharp: [bird, {"label": sharp}]),
    "a row each": sheet("file,question,answer", lambda bird, _: ["kind", bird])
    + sheet("file,question,answer", lambda _, sharp: ["light", sharp]),
    "a type each": lines(
        lambda f, b, s: {
            "file": f,
            "x": [{"type": "kind", "label": b}, {"type": "light", "label": s}],
        }
    ),
    "a name each": lines(
        lambda f, b, s: {
            "file": f,
            "x": [{"name": "kind", "value": b}, {"name": "light", "value": s}],
        }
    ),
    "an item each": sheet(
        "file,annotations",
        lambda b, s: [[{"task": "kind", "value": b}, {"task": "light", "value": s}]],
    ),
}


def answers(folder):
    return tuple(classes for _, _, classes, votes in table(folder) if votes == 1)


@pytest.mark.parametrize("source", ONE_QUESTION)
def test_one_question_needs_no_flag(tmp_path, source):
    assert answers(folder_with(tmp_path, ONE_QUESTION[source], FILES)) == BIRDS


@pytest.mark.parametrize("source", TWO_QUESTIONS)
def test_of_two_questions_the_flag_names_one(tmp_path, source):
    text = TWO_QUESTIONS[source]
    with pytest.raises(UserError, match=r"kind.*light.*--label-column"):
        folder_with(tmp_path, text, FILES)
    for name, expected in (("kind", BIRDS), ("light", SHARP)):
        assert answers(folder_with(tmp_path, text, FILES, label_columns=(name,))) == expected


@pytest.mark.parametrize(
    ("source", "name"),
    [
        *(("mturk", name) for name in ("Answer.taskAnswers", "5", "category.label", "label")),
        ("mturk", "Answer.taskAnswers.category.label"),
        ("via", "file_attributes"),
        ("via json", "file_attributes.kind"),
        ("coco", "annotations"),
        ("vertex", "classificationAnnotation.displayName"),
        ("ground truth", "x-metadata.class-name"),
        ("json in a cell", "result"),
        ("studio, nested", "kind"),
        ("studio, nested", "kind.2"),
        ("predictions beside the answers", "answers.label"),
    ],
)
def test_a_path_may_be_named_whole_or_in_part(tmp_path, source, name):
    assert (
        answers(folder_with(tmp_path, ONE_QUESTION[source], FILES, label_columns=(name,))) == BIRDS
    )


@pytest.mark.parametrize(
    ("cells", "name", "expected"),
    [
        (
            [["Bird", "other"], ["Fish", "other"], ["Fish", "eel"], ["Rock"]],
            "kind",
            "Bird/other Fish/other eel Rock",
        ),
        (
            [["Bird", "coot"], {"choices": [["Bird", "coot"], ["Fish", "eel"]]}],
            "kind.1",
            "Bird Bird|Fish",
        ),
        ([["cat", "dog"], "cat"], "kind", "cat|dog cat"),  # a choice for each of two regions
        ([["cat", "dog"], {"choices": ["dog", "owl"]}], "kind", "cat|dog dog|owl"),
        ([[["Bird", "coot"], ["Fish", "eel"]], ["Fish", "eel"]], "kind", "coot|eel eel"),
        ([[{"rating": 3}], [{"rating": 5}]], "kind", "3 5"),
        ([[{"x": 1, "rectanglelabels": [name]} for name in "xxy"]], "kind", "x|y"),
    ],
)
def test_label_studios_results(tmp_path, cells, name, expected):
    rows = [[file, 1, 1, 2, cell(value)] for file, value in zip(FILES, cells, strict=False)]
    text = as_text([["image", "annotation_id", "annotator", "lead_time", "kind"], *rows])
    folder = folder_with(tmp_path, text, FILES, label_columns=(name,), boxes=False)
    assert " ".join(answers(folder)) == expected


def test_one_retyped_cell_does_not_turn_paths_into_candidates(tmp_path):
    text = ONE_QUESTION["studio, nested"].replace('"[""Bird"", ""coot""]"', "coot", 1)
    text = text.replace("Bird", "bird", 1)
    with pytest.raises(UserError, match=r"'kind\.last'"):
        folder_with(tmp_path, text, FILES)
    assert answers(folder_with(tmp_path, text, FILES, label_columns=("kind.last",))) == BIRDS


def test_choices_in_a_sheet_without_a_header(tmp_path):
    text = as_text([["a.png", cell({"choices": ["cat", "dog"]})], ["b.png", "cat"]])
    assert answers(folder_with(tmp_path, text, FILES, label_columns=("2",))) == ("cat|dog", "cat")


def test_a_list_of_answers_in_a_cell_keeps_its_annotators(tmp_path):
    given = [{"worker": "p", "label": "cat"}, {"worker": "q", "label": "dog", "confidence": 0.5}]
    text = as_text([["file", "answers", "meta"], ["a.png", cell(given), cell({"site": {"id": 4}})]])
    folder = folder_with(tmp_path, text, FILES, group_column="meta.site.id")
    assert table(folder) == [("a.png", "p", "cat", 1), ("a.png", "q", "dog", 0.5)]
    assert folder.group_names == ("4",)


def test_coco_has_candidates_groups_and_coarser_classes(tmp_path):
    folder = folder_with(tmp_path, coco((10, 7)), FILES, group_column="site")
    assert answers(folder) == ("coot|heron", *BIRDS[1:])
    assert folder.groups.tolist() == [0, 1, 0, 1]
    assert folder_with(tmp_path, coco(), FILES, label_columns=("supercategory",)).class_names == (
        "bird",
    )
    with pytest.raises(UserError, match="something that it lacks"):
        folder_with(tmp_path, coco((10, 99)), FILES)


@pytest.mark.parametrize(
    ("text", "classes", "splits"),
    [
        (
            "TRAIN,@a.png,cat\nUNASSIGNED,@b.png,dog\nTEST,@c.png,cat",
            "cat,dog,cat,",
            "train train test",
        ),
        (
            "test,@a.png,cat\n@b.png\n@c.png,dog,owl\n,@d.png,dog",
            "cat,,dog|owl,dog",
            "test train train",
        ),
        (
            "TEST,@a.png,cat,,\nTEST,@b.png,dog,,\nVALIDATION,@c.png,,,",
            "cat,dog,,",
            "test test val",
        ),
    ],
)
@pytest.mark.parametrize("place", ["gs://bucket/", ""])
def test_automl_rows(tmp_path, text, classes, splits, place):
    folder = folder_with(tmp_path, text.replace("@", place), FILES)
    assert ",".join(classes_of(folder).values()) == classes
    assert " ".join(folder.split[:3]) == splits


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.png 0\nb.png 0 2\nc.png\nd e.png 1 2 3", "0 0|2 1|2|3"),
        ('a 0 1\nb \n"d e" 2', "0|1 2"),
        ("a.png\nb.png\nc.png 4", "4"),
        ("a.png\t0\nb.png\t0 2\nc.png\t2", "0 0|2 2"),
        ("a.png sea lion\nb.png cat\nc.png cat", "sea lion cat cat"),
        ("a.png cat dog\nb.png cat\nc.png dog", "cat|dog cat dog"),
        ("file label width\na.png cat 3\nb.png dog 4", "cat dog"),
    ],
)
def test_lines_with_spaces_between(tmp_path, text, expected):
    found = labels(tmp_path, text, (*FILES, "d e.png"))
    assert " ".join(map("|".join, found.values())) == expected


def test_what_comes_late_in_a_long_file_is_not_missed(tmp_path):
    files = [f"{n}.png" for n in range(1502)]

    def long(usual, late):
        return "\n".join((late if file == "1001.png" else usual).format(file) for file in files)

    assert labels(tmp_path, long("{} 1", "{} 0 2"), files)["1001.png"] == ["0", "2"]
    assert labels(tmp_path, long("gs://x/{},cat", "gs://x/{},dog,owl"), files)["1001.png"] == [
        "dog",
        "owl",
    ]
    assert labels(tmp_path, long("{}", "{}") + "\tcat", files) == {"1501.png": ["cat"]}
    folder = folder_with(tmp_path, long("{},cat,train", "{},cat,test"), ["0.png", "1001.png"])
    assert folder.split.tolist() == ["train", "test"]
    result = [{"from_name": "kind", "type": "choices", "value": {"choices": ["cat"]}}]
    tasks = [
        {
            "data": {"img" if file == "1001.png" else "image": file},
            "annotations": [{"result": result}],
        }
        for file in files
    ]
    assert len(labels(tmp_path, json.dumps(tasks), files)) == len(files)


@pytest.mark.parametrize(
    ("header", "classes", "others"),
    [
        ("status,line", "ok defect", "A B"),
        ("QC status,part", "pass fail", "bolt nut"),
        ("status,cell", "accepted rejected", "L1 L2"),
        ("status,supplier", "ok rejected", "north south"),
        ("image_type,study", "xray mri", "first second"),
        ("defect_reason,part", "rust dent", "bolt nut"),
        ("status,choice", "ok defect", "sharp blurred"),
        ("size,camera", "small large", "left right"),
    ],
)
def test_a_header_that_usually_means_something_else(tmp_path, header, classes, others):
    rows = zip(FILES, classes.split() * 2, sorted(others.split() * 2), strict=True)
    text = "\n".join([f"file,{header}", *map(",".join, rows)])
    with pytest.raises(UserError, match=r"Each may hold classes.*--label-column"):
        folder_with(tmp_path, text, FILES)
    named = folder_with(tmp_path, text, FILES, label_columns=(header.split(",")[0],))
    assert list(answers(named)) == classes.split() * 2


def test_a_damaged_export_is_read_or_refused_with_a_message(tmp_path):
    rng = random.Random(0)
    others = [
        "null",
        "3",
        "true",
        "[]",
        "{}",
        "[[]]",
        "[{}]",
        "[null]",
        "(1,)",
        "",
        "[" * 600 + "]" * 600,
    ]
    for text in [*ONE_QUESTION.values(), *TWO_QUESTIONS.values()] * 3:
        values = list(re.finditer(r'""?\w+""?(?!"?:)|\[[^][{}]*\]|\{[^][{}]*\}|\b\w+\b', text))
        start, end = rng.choice(values).span()
        flags = rng.choice([{}, {"label_columns": ("kind",)}, {"group_column": "light"}])
        with contextlib.suppress(UserError):
            found = labels(tmp_path, text[:start] + rng.choice(others) + text[end:], FILES, **flags)
            assert set(found) <= set(FILES)
