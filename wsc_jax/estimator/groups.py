"""Rows that must not vouch for each other, such as copies, or photos of one subject."""

import dataclasses
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from wsc_jax.answers import Answers

PAIRS = 500  # of rows, which show how often two values of a column agree
COINCIDENCE = 0.01  # a row's chance to equal another by accident, above which it is no copy


def joined(*groupings: np.ndarray | None, count: int | None = None) -> np.ndarray:
    """`int[N]`: one number for rows that share a group, directly or through others.

    Each grouping is `int[N]`, with -1 for a row that is in no group. Such a row gets a number of
    its own.
    """
    given = [each for each in groupings if each is not None]
    rows = np.arange(len(given[0]) if count is None else count)
    firsts = [rows]
    for groups in given:
        _, first, number = np.unique(groups, return_index=True, return_inverse=True)
        firsts.append(np.where(groups < 0, rows, first[number]))
    links = (np.tile(rows, len(firsts)), np.concatenate(firsts))
    graph = scipy.sparse.coo_array((np.ones(len(links[0])), links), (len(rows), len(rows)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def widened(known: np.ndarray | None, links: np.ndarray | None, count: int) -> np.ndarray:
    """`joined`, unless the links would chain most of the `known` groups into one, as an icon that
    is on every screenshot would. Those groups then stay apart, or nothing could be held out."""
    known, wide = joined(known, count=count), joined(known, links, count=count)
    sizes = np.bincount(known)
    is_chain = np.bincount(wide, sizes[known] > 1) > max(count / 2, sizes.max(initial=0))
    return joined(known, np.where(is_chain[wide], -1, wide))


def deal_folds(answers: Answers, groups: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """`int[N]`: each row's fold. A group stays whole, and each class's groups are dealt out in
    turn, so that a rare class has labels in every fold that it can. Blank rows come last."""
    groups, rng = joined(groups, count=answers.num_rows), np.random.default_rng(seed)
    votes = dataclasses.replace(answers, row=groups[answers.row]).tally()[: groups.max() + 1]
    # Neither blank rows nor the classes' names move a label to another fold.
    is_blank = votes.sum(axis=1) == 0
    keys = rng.random(len(is_blank))[np.argsort(np.argsort(is_blank, kind="stable"))]
    most_voted, cells = np.zeros(len(keys)), votes.tocoo()
    rising = np.lexsort((kinds := (keys @ votes)[cells.col], cells.data))
    most_voted[cells.row[rising]] = kinds[rising]
    order = np.lexsort((keys, most_voted, is_blank))
    return np.argsort(order)[groups] % count


def stand_ins(
    copies: np.ndarray, answers: Answers, trusted: np.ndarray, withheld: np.ndarray
) -> np.ndarray:
    """For each row, the one that is learnt from in its place. Copies with the same votes count as
    one example, or a wrong label would weigh as much as it was copied."""
    votes = answers.tally() @ np.sqrt(np.arange(2, answers.num_classes + 2))
    kind = np.unique(votes + 1j * (trusted + 2 * withheld), return_inverse=True)[1]
    first = np.unique(copies, return_index=True)[1][copies]
    differ = np.bincount(copies, kind != kind[first]) > 0
    return np.where(differ[copies], np.arange(len(copies)), first)


def repeated_rows(features: Any) -> np.ndarray | None:
    """A grouping of the identical rows. There is none in a table with so few possible rows that
    they agree by accident, where equal rows are separate observations."""
    if scipy.sparse.issparse(features):
        features = scipy.sparse.csr_array(features, copy=True)
        features.sum_duplicates()
        features.eliminate_zeros()
        parts = (
            np.split(each, features.indptr[1:-1]) for each in (features.indices, features.data)
        )
        keys = [hash(at.tobytes() + values.tobytes()) for at, values in zip(*parts, strict=True)]
    else:
        keys = [hash(row.tobytes()) for row in features]
    distinct, groups = np.unique(keys, return_inverse=True)
    if len(distinct) == len(keys):
        return None
    one, other = np.random.default_rng(0).integers(len(keys), size=(2, PAIRS))
    differs = (features[one] != features[other]).mean(axis=0)
    return None if len(keys) * np.prod(1 - differs) > COINCIDENCE else groups
