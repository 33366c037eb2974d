"""The candidates for the model, and the choice among them on held-out labels.

Ridge regressions on the answers come first, since their held-out predictions are exact. They show
how the annotators err, and the better one teaches the rest: it makes each row's target what is
believed of its class. But a row's answers then reach its own prediction through other rows'
targets. So the teaching is repeated with each fold's answers hidden, and once with none hidden.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.estimator.annotators import ASSUMED_ERROR_RATE, FIRST_ERROR_RATE, Annotators
from wsc_jax.estimator.calibration import Calibration, Supervision, balanced, calibrate, mixed
from wsc_jax.estimator.comparing import climb, is_clear_gain
from wsc_jax.estimator.groups import deal_folds
from wsc_jax.estimator.head import Head
from wsc_jax.estimator.logistic import Linear, fit_logistic
from wsc_jax.estimator.ridge import Ridge, tuned_ridge
from wsc_jax.estimator.spaces import Space
from wsc_jax.estimator.verdict import alone_in_their_class, too_few
from wsc_jax.progress import progress_bar

FOLDS = 4  # and one fewer where a single fold is enough to choose by
ROUNDS = 3  # of teaching, at most
ENOUGH_TO_CHOOSE = 1500  # held-out labels; further folds are fitted for the winner alone
SPREAD = 3.0  # of each class's logits, where the labels are too few to calibrate them
LABELED_SHARE = 0.2  # of the teacher's attention, however many rows are blank
ALL = -1  # in place of a fold: no answer is hidden


class Candidate(NamedTuple):
    logits: np.ndarray  # [N, C]: calibrated, and learnt without the answers of a row's group
    head_without: Callable[[int], Head]  # a fold's answers, or none for `ALL`


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """The rows that are learnt from, and how they are held out."""

    answers: Answers
    trusted: np.ndarray  # bool[N]
    groups: np.ndarray  # int[N], numbered from 0
    folds: np.ndarray  # int[N], numbered from 0
    scored: np.ndarray  # the rows by whose answers everything is chosen
    are_few: bool  # whether the labels are too few to check each other

    @classmethod
    def of(cls, answers: Answers, trusted: np.ndarray, groups: np.ndarray, seed: int) -> "Trial":
        """No model can predict a class's only example. So its label is trusted, and not scored:
        every held-out prediction would seem too sure, and wrong labels would pass for hard ones."""
        alone, are_few = alone_in_their_class(answers, groups), bool(too_few(answers, groups))
        scored = np.flatnonzero(answers.labeled & ~alone)
        folds = deal_folds(answers, groups, FOLDS - (len(scored) > FOLDS * ENOUGH_TO_CHOOSE), seed)
        return cls(answers, (trusted | alone) & answers.labeled, groups, folds, scored, are_few)

    def take(self, rows: np.ndarray) -> "Trial":
        """Of these rows, in rising order, which must hold every labeled one."""
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        parts = (self.trusted[rows], groups, self.folds[rows], np.searchsorted(rows, self.scored))
        return Trial(self.answers.take(rows), *parts, self.are_few)

    def gains(self, new: np.ndarray, old: np.ndarray, is_needed: bool = False) -> bool:
        """Whether one fit of the scored rows' answers is clearly better than another, or for what
        `is_needed`, no worse."""
        return (
            (new - old).sum() > -1
            if is_needed
            else is_clear_gain(new - old, self.groups[self.scored])
        )

    def targets(self, fold: int) -> np.ndarray:
        """Each row's votes. A blank or hidden row gets the mean, which teaches nothing."""
        targets = self.answers.shares().astype(np.float32).toarray()
        known = self.answers.labeled & (self.folds != fold)
        targets[~known] = known.astype(np.float32) @ targets / max(known.sum(), 1)
        return targets

    def if_wrong(self, error_rate: float) -> Supervision:
        """The answers, if everyone erred at this rate, evenly over the classes."""
        alike = Annotators.alike(self.answers, error_rate)
        return Supervision.of(self.answers, self.trusted, alike)

    def merged(self, part: Callable[[int], np.ndarray], count: int | None = None) -> np.ndarray:
        """`[N, C]`, from what `part` gives for the rows of each fold, or of the first `count`."""
        merged = np.zeros((self.answers.num_rows, self.answers.num_classes), np.float32)
        for fold in range(count or self.folds.max() + 1):
            merged[self.folds == fold] = part(fold)
        return merged


class Scores(NamedTuple):
    """A regression's centred predictions, with one spread in each class, however common it is."""

    values: np.ndarray  # [N, C]
    factors: np.ndarray  # [C], by which they were multiplied

    @classmethod
    def of(cls, predicted: np.ndarray) -> "Scores":
        """Overwrites `predicted`."""
        spread = np.sqrt(np.einsum("nc,nc->c", predicted, predicted) / len(predicted))
        factors = np.float32(SPREAD) / (spread + np.float32(1e-7))
        predicted *= factors
        return cls(predicted, factors)


class FirstLook(NamedTuple):
    """What the ridge regressions on the answers show."""

    ridges: dict[str, Ridge]  # by space
    scores: dict[str, Scores]
    best: str
    evidence: list[np.ndarray]  # empty unless it helps
    calibration: Calibration  # of the best scores and the evidence
    given: Supervision
    is_learnt: bool  # whether held-out labels are predicted better than by their shares alone


class Model(NamedTuple):
    logits: np.ndarray  # [N, C]: of the true classes, learnt without the answers of a row's group
    judge: np.ndarray  # the same, for judging the labels
    head_without: Callable[[int], Head]
    choices: dict[str, Any]
    caution: float = 1.0  # the factor on its logits with which it predicts
    is_learnt: bool = True


def first_look(
    spaces: dict[str, Space], trial: Trial, evidence: np.ndarray | None, is_needed: bool = False
) -> FirstLook:
    """Evidence must gain clearly, unless it `is_needed`."""
    given, targets = trial.if_wrong(ASSUMED_ERROR_RATE), trial.targets(ALL)
    ridges, scores, best, holder = {}, {}, "", None
    for name, space in spaces.items():
        ridges[name] = tuned_ridge(space, targets, trial.answers.labeled, trial.groups)
        scores[name] = Scores.of(ridges[name].held_out(targets))
        own = given.calibrated([scores[name].values], trial.scored)
        if holder is None or trial.gains(own.fit, holder.fit):
            best, holder = name, own
    assert holder is not None
    witnesses = [scores[best].values]
    if evidence is not None:
        both = given.calibrated([*witnesses, evidence], trial.scored)
        if trial.gains(both.fit, holder.fit, is_needed):
            holder, witnesses = both, [*witnesses, evidence]
    # Two rows vouch for each other, so each chance agreement counts twice.
    gains = holder.fit - np.log(mixed(given.likelihood[trial.scored], given.prior))
    is_learnt = is_clear_gain(gains, trial.groups[trial.scored], errors=2)
    if is_learnt and not trial.are_few:
        # Noise that is not allowed for has flattened those logits, and then the prior decides.
        given, logits = trial.if_wrong(FIRST_ERROR_RATE), holder.logits(witnesses) - holder.bias
        logits *= np.float32(SPREAD) / logits.std()
        logits += balanced(logits, given.prior)
        for are_calibrated in (False, True):
            given = given.relearnt(logits, are_calibrated=are_calibrated)
            holder = given.calibrated(witnesses, trial.scored, holder.weights)
            logits = holder.logits(witnesses)
    return FirstLook(ridges, scores, best, witnesses[1:], holder, given, is_learnt)


def choose_model(
    spaces: dict[str, Space], trial: Trial, evidence: np.ndarray | None, is_needed: bool
) -> tuple[Model, Annotators]:
    """A weighted sum of candidates' logits. Each joins it if held-out labels clearly gain."""
    with progress_bar(4, "Learning", "steps", delay=15) as bar:
        look = first_look(spaces, trial, evidence, is_needed)
        bar.update()
        teacher, taught = _teach(look, trial)
        bar.update()
        members = {"logistic": _logistic(spaces["linear"], trial, look.given, taught)}
        bar.update()
    judge = look.calibration.logits([look.scores[look.best].values, *look.evidence])
    if look.evidence:
        linear, zeros = spaces["linear"], 0 * look.given.prior
        nothing = linear.head(Linear(np.outer(linear.coordinates[0], zeros), zeros))
        only_evidence = nothing._replace(evidence_weight=1.0)
        members["names"] = Candidate(look.evidence[0], lambda _: only_evidence)

    def regression(space: str, scores: Scores, fit: Callable[[int], Linear]) -> Candidate:
        own = look.given.calibrated([scores.values], trial.scored, look.calibration.weights[:1])

        def head(fold: int) -> Head:
            (kernel, bias), factors = fit(fold), scores.factors * own.weights[0]
            return spaces[space].head(Linear(kernel * factors, bias * factors + own.bias))

        return Candidate(own.logits([scores.values]), head)

    def on_answers(name: str) -> Candidate:
        def fit(fold: int) -> Linear:
            ridge, known = look.ridges[name], trial.answers.labeled & (trial.folds != fold)
            ridge = ridge.weighted(known) if fold != ALL and known.any() else ridge
            return ridge.fit(trial.targets(fold))

        return regression(name, look.scores.pop(name), fit)

    def on_targets() -> Candidate:
        held_out = trial.merged(lambda fold: teacher.held_out(taught[fold])[trial.folds == fold])
        return regression(look.best, Scores.of(held_out), lambda fold: teacher.fit(taught[fold]))

    def weighed(start: list[float], *more: Candidate) -> Calibration:
        logits = [each.logits for each in (*members.values(), *more)]
        return calibrate(logits, look.given.likelihood, trial.scored, start)

    challengers: dict[str, Callable[[], Candidate]] = {f"taught {look.best}": on_targets}
    challengers |= {name: functools.partial(on_answers, name) for name in reversed(spaces)}
    holder = weighed([1.0] * len(members))
    for name, make in challengers.items():
        wider = weighed([*holder.weights / 2, 0.5], candidate := make())
        if trial.gains(wider.fit, holder.fit):
            members[name], holder = candidate, wider
    logits = holder.logits([each.logits for each in members.values()])
    weights = {name: w for name, w in zip(members, holder.weights.tolist(), strict=True) if w}
    heads = [(members[name].head_without, w) for name, w in (weights or {"logistic": 0}).items()]

    def head_without(fold: int) -> Head:
        return functools.reduce(Head.plus, (head(fold).times(weight) for head, weight in heads))

    caution = _caution(logits, trial, look.given)
    # The labels are judged together with the first look, which no teaching has reached.
    judge += logits
    judge *= calibrate([judge], look.given.likelihood, trial.scored, [0.5]).weights[0]
    model = Model(logits, judge, head_without, {"weights": weights}, caution, look.is_learnt)
    return model, look.given.annotators


def _teach(look: FirstLook, trial: Trial) -> tuple[Ridge, list[np.ndarray]]:
    """The teacher, and the targets without each fold's answers and, last, with all of them.

    A round is undone if held-out labels clearly lose by it. Blank rows join after the first.
    """
    given, labeled, folds = look.given, trial.answers.labeled, [*range(trial.folds.max() + 1), ALL]
    ridge = teacher = look.ridges[look.best]
    if not labeled.all():
        weight = max(LABELED_SHARE / (1 - LABELED_SHARE) * (~labeled).sum() / labeled.sum(), 1)
        teacher = ridge.weighted(np.where(labeled, weight, 1))
    targets, holder = [trial.targets(fold) for fold in folds], None
    for _ in range(ROUNDS):
        scores = [Scores.of(ridge.held_out(each)).values for each in targets[:ALL]]
        held_out = trial.merged([x[trial.folds == n] for n, x in enumerate(scores)].__getitem__)
        start = (holder or look.calibration).weights
        own = given.calibrated([held_out, *look.evidence], trial.scored, start)
        if holder and trial.gains(holder.fit, own.fit):
            break
        scores.append(Scores.of(ridge.held_out(targets[ALL])).values)
        holder, ridge = own, teacher
        for fold in folds:
            logits = own._replace(bias=0 * own.bias).logits([scores.pop(0), *look.evidence])
            logits += balanced(logits, given.prior)
            targets[fold] = given.posterior(logits, trial.folds == fold)
    return teacher, targets


def _logistic(
    space: Space, trial: Trial, given: Supervision, taught: list[np.ndarray]
) -> Candidate:
    """A logistic regression on the teacher's targets or, if that is clearly better, on the answers.

    The teacher is misled by wrong candidates that go with the true class, and it overlooks a class
    that lies between others. Its view of where the errors go may then be its own mistakes.
    """
    x, answers, classes, count = space.coordinates, trial.answers, len(given.prior), len(taught) - 1
    tried = min(-(-ENOUGH_TO_CHOOSE * count // max(len(trial.scored), 1)), count)
    first = dataclasses.replace(trial, scored=trial.scored[trial.folds[trial.scored] < tried])
    plain = trial.if_wrong(ASSUMED_ERROR_RATE).likelihood
    latest: dict[tuple[bool, int], Linear] = {}

    @functools.cache
    def fitted(is_direct: bool, power: int, fold: int) -> Linear:
        rows = (trial.folds != fold) & (answers.labeled if is_direct else True)
        targets, rows = plain if is_direct else taught[fold], slice(None) if rows.all() else rows
        # A fold never starts from another's model, which has seen its answers.
        start = fitted(is_direct, power, 0) if fold == ALL else latest.get((is_direct, fold))
        latest[is_direct, fold] = fit_logistic(
            x[rows], targets[rows], 4.0**power / classes, start, are_likelihoods=is_direct
        )
        return latest[is_direct, fold]

    def held_out(is_direct: bool, power: int, count: int) -> np.ndarray:
        return trial.merged(
            lambda fold: fitted(is_direct, power, fold).logits(x[trial.folds == fold]), count
        )

    @functools.cache
    def fit(is_direct: bool, power: int) -> np.ndarray:
        return calibrate([held_out(is_direct, power, tried)], given.likelihood, first.scored).fit

    power = climb(lambda power: fit(False, power).sum())
    is_noisy = given.annotators.accuracy.mean() < 1 / 2  # Most answers are wrong.
    if is_direct := not is_noisy and first.gains(fit(True, power), fit(False, power)):
        power = climb(lambda power: fit(True, power).sum(), power)
    logits = held_out(is_direct, power, count)
    return Candidate(logits, lambda fold: space.head(fitted(is_direct, power, fold)))


def _caution(logits: np.ndarray, trial: Trial, given: Supervision) -> float:
    """A factor of at most 1, which takes the model's misses for its own unless noise explains them
    clearly better: about a new subject, a model can be sure and wrong."""
    clean = dataclasses.replace(trial, trusted=trial.trusted & False).if_wrong(ASSUMED_ERROR_RATE)
    factor = calibrate([logits], clean.likelihood, np.flatnonzero(trial.answers.labeled)).weights[0]
    noisy, plain = (
        each.annotators.explain(trial.answers, logits * weight)[trial.scored]
        for each, weight in ((given, 1), (clean, factor))
    )
    return 1.0 if trial.gains(noisy, plain) else float(factor.clip(1 / SPREAD, 1))
