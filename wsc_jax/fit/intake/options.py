"""What the user can say about a sheet, and how large one may be."""

import codecs
import dataclasses
import functools
from collections.abc import Callable

from wsc_jax.errors import UserError, check_choice
from wsc_jax.fit.intake.spelling import class_key, is_missing_value, spaced, tidy

MAX_BYTES = 256 * 2**20  # of a text file, or of a workbook once unpacked
MAX_ROWS = 2_000_000  # below the header
MAX_COLUMNS = 2_000
MAX_CLASSES = 10_000
FORMATS = (
    *("auto", "sheet", "label-studio", "one-hot", "counts"),
    *("crowd", "huggingface", "cvat", "folders"),
)


@dataclasses.dataclass(frozen=True)
class SheetOptions:
    """Each field settles one ambiguity. Left empty, it is worked out from the sheet."""

    file_column: str = ""  # a header, or a position counted from 1
    label_columns: tuple[str, ...] = ()  # likewise, one for each annotator
    worksheet: str = ""  # of an xlsx workbook
    encoding: str = ""  # of a text file
    separators: tuple[str, ...] = ()  # what divides the classes in a cell, besides "|"
    format: str = "auto"  # one of FORMATS
    annotator_column: str = ""  # who gave each row's answer
    ignored_columns: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()  # texts that mean no label
    keep: tuple[str, ...] = ()  # texts that are a class, just as they are written
    match_names: bool = False  # a row fits an image even if it puts it in another folder
    group_column: str = ""  # which subject each image shows; never worked out
    classes: tuple[str, ...] = ()  # that may have no label yet

    def __post_init__(self) -> None:
        check_choice("--format", self.format, FORMATS)
        for text in self.keep:
            if self.is_blank(text, literal=True):
                raise UserError(f"{text!r} is given to both --blank and --keep. Choose one.")
        if "" in self.separators:
            raise UserError("--separator is empty. To split cells at '|' only, give '|'.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UserError(
                f"--encoding is {self.encoding!r}, which is not a known encoding. "
                "Common ones are utf-8, utf-16, cp1252, cp1251, shift_jis and gbk."
            ) from None

    @functools.cached_property
    def _blank_keys(self) -> set[str]:
        return {class_key(tidy(text)) for text in self.blank}

    @functools.cached_property
    def kept(self) -> set[str]:
        return set(map(spaced, self.keep))

    @property
    def describes_a_sheet(self) -> bool:
        """Whether any option is set that has no meaning for class subfolders."""
        return bool(self.columns or self.separators or self.worksheet or self.encoding) or (
            self.match_names
        )

    @property
    def columns(self) -> list[tuple[str, str]]:
        """Each column that is named, after its flag."""
        named = {
            "--file-column": (self.file_column,),
            "--label-column": self.label_columns,
            "--annotator-column": (self.annotator_column,),
            "--group-column": (self.group_column,),
            "--ignore-column": self.ignored_columns,
        }
        return [(flag, name) for flag, names in named.items() for name in names if name]

    def with_columns(self, keep: Callable[[str, str], bool]) -> "SheetOptions":
        """These options, with only those of `columns` that `keep` is true of."""

        def kept(wanted: str) -> tuple[str, ...]:
            return tuple(name for flag, name in self.columns if flag == wanted and keep(flag, name))

        return dataclasses.replace(
            self,
            file_column="".join(kept("--file-column")),
            label_columns=kept("--label-column"),
            annotator_column="".join(kept("--annotator-column")),
            group_column="".join(kept("--group-column")),
            ignored_columns=kept("--ignore-column"),
        )

    def is_kept(self, text: str) -> bool:
        return bool(self.keep) and spaced(text) in self.kept

    def is_blank(self, text: str, literal: bool = False) -> bool:
        """Whether `text` means no label. A `literal` name, such as a folder's, needs --blank."""
        if self.blank and class_key(tidy(text)) in self._blank_keys:
            return True
        return not literal and is_missing_value(text) and not self.is_kept(text)
