"""The sheets of the review page. Earlier pages wrote `checked` and `excluded`, and no more."""

from wsc_jax.fit.intake.source import Claim, Source


def read(source: Source) -> Claim | None:
    table = source.header_with("file", "label", "reviewed", "label_before")
    if not table and not source.is_first:
        table = source.header_with("file", "label", "checked", "excluded")
        table = table if table and len(table.header) == 4 + len(table.headed("split")) else None
    return Claim(table, table.headed("file")[0], table.headed("label")[:1]) if table else None
