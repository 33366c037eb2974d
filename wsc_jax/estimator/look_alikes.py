"""Look-alikes: rows that show one subject, such as the frames of a clip or a photo's variants.

They are much nearer to each other than to anything else. Distances are cosine distances between
standardised features, and every bound is on the ratio of two, so that none depends on the encoder.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import joined, widened
from wsc_jax.neighbours import Neighbours, nearest, unit_rows

NEIGHBOURS, FEWEST_NEIGHBOURS = 30, 4  # the farthest of them shows what is near for a row
STRICT, LOOSE = 0.3, 0.6  # the ratio where look-alikes are rare, and where most rows have one
LOOSE_LINKS = 3  # of a row, since more would chain one subject to the next
BY_CHANCE = 3e-4  # how often independent rows may be as near as look-alikes
COLUMNS_A_DIMENSION = 6  # along which near rows of a real table differ
MOST_OF_A_CLASS = 0.4  # a cluster with more of it is the class, and no subject
FEWEST_SUBJECTS = 10  # that a hint must leave, or too little could be held out
SAMPLE, VALUES_AT_ONCE = 512, 2**22


class LookAlikes(NamedTuple):
    groups: np.ndarray  # int[N], numbered from 0; -1 for a row alone
    hints: tuple[str, ...]  # those that the features bore out


def find_look_alikes(
    features: Any, answers: Answers | None = None, known: np.ndarray | None = None
) -> np.ndarray:
    """`int[N]`: a number that look-alikes and the rows of a `known` group share; -1 for none."""
    return search(features, answers, known).groups


def search(
    features: Any,
    answers: Answers | None = None,
    known: np.ndarray | None = None,
    hints: Mapping[str, np.ndarray] | None = None,
    candidates: np.ndarray | None = None,
    searched: int = 0,
) -> LookAlikes:
    """Groups the rows of `features` `[N, F]`. Sparse ones are not searched.

    Args:
      answers: they only tell a whole class, which is never a group, from one subject.
      known: `int[N]`, with -1 for none: groups that are certain, to which the others add.
      hints: such groupings by name, which may or may not stand for subjects.
      candidates: `int[N, NEIGHBOURS]`, each row's neighbours, if they have been found already.
      searched: how many of the first rows an earlier search has put in their `known` groups.
    """
    count, used = features.shape[0], list[str]()
    groups = joined(known, count=count)
    if scipy.sparse.issparse(features) or count <= FEWEST_NEIGHBOURS:
        return LookAlikes(numbered(groups), ())
    x, classes = _standardised(features), _Classes(answers, count)
    # In few dimensions every row has a very near neighbour. A cosine distance goes as a square.
    most = BY_CHANCE ** (2 / _dimension(x))
    if most < BY_CHANCE**0.5:
        return LookAlikes(numbered(groups), ())
    for name, hint in (hints or {}).items():
        wider = joined(groups, _borne_out(x, joined(hint), groups, classes))
        if FEWEST_SUBJECTS <= wider.max() + 1 <= groups.max() and not classes.are_lost(wider):
            groups, used = wider, [*used, name]
    if candidates is None:
        graph, reach = nearest(x, NEIGHBOURS), classes.reach
    else:  # They are not quite the nearest here, so the far ones are too far.
        graph, reach = _measured(x, candidates), max(classes.reach // 2, FEWEST_NEIGHBOURS)
    ratios = _ratios(graph, reach)
    # The more rows have a clear look-alike that was not known, the likelier a doubtful pair is one.
    is_clear = (ratios < STRICT) & (groups[:, None] != groups[graph.index])
    bound = np.interp(is_clear[searched:].any(axis=1).mean(), [0.05, 0.55], [STRICT, LOOSE])
    near = _near(graph, ratios, classes, min(float(bound), most))
    islands = _islands(x, graph, ratios[:, :reach] < 2, classes, min(most, STRICT))
    return LookAlikes(numbered(merged(groups, joined(near, islands))), tuple(used))


def names_a_class(hint: np.ndarray, answers: Answers) -> np.ndarray:
    """`bool[N]`: whether the rows that share a row's hint are a class, and so no subject."""
    return _Classes(answers, len(hint)).are_whole(joined(hint))


def merged(known: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Like `joined`, but two known groups become one only if half of the smaller is linked to the
    other. Otherwise a few alike pairs would chain all the sites or photos of a set together."""
    known, found, count = joined(known), joined(found), len(known)
    part = np.where(np.bincount(known)[known] > 1, known, count + found)
    hub = np.full(count, 2 * count)
    np.minimum.at(hub, found, part)
    _, pair, links = np.unique(part * 2 * count + hub[found], False, True, True)
    sizes = np.bincount(part)
    is_linked = 2 * links[pair] >= np.minimum(sizes[part], sizes[hub[found]])
    return widened(
        known, joined(part, np.where(is_linked | (part == hub[found]), found, -1)), count
    )


def numbered(groups: np.ndarray) -> np.ndarray:
    """The groups of several rows, numbered from 0. A row alone gets -1."""
    is_shared = np.bincount(groups) > 1
    return np.where(is_shared, is_shared.cumsum() - 1, -1)[groups]


class _Classes:
    """What the labels, however wrong or few, say of the classes' sizes."""

    def __init__(self, answers: Answers | None, count: int) -> None:
        self.count, self.votes = count, scipy.sparse.csr_array((count, FEWEST_SUBJECTS))
        self.shares = np.full(FEWEST_SUBJECTS, 1 / FEWEST_SUBJECTS)
        self.reach = NEIGHBOURS
        if answers is not None and len(np.unique(answers.candidates.indices)) > 1:
            self.votes = answers.shares()
            self.shares = self.votes.sum(axis=0) / self.votes.sum()
            # Beside other classes, the rows of a small class would all seem to be alike.
            half_a_class = count * (self.shares @ self.shares) / 2
            self.reach = int(np.clip(half_a_class, FEWEST_NEIGHBOURS, NEIGHBOURS))

    def are_whole(self, groups: np.ndarray) -> np.ndarray:
        """`bool[N]`: whether a row's group is as large as a class, and is where that class lies."""
        sizes, rows = np.bincount(groups), np.arange(self.count)
        members = scipy.sparse.csr_array((np.ones(self.count), (groups, rows)))
        votes = (members @ self.votes).tocoo()
        labels, main = votes.sum(axis=1), votes.argmax(axis=1)
        share = np.where(labels > 0, self.shares[main], self.shares @ self.shares)
        # What a group has of a class beyond chance, since wrong labels are scattered over all.
        beyond = np.maximum(votes.data - labels[votes.row] * self.shares[votes.col], 0)
        own = votes.max(axis=1).toarray().ravel() - labels * share
        holds = own > MOST_OF_A_CLASS * np.bincount(votes.col, beyond, len(self.shares))[main]
        holds &= own > 3 * np.sqrt(labels * share * (1 - share))
        is_large = sizes > np.maximum(MOST_OF_A_CLASS * share * self.count, FEWEST_NEIGHBOURS - 1)
        return (is_large & (holds | (labels < FEWEST_SUBJECTS)) | (2 * sizes > self.count))[groups]

    def are_lost(self, groups: np.ndarray) -> bool:
        """Whether many rows' classes could not be learnt while their group is held out."""
        return bool(self.are_whole(groups).mean() > 0.25)


def _near(graph: Neighbours, ratios: np.ndarray, classes: _Classes, bound: float) -> np.ndarray:
    """Subjects with fewer rows than a row has neighbours."""
    is_link = ratios < min(STRICT, bound)
    is_link[:, :LOOSE_LINKS] = ratios[:, :LOOSE_LINKS] < bound
    for stricter in (STRICT / 2, -np.inf):
        is_class = classes.are_whole(_components(graph, is_link))
        is_link[is_class] &= ratios[is_class] < stricter
    return _components(graph, is_link)


def _islands(
    x: np.ndarray, graph: Neighbours, is_link: np.ndarray, classes: _Classes, bound: float
) -> np.ndarray:
    """Subjects with so many rows that those have only each other as neighbours."""
    groups = _components(graph, is_link)
    is_many = np.bincount(groups)[groups] > FEWEST_NEIGHBOURS
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(is_many & ~classes.are_whole(groups)))
    probes = rows[np.unique(groups[rows], return_index=True)[1]]
    pool = np.union1d(probes, rng.permutation(len(x))[: 16 * SAMPLE])
    spacing = 1 - graph.similarity[:, FEWEST_NEIGHBOURS - 1]
    within = np.bincount(groups, spacing) / np.bincount(groups)
    is_apart = within[groups[probes]] < bound * _distances(x, groups, groups, probes, pool)[1]
    return np.where(np.isin(groups, groups[probes[is_apart]]), groups, -1)


def _borne_out(x: np.ndarray, hint: np.ndarray, known: np.ndarray, classes: _Classes) -> np.ndarray:
    """The hint, if what it adds to the `known` groups is mostly much nearer than anything else."""
    if hint.max() + 1 < FEWEST_SUBJECTS:
        return known
    if classes.are_lost(hint):
        hint = joined(np.where(classes.are_whole(hint), -1, hint))
    parts = np.bincount(np.unique(hint * len(x) + known) // len(x))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(parts[hint] > 1))[:SAMPLE]
    inside, outside = _distances(x, hint, known, rows, np.arange(len(x)))
    tried, passed = (
        np.bincount(hint[rows], weights, len(parts)) for weights in (None, inside < LOOSE * outside)
    )
    # One large group may be wrong by itself, as the files whose names begin with "IMG" are.
    is_kept = (tried < FEWEST_SUBJECTS) | (2 * passed > tried)
    is_confirmed = 2 * passed[is_kept].sum() > max(tried[is_kept].sum(), FEWEST_NEIGHBOURS)
    return np.where(is_kept[hint] & is_confirmed, hint, -1)


def _distances(
    x: np.ndarray, groups: np.ndarray, parts: np.ndarray, rows: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    """`[2, rows]`: to the nearest of `pool` inside a row's group, and outside it. The row's own
    part does not count."""
    found, own = np.full((2, len(rows)), np.inf, np.float32), x[rows]
    step = max(VALUES_AT_ONCE // max(len(rows), 1), 1)
    for others in np.split(pool, range(step, len(pool), step)) if len(rows) else ():
        distance = np.where(parts[rows, None] == parts[others], np.inf, 1 - own @ x[others].T)
        is_inside = groups[rows, None] == groups[others]
        for least, counts in zip(found, (is_inside, ~is_inside), strict=True):
            np.minimum(least, distance.min(axis=1, where=counts, initial=np.inf), out=least)
    return found


def _ratios(graph: Neighbours, reach: int) -> np.ndarray:
    """Each edge's length, over the distance from the more crowded end to its neighbour `reach`."""
    distance = np.maximum(1 - graph.similarity, 1e-6)
    reference = distance[:, :reach][:, -1]
    return distance / np.minimum(reference[:, None], reference[graph.index])


def _components(graph: Neighbours, is_link: np.ndarray) -> np.ndarray:
    rows, ranks = np.nonzero(is_link)
    links = (np.ones(len(rows), bool), (rows, graph.index[rows, ranks]))
    return connected_components(scipy.sparse.coo_array(links, (len(is_link),) * 2), False)[1]


def _standardised(features: np.ndarray) -> np.ndarray:
    sample = np.asarray(features[:: -(-len(features) // (64 * SAMPLE))], np.float64)
    centre, spread = sample.mean(axis=0), sample.std(axis=0)
    varies = spread > 1e-7 * np.abs(centre)
    x = np.empty((len(features), varies.sum()), np.float32)
    for start in range(0, len(x), SAMPLE):
        part = features[start : start + SAMPLE, varies]
        x[start : start + SAMPLE] = unit_rows((part - centre[varies]) / spread[varies])
    return x


def _dimension(x: np.ndarray) -> float:
    """The effective rank (Roy and Vetterli, 2007), or less for a table of few columns."""
    sample = x[:: -(-len(x) // SAMPLE)]
    variances = np.linalg.eigvalsh(sample @ sample.T).clip(1e-12)
    shares = variances / variances.sum()
    return max(min(np.exp(-shares @ np.log(shares)), x.shape[1] / COLUMNS_A_DIMENSION), 1.0)


def _measured(x: np.ndarray, candidates: np.ndarray) -> Neighbours:
    """A graph that was found on other features of the same rows, with the similarities of these."""
    similarity = np.empty(candidates.shape, np.float32)
    for start in range(0, len(x), 64):
        rows = slice(start, start + 64)
        similarity[rows] = (x[candidates[rows]] @ x[rows, :, None])[..., 0]
    order = np.argsort(-similarity, axis=1, kind="stable")
    return Neighbours(*(np.take_along_axis(a, order, axis=1) for a in (candidates, similarity)))
