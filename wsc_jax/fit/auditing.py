"""A run's audit: from what was learnt to stored beliefs, and from those to its files."""

import dataclasses
import json
import logging
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.estimator.spot_check import CheckedRate
from wsc_jax.fit.audit.findings import Annotator, Findings
from wsc_jax.fit.audit.pictures import count_readable
from wsc_jax.fit.audit.report import audit_files
from wsc_jax.fit.beliefs import Beliefs, save_listing, subject_of
from wsc_jax.fit.beliefs import read_beliefs as read_typed_beliefs
from wsc_jax.fit.model import read_history
from wsc_jax.images.decoding import Decoding
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.upgrade import UNSTAMPED
from wsc_jax.store.written import publish

if TYPE_CHECKING:
    from wsc_jax.estimator.learning import Learnt
    from wsc_jax.fit.inputs import LabeledFeatures
    from wsc_jax.fit.intake import LabeledFolder

logger = logging.getLogger(__name__)

_SHARED = {field.name for field in dataclasses.fields(Beliefs)} & {
    field.name for field in dataclasses.fields(Findings)
}


class Audit(NamedTuple):
    """Findings, and the names that their table and their page got in the run folder."""

    findings: Findings
    table: str
    page: str


def findings_of(
    data: "LabeledFeatures",
    learnt: "Learnt",
    task: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]] = (),
    arguments: Sequence[str] = (),
) -> Findings:
    """`task` is the content of the run's `task.json`."""
    folder, labels = data.folder, data.folder.answers.plurality()
    facts = ("root", "files", "class_names", "digests", "split", "checked", "excluded")
    subject = subject_of(task, folder.files, folder.class_names, labels.candidates)
    return Findings.of(
        learnt,
        data.inspection,
        **{name: getattr(folder, name) for name in (*facts, "groups", "group_names")},
        named_groups=folder.groups,
        labels=labels,
        unreadable=folder.findings.unreadable,
        history=history if len(history) > 1 else (),
        identity=subject + uuid.uuid4().hex,  # so that no two runs' pages share decisions
        fit_arguments=arguments,
    )


def write_audit(run: RunFolder, findings: Findings) -> Audit:
    files = audit_files(dataclasses.replace(findings, workdir=str(run.path)), run.path)
    names = {name: publish(run, name, content) for name, content in files.items()}
    return Audit(findings, names["audit.csv"], names["audit.html"])


def audit_run(workdir: str, images: Path | None = None) -> Audit:
    """Writes a run's audit again. `images` is the image folder, if it has moved."""
    run = RunFolder(workdir)
    findings = read_findings(run, images)
    if findings.root is None or not findings.root.is_dir():
        raise UserError(
            f"There are no images in {findings.root}. Say where they are now with --images."
        )
    found, wanted = count_readable(findings)
    if found < wanted:
        problem = (
            f"Only {found:,} of the page's {wanted:,} images are in {findings.root} as they were "
            "audited. The others are missing, or have been changed or replaced."
        )
        if 2 * found < wanted and run.has("audit.html"):
            raise UserError(
                f"{problem} audit.html is left as it is. Give their folder to --images."
            )
        logger.warning(
            f"{problem} They have no picture, or the one that was audited. To judge the new ones, "
            "run `wsc fit` with another --workdir."
        )
    return write_audit(run, findings)


def audit_again(run: RunFolder, folder: "LabeledFolder", arguments: Sequence[str]) -> Audit:
    """Of a finished run, whose images may have moved."""
    save_listing(run, folder.root, folder.files, folder.findings.unreadable, arguments)
    return write_audit(run, read_findings(run))


def save_findings(
    run: RunFolder, findings: Findings, learnt: "Learnt", task: Mapping[str, Any]
) -> None:
    people, candidates = findings.annotators, findings.labels.candidates
    fields = {name: getattr(findings, name) for name in _SHARED} | {
        "subject": subject_of(task, findings.files, findings.class_names, candidates),
        "stamp": task.get("stamp", UNSTAMPED),
        "log_probabilities": np.log(learnt.held_out),
        "predicted": learnt.predicted,
        "digests": np.array(findings.digests, "S16"),
        "decoding": findings.decoding.to_json(),
        "error_rate": [learnt.verdict.error_rate, *learnt.verdict.interval],
        "checked_rate": findings.checked_rate and json.dumps(findings.checked_rate._asdict()),
        "annotators": [each.name for each in people],
        "annotator_answers": [each.answers for each in people],
        "annotator_accuracy": [each.accuracy for each in people],
        "annotator_confusion": [each.confusion for each in people if each.confusion is not None],
    }
    Beliefs(**fields).save(run)
    save_listing(run, findings.root, findings.files, findings.unreadable, findings.fit_arguments)


def read_findings(run: RunFolder, images: Path | None = None) -> Findings:
    listing, labels, beliefs = read_typed_beliefs(run)
    found = {name: getattr(beliefs, name) for name in _SHARED} | {
        "digests": None if beliefs.digests is None else beliefs.digests.astype(str).tolist(),
        "group_names": () if beliefs.group_names is None else beliefs.group_names.tolist(),
        "annotators": _annotators(beliefs),
        "decoding": Decoding.from_json(beliefs.decoding),
        "checked_rate": beliefs.checked_rate and CheckedRate.from_json(beliefs.checked_rate),
    }
    if beliefs.error_rate is not None:
        rate, low, high = beliefs.error_rate.tolist()
        found |= {"estimated_error_rate": rate, "error_rate_interval": (low, high)}
    history = read_history(run)
    return Findings(
        root=images or Path(listing["root"]),
        files=listing["files"],
        class_names=labels["class_names"].tolist(),
        labels=WeakLabels(labels["candidates"], labels["labeled"]),
        history=history if len(history) > 1 else (),
        unreadable=listing["unreadable"],
        fit_arguments=listing["arguments"],
        **found,
    )


def _annotators(beliefs: Beliefs) -> list[Annotator]:
    columns = (beliefs.annotators, beliefs.annotator_answers, beliefs.annotator_accuracy)
    rows = zip(*(column.tolist() for column in columns if column is not None), strict=True)
    confusions = iter(() if beliefs.annotator_confusion is None else beliefs.annotator_confusion)
    people = [Annotator(name, count, share, next(confusions, None)) for name, count, share in rows]
    return [person for person in people if person.name]


def read_beliefs(run: RunFolder) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """For `evaluate`, until it takes the type."""
    listing, labels, beliefs = read_typed_beliefs(run)
    return listing, labels, {name: x for name, x in vars(beliefs).items() if x is not None}
