"""How labels go wrong: the transition matrix `T[true, observed]` and the candidate rates sigma."""

import math

import chex
import jax
import jax.numpy as jnp
from jax import Array


def transition_matrix(weights: Array) -> Array:
    """The learned T: the identity plus `sigmoid(weights)` off the diagonal, rows normalised."""
    chex.assert_shape(weights, (len(weights), len(weights)))
    diagonal = jnp.eye(len(weights), dtype=bool)
    unnormalised = jnp.where(diagonal, 1.0, jax.nn.sigmoid(weights.astype(jnp.float32)))
    return unnormalised / unnormalised.sum(axis=1, keepdims=True)


def anchor_transition(observed: Array, rows: Array, quantile: float = 0.97) -> Array:
    """T from anchor points (Patrini et al., CVPR 2017).

    `observed` is `[N, C]`, a model of P(observed label | x), valid on `rows`, `bool[N]`. Row c of T
    is that of an example almost surely in class c: the one at `quantile` of column c, since the
    very top is overconfident. With many classes the quantile rises, to stay within the class.
    """
    chex.assert_rank(observed, 2)
    chex.assert_shape(rows, observed.shape[:1])
    share_above = min(1 - quantile, 0.3 / observed.shape[1])
    descending = jnp.argsort(jnp.where(rows[:, None], -observed, jnp.inf), axis=0)
    anchors = observed[descending[(share_above * rows.sum()).astype(jnp.int32)]]
    return anchors / jnp.maximum(anchors.sum(axis=1, keepdims=True), 1e-30)


def mixture_proportion(scores: Array, in_mixture: Array, in_component: Array) -> Array:
    """The share of a mixture that comes from one component, given samples of both.

    This is best-bin estimation (Garg et al., NeurIPS 2021). `scores` `[N]` are low for what
    looks like the component; the masks say which sample each row belongs to.
    """
    chex.assert_equal_shape([scores, in_mixture, in_component])
    order = jnp.argsort(scores)
    sizes = jnp.maximum(jnp.array([in_mixture.sum(), in_component.sum()]), 1)
    mixture_share = jnp.cumsum(in_mixture[order]) / sizes[0]
    component_share = jnp.maximum(jnp.cumsum(in_component[order]) / sizes[1], 1e-9)
    margin = 1.01 * jnp.sqrt(math.log(4 / 0.1) / (2 * sizes)).sum()
    best = jnp.argmin((mixture_share + margin) / component_share)
    return jnp.minimum(mixture_share[best] / component_share[best], 1.0)


def estimate_sigma(probabilities: Array, candidates: Array, rows: Array) -> Array:
    """How often each class is a false candidate, `[C]`, by Eq. 120 of the WSC paper."""
    chex.assert_equal_shape([probabilities, candidates])
    theta = jax.vmap(mixture_proportion, in_axes=1)(
        probabilities, candidates & rows[:, None], ~candidates & rows[:, None]
    )
    sigma = theta / ((candidates.shape[1] - 1) * jnp.maximum(1 - theta, 1e-6))
    # A class cannot be a false candidate more often than it is a candidate.
    ceiling = (candidates & rows[:, None]).sum(axis=0) / jnp.maximum(rows.sum(), 1)
    return jnp.minimum(sigma, ceiling)
