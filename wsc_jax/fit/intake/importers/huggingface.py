"""Hugging Face's metadata.csv, .jsonl or .parquet, which may hold captions and boxes too."""

import re

from wsc_jax.errors import UserError
from wsc_jax.fit.intake.nested import open_labels
from wsc_jax.fit.intake.source import Claim, Source

_OTHER_TASKS = re.compile(r"text|caption|prompt|additional.feature|objects(\..*)?", re.IGNORECASE)


def read(source: Source) -> Claim | None:
    is_named = source.path.stem.lower() == "metadata" or source.options.format == "huggingface"
    if not (is_named and source.header_with("file_name")):
        return None
    table, file, *_ = source.sheet()
    others = [at for at, name in enumerate(table.header) if _OTHER_TASKS.fullmatch(name)]
    if len(others) == table.width - 1 > 0 and not source.options.label_columns:
        raise UserError("its columns look like captions or boxes. Name one with --label-column.")
    return Claim(open_labels(table, source.options), file, no_labels=others)
