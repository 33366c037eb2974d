"""Labels that are the names of folders, with or without train/, val/ and test/ around them."""

import collections
import contextlib

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.options import SheetOptions
from wsc_jax.fit.intake.paths import FileIndex
from wsc_jax.fit.intake.spelling import class_key, spaced
from wsc_jax.fit.intake.splits import split_folder_of, split_named
from wsc_jax.fit.intake.statements import Reading, Statement
from wsc_jax.images.listing import visible_entries
from wsc_jax.images.sources import digest_of

NO_LABEL = "no_label"  # where CVAT puts the images that have none
# As the only folder, these say where the images are kept and not what they show.
_CONTAINERS = {"data", "dataset", "files", "image", "images", "img", "imgs", "photos", "pictures"}


def read_subfolders(index: FileIndex, options: SheetOptions) -> Reading:
    files = collections.defaultdict(list)
    for file in index.files:
        if "/" in file:
            files[file.rpartition("/")[0]].append(file)
    reading = Reading()
    splits = {} if options.format == "folders" else _split_folders(index)
    homes = _class_folders(list(files), splits, reading.notes)
    names = {home: home.rpartition("/")[2] for home in homes.values()}
    if len(set(names.values())) == 1:
        _check_depth(homes, splits, index)
        name = next(iter(names.values()))
        if name.casefold() in _CONTAINERS and not options.is_kept(name):
            reading.notes.append(f"{name!r} is not read as a class. If it is one, give --keep.")
            homes = {}
    for folder, members in files.items():
        if split := splits.get(split_folder_of(f"{folder}/", splits)):
            reading.splits |= dict.fromkeys(members, split)
        if folder in homes and not _means_no_label(name := names[homes[folder]], options):
            classes = (name,)
            reading.statements += [Statement(file, classes) for file in members]

    reading.covered = {statement.file for statement in reading.statements}
    is_cvat = any(folder.rpartition("/")[2] == NO_LABEL for folder in files)
    if options.format == "cvat" or (is_cvat and options.format == "auto"):
        _join_copies(reading, index)
    nested = [folder for folder in homes if folder != homes[folder] and folder not in splits]
    if nested:
        example = files[nested[0]][0]
        reading.notes.append(f"The folder {homes[nested[0]]} is the class, also of {example}.")
    if not reading.statements:
        reading.notes.append(
            "No image has a label. Give a sheet with --labels, or use class subfolders."
        )
    if options.format != "folders":
        reading.notes += [
            f"The folder {name!r} is read as a class, and trained on. If it is a split, move the "
            "class folders beside it into a folder named train."
            for name in sorted(set(names.values()))
            if split_named(name) and name.casefold() != "train"
        ]
    if empty := _empty_folders(set(homes.values()), index):
        reading.notes.append(f"Folders with no images, which are no classes: {', '.join(empty)}.")
    return reading


def _join_copies(reading: Reading, index: FileIndex) -> None:
    """CVAT saves an image with several labels in the folder of each. They are its candidates."""
    copies: dict[tuple[str, str], dict[int, str]] = collections.defaultdict(dict)
    for at, (file, (name,), *_) in enumerate(reading.statements):
        with contextlib.suppress(UserError):  # Earlier versions put the label before the name.
            key = file.rpartition("/")[2].removeprefix(f"{name}_"), digest_of(index.root / file)
            copies[key][at] = name
    joined = {at: names for c in copies.values() if len(names := {*c.values()}) > 1 for at in c}
    for at, names in joined.items():
        reading.statements[at] = Statement(reading.statements[at].file, tuple(sorted(names)))
    if joined:
        reading.notes.append(
            "Copies in several class folders have all those classes as candidates. To read each by "
            "its own folder, give --format folders."
        )


def _means_no_label(name: str, options: SheetOptions) -> bool:
    if options.is_kept(name):
        return False
    return name == NO_LABEL or not spaced(name) or options.is_blank(name, literal=True)


def _split_folders(index: FileIndex) -> dict[str, str]:
    """With a test/ that lies among the classes, and repeats them."""
    tops = {class_key(folder) for folder in index.folders if "/" not in folder}
    inner = (folder.split("/") for folder in index.folders if folder.count("/") == 1)
    among = {
        top: split
        for top, name in inner
        if (split := split_named(top)) and not split_named(name) and class_key(name) in tops
    }
    return among | index.split_folders


def _class_folders(folders: list[str], splits: dict[str, str], notes: list[str]) -> dict[str, str]:
    """For each folder of images that has a class, the folder that is named after that class."""
    homes, outside = {}, []
    tops = {folder.partition("/")[0] for folder in folders}
    for folder in folders:
        split = split_folder_of(f"{folder}/", splits)
        below = folder[len(split) + 1 :].split("/")
        if not split:
            outside.append(folder)
        elif "/" in split and len(tops) > 1 and folder == split:  # cat/train/
            homes[folder] = split.rpartition("/")[0]
        else:
            # Unpacking train.zip into train/ gives train/train/.
            depth = 2 if below[0] == split.rpartition("/")[2] and _only_child(split, folders) else 1
            if len(below) >= depth and below[0]:
                homes[folder] = "/".join([split, *below[:depth]])
    if outside and splits and not homes:
        raise UserError(
            f"{next(iter(splits))} looks like a split, but {outside[0]} beside it like a class. If "
            "all are classes, give --format folders; otherwise give a sheet with --labels."
        )
    classes = {class_key(home.rpartition("/")[2]) for home in homes.values()}
    classes_are_outermost = not splits or any("/" not in home for home in homes.values())
    strays = set()
    for folder in outside:
        top = folder.partition("/")[0]
        if classes_are_outermost or class_key(top) in classes or "train" not in splits.values():
            homes[folder] = top
        else:
            strays.add(top)
    if strays:
        notes.append(f"Images beside the splits have no label: {', '.join(sorted(strays))}.")
    return homes


def _only_child(split: str, folders: list[str]) -> bool:
    """False of train/train/ beside train/car/, where the inner one is a class."""
    inside = (folder[len(split) + 1 :] for folder in folders if folder.startswith(f"{split}/"))
    first = next(inside).partition("/")[0]
    return all(path.partition("/")[0] == first for path in inside)


def _check_depth(homes: dict[str, str], splits: dict[str, str], index: FileIndex) -> None:
    for folder, home in homes.items():
        if folder != home and folder not in splits:
            raise UserError(
                f"The class folders seem to be one level down, as in {folder}. "
                f"Give {index.root / home} as the image folder, or a sheet with --labels."
            )


def _empty_folders(homes: set[str], index: FileIndex) -> list[str]:
    parents = sorted({home[: home.rfind("/") + 1] for home in homes})
    return [
        parent + entry.name
        for parent in parents
        for entry in visible_entries(index.root / parent)
        if entry.is_dir(follow_symlinks=False) and parent + entry.name not in index.folders
    ]
