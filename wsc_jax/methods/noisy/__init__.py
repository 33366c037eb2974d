"""Baselines for labels that may be wrong."""

from wsc_jax.methods.base import Method

NOISY_METHODS: dict[str, type[Method]] = {}
