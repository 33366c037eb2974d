"""The results of MTurk and Toloka, and Open Images' labels."""

import re

from wsc_jax.fit.intake.nested import open_labels
from wsc_jax.fit.intake.source import Claim, Source

_SIGNATURES = (
    ("WorkerId", "AssignmentStatus"),
    ("INPUT:*", "OUTPUT:*"),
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
    is_open_images = bool(table.headed("LabelName"))
    return Claim(
        table,
        file,
        answers,
        no_labels=[at for at in named if re.match(r"(?i)(input|golden|hint)[.:]", table.path(at))],
        cells="ticks" if are_buttons and not source.options.label_columns else "names",
        annotators=table.headed("Source") * is_open_images,  # so its labels are one answer
        statuses=table.headed("Reject"),  # where the requester of an MTurk batch writes a reason
        separators=("|",) * is_open_images,  # Its classes are such as /m/01yrx.
        boxes=answers if table.headed("XMin") else (),
    )
