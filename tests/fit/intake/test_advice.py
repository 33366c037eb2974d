"""Every flag that an error or a note advises is tried on the file that it was advised for."""

import argparse
import ast
import io
import json
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np

from tests.fit.intake.samples import classes_of, make_images, notes_of, workbook, write
from tests.fit.intake.test_nested import TWO_QUESTIONS, studio_csv, studio_json
from tests.fit.intake.test_rounds import DECISIONS, HEADER
from wsc_jax.cli import check
from wsc_jax.errors import UserError
from wsc_jax.fit import intake

PETS = "file,label\na.png,cat\nb.png,dog"
ROWS = [["a.png", "cat"], ["b.png", "dog"]]
FLAG = re.compile(r"--[a-z]+(?:-[a-z]+)?")
L = "--labels s.csv"
BOXES = {
    "images": [{"id": 1, "file_name": "a.png", "width": 2, "height": 2}],
    "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}],
    "annotations": [
        {"id": n, "image_id": 1, "category_id": n, "bbox": [n, 0, 1, 2]} for n in (0, 1)
    ],
}
CHOICE = {"from_name": "pet", "type": "choices", "value": {"choices": ["cat"]}}
PAIR = {"data": {"left": "a.png", "right": "b.png"}, "annotations": [{"result": [CHOICE]}]}
MANY = ",".join(sorted(map(str, range(60))))


def case(sheet, cures, flags=L, images="a.png b.png", **files):
    """`cures` maps flags, which take the place of `flags`, to the classes that they must give."""
    return {"s.csv": sheet} | files, flags, images.split(), cures


def cured(sheet, flag, classes="cat dog", **more):
    return case(sheet, {f"{L} {flag}": classes}, **more)


def matrix():
    np.save(stream := io.BytesIO(), np.array([[1, 0], [0, 1]]))
    return stream.getvalue()


def hidden(tmp_path):
    data = workbook(tmp_path, one=ROWS)
    return rezipped(data, b'state="visible"', b'state="hidden"')


def rezipped(data, old, new):
    source, stream = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    with zipfile.ZipFile(stream, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return stream.getvalue()


FOUR = {"images": "a.png b.png c.png d.png"}
TREE = {"flags": "", "images": "x/a.png y/b.png"}
BY_CLASS = "--label-column cat --label-column dog"
CASES = [
    # Cells
    cured("a.png,NULL\nb.png,dog", "--keep NULL", "NULL dog"),
    cured("a.png,a\nb.png,A", "--keep A", "a A"),
    cured("a.png,unsure\nb.png,dog", "--blank unsure", "dog"),
    cured("a.png,---\nb.png,dog", "--blank='---'", "dog"),
    case("a.png,x/y\nb.png,x", {f"{L} --separator /": "x|y x", f"{L} --separator '|'": "x/y x"}),
    cured("a.png,x;y\nb.png,x", "--separator '|'", "x;y x"),
    cured("a.png,x/y\nb.png,z", "--separator /", "x|y z"),
    cured("a.png,x+y\nb.png,x\nc.png,y", "--separator +", "x|y x y", **FOUR),
    cured("a.png cat dog\nb.png cat", "--separator ' '", "cat|dog cat"),
    case(
        'a.png,"[1, 0, 0]"\nb.png,"[0, 1, 0]"',
        {"--labels mended --format one-hot": "cat dog"},
        mended="file,cat,dog,owl\na.png,1,0,0\nb.png,0,1,0",
    ),
    case(
        f"file,label,x\na.png,{MANY.replace(',', '|')},cat\nb.png,1,dog",
        {
            f"{L} --label-column x": "cat dog",
            f"{L} --classes {MANY}": f"{MANY.replace(',', '|')} 1",
        },
    ),
    case(
        "a.png,??\nb.png,dog",
        {f"{L} --classes ёж --keep ??": "?? dog", f"{L} --classes ёж --blank ??": "dog"},
        f"{L} --classes ёж",
    ),
    cured(json.dumps([PAIR]), "--file-column right", "cat"),
    # Which column is what
    cured("file,x,y\na.png,cat,p\nb.png,dog,q", "--label-column x"),
    cured("file,class,class\na.png,pet,cat\nb.png,pet,dog", "--label-column 3"),
    cured("a.png,1,0\nb.png,0,1\nc.png,0,1", "--label-column 2", "1 0 0", **FOUR),
    cured("file,label\na.png,cat,x\nb.png,dog", "--label-column label"),
    cured("file,cat,dog\na.png,1,0,x\nb.png,0,1", f"{BY_CLASS} --format one-hot"),
    case(
        "file,cat,dog\na.png,1,1\nb.png,0,1",
        {f"{L} --format {name}": "cat|dog dog" for name in ("one-hot", "counts")}
        | {f"{L} --label-column cat": "1 0"},
    ),
    case(
        "file,cat,dog,width\na.png,2,0,64\nb.png,0,3,64",
        {f"{L} --format counts {flag}": "cat dog" for flag in ("--ignore-column width", BY_CLASS)},
        f"{L} --format counts",
    ),
    case(
        "file,cat,dog,x\na.png,1,0,0\nb.png,0,1,2",
        {f"{L} --format one-hot --ignore-column x": "cat dog", f"{L} --format counts": "cat dog|x"},
        f"{L} --format one-hot",
    ),
    cured("x,y,label\na.png,b.png,dog\nb.png,a.png,cat", "--file-column y"),
    cured(",file,label\n0,x.png,cat\n1,y.png,dog", "--file-column 1", images="0.png 1.png"),
    cured(
        "file,where,label\n1.png,x/1,cat\n1.png,y/1,dog",
        "--file-column where",
        images="x/1.png y/1.png",
    ),
    case(
        "x,y\n0,1\n1,0",
        {f"{L} --label-column x --file-column y": "1 0"},
        f"{L} --label-column x --file-column x",
        "0.png 1.png",
    ),
    *(
        case(PETS, {L: "cat dog"}, f"{L} --format {name}")
        for name in ("label-studio", "crowd", "huggingface", "counts")
    ),
    case(
        PETS, {f"{L} --blank x": "cat dog", f"{L} --keep x": "cat dog"}, f"{L} --blank x --keep x"
    ),
    # Splits, groups, statuses and weights
    cured("file,label,split\na.png,cat,test\nb.png,dog,tset", "--ignore-column split"),
    cured("file,label,set,usage\na.png,cat,test,val\nb.png,dog,train,train", "--ignore-column set"),
    cured("file,label,status\na.png,cat,rejected\nb.png,dog,ok", "--ignore-column status"),
    cured("file,label,confidence\na.png,cat,0\nb.png,dog,1", "--ignore-column confidence"),
    cured("file,label,confidence\na.png,cat,-1\nb.png,dog,1", "--ignore-column confidence"),
    cured("file,label,conf,votes\na.png,cat,1,2\nb.png,dog,1,2", "--ignore-column votes"),
    case(
        PETS,
        {f"{L} --label-column label": "cat dog"},
        f"{L} --label-column label --group-column label",
    ),
    case(
        "file,label,site\na.png,cat,NA\nb.png,dog,EU",
        {f"{L} --group-column site --keep NA": "cat dog"},
        f"{L} --group-column site",
    ),
    # Nested values
    *(cured(text, "--label-column kind", "heron coot") for text in TWO_QUESTIONS.values()),
    cured(studio_json(lambda b, _: [("why", "textarea", [b])]), "--label-column why", "heron coot"),
    case(
        json.dumps(BOXES),
        {"--labels s.json --whole-images": "cat|dog", "--labels s.json --boxes": "cat dog"},
        "--labels s.json",
        **{"s.json": json.dumps(BOXES)},
    ),
    case(
        "file,box,label,reviewed,label_before\na.png,0 0 1 2,dog,yes,cat",
        {f"--labels s.json {L} --boxes": "dog dog"},
        **{"s.json": json.dumps(BOXES)},
    ),
    case(
        "file_name,text\na.png,cat",
        {f"{L} --label-column text": "cat"},
        f"{L} --format huggingface",
    ),
    case(
        studio_csv(lambda bird, _: [["coot", bird] if bird == "heron" else ["heron", "x"]]),
        {
            f"{L} --label-column kind.last": "heron x",
            f"{L} --label-column kind.all": "coot|heron heron|x",
        },
    ),
    cured('file,pet,more\na.png,cat,"{""x"": 1"\nb.png,dog,', "--ignore-column more"),
    cured(
        'file,r\na.png,"{""label"": ""cat"", ""conf"": 0}"\nb.png,"{""label"": ""dog""}"',
        "--ignore-column conf",
    ),
    # Kinds of file
    cured("a.png,кот\nb.png,пёс".encode("cp1251"), "--encoding cp1251", "кот пёс"),
    cured("a.png,猫、\nb.png,犬".encode("shift_jis"), "--encoding shift_jis", "猫 犬"),
    case(
        "a.png,é\nb.png,x".encode("cp1252"),
        {f"{L} --encoding cp1252": "é x"},
        f"{L} --encoding ascii",
    ),
    cured("a.png,09-Mar\nb.png,Oct-19", "--classes 3-9,10-19", "3-9 10-19"),
    cured("a.png;1,2\nb.png;2", "--separator ,", "1|2 2"),
    case(
        matrix(), {f"{L} --format {n}": "0 1" for n in ("counts", "one-hot")}, images="0.png 1.png"
    ),
    cured(lambda tmp_path: workbook(tmp_path, one=ROWS, two=ROWS[:1]), "--sheet one"),
    cured(lambda tmp_path: workbook(tmp_path, one=ROWS, two=[["Notes"]]), "--sheet one"),
    cured(hidden, "--sheet one"),
    case(PETS, {L: "cat dog"}, "--labels nothing.csv"),
    case(PETS, {f"{L} --format sheet": "cat dog"}, f"{L} --format cvat", **{"synsets.txt": "x"}),
    # Folders
    cured(
        "file,label,split\na.png,cat,train\nb.png,dog,train",
        "--match-names",
        images="../test/a.png ../test/b.png",
    ),
    cured(
        "train/a.png,cat\ntrain/b.png,dog", "--match-names", images="../test/a.png ../test/b.png"
    ),
    case(PETS, {L: "cat dog"}, ""),
    case(PETS, {f"{L} --label-column label": "cat dog"}, "--label-column label"),
    case(PETS, {"--format folders": "x y"}, f"{L} --format folders", "x/a.png y/b.png"),
    case(PETS, {"--keep data": "data", L: "cat"}, "", "data/a.png"),
    case(PETS, {L: "cat dog"}, "", "all/x/a.png all/y/b.png"),
    case(
        PETS,
        {"--format folders": "test train x", L: "cat dog"},
        "",
        "test/a.png train/b.png x/c.png",
    ),
    case("", {"--format folders": "x y"}, "", "no_label/b.png x/a.png y/a.png"),
    case("", {"--labels photos/metadata.csv": "cat dog"}, **TREE, **{"photos/metadata.csv": PETS}),
    case(
        "",
        {"--labels photos/metadata.csv": "cat dog"},
        "",
        **{"photos/metadata.csv": PETS, "photos/_classes.csv": PETS},
    ),
    # Several sheets
    case(
        "file,site\na.png,1\nb.png,2",
        {f"--labels photos {L} --group-column site": "x y"},
        f"{L} --group-column site",
        TREE["images"],
    ),
    case(HEADER + "a.png,owl,yes,,yes,cat,", {f"--labels first {L}": "owl dog"}, first=PETS),
    case(
        PETS.replace("dog", "owl"),
        {
            f"--labels first {L} --later-sheets {how}": classes
            for how, classes in (("add", "cat dog|owl"), ("replace", "cat owl"))
        },
        f"--labels first {L}",
        first=PETS,
    ),
    case(
        "",
        {"--labels train.csv --labels test.csv": "cat dog"},
        "--labels train.csv",
        **{"train.csv": "a.png,cat", "test.csv": "b.png,dog"},
    ),
    cured("file,label,status\na.png,cat,rejected\nb.png,dog,sold", "--ignore-column status"),
    cured("photos/a.png,cat\nold/b.png,dog", "--match-names"),
    case(
        "",
        {"--labels x.txt --format sheet": "7"},
        "--labels x.txt",
        **{"synsets.txt": "x", "x.txt": "a.png 7"},
    ),
    case(
        DECISIONS.replace("0.25", "25"),
        {f"--labels first {L} --ignore-column draw_chance": "dog dog"},
        f"--labels first {L}",
        first=PETS,
    ),
    case(
        "file,camera\na.png,left\nb.png,left",
        {
            f"--labels first {L} --label-column camera": "left left",
            f"--labels first {L} --ignore-column camera": "cat dog",
        },
        f"--labels first {L}",
        first=PETS,
    ),
]


def run(root, flags):
    """The classes, and the notes; or None, and the error."""
    parser = argparse.ArgumentParser()
    check.add_arguments(parser)
    try:
        folder = check.folder_from_args(parser.parse_args([str(root), *shlex.split(flags)]))
    except UserError as error:
        return None, str(error)
    return " ".join(filter(None, classes_of(folder).values())), notes_of(folder)


def advice_in_the_source():
    """The readers of boxes and of Parquet rows have their own tests."""
    home = Path(intake.__file__).parent
    for path in {*home.glob("*.py"), *home.glob("importers/*.py")} - {home / "parquet.py"}:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                yield from re.findall(r"^.+--[a-z].*", str(node.value))


def test_every_advised_flag_works(tmp_path, monkeypatch):
    messages = []
    for number, (files, flags, images, cures) in enumerate(CASES):
        (home := tmp_path / str(number) / "photos").mkdir(parents=True)
        monkeypatch.chdir(home.parent)
        root = home.parent / "test" if images[0].startswith("..") else home
        for image in images:
            make_images(home, image)
        for name, content in files.items():
            write(home.parent / name, content(home.parent) if callable(content) else content)
        _, message = run(root, flags)
        messages.append(message)

        tried = FLAG.findall(" ".join([flags, *cures]))
        assert FLAG.search(message), (number, message)
        assert set(FLAG.findall(message)) <= set(tried), (number, message)
        for cure, classes in cures.items():
            found, said = run(root, cure)
            assert found == classes, (number, cure, said)
    untried = [text for text in advice_in_the_source() if not any(text in m for m in messages)]
    assert not untried
