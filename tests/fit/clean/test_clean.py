import collections
import csv
import json
import os
from unittest import mock

import numpy as np
import pytest

from tests.fit.intake.boxes.formats import FORMATS, coco, saved, write_photos
from tests.fit.intake.parquet_files import png, write_parquet
from wsc_jax.cli import main
from wsc_jax.errors import UserError
from wsc_jax.fit import clean as cleaning
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.audit.twins import outlines_of
from wsc_jax.fit.clean.target import Target
from wsc_jax.fit.grouping import Examples
from wsc_jax.fit.intake import SheetOptions, format_classes, read_folder
from wsc_jax.images.files import load_photo
from wsc_jax.images.sources import content_of, split_box


def images(root, names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(seed))
    return root


def review(root, decisions):
    """`decisions` maps a row's name to its true class, or to None to exclude it."""
    with (root / "review.csv").open("w", newline="", encoding="utf-8") as file:
        writer, boxes = csv.writer(file), ["box"] * ("#" in min(decisions))
        writer.writerow(
            ["file", *boxes, "label", "checked", "excluded", "reviewed", "label_before"]
        )
        for name, label in decisions.items():
            file, box = split_box(name)
            marks = ["", "", "yes"] if label is None else [format_classes([label]), "yes", ""]
            writer.writerow([file, *[str(box)] * bool(box), *marks, "yes", ""])
    return root / "review.csv"


def clean(
    source, labels, out, share=None, twins=(), groups=(), doubted=(), examples=None, **options
):
    """With findings made by hand, in which the model would give `doubted` rows another class."""
    folder = read_folder(source, labels, options := SheetOptions(**options))

    def numbers(sets):
        number = {name: at for at, names in enumerate(sets) for name in names}
        return np.array([number.get(file, -1) for file in folder.files])

    given, score = folder.answers.plurality(), np.isin(folder.files, doubted) * 1.0
    findings = Findings(
        **{name: getattr(folder, name) for name in ("root", "files", "class_names", "digests")},
        **{name: getattr(folder, name) for name in ("split", "checked", "excluded")},
        labels=given,
        posterior=np.where(score[:, None], ~given.candidates, given.candidates) * 1.0,
        score=score,
        unreadable=folder.findings.unreadable,
        duplicate_group=numbers(twins),
        groups=numbers(groups),
    )
    cleaning.clean(findings, source, labels, options, out, share, examples)
    with (out / "changes.csv").open(encoding="utf-8-sig") as file:
        return {
            (row["file"] + " " + row.get("box", "")).strip(): row for row in csv.DictReader(file)
        }


def contents(root):
    return {p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()}


def labeled(folder):
    """Each image's bytes, with its label and split."""
    names = np.array(folder.class_names)
    rows = zip(folder.paths, *folder.labels, folder.split, strict=True)
    return {content_of(p): ("|".join(names[c]) * bool(has), split) for p, c, has, split in rows}


@pytest.fixture
def pets(tmp_path):
    return images(
        tmp_path / "pets", [f"{kind}/{at}.png" for kind in ("cat", "dog") for at in range(5)]
    )


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return lambda kind, out: datasets.load_dataset(
        kind, data_dir=str(out), cache_dir=tmp_path / "cache"
    )


def test_decisions_are_applied_and_the_model_alone_changes_nothing(pets, tmp_path):
    (pets / "cat/empty.png").touch()
    source, out = contents(pets), tmp_path / "out"
    sheet = review(tmp_path, {"cat/0.png": "dog", "cat/1.png": None, "dog/4.png": "dog"})
    twins, doubted = [["dog/3.png", "dog/4.png"]], ["cat/2.png"]
    table = clean(pets, [pets, sheet], out, twins=twins, doubted=doubted)
    kept = {row["new_file"]: source[name] for name, row in table.items() if row["new_file"]}
    assert {name: data for name, data in contents(out).items() if "/" in name} == kept
    assert {
        name: row["why"].split(":")[0] for name, row in table.items() if row["change"] != "none"
    } == {
        "cat/0.png": "checked in the review",
        "cat/1.png": "excluded",
        "dog/3.png": "a twin",
        "cat/empty.png": "unreadable",
    }
    assert [table[name]["new_file"][:4] for name in ("cat/0.png", "cat/2.png")] == ["dog/", "cat/"]
    assert [name for name, row in table.items() if row["flagged"]] == doubted
    assert len(kept) == 8
    assert contents(pets) == source


def test_a_twin_that_only_the_kept_copy_shows_is_left_out_too(tmp_path):
    source = images(tmp_path / "in", [f"cat/{at:02}.png" for at in range(30)])
    (source / "cat/02.png").write_bytes(png(0) + b"saved again")
    paths = sorted(source.glob("*/*"))
    outlines = outlines_of(lambda at, side: load_photo(paths[at], side), len(paths))
    examples = Examples.of(outlines, "last", outlines, {"none": np.zeros(30, np.uint64)})
    twins = [["cat/00.png", "cat/01.png"]]
    sheet = review(tmp_path, {"cat/00.png": "cat"})
    table = clean(source, [source, sheet], tmp_path / "out", twins=twins, examples=examples)
    assert [name for name, row in table.items() if not row["new_file"]] == [
        "cat/01.png",
        "cat/02.png",
    ]


def test_a_new_split_is_stratified_and_keeps_groups_whole(tmp_path):
    sizes = {"cat": 60, "dog": 30, "fox": 10}
    names = [f"{kind}/{at // 2}/{at}.png" for kind, count in sizes.items() for at in range(count)]
    groups = np.reshape(names, (-1, 2)).tolist()
    table = clean(images(tmp_path / "in", names), [], tmp_path / "out", 0.2, groups=groups)
    tested = collections.Counter(row["label"] for row in table.values() if row["split"] == "test")
    assert tested == {"cat": 12, "dog": 6, "fox": 2}
    assert all(table[a]["split"] == table[b]["split"] for a, b in groups)
    assert all(row["new_file"] == f"{row['split']}/{name}" for name, row in table.items())
    with pytest.raises(UserError, match="1 group"):
        clean(tmp_path / "in", [], tmp_path / "other", 0.2, groups=[names])


def test_a_split_keeps_its_test_images_and_loses_the_leaks(tmp_path):
    names = [
        f"{split}/{kind}/{at}.png"
        for split in ("train", "test")
        for kind in "ab"
        for at in range(3)
    ]
    source = images(tmp_path / "in", names)
    sheet = review(tmp_path, {"train/a/0.png": "b", "test/b/2.png": None})
    twins = [["train/a/0.png", "test/a/0.png"], ["train/b/2.png", "test/b/2.png"]]
    table = clean(
        source, [source, sheet], tmp_path / "out", 0.5, twins, [["train/b/0.png", "test/b/0.png"]]
    )
    gone = {name: row["why"].split(":")[0] for name, row in table.items() if not row["new_file"]}
    assert gone == {
        "train/a/0.png": "a twin",
        "train/b/0.png": "leaks into test",
        "test/b/2.png": "excluded",
    }
    assert table["test/a/0.png"]["label"] == "b"  # as its twin was checked
    assert all(row["split"] in ("", row["split_before"]) for row in table.values())


def test_datasets_loads_folders_with_blank_images_beside_them(pets, tmp_path, load_dataset):
    (pets / "blank.png").write_bytes(png(99))
    clean(pets, [], tmp_path / "out", 0.2)
    loaded = load_dataset("imagefolder", tmp_path / "out")
    assert loaded.num_rows == {"train": 8, "test": 2}
    assert loaded["test"].features["label"].names == ["cat", "dog"]
    assert labeled(read_folder(tmp_path / "out"))[png(99)] == ("", "train")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_a_sheet_keeps_its_form_and_its_other_columns(tmp_path, suffix):
    from wsc_jax.store.tables import write_table

    source, sheet = (
        images(tmp_path / "in", ["0.png", "1.png", "2.png"]),
        tmp_path / f"birds{suffix}",
    )
    header = ["image", "latitude", "class", "ring"]
    lines = [
        ["0.png", -3.5, "tit", "007"],
        ["1.png", 4, "tit", "008"],
        ["2.png", 5, "jay|tit", "x"],
    ]
    if suffix == ".jsonl":
        saved(sheet, "\n".join(json.dumps(dict(zip(header, line, strict=True))) for line in lines))
    else:
        write_table(sheet, header, lines)
    clean(source, [sheet, review(tmp_path, {"1.png": "=owl"})], out := tmp_path / "out")
    again = read_folder(out, out / sheet.name)
    assert [label for label, _ in labeled(again).values()] == ["tit", "=owl", "jay|tit"]
    table = again.sheets[0].table
    assert dict(zip(table.header, table.rows[0].cells, strict=True)) == dict(
        zip(header, map(str, lines[0]), strict=True)
    )


def test_parquet_keeps_its_columns_and_gains_a_class(tmp_path, load_dataset):
    path = write_parquet(tmp_path / "in/pets.parquet", [0, 1] * 60 + [-1], weight=list(range(121)))
    names = read_folder(path).files
    sheet = review(tmp_path, {names[110]: "fox", names[1]: None})
    clean(path, [path, sheet], tmp_path / "out", 0.25)
    loaded = load_dataset("parquet", tmp_path / "out")
    assert loaded.num_rows == {"train": 90, "test": 30}
    assert loaded["train"].features["label"].names == ["dog", "cat", "fox"]
    found = {
        w: n for part in loaded.values() for w, n in zip(part["weight"], part["label"], strict=True)
    }
    assert found == {at: at % 2 for at in range(120) if at != 1} | {110: 2, 120: -1}
    assert labeled(read_folder(tmp_path / "out"))[png(110)] == ("fox", "train")


def test_a_column_of_numbers_takes_a_named_class(tmp_path):
    path = write_parquet(tmp_path / "in/a.parquet", [3, 4], names=None)
    clean(path, [path, review(tmp_path, {read_folder(path).files[0]: "fox"})], tmp_path / "out")
    assert [label for label, _ in labeled(read_folder(tmp_path / "out")).values()] == ["fox", "4"]


BOXES = {f"{at}.png": [("cat", 10, 20, 30, 10), ("dog", 50, 5, 20, 40)] for at in range(5)}
CAT, DOG = "#xywh=10,20,30,10", "#xywh=50,5,20,40"


@pytest.mark.parametrize("is_inside", [False, True])
@pytest.mark.parametrize("write", FORMATS)
def test_boxes_come_back_in_their_format(tmp_path, write, is_inside):
    write_photos(source := tmp_path / "in", [*BOXES, "sky.png"])
    extra = [("cat", 10, 20, 30, 10), ("cat", 5, 5, 0, 0), ("dog", 52, 9, 18, 36)]
    labels = write(source, BOXES | {"2.png": BOXES["2.png"] + extra, "sky.png": []})
    at, out = "images/" * is_inside, tmp_path / "out"
    sheet = review(tmp_path, {f"{at}0.png{CAT}": "fox", f"{at}1.png{DOG}": None})
    twins = [[f"{at}3.png{box}", f"{at}4.png{box}"] for box in (CAT, DOG)]
    twins.append([f"{at}2.png{DOG}", f"{at}2.png#xywh=52,9,18,36"])
    table = clean(
        source if is_inside else source / "images", [labels, sheet], out, 0.25, twins, boxes=True
    )
    written = sorted(out.glob("*_t*.json")) or [out / labels.name]
    again = read_folder(out / "images", written, SheetOptions(boxes=True))
    classes = [again.class_names[each] for each in again.labels.candidates.argmax(1)]
    assert dict(zip(again.files, classes, strict=True)) == {
        f"0.png{CAT}": "fox",
        f"0.png{DOG}": "dog",
        f"1.png{CAT}": "cat",
        **{f"{n}.png{box}": kind for n in (2, 3) for box, kind in ((CAT, "cat"), (DOG, "dog"))},
    }
    planned = [row["split"] for row in table.values() if row["new_file"]]
    assert again.split.tolist() == planned
    assert "test" in planned
    assert not any("twice" in note or "empty" in note for note in again.findings.notes)
    assert sorted(os.listdir(out / "images")) == ["0.png", "1.png", "2.png", "3.png", "sky.png"]


def test_pycocotools_loads_the_coco_with_every_other_field(tmp_path):
    tools = pytest.importorskip("pycocotools.coco")
    write_photos(source := tmp_path / "in", BOXES)
    labels = [coco(source, BOXES), review(tmp_path, {f"0.png{CAT}": "dog"})]
    clean(source / "images", labels, tmp_path / "out", boxes=True)
    wanted = json.loads(labels[0].read_text())
    wanted["annotations"][0]["category_id"] = 12
    assert tools.COCO(tmp_path / "out/instances.json").dataset == wanted


def test_no_name_leaves_the_folder_or_collides(tmp_path):
    names = [
        "..",
        "../up",
        "/root",
        "C:\\x",
        "Cat",
        "cat",
        "é",
        "e\u0301",
        "nul",
        "a.",
        "a_",
        ".a",
        "changes.csv",
        "長" * 200,
    ]
    target = Target(tmp_path)
    paths = [
        target.path(name, file, owner=at)
        for name in names
        for at, file in enumerate(["a.png", "A.PNG", "a.png"])
    ]
    assert len({path.casefold().replace("e\u0301", "é") for path in paths}) == 3 * len(names)
    for path in paths:
        target.file(path).touch()
        assert target.file(path).resolve().parent.parent == tmp_path.resolve()
        assert not path.startswith((".", "nul/", "changes.csv/", "C:"))


def test_only_an_empty_folder_or_its_own_result_is_written_into(pets, tmp_path):
    for bad in (pets, pets / "clean", tmp_path):
        with pytest.raises(UserError, match="apart from"):
            clean(pets, [], bad)
    (out := tmp_path / "out").mkdir()
    clean(pets, [], out)
    clean(pets, [], out, 0.2)
    assert sorted(os.listdir(out)) == [".wsc-clean.json", "changes.csv", "test", "train"]
    with pytest.raises(UserError, match="new or empty"):
        clean(images(tmp_path / "other", ["a/0.png"]), [], out)
    for name in ("train/cat/notes.txt", "changes.csv"):
        (out / name).write_text("mine")
        before = contents(out)
        with pytest.raises(UserError, match=name):
            clean(pets, [], out)
        assert contents(out) == before
        (out / name).unlink()


@pytest.mark.parametrize("exists", [False, True])
def test_a_killed_run_leaves_nothing_that_looks_finished(pets, tmp_path, exists):
    out = tmp_path / "out"
    if exists:
        out.mkdir()
    killed = mock.patch.object(cleaning, "write_table", side_effect=KeyboardInterrupt)
    with killed, mock.patch("shutil.rmtree"), pytest.raises(KeyboardInterrupt):
        clean(pets, [], out, 0.2)
    assert [name[0] for name in os.listdir(out)] == ["."] if exists else not out.exists()
    clean(pets, [], out)
    assert sorted(os.listdir(out)) == [".wsc-clean.json", "cat", "changes.csv", "dog"]
    assert sorted(os.listdir(tmp_path)) == ["out", "pets"]


def test_the_command_takes_a_review_that_was_not_fitted(work, tmp_path, capsys):
    folder = read_folder(work / "images", work / "labels.csv")
    words = ["clean", str(work / "run"), "--out", str(tmp_path / "out")]
    sheet = review(tmp_path, {folder.files[0]: "new"})
    assert main([*words, "--labels", str(sheet), "--test-share", "0.2"]) == 0
    assert "Relabeled by your decisions: 1\n" in capsys.readouterr().out
    again = read_folder(tmp_path / "out", tmp_path / "out/labels.csv")
    assert labeled(again)[content_of(folder.paths[0])][0] == "new"
    assert 0.1 < (again.split == "test").mean() < 0.3
    assert main([*words, "--test-share", "20"]) == 2

    moved = images(tmp_path / "moved", folder.files)
    assert main([*words, "--images", str(moved)]) == 2
    assert "has changed since the fit" in capsys.readouterr().err
