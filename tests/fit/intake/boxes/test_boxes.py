import json
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from tests.fit.intake.boxes.formats import (
    CLASSES,
    FORMATS,
    HEIGHT,
    WIDTH,
    coco,
    cvat,
    label_studio,
    saved,
    voc,
    write_photos,
    yolo,
)
from wsc_jax.errors import UserError
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.images import files
from wsc_jax.images.sources import split_box

TWO = {"a.png": [("cat", 10, 20, 30, 10), ("dog", 50, 5, 20, 40)]}


def read(root, labels, boxes=True):
    labels = labels if isinstance(labels, list) else [labels]
    return read_folder(root / "images", labels, SheetOptions(boxes=boxes))


def rows(folder):
    found = zip(map(split_box, folder.files), folder.labels.candidates, strict=True)
    names = np.array(folder.class_names)
    return sorted((file, "|".join(names[classes]), *box) for (file, box), classes in found)


def edited(path, change):
    content = json.loads(path.read_text())
    change(content)
    return saved(path, content)


@pytest.mark.parametrize("write", FORMATS)
def test_random_boxes_read_back_to_a_pixel(tmp_path, write):
    rng, boxes = np.random.default_rng(0), {f"{at} x.png": [] for at in range(4)}
    for own in boxes.values():
        for _ in range(12):
            (x0, x1), (y0, y1) = (
                sorted(rng.choice(n + 1, 2, False).tolist()) for n in (WIDTH, HEIGHT)
            )
            own.append((CLASSES[rng.integers(3)], x0, y0, x1 - x0, y1 - y0))
    write_photos(tmp_path, [*boxes, "background.png"])
    folder = read(tmp_path, write(tmp_path, boxes))
    assert rows(folder) == sorted((name, *box) for name, own in boxes.items() for box in own)
    assert [folder.group_names[at] for at in folder.groups] == [
        f.split("#")[0] for f in folder.files
    ]
    assert set(folder.split) == {"train"}
    assert any("without a box: 1, such as background.png" in note for note in folder.findings.notes)
    assert any("missing boxes are not looked for" in note for note in folder.findings.notes)


@pytest.mark.parametrize("write", FORMATS)
def test_several_classes_on_an_image_need_a_flag(tmp_path, write):
    write_photos(tmp_path, TWO)
    with pytest.raises(UserError, match=r"(?s)--boxes.*--whole-images"):
        read(tmp_path, write(tmp_path, TWO), None)
    folder = read(tmp_path, write(tmp_path, TWO), False)
    assert (folder.files, folder.labels.candidates.tolist()) == (("a.png",), [[True, True]])


@pytest.mark.parametrize("write", FORMATS)
def test_faulty_boxes_are_reported(tmp_path, write):
    faults = [("cat", 5, 5, 0, 9), ("cat", 120, 5, 9, 9), ("dog", 90, -5, 20, 15)]
    twice = [("dog", 10, 20, 30, 10), ("dog", 50, 5, 20, 41)]
    write_photos(tmp_path, TWO)
    (tmp_path / "images/bad.png").write_text("no image")
    folder = read(
        tmp_path, write(tmp_path, {"a.png": TWO["a.png"] + faults + twice, "bad.png": twice})
    )
    assert [row[1:] for row in rows(folder)] == [
        ("cat|dog", 10, 20, 30, 10),
        ("dog", 50, 5, 20, 40),
        ("dog", 50, 5, 20, 41),
        ("dog", 90, 0, 7, 10),
    ]
    notes = " ".join(folder.findings.notes)
    for words in (
        "empty, and are left out: 1",
        "outside their image, and are left out: 1",
        "edge: 1",
        "twice: 2",
    ):
        assert words in notes
    assert list(folder.findings.unreadable) == ["bad.png"]


@pytest.mark.parametrize("orientation", [3, 5, 6, 7, 8])
@pytest.mark.parametrize("write", FORMATS)
def test_a_box_on_a_turned_photo_holds_its_object(tmp_path, write, orientation):
    stored, exif = np.zeros((HEIGHT, WIDTH), np.uint8), Image.Exif()
    stored[20:30, 10:40], exif[0x0112] = 255, orientation
    write_photos(tmp_path, [])
    Image.fromarray(stored).save(tmp_path / "images/a.png", exif=exif)
    upright = files.load_photo(tmp_path / "images/a.png", 999)
    left, top, right, bottom = upright.getbbox()
    wanted = ("cat", left, top, right - left, bottom - top)
    assert rows(read(tmp_path, write(tmp_path, {"a.png": [wanted]}, upright.size))) == [
        ("a.png", *wanted)
    ]
    if write is not yolo and orientation > 4:  # The stated size shows a tool that did not turn it.
        labels = write(tmp_path, {"a.png": [("cat", 10, 20, 30, 10)]})
        assert rows(read(tmp_path, labels)) == [("a.png", *wanted)]


def test_rotations_and_polygons_count_as_their_bounding_boxes(tmp_path):
    write_photos(tmp_path, TWO)
    one, triangle = {"a.png": TWO["a.png"][:1]}, [10, 20, 40, 22, 15, 30]
    shares = np.divide(triangle, [WIDTH, HEIGHT] * 3)

    def box_of(labels):
        return rows(read(tmp_path, labels))[0][2:]

    def studio(**value):
        change = lambda tasks: tasks[0]["annotations"][0]["result"][0]["value"].update(value)  # noqa: E731
        return edited(label_studio(tmp_path, one), change)

    text = cvat(tmp_path, one).read_text()
    assert box_of(saved(tmp_path / "a.xml", text.replace("occluded", 'rotation="90" o'))) == (
        20,
        10,
        10,
        30,
    )
    assert box_of(studio(rotation=90)) == (0, 20, 10, 30)
    saved(yolo(tmp_path, one).parent / "labels/a.txt", "1 " + " ".join(map(str, shares)))
    polygons = [
        tmp_path / "data.yaml",
        saved(tmp_path / "a.xml", text.replace("<box", '<polygon points="10,20;40,22;15,30"')),
        studio(points=(100 * shares).reshape(3, 2).tolist()),
        edited(
            coco(tmp_path, one),
            lambda c: c["annotations"][0].update(bbox=[], segmentation=[triangle]),
        ),
    ]
    assert {box_of(labels) for labels in polygons} == {(10, 20, 30, 10)}


def test_boxes_follow_an_image_that_was_resized(tmp_path):
    write_photos(tmp_path, TWO, (2 * WIDTH, 2 * HEIGHT))
    assert rows(read(tmp_path, voc(tmp_path, TWO)))[0] == ("a.png", "cat", 20, 40, 60, 20)


def test_a_crop_has_a_margin_and_a_photo_is_decoded_once(tmp_path):
    write_photos(tmp_path, TWO)
    with mock.patch.object(files, "read", wraps=files.read) as decode:
        folder = read(tmp_path, coco(tmp_path, TWO))
        assert decode.call_count == 1
        crops = [files.load_photo(source, 999) for source in folder.paths]
        assert decode.call_count == 2
    whole = np.asarray(Image.open(tmp_path / "images/a.png"))
    np.testing.assert_array_equal(crops[0], whole[19:31, 7:43])
    assert len(set(folder.digests)) == 2
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "images/a.png")
    assert files.load_photo(folder.paths[0], 999).getbbox() is None


def test_a_review_finds_its_box(tmp_path):
    write_photos(tmp_path, TWO)
    sheet = saved(
        tmp_path / "review.csv",
        "file,box,label,checked,reviewed,label_before\na.png,50 5 20 40,fox,yes,yes,dog\n",
    )
    folder = read(tmp_path, [voc(tmp_path, TWO), sheet])
    assert ([row[1] for row in rows(folder)], folder.checked.tolist()) == (
        ["cat", "fox"],
        [False, True],
    )


def test_each_formats_splits(tmp_path):
    both = {"a.png": TWO["a.png"][:1], "b.png": TWO["a.png"][:1]}
    write_photos(tmp_path, both)
    saved(tmp_path / "ImageSets/Main/test.txt", "b\n")
    saved(tmp_path / "held.txt", "./images/b.png\n")
    saved(tmp_path / "data.yaml", yolo(tmp_path, both).read_text() + "test: held.txt\n")
    saved(
        tmp_path / "annotations.xml",
        cvat(tmp_path, both).read_text().replace('"b.png"', '"b.png" subset="Test"'),
    )
    pair = [
        coco(tmp_path, {n: both[n]}).rename(tmp_path / f"instances_{s}2017.json")
        for n, s in zip(both, ("train", "test"), strict=True)
    ]
    for labels in (voc(tmp_path, both), tmp_path / "data.yaml", tmp_path / "annotations.xml", pair):
        assert read(tmp_path, labels).split.tolist() == ["train", "test"]


@pytest.mark.parametrize(
    ("write", "file", "old", "new", "words"),
    [
        (
            coco,
            "instances.json",
            '"category_id": 12',
            '"category_id": 5',
            "id 2 of .*category_id is 5",
        ),
        (coco, "instances.json", "[50, 5,", "[NaN, 5,", "id 2 of .*finite"),
        (coco, "instances.json", '"no"}', '"no', "instances.json"),
        (yolo, "labels/a.txt", "2 0.6", "7 0.6", r"line 2 of .*a\.txt: data.yaml names no class 7"),
        (yolo, "labels/a.txt", "2 0.618557", "2 60 25 20 40\n2 0.6", "line 2 of .*from 0 to 1"),
        (yolo, "data.yaml", "names:", "names: [", r"data\.yaml"),
        (voc, "Annotations/a.xml", "<ymax>45</ymax>", "", r"object 2 of .*a\.xml: it lacks 'ymax'"),
        (voc, "Annotations/a.xml", "</annotation>", "", r"a\.xml"),
        (cvat, "annotations.xml", 'xtl="50"', 'xtl="5,0"', "shape 2 of the image 'a.png' of"),
        (cvat, "annotations.xml", "a.png", "b.png", "names 'b.png', which is not there"),
        (label_studio, "project.json", '"rotation": 0', '"rotation": "x"', "task 1 of"),
    ],
)
def test_bad_input_names_the_file_and_the_row(tmp_path, write, file, old, new, words):
    write_photos(tmp_path, TWO)
    labels = write(tmp_path, TWO)
    saved(tmp_path / file, (tmp_path / file).read_text().replace(old, new))
    with pytest.raises(UserError, match=words):
        read(tmp_path, labels)
