"""The same boxes, written as each format's documentation has it.

`boxes` maps an image's name to its list of (class, left, top, width, height).
"""

import json

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 97, 61
CLASSES = ["no", "cat", "dog"]


def write_photos(root, names, size=(WIDTH, HEIGHT)):
    (root / "images").mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(names):
        pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
        Image.fromarray(pixels).save(root / "images" / name)


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def coco(root, boxes, size=(WIDTH, HEIGHT), classes=CLASSES):
    images = [
        {"id": at, "file_name": name, "width": size[0], "height": size[1], "license": 7}
        for at, name in enumerate(boxes)
    ]
    notes = [
        {"image_id": at, "category_id": 10 + classes.index(kind), "bbox": box, "iscrowd": 0}
        for at, own in enumerate(boxes.values())
        for kind, *box in own
    ]
    content = {
        "info": {"year": 2024},
        "images": images,
        "annotations": [{"id": at, "area": 1.5, **note} for at, note in enumerate(notes, 1)],
        "categories": [{"id": 10 + at, "name": name} for at, name in enumerate(classes)],
    }
    return saved(root / "instances.json", content)


def yolo(root, boxes, size=(WIDTH, HEIGHT), classes=CLASSES):
    for name, own in boxes.items():
        shares = [(k, np.divide([x + w / 2, y + h / 2, w, h], size * 2)) for k, x, y, w, h in own]
        lines = [f"{classes.index(k)} " + " ".join(f"{n:.6f}" for n in each) for k, each in shares]
        saved(root / "labels" / f"{name[:-4]}.txt", "\n".join(lines))
    names = "".join(f"  {at}: {name}\n" for at, name in enumerate(classes))
    return saved(
        root / "data.yaml", f"path: /elsewhere\ntrain: images\nval: images\nnames:\n{names}"
    )


def voc(root, boxes, size=(WIDTH, HEIGHT), classes=CLASSES):
    for name, own in boxes.items():
        things = "".join(
            f"<object><name>{kind}</name><difficult>1</difficult><bndbox><xmin>{x + 1}</xmin>"
            f"<ymin>{y + 1}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox>"
            "<part><name>head</name><bndbox><xmin>1</xmin></bndbox></part></object>"
            for kind, x, y, w, h in own
        )
        sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        text = f"<annotation><filename>{name}</filename>{sides}{things}</annotation>"
        saved(root / "Annotations" / f"{name[:-4]}.xml", text)
    return root / "Annotations"


def cvat(root, boxes, size=(WIDTH, HEIGHT), classes=CLASSES):
    images = "".join(
        f'<image id="0" name="{name}" width="{size[0]}" height="{size[1]}">'
        + "".join(
            f'<box label="{kind}" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}" occluded="1"/>'
            for kind, x, y, w, h in own
        )
        + "</image>"
        for name, own in boxes.items()
    )
    return saved(
        root / "annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>"
    )


def label_studio(root, boxes, size=(WIDTH, HEIGHT), classes=CLASSES):
    def result(kind, *box):
        value = dict(
            zip(("x", "y", "width", "height"), 100 * np.divide(box, size * 2), strict=True)
        )
        value |= {"rotation": 0, "rectanglelabels": [kind]}
        sides = {"original_width": size[0], "original_height": size[1]}
        return {"type": "rectanglelabels", "from_name": "label", "value": value, **sides}

    tasks = [
        {
            "id": at,
            "data": {"image": f"/data/upload/3/0a1b2c3d-{name}"},
            "annotations": [{"completed_by": 1, "result": [result(*box) for box in own]}],
        }
        for at, (name, own) in enumerate(boxes.items(), 1)
    ]
    return saved(root / "project.json", tasks)


FORMATS = [coco, yolo, voc, cvat, label_studio]
