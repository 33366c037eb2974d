"""Pascal VOC's XML, a file for each image. A box names its first and last pixel, counted from 1."""

import collections
import posixpath
from pathlib import Path
from xml.etree import ElementTree

from wsc_jax.fit.intake.boxes.document import Document, Photo, Shape, naming, rectangle, xml_bytes
from wsc_jax.fit.intake.splits import SPLITS
from wsc_jax.images.listing import files_in


def read(path: Path) -> Document | None:
    """`path` is the folder of the XML files, or one above it."""
    path = path / "Annotations" if (path / "Annotations").is_dir() else path
    home = path if (path / "ImageSets").is_dir() else path.parent
    lists = {split: home / "ImageSets" / "Main" / f"{split}.txt" for split in SPLITS}
    splits = {
        line.strip(): split
        for split, file in lists.items()
        for line in (file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else ())
    }
    photos = []
    for name in sorted(name for name in files_in(path) if name.lower().endswith(".xml")):
        with naming(path / name, "the XML"):
            root = ElementTree.parse(path / name).getroot()
            size = [float(root.findtext(f"size/{side}") or 0) for side in ("width", "height")]
        if root.tag != "annotation":
            continue
        # The file's own name comes first, since `filename` is stale once images are renamed.
        cells = [name[:-4], *filter(None, [(root.findtext("filename") or "").strip()])]
        photo = Photo(cells, (size[0], size[1]), (name, root), split=splits.get(name[:-4], ""))
        for number, thing in enumerate(root.findall("object"), 1):
            with naming(path / name, f"object {number}"):
                fields = {
                    part.tag: (part.text or "").strip()
                    for part in (*thing, *thing.findall("bndbox/*"))
                }
                x0, y0, x1, y1 = (float(fields[key]) for key in ("xmin", "ymin", "xmax", "ymax"))
                points = rectangle(x0 - 1, y0 - 1, x1 - x0 + 1, y1 - y0 + 1)
                photo.shapes.append(
                    Shape(points, (fields["name"],), f"object {number} of {name}", thing)
                )
        photos.append(photo)
    return Document("Pascal VOC", path, photos, _write, holds_splits=True) if photos else None


def _write(photos: list[Photo], folder: str) -> dict[str, bytes]:
    files, lists = {}, collections.defaultdict[str, str](str)
    for photo in photos:
        name, root = photo.node
        if photo.is_renamed:
            image = posixpath.basename(photo.new_file)
            name = posixpath.join(posixpath.dirname(name), posixpath.splitext(image)[0] + ".xml")
            for field in root.findall("filename"):
                field.text = image
        dropped = {shape.node for shape in photo.shapes if not shape.is_kept}
        root[:] = [part for part in root if part not in dropped]
        for shape in (shape for shape in photo.shapes if shape.new_class):
            shape.node.find("name").text = shape.new_class
        files[posixpath.join(folder, name)] = xml_bytes(root)
        lists[photo.split] += name[:-4] + "\n"
    home = posixpath.join(posixpath.dirname(folder), "ImageSets/Main")
    return files | {f"{home}/{split}.txt": text.encode() for split, text in lists.items() if split}
