"""The estimator's steps, in order."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wsc_jax.answers import Answers, Review
from wsc_jax.errors import InvalidInput
from wsc_jax.estimator import verdict
from wsc_jax.estimator.annotators import Annotators
from wsc_jax.estimator.calibration import Supervision
from wsc_jax.estimator.groups import joined, repeated_rows, stand_ins
from wsc_jax.estimator.logistic import Head, Linear, fit_logistic, softmax
from wsc_jax.estimator.neighbour_vote import better_votes
from wsc_jax.estimator.ridge import Ridge, principal_axes
from wsc_jax.estimator.spot_check import CheckedRate, checked_rate
from wsc_jax.estimator.strays import (
    head_with_strays,
    logits_with_strays,
    stray_classes,
    without_classes,
)
from wsc_jax.estimator.student import (
    PENALTIES,
    Folds,
    choose_student,
    given_targets,
    is_clear_gain,
    on_one_scale,
    teach,
)
from wsc_jax.progress import progress_bar

FIRST_ERROR_RATE, FIRST_WEIGHT = 0.2, 3.0
ENOUGH_A_CLASS = 30
ASSUMED_ERROR_RATE = 0.02  # where nothing can be learnt about the labels
STEPS, QUIET_SECONDS = 10, 15  # of the progress bar
FEWEST_BLANKS = 0.1  # for each label, below which they are not worth a second fit


@dataclasses.dataclass(frozen=True, eq=False)
class Judged:
    """What is believed about some rows and their labels."""

    held_out: np.ndarray  # [N, C]: each row's class, learnt without its group's answers
    given: Supervision
    verdict: verdict.Verdict
    alone: np.ndarray  # bool[N]: the only examples of their classes, whose labels were trusted
    checked: CheckedRate | None  # of a review's spot check, about the labels before it


@dataclasses.dataclass(frozen=True, eq=False)
class Learnt(Judged):
    """A calibrated model, and what is believed about the rows that it learnt from."""

    head: Head
    probabilities: np.ndarray  # [N, C]: the model's, learnt without the answers of a row's group
    predicted: np.ndarray  # int[N]
    choices: dict[str, Any]


class _Fit(NamedTuple):
    head: Head
    logits: np.ndarray  # [N, C]: calibrated, and learnt without the answers of a row's group
    predicted: np.ndarray
    given: Supervision
    caution: str
    choices: dict[str, Any]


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
      withheld: `bool[N]`, the rows whose answers are not learnt from.
      review: the round of checks that made some rows `trusted`.
    """
    trusted = answers.labeled & (False if trusted is None else trusted)
    withheld = np.zeros(answers.num_rows, bool) if withheld is None else withheld
    copies = joined(copies, repeated_rows(features), count=answers.num_rows)
    groups = joined(copies, groups)
    head, logits, predicted, given, caution, choices = _fit(
        features, answers, trusted, groups, copies, withheld, seed
    )
    checked, alone = None, given.trusted & ~trusted
    if review is not None and review.reviewed.any():
        # The labels that are left came from the annotators who made the corrected mistakes, too.
        before = review.before.where((review.reviewed | answers.labeled)[review.before.row])
        was_trusted, was_used = trusted & ~review.reviewed, review.reviewed & ~answers.labeled
        try:
            earlier = _fit(
                features, before, was_trusted, groups, copies, withheld & ~was_used, seed
            )
        except InvalidInput:  # The review gave the first labels that can be learnt from.
            pass
        else:
            scores = verdict.judge(earlier.logits, earlier.given, "").scores
            checked = _spot_checked(scores, before, was_trusted, answers, review)
            if before.annotators == answers.annotators and not earlier.caution:
                given = Supervision.of(answers, given.trusted, earlier.given.annotators)
    judged = verdict.judge(logits, given, caution)
    judged = judged.after(checked, answers.labeled) if checked else judged
    beliefs, choices = softmax(logits), {"model": "linear", **choices}
    return Learnt(beliefs, given, judged, alone, checked, head, beliefs, predicted, choices)


def judge_predictions(
    probabilities: np.ndarray,
    answers: Answers,
    trusted: np.ndarray | None = None,
    *,
    groups: np.ndarray | None = None,
    review: Review | None = None,
) -> Judged:
    """What another model's probabilities `[N, C]`, which never saw a row's group, say."""
    logits = np.log(np.maximum(probabilities, 1e-12), dtype=np.float32)
    trusted = answers.labeled & (False if trusted is None else trusted)
    given = Supervision.of(answers, trusted, Annotators.alike(answers, FIRST_ERROR_RATE))
    for _ in range(2):
        given = given.relearnt(logits, are_calibrated=True)
    judged = verdict.judge(logits, given, "")
    return Judged(softmax(logits), given, judged, np.zeros_like(trusted), None)


def judge_by(logits: np.ndarray, answers: Answers, trusted: np.ndarray) -> verdict.Verdict:
    """What a model that never saw these answers says about them."""
    given = Supervision.of(answers, trusted, Annotators.alike(answers, FIRST_ERROR_RATE))
    for _ in range(2):
        given = given.relearnt(logits, are_calibrated=True)
    return verdict.judge(logits, given, "")


def held_out_fit(features: Any, answers: Answers, groups: np.ndarray | None = None) -> np.ndarray:
    """`[N]`: the log-likelihood of each row's answers under a quick model that never saw its
    group. It compares features of the same rows."""
    groups = joined(groups, repeated_rows(features), count=answers.num_rows)
    basis, labeled = principal_axes(features, 0), np.flatnonzero(answers.labeled)
    targets = given_targets(answers)
    ridge = Ridge(basis.coordinates, basis.variances, groups=groups).tuned(targets, labeled)
    scores, no_one = on_one_scale(ridge.held_out(targets)), np.zeros(answers.num_rows, bool)
    given, weight = _learn_the_noise(scores, answers, no_one)
    return given.annotators.explain(answers, given.logits(scores, weight))


def distil(features: np.ndarray, targets: np.ndarray, penalty: float | None = None) -> Head:
    """A head for other features of the same rows, from what is already believed about them."""
    basis, penalty = principal_axes(features, 0), penalty or 0.25 / targets.shape[1]
    model = fit_logistic(basis.coordinates, basis.variances, targets, penalty)
    return Head(basis.centre, basis.axes @ model.kernel, model.bias)


def _spot_checked(
    scores: np.ndarray, before: Answers, was_trusted: np.ndarray, now: Answers, review: Review
) -> CheckedRate | None:
    holds = (before.plurality().candidates & now.plurality().candidates).any(axis=1)
    wrong = np.where(review.reviewed & now.labeled, ~holds, np.nan)
    return checked_rate(scores, before.labeled, before.labeled & ~was_trusted, review.chance, wrong)


def _fit(
    features: Any,
    answers: Answers,
    trusted: np.ndarray,
    groups: np.ndarray,
    copies: np.ndarray,
    withheld: np.ndarray,
    seed: int,
) -> _Fit:
    """Judges every row. Blank ones are learnt from only if held-out labels clearly gain by it."""
    stand_in = stand_ins(copies, answers, trusted, withheld)
    is_spare = stand_in != np.arange(len(groups))
    taught = answers.where(~(withheld | is_spare)[answers.row])
    if (named := len(np.unique(taught.candidates.indices))) < 2 or taught.labeled.sum() < 2:
        raise InvalidInput(
            "Learning needs labeled examples of at least two classes, and the labels name "
            + ("one class." if named == 1 else f"{named} classes.")
        )
    alone, strays = verdict.alone_in_their_class(taught, groups), stray_classes(taught, groups)
    # The model will have seen these rows' groups, so they join as blanks, to be held out with them.
    crossing = answers.labeled & withheld & np.isin(groups, groups[taught.row]) & ~is_spare
    common = without_classes(taught, strays) if strays.any() else taught
    believed = (trusted | alone) & common.labeled

    def fit_on(among: np.ndarray) -> _Fit:
        rows = np.flatnonzero(among)
        with progress_bar(STEPS, "Learning", "steps", delay=QUIET_SECONDS) as bar:
            if among.all():
                return _fit_rows(features, common, believed, groups, seed, bar.update)
            taken = (features[rows], common.take(rows), believed[rows], groups[rows])
            fit = _fit_rows(*taken, seed, bar.update)
        logits = np.asarray(fit.head.logits(features), np.float32)
        predicted = logits.argmax(axis=1)
        logits[rows], predicted[rows] = fit.logits, fit.predicted
        return fit._replace(logits=logits, predicted=predicted)

    fit, uses_blanks = fit_on(common.labeled | crossing), False
    blank = ~(common.labeled | withheld | is_spare)
    if blank.sum() > FEWEST_BLANKS * common.labeled.sum():
        other = fit_on(common.labeled | crossing | blank)
        after, before = (
            each.given.annotators.explain(common, each.logits) for each in (other, fit)
        )
        if uses_blanks := not other.caution and is_clear_gain((after - before)[common.labeled]):
            fit = other
    head, logits, annotators = fit.head, fit.logits[stand_in], fit.given.annotators
    if strays.any():
        rows = np.flatnonzero(taught.labeled)
        examples = (taught.plurality().candidates[:, strays] & alone[:, None])[rows]
        head = head_with_strays(head, features[rows], strays, examples)
        logits = logits_with_strays(logits, strays)
        annotators = annotators.with_classes(strays, 1 / len(rows))
    given = fit.given
    if strays.any() or not common.labeled.all():
        given = Supervision.of(answers, trusted | alone[stand_in], annotators)
    predicted = np.flatnonzero(~strays)[fit.predicted[stand_in]]
    return _Fit(head, logits, predicted, given, fit.caution, {**fit.choices, "blanks": uses_blanks})


def _fit_rows(
    features: Any,
    answers: Answers,
    trusted: np.ndarray,
    groups: np.ndarray,
    seed: int,
    advance: Callable[[int], object],
) -> _Fit:
    basis, groups = principal_axes(features, seed), np.unique(groups, return_inverse=True)[1]
    if not len(basis.variances):
        raise InvalidInput("Every row has the same features, so there is nothing to learn from.")
    labeled, rng = np.flatnonzero(answers.labeled), np.random.default_rng(seed)
    x, targets = basis.coordinates, given_targets(answers)
    ridge = Ridge(x, basis.variances, groups=groups).tuned(targets, labeled)
    scores = on_one_scale(ridge.held_out(targets))
    caution = verdict.nothing_learnt(scores, targets, answers, groups)
    advance(2)
    del targets  # At a thousand classes, each array of this shape takes hundreds of megabytes.
    if caution:
        model, logits, given, choices = _taking_labels_as_given(
            ridge, scores, answers, trusted, groups
        )
    else:
        given, weight = _learn_the_noise(scores, answers, trusted)
        logits, folds = given.logits(scores, weight), Folds.dealt(answers, groups, rng)
        del scores
        advance(1)
        taught, rounds = teach(ridge, given, folds, weight)
        advance(2)
        model, held_out, choices = choose_student(ridge, given, folds, taught)
        del taught
        if len(folds.scored) == len(labeled):
            logits = (logits + held_out) / 2
            logits *= given.sharpness(logits, labeled)
        given, choices = given.relearnt(logits, are_calibrated=True), {"rounds": rounds, **choices}
    advance(5)
    predicted = logits.argmax(axis=1)
    votes = better_votes(x, given, groups, model, logits, rng)
    if votes is not None:
        scores, caution = on_one_scale(votes - votes.mean(axis=0)), ""
        given, weight = _learn_the_noise(scores, answers, trusted)
        # The model took its own misses for noise, and would be sure where it is wrong.
        doubt = min(given.sharpness(logits, labeled), 1.0)
        model, logits = Linear(*(part * doubt for part in model)), given.logits(scores, weight)
    choices["judge"] = "linear" if votes is None else "neighbours"
    head = Head(basis.centre, basis.axes @ model.kernel, model.bias)
    return _Fit(head, logits, predicted, given, caution, choices)


def _learn_the_noise(
    scores: np.ndarray, answers: Answers, trusted: np.ndarray
) -> tuple[Supervision, float]:
    """The annotators' errors, the prior, and the weight that calibrates `scores`."""
    labeled, weight = np.flatnonzero(answers.labeled), FIRST_WEIGHT
    given = Supervision.of(answers, trusted, Annotators.alike(answers, FIRST_ERROR_RATE))
    for are_calibrated in (False, True):
        given = given.relearnt(given.logits(scores, weight), are_calibrated=are_calibrated)
        weight = given.calibrate(scores, labeled, weight).weights[0]
    return given, weight


def _taking_labels_as_given(
    ridge: Ridge,
    scores: np.ndarray,
    answers: Answers,
    trusted: np.ndarray,
    groups: np.ndarray,
) -> tuple[Linear, np.ndarray, Supervision, dict[str, Any]]:
    """The features cannot check the answers, though annotators can still check each other."""
    labeled = np.flatnonzero(answers.labeled)
    given = Supervision.of(answers, trusted, Annotators.alike(answers, ASSUMED_ERROR_RATE))
    logits = given.logits(scores, given.calibrate(scores, labeled, 1.0).weights[0])
    is_shared = np.bincount(answers.row)[answers.row] > 1
    if is_shared.any():
        shared = Supervision.of(answers.where(is_shared), trusted & False, given.annotators)
        for _ in range(3):
            shared = shared.relearnt(logits, are_calibrated=True)
        given = Supervision.of(answers, trusted, shared.annotators)
    targets = given.posterior(np.zeros_like(logits))[labeled]
    # With enough labels to show that the features say nothing, the model must not sound sure.
    are_few = verdict.are_too_few(answers, groups, ENOUGH_A_CLASS)
    penalty = 1 / len(labeled) if are_few else PENALTIES[-1]
    model = fit_logistic(ridge.coordinates[labeled], ridge.variances, targets, penalty)
    return model, logits, given, {"rounds": 0, "penalty": penalty, "student": "plain"}
