"""What is particular to one tool's export, and how a tool is added."""

import json
import sys
import types
from pathlib import Path

import pytest

from tests.fit.intake.samples import folder_with, labels, table
from tests.fit.intake.test_nested import FILES, cvat_xml, labelbox, via_csv, via_json
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import importers
from wsc_jax.fit.intake.source import Item, claim_items


def test_an_importer_is_one_module_and_one_line(tmp_path, monkeypatch):
    modules = {path.stem for path in Path(importers.__file__).parent.glob("[a-z]*.py")}
    assert modules == {name.replace("-", "_") for name in importers.IMPORTERS}

    def read(source):
        items = (
            Item(r["pic"], {"tag": r["tags"]}, {"annotator": r["by"]})
            for r in source.records("pic")
        )
        return claim_items(items)

    monkeypatch.setitem(sys.modules, f"{importers.__name__}.new", types.SimpleNamespace(read=read))
    monkeypatch.setitem(importers.IMPORTERS, "new", "a new tool's export")
    folder = folder_with(tmp_path, '{"pic": "a.png", "tags": ["cat"], "by": "p"}')
    assert (table(folder), folder.sheets[0].schema.tool) == ([("a.png", "p", "cat", 1)], "new")


def test_a_skipped_label_of_labelbox_is_no_answer(tmp_path):
    rows = [labelbox(file, "heron", None) for file in FILES[:2]]
    rows[1]["projects"]["p1"]["labels"][0]["performance_details"] = {"skipped": True}
    rows[0]["data_row"] = {"global_key": "k1", "row_data": "https://example.com/a.png?sig=1"}
    assert labels(tmp_path, json.dumps(rows), FILES) == {"a.png": ["heron"]}


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("dropdown", {"heron": "Grey heron", "coot": ""}, ["Grey heron"]),
        ("radio", {"heron": "a bird", "coot": "a bird"}, ["heron"]),
        ("image", {"heron": "https://example.com/heron.jpg"}, ["heron"]),
    ],
)
def test_vias_options_go_by_their_names(tmp_path, kind, options, expected):
    project = {
        "_via_img_metadata": via_json(lambda bird, _: {"kind": bird}),
        "_via_attributes": {
            "file": {"kind": {"type": kind, "options": options}},
            "region": {"kind": {"type": "radio", "options": {"heron": "not of files"}}},
        },
    }
    assert labels(tmp_path, json.dumps(project), FILES, format="via")["a.png"] == expected


def test_vias_attributes_of_regions_are_not_those_of_files(tmp_path):
    text = via_csv(lambda bird, _: {"name": bird}, lambda *_: {"name": "beak"})
    for flags in ({}, {"label_columns": ("name",)}):
        with pytest.raises(UserError, match=r"'file_attributes\.name', 'region_attributes\.name'"):
            labels(tmp_path, text, FILES[:2], **flags)
    found = labels(tmp_path, text, FILES, format="via", label_columns=("file_attributes.name",))
    assert found["a.png"] == ["heron"]


@pytest.mark.parametrize(
    "text",
    [
        cvat_xml(lambda bird, _: f'<box label="{bird}"/><box label="owl"/>'),
        via_csv(lambda *_: {}, lambda bird, _: {"name": {bird: True, "owl": True}}),
    ],
)
def test_boxes_of_several_classes_need_a_flag(tmp_path, text):
    with pytest.raises(UserError, match=r"a\.png has boxes.*--boxes.*--whole-images"):
        labels(tmp_path, text, FILES)
    assert labels(tmp_path, text, FILES, boxes=False)["a.png"] == ["heron", "owl"]


def test_labelboxs_first_format_and_its_rework(tmp_path):
    said = {"classifications": [{"title": "kind", "answer": {"title": "coot"}}]}
    old = [{"External ID": "a.png", "Label": said}, {"External ID": "b.png", "Label": "Skip"}]
    assert labels(tmp_path, json.dumps(old), FILES) == {"a.png": ["coot"]}
    rows = [labelbox(file, "heron", None) for file in FILES[:2]]
    rows[1]["projects"]["p1"]["project_details"] = {"workflow_status": "IN_REWORK"}
    assert labels(tmp_path, json.dumps(rows), FILES) == {"a.png": ["heron"]}


def test_cocos_categories_that_share_a_name_stay_apart(tmp_path):
    kinds = list(enumerate(["bird", "machine"]))
    document = {
        "images": [{"id": n, "file_name": FILES[n]} for n, _ in kinds],
        "categories": [{"id": n, "name": "crane", "supercategory": kind} for n, kind in kinds],
        "annotations": [{"image_id": n, "category_id": n} for n, _ in kinds],
    }
    found = labels(tmp_path, json.dumps(document), FILES)
    assert found == {"a.png": ["bird/crane"], "b.png": ["machine/crane"]}
