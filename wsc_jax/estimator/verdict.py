"""What can be said about the labels, and when too little has been learnt to say it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.estimator.annotators import Annotators
from wsc_jax.estimator.calibration import Supervision
from wsc_jax.estimator.spot_check import CheckedRate, Z

FEWEST_A_CLASS = 3  # groups that name it, on average
MOST_MISSED = 0.25  # of the right labels, above which the model has learnt little
SURE = 0.85  # a score above which a label counts towards the interval's lower end
SURE_MISTAKES = 0.05  # the share of its own mistakes that a model may be that sure of


@dataclasses.dataclass(frozen=True, eq=False)
class Verdict:
    """A row's label is its most voted classes."""

    posterior: np.ndarray  # [N, C], given the features and every answer
    scores: np.ndarray  # [N]: the probability that a row's label is wrong; 0 where it is blank
    disputed: np.ndarray  # bool[N]: without its unchecked label, another class is likelier
    error_rate: float
    interval: tuple[float, float]
    accuracy: np.ndarray  # [A]: the expected share of each annotator's answers that are right
    answered: np.ndarray  # int[A]: how many those are
    caution: str  # why the scores and the rate mean little; empty if they can be used

    def after(self, checked: CheckedRate, labeled: np.ndarray) -> "Verdict":
        """With the scores and the errors that are left by a spot check of the labels before."""
        rate, low, high = (min(count / labeled.sum(), 1.0) for count in checked.remaining)
        scores = checked.calibrated(self.scores) * (self.scores > 0)
        return dataclasses.replace(self, scores=scores, error_rate=rate, interval=(low, high))


def groups_naming(answers: Answers, groups: np.ndarray) -> np.ndarray:
    """int[C]: in how many groups some answer names each class."""
    by_group = dataclasses.replace(answers, row=groups[answers.row])
    return np.bincount(by_group.tally().indices, minlength=answers.num_classes)


def alone_in_their_class(answers: Answers, groups: np.ndarray) -> np.ndarray:
    """bool[N]: the rows whose label is a class that no other group could confirm."""
    lonely = groups_naming(answers, groups) == 1
    label = answers.plurality().candidates
    return (label.sum(axis=1) == 1) & label[:, lonely].any(axis=1)


def describe_alone(alone: np.ndarray, answers: Answers, names: Sequence[object]) -> str:
    if not alone.any():
        return ""
    classes = np.flatnonzero(answers.take(np.flatnonzero(alone)).plurality().candidates.any(axis=0))
    listed = ", ".join(repr(names[number]) for number in classes[:5].tolist())
    return (
        "A class with one example or group cannot be checked, so its label is taken as given: "
        + listed
        + (f" and {len(classes) - 5:,} more." if len(classes) > 5 else ".")
    )


def too_few(answers: Answers, groups: np.ndarray) -> str:
    """Why the labels are too few to check each other, if they are."""
    naming, count = groups_naming(answers, groups), len(np.unique(groups[answers.row]))
    if np.count_nonzero(naming > 1) > 1 and naming[naming > 0].mean() >= FEWEST_A_CLASS:
        return ""
    return (
        f"{count:,} {'labels' if count == answers.labeled.sum() else 'groups of labels'} are too "
        f"few to check each other in {np.count_nonzero(naming):,} classes, "
        "so they are taken as given."
    )


def judge(logits: np.ndarray, given: Supervision, caution: str, answered: Answers) -> Verdict:
    """`logits` are calibrated, and never saw a row's answers. The annotators are scored on what
    they `answered`, before anyone corrected it."""
    answers, label = given.answers, given.answers.plurality()
    labeled, count = label.labeled, max(int(label.labeled.sum()), 1)
    unchecked, can_dispute = labeled & ~given.trusted, not caution

    def chance_wrong(posterior: np.ndarray) -> np.ndarray:
        wrong = posterior.sum(axis=1, where=~label.candidates, dtype=np.float64)
        return np.minimum(wrong, 1) * unchecked

    posterior = given.posterior(logits)
    scores = chance_wrong(posterior)
    rate = float(scores.sum() / count)
    is_disputed = unchecked & ~label.candidates[np.arange(len(logits)), logits.argmax(axis=1)]
    disputed = float(is_disputed.sum() / count)
    most = max(rate, disputed)
    if given.trusted.any():
        # Checked labels may have been the suspects, and the errors that are left the subtle ones.
        before = min(rate + given.trusted.sum() / count, 0.5)
        noisier = Supervision.of(answers, given.trusted, Annotators.alike(answers, before))
        most = max(most, float(chance_wrong(noisier.posterior(logits)).sum() / count))

    def margin(chances: np.ndarray) -> float:
        return float(Z * np.sqrt((chances * (1 - chances)).sum() + 1) / count)

    sure = scores[scores > SURE]
    least = float(sure.sum() / count) - SURE_MISTAKES * (most - rate)
    low = max(min(least - margin(sure), rate - 2 * margin(scores)), 0.0)
    interval = (low, min(most + margin(scores), 1.0))
    # Of the labels that seem right, the share that the model misses all the same.
    missed = (disputed - rate) / max(unchecked.sum() / count - rate, 1e-9)
    if not caution and missed > MOST_MISSED and least < rate / 3:
        caution = (
            f"The model has learnt little: it disagrees with {disputed:.0%} of the labels, and "
            "errs too often itself to tell which are wrong. More examples or better features may "
            "help."
        )
    # What a class's one other example fails to predict is disputed only if it is probably wrong.
    is_thin = label.candidates[labeled].sum(axis=0) < FEWEST_A_CLASS
    is_disputed &= can_dispute & (~label.candidates[:, is_thin].any(axis=1) | (scores > 0.5))
    people = _accuracy(answered, posterior)
    return Verdict(posterior, scores, is_disputed, rate, interval, *people, caution)


def _accuracy(answers: Answers, posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    answer, named = answers.candidates.nonzero()
    right = np.bincount(answer, posterior[answers.row[answer], named], len(answers))
    count = len(answers.annotators)
    votes = np.bincount(answers.annotator, answers.votes, count)
    right = np.bincount(answers.annotator, answers.votes * right, count)
    return right / np.where(votes, votes, np.nan), np.bincount(answers.annotator, minlength=count)
