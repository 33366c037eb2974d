"""Fine-tuned judges, each without one fold of the groups, and the model that starts from them."""

import dataclasses
import logging
import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from scipy.special import softmax

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.comparing import compare
from wsc_jax.estimator.groups import deal_folds
from wsc_jax.estimator.head import Head
from wsc_jax.estimator.learning import Learnt, distil, judge_predictions
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import checked_features
from wsc_jax.fit.fine_tuning.tokens import VIEWS, Views, store_tokens
from wsc_jax.fit.fine_tuning.training import LastBlocks, Params
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures
from wsc_jax.store.folder import RunFolder

logger = logging.getLogger(__name__)

FOLDS = 3
JUDGES_EPOCHS = 0.6  # as a share of the final model's, since there are several to train


class Tuned(NamedTuple):
    """Unless the tuned model is kept, the first three are the frozen model's."""

    extractor: Extractor
    features: np.ndarray
    learnt: Learnt
    history: list[dict[str, float]]
    report: dict[str, Any]


def fine_tune(
    data: LabeledFeatures,
    learnt: Learnt,
    options: FitOptions,
    folder: RunFolder,
    stamp: int,
    evidence: np.ndarray | None = None,
) -> Tuned:
    """The better of the frozen model and a tuned one. Each judge is saved in `folder` under the
    run's `stamp`, and is not trained again."""
    folds, labeled = deal_folds(data.taught, data.groups, FOLDS, data.seed), data.taught.labeled
    rows, untuned = np.flatnonzero(labeled), Tuned(data.extractor, data.features, learnt, [], {})
    try:  # Not even a judge's start or targets may have seen the labels that it judges.
        starts = [data.learn(without=folds == fold) for fold in range(FOLDS)]
    except InvalidInput:
        starts = []
    if not starts or len(np.unique(folds[rows])) < FOLDS:
        logger.warning("There are too few labels or groups to hold out, so nothing is fine-tuned.")
        return untuned._replace(report={"kept": False})

    extractor = dataclasses.replace(data.extractor, layers="last")
    last, images = data.features[:, : extractor.width], extractor.files(data.folder.paths)
    depth = max(len(extractor.weights.blocks) - options.fine_tune_blocks, 0)
    model = LastBlocks(extractor.weights, depth, last[rows].mean(axis=0))
    # The final model can judge the other images itself.
    is_seen = labeled | ((data.groups >= 0) & np.isin(data.groups, data.groups[rows]))
    counts = np.where(labeled, VIEWS, is_seen)
    logger.info(f"Fine-tuning: running the frozen blocks on {counts.sum():,} views.")
    tokens = store_tokens(extractor, Views(images, data.seed), counts, depth, folder)

    evidence_weight, logits = learnt.head.evidence_weight, np.log(learnt.probabilities + 1e-12)
    offsets = np.zeros_like(logits) if evidence is None else evidence_weight * evidence
    frozen, judges, epochs = logits.copy(), [], JUDGES_EPOCHS * options.epochs
    for fold, start in enumerate(starts):
        taught, held = rows[folds[rows] != fold], np.flatnonzero(is_seen & (folds == fold))
        name = f"judge-{fold + 1}-{zlib.crc32(folds.tobytes(), stamp):08x}.npz"
        if not folder.has(name):
            logger.info(f"Fine-tuning judge {fold + 1} of {FOLDS} on {len(taught):,} images.")
            targets, rng = start.verdict.posterior, np.random.default_rng([data.seed, fold])
            params = model.start(distil(last[taught], targets[taught]))
            params, _ = model.train(params, tokens, taught, targets, offsets, epochs, rng)
            folder.write_arrays(name, flatten_dict(params, sep="/"))
        judges.append(unflatten_dict(folder.read_arrays(name), sep="/"))
        logits[held] = model.logits(judges[-1], tokens, held) + offsets[held]
        frozen[held] = np.log(start.probabilities[held] + 1e-12)

    comparison = compare(
        logits[rows], frozen[rows], learnt.given.likelihood[rows], data.groups[rows]
    )
    label = data.taught.plurality().take(rows)
    before, after = (label.agreement(each[rows].argmax(axis=1)) for each in (frozen, logits))
    logger.info(
        f"On {len(rows):,} held-out labels, fine-tuning moved the agreement from {before:.1%} to "
        f"{after:.1%}, and the log-likelihood from {comparison.log_likelihood[0]:.3f} to "
        f"{comparison.log_likelihood[1]:.3f}. "
        + ("It is kept." if comparison.is_clear else "That is no clear gain, so it is not kept.")
    )
    report = {
        **dict.fromkeys(("kept", "judged"), comparison.is_clear),
        "agreement": [before, after],
        "log_likelihood": comparison.log_likelihood,
    }
    if not comparison.is_clear:
        return untuned._replace(report=report)

    logger.info(f"Fine-tuning the final model on {len(rows):,} images.")
    logits[is_seen] *= comparison.sharpness
    judged = judge_predictions(softmax(logits, axis=1), data.taught, data.folder.checked)
    targets, rng = judged.verdict.posterior, np.random.default_rng(data.seed)
    params, losses = model.train(_mean(judges), tokens, rows, targets, offsets, options.epochs, rng)
    weights, linear = model.parted(params)
    extractor = dataclasses.replace(extractor, weights=weights)
    extractor, features = checked_features(extractor, images, data.folder.digests)
    kernel, bias = (comparison.sharpness * part for part in (linear.kernel, linear.bias))
    head = Head(model.centre, kernel, bias, evidence_weight=comparison.sharpness * evidence_weight)
    logits[~is_seen] = head.logits(features, evidence)[~is_seen]
    learnt = _as_judged_by(logits, head, data, learnt)
    return Tuned(extractor, features, learnt, _history(losses, options.epochs), report)


def _as_judged_by(logits: np.ndarray, head: Head, data: LabeledFeatures, learnt: Learnt) -> Learnt:
    probabilities, folder = softmax(logits, axis=1), data.folder
    judged = judge_predictions(probabilities, data.answers, folder.checked, review=folder.review)
    return dataclasses.replace(learnt, **vars(judged), head=head, probabilities=probabilities)


def _mean(judges: list[Params]) -> Params:
    """Models that were tuned from one start can be averaged (Wortsman et al., 2022)."""
    return dict(jax.tree.map(lambda *each: np.mean(each, axis=0), *judges))


def _history(losses: np.ndarray, epochs: int) -> list[dict[str, float]]:
    parts = np.array_split(np.arange(len(losses)), min(4 * epochs, len(losses)))
    steps = [(int(part[-1]) + 1, float(losses[part].mean())) for part in parts]
    return [{"step": n, "epoch": epochs * n / len(losses), "train_loss": loss} for n, loss in steps]
