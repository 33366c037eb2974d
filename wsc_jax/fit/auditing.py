"""A run's audit: the beliefs that are stored for it, and its files."""

import hashlib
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
from wsc_jax.fit.model import read_history
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder, array_bytes, json_bytes
from wsc_jax.store.written import publish

if TYPE_CHECKING:
    from wsc_jax.estimator.learning import Learnt
    from wsc_jax.fit.inputs import LabeledFeatures

logger = logging.getLogger(__name__)

_BY_ROW = (
    *("score", "outlier_score", "is_outlier", "duplicate_group", "checked", "excluded"),
    *("is_disputed", "groups"),
)
_RUN_ID = 32  # hex digits at the end of an identity, so that no two runs' pages share decisions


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
    subject = _subject(task, folder.files, folder.class_names, labels.candidates)
    return Findings.of(
        learnt,
        data.inspection,
        **{name: getattr(folder, name) for name in (*facts, "groups", "group_names")},
        labels=labels,
        unreadable=folder.findings.unreadable,
        history=history if len(history) > 1 else (),
        identity=subject + uuid.uuid4().hex,
        fit_arguments=arguments,
    )


def write_audit(run: RunFolder, findings: Findings) -> Audit:
    files = audit_files(findings, run.path)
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


def save_findings(
    run: RunFolder, findings: Findings, learnt: "Learnt", task: Mapping[str, Any]
) -> None:
    """The judge's `log_probabilities` and the model's `predicted` class never saw an image's label.
    `posterior` takes it into account."""
    people = findings.annotators
    beliefs = {
        "log_probabilities": np.log(learnt.held_out),
        "predicted": learnt.predicted,
        "posterior": findings.posterior,
        **{name: getattr(findings, name) for name in _BY_ROW},
        "error_rate": [learnt.verdict.error_rate, *learnt.verdict.interval],
        "checked_rate": findings.checked_rate and json.dumps(findings.checked_rate._asdict()),
        "caution": findings.caution,
        "annotators": np.array([each.name for each in people], str),
        "annotator_answers": [each.answers for each in people],
        "annotator_accuracy": [each.accuracy for each in people],
        "annotator_confusion": [each.confusion for each in people if each.confusion is not None],
        "split": np.asarray(findings.split, str),
        "digests": np.array(findings.digests, "S16"),
        "group_names": np.array(findings.group_names, str),
        "subject": findings.identity[:-_RUN_ID],
        "run": findings.identity[-_RUN_ID:],
        "stamp": task.get("stamp"),
    }
    stored = {name: value for name, value in beliefs.items() if value is not None}
    publish(run, "beliefs.npz", array_bytes(stored))
    save_listing(run, findings.root, findings.files, findings.unreadable, findings.fit_arguments)


def save_listing(
    run: RunFolder,
    root: Path | None,
    files: Sequence[str],
    unreadable: Mapping[str, str],
    arguments: Sequence[str] | None,
) -> None:
    listing = {"root": str(root), "files": files, "unreadable": unreadable, "arguments": arguments}
    publish(run, "images.json", json_bytes(listing))


def read_findings(run: RunFolder, images: Path | None = None) -> Findings:
    listing, stored, beliefs = read_beliefs(run)
    labels, posterior = WeakLabels(stored["candidates"], stored["labeled"]), beliefs["posterior"]
    history = read_history(run)
    found: dict[str, Any] = {name: beliefs[name] for name in (*_BY_ROW, "split") if name in beliefs}
    if "subject" in beliefs:
        rate, low, high = beliefs["error_rate"].tolist()
        caution = str(beliefs["caution"])
        found |= {
            "estimated_error_rate": rate,
            "error_rate_interval": (low, high),
            "caution": caution,
            "looks_like": None if caution else beliefs["log_probabilities"].argmax(axis=1),
            "annotators": _annotators(beliefs),
            "identity": f"{beliefs['subject']}{beliefs.get('run', '')}",
        }
    if "score" not in beliefs:
        found["score"] = np.minimum((posterior * ~labels.candidates).sum(axis=1), 1.0)
    if "digests" in beliefs:
        found["digests"] = beliefs["digests"].astype(str).tolist()
    if "groups" in beliefs:
        found["group_names"] = beliefs["group_names"].tolist()
    if "checked_rate" in beliefs:
        checked = CheckedRate(**json.loads(str(beliefs["checked_rate"])))
        found["checked_rate"] = checked._replace(interval=tuple(checked.interval))  # type: ignore[arg-type]
    return Findings(
        root=images or Path(listing["root"]),
        files=listing["files"],
        class_names=stored["class_names"].tolist(),
        labels=labels,
        posterior=posterior,
        history=history if len(history) > 1 else (),
        unreadable=listing["unreadable"],
        fit_arguments=listing.get("arguments", ()),
        **found,
    )


def read_beliefs(
    run: RunFolder,
) -> tuple[dict[str, Any], dict[str, np.ndarray], dict[str, np.ndarray]]:
    """`images.json`, `labels.npz` and `beliefs.npz`, once they are known to be of one run."""
    if not run.has("images.json"):
        raise UserError(
            f"{run.path} holds no finished `wsc fit`. Check the path, or run that command again."
        )
    listing, labels = run.read_json("images.json"), run.read_arrays("labels.npz")
    beliefs, shape = run.read_arrays("beliefs.npz"), labels["candidates"].shape
    if np.shape(beliefs.get("posterior", ())) != shape or len(listing.get("files", ())) != shape[0]:
        belongs = False
    elif "subject" in beliefs:
        task = run.read_json("task.json") if run.has("task.json") else {}
        names = labels["class_names"].tolist()
        belongs = beliefs["subject"] == _subject(
            task, listing["files"], names, labels["candidates"]
        )
        belongs &= beliefs.get("stamp") == task.get("stamp")
    else:
        is_later = run.has("task.json") and "answers_digest" in run.read_json("task.json")
        belongs = not is_later and _were_moved_by(labels, beliefs)
    if not belongs:
        raise UserError(
            f"{run.path / 'beliefs.npz'} is about other images or labels than images.json and "
            "labels.npz beside it, so one is from another run. Restore it from a copy, or move "
            "it away and run the same `wsc fit` again."
        )
    return listing, labels, beliefs


def _subject(
    task: Mapping[str, Any], files: Sequence[str], names: Sequence[str], candidates: np.ndarray
) -> str:
    """A digest of the images and labels that a folder's beliefs must be about."""
    about = [list(files), list(names), task.get("inputs_digest"), task.get("answers_digest")]
    digest = hashlib.sha256(json.dumps(about).encode())
    digest.update(candidates.tobytes())
    return digest.hexdigest()


def _were_moved_by(labels: dict[str, np.ndarray], beliefs: dict[str, np.ndarray]) -> bool:
    """Format 1 stores no digest. But the step from the sharpened prediction to the posterior
    follows from the label, which shows whether these beliefs were formed with these labels."""
    sets, after = labels["candidates"], beliefs["posterior"]
    rows = labels["labeled"] & ~sets.all(axis=1)
    sets, after, before = sets[rows], after[rows], beliefs["log_probabilities"][rows]
    if not rows.any() or (after * sets).sum(axis=1).mean() >= 0.5:
        return True
    after = np.log(np.maximum(after, 1e-300))
    for sharpness in 2.0 ** np.arange(-3, 4.1, 0.125):
        shift = after - sharpness * before
        shift -= shift.mean(axis=1, keepdims=True)
        # With the right sharpness, the shift is nearly the same for all rows of one label.
        means = np.linalg.lstsq(sets.astype(float), shift)[0]
        if ((shift - sets @ means) ** 2).sum() < 0.2 * ((shift - shift.mean(axis=0)) ** 2).sum():
            return True
    return False


def _annotators(beliefs: dict[str, np.ndarray]) -> list[Annotator]:
    confusions = beliefs["annotator_confusion"]
    columns = ("annotators", "annotator_answers", "annotator_accuracy")
    rows = zip(*(beliefs[name].tolist() for name in columns), strict=True)
    return [
        Annotator(name, answers, accuracy, confusions[at] if len(confusions) else None)
        for at, (name, answers, accuracy) in enumerate(rows)
        if name
    ]
