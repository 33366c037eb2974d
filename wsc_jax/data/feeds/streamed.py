"""The feed that reads and decodes each batch with tf.data, in parallel and ahead of use."""

import itertools
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from wsc_jax.data.feeds.base import Advance, Feed, Step, Weights
from wsc_jax.data.feeds.device import compile_loop, loop_arguments
from wsc_jax.data.tensorflow import has_tensorflow, import_tensorflow
from wsc_jax.errors import UserError
from wsc_jax.images.rows import Rows

HostBatch = dict[str, np.ndarray]
BUNDLE_VALUES = 1 << 21


class StreamedFeed(Feed):
    """Examples stay where they are, and each host reads only its share of a batch."""

    is_available = staticmethod(has_tensorflow)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        import_tensorflow()  # If it is missing, say so before anything is written.
        super().__init__(*args, **kwargs)

    def compile(
        self, step: Step, state: Any, start: int, stop: int, weights: Weights | None = None
    ) -> Advance:
        streams = (
            self._drawn_epochs(start, weights) if weights else [self.host_batches(start, stop)]
        )
        batches: Iterator[Any] = itertools.chain.from_iterable(
            self.placement.prefetch(self._timed(stream)) for stream in streams
        )
        program, waited = self._program(step, state, weights), self.seconds_waited
        batches = itertools.chain([next(batches)], batches)
        self.seconds_waited = waited  # Starting up is not waiting.
        return lambda state, done, count: program(state, next(batches))

    def _drawn_epochs(self, start: int, weights: Weights) -> Iterator[Iterator[HostBatch]]:
        """A stream for each epoch, made only when its weights are known."""
        first_epoch, done = divmod(start, self.steps_per_epoch)
        for epoch in itertools.count(first_epoch):
            rows = self.share.of(self.rows(epoch, weights))[done if epoch == first_epoch else 0 :]
            batches = import_tensorflow().data.Dataset.from_tensor_slices(rows)
            yield _stream(batches, self.columns, rows.shape[1])

    def _program(self, step: Step, state: Any, weights: Weights | None) -> Step:
        placement, like = self.placement, self.placement.batch_like(self.batch_shapes(weights))
        size = like["index"].size
        # XLA rounds otherwise in a loop. So on a CPU, where runs repeat bit for bit, this takes
        # its step in the device feed's loop, with the batch as the table.
        if jax.default_backend() == "cpu" and (
            loop := compile_loop(placement, step, state, like, size)
        ):
            whole = loop_arguments(placement, np.arange(size)[None])
            return lambda state, batch: loop(state, batch, *whole)
        return placement.compile_step(step, state, like)

    def host_batches(self, start: int, stop: int) -> Iterator[HostBatch]:
        """This host's share of the batches of steps `start` to `stop`."""
        tf = import_tensorflow()
        first_epoch, done = divmod(start, self.steps_per_epoch)

        def epoch_rows(epoch: Any) -> Any:
            rows = tf.numpy_function(lambda e: self.share.of(self.rows(int(e))), [epoch], tf.int32)
            return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(rows, [None, None]))

        rows = tf.data.Dataset.range(first_epoch, 2**62).flat_map(epoch_rows)
        size = self.batch_size // self.share.hosts
        return _stream(rows.skip(done).take(stop - start), self.columns, size)

    @staticmethod
    def read(inputs: Rows, batches: np.ndarray) -> Iterator[np.ndarray]:
        rows = import_tensorflow().data.Dataset.from_tensor_slices(batches)
        return (batch["inputs"] for batch in _stream(rows, {"inputs": inputs}, batches.shape[1]))

    def _timed(self, batches: Iterator[HostBatch]) -> Iterator[HostBatch]:
        began = time.perf_counter()
        for batch in batches:
            self.seconds_waited += time.perf_counter() - began
            yield batch
            began = time.perf_counter()


def _stream(rows: Any, columns: Mapping[str, Rows], batch_size: int) -> Iterator[HostBatch]:
    """Each column at each batch of `rows`."""
    tf = import_tensorflow()
    failures: list[UserError] = []

    def read(index: np.ndarray) -> list[np.ndarray]:
        try:
            return [c[index.ravel()].reshape(*index.shape, *c.shape[1:]) for c in columns.values()]
        except UserError as error:
            # Raised inside TensorFlow, it would come out wrapped in a traceback.
            failures.append(error)
            return [np.zeros(0, column.dtype) for column in columns.values()]

    def join(index: Any) -> dict[str, Any]:
        types = [tf.as_dtype(column.dtype) for column in columns.values()]
        values = tf.nest.flatten(tf.numpy_function(read, [index], types))
        return {"index": index, **dict(zip(columns, values, strict=True))}

    # Small batches travel several at a time: each trip through tf.data costs about a millisecond.
    batch_values = batch_size * math.prod(columns.get("neighbours", columns["inputs"]).shape[1:])
    bundles = rows.batch(min(max(BUNDLE_VALUES // batch_values, 1), 64))
    dataset = bundles.map(join, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True).prefetch(2)
    for bundle in dataset.as_numpy_iterator():
        if failures:
            raise failures[0]
        for position in range(len(bundle["index"])):
            yield {name: values[position] for name, values in bundle.items()}
