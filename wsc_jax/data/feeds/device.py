"""The feed that holds every example on each device, and may take many steps in one dispatch."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wsc_jax.data.feeds.base import Advance, Feed, Step, Weights
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.errors import UserError
from wsc_jax.images.rows import Rows

SHARE_OF_MEMORY = 0.25  # of an accelerator's, that the examples may take
BYTES_ON_CPU = 1 << 28  # over all of a host's CPU devices
MOST_STEPS = 64


def fits_on_device(inputs: Rows, num_classes: int, limit: int | None = None) -> bool:
    """`limit` is one device's memory in bytes, if it is not this host's."""
    size = math.prod(inputs.shape) * inputs.dtype.itemsize + inputs.shape[0] * num_classes
    if limit := limit or (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return size <= SHARE_OF_MEMORY * limit
    return size * jax.local_device_count() <= BYTES_ON_CPU


class DeviceFeed(Feed):
    """The host sends only row numbers. It needs no TensorFlow."""

    def compile(
        self, step: Step, state: Any, start: int, stop: int, weights: Weights | None = None
    ) -> Advance:
        placement, table, like = self.placement, self._table, self.batch_shapes(weights)
        rows_of = functools.lru_cache(1)(lambda epoch: self.rows(epoch, weights))

        def batches(done: int, count: int) -> np.ndarray:
            epoch, first = divmod(done, self.steps_per_epoch)
            return rows_of(epoch)[first : first + count]

        loop = compile_loop(placement, step, state, table, like["index"].size)
        self.most_steps = MOST_STEPS if loop else 1
        if loop:
            return lambda state, done, count: loop(
                state, table, *loop_arguments(placement, batches(done, count))
            )
        single = placement.compile_step(step, state, like)
        fetch = jax.jit(functools.partial(take, placement), out_shardings=placement.batched)
        return lambda state, done, count: single(
            state, fetch(table, placement.replicate(batches(done, 1)[0]))
        )

    @functools.cached_property
    def _table(self) -> dict[str, Array]:
        every = np.arange(self.inputs.shape[0], dtype=np.int32)
        try:
            columns = {name: column[every] for name, column in self.columns.items()}
            return self.placement.replicate({**columns, "index": every})
        except (MemoryError, jax.errors.JaxRuntimeError) as error:
            if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise UserError(
                f"The {len(every):,} examples do not fit in the device's memory. Stream them with "
                "data.feed=tf_data, which needs TensorFlow."
            ) from error


def take(placement: Placement, table: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    """The batch at `rows`. Each device reads its share from its own copy of the table."""
    table = jax.lax.with_sharding_constraint(table, placement.replicated)
    rows = jax.lax.with_sharding_constraint(rows, placement.batched)
    return {name: column[rows] for name, column in table.items()}


def loop_arguments(placement: Placement, batches: np.ndarray) -> tuple[Array, Array]:
    """Batches of rows as the loop takes them: padded to one shape, and their number."""
    padded = np.pad(batches.astype(np.int32), [(0, MOST_STEPS - len(batches)), (0, 0)])
    return placement.replicate((padded, np.array(len(batches), np.int32)))


def compile_loop(
    placement: Placement, step: Callable, state: Any, table: Any, batch_size: int
) -> jax.stages.Compiled | None:
    """`(state, table, *loop_arguments) -> (state, outputs)`, or None where a loop would be slow.

    The number of steps is not static, so where a run pauses changes no bit of its result.
    """
    # A GPU's loops are run by the host, which would wait at every step to learn whether to go on.
    if jax.default_backend() == "gpu":
        return None
    traced_once = jax.jit(step)

    def loop(state: Any, table: Any, batches: Array, count: Array) -> tuple[Any, Any]:
        def body(position: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
            state, outputs = traced_once(carry[0], take(placement, table, batches[position]))
            return state, jax.tree.map(lambda kept, x: kept.at[position].set(x), carry[1], outputs)

        _, like = traced_once.eval_shape(state, take(placement, table, batches[0]))
        empty = jax.tree.map(lambda x: jnp.zeros((MOST_STEPS, *x.shape), x.dtype), like)
        return jax.lax.fori_loop(0, count, body, (state, empty))

    arguments = loop_arguments(placement, np.zeros((1, batch_size)))
    lowered = placement.lower(loop, state, table, *arguments)
    # XLA's CPU convolutions take some thirty times as long inside a loop.
    if jax.default_backend() == "cpu" and "stablehlo.convolution" in lowered.as_text():
        return None
    return lowered.compile()
