"""Cheap random numbers for one view of one example."""

import math

import jax
import jax.numpy as jnp


def _mix(word: jax.Array) -> jax.Array:
    """MurmurHash3's 32-bit finaliser."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


class Draws:
    """A stream of numbers, each a hash of the key and of its place in the stream.

    On CPU every `jax.random` call compiles to a loop of its own, and per-pixel noise from it costs
    as much as a small network's step. A hash fuses into the code that uses it. The place advances
    while tracing, so draw outside `lax.scan` bodies.
    """

    def __init__(self, key: jax.Array) -> None:
        self._words = jax.random.key_data(key)
        self._used = 0

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> jax.Array:
        count = math.prod(shape)
        places = jnp.arange(self._used, self._used + count, dtype=jnp.uint32).reshape(shape)
        self._used += count
        bits = _mix(_mix(places ^ self._words[0]) ^ self._words[1])
        # Midpoints of 2^23 cells: exact in float32, and never 0 or 1.
        unit = ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23
        return low + (high - low) * unit

    def below(self, bound: int | jax.Array, *shape: int) -> jax.Array:
        """Integers from 0 to `bound - 1`."""
        return jnp.minimum((self.uniform(*shape) * bound).astype(jnp.int32), bound - 1)

    def normal(self, *shape: int) -> jax.Array:
        return math.sqrt(2) * jax.lax.erf_inv(self.uniform(*shape, low=-1.0, high=1.0))
