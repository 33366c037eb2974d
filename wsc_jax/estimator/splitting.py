"""Folds for scikit-learn's cross-validation, which stratifies only a plain `y`."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from wsc_jax.errors import InvalidInput
from wsc_jax.estimator.given_labels import read_groups, read_labels
from wsc_jax.estimator.groups import deal_folds


class WeakLabelKFold(BaseCrossValidator):
    """Shuffled, stratified folds for any `y` that `WeakLabelClassifier` takes.

    Each class's rows, and the blank ones, are spread evenly over the folds. If `split` is given
    `groups`, each stays in one fold.

    >>> y = ["cat", "cat", "dog", {"dog"}, None, None]
    >>> [len(test) for _, test in WeakLabelKFold(2).split(np.eye(6), y)]
    [3, 3]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, random_state: Any = 0) -> None:
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_masks(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Any]:
        answers, seed = read_labels(y)[0], check_random_state(self.random_state).randint(2**31 - 1)
        folds = deal_folds(
            answers, read_groups(groups, answers.num_rows), max(self.n_splits, 1), seed
        )
        if not 1 < self.n_splits == len(np.unique(folds[answers.labeled])):
            raise InvalidInput("n_splits must be from 2 to the number of labeled rows or groups.")
        return (folds == fold for fold in range(self.n_splits))
