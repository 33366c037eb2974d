"""The rows that are kept, written as class folders, a sheet, Parquet, or boxes."""

import collections
import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from wsc_jax.errors import UserError
from wsc_jax.fit.clean.plan import Row
from wsc_jax.fit.clean.target import Target
from wsc_jax.fit.intake import TRAIN, VAL, LabeledFolder, SheetOptions, format_classes
from wsc_jax.fit.intake.boxes.document import Photo
from wsc_jax.fit.intake.boxes.placing import drawn_twice
from wsc_jax.fit.intake.parquet import label_columns, plain_columns
from wsc_jax.fit.intake.spelling import class_key
from wsc_jax.fit.intake.splits import split_in_cell, split_named
from wsc_jax.images.sources import split_row
from wsc_jax.store.tables import csv_bytes, write_table

_CARRIED = ("ignored", "group")  # Other roles are about answers, which have become one label.
_ROWS_A_GROUP = 100  # of a Parquet file, as `datasets` has for images


def write_folders(
    target: Target, folder: LabeledFolder, rows: list[Row], former: Sequence[str]
) -> None:
    """Folders below a class, such as a subject's, stay. `former` are the classes that came in."""
    classes = set(map(class_key, former))
    # Beside train/, a folder of images without a class is taken for no class, also by `datasets`.
    has_splits = any(row.split != TRAIN or len(row.label) != 1 for row in rows)
    for row in rows:
        *folders, name = row.name.split("/")
        home = next((at for at, part in enumerate(folders) if class_key(part) in classes), -1)
        below = [part for part in folders[home + 1 :] if home >= 0 and not split_named(part)]
        parts = [*[row.split] * has_splits, *row.label, *below]
        if len(row.label) != 1:
            parts = ["unlabeled" if row.split == TRAIN else row.split]
            row.notes += ["no folder can stand for several classes"] * bool(row.label)
        row.new_file = target.copy(folder.root / row.name, *parts, name)


def write_sheet(target: Target, folder: LabeledFolder, rows: list[Row]) -> None:
    """One row for each image, with one label, and with the other columns of the user's sheets."""
    others: dict[str, dict[str, Any]] = collections.defaultdict(dict)
    names, stem, suffix, delimiter = {}, "labels", ".csv", ","
    for path, table, schema, files in reversed(folder.sheets):
        if not table.kind or not table.header or schema.annotators or schema.tool == "review":
            continue
        label = schema.labels[0] if len(schema.labels) == 1 and schema.cells == "names" else None
        roles = {"file": schema.file, "label": label, "split": schema.split}
        names = {role: table.header[at] for role, at in roles.items() if at is not None}
        used = {at for role, own in schema.roles().items() for at in own if role not in _CARRIED}
        columns = [(at, name) for at, name in enumerate(table.header) if name and at not in used]
        for line, file in zip(table.rows, files, strict=True):
            others[file] |= {name: line.cell(at) for at, name in columns}
        stem = "labels" if split_in_cell(path.stem) else path.stem
        suffix, delimiter = (
            (path.suffix if table.kind == "csv" else f".{table.kind}"),
            table.delimiter,
        )

    sheet, has_splits = target.path(stem + suffix), any(row.split != TRAIN for row in rows)
    records = []
    for row in rows:
        row.new_file = target.copy(folder.root / row.name, *row.name.split("/"))
        own = {"file": row.new_file, "label": format_classes(row.label)}
        own |= {"split": row.split} if has_splits or "split" in names else {}
        own = {names.get(role) or role: cell for role, cell in own.items()}
        records.append(own | others[row.name] | own)
    header = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    lines = [
        [_typed(record.get(name, ""), at > 1) for at, name in enumerate(header)]
        for record in records
    ]
    if suffix == ".parquet":
        import pyarrow.parquet

        cells = {name: [record.get(name) for record in records] for name in header}
        pyarrow.parquet.write_table(pyarrow.table(cells), target.file(sheet))
    elif suffix in (".json", ".jsonl"):
        objects = [dict(zip(header, line, strict=True)) for line in lines]
        texts = map(json.dumps, objects if suffix == ".jsonl" else [objects])
        target.file(sheet).write_text("\n".join(texts) + "\n")
    elif suffix == ".xlsx":
        write_table(target.file(sheet), header, lines)
    else:
        target.file(sheet).write_bytes(csv_bytes(header, lines, delimiter))


def _typed(cell: str, may_be_number: bool) -> Any:
    """A number stays one, or a negative one would be guarded as if it were a formula."""
    if may_be_number and re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?", cell):
        return number if str(number := json.loads(cell)) == cell else cell
    return cell


def write_parquet(
    target: Target, folder: LabeledFolder, rows: list[Row], options: SheetOptions
) -> None:
    """A file for each split, with every other column as it was."""
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    from wsc_jax.images.parquet import class_names, reading

    tables: dict[str, dict[int, Row]] = collections.defaultdict(dict)
    for row in rows:
        name, number = split_row(row.name)
        tables[name][number] = row
    with reading(first := folder.root / next(iter(tables))) as file:
        stored, known = file.schema_arrow, class_names(file.schema_arrow)
    columns = label_columns(first, plain_columns(stored), known, options)
    column = columns[0] if len(columns) == 1 else "label"
    schema, encode = _label_codec(stored, column, known.get(column), rows)

    writers, counts = {}, collections.Counter[str]()
    with contextlib.ExitStack() as stack:
        for name, own in tables.items():
            with reading(folder.root / name) as file:
                if not file.schema_arrow.equals(stored) or class_names(file.schema_arrow) != known:
                    raise UserError(f"{name} and {first.name} differ in their columns or classes.")
                for part, batch in enumerate(file.iter_batches(_ROWS_A_GROUP)):
                    found = ((at, own.get(part * _ROWS_A_GROUP + at)) for at in range(len(batch)))
                    here = {at: row for at, row in found if row}
                    for split in sorted({row.split for row in here.values()}):
                        word = "validation" if split == VAL else split
                        path = f"data/{word}-00000-of-00001.parquet"
                        if split not in writers:
                            writers[split] = stack.enter_context(
                                ParquetWriter(target.file(path), schema)
                            )
                        chosen = [at for at, row in here.items() if row.split == split]
                        cells = dict(zip(stored.names, batch.take(chosen).columns, strict=True))
                        cells[column] = [encode(here[at].label) for at in chosen]
                        if "split" in cells and "string" in str(cells["split"].type):
                            cells["split"] = [word] * len(chosen)
                        writers[split].write_table(pyarrow.table(cells, schema))
                        for at in chosen:
                            here[at].new_file = f"{path}/{counts[split]:06}"
                            counts[split] += 1


def _label_codec(stored: Any, column: str, names: list[str] | None, rows: list[Row]) -> Any:
    """The schema to write, and a function from a label to its cell. New classes go last."""
    import pyarrow

    used = sorted({name for row in rows for name in row.label})
    about = json.loads((stored.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features") or {}
    kind = stored.field(column).type if column in stored.names else pyarrow.string()
    is_list, blank = "list<" in str(kind), None
    values: dict[str, Any]
    if names is not None:
        feature = features[column]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        feature["names"] = names + sorted({*used} - {*names})
        values, blank = {name: at for at, name in enumerate(feature["names"])}, -1
    elif (
        re.search("int|float|double", str(kind))
        and "string" not in str(kind)
        and all(map(str.isdecimal, used))
    ):
        values, blank = {name: int(name) for name in used}, None if "uint" in str(kind) else -1
    else:
        values = {name: name for name in used}
        kind = pyarrow.list_(pyarrow.string()) if is_list else pyarrow.string()
        features.pop(column, None)
    for row in (row for row in rows if len(row.label) > 1 and not is_list):
        row.notes.append("written with no label, since the column holds one class")

    def encode(label: tuple[str, ...]) -> Any:
        cells = [values[name] for name in label]
        return cells if is_list else cells[0] if len(cells) == 1 else blank

    fields = {field.name: field for field in stored} | {column: pyarrow.field(column, kind)}
    return pyarrow.schema(
        fields.values(), {"huggingface": json.dumps(about)} if about else {}
    ), encode


def write_boxes(target: Target, folder: LabeledFolder, rows: list[Row]) -> list[Row]:
    """Returns rows for the boxes that the run had none for, which are left out."""
    root, by_name, more = folder.root, {row.name: row for row in rows}, []
    paths = [document.path.absolute() for document in folder.boxes]
    are_inside = all(path.is_relative_to(root) for path in paths)
    files: dict[str, bytes] = {}
    is_split = len({row.split for row in rows if not row.left_out}) > 1
    for document, path in zip(folder.boxes, paths, strict=True):
        parts = collections.defaultdict(list)
        for photo in (photo for photo in document.photos if photo.file):
            more += _decide(photo, by_name)
            own = [by_name[shape.row] for shape in photo.shapes if shape.is_kept]
            if (
                not own and any(s.row for s in photo.shapes)
            ) or photo.file in folder.findings.unreadable:
                continue
            wanted = [*[root.resolve().name] * (not are_inside), *photo.file.split("/")]
            photo.new_file = target.copy(root / photo.file, *wanted)
            photo.is_renamed = photo.new_file != "/".join(wanted)
            if is_split:
                photo.split = own[0].split if own else photo.split or TRAIN
            for row in own:
                row.new_file = photo.new_file
            parts["" if document.holds_splits else photo.split].append(photo)
        place = path.relative_to(root).parts if are_inside else (path.name,)
        for split, photos in parts.items():
            name = "/".join(place)
            if len(parts) > 1:  # Its name tells the split, and must mention no other.
                stem = "annotations" if split_in_cell(path.stem) else path.stem
                name = "/".join([*place[:-1], f"{stem}_{split}{path.suffix}"])
            written = document.write(photos, name).items()
            files |= {
                target.path(*each.strip("/").split("/"), owner=path): data for each, data in written
            }
    for name, data in files.items():
        target.file(name).write_bytes(data)
    return more


def _decide(photo: Photo, rows: dict[str, Row]) -> list[Row]:
    more = []
    for shape in photo.shapes:
        if (row := rows.get(shape.row)) is None:
            why = f"empty or outside the image: {shape.where}"
            more.append(row := Row(photo.file, shape.classes, left_out=why))
        elif row.is_checked or row.label != row.label_before:
            if len(row.label) != 1:
                row.left_out = row.left_out or "the review gave it no single class"
            elif row.label != shape.classes:
                shape.new_class = row.label[0]
        shape.is_kept = not row.left_out
    for first, second in drawn_twice(photo):
        classes = {
            (each.new_class,) if each.new_class else each.classes for each in (first, second)
        }
        if first.is_kept and second.is_kept and len(classes) == 1:
            second.is_kept, row = False, rows[second.row]
            if first.row == second.row:
                row.notes.append("it was drawn twice, and is kept once")
            else:
                row.left_out = f"drawn twice: {first.row}"
    return more
