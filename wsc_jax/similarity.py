"""Constructions of S, the `[N, C]` class estimate that `wsc_loss` takes.

Equation numbers are those of the WSC paper; `judge` is this project's own. `candidates` is
`bool[N, C]`, with one candidate a row for noisy labels. No construction passes a gradient.
"""

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from wsc_jax.losses.log_space import (
    checked_log_probabilities,
    log_probabilities,
    safe_log,
    softmax_over,
)
from wsc_jax.losses.mixture import low_posterior, scaled

# The judge's ridge strengths, where the features' mean variance is 1. Its first round regresses the
# labels. The second regresses the first's posterior, which is cleaner and needs less.
_STRENGTHS = (1.0, 0.1)
_FEW_LABELS, _LEAST_SHARE = 100, 0.03  # With more labels a class they shrink, down to this share.
_CARRIED = 0.5  # the weight of the first round's scores in the second's
_SHARPNESSES = np.geomspace(0.5, 12, 16, dtype=np.float32)  # that scores may be multiplied by
_FIRST_SHARPNESS = 2.0
_MOST_NOISE = 0.95  # so that labels still teach a network whose features say nothing yet
_BALANCING_STEPS, _PRIOR_STEPS = 10, 30


def prediction(logits: Array) -> Array:
    """The model's own probabilities."""
    chex.assert_rank(logits, 2)
    return stop_gradient(jnp.exp(log_probabilities(logits)))


def noisy_posterior(logits: Array, candidates: Array, transition: Array) -> Array:
    """`p[y] T[y, observed]`, normalised (Eq. 116)."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    likelihood = _rows_of(transition.T, candidates)
    return stop_gradient(jax.nn.softmax(log_p + safe_log(likelihood)))


def noisy_inverse(candidates: Array, transition: Array) -> Array:
    """Row `observed` of the inverse of T (Proposition 2.4)."""
    # An estimated T can be all but singular, which would make S enormous.
    inverse = jnp.linalg.pinv(stop_gradient(transition).astype(jnp.float32), rtol=0.01)
    return _rows_of(inverse, candidates)


def bootstrap(logits: Array, candidates: Array, reliability: Array) -> Array:
    """The label where it is reliable, `[N]` in [0, 1], and the prediction elsewhere (Eq. 117)."""
    chex.assert_equal_shape([logits, candidates])
    chex.assert_shape(reliability, logits.shape[:1])
    r = reliability[:, None]
    return stop_gradient(r * partial_posterior(logits, candidates) + (1 - r) * prediction(logits))


def partial_posterior(logits: Array, candidates: Array, sigma: ArrayLike = 1.0) -> Array:
    """`p[y] / sigma[y]` on the candidates, normalised (Eq. 121). Equal sigmas cancel."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    log_sigma = jnp.log(jnp.maximum(_by_class(sigma, candidates), 1e-6))
    return stop_gradient(softmax_over(log_p - log_sigma, candidates))


def partial_inverse(candidates: Array, sigma: ArrayLike) -> Array:
    """1 on the candidates and `-sigma / (1 - sigma)` elsewhere (Eq. 119)."""
    chex.assert_rank(candidates, 2)
    sigma = _by_class(sigma, candidates)
    return stop_gradient(jnp.where(candidates, 1.0, -sigma / jnp.maximum(1 - sigma, 1e-3)))


def sharpen(s: Array, temperature: ArrayLike) -> Array:
    """Probabilities raised to `1 / temperature` and normalised."""
    return softmax_over(safe_log(s) / temperature, s > 0)


def low_loss_posterior(losses: Array, rows: Array, iterations: int = 20) -> Array:
    """Each row's probability of the lower of two Gaussians fitted to `losses[rows]` by EM."""
    chex.assert_rank(losses, 1)
    chex.assert_equal_shape([losses, rows])
    values = scaled(stop_gradient(losses), rows)
    return low_posterior(
        values, rows, rounds=iterations - 1, tolerance=0, added_variance=5e-4, splits=0
    )


def _rows_of(matrix: Array, candidates: Array) -> Array:
    chex.assert_rank(candidates, 2)
    chex.assert_shape(matrix, (candidates.shape[1], candidates.shape[1]))
    return jnp.matmul(candidates.astype(jnp.float32), matrix, precision="highest")


def _by_class(sigma: ArrayLike, candidates: Array) -> Array:
    return jnp.broadcast_to(jnp.asarray(sigma, jnp.float32), candidates.shape[1:])


@functools.partial(jax.jit, static_argnames="may_be_wrong")
def judge(
    features: ArrayLike,
    candidates: ArrayLike,
    labeled: ArrayLike | None = None,
    *,
    may_be_wrong: bool = True,
) -> Array:
    """Each row's posterior over the classes, with its label weighed against the other rows'.

    Give it all the training rows, not a batch. Time and memory are linear in their number.

    >>> import numpy as np
    >>> classes = np.arange(40) % 2
    >>> features = classes[:, None] + np.random.default_rng(0).normal(0, 0.2, (40, 3))
    >>> labels = np.where(np.arange(40) < 5, 1 - classes, classes)  # Five are wrong.
    >>> s = judge(features, labels[:, None] == np.arange(2))
    >>> bool((s.argmax(axis=1) == classes).all())
    True

    Args:
      features: `[N, F]`, all on one scale, as a network's are.
      candidates: `bool[N, C]`, with one candidate a row for noisy labels.
      labeled: `bool[N]`. By default, the rows that have a candidate.
      may_be_wrong: if False, a labeled row's class is always among its candidates.

    Returns:
      `float32[N, C]`, whose rows sum to one. It passes no gradient.
    """
    features, candidates = jnp.asarray(features, jnp.float32), jnp.asarray(candidates, bool)
    chex.assert_rank([features, candidates], 2)
    chex.assert_equal_shape_prefix([features, candidates], 1)
    known = candidates.any(axis=1)
    if labeled is not None:
        chex.assert_shape(labeled, known.shape)
        known &= jnp.asarray(labeled, bool)
    with jax.default_matmul_precision("highest"):
        sets = (candidates & known[:, None]).astype(jnp.float32)
        return _judged(stop_gradient(features), sets, may_be_wrong)


def _judged(features: Array, sets: Array, may_be_wrong: bool) -> Array:
    """`sets` has 1 on the candidates, and only zeros on an unlabeled row."""
    classes, labeled = sets.shape[1], sets.any(axis=1)
    x = _unit_scale(features - features.mean(axis=0), 1e-15)
    covariance = x.T @ x / len(x)
    votes = sets / jnp.maximum(sets.sum(axis=1, keepdims=True), 1)
    shares = (votes.sum(axis=0) + 0.5) / (labeled.sum() + 0.5 * classes)
    unevenness = _unevenness(votes)

    targets = jnp.where(labeled[:, None], votes, votes.sum(axis=0) / jnp.maximum(labeled.sum(), 1))
    prior = (1 - unevenness) / classes + unevenness * shares
    scores, sharpness = jnp.zeros_like(votes), jnp.float32(_FIRST_SHARPNESS)
    share = jnp.clip(_FEW_LABELS * classes / jnp.maximum(labeled.sum(), 1), _LEAST_SHARE, 1)
    for strength in _STRENGTHS:
        predicted = _leave_one_out(x, covariance, targets, share * strength)
        scores = _unit_scale(_unit_scale(predicted, 1e-6, axis=0) + _CARRIED * scores, 0.1)
        logits = _balanced(sharpness * scores, prior)
        likelihood = sets @ _counted_transition(logits, sets).T if may_be_wrong else sets
        likelihood = jnp.where(labeled[:, None], likelihood, 1.0)
        prior = (1 - unevenness) / classes + unevenness * _likeliest_prior(likelihood, labeled)
        sharpness = _likeliest_sharpness(logits / sharpness, likelihood)
        logits = _balanced(sharpness * scores, prior)
        targets = softmax_over(logits + safe_log(likelihood), likelihood > 0)
    return targets


def _unit_scale(x: Array, least: float, axis: int | None = None) -> Array:
    """With a root mean square of 1, unless it is below `least`, and so only rounding error."""
    return x * jax.lax.rsqrt(jnp.maximum(jnp.mean(x**2, axis), least**2))


def _leave_one_out(x: Array, covariance: Array, targets: Array, strength: Array) -> Array:
    """Ridge regression's prediction of each row from all the others, less their mean target."""
    rows, identity = len(x), jnp.eye(len(covariance))
    factor = jax.scipy.linalg.cho_factor(covariance + strength * identity)
    inverse = jax.scipy.linalg.cho_solve(factor, identity) / rows
    centred = targets - targets.mean(axis=0)
    fitted = x @ (inverse @ (x.T @ centred))
    leverage = jnp.sum(x @ inverse * x, axis=1, keepdims=True) + 1 / rows
    held_out = (fitted - leverage * centred) / jnp.maximum(1 - leverage, 1e-6)
    return held_out + centred / max(rows - 1, 1)


def _balanced(logits: Array, prior: Array) -> Array:
    """With a bias for each class that brings the mean prediction close to `prior`."""
    p = jax.nn.softmax(logits)

    def improve(_: int, factors: Array) -> Array:
        shares = factors * ((1 / (p @ factors)) @ p) / len(p)
        return factors * jnp.clip(prior / shares, 0.2, 5)

    return logits + jnp.log(jax.lax.fori_loop(0, _BALANCING_STEPS, improve, jnp.ones_like(prior)))


def _counted_transition(logits: Array, sets: Array) -> Array:
    """`T[true, observed]`, counted on the rows of each class that the logits are surest of.

    A candidate set is taken to be one label that T drew, and others that joined it at random.
    """
    classes, labeled = sets.shape[1], sets.any(axis=1)
    own = jnp.eye(classes, dtype=bool)
    sureness = jax.nn.log_softmax(logits).max(axis=1, keepdims=True)
    sure = own[logits.argmax(axis=1)] & labeled[:, None]
    for _ in range(2):  # Those above the mean of those above the mean: about a quarter.
        mean = (sure * sureness).sum(axis=0) / jnp.maximum(sure.sum(axis=0), 1)
        sure &= sureness >= mean - 1e-6
    counts, sizes = sure.T.astype(jnp.float32) @ sets, sure.sum(axis=0)[:, None]
    rates = jnp.where(own, _pooled(counts, sizes, own), _pooled(counts, sizes, ~own))
    joining = (sets.sum() / jnp.maximum(labeled.sum(), 1) - 1) / max(classes - 1, 1)
    transition = jnp.maximum(rates - jnp.maximum(joining, 0), 1e-3 / classes)
    transition /= transition.sum(axis=1, keepdims=True)
    # No label is likelier than the class's own, or two classes could swap names.
    least_kept = 1 - _MOST_NOISE + _MOST_NOISE / classes
    kept = jnp.maximum(transition.diagonal(), least_kept)[:, None]
    transition = jnp.where(own, kept, jnp.minimum(transition, kept))
    return transition / transition.sum(axis=1, keepdims=True)


def _pooled(counts: Array, sizes: Array, cells: Array) -> Array:
    """`counts / sizes`, drawn towards the `cells`' common rate as far as chance explains them."""
    trials = (sizes * cells).sum()
    common = ((counts * cells).sum() + 0.5) / (trials + 1)
    by_chance = common * (1 - common)
    excess = (counts - sizes * common) ** 2 - sizes * by_chance
    spread = jnp.maximum((excess * cells).sum() / jnp.maximum((sizes**2 * cells).sum(), 1), 0)
    return common + spread * (counts - sizes * common) / (sizes * spread + by_chance + 1e-12)


def _unevenness(votes: Array) -> Array:
    """0 while the classes' votes differ no more than twice as much as by chance, then up to 1."""
    totals = votes.sum(axis=0)
    by_chance = (votes**2).sum() - totals.sum() / len(totals)
    observed = ((totals - totals.mean()) ** 2).sum()
    return jnp.clip((observed - 2 * by_chance) / jnp.maximum(observed, 1e-6), 0, 1)


def _likeliest_prior(likelihood: Array, labeled: Array) -> Array:
    def improve(_: int, prior: Array) -> Array:
        counts = prior * ((labeled / (likelihood @ prior)) @ likelihood) + 0.5
        return counts / counts.sum()

    classes = likelihood.shape[1]
    return jax.lax.fori_loop(0, _PRIOR_STEPS, improve, jnp.full(classes, 1 / classes, jnp.float32))


def _likeliest_sharpness(logits: Array, likelihood: Array) -> Array:
    """The mean of `_SHARPNESSES`, each weighted by the chance that it gives the labels."""

    def log_chance(sharpness: Array) -> Array:
        return safe_log((jax.nn.softmax(sharpness * logits) * likelihood).sum(axis=1)).sum()

    return jax.nn.softmax(jax.lax.map(log_chance, _SHARPNESSES)) @ _SHARPNESSES
