"""Per-example losses for candidate sets.

Each maps logits `[N, C]` and candidates `bool[N, C]` to `float32[N]`.
"""

import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import checked_log_probabilities, log_complement, log_sum_over


@jax.jit
def sat_loss(logits: Array, candidates: Array) -> Array:
    """The SAT loss, `-log(1 - prod_{c in candidates} (1 - p[c]))`.

    With one candidate it is the cross-entropy. A row with no candidate costs nothing.

    >>> import jax.numpy as jnp
    >>> loss = sat_loss(jnp.zeros((1, 2)), jnp.array([[True, True]]))  # -log(1 - 1/4)
    >>> round(float(loss[0]), 4)
    0.2877

    Args:
      logits: `[N, C]` unnormalised log-probabilities.
      candidates: `bool[N, C]`, the classes that each row may belong to.

    Returns:
      `float32[N]`.
    """
    log_p, candidates = checked_log_probabilities(logits, candidates)
    # 1 - prod(1 - p) = sum_c p[c] prod_{k < c} (1 - p[k]): positive terms, so nothing cancels.
    misses = jnp.where(candidates, log_complement(log_p), 0.0)
    earlier_misses = jnp.cumsum(jnp.pad(misses[:, :-1], ((0, 0), (1, 0))), axis=-1)
    return -log_sum_over(log_p + earlier_misses, candidates)


def non_candidate_loss(logits: Array, candidates: Array) -> Array:
    """`-sum_{c not in candidates} log(1 - p[c])` (Wu et al., ICML 2022)."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    return -jnp.sum(jnp.where(candidates, 0.0, log_complement(log_p)), axis=-1)


def average_loss(logits: Array, candidates: Array) -> Array:
    """The mean cross-entropy over the candidates (Eq. 114 of the WSC paper)."""
    log_p, candidates = checked_log_probabilities(logits, candidates)
    total = jnp.sum(jnp.where(candidates, log_p, 0.0), axis=-1)
    return -total / jnp.maximum(candidates.sum(axis=-1), 1)


def likelihood_loss(logits: Array, candidates: Array) -> Array:
    """`-log sum_{c in candidates} p[c]`, the cross-entropy of the candidate set as a whole."""
    return -log_sum_over(*checked_log_probabilities(logits, candidates))
