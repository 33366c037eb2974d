"""`wsc fit`: intake has read a folder; embed it, learn from it, audit it, and write the run."""

import logging
from collections.abc import Sequence
from typing import Any

from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.fit import auditing, run_folder
from wsc_jax.fit.auditing import Audit
from wsc_jax.fit.fine_tuning.cost import advice
from wsc_jax.fit.grouping import Examples, hints_in
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.fit.intake import LabeledFolder
from wsc_jax.fit.run_folder import Fitted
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
    data, model = LabeledFeatures.embed(folder, options), None
    learnt = data.learn() if data.can_teach() else None
    task = run_folder.claim(run, data, options)
    if learnt:
        if note := describe_alone(learnt.alone, data.answers, folder.class_names):
            logger.warning(note)
        model = Fitted(data.extractor, learnt, data.features, data.examples)
        if options.fine_tune and data.taught.labeled.any():
            model = _tuned(run, task, data, model, options)
        learnt = model.learnt
        if data.names and not learnt.head.evidence_weight:
            logger.info("The classes' names did not help on held-out labels, and are not used.")
    findings = auditing.findings_of(data, learnt, task, model.history if model else (), arguments)
    auditing.save_findings(run, findings, data, learnt, task)
    run_folder.save_model(run, model, data, task)
    audit = auditing.write_audit(run, findings)
    return audit._replace(advice=advice(data, learnt, options)) if learnt else audit


def _tuned(
    run: RunFolder,
    task: run_folder.Task,
    data: LabeledFeatures,
    frozen: Fitted,
    options: FitOptions,
) -> Fitted:
    from wsc_jax.fit.fine_tuning.judging import fine_tune  # It loads JAX.

    folder, examples = RunFolder(run.path / "fine-tuning"), frozen.examples
    with run.writing("fine-tuning"):
        folder.path.mkdir(exist_ok=True)
    tuned = fine_tune(data, frozen.learnt, options, folder, task["stamp"], data.evidence)
    if tuned.extractor is not frozen.extractor:  # New images will be seen by the tuned encoder.
        hints = hints_in(data.folder)
        examples = Examples.of(tuned.features, tuned.extractor.layers, examples.outlines, hints)
    report = {"fine_tuning": tuned.report}
    return Fitted(tuned.extractor, tuned.learnt, tuned.features, examples, tuned.history, report)
