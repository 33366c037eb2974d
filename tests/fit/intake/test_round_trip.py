"""Random tables of answers are written in every format, and must be read back equal."""

import collections
import json
import random
import urllib.parse
from xml.etree import ElementTree

import pytest

from tests.fit.intake.samples import make_images, table, workbook, write
from tests.fit.intake.test_formats import annotation, as_parquet, as_text, task
from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.fit.intake.importers import IMPORTERS

FILES = [f"{stem} {n}.png" for n, stem in enumerate(["img", "Möwe", "a,b", "猫"] * 2)]
CLASSES = ["cat", "None", "NA", "3", "sea lion", "Möwe", "猫", "o'clock", "a, b", "T-shirt/top"]
PEOPLE = ["rater_1", "rater_2", "rater_3"]


def random_answers(rng, people=("",), candidates=3, votes=(1,)):
    """Tuples of file, annotator, classes and votes. The first file always has an answer."""
    classes = rng.sample(CLASSES, rng.randint(3, 6))
    return [
        (file, person, sorted(rng.sample(classes, rng.randint(1, candidates))), rng.choice(votes))
        for file in FILES
        for person in people
        if file == FILES[0] or rng.random() < 0.7
    ]


def save(rng, folder, header, rows, name="labels"):
    """The rows in a random order, in a random kind of file."""
    rows = rng.sample(rows, len(rows))
    records = [dict(zip(header, row, strict=True)) for row in rows]
    kind = rng.choice(["csv", "csv", "xlsx", "json", "jsonl", "parquet"])
    if kind == "csv":
        text = as_text([header, *rows], delimiter=rng.choice(",;\t"))
        data = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    elif kind == "xlsx":
        data = workbook(folder, Labels=[header, *rows])
    elif kind == "parquet":
        data = as_parquet(records)
    else:
        data = json.dumps(records) if kind == "json" else "\n".join(map(json.dumps, records))
    return write(folder / f"{name}.{kind}", data)


def long_sheet(rng, folder):
    answers = random_answers(rng, PEOPLE)
    rows = [[file, who, format_classes(names)] for file, who, names, _ in answers]
    return answers, save(rng, folder, ["file", "annotator", "label"], rows + rows[:3]), "auto"


def wide_sheet(rng, folder):
    answers = random_answers(rng, PEOPLE)
    cells = {(file, who): format_classes(names) for file, who, names, _ in answers}
    blank = rng.choice([None, "nan", "<NA>"])
    rows = [[file, *(cells.get((file, who), blank) for who in PEOPLE)] for file in FILES]
    return answers, save(rng, folder, ["file", *PEOPLE], rows), "auto"


def label_studio_table(rng, folder):
    answers = random_answers(rng, PEOPLE)
    rows = []
    for n, (file, who, names, _) in enumerate(answers):
        choice = names[0] if len(names) == 1 else json.dumps({"choices": names})
        rows.append([n, who, choice, f"/data/local-files/?d={urllib.parse.quote(file)}", 1.5])
    header = ["annotation_id", "annotator", "animal", "image", "lead_time"]
    return answers, save(rng, folder, header, rows), "auto"


def label_studio_tasks(rng, folder):
    answers = random_answers(rng, PEOPLE)
    given = collections.defaultdict(list)
    for file, who, names, _ in answers:
        given[file].append(annotation({"email": who}, *names))
    tasks = [task(urllib.parse.quote(file), *given[file]) for file in FILES]
    return answers, write(folder / "export.json", json.dumps(tasks)), "auto"


def one_hot(rng, folder):
    answers = random_answers(rng)
    rows = [[file, *(int(name in names) for name in CLASSES)] for file, _, names, _ in answers]
    return answers, save(rng, folder, ["filename", *CLASSES], rows), "one-hot"


def counts(rng, folder):
    drawn = random_answers(rng, PEOPLE, candidates=1, votes=range(1, 50))
    votes = {(file, names[0]): count for file, _, names, count in drawn}
    rows = [[file, *(votes.get((file, name), 0) for name in CLASSES)] for file in FILES]
    answers = [(file, "", [name], count) for (file, name), count in votes.items()]
    return answers, save(rng, folder, ["image", *CLASSES], rows), "counts"


def crowd(rng, folder):
    answers = random_answers(rng, PEOPLE, votes=(1, 0.5, 0.25))
    rows = [[file, who, "Approved", format_classes(names), n] for file, who, names, n in answers]
    rows += [
        [file, "x", *rng.choice([("Rejected", "fox", 1), ("Approved", "fox", 0)])] for file in FILES
    ]
    header = ["Input.image_url", "WorkerId", "AssignmentStatus", "Answer.label", "confidence"]
    return answers, save(rng, folder, header, rows), "auto"


def hugging_face(rng, folder):
    answers = random_answers(rng)
    lines = [json.dumps({"file_name": file, "label": names}) for file, _, names, _ in answers]
    return answers, write(folder / "metadata.jsonl", "\n".join(lines)), "auto"


def json_object(rng, folder):
    answers = random_answers(rng)
    text = json.dumps({file: names for file, _, names, _ in answers})
    return answers, write(folder / "labels.json", text), "auto"


def cvat_lists(rng, folder):
    answers = random_answers(rng)
    lines = [
        f'"{file[:-4]}".png ' + " ".join(str(CLASSES.index(name)) for name in names)
        for file, _, names, _ in answers
    ]
    write(folder / "cvat/synsets.txt", "\n".join(CLASSES))
    return answers, write(folder / "cvat/default.txt", "\n".join(lines)), "auto"


def as_lines(folder, records):
    return write(folder / "export.jsonl", "\n".join(map(json.dumps, records)))


def coco(rng, folder):
    answers = random_answers(rng, PEOPLE)
    ids = rng.sample(range(99), len(CLASSES))
    document = {
        "images": [{"id": n, "file_name": file} for n, file in enumerate(FILES)],
        "categories": [{"id": n, "name": name} for n, name in zip(ids, CLASSES, strict=True)],
        "annotations": [
            {"image_id": FILES.index(file), "category_id": ids[CLASSES.index(name)], "rater": who}
            for file, who, names, _ in answers
            for name in names
        ],
    }
    return answers, as_lines(folder, [document]), "coco"


def cvat_xml(rng, folder):
    answers, root = random_answers(rng), ElementTree.Element("annotations")
    for file, _, names, _ in answers:
        image = ElementTree.SubElement(root, "image", name=file)
        image.extend(ElementTree.Element("tag", label=name) for name in names)
    return answers, write(folder / "annotations.xml", ElementTree.tostring(root)), "cvat"


def via(rng, folder):
    answers = random_answers(rng)
    ticks = {
        file: {str(CLASSES.index(name)): True for name in names} for file, _, names, _ in answers
    }
    options = {str(at): name for at, name in enumerate(CLASSES)}
    project = {
        "_via_attributes": {"file": {"kind": {"type": "checkbox", "options": options}}},
        "_via_img_metadata": {
            f"{file}-1": {"filename": file, "file_attributes": {"kind": ticks[file]}, "regions": []}
            for file in ticks
        },
    }
    return answers, as_lines(folder, [project]), "via"


def labelbox(rng, folder):
    answers, given = random_answers(rng, PEOPLE), collections.defaultdict(list)
    for file, who, names, _ in answers:
        asked = {"name": "kind", "checklist_answers": [{"name": name} for name in names]}
        label = {"label_details": {"created_by": who}, "annotations": {"classifications": [asked]}}
        given[file].append(label)
    details = {"workflow_history": [{"action": "Approve", "created_by": "the lead"}]}
    projects = {file: {"p": {"labels": given[file], "project_details": details}} for file in FILES}
    rows = [{"data_row": {"external_id": file}, "projects": projects[file]} for file in FILES]
    return answers, as_lines(folder, rows), "labelbox"


def vertex(rng, folder):
    answers = random_answers(rng)
    rows = [
        {
            "imageGcsUri": f"gs://x/{file}",
            "classificationAnnotations": [{"displayName": n} for n in names],
        }
        for file, _, names, _ in answers
    ]
    return answers, as_lines(folder, rows), "vertex"


def ground_truth(rng, folder):
    answers, about = random_answers(rng), {"class-map": dict(enumerate(CLASSES))}
    rows = [
        {
            "source-ref": f"s3://x/{file}",
            "job": list(map(CLASSES.index, names)),
            "job-metadata": about,
        }
        for file, _, names, _ in answers
    ]
    return answers, as_lines(folder, rows), "ground-truth"


def roboflow(rng, folder):
    answers = random_answers(rng)
    given = {file: names for file, _, names, _ in answers}
    header = ["filename", "Unlabeled", *CLASSES]
    rows = [[f, *(int(n in given.get(f, ["Unlabeled"])) for n in header[1:])] for f in FILES]
    return answers, save(rng, folder, header, rows, "_classes"), "roboflow"


def fer_plus(rng, folder):
    names = ["neutral", "happiness", "contempt", "NF"]
    votes = {(file, name): rng.randint(0, 9) for file in FILES for name in names}
    rows = [["Training", file, *(votes[file, name] for name in names)] for file in FILES]
    answers = [(file, "", [name], count) for (file, name), count in votes.items() if count]
    return answers, save(rng, folder, ["Usage", "Image name", *names], rows), "fer-plus"


def lines(rng, folder):
    drawn = random_answers(rng)
    answers = [(file, "", sorted(str(CLASSES.index(n)) for n in ns), 1) for file, _, ns, _ in drawn]
    answers[:1] = [(FILES[0], "", ["0", "1", "2", "3"], 1)]  # Lines of one length are annotators.
    text = "\n".join(" ".join([file, *names]) for file, _, names, _ in answers)
    return answers, write(folder / "list.txt", text), "lines"


def review(rng, folder):
    answers = random_answers(rng)
    rows = [[file, format_classes(names), "yes", "cat"] for file, _, names, _ in answers]
    return answers, save(rng, folder, ["file", "label", "reviewed", "label_before"], rows), "review"


@pytest.mark.parametrize(
    "writer",
    [
        *(long_sheet, wide_sheet, label_studio_table, label_studio_tasks, one_hot),
        *(counts, crowd, hugging_face, json_object, cvat_lists),
        *(coco, cvat_xml, via, labelbox, vertex, ground_truth, roboflow, fer_plus, lines, review),
    ],
)
def test_every_label_file_reads_back_equal(tmp_path, writer):
    root = make_images(tmp_path / "photos", *FILES)
    for seed in range(10):
        answers, path, format = writer(random.Random(seed), tmp_path)
        expected = sorted((file, who, "|".join(names), n) for file, who, names, n in answers)
        # An importer's file is read both with and without its name.
        options = SheetOptions(format="auto" if seed % 2 and format in IMPORTERS else format)
        assert table(read_folder(root, path, options)) == expected, seed


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_of_folders_reads_back_equal(tmp_path, seed):
    rng = random.Random(seed)
    names = [*(name for name in CLASSES if "/" not in name), "no_label"]
    drawn = [
        (split, rng.choice(names), file) for split in ("test", "train", "val") for file in FILES
    ]
    drawn.sort(key="/".join)
    folder = read_folder(make_images(tmp_path, *map("/".join, drawn)))
    assert table(folder) == [("/".join(p), "", p[1], 1) for p in drawn if p[1] != "no_label"]
    assert folder.split.tolist() == [split for split, _, _ in drawn]
