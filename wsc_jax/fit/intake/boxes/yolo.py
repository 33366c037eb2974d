"""Ultralytics YOLO: `data.yaml`, and a text file for each image.

A line is a class's number and then, as shares of the image's sides, a box's centre, width and
height, or a polygon's corners.
"""

import os
import posixpath
from pathlib import Path, PurePath
from typing import Any

import yaml

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape, naming, rectangle
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.splits import SPLITS, TRAIN, VAL


def read(path: Path, index: FileIndex) -> Document:
    with naming(path, "the settings"):
        try:
            settings = yaml.safe_load(path.read_bytes())
            texts = yaml.load(path.read_bytes(), yaml.BaseLoader)  # in which `no` is a name
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        listed = texts.get("names") if isinstance(texts, dict) else None
        if not isinstance(listed, dict | list):
            raise ValueError("`names` must list the classes")
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        names = {int(number): str(name) for number, name in pairs}
        splits = _splits(path, settings, index)
    photos = []
    for file in index.files:
        photo = Photo([file], (1, 1), None, split=splits.get(file, ""), is_relative=True)
        labels = Path(_labels_of(os.path.abspath(index.root / file)))
        labels = labels if labels.is_file() else (index.root / file).with_suffix(".txt")
        lines = labels.read_text("utf-8-sig", "replace").splitlines() if labels.is_file() else []
        for number, line in enumerate(lines, 1):
            if words := line.split():
                with naming(labels, f"line {number}"):
                    if (name := names.get(float(words[0]))) is None:  # type: ignore[call-overload]
                        raise ValueError(f"{path.name} names no class {words[0]}")
                    points = _points(list(map(float, words[1:])), "kpt_shape" in settings)
                    photo.shapes.append(
                        Shape(points, (name,), f"line {number} of {labels.name}", words)
                    )
        photos.append(photo)
    return Document(
        "YOLO", path, photos, lambda kept, _: _write(kept, path.name, settings, names), True
    )


def _points(numbers: list[float], has_keypoints: bool) -> list[float]:
    if len(numbers) < 4:
        raise ValueError("it must be a class's number and at least four more")
    if len(numbers) <= 5 or has_keypoints:  # A fifth is a confidence, or the number of a track.
        x, y, width, height = numbers[:4]
        numbers = rectangle(x - width / 2, y - height / 2, width, height)
    if numbers and max(numbers) - min(numbers) > 4:
        raise ValueError("its numbers must be shares of the image's sides, from 0 to 1")
    return numbers


def _labels_of(image: str) -> str:
    """The last folder named images becomes labels."""
    before, found, after = f"/{PurePath(image).with_suffix('.txt').as_posix()}".rpartition(
        "/images/"
    )
    return (before + "/labels/" * bool(found) + after)[1:]


def _splits(path: Path, settings: dict[str, Any], index: FileIndex) -> dict[str, str]:
    """Each split is a folder, a file that lists images, or several of those."""
    splits: dict[str, str] = {}
    root = index.root.resolve()
    homes = (path.parent / str(settings.get("path") or ""), path.parent, root, root.parent)
    for split in SPLITS:
        given = settings.get(split) or []
        if split != TRAIN and given == settings.get(TRAIN):
            continue
        for entry in map(str, given if isinstance(given, list) else [given]):
            # `path` is often another machine's, and Roboflow writes a needless "../".
            tried = (home / name for home in homes for name in (entry, entry.removeprefix("../")))
            if (place := next((each.resolve() for each in tried if each.exists()), None)) is None:
                files = [file for file in index.files if f"/{PurePath(entry).name}/" in f"/{file}"]
            elif place.is_file():
                lines = place.read_text("utf-8-sig", "replace").splitlines()
                files = [match.file for line in lines for match in index.find(line.strip())[:1]]
            else:
                start, base = os.path.join(place, ""), os.path.join(root, "")
                files = [
                    f for f in index.files if (base + f.replace("/", os.sep)).startswith(start)
                ]
            splits |= dict.fromkeys(files, split)
    return splits


def _write(
    photos: list[Photo], name: str, settings: dict[str, Any], names: dict[int, str]
) -> dict[str, bytes]:
    files, numbers = {}, {each: number for number, each in names.items()}
    for photo in photos:
        for shape in (shape for shape in photo.shapes if shape.new_class):
            number = numbers.setdefault(shape.new_class, max(names) + 1)
            names[number], shape.node[0] = shape.new_class, str(number)
        lines = (" ".join(shape.node) + "\n" for shape in photo.shapes if shape.is_kept)
        files[_labels_of(photo.new_file)] = "".join(lines).encode()
    written = {key: value for key, value in settings.items() if key not in ("path", *SPLITS)}
    for split in SPLITS:
        if own := [photo.new_file for photo in photos if (photo.split or TRAIN) == split]:
            folder = written[split] = posixpath.commonpath(list(map(posixpath.dirname, own)))
            if sum(photo.new_file.startswith(f"{folder}/") for photo in photos) != len(own):
                written[split] = f"{split}.txt"
                files[f"{split}.txt"] = "".join(f"./{file}\n" for file in own).encode()
    written.setdefault(VAL, written.get(TRAIN))  # Ultralytics needs one.
    written["names"] = list(names.values()) if isinstance(settings["names"], list) else names
    written |= {"nc": len(names)} if "nc" in settings else {}
    return files | {name: yaml.safe_dump(written, sort_keys=False, allow_unicode=True).encode()}
