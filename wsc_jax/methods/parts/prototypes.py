"""Prototypes of the classes as moving averages, and the choice of a row's class for them."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from wsc_jax.methods.memory import Table


class Prototypes(Table):
    """A unit vector for each class, `[C, D]`, which is zero until the class is first seen."""

    def similarities(self, embeddings: Array) -> Array:
        return embeddings @ self.read().T

    def update(self, embeddings: Array, classes: Array, rows: Array, momentum: ArrayLike) -> None:
        """Averages the marked rows into their classes one after another, then normalises."""
        members = jax.nn.one_hot(classes, self.shape[0]) * rows[:, None]
        counts = members.sum(axis=0)
        later = counts - members.cumsum(axis=0)
        weights = members * (1 - momentum) * jnp.power(momentum, later)
        moved = jnp.power(momentum, counts)[:, None] * self.read() + weights.T @ embeddings
        self.write(None, moved / jnp.maximum(jnp.linalg.norm(moved, axis=1, keepdims=True), 1e-12))


def best_candidate(scores: Array, candidates: Array) -> Array:
    return jnp.where(candidates, scores, -jnp.inf).argmax(axis=-1)


def momentum_at(progress: Array, ends: tuple[float, ...]) -> Array:
    """Linear from `ends[0]` at the start of the run to `ends[1]` at its end."""
    return ends[0] + progress * (ends[1] - ends[0])
