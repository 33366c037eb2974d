"""Baselines for candidate sets."""

from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.methods.base import PARTIAL_KINDS, Method
from wsc_jax.methods.supervised import method_from_loss

PARTIAL_METHODS: dict[str, type[Method]] = {"cc": method_from_loss(likelihood_loss, PARTIAL_KINDS)}
