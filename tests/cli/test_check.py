import argparse
import json
import subprocess
import sys

import pytest
from PIL import Image

from wsc_jax.cli import check
from wsc_jax.errors import UserError

SHEET = """file,label
a.png,cat
b.png,catt
c.png,dog or cat
d.png,dog
d.png,cat
gone\x1b[2J.png,cat
"""


@pytest.fixture
def run(tmp_path, capsys):
    for shade, name in zip([0, 0, 1, 2, 3], "abcde", strict=True):
        Image.new("L", (2, 2), shade).save(tmp_path / f"{name}.png")
    (tmp_path / "empty.jpg").touch()

    def run(sheet, *flags):
        parser = argparse.ArgumentParser()
        check.add_arguments(parser)
        if sheet:
            (tmp_path / "labels.csv").write_text(sheet)
            flags += ("--labels", str(tmp_path / "labels.csv"))
        check.run(parser.parse_args([str(tmp_path), *flags]))
        return capsys.readouterr().out

    return run


def test_json(run):
    report = json.loads(run(SHEET, "--json"))
    assert report["classes"] == ["cat", "catt", "dog"]
    assert report["labels"] == {
        "a.png": ["cat"],
        "b.png": ["catt"],
        "c.png": ["cat", "dog"],
        "d.png": ["cat", "dog"],
        "e.png": [],
    }
    assert list(report["counts"].values()) == [2, 1, 0, 1, 1]
    assert report["duplicates"] == [["a.png", "b.png"]]


def test_text_names_every_finding(run):
    text = run(SHEET)
    for line in [
        "1  annotators disagree",
        "1  cat (a candidate in 2 more)",
        "'catt' may be 'cat'",
        r"row 7: gone\x1b[2J.png",
        "empty.jpg: empty file",
        "a.png = b.png (labels differ)",
    ]:
        assert line in text


def test_flags_reach_the_reader(run):
    flags = ["--file-column", "y", "--label-column", "p", "--label-column", "4", "--separator", "+"]
    report = json.loads(run("x,y,p,q\na.png,b.png,cat+dog,owl", "--json", *flags))
    assert report["labels"]["b.png"] == ["cat", "dog", "owl"]
    with pytest.raises(UserError, match="--labels"):
        run(None, *flags)


def test_loads_nothing_heavy_that_it_does_not_use(tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "a.png")
    (tmp_path / "labels.csv").write_text("a.png,cat")
    code = "import sys, wsc_jax.cli; wsc_jax.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "check", tmp_path, "--labels", tmp_path / "labels.csv"]
    loaded = set(subprocess.check_output(command, text=True).splitlines()[-1].split())
    assert "wsc_jax.fit.intake" in loaded
    heavy = {"jax", "flax", "tensorflow", "orbax", "sklearn", "etils", "openpyxl", "pyarrow"}
    assert not loaded & {*heavy, "wsc_jax.training", "wsc_jax.methods", "wsc_jax.data"}


def test_splits_marks_and_annotators(run):
    sheet = (
        "file,who,label,split,checked,excluded,status\n"
        "a.png,p,cat,test,,,rejected\nb.png,q,NULL,val,yes,,\nc.png,q,NA,train,,yes,"
    )
    flags = ["--annotator-column", "who", "--ignore-column", "status", "--format", "sheet"]
    flags += ["--keep", "NULL", "--blank", "NA", "--match-names"]
    report = json.loads(run(sheet, "--json", *flags))
    assert list(report["labels"].values()) == [["cat"], ["NULL"], [], [], []]
    marked = [report[key] for key in ("test", "val", "checked", "excluded")]
    assert marked == [["a.png"], ["b.png"], ["b.png"], ["c.png"]]
    assert report["annotators"] == {"p": 1, "q": 1}
    assert "1  for testing" in run(sheet, *flags)


def test_a_count_of_votes_is_several_annotators(run):
    report = json.loads(run("file,cat,dog\na.png,3,0\nb.png,2,1", "--json", "--format", "counts"))
    assert list(report["counts"].values()) == [0, 0, 1, 1, 3]
    with pytest.raises(UserError, match="Did you mean 'counts'"):
        run(SHEET, "--format", "count")


def test_groups_and_several_sheets(run, tmp_path):
    first = tmp_path / "first.csv"
    first.write_text("file,label,site,split\na.png,cat,x,test\nb.png,dog,x,\nc.png,dog,y,")
    later = (
        "file,label,checked,excluded,reviewed,label_before,draw_chance\nc.png,cat,yes,,yes,dog,1"
    )
    flags = ["--labels", str(first), "--group-column", "site"]
    report = json.loads(run(later, "--json", *flags))
    assert report["labels"]["c.png"] == ["cat"]
    assert report["reviewed"] == report["drawn"] == ["c.png"]
    assert report["groups"] == {"x": ["a.png", "b.png"], "y": ["c.png"]}
    assert report["groups_across_splits"] == {"x": ["train", "test"]}
    text = run(later, *flags)
    assert "Groups: 2" in text
    assert "2  in no group" in text
    assert "x: train, test" in text


def test_each_columns_role_is_shown(run):
    sheet = "file,worker,pet,confidence,notes\na.png,p,cat,1,dark\nb.png,q,dog,0.5,"
    (read,) = json.loads(run(sheet, "--json", "--classes", 'fox, "a, b"'))["sheets"]
    roles = ["file", "annotators", "labels", "weights", "ignored"]
    assert [read["columns"][role] for role in roles] == [[c] for c in sheet.split()[0].split(",")]
    text = run(sheet, "--classes", 'fox, "a, b"')
    assert "ignored     'notes'" in text
    assert "0  a, b\n" in text
