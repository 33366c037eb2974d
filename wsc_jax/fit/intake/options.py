"""What the user can say about the labels."""

import codecs
import dataclasses
import functools

from wsc_jax.errors import UserError, check_choice
from wsc_jax.fit.intake.importers import IMPORTERS
from wsc_jax.fit.intake.spelling import cell_key, is_missing_value, spaced

FORMATS = ("auto", "folders", "sheet", "one-hot", "counts", *IMPORTERS)


@dataclasses.dataclass(frozen=True)
class SheetOptions:
    """Each field settles one ambiguity. Left empty, it is worked out from the sheet."""

    file_column: str = ""  # a header, or a position counted from 1
    label_columns: tuple[str, ...] = ()  # likewise, one for each annotator
    worksheet: str = ""  # of a workbook
    encoding: str = ""  # of text that is not Unicode
    separators: tuple[str, ...] = ()  # what divides the classes in a cell, besides "|"
    format: str = "auto"  # one of FORMATS
    annotator_column: str = ""  # who gave each row's answer
    ignored_columns: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()  # texts that mean no label
    keep: tuple[str, ...] = ()  # texts that are a class, just as they are written
    match_names: bool = False  # a row fits an image even if it puts it in another folder
    group_column: str = ""  # which subject each image shows; never worked out
    classes: tuple[str, ...] = ()  # that may have no label yet
    later_sheets: str = "auto"  # whether their answers "add" to the earlier ones, or "replace" them
    boxes: bool | None = None  # whether a row is a box, or a whole image

    def __post_init__(self) -> None:
        check_choice("--format", self.format, FORMATS)
        check_choice("--later-sheets", self.later_sheets, ("auto", "add", "replace"))
        for text in self.keep:
            if self.is_blank(text, literal=True):
                raise UserError(f"{text!r} is given to both --blank and --keep. Choose one.")
        if "" in self.separators:
            raise UserError("--separator is empty. To split cells at '|' only, give '|'.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise UserError(f"--encoding is {self.encoding!r}, not a known encoding.") from None

    @functools.cached_property
    def kept(self) -> set[str]:
        return set(map(spaced, self.keep))

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each column that is named, after the word that its flag starts with."""
        named = {
            "file": (self.file_column,),
            "label": self.label_columns,
            "annotator": (self.annotator_column,),
            "group": (self.group_column,),
            "ignore": self.ignored_columns,
        }
        return [(flag, name) for flag, names in named.items() for name in names if name]

    def is_kept(self, text: str) -> bool:
        return bool(self.keep) and spaced(text) in self.kept

    def is_blank(self, text: str, literal: bool = False) -> bool:
        """Whether `text` means no label. A `literal` name, such as a folder's, needs --blank."""
        if self.blank and cell_key(text) in map(cell_key, self.blank):
            return True
        return not literal and is_missing_value(text) and not self.is_kept(text)
