"""What a user would otherwise run on fixed features: logistic regression, and cleanlab."""

import itertools
import time
from typing import NamedTuple

import numpy as np
from cleanlab.classification import CleanLearning
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    train_test_split,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize, scale

STRENGTHS = (0.1, 1.0, 10.0, 100.0)  # scikit-learn's C


class Outcome(NamedTuple):
    accuracy: float
    auroc: float  # of finding the wrong labels; NaN if there are none
    seconds: float


def auroc(is_wrong: np.ndarray, scores: np.ndarray) -> float:
    return float(roc_auc_score(is_wrong, scores)) if is_wrong.any() else np.nan


def run_peers(
    x: np.ndarray,
    given: np.ndarray,
    is_wrong: np.ndarray,
    x_test: np.ndarray,
    y_test: np.ndarray,
    seed: int,
) -> dict[str, Outcome]:
    """Both get features of unit length, and the strength that best predicts held-out given labels.
    Choosing it is not timed."""
    x, x_test = normalize(x), normalize(x_test)
    kept, held, y_kept, y_held = train_test_split(x, given, random_state=seed, stratify=given)

    def regression(strength: float) -> LogisticRegression:
        return LogisticRegression(C=strength, max_iter=1000)

    best = min(
        STRENGTHS,
        key=lambda c: log_loss(y_held, regression(c).fit(kept, y_kept).predict_proba(held)),
    )
    began = time.perf_counter()
    plain = regression(best).fit(x, given)
    between = time.perf_counter()
    clean = CleanLearning(regression(best), seed=seed, find_label_issues_kwargs={"n_jobs": 1}).fit(
        x, given
    )
    seconds = time.perf_counter() - between
    quality = clean.get_label_issues()["label_quality"].to_numpy()
    return {
        "logistic regression": Outcome(plain.score(x_test, y_test), np.nan, between - began),
        "cleanlab": Outcome(clean.score(x_test, y_test), auroc(is_wrong, -quality), seconds),
    }


def flagged_by_cleanlab(x: np.ndarray, given: np.ndarray) -> np.ndarray:
    """With the scaling and the strength that best predict held-out given labels."""
    forms = (normalize(x), scale(x) / np.sqrt(x.shape[1]))
    folds, first = KFold(5, shuffle=True, random_state=0), np.arange(len(x)) % 4 > 0

    def agreement(form: np.ndarray, strength: float) -> float:
        model = LogisticRegression(C=strength, max_iter=1000).fit(form[first], given[first])
        known = np.isin(given, model.classes_) & ~first
        return -log_loss(given[known], model.predict_proba(form[known]), labels=model.classes_)

    form, strength = max(itertools.product(forms, STRENGTHS), key=lambda pair: agreement(*pair))
    regression = LogisticRegression(C=strength, max_iter=1000)
    probabilities = cross_val_predict(regression, form, given, cv=folds, method="predict_proba")
    return find_label_issues(given, probabilities, n_jobs=1)


def tuned_regression(x: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> GridSearchCV:
    """On standardised features, at the strength that three folds of groups choose."""
    regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
    strengths = {
        "logisticregression__C": [100 * each / x.shape[1] for each in (0.01, *STRENGTHS[:3])]
    }
    folds = (KFold if groups is None else GroupKFold)(3, shuffle=True, random_state=0)
    return GridSearchCV(regression, strengths, cv=folds).fit(x, y, groups=groups)


def summary(outcomes: list[Outcome]) -> dict[str, float | None]:
    means = Outcome(*np.mean(outcomes, axis=0).tolist())
    return {
        "accuracy": 100 * means.accuracy,
        "spread": 100 * float(np.std([each.accuracy for each in outcomes])),
        "AUROC": None if np.isnan(means.auroc) else means.auroc,
        "seconds": means.seconds,
    }
