"""What the user can say about a sheet, and how large one may be."""

import codecs
import dataclasses

from wsc_jax.errors import UserError

MAX_BYTES = 256 * 2**20  # of a text file, or of a workbook once unpacked
MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CLASSES = 10_000


@dataclasses.dataclass(frozen=True)
class SheetOptions:
    """Each field settles one ambiguity. Left empty, it is worked out from the sheet."""

    file_column: str = ""  # a header, or a position counted from 1
    label_columns: tuple[str, ...] = ()  # likewise, one for each annotator
    worksheet: str = ""  # of an xlsx workbook
    encoding: str = ""  # of a text file
    separators: tuple[str, ...] = ()  # what divides the classes in a cell, besides "|"

    def __post_init__(self) -> None:
        if "" in self.separators:
            raise UserError("--separator is empty. To split cells at '|' only, give '|'.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UserError(
                f"--encoding is {self.encoding!r}, which is not a known encoding. "
                "Common ones are utf-8, utf-16, cp1252, cp1251, shift_jis and gbk."
            ) from None
