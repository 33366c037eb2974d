"""Per-example state, addressed by each example's fixed index."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.methods.base import Batch


class Table(nn.Module):
    """A float32 array in the `memory` collection, which starts filled with one value."""

    shape: tuple[int, ...]
    fill: float = 0.0

    def setup(self) -> None:
        self.rows = self.variable("memory", "rows", jnp.full, self.shape, self.fill, jnp.float32)

    def read(self, index: Array | None = None) -> Array:
        """The rows at `index`, or the whole table."""
        if index is None:
            return self.rows.value
        if self.is_initializing() or not self.is_mutable_collection("memory"):
            return self.rows.value[index]
        self.rows.value, rows = jax.lax.platform_dependent(
            self.rows.value, index, cpu=_read_before_writes, default=lambda t, i: (t, t[i])
        )
        return rows

    def write(self, index: Array | None, values: Array) -> None:
        """Replaces the rows at `index`, or the whole table. No gradient passes."""
        if self.is_initializing():
            return
        values = jax.lax.stop_gradient(values).astype(jnp.float32)
        self.rows.value = values if index is None else self.rows.value.at[index].set(values)


def _read_before_writes(table: Array, index: Array) -> tuple[Array, Array]:
    """Writing the rows back orders the read first. Otherwise XLA copies the table at every step."""
    rows = jax.lax.optimization_barrier(table[index])
    return table.at[index].set(rows), rows


class ConfidenceTable(Table):
    """One distribution over classes for each example, at first uniform on its candidates."""

    def lookup(self, batch: Batch) -> Array:
        rows = self.read(batch.index)
        uniform = batch.candidates / batch.candidates.sum(axis=1, keepdims=True)
        return jnp.where(rows.any(axis=1, keepdims=True), rows, uniform)
