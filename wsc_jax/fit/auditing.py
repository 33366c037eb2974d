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
from wsc_jax.fit.audit.findings import ASKED, NEIGHBOURS, Annotator, Findings
from wsc_jax.fit.audit.pictures import count_readable
from wsc_jax.fit.audit.report import audit_files
from wsc_jax.fit.beliefs import Beliefs, read_beliefs, save_listing, subject_of
from wsc_jax.fit.guarantees import true_accuracy
from wsc_jax.fit.model import read_history
from wsc_jax.images.decoding import Decoding
from wsc_jax.labels import WeakLabels
from wsc_jax.neighbours import nearest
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
    whole_page: str = ""  # the one that holds every picture, if it was asked for
    advice: str = ""  # that fine-tuning may do better


def findings_of(
    data: "LabeledFeatures",
    learnt: "Learnt | None",
    task: Mapping[str, Any],
    history: Sequence[Mapping[str, Any]] = (),
    arguments: Sequence[str] = (),
) -> Findings:
    """`task` is the content of the run's `task.json`."""
    folder, labels = data.folder, data.folder.answers.plurality()
    names = ("root", "files", "class_names", "digests", "split", "checked", "excluded", "chosen")
    subject = subject_of(task, folder.files, folder.class_names, labels.candidates)
    facts: dict[str, Any] = {
        **{name: getattr(folder, name) for name in (*names, "group_names", "decoding")},
        **data.inspection.findings,
        "groups": data.groups,
        "group_note": data.group_note,
        "named_groups": folder.groups,
        "labels": labels,
        "unreadable": folder.findings.unreadable,
        "history": history if len(history) > 1 else (),
        "identity": subject + uuid.uuid4().hex,  # so that no two runs' pages share decisions
        "fit_arguments": arguments,
    }
    findings = Findings.of(learnt, **facts) if learnt else Findings.without_model(**facts)
    return with_questions(findings, data.features, learnt.held_out if learnt else None)


def with_questions(
    findings: Findings, features: np.ndarray, beliefs: np.ndarray | None
) -> Findings:
    """With the images to label next, and the blank ones that are nearest to each."""
    from wsc_jax.estimator.asking import rows_to_ask  # `wsc audit` has no need of the estimator.

    labeled, ask = findings.labels.labeled, np.zeros(len(features), int)
    never = findings.settled | findings.outlying | (np.asarray(findings.split) == "test")
    if not len(blank := np.flatnonzero(~labeled & ~never)):
        return findings
    rows = rows_to_ask(
        features, labeled, ASKED, groups=findings.groups, probabilities=beliefs, never=never
    )
    ask[rows] = 1 + np.arange(len(rows))
    near = blank[nearest(features[blank], NEIGHBOURS, np.searchsorted(blank, rows)).index]
    near = np.pad(near, [(0, 0), (0, NEIGHBOURS - near.shape[1])], constant_values=-1)
    return dataclasses.replace(findings, ask=ask, ask_neighbours=near)


def write_audit(run: RunFolder, findings: Findings, all_pictures: bool = False) -> Audit:
    findings = dataclasses.replace(findings, workdir=str(run.path))
    files = audit_files(findings, run.path, all_pictures)
    names = {name: publish(run, name, content) for name, content in files.items()}
    whole_page = names.get("audit-all-pictures.html", "")
    return Audit(findings, names["audit.csv"], names["audit.html"], whole_page)


def audit_run(workdir: str, images: Path | None = None, all_pictures: bool = False) -> Audit:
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
    return write_audit(run, findings, all_pictures)


def audit_again(run: RunFolder, folder: "LabeledFolder", arguments: Sequence[str]) -> Audit:
    """Of a finished run, whose images may have moved."""
    save_listing(run, folder.root, folder.files, folder.findings.unreadable, arguments)
    return write_audit(run, read_findings(run))


def save_findings(
    run: RunFolder,
    findings: Findings,
    data: "LabeledFeatures",
    learnt: "Learnt | None",
    task: Mapping[str, Any],
) -> None:
    people, candidates = findings.annotators, findings.labels.candidates
    fields: dict[str, Any] = {name: getattr(findings, name) for name in _SHARED} | {
        "subject": subject_of(task, findings.files, findings.class_names, candidates),
        "stamp": task.get("stamp", UNSTAMPED),
        "digests": np.array(findings.digests, "S16"),
        "decoding": findings.decoding.to_json(),
        "checked_rate": findings.checked_rate and json.dumps(findings.checked_rate._asdict()),
        "annotators": [each.name for each in people],
        "annotator_answers": [each.answers for each in people],
        "annotator_accuracy": [each.accuracy for each in people],
        "annotator_confusion": [each.confusion for each in people if each.confusion is not None],
    }
    if learnt:
        rows = np.flatnonzero(data.taught.labeled & ~findings.mask(findings.chosen))
        fields |= {
            "log_probabilities": np.log(np.maximum(learnt.held_out, 1e-30)),
            "predicted": learnt.predicted,
            "confidence": learnt.probabilities[np.arange(len(candidates)), learnt.predicted],
            "error_rate": [learnt.verdict.error_rate, *learnt.verdict.interval],
            "true_accuracy": true_accuracy(
                learnt.probabilities[rows], data.folder, rows, data.groups[rows]
            ),
        }
    Beliefs(**fields).save(run)
    save_listing(run, findings.root, findings.files, findings.unreadable, findings.fit_arguments)


def read_findings(run: RunFolder, images: Path | None = None) -> Findings:
    listing, labels, beliefs = read_beliefs(run)
    found: dict[str, Any] = {name: getattr(beliefs, name) for name in _SHARED} | {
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
        root=images.parent if images and images.is_file() else images or Path(listing["root"]),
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
