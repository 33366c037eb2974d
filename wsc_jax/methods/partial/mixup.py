"""Mixup (Zhang et al., ICLR 2018), with one share for the whole batch."""

from typing import NamedTuple

import jax
from jax import Array


class Mixup(NamedTuple):
    share: Array  # of each row itself
    partners: Array  # int[N]

    @classmethod
    def draw(cls, key: Array, alpha: float, rows: int) -> "Mixup":
        share_key, partner_key = jax.random.split(key)
        share = jax.random.beta(share_key, alpha, alpha)
        return cls(share, jax.random.permutation(partner_key, rows))

    def blend(self, values: Array) -> Array:
        return self.share * values + (1 - self.share) * values[self.partners]
