"""The results of MTurk and Toloka, and Open Images' labels."""

import re

from wsc_jax.fit.intake.nested import open_labels
from wsc_jax.fit.intake.source import Claim, Source

_SIGNATURES = (
    ("WorkerId", "AssignmentStatus"),
    ("ASSIGNMENT:worker_id",),
    ("ImageID", "LabelName", "Confidence"),
)
_ANSWER = re.compile(r"answer[. ].+|output:.+|label[ _]?name", re.IGNORECASE)


def read(source: Source) -> Claim | None:
    is_named = source.options.format == "crowd"
    signatures = (*_SIGNATURES, *[("status",), ("confidence",)] * is_named)
    if not any(source.header_with(*headers) for headers in signatures):
        return None
    table, file, *_ = source.sheet()
    table = open_labels(table, source.options)
    named = [at for at, name in enumerate(table.header) if name]
    answers = [at for at in named if _ANSWER.fullmatch(table.path(at))]
    # The buttons of one question are columns such as Answer.pet.cat and Answer.pet.dog.
    rows = {tuple(row.cell(at).lower() for at in answers) for row in table.rows}
    are_buttons = len(answers) > 1 and set().union(*rows) <= {"true", "false", ""}
    has_one_name = len({table.name(at).split(".")[:2][-1] for at in answers}) == 1
    are_buttons &= has_one_name or all(row.count("true") == 1 for row in rows if any(row))
    return Claim(
        table,
        file,
        answers,
        cells="ticks" if are_buttons and not source.options.label_columns else "names",
        statuses=table.headed("Reject"),  # where the requester of an MTurk batch writes a reason
        separators=("|",) * bool(table.headed("LabelName")),  # Its classes are such as /m/01yrx.
    )
