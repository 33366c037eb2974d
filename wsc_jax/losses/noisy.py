"""Losses for labels that may be wrong. A transition matrix is always `T[true, observed]`."""

import chex
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities, safe_log
from wsc_jax.losses.partial import likelihood_loss


def observed_logits(logits: Array, transition: Array) -> Array:
    """`log(p T)`: the log-probability of observing each label, from logits `[..., C]`."""
    chex.assert_shape(transition, (logits.shape[-1], logits.shape[-1]))
    p = jnp.exp(log_probabilities(logits))
    return safe_log(jnp.matmul(p, transition.astype(jnp.float32), precision="highest"))


def forward_loss(logits: Array, candidates: Array, transition: Array) -> Array:
    """`-log (p T)[observed]` for each row (Patrini et al., CVPR 2017)."""
    return likelihood_loss(observed_logits(logits, transition), candidates)


def volume_loss(transition: Array) -> Array:
    """`log|det T|`, least for the tightest T that explains the labels (Li et al., ICML 2021)."""
    chex.assert_rank(transition, 2)
    return jnp.linalg.slogdet(transition.astype(jnp.float32)).logabsdet
