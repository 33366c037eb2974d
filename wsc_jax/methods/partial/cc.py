"""CC: the likelihood of the candidate set."""

from jax import Array

from wsc_jax.losses.partial import likelihood_loss


def cc_loss(logits: Array, candidates: Array) -> Array:
    """Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020: the CC method.

    It leaves out the paper's additive constant, `log(2^(C - 1) - 1)`.
    """
    return likelihood_loss(logits, candidates)
