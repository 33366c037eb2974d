"""Lines of a file name and its labels with spaces between, such as `a.png 0 2`, as Caffe has."""

import re

from wsc_jax.fit.intake.layout import lay_out
from wsc_jax.fit.intake.source import Claim, Source
from wsc_jax.fit.intake.table import Row, Table, limited, sample
from wsc_jax.images.listing import IMAGE_SUFFIXES

_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES))
_NAME_FIRST = re.compile(rf'("[^"]+"\S*|.+?(?:{_SUFFIX})(?= |$)|\S+)(?: +(.*))?', re.IGNORECASE)


def read(source: Source) -> Claim | None:
    table, index = source.table, source.index
    cut = (cell for row in sample(table.rows) if len(row.cells) > 1 for cell in row.cells)
    if table.kind != "csv" or any(map(index.find, cut)):
        return None
    rows = []
    for number, line in enumerate(map(str.strip, source.text.split("\n")), 1):
        if match := _NAME_FIRST.fullmatch(line):
            rest = [cell for row in source.parse(match[2] or "", " ") for cell in row.cells if cell]
            rows.append(Row(number, [match[1].replace('"', ""), *rest]))
    named = [row.cells for row in rows if index.may_name_image(row.cells[0])]
    if not any(len(cells) > 1 and index.find(cells[0]) for cells in named):
        return None
    # What varies in length is no table. The rest of a line is its classes, or a name with spaces.
    if len({len(cells) for cells in named} - {1}) > 1:
        between = "|" if all(cell.isdecimal() for cells in named for cell in cells[1:]) else " "
        rows = [Row(number, [cells[0], between.join(cells[1:])]) for number, cells in rows]
    return Claim(*lay_out(Table([], limited(rows), "csv", " "), source.options, index))
