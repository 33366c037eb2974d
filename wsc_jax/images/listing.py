"""Finding the images of a data set: files in a folder, or the rows of its Parquet files."""

import collections
import contextlib
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wsc_jax.errors import UserError
from wsc_jax.images.decoding import is_dicom

logger = logging.getLogger(__name__)

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".heic", ".heif", ".hif", ".j2k", ".apng", ".mpo"}
    | {".dcm", ".dicom"}
)
_UNREAD_SUFFIXES = frozenset(
    {".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".dng", ".orf", ".rw2", ".raf", ".pef", ".srw"}
    | {".raw", ".psd", ".xcf", ".svg", ".eps", ".jxl", ".jxr", ".exr", ".hdr", ".tga", ".ico"}
    | {".pcx", ".dds", ".qoi", ".pfm", ".nii", ".nrrd", ".mha", ".mhd", ".mrc", ".fits", ".fit"}
    | {".svs", ".ndpi", ".mrxs", ".czi", ".nd2", ".lif", ".lsm", ".oib", ".dm3", ".dm4"}
)
_TEXT_SUFFIXES = frozenset({".txt", ".xml", ".json", ".csv"})  # too many to be worth opening
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
# Where archives and file servers keep thumbnails, snapshots and deleted files, in lower case.
_SYSTEM_FOLDERS = frozenset(
    {"__macosx", "@eadir", "@__thumb", "@tmp", "#recycle", "@recycle", "@recycle.bin"}
    | {"$recycle.bin", "#snapshot", "~snapshot", "@recently-snapshot", "lost+found"}
    | {"system volume information", "network trash folder"}
    | {"audit-previews"}  # and where an audit keeps its own
)
_RECORDS = {"written.json": "digests", "report.json": "files"}  # and the key that names the files


class Listing(NamedTuple):
    root: Path  # a folder
    names: list[str]  # sorted; see `sources`
    skipped: dict[str, str]  # files that look like images and are not read, and why


def find_images(path: Path | str) -> Listing:
    """Of one image, one Parquet file, or a folder of either with its subfolders.

    A folder that has both is read by its Parquet files if they hold more images than lie beside
    them. The pictures that wsc_jax has written there, such as a run's previews, are left out.
    """
    path = Path(path)
    if not os.path.isfile(path):
        listing = _sorted_out(path, sorted(files_in(path)))
    elif path.suffix.lower() == ".parquet":
        listing = _sorted_out(path.parent, [path.name])
    else:
        listing = Listing(path.parent, [path.name], {})
    if not listing.names:
        example = "".join(f" ({name}: {why})" for name, why in [*listing.skipped.items()][:1])
        raise UserError(
            f"{path} holds no images{example}. Give a folder of JPEG, PNG or similar files, or "
            "Parquet files with the images inside."
        )
    return listing


def list_images(folder: Path | str) -> list[str]:
    """The names of a folder's images, if it has any. Those that are skipped are logged."""
    _, names, skipped = _sorted_out(Path(folder), sorted(files_in(Path(folder))))
    for name, reason in [*skipped.items()][:1]:
        logger.warning(f"{len(skipped):,} file(s) are not read, such as {name!r}: {reason}.")
    return names


def _sorted_out(root: Path, files: list[str]) -> Listing:
    names, tables, skipped = [], [], {}
    for file in files:
        suffix = os.path.splitext(file.lower().removesuffix(".gz"))[1]
        if suffix in _UNREAD_SUFFIXES or (suffix in IMAGE_SUFFIXES and file.endswith(".gz")):
            skipped[file] = "its format is not read; convert it to PNG or TIFF"
        elif suffix in IMAGE_SUFFIXES:
            names.append(file)
        elif suffix == ".parquet":
            tables.append(file)
        elif suffix not in _TEXT_SUFFIXES and not file.upper().endswith("DICOMDIR"):
            start = _start_of(root / file)
            if is_dicom(start):  # Scanners give their files no suffix.
                names.append(file)
            elif start.startswith(_SIGNATURES) or start[8:12] == b"WEBP":
                skipped[file] = "its name does not end as an image's does; rename it"
    if tables:
        from wsc_jax.images.parquet import row_names  # Importing pyarrow takes time.

        inside = {table: row_names(root, table) for table in tables}
        if len(rows := [row for each in inside.values() for row in each]) > len(names):
            skipped |= dict.fromkeys(names, "the images in the Parquet files are read instead")
            return Listing(root, sorted(rows), skipped)
        skipped |= {each: "the image files are read instead" for each in tables if inside[each]}
    return Listing(root, names, skipped)


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():  # Opening a pipe would wait.
            with path.open("rb") as stream:
                return stream.read(132)
    return b""


def files_in(root: Path) -> Iterator[str]:
    """POSIX paths from `root`, without hidden files and those that wsc_jax has written."""
    if not os.path.isdir(root):
        try:
            root.stat()
            problem = "is a file"
        except OSError as error:
            is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            problem = "does not exist" if is_missing else f"cannot be read ({error.strerror})"
        raise UserError(f"{root} {problem}. Give the folder that holds the images.")
    visited = set(root.resolve().parents)
    pending = collections.deque([(root, "")])
    while pending:
        directory, prefix = pending.popleft()
        if directory.resolve() in visited:
            continue
        visited.add(directory.resolve())
        entries = visible_entries(directory)
        results = _results_among(entries)
        for entry in entries:
            if entry.name in results:
                continue
            if _is_folder(entry):
                # Links wait, so that a folder reached both ways is listed under its real name.
                enqueue = pending.append if entry.is_symlink() else pending.appendleft
                enqueue((Path(entry), f"{prefix}{entry.name}/"))
            else:
                yield prefix + entry.name


def visible_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(
            f"Cannot list {directory}: {error.strerror}. Make it readable or move it away."
        ) from error
    return [
        entry
        for entry in entries
        if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FOLDERS
    ]


def _results_among(entries: list[os.DirEntry[str]]) -> set[str]:
    """The names of the pictures that a run or a report has written into a folder.

    The rest of such a folder is still read, since `--workdir` may name one that holds data.
    """
    names: set[str] = set()
    for record in (entry for entry in entries if entry.name in _RECORDS):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads(Path(record).read_bytes())
            names.update(content[_RECORDS[record.name]] if "format_version" in content else ())
    if any(entry.name == "labels.npz" for entry in entries):  # A run's record may be damaged.
        names.add("confusion.png")
    return names


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """Only a link needs another call to the file system, and it may be a loop."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
