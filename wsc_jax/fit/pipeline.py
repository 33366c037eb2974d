"""`wsc fit`: intake has read a folder; embed it, learn from it, audit it, and write the run."""

import logging
from collections.abc import Sequence
from typing import Any

from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.fit import auditing, run_folder
from wsc_jax.fit.auditing import Audit
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.model import Fitted
from wsc_jax.store import lock
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)


def fit(
    folder: LabeledFolder, workdir: str, flags: dict[str, Any], arguments: Sequence[str] = ()
) -> Audit:
    """Fits in `workdir`, or continues there.

    `flags` has the `FitOptions` that were given. `arguments` are the command's words, from which
    the review page makes the next round's command.
    """
    run = RunFolder(workdir)
    run_folder.check_is_ours(run)
    options = run_folder.continued(run, flags)
    if not options.fine_tune and flags.keys() & {"epochs", "fine_tune_blocks"}:
        logger.warning("--epochs and --fine-tune-blocks apply only with --fine-tune.")
    run_folder.check_same_data(run, folder)
    with lock.exclusive(run):
        if run_folder.is_finished(run):
            run_folder.check_weights_file(run, options)
            return auditing.audit_again(run, folder, arguments)
        return _fit(run, folder, options, arguments)


def _fit(
    run: RunFolder, folder: LabeledFolder, options: FitOptions, arguments: Sequence[str]
) -> Audit:
    data = LabeledFeatures.embed(folder, options)
    learnt = data.learn() if data.can_teach() else None
    task = run_folder.claim(run, data, options)
    model = learnt and Fitted(data.extractor, learnt.head, data.features)
    if learnt and model:
        if note := describe_alone(learnt.alone, data.answers, folder.class_names):
            logger.warning(note)
        if options.fine_tune:
            from wsc_jax.fit.fine_tuning import fine_tune  # It needs the trainer.

            model = fine_tune(model, data, learnt, options, run_folder.for_fine_tuning(run, task))
    findings = auditing.findings_of(data, learnt, task, model.history if model else (), arguments)
    auditing.save_findings(run, findings, data, learnt, task)
    run_folder.save_model(run, model, data, learnt, task)
    return auditing.write_audit(run, findings)
