"""From predictions that never saw an image's label to a belief about that label.

A classifier disagrees with labels for two reasons: they are wrong, or it is. Fitting its
temperature and the annotators' transition matrix together, to the labels alone, tells them apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from wsc_jax.labels import WeakLabels

EM_STEPS = 30
# The prior on log2 of the inverse temperature. A few labels cannot tell a timid model from clean
# labels; regularised heads are timid, and a needless flag costs less than a missed error.
SHARPNESS_MEAN, SHARPNESS_VARIANCE = 1.0, 0.1
PRIOR_ANSWERS = 10  # imagined for each class, so that a rare class's row of T stays sensible


class Answers(NamedTuple):
    """Every answer of every annotator: the image it is about, and the classes it names."""

    rows: np.ndarray  # int[A]
    sets: np.ndarray  # bool[A, C]

    @classmethod
    def collect(cls, annotations: Sequence[Sequence[Sequence[int]]], classes: int) -> "Answers":
        flat = [(row, answer) for row, answers in enumerate(annotations) for answer in answers]
        sets = np.zeros((len(flat), classes), bool)
        for position, (_, answer) in enumerate(flat):
            sets[position, list(answer)] = True
        return cls(np.array([row for row, _ in flat], int), sets)

    def plurality(self, count: int) -> WeakLabels:
        """Each image's most voted classes. An answer of several classes splits its vote."""
        votes = np.zeros((count, self.sets.shape[1]), np.float32)
        np.add.at(votes, self.rows, self.sets / self.sets.sum(axis=1, keepdims=True))
        return WeakLabels.from_candidates(
            (votes > 0) & (votes >= votes.max(axis=1)[:, None] - 1e-4)
        )


class Beliefs(NamedTuple):
    posterior: np.ndarray  # [N, C], given the image and every answer
    transition: np.ndarray  # T[true, answered]
    sharpness: float  # the inverse temperature
    log_likelihood: float  # mean over the answers, given the image alone


def infer(log_probabilities: np.ndarray, answers: Answers) -> Beliefs:
    """`log_probabilities` is `[N, C]`, from models that did not train on the row's label."""
    log_p = np.asarray(log_probabilities, np.float32)
    answered = log_p[answers.rows]

    def fitted(log_sharpness: float) -> tuple[np.ndarray, float]:
        return _fit_transition(
            special.softmax(answered * float(2**log_sharpness), axis=1), answers.sets
        )

    def misfit(log_sharpness: float) -> float:
        surprise = (log_sharpness - SHARPNESS_MEAN) ** 2 / (2 * SHARPNESS_VARIANCE)
        return surprise - len(answered) * fitted(log_sharpness)[1]

    best = optimize.minimize_scalar(misfit, bounds=(-3, 4), options={"xatol": 0.05})
    transition, log_likelihood = fitted(float(best.x))
    evidence = log_p.astype(np.float64) * 2**best.x
    np.add.at(evidence, answers.rows, np.log(answers.sets @ transition.T))
    return Beliefs(special.softmax(evidence, axis=1), transition, 2**best.x, log_likelihood)


def chance_wrong(posterior: np.ndarray, labels: WeakLabels) -> np.ndarray:
    """The belief that none of a row's candidates is right, which is 0 for an unlabeled row."""
    return np.minimum((posterior * ~labels.candidates).sum(axis=1), 1.0)


def _fit_transition(p: np.ndarray, sets: np.ndarray) -> tuple[np.ndarray, float]:
    """T by EM, each row drawn towards even noise at the overall rate; and its log-likelihood."""
    classes = p.shape[1]
    identity, named = np.eye(classes, dtype=p.dtype), sets.astype(p.dtype)

    def even_noise(rate: float) -> np.ndarray:
        return (1 - rate) * identity + rate * (1 - identity) / (classes - 1)

    transition = even_noise(0.2)
    for _ in range(EM_STEPS):
        likelihood = ((p @ transition) * named).sum(axis=1, keepdims=True)
        counts = transition * (p.T @ (named / likelihood))
        rate = float((counts.sum() - counts.trace() + 0.5) / (counts.sum() + 2))
        counts += PRIOR_ANSWERS * even_noise(rate)
        transition = counts / counts.sum(axis=1, keepdims=True)
    return transition, float(np.log(((p @ transition) * named).sum(axis=1)).mean())
