"""`wsc fit`: intake has read a folder; embed it, learn from it, audit it, and write the run."""

import logging
from collections.abc import Sequence
from typing import Any

from wsc_jax.estimator.learning import Learnt
from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.fit import auditing, run_folder
from wsc_jax.fit.auditing import Audit
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures, check_classes
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.model import Fitted
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder, holds_a_fit, holds_a_run

logger = logging.getLogger(__name__)


def fit(
    folder: LabeledFolder, workdir: str, flags: dict[str, Any], arguments: Sequence[str] = ()
) -> Audit:
    """Fits in `workdir`, or continues there.

    `flags` has the `FitOptions` that were given. `arguments` are the command's words, from which
    the review page makes the next round's command.
    """
    run = RunFolder(workdir)
    check_classes(folder)
    run_folder.check_is_ours(run)
    if holds_a_run(run) and not holds_a_fit(run):
        from wsc_jax.fit import format_1  # It needs the trainer.

        format_1.finish(run, folder, flags)
        return _audit_again(run, folder, arguments)
    options = run_folder.continued(run, flags)
    if not options.fine_tune and flags.keys() & {"epochs", "fine_tune_blocks"}:
        logger.warning("--epochs and --fine-tune-blocks apply only with --fine-tune.")
    run_folder.check_same_data(run, folder)
    with lock.exclusive(run):
        if run_folder.is_finished(run):
            run_folder.check_weights_file(run, options)
            return _audit_again(run, folder, arguments)
        return _fit(run, folder, options, arguments)


def _fit(
    run: RunFolder, folder: LabeledFolder, options: FitOptions, arguments: Sequence[str]
) -> Audit:
    data = LabeledFeatures.embed(folder, options)
    learnt = _learn(data)
    task = run_folder.claim(run, data, options)
    model = _model(run, task, data, learnt, options)
    findings = auditing.findings_of(data, learnt, task, model.history, arguments)

    auditing.save_findings(run, findings, learnt, task)
    run_folder.save_model(run, model, data, learnt, task)
    return auditing.write_audit(run, findings)


def _learn(data: LabeledFeatures) -> Learnt:
    learnt = data.learn()
    if note := describe_alone(learnt.alone, data.answers, data.folder.class_names):
        logger.warning(note)
    if learnt.choices.get("judge") == "neighbours":
        advice = (
            " If several photos show one subject, they vouch for each other: give --group-column."
        )
        logger.info(
            "Each label was judged by the images most like it, which did better than the model."
            + advice * (data.folder.groups is None)
        )
    return learnt


def _model(
    run: RunFolder,
    task: run_folder.Task,
    data: LabeledFeatures,
    learnt: Learnt,
    options: FitOptions,
) -> Fitted:
    frozen = Fitted(data.extractor, learnt.head, data.features)
    if not options.fine_tune:
        return frozen
    from wsc_jax.fit.fine_tuning import fine_tune  # It needs the trainer.

    return fine_tune(frozen, data, learnt, options, run_folder.for_fine_tuning(run, task))


def _audit_again(run: RunFolder, folder: LabeledFolder, arguments: Sequence[str]) -> Audit:
    """Of a finished run, whose images may have moved."""
    auditing.save_listing(run, folder.root, folder.files, folder.findings.unreadable, arguments)
    return auditing.write_audit(run, auditing.read_findings(run))
