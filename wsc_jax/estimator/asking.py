"""Which blank rows are most worth an answer."""

import numbers
import warnings
from typing import Any

import numpy as np

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.given_labels import read_labels
from wsc_jax.estimator.groups import joined, repeated_rows
from wsc_jax.estimator.learning import learn
from wsc_jax.neighbours import unit_rows

MOST_CONSIDERED = 10_000  # rows
DOUBTFUL_AN_ANSWER = 10


def label_next(features: Any, labels: Any = None, count: int = 50) -> np.ndarray:
    """The blank rows that are worth labelling first, `int[count]`."""
    from sklearn.utils import check_array

    if not isinstance(count, numbers.Integral) or count < 1:
        raise InvalidInput(f"count must be a whole number from 1, not {count!r}.")
    features = check_array(features, dtype=np.float32)
    groups, labeled, beliefs = repeated_rows(features), np.zeros(len(features), bool), None
    if labels is not None:
        answers, classes = read_labels(labels)
        labeled = answers.labeled
        if len(classes) > 1:
            beliefs = learn(features, answers, groups=groups).held_out
    return rows_to_ask(features, labeled, int(count), groups=groups, probabilities=beliefs)


def rows_to_ask(
    features: np.ndarray,
    labeled: np.ndarray,
    count: int,
    *,
    groups: np.ndarray | None = None,
    probabilities: np.ndarray | None = None,
    never: np.ndarray | None = None,
) -> np.ndarray:
    """`label_next` for a caller that has the groups, and any model's beliefs `[N, C]`."""
    from sklearn.cluster import KMeans

    groups = joined(groups, count=len(labeled))
    is_open = ~np.isin(groups, groups[labeled]) & (True if never is None else ~never)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_open))
    rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])][:MOST_CONSIDERED]
    if len(rows) <= count:
        return rows
    if probabilities is not None:
        margin = np.diff(np.partition(probabilities[rows], -2, axis=1)[:, -2:])[:, 0]
        rows = rows[np.argsort(margin, kind="stable")[: DOUBTFUL_AN_ANSWER * count]]
    x = unit_rows(features[rows])
    with warnings.catch_warnings(action="ignore"):
        clusters = KMeans(count, n_init=1, random_state=0).fit(x)
    nearest = clusters.transform(x).argmin(axis=0)[np.argsort(-np.bincount(clusters.labels_))]
    return rows[list(dict.fromkeys(nearest))]
