"""The tf.data pipelines. A batch is a function of the seed and the step, on any number of hosts."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from wsc_jax.data.dataset import Rows
from wsc_jax.data.tensorflow import import_tensorflow
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels

HostBatch = dict[str, np.ndarray]
BUNDLE_VALUES = 1 << 21


@dataclasses.dataclass(frozen=True)
class Share:
    """The part of each global batch that this host reads."""

    batch_size: int
    host: int = 0
    hosts: int = 1

    def of(self, rows: np.ndarray) -> np.ndarray:
        """This host's rows of each whole batch in `rows`, `[batches, batch_size / hosts]`."""
        batches = len(rows) // self.batch_size
        return rows[: batches * self.batch_size].reshape(batches, self.hosts, -1)[:, self.host]


def training_batches(
    inputs: Rows, labels: WeakLabels, share: Share, seed: int, start: int, stop: int
) -> Iterator[HostBatch]:
    """The batches of steps `start` to `stop`. Each epoch drops the rows that fill no batch."""
    tf = import_tensorflow()
    count = inputs.shape[0]
    first_epoch, done = divmod(start, count // share.batch_size)

    def shuffle(epoch: np.ndarray) -> np.ndarray:
        order = np.random.default_rng([seed, int(epoch)]).permutation(count)
        return share.of(order.astype(np.int32))

    def epoch_rows(epoch: Any) -> Any:
        rows = tf.numpy_function(shuffle, [epoch], tf.int32)
        return tf.data.Dataset.from_tensor_slices(tf.ensure_shape(rows, [None, None]))

    rows = tf.data.Dataset.range(first_epoch, 2**62).flat_map(epoch_rows)
    columns = {"inputs": inputs, "candidates": labels.candidates, "labeled": labels.labeled}
    return _reader(rows.skip(done).take(stop - start), columns, share)()


def ordered_batches(inputs: Rows, share: Share) -> Callable[[], Iterator[HostBatch]]:
    """Passes over every row in order. The last row is repeated to fill the last batch."""
    count = inputs.shape[0]
    padded = np.arange(count + -count % share.batch_size, dtype=np.int32)
    rows = share.of(np.minimum(padded, count - 1))
    dataset = import_tensorflow().data.Dataset.from_tensor_slices(rows)
    return _reader(dataset, {"inputs": inputs}, share)


def _reader(rows: Any, columns: dict[str, Rows], share: Share) -> Callable[[], Iterator[HostBatch]]:
    """Reads and decodes each column at each batch of rows, in parallel and ahead of use."""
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
    batch_values = share.batch_size // share.hosts * math.prod(columns["inputs"].shape[1:])
    bundles = rows.batch(min(max(BUNDLE_VALUES // batch_values, 1), 64))
    dataset = bundles.map(join, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True).prefetch(2)

    def batches() -> Iterator[HostBatch]:
        for bundle in dataset.as_numpy_iterator():
            if failures:
                raise failures[0]
            for position in range(len(bundle["index"])):
                yield {name: values[position] for name, values in bundle.items()}

    return batches
