"""Which blank rows are most worth an answer.

Each next row is the one that best stands for the rows that no label is near yet, weighted by the
model's doubt about it and them. With no label that gives typical rows, and later doubtful and
varied ones. An outlier stands for no other row.
"""

import numbers
from typing import Any

import numpy as np

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.groups import joined, repeated_rows
from wsc_jax.estimator.learning import learn
from wsc_jax.estimator.look_alikes import find_look_alikes
from wsc_jax.estimator.spaces import on_sphere, spaces_of

MOST_CONSIDERED = 5000  # blank rows, and as many labeled ones; more are sampled
NARROWNESS = 3.0  # a row stands for another by `exp(NARROWNESS * (cosine - 1))`


def label_next(features: Any, labels: Any = None, count: int = 50) -> np.ndarray:
    """The blank rows that are worth labelling first: typical ones, then doubtful and varied ones.

    No two are look-alikes. They are no random sample, so an accuracy cannot be read from them.

    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> sorted(y[label_next(x, count=3)].tolist())
    [0, 1, 2]

    Args:
      features: `[N, F]`, dense or sparse.
      labels: those given so far, in any form that `WeakLabelClassifier.fit` takes, or None.
      count: how many rows are wanted.

    Returns:
      `int[count]`, the best first. There are fewer if the blank rows, or their groups, run out.
    """
    from sklearn.utils import check_array  # `wsc fit` is spared the second that it takes to load.

    from wsc_jax.estimator.given_labels import read_labels_for

    if not isinstance(count, numbers.Integral) or count < 1:
        raise InvalidInput(f"count must be a whole number from 1, not {count!r}.")
    features = check_array(features, accept_sparse="csr", dtype=[np.float32, np.float64])
    answers, _ = read_labels_for(features, [None] * features.shape[0] if labels is None else labels)
    groups = find_look_alikes(features, answers if len(answers) else None)
    groups, beliefs = joined(groups, repeated_rows(features)), None
    if len(np.unique(answers.candidates.indices)) > 1 and 1 < answers.labeled.sum() < len(groups):
        beliefs = learn(features, answers, groups=groups).held_out
    return rows_to_ask(features, answers.labeled, int(count), groups=groups, probabilities=beliefs)


def rows_to_ask(
    features: Any,
    labeled: np.ndarray,
    count: int,
    *,
    groups: np.ndarray | None = None,
    probabilities: np.ndarray | None = None,
    never: np.ndarray | None = None,
) -> np.ndarray:
    """`label_next`, for a caller that has the groups and a model's `probabilities` `[N, C]`.

    `never` marks rows that are not asked for. A group that has a label comes after all others.
    """
    groups, rng = joined(groups, count=len(labeled)), np.random.default_rng(0)
    blank = rng.permutation(np.flatnonzero(~labeled & (True if never is None else ~never)))
    blank = blank[np.sort(np.unique(groups[blank], return_index=True)[1])]
    if len(blank) < 2:
        return blank[:count]
    is_seen = np.isin(groups, groups[labeled])
    rows, rest = np.split(blank[np.argsort(is_seen[blank], kind="stable")], [MOST_CONSIDERED])
    known = rng.permutation(np.flatnonzero(labeled))[:MOST_CONSIDERED]
    x = spaces_of(features[np.append(rows, known)], 0, with_kernel=False)["linear"].coordinates
    x = on_sphere(x * np.float32(2 * np.sqrt(len(x) / np.vdot(x, x))))
    near = np.exp((x[: len(rows)] @ x.T - 1) * np.float32(NARROWNESS))
    covered, near = near[:, len(rows) :].max(axis=1, initial=0), near[:, : len(rows)]
    np.fill_diagonal(near, 0)
    doubt = np.ones(len(rows), np.float32)
    if probabilities is not None and probabilities.shape[1] > 1:
        doubt -= np.diff(np.partition(probabilities[rows], -2, axis=1)[:, -2:])[:, 0]
    gains, lateness = doubt @ np.maximum(near - covered[:, None], 0), 1e6 * is_seen[rows]
    chosen = []
    for _ in range(min(count, len(rows))):
        chosen.append(best := int((gains * doubt - lateness).argmax()))
        before, covered = covered, np.maximum(near[best], covered)
        covered[best], lateness[best] = 1, np.inf
        moved = np.flatnonzero(covered > before)
        low, high = before[moved, None], covered[moved, None]
        gains -= doubt[moved] @ (near[moved].clip(low, high) - low)
    return np.append(rows[chosen], rest)[:count]
