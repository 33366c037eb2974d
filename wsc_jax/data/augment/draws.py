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

    def _bits(self, shape: tuple[int, ...]) -> jax.Array:
        count = math.prod(shape)
        places = jnp.arange(self._used, self._used + count, dtype=jnp.uint32).reshape(shape)
        self._used += count
        return _mix(_mix(places ^ self._words[0]) ^ self._words[1])

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> jax.Array:
        unit = (self._bits(shape) >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24
        return low + (high - low) * unit

    def below(self, bound: int | jax.Array, *shape: int) -> jax.Array:
        """Integers from 0 to `bound - 1`."""
        return jnp.minimum((self.uniform(*shape) * bound).astype(jnp.int32), bound - 1)

    def normal(self, *shape: int) -> jax.Array:
        """Standard normal to within 0.004 in cumulative probability, and no further out than 5.1.

        It counts 24 random bits and spreads the count with the other 8, which is cheaper than the
        logarithm that an exact draw needs.
        """
        bits = self._bits(shape)
        total = (jax.lax.population_count(bits >> 8) * 256 + (bits & 255)).astype(jnp.int32)
        return (total.astype(jnp.float32) - (12 * 256 + 127.5)) / (256 * math.sqrt(24 / 4 + 1 / 12))
