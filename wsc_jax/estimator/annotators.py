"""How each annotator errs, learnt from the rows whose class is clearest without their answer.

An answer of several classes is one that was drawn through the confusion matrix, with others added
that say nothing about the truth. So its likelihood is the sum of theirs.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.sparse
from scipy.special import logsumexp

from wsc_jax.answers import Answers
from wsc_jax.estimator.logistic import blocks, softmax

MOST_VALUES = 2**22  # rows times classes that settle a few weights, or that are held at once
STEPS = 10  # of any iteration towards a fixed point
FIRST_ERROR_RATE = 0.2  # from which learning starts, and towards which few answers are drawn
ASSUMED_ERROR_RATE = 0.02  # where nothing can be learnt about the labels
PRIOR_ANSWERS = 4  # imagined for each annotator, at the pool's accuracy
LEAST_WORTH = 10  # of the overall accuracy in a class's own, in answers
OWN_NAME_MARGIN = 1.1
CERTAIN = 0.98  # a row this certain is learnt from, whichever half it is in


@dataclasses.dataclass(frozen=True)
class Annotators:
    accuracy: np.ndarray  # float32[A, C], by true class
    mistakes: np.ndarray  # float32[G, answered, true]: where errors go; zero on the diagonal
    kind: np.ndarray  # int[A], a position in `mistakes`; occasional annotators share the last
    interest: np.ndarray  # float32[A, C]: how much more often than the pool one answers a class

    @classmethod
    def alike(cls, answers: Answers, error_rate: float) -> "Annotators":
        """Everyone errs at this rate, evenly over the other classes."""
        count, classes = len(answers.annotators), answers.num_classes
        accuracy = np.full((count, classes), 1 - error_rate, np.float32)
        return cls(accuracy, _even(answers)[None], np.zeros(count, int), np.ones_like(accuracy))

    def of(self, annotator: int) -> np.ndarray:
        """One annotator's `T[true, answered]`."""
        accuracy = self.accuracy[annotator]
        return np.diag(accuracy) + (1 - accuracy)[:, None] * self.mistakes[self.kind[annotator]].T

    def transition(self, answers: Answers) -> np.ndarray:
        """`T[true, answered]`, over all these answers."""
        votes = np.bincount(answers.annotator, answers.votes, len(self.kind))
        shares = (votes / (votes.sum() or 1))[:, None]
        errors = _summing(self.kind, len(self.mistakes)) @ (shares * (1 - self.accuracy))
        wrong = np.einsum("gt,gat->ta", errors, self.mistakes)
        return wrong + np.diag((shares * self.accuracy).sum(axis=0))

    def confusions(self, answers: Answers) -> np.ndarray:
        """`[true, answered]`: the errors beyond even noise, less where several people answer."""
        transition = self.transition(answers)
        errors = transition - np.diag(transition.diagonal())
        excess = np.maximum(errors - errors.sum(axis=1, keepdims=True) / (len(errors) - 1), 0)
        return excess * min(answers.labeled.sum() / (answers.votes.sum() or 1), 1)

    def evidence(self, answers: Answers) -> np.ndarray:
        """`[N, C]`: the log-likelihood of all of a row's answers, if its class were each one."""
        total = np.zeros((answers.num_rows, answers.num_classes), np.float32)
        for part in _in_parts(answers):
            rows, position = np.unique(part.row, return_inverse=True)
            votes = part.votes.astype(np.float32)[:, None]
            total[rows] += _summing(position) @ (votes * np.log(self.likelihood(part)))
        return total

    def explain(self, answers: Answers, logits: np.ndarray) -> np.ndarray:
        """`[N]`: the log-likelihood of each row's answers, given these beliefs about its class."""
        evidence = self.evidence(answers)
        parts = ((logits[rows], evidence[rows]) for rows in blocks(*logits.shape))
        return np.concatenate([logsumexp(a + b, axis=1) - logsumexp(a, axis=1) for a, b in parts])

    def likelihood(self, answers: Answers) -> np.ndarray:
        """`[M, C]`: the chance of each answer, if the class were each one."""
        accuracy = self.accuracy[answers.annotator]
        wrong = self.named(answers) @ self.mistakes.reshape(-1, answers.num_classes)
        chance = accuracy * answers.candidates.toarray() + (1 - accuracy) * wrong
        return chance * self.interest[answers.annotator]

    def named(self, answers: Answers) -> scipy.sparse.csr_array:
        """`[M, G * C]`: each answer's classes, in the columns of its annotator's kind."""
        sets, classes = answers.candidates, answers.num_classes
        columns = sets.indices + np.repeat(self.kind[answers.annotator] * classes, answers.sizes)
        shape = (len(answers), len(self.mistakes) * classes)
        return scipy.sparse.csr_array((np.ones(sets.nnz, np.float32), columns, sets.indptr), shape)


def learn_annotators(
    answers: Answers,
    logits: np.ndarray,
    earlier: Annotators,
    *,
    are_calibrated: bool,
    from_all: bool = False,
) -> Annotators:
    """`logits` `[N, C]` never saw a row's answers. Unless they are calibrated, each row counts as
    certainly of its likeliest class, since doubt would otherwise explain the noise away."""
    if not len(answers):
        return earlier
    answers, belief = _clearest(
        answers, logits, earlier, 0.0 if from_all else CERTAIN if are_calibrated else 1.0
    )
    if not are_calibrated:
        belief = (np.arange(belief.shape[1]) == belief.argmax(axis=1)[:, None]).astype(np.float32)
    model = _with_kinds(Annotators.alike(answers, FIRST_ERROR_RATE), answers)
    spreads, even = None, model.mistakes[:1]
    for _ in range(STEPS):
        right, wrong, mistakes = _expected(model, answers, belief)
        spreads = spreads or _spreads(right, wrong, mistakes, even)
        model = Annotators(
            *_shrunk(right, wrong, mistakes, even, spreads), model.kind, _interest(right + wrong)
        )
    return model


def _clearest(
    answers: Answers, logits: np.ndarray, earlier: Annotators, sure: float
) -> tuple[Answers, np.ndarray]:
    """The surer half of each class's answers, with any others that are as `sure`, and what is
    believed of their rows without them."""
    shares_rows = (
        answers.votes.sum() > answers.labeled.sum() or len(answers) > answers.labeled.sum()
    )
    evidence = earlier.evidence(answers) if shares_rows else None
    stride = -(-len(answers) * answers.num_classes // (16 * MOST_VALUES))
    answers = answers.where(answers.row % stride == 0) if stride > 1 else answers
    # The features alone say which half, or a mistake that several people share would be left out.
    belief = logits[answers.row]
    best = belief.argmax(axis=1)
    top_two = np.partition(belief, -2, axis=1)[:, -2:]
    order = np.lexsort((top_two[:, 0] - top_two[:, 1], best))
    counts = np.bincount(best)
    rank = np.argsort(order) - (np.cumsum(counts) - counts)[best]
    if evidence is not None:
        own = np.minimum(answers.votes, 1).astype(np.float32)[:, None]
        belief += evidence[answers.row] - own * np.log(earlier.likelihood(answers))
    is_surer = (rank < counts[best] / 2) | (softmax(belief).max(axis=1) > sure)
    return answers.where(is_surer), belief[is_surer]


def _with_kinds(model: Annotators, answers: Answers) -> Annotators:
    counts = np.bincount(answers.annotator, minlength=len(answers.annotators))
    kinds = min(len(counts), _most_kinds(answers.num_classes))
    kind = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), kinds - 1)
    return dataclasses.replace(model, mistakes=np.repeat(model.mistakes, kinds, axis=0), kind=kind)


def _most_kinds(classes: int) -> int:
    return max(MOST_VALUES // classes**2, 1)


def _expected(model: Annotators, answers: Answers, belief: np.ndarray) -> tuple[np.ndarray, ...]:
    """The expected right and wrong answers `[A, true]`, and mistakes `[G, answered, true]`."""
    likelihood, accuracy = model.likelihood(answers), model.accuracy[answers.annotator]
    weight = answers.votes / np.einsum("mc,mc->m", belief, likelihood)
    share = belief * weight.astype(np.float32)[:, None]
    by_annotator = _summing(answers.annotator, len(model.kind))
    total = by_annotator @ (share * likelihood)
    share *= model.interest[answers.annotator]
    right = by_annotator @ (share * accuracy * answers.candidates.toarray())
    wrong = np.maximum(total - right, 0)
    mistakes = model.named(answers).T @ (share * (1 - accuracy))
    return right, wrong, mistakes.reshape(model.mistakes.shape) * model.mistakes


def _spreads(
    right: np.ndarray, wrong: np.ndarray, mistakes: np.ndarray, even: np.ndarray
) -> tuple[float, ...]:
    """How many answers each level's prior is worth: fewer where the counts really differ."""
    outcomes = np.stack([right, wrong], axis=1)
    pooled, pooled_mistakes = outcomes.sum(axis=0, keepdims=True), mistakes.sum(axis=0)[None]
    by_class = _worth(pooled, _shares(pooled.sum(axis=2, keepdims=True), 0.5, 1))
    by_pair = _worth(pooled_mistakes, even)
    overall = _shares(outcomes.sum(axis=2, keepdims=True), 0.5, 1)
    own_pairs = _worth(mistakes, _shares(pooled_mistakes, even, by_pair))
    return max(by_class, LEAST_WORTH), by_pair, _worth(outcomes, overall), own_pairs


def _shrunk(
    right: np.ndarray,
    wrong: np.ndarray,
    mistakes: np.ndarray,
    even: np.ndarray,
    spreads: tuple[float, ...],
) -> tuple[np.ndarray, np.ndarray]:
    """An annotator is drawn towards the pool, and the pool towards even noise."""
    by_class, by_pair, own_classes, own_pairs = spreads
    outcomes = np.stack([right, wrong], axis=1)
    pooled = outcomes.sum(axis=0, keepdims=True)
    first = np.array([[1 - FIRST_ERROR_RATE], [FIRST_ERROR_RATE]])
    overall = _shares(pooled.sum(axis=2, keepdims=True), first, PRIOR_ANSWERS)
    accuracy = _shares(pooled, overall, by_class)
    where = _shares(mistakes.sum(axis=0, keepdims=True), even, by_pair)
    # A class must get its own name more often than any other, or a rare one could claim a part of
    # a common one, and call all those labels wrong.
    odds = OWN_NAME_MARGIN * where[0].max(axis=0)
    least = np.where(accuracy[0, 0] < odds / (1 + odds), odds / (1 + odds), 1e-4)
    if len(right) > 1:
        own = _shares(outcomes.sum(axis=2, keepdims=True), overall, PRIOR_ANSWERS)
        expected = _shares(accuracy * own / overall, 0.5, 0)
        accuracy = _shares(outcomes, expected, own_classes)
        where = _shares(mistakes, where, own_pairs)
    return accuracy[:, 0].clip(least, 1 - 1e-5).astype(np.float32), where.astype(np.float32)


def _interest(answered: np.ndarray) -> np.ndarray:
    """A rule that only ever names one class says nothing by its answer, and all by answering."""
    pool = _shares(answered.sum(axis=0, keepdims=True), 1 / answered.shape[1], 1)
    return (_shares(answered, pool, _worth(answered, pool)) / pool).astype(np.float32)


def _shares(counts: np.ndarray, prior: np.ndarray | float, worth: float) -> np.ndarray:
    """The distributions along axis 1, after `worth` imagined counts from `prior`."""
    return (counts + worth * prior) / (counts.sum(axis=1, keepdims=True) + worth)


def _worth(counts: np.ndarray, prior: np.ndarray) -> float:
    """The Dirichlet concentration that explains how far `counts` stray from `prior`, by moments."""
    totals = counts.sum(axis=1, keepdims=True, dtype=np.float64)
    prior = np.broadcast_to(prior, counts.shape)
    freedom = np.where(totals > 1, (prior > 0).sum(axis=1, keepdims=True) - 1, 0)
    expected = np.maximum(totals * prior, 1e-9)
    strays = ((counts - expected) ** 2 / expected * (freedom > 0)).sum()
    excess = strays - freedom.sum() - 2 * np.sqrt(2 * freedom.sum())
    room = (freedom * (totals - 1)).sum()
    return float(np.clip(room / max(excess, 1e-9) - 1, 2, 1e6)) if excess > 0 else 1e6


def _even(answers: Answers) -> np.ndarray:
    """`[answered, true]`: where even noise goes. That is seldom to a class that is seldom named,
    such as a typing mistake."""
    named = np.bincount(answers.candidates.indices, minlength=answers.num_classes)
    odds = named.clip(0.01, LEAST_WORTH)[:, None] * (1 - np.eye(len(named)))
    return (odds / odds.sum(axis=0).clip(0.01)).astype(np.float32)


def _in_parts(answers: Answers) -> Iterator[Answers]:
    part = np.arange(len(answers)) // max(MOST_VALUES // answers.num_classes, 1)
    return (answers.where(part == number) for number in np.unique(part))


def _summing(groups: np.ndarray, count: int | None = None) -> scipy.sparse.csr_array:
    """`[groups, N]`: multiplying by it sums the rows of each group."""
    ones, rows = np.ones(len(groups), np.float32), np.arange(len(groups))
    return scipy.sparse.csr_array((ones, (groups, rows)), (count or groups.max() + 1, len(groups)))
