"""Boxes and Parquet: what the audit finds in them, and how reading them scales.

    python -m benchmarks.fit.data_sets flags blood       # Pascal VOC, with a tenth made wrong
    python -m benchmarks.fit.data_sets same flowers      # class folders against their Parquet
    python -m benchmarks.fit.data_sets boxes             # 10,000 boxes against 100,000
    python -m benchmarks.fit.data_sets memory            # Parquet, and a JPEG of 200 megapixels

`flags` and `same` pass further flags to `wsc fit`. `same` needs `datasets`.
"""

import argparse
import csv
import io
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow
from PIL import Image
from pyarrow import parquet

from wsc_jax.cli import main as wsc
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.images.files import ImageFiles

_PEAK = """
import sys
from wsc_jax.fit.intake import read_folder
from wsc_jax.images.files import load_image
for source in read_folder(sys.argv[1]).paths:
    load_image(source, 224, whole=True)
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) // 1000)
"""


def audit(run: Path, *words: object) -> list[dict[str, str]]:
    if wsc(["fit", *map(str, words), "--workdir", str(run)]):
        raise SystemExit(1)
    with (run / "audit.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def flags(work: Path, data: Path, words: list[str]) -> None:
    """The published classes are the truth, so a flag on a real mistake counts as a false one."""
    files = sorted(shutil.copytree(data / "Annotations", work / "Annotations").glob("*.xml"))
    trees = [ElementTree.parse(file) for file in files]
    names = [name for tree in trees for name in tree.findall("object/name")]
    rng, classes = np.random.default_rng(0), {name.text for name in names}
    for at in rng.choice(len(names), len(names) // 10, replace=False):
        names[at].text = str(rng.choice(sorted(classes - {names[at].text})))
    for tree, file in zip(trees, files, strict=True):
        tree.write(file)
    images, options = data / "JPEGImages", SheetOptions(boxes=True)
    true, given = (read_folder(images, each / "Annotations", options) for each in (data, work))
    is_wrong = (true.labels.candidates != given.labels.candidates).any(axis=1)
    wrong = set(np.array(true.files)[is_wrong])
    rows = audit(work / "run", images, "--labels", work / "Annotations", "--boxes", *words)
    flagged = {f"{r['file']}#xywh={r['box'].replace(' ', ',')}" for r in rows if r["flagged"]}
    found = len(wrong & flagged)
    print(f"{len(rows):,} boxes, {len(wrong)} wrong, {len(flagged)} flagged, {found} rightly:")
    print(f"an F1 of {2 * found / (len(wrong) + len(flagged)):.3f}")


def same(work: Path, data: Path, words: list[str]) -> None:
    import datasets

    for split in ("train", "test"):
        files = sorted((data / split).glob("*/*"))
        label = datasets.ClassLabel(names=sorted({file.parent.name for file in files}))
        columns = {
            "image": [{"bytes": file.read_bytes(), "path": file.name} for file in files],
            "label": [file.parent.name for file in files],
        }
        features = datasets.Features(image=datasets.Image(), label=label)
        (work / "data").mkdir(exist_ok=True)
        datasets.Dataset.from_dict(columns, features).to_parquet(work / f"data/{split}.parquet")
    audits = [
        audit(work / f"run{at}", each, *words) for at, each in enumerate((data, work / "data"))
    ]
    one, other = ({(Path(r["file"]).name, r["given"]): r for r in rows} for rows in audits)
    print(f"Of {len(one):,} and {len(other):,} rows, these many differ in each column:")
    for column in audits[0][0].keys() - {"file"}:
        print(f"  {column}: {sum(one[key][column] != other[key][column] for key in one)}")


def jpeg(width: int, height: int) -> bytes:
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8))
    image.resize((width, height), Image.Resampling.NEAREST).save(content := io.BytesIO(), "jpeg")
    return content.getvalue()


def boxes(work: Path) -> None:
    """Reading the labels, scanning the photos and cutting every crop: all but the encoder."""
    rng, photo, seconds = np.random.default_rng(0), jpeg(320, 240), {10_000: [], 100_000: []}
    for count in seconds:
        (folder := work / str(count)).mkdir()
        images = [{"id": at, "file_name": f"{at}.jpg"} for at in range(count // 20)]
        for image in images:
            (folder / image["file_name"]).write_bytes(photo + str(image["id"]).encode())
        notes = [
            {"image_id": at // 20, "category_id": at % 3, "bbox": box}
            for at, box in enumerate(
                rng.integers((0, 0, 9, 9), (260, 180, 60, 60), (count, 4)).tolist()
            )
        ]
        categories = [{"id": at, "name": name} for at, name in enumerate("abc")]
        content = {"images": images, "annotations": notes, "categories": categories}
        (folder / "coco.json").write_text(json.dumps(content))
    for count in [*seconds] * 2:
        began, folder = time.process_time(), work / str(count)
        sources = read_folder(folder, folder / "coco.json", SheetOptions(boxes=True)).paths
        for rows in np.array_split(np.arange(len(sources)), count // 100):
            ImageFiles(sources, 28, whole=True)[rows]
        seconds[count].append(time.process_time() - began)
    few, many = map(statistics.mean, seconds.values())
    print(
        f"10,000 boxes: {few:.1f} CPU seconds; 100,000: {many:.1f}, {many / few:.1f} times as long"
    )


def memory(work: Path) -> None:
    def peak(path: Path) -> str:
        return subprocess.check_output([sys.executable, "-c", _PEAK, path], text=True).strip()

    rng, photo = np.random.default_rng(0), jpeg(64, 48)
    for rows_a_group in (100, None):
        for count in (2000, 8000):
            images = [{"bytes": photo + rng.bytes(100_000), "path": None} for _ in range(count)]
            table = pyarrow.table({"image": images, "label": np.arange(count) % 2})
            parquet.write_table(table, work / "a.parquet", row_group_size=rows_a_group)
            groups = f"row groups of {rows_a_group or count:,}"
            print(f"{count // 10} MB of Parquet in {groups}: {peak(work / 'a.parquet')} MB")
    (work / "a.jpg").write_bytes(jpeg(16320, 12240))
    print(f"A JPEG of 200 megapixels: {peak(work / 'a.jpg')} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("part", choices=("flags", "same", "boxes", "memory"))
    parser.add_argument("data", type=Path, nargs="?")
    args, words = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work:
        if args.part in ("boxes", "memory"):
            {"boxes": boxes, "memory": memory}[args.part](Path(work))
        elif args.data is None:
            parser.error(f"{args.part} needs the data set's folder")
        else:
            {"flags": flags, "same": same}[args.part](Path(work), args.data.absolute(), words)


if __name__ == "__main__":
    main()
