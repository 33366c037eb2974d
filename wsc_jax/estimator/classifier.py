"""The estimator as a scikit-learn classifier."""

import numbers
import warnings
from typing import Any

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.given_labels import read_groups, read_labels_for, read_trusted, read_truth
from wsc_jax.estimator.groups import repeated_rows, widened
from wsc_jax.estimator.head import Head
from wsc_jax.estimator.learning import learn
from wsc_jax.estimator.logistic import blocks
from wsc_jax.estimator.look_alikes import find_look_alikes, numbered
from wsc_jax.estimator.spot_check import Draw, SpotCheck
from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.store import upgrade

_FEATURES: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float32, np.float64]}
SKIPPED = (
    "{:,} of the drawn rows have no answer. The interval allows that their labels are all right or "
    "all wrong, and narrows once they are recorded."
)


class WeakLabelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier for labels that are wrong, ambiguous, blank or from several annotators.

    It chooses among linear and kernel models on held-out labels, and then learns from every label,
    and from the blank rows if that helps.

    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> labels = list(y)
    >>> labels[0], labels[1], labels[2] = 2, {0, 1}, None  # wrong, ambiguous and blank
    >>> model = WeakLabelClassifier(random_state=0).fit(x, labels)
    >>> int(model.label_scores_.argmax()), model.posterior_[:3].argmax(axis=1).tolist()
    (0, [0, 0, 0])

    Args:
      random_state: draws the folds and the spot check.
      look_alikes: whether rows that show one subject are found, and held out together.

    Attributes:
      classes_: `[C]`, sorted, in the order of every array's classes.
      groups_: `int[N]`, a number that the rows which were held out together share; -1 if alone.
      label_scores_: `[N]`, the probability that a row's label is wrong; 0 where it is blank. With
        several annotators, a row's label is its most voted classes.
      disputed_: `bool[N]`: without a row's label, the model prefers another class.
      posterior_: `[N, C]`, a row's class, given its features and every answer.
      error_rate_, error_rate_interval_: the estimated share of the labels that are wrong. Until
        a spot check, go by the interval: the model's doubt and people's mistakes look the same.
      transition_: `T[true, answered]`, over all annotators.
      annotator_accuracy_: `[A]`, in the order of `y`'s columns; NaN for an empty column.
      choices_: what was chosen on held-out labels.
    """

    def __init__(
        self, random_state: int | np.random.RandomState | None = None, look_alikes: bool = True
    ) -> None:
        self.random_state, self.look_alikes = random_state, look_alikes

    def fit(self, X: Any, y: Any, trusted: Any = None, groups: Any = None) -> "WeakLabelClassifier":
        """Learns from features `[N, F]`, dense or sparse.

        Args:
          y: one cell a row, a table with a column for each annotator, or `bool[N, C]` of
            candidates. A cell is a class, a set of classes, or blank: None, NaN or -1.
          trusted: `bool[N]`, the rows whose label a person has checked.
          groups: `[N]`, such as the subject of each photo. A group is held out whole wherever
            anything is judged or chosen. Look-alikes and identical rows are added to these.
        """
        if y is None:
            raise InvalidInput("fit requires y to be passed, but the target y is None.")
        features = validate_data(self, X, ensure_min_samples=2, **_FEATURES)
        answers, classes = read_labels_for(features, y)
        if len(classes) == 1 and not answers.labeled.all():
            raise InvalidInput(f"y names one class, {classes[0]}. None, NaN and -1 are blanks.")
        trusted = read_trusted(trusted, answers.num_rows)
        groups = read_groups(groups, answers.num_rows)
        if self.look_alikes:
            groups = find_look_alikes(features, answers, groups)
        groups = numbered(widened(groups, repeated_rows(features), answers.num_rows))
        learnt = learn(features, answers, trusted, seed=self._seed(), groups=groups)
        verdict = learnt.verdict
        for note in (verdict.caution, describe_alone(learnt.alone, answers, classes.tolist())):
            if note:
                warnings.warn(note, stacklevel=2)
        self.classes_, self._head, self.choices_ = classes, learnt.head, learnt.choices
        self.label_scores_, self.posterior_ = verdict.scores, verdict.posterior
        self.error_rate_, self.error_rate_interval_ = verdict.error_rate, verdict.interval
        self.transition_, self.annotator_accuracy_ = learnt.given.transition, verdict.accuracy
        self.disputed_, (self._label, labeled) = verdict.disputed, answers.plurality()
        self._checks: SpotCheck | None = SpotCheck(
            verdict.scores,
            labeled,
            is_open=labeled & ~trusted,
            wrong=np.full(len(labeled), np.nan),
            is_recorded=np.zeros(len(labeled), bool),
        )
        self._unchecked_interval, self.groups_ = verdict.interval, groups
        return self

    def spot_check(self, count: int = 100) -> np.ndarray:
        """The next rows for a person to check, in a random order that favours uncertain labels.

        Give their true classes to `record_checks`. Rows that have not been recorded come again.
        There are fewer than `count` once the unchecked labels run out.
        """
        if not isinstance(count, numbers.Integral) or count < 1:
            raise InvalidInput(f"count must be a whole number from 1, not {count!r}.")
        return self._spot_check().next_rows(int(count), self._seed())

    def record_checks(self, rows: Any, classes: Any) -> "WeakLabelClassifier":
        """Updates `label_scores_`, `error_rate_` and its interval from these rows' true classes.

        All three stay about the labels that `fit` was given, and the model does not change. A
        blank class means that the person could not tell, which widens the interval. Rows that were
        not drawn may be recorded too, but only drawn ones calibrate the scores.
        """
        checks = self._spot_check()
        rows, truth = read_truth(rows, classes, len(checks.wrong), self.classes_)
        checks.is_recorded[rows] = True
        checks.wrong[rows] = np.where(truth < 0, np.nan, ~self._label[rows, truth])
        is_known, count = checks.labeled & ~np.isnan(checks.wrong), checks.labeled.sum()
        is_left, result = checks.is_open & ~is_known, checks.result()
        scores = result.calibrated(checks.scores) if result else checks.scores
        self.label_scores_ = np.where(is_known, checks.wrong, scores * is_left)
        if result:
            self.error_rate_, self.error_rate_interval_ = result.rate, result.interval
            if result.skipped:
                warnings.warn(SKIPPED.format(result.skipped), stacklevel=2)
        else:
            found, rate = checks.wrong[is_known].sum(), float(self.label_scores_.sum() / count)
            ends = np.clip(self._unchecked_interval, found / count, (found + is_left.sum()) / count)
            low, high = ends.tolist()
            self.error_rate_, self.error_rate_interval_ = rate, (min(low, rate), max(high, rate))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities of the true classes, `[N, C]`."""
        return special.softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._logits(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labeled rows whose label holds the predicted class."""
        predicted = self.predict(X)
        answers, classes = read_labels_for(predicted, y)
        if not len(answers):
            raise InvalidInput("y has no label to score against.")
        if np.array_equal(classes, np.arange(len(self.classes_))) and np.ndim(y) == 2:
            classes = self.classes_ if np.asarray(y).dtype == bool else classes
        label = answers.plurality()
        agrees = (label.candidates & (predicted[:, None] == classes)).any(axis=1)
        weights = label.labeled * (1.0 if sample_weight is None else np.asarray(sample_weight))
        return float(np.average(agrees, weights=weights))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _spot_check(self) -> SpotCheck:
        check_is_fitted(self, "classes_")
        if self._checks is None:
            raise InvalidInput(
                "This model is from a version that did not keep its labels, so they cannot be "
                "checked. Fit it again."
            )
        return self._checks

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "classes_")
        features = validate_data(self, X, reset=False, **_FEATURES)
        return np.vstack([self._head.logits(features[rows]) for rows in blocks(*features.shape)])

    def __getstate__(self) -> dict[str, Any]:
        """Plain values under a version, so that the pickle names no class but this one."""
        state = super().__getstate__() | {"format_version": FORMAT_VERSION}
        if "_head" in state:
            state["_head"], checks = self._head._asdict(), self._checks
            state["_checks"] = checks and vars(checks) | {"order": tuple(checks.order or ())}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade.estimator_state(state)
        if "_head" in state:
            state["_head"] = Head(**state["_head"])
            if checks := state["_checks"]:
                order = Draw(*checks["order"]) if checks["order"] else None
                state["_checks"] = SpotCheck(**checks | {"order": order})
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
