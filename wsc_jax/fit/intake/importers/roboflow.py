"""Roboflow's _classes.csv: a column of 0 and 1 for each class, and one for the unlabeled images."""

import re

from wsc_jax.fit.intake.source import Claim, Source


def read(source: Source) -> Claim | None:
    is_renamed = re.search(r"\.rf\.[0-9a-f]{32}\.", source.text[: 2**16])
    is_named = source.path.stem.lower() == "_classes" or source.options.format == "roboflow"
    if not ((is_renamed or is_named) and source.header_with("filename")):
        return None
    table, file, *_ = source.sheet()
    blank = [at for at in table.headed("Unlabeled") if not source.options.is_kept(table.name(at))]
    ticks = [at for at in range(table.width) if {*table.column(at)} <= {"0", "1", ""}]
    classes = [at for at in ticks if at not in blank]
    return Claim(table, file, classes, cells="ticks") if len(ticks) > 1 else None
