"""Data parallelism: the state on every device, and each batch split among them."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wsc_jax.errors import UserError


class Placement:
    """Where arrays live on a set of devices."""

    def __init__(self, devices: Sequence[Any], batch_size: int) -> None:
        count = len(devices)
        if batch_size % count:
            raise UserError(
                f"batch_size is {batch_size}, which does not divide among {count} devices. "
                f"Use a multiple of {count}, such as {batch_size + -batch_size % count}."
            )
        # In order of host, so that a host's share of a batch is one slice.
        ordered = sorted(devices, key=lambda device: (device.process_index, device.id))
        mesh = Mesh(np.array(ordered), ("data",))
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.batched = NamedSharding(mesh, PartitionSpec("data"))

    def replicate(self, tree: Any) -> Any:
        """Puts host arrays, the same on every host, on all devices."""
        return _place(tree, self.replicated)

    def prefetch(self, batches: Iterable[Any], ahead: int = 2) -> Iterator[Any]:
        """Global batches from this host's shares, each sent to the devices before it is needed."""
        queue: collections.deque[Any] = collections.deque()
        for batch in batches:
            queue.append(_place(batch, self.batched))
            if len(queue) > ahead:
                yield queue.popleft()
        yield from queue

    def lower(self, function: Callable, state: Any, *others: Any) -> jax.stages.Lowered:
        """A function that consumes `state`, for arguments placed as these arrays or shapes are."""
        placed = jax.jit(function, out_shardings=self.replicated, donate_argnums=0)
        return placed.lower(_shapes(state, self.replicated), *others)

    def compile_step(self, step: Callable, state: Any, batch: Any) -> jax.stages.Compiled:
        """`step` for arguments of these shapes. Compiled ahead, it cannot compile again."""
        return self.lower(step, state, self.batch_like(batch)).compile()

    def batch_like(self, batch: Any) -> Any:
        return _shapes(batch, self.batched)


def _shapes(tree: Any, sharding: NamedSharding) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _place(tree: Any, sharding: NamedSharding) -> Any:
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.make_array_from_process_local_data(sharding, tree)
