"""The estimator's steps, in order."""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.annotators import ASSUMED_ERROR_RATE, FIRST_ERROR_RATE, Annotators
from wsc_jax.estimator.calibration import RULED_OUT, Supervision, balanced
from wsc_jax.estimator.candidates import ALL, LABELED_SHARE, Model, Trial, choose_model, first_look
from wsc_jax.estimator.groups import joined, repeated_rows, stand_ins, widened
from wsc_jax.estimator.head import Head
from wsc_jax.estimator.logistic import blocks, fit_logistic, softmax
from wsc_jax.estimator.spaces import spaces_of
from wsc_jax.estimator.spot_check import CheckedRate, reviewed_rate
from wsc_jax.estimator.verdict import Verdict, alone_in_their_class, groups_naming, judge, too_few

MOST_SHIFT = 1 / 3  # by which a class's share of the blank rows may differ from that of the labels
MOST_BLANKS = 20_000  # rows that are learnt from
NOTHING_LEARNT = (
    "The features predict the labels no better than chance, so the labels are taken as given. "
    "More examples or better features may help."
)
NO_LABELS = "The model goes by the classes' names alone, so its accuracy is unknown."


@dataclasses.dataclass(frozen=True, eq=False)
class Judged:
    """What is believed about some rows and their labels."""

    held_out: np.ndarray  # [N, C]: each row's class, learnt without its group's answers
    given: Supervision
    verdict: Verdict
    alone: np.ndarray  # bool[N]: the only examples of their classes, whose labels were trusted
    checked: CheckedRate | None  # of a review's spot check, about the labels before it


@dataclasses.dataclass(frozen=True, eq=False)
class Learnt(Judged):
    """A calibrated model, and what is believed about the rows that it learnt from."""

    head: Head
    probabilities: np.ndarray  # [N, C]: the model's, learnt without the answers of a row's group
    choices: dict[str, Any]

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)


def learn(
    features: Any,
    answers: Answers,
    trusted: np.ndarray | None = None,
    copies: np.ndarray | None = None,
    withheld: np.ndarray | None = None,
    seed: int = 0,
    *,
    groups: np.ndarray | None = None,
    review: Review | None = None,
    evidence: np.ndarray | None = None,
) -> Learnt:
    """Every row's label is judged, also where it is not learnt from.

    Args:
      copies, groups: `int[N]`, with -1 for none. Rows that share a number in either are held out
        together, so that none vouches for another. Identical rows are copies, and copies that
        agree are learnt from once.
      withheld: `bool[N]`, the rows of which nothing is learnt, not even as blank ones.
      review: the checks that made some rows `trusted`.
      evidence: `[N, C]`, logits that no label has touched. Held-out labels set their weight.
    """
    trusted = answers.labeled & (False if trusted is None else trusted)
    withheld = np.zeros(answers.num_rows, bool) if withheld is None else withheld
    evidence = None if evidence is None else np.asarray(evidence, np.float32)
    copies = joined(copies, repeated_rows(features), count=answers.num_rows)
    groups = widened(groups, copies, answers.num_rows)
    stand_in = stand_ins(joined(copies * len(groups) + groups), answers, trusted, withheld)
    is_used = ~withheld & (stand_in == np.arange(len(groups)))
    taught = answers.where(is_used[answers.row])
    alone, naming = alone_in_their_class(taught, groups), groups_naming(taught, groups)
    # A class that is named once, and is not even that row's label, is a slip of the hand.
    named = (naming > 1) | (alone @ taught.tally() > 0)
    named = named if named.sum() > 1 else naming > 0
    if named.sum() > 1 and taught.labeled.sum() > 1:
        narrow = dataclasses.replace(taught, candidates=taught.candidates[:, named])
        trial = Trial.of(narrow.where(narrow.sizes > 0), trusted, groups, seed)
        model = _fit(features, trial, is_used, evidence, named, seed)
        model = model if named.all() else _widened(model, named, evidence, is_used)
        caution = too_few(taught, groups) or NOTHING_LEARNT * (not model.is_learnt)
    elif evidence is not None:
        zeros = np.zeros((features.shape[1], len(named)), np.float32)
        head, caution = Head(zeros[:, 0], zeros, zeros[0], evidence_weight=1.0), NO_LABELS
        model = Model(evidence, evidence, lambda _: head, {"weights": {"names": 1.0}})
    else:
        raise InvalidInput(
            "Learning needs labeled examples of at least two classes, and the labels name "
            + ("one class." if named.sum() == 1 else f"{named.sum()} classes.")
        )
    head, beliefs = model.head_without(ALL).times(model.caution), model.judge[stand_in]
    probabilities = softmax(model.logits[stand_in] * np.float32(model.caution))
    form = "linear" if head.dual is None else "kernel"
    choices = {"model": form, "blanks": False, **model.choices}
    del model  # At a million rows, each of its arrays takes hundreds of megabytes.
    judged = _judged(beliefs, answers, trusted, alone[stand_in], is_used, review, caution)
    return Learnt(**vars(judged), head=head, probabilities=probabilities, choices=choices)


def judge_predictions(
    probabilities: np.ndarray,
    answers: Answers,
    trusted: np.ndarray | None = None,
    review: Review | None = None,
) -> Judged:
    """What another model's probabilities `[N, C]`, which never saw a row's group, say.

    They are taken as calibrated. That model may know every class, so no label is `alone`.
    """
    logits = np.log(np.maximum(probabilities, 1e-12), dtype=np.float32)
    no_one, labeled = np.zeros(answers.num_rows, bool), answers.labeled
    trusted = no_one if trusted is None else trusted & labeled
    return _judged(logits, answers, trusted, no_one, labeled, review, "")


def held_out_fit(features: Any, answers: Answers, groups: np.ndarray | None = None) -> np.ndarray:
    """`[N]`: the log-likelihood of each row's answers under a quick model that never saw its
    group. It compares features of the same rows."""
    groups = widened(groups, repeated_rows(features), answers.num_rows)
    trial = Trial.of(answers, np.zeros(answers.num_rows, bool), groups, 0)
    look = first_look(spaces_of(features, 0), trial, None)
    logits = look.calibration.logits([look.scores[look.best].values])
    return look.given.annotators.explain(answers, logits)


def distil(features: np.ndarray, targets: np.ndarray, penalty: float | None = None) -> Head:
    """A linear head for these rows, from what is already believed about them."""
    space = spaces_of(features, 0, with_kernel=False)["linear"]
    penalty = penalty or 0.25 / targets.shape[1]
    return space.head(fit_logistic(space.coordinates, targets.astype(np.float32), penalty))


def _fit(
    features: Any,
    trial: Trial,
    is_used: np.ndarray,
    evidence: np.ndarray | None,
    named: np.ndarray,
    seed: int,
) -> Model:
    """The model, with or without blank rows, and with held-out logits for every row."""
    labeled, is_needed = trial.answers.labeled, trial.are_few or not named.all()
    evidence = None if evidence is None else evidence[:, named]

    def part(of: Any, rows: np.ndarray) -> Any:
        return of if of is None or len(rows) == of.shape[0] else of[rows]

    def fit_on(rows: np.ndarray) -> tuple[Model, np.ndarray]:
        spaces = spaces_of(part(features, rows), seed)
        model, annotators = choose_model(spaces, trial.take(rows), part(evidence, rows), is_needed)
        logits, kept = np.empty((len(labeled), named.sum()), np.float32), model.head_without(ALL)
        logits[rows], is_left = model.logits, ~np.isin(np.arange(len(labeled)), rows)
        # A row that was not learnt from may still share its group with one that was.
        folds = np.where(np.isin(trial.groups, trial.groups[rows]), trial.folds, ALL)
        for fold in np.unique(folds[is_left]).tolist():
            head, left = model.head_without(fold), np.flatnonzero(is_left & (folds == fold))
            for some in (left[block] for block in blocks(len(left), features.shape[1])):
                logits[some] = head.logits(features[some], part(evidence, some))
        judging = logits.copy()
        judging[rows] = model.judge
        model = model._replace(logits=logits, judge=judging, head_without=lambda _: kept)
        return model, annotators.explain(trial.answers, logits)[trial.scored]

    model, fit = fit_on(rows := np.flatnonzero(labeled))
    blank = np.random.default_rng(seed).permutation(np.flatnonzero(is_used & ~labeled))
    if len(blank := blank[:MOST_BLANKS]) > LABELED_SHARE * len(rows):
        # Teaching gives the blank rows the labels' shares, and would cut up a class that has more.
        shares = np.bincount(model.logits[blank].argmax(axis=1), minlength=named.sum()) / len(blank)
        if np.abs(shares - trial.if_wrong(ASSUMED_ERROR_RATE).prior).max() < MOST_SHIFT:
            other, other_fit = fit_on(np.union1d(rows, blank))
            if trial.gains(other_fit, fit, is_needed=True):
                return other._replace(choices=other.choices | {"blanks": True})
    return model


def _widened(model: Model, named: np.ndarray, evidence: Any, is_used: np.ndarray) -> Model:
    """With the classes that no label names. They are as frequent as the evidence says, or are
    never predicted if it has no weight."""
    # Each is put at the mean of the other classes' weights, and only its bias is free.
    spread = np.full((named.sum(), len(named)), 1 / named.sum(), np.float32)
    spread[:, named] = np.eye(named.sum())
    head, bias = model.head_without(ALL), np.where(named, 0, RULED_OUT).astype(np.float32)
    logits, judging = model.logits @ spread, model.judge @ spread
    if head.evidence_weight:
        own = head.evidence_weight * (evidence - evidence[:, named] @ spread)
        logits, judging, shares = logits + own, judging + own, softmax(evidence[is_used]).mean(0)
        pooled = np.column_stack([special.logsumexp(logits[:, named], axis=1), logits[:, ~named]])
        found = balanced(pooled[is_used], np.append(shares[named].sum(), shares[~named]))
        bias[~named] = found[1:] - found[0]
    dual = None if head.dual is None else head.dual @ spread
    head = head._replace(kernel=head.kernel @ spread, bias=head.bias @ spread + bias, dual=dual)
    return model._replace(logits=logits + bias, judge=judging + bias, head_without=lambda _: head)


def _judged(
    logits: np.ndarray,
    answers: Answers,
    trusted: np.ndarray,
    alone: np.ndarray,
    is_used: np.ndarray,
    review: Review | None,
    caution: str,
) -> Judged:
    """The annotators are learnt from what they answered about the rows that are used, before any
    review: the labels that are left came from those who made the corrected mistakes, too."""
    answered, believed = answers, trusted | alone
    if review is not None and review.before.annotators == answers.annotators:
        answered = review.before.where((review.reviewed | answers.labeled)[review.before.row])
        is_used, believed = is_used | review.reviewed, believed & ~review.reviewed
    # Where the features cannot check the answers, annotators can still check each other.
    is_shared = np.bincount(answered.row)[answered.row] > 1
    telling = answered.where(is_used[answered.row] & (is_shared | (not caution)))
    start = Annotators.alike(answers, ASSUMED_ERROR_RATE if caution else FIRST_ERROR_RATE)
    given = Supervision.of(telling, believed & telling.labeled, start)
    for _ in range(3 if is_shared.any() else 1):
        given = given.relearnt(logits, are_calibrated=True)
    annotators, checked = given.annotators, None
    if review is not None:
        before = Supervision.of(answered, believed & answered.labeled, annotators)
        scores = judge(logits, before, "", answered).scores
        checked = reviewed_rate(review, answers, trusted, scores)
    if answered is not answers or len(telling) < len(answers):
        given = Supervision.of(answers, trusted | alone, annotators)
    judged = judge(logits, given, caution, answered)
    judged = judged.after(checked, answers.labeled) if checked else judged
    return Judged(softmax(logits), given, judged, alone & ~trusted, checked)
