"""Reading label files against a list of names with no images on disk, or against a real folder."""

from typing import NamedTuple

import openpyxl
from PIL import Image

from wsc_jax.fit.intake import SheetOptions, read_folder
from wsc_jax.fit.intake.label_file import read_label_file
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.statements import Reading

FILES = ("a.png", "b.png", "c.jpg", "d.png")


class Read(NamedTuple):
    answers: dict[str, list[list[str]]]
    missing: dict[str, int]
    notes: str


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(tmp_path, content, files=FILES, **options):
    path = write(tmp_path / "labels.csv", content)
    reading = read_label_file(
        path,
        FileIndex(tmp_path / "photos", files),
        SheetOptions(**options),
        Reading(classes=options.get("classes", ())),
    )
    answers = {}
    for statement in (statement for statement in reading.statements if statement.classes):
        answers.setdefault(statement.file, []).append(list(statement.classes))
    return Read(answers, reading.missing, "\n".join(reading.notes))


def labels(tmp_path, content, files=FILES, **options):
    """Each labeled file's classes, as one sorted list."""
    answers = read(tmp_path, content, files, **options).answers
    return {file: sorted(set().union(*found)) for file, found in answers.items()}


def make_images(root, *files, first_shade=0):
    for shade, file in enumerate(files, first_shade):
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), 7 * shade % 256).save(root / file, "PNG")
    return root


def folder_with(tmp_path, content, files=FILES, name="labels.csv", **options):
    root = make_images(tmp_path / "photos", *files)
    return read_folder(root, write(tmp_path / name, content), SheetOptions(**options))


def table(folder):
    """The sorted answers, each as its file, annotator, classes joined by bars, and votes."""
    answers = folder.answers
    sets = [classes for of_file in folder.annotations for classes in of_file]
    return sorted(
        (folder.files[row], answers.annotators[who], "|".join(folder.class_names[c] for c in at), n)
        for row, who, at, n in zip(answers.row, answers.annotator, sets, answers.votes, strict=True)
    )


def classes_of(folder):
    return {
        file: "|".join(folder.class_names[at] for at in sorted(set().union(*sets)))
        for file, sets in zip(folder.files, folder.annotations, strict=True)
    }


def notes_of(folder):
    return "\n".join(folder.findings.notes)


def workbook(tmp_path, edit=None, **worksheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in worksheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit:
        edit(book)
    book.save(tmp_path / "book.xlsx")
    return (tmp_path / "book.xlsx").read_bytes()
