"""From scores that never saw a row's answers to probabilities, by the answers' likelihood."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from wsc_jax.answers import Answers
from wsc_jax.estimator.annotators import MOST_VALUES, STEPS, Annotators, learn_annotators
from wsc_jax.estimator.logistic import blocks, softmax

RULED_OUT = -60.0  # the log-likelihood of a class that a checked label does not name


class Calibration(NamedTuple):
    weights: np.ndarray  # float32, one for each set of scores
    bias: np.ndarray  # float32[C]
    fit: np.ndarray  # the log-likelihood of each scored row's answers

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        logits = self.weights[0] * scores[0] + self.bias
        for weight, each in zip(self.weights[1:], scores[1:], strict=True):
            logits += weight * each
        return logits


def calibrate(
    scores: Sequence[np.ndarray],
    likelihood: np.ndarray,
    rows: np.ndarray,
    start: Sequence[float] | np.ndarray = (1.0,),
    prior: np.ndarray | None = None,
) -> Calibration:
    """The weights, none below 0, with which the sum of `scores` best explains these rows' answers.

    Args:
      scores: each `[N, C]`.
      likelihood: `[N, C]`, the chance of each row's answers if its class were each one.
      start: the weights that are expected. A Cauchy prior draws them there, so that few rows
        move them little, and perfect agreement is not taken for certainty.
      prior: `[C]`. With it a bias is found too, under which the classes have these shares.
    """
    weights, bias = np.array(start, float), np.zeros(likelihood.shape[1], np.float32)
    parts = blocks(len(rows), len(bias))

    def gathered(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Classes come first, since NumPy reduces a short last axis slowly."""
        stacked = np.stack([each[rows].T for each in scores], dtype=np.float32)
        return np.ascontiguousarray(stacked), np.ascontiguousarray(likelihood[rows].T, np.float32)

    def explained(weights: np.ndarray, stacked: np.ndarray, answers: np.ndarray) -> Any:
        p = np.einsum("k,kcn->cn", weights.astype(np.float32), stacked) + bias[:, None]
        p = softmax(p.T).T
        chance = np.einsum("cn,cn->n", p, answers) + np.float32(1e-30)
        return np.log(chance, dtype=np.float64), p * (1 - answers / chance)

    def objective(weights: np.ndarray, stacked: np.ndarray, answers: np.ndarray) -> Any:
        (fit, slope), moved = explained(weights, stacked, answers), weights - start
        gradient = np.einsum("kcn,cn->k", stacked, slope) + 2 * moved / (1 + moved**2)
        return (np.log1p(moved**2).sum() - fit.sum()) / len(fit), gradient / len(fit)

    # One block of rows settles so few weights. A stride would fall in step with sorted classes.
    sample = gathered(np.random.default_rng(0).permutation(rows)[parts[0]]) if parts else None
    for _ in range(1 if prior is None else 2):
        if prior is not None:
            unbiased = Calibration(weights.astype(np.float32), 0 * bias, rows)
            bias = balanced(unbiased.logits(scores), prior)
        if sample:
            bounds, options = [(0, 200)] * len(scores), {"ftol": 1e-5, "gtol": 1e-4, "maxfun": 25}
            weights = optimize.minimize(
                objective, weights, sample, jac=True, bounds=bounds, options=options
            ).x
    fit = [explained(weights, *gathered(rows[part]))[0] for part in parts]
    return Calibration(weights.astype(np.float32), bias, np.concatenate([[], *fit]))


def mixed(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`table @ shares`. For five columns of float32, OpenBLAS's AVX-512 kernel also computes with
    stale bytes of its stack. Its result is right, but NumPy then warns of an invalid value."""
    return np.einsum("nc,c->n", table, shares)


def balanced(logits: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """A bias for each class, with which the mean prediction is close to `prior`."""
    p = softmax(logits[:: -(-logits.size // MOST_VALUES)] + np.log(prior, dtype=np.float32))
    factors = np.ones(len(prior), np.float32)
    for _ in range(STEPS):
        shares = factors * ((1 / mixed(p, factors)) @ p) / len(p)
        factors *= np.clip(prior / shares, 0.2, 5).astype(np.float32)
    return np.log(factors * prior).astype(np.float32)


def class_prior(likelihood: np.ndarray, labeled: np.ndarray, confusions: np.ndarray) -> np.ndarray:
    """The classes' shares by the answers, drawn towards equal ones as far as they are uncertain.

    `confusions[true, answered]` are the errors beyond even noise. They are measured on clear rows,
    and people confuse the hard ones more, so a share may be off by as much as flows through it.
    """
    classes = likelihood.shape[1]
    prior = even = np.full(classes, 1 / classes, np.float32)
    for _ in range(STEPS):
        prior = prior * ((labeled / mixed(likelihood, prior)) @ likelihood) + 0.5
        prior /= prior.sum()
    inverse = labeled / mixed(likelihood, prior)
    squares = np.einsum("nc,nc,n->c", likelihood, likelihood, inverse**2)
    variance = (1 - prior) ** 2 / np.maximum(
        squares - 2 * (inverse @ likelihood) + labeled.sum(), 1
    )
    variance += (prior @ confusions + prior * confusions.sum(axis=1)) ** 2
    chance = min(variance.sum() / max(((prior - even) ** 2).sum(), 1e-12), 1)
    prior = prior + np.clip(chance * (even - prior), -3 * variance**0.5, 3 * variance**0.5)
    return (prior / prior.sum()).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Supervision:
    """The answers as learning sees them: a likelihood for each row, and a prior."""

    answers: Answers
    trusted: np.ndarray  # bool[N]
    annotators: Annotators
    likelihood: np.ndarray  # [N, C]: the chance of a row's answers by class, with the largest 1
    prior: np.ndarray  # [C]

    @classmethod
    def of(cls, answers: Answers, trusted: np.ndarray, annotators: Annotators) -> "Supervision":
        evidence = annotators.evidence(answers)
        if len(checked := np.flatnonzero(trusted)):
            evidence[checked] = np.where(answers.take(checked).plurality().candidates, 0, RULED_OUT)
        evidence -= evidence.max(axis=1, keepdims=True)
        likelihood = np.exp(np.maximum(evidence, RULED_OUT, out=evidence), out=evidence)
        prior = class_prior(likelihood, answers.labeled, annotators.confusions(answers))
        return cls(answers, trusted, annotators, likelihood, prior)

    @property
    def transition(self) -> np.ndarray:
        return self.annotators.transition(self.answers)

    def calibrated(
        self, scores: Sequence[np.ndarray], rows: np.ndarray, start: np.ndarray | None = None
    ) -> Calibration:
        """`calibrate` by these rows' answers, with the classes as frequent as the prior says."""
        start = np.ones(len(scores)) if start is None else start
        return calibrate(scores, self.likelihood, rows, start, self.prior)

    def posterior(self, logits: np.ndarray, hidden: np.ndarray | None = None) -> np.ndarray:
        """Each row's class, given its logits and, unless it is among `hidden`, its answers."""
        belief = logits - logits.max(axis=1, keepdims=True)
        np.maximum(belief, RULED_OUT / 2, out=belief)
        evidence = np.log(self.likelihood)
        if hidden is not None:
            evidence[hidden] = 0
        belief += evidence
        return softmax(belief)

    def relearnt(self, logits: np.ndarray, *, are_calibrated: bool) -> "Supervision":
        """With the annotators' errors learnt from logits that never saw a row's answers."""
        unchecked = self.answers.where(~self.trusted[self.answers.row])
        annotators = learn_annotators(
            unchecked, logits, self.annotators, are_calibrated=are_calibrated
        )
        if are_calibrated and self.trusted.any():
            # A review may have emptied the surer rows of their errors, and not the least sure.
            margin = np.diff(np.partition(logits, -2, axis=1)[:, -2:])[:, 0]
            bar = np.quantile(margin[self.answers.labeled], 1 / 3)
            rest = unchecked.where(margin[unchecked.row] <= bar)
            theirs = learn_annotators(rest, logits, annotators, are_calibrated=True, from_all=True)
            annotators = min(annotators, theirs, key=lambda each: each.accuracy.mean())
        return Supervision.of(self.answers, self.trusted, annotators)
