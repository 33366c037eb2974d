"""What every box format is read into, and written from."""

import contextlib
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, tostring

from wsc_jax.errors import UserError


@dataclasses.dataclass(slots=True)
class Shape:
    points: Sequence[float]  # x, y, x, y and so on, from the top left corner of the image
    classes: tuple[str, ...]
    where: str  # its place in its file, for messages
    node: Any  # what stands for it in the format's own data
    annotator: str = ""
    row: str = ""  # its name; none if it is empty or outside its image
    is_kept: bool = True  # These two are for writing.
    new_class: str = ""

    def __post_init__(self) -> None:
        self.points = list(map(float, self.points))
        if len(self.points) % 2 or not all(abs(each) < 1e9 for each in self.points):
            raise ValueError("its coordinates must be pairs of finite numbers")


@dataclasses.dataclass(slots=True)
class Photo:
    cells: Sequence[str]  # what may name its image, the likeliest first
    size: tuple[float, float]  # the width and height that the points refer to; 0 if not stated
    node: Any
    shapes: list[Shape] = dataclasses.field(default_factory=list)
    split: str = ""
    is_relative: bool = False  # the points are in units of `size`, whatever the image's own
    file: str = ""  # its image, once that is found
    new_file: str = ""  # for writing: its image's path in the new data set
    is_renamed: bool = False  # so that its cells no longer name it


class Document(NamedTuple):
    tool: str
    path: Path
    photos: list[Photo]
    # The format's files for some of the photos, by their paths, given the path of the whole.
    write: Callable[[list[Photo], str], dict[str, bytes]]
    holds_splits: bool = False  # or else each split needs a file of its own
    others: int = 0  # shapes that are no boxes, such as points


@contextlib.contextmanager
def naming(path: Path, where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, ParseError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"Cannot read {where} of {path}: {problem}. Mend it there.") from None


def rectangle(
    left: float, top: float, width: float, height: float, degrees: float = 0, pivot: float = 0.5
) -> list[float]:
    """Its corners, turned clockwise about its centre, or with `pivot=0` about its first corner."""
    if width <= 0 or height <= 0:
        return []
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x0, y0 = left + pivot * width, top + pivot * height
    arms = [((a - pivot) * width, (b - pivot) * height) for a in (0, 1) for b in (0, 1)]
    return [each for x, y in arms for each in (x0 + x * cos - y * sin, y0 + x * sin + y * cos)]


def json_bytes(content: Any) -> bytes:
    return json.dumps(content).encode()  # ASCII, since pycocotools reads in the locale's encoding


def xml_bytes(root: Element) -> bytes:
    return tostring(root, "utf-8", xml_declaration=True)
