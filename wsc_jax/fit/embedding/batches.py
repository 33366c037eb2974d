"""An encoder, or any function of images, run over many of them on every core or local device."""

import collections
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from wsc_jax import runtime
from wsc_jax.fit.embedding import quantised
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images.files import scale_image
from wsc_jax.images.rows import Rows
from wsc_jax.progress import progress_bar

# A CPU is fastest when a batch stays in its cache, and each core has one of its own.
BATCH_ON_CPU, BATCH_ON_ACCELERATOR = 4, 32
MOST_THREADS = 16  # for XLA, which has threads of its own too
MOST_FAST_THREADS = 64

Batches = Iterator[tuple[np.ndarray, np.ndarray]]  # rows' numbers, and a result for each row


@functools.cache
def is_on_cpu() -> bool:
    """Whether JAX would compute on the CPU. It is loaded only if it might not."""
    if runtime.runs_on_cpu():
        return True
    import jax

    return jax.default_backend() == "cpu"


def computed_features(extractor: Extractor, images: Rows, rows: np.ndarray) -> Batches:
    """Batches of `rows` in order. No image's features depend on the others in its batch."""
    if not len(rows):
        return iter(())
    weights, size = extractor.weights, extractor.size
    if not extractor.fast:
        return over_devices(
            extractor.apply, weights.variables, images, rows, is_transformer=weights.is_transformer
        )
    encode = quantised.load(extractor)

    def compute(_: int, batch: np.ndarray) -> np.ndarray:
        pixels: Any = images[batch]
        if images.shape[1:3] != (size, size):
            pixels = [scale_image(Image.fromarray(image), size) for image in pixels]
        return np.stack([encode(image) for image in pixels])

    threads = min(_cores(), MOST_FAST_THREADS)
    return _in_threads(compute, rows, min(BATCH_ON_CPU, -(-len(rows) // threads)), threads)


def over_devices(
    function: Callable[[Any, Any], Any],
    weights: Any,
    images: Rows,
    rows: np.ndarray,
    *,
    is_transformer: bool = False,
) -> Batches:
    """Batches of `rows` in order, each with `function(weights, its images)`, which JAX traces."""
    if not len(rows):
        return iter(())
    import jax

    on_cpu = jax.default_backend() == "cpu"
    size = BATCH_ON_CPU if on_cpu else BATCH_ON_ACCELERATOR
    devices = jax.local_devices()[: -(-len(rows) // size)]
    options = runtime.matrix_product_options() if on_cpu and is_transformer else {}
    traced = jax.jit(function, compiler_options=options)
    filler = np.zeros((size, *images.shape[1:]), images.dtype)

    def compiled_for(device: Any) -> Callable[[np.ndarray], Any]:
        placed = jax.device_put(weights, device)
        return functools.partial(traced.lower(placed, filler).compile(), placed)

    with ThreadPoolExecutor(len(devices)) as pool:
        programs = list(pool.map(compiled_for, devices))

    def compute(number: int, batch: np.ndarray) -> np.ndarray:
        filled = np.resize(images[batch], filler.shape)  # One shape, so one compilation.
        return np.asarray(programs[number % len(programs)](filled))[: len(batch)]

    return _in_threads(compute, rows, size, max(min(_cores(), MOST_THREADS), len(devices)))


def _in_threads(
    compute: Callable[[int, np.ndarray], np.ndarray], rows: np.ndarray, size: int, threads: int
) -> Batches:
    batches = np.split(rows, range(size, len(rows), size))
    pending: collections.deque[Future] = collections.deque()
    delay = 0 if len(rows) > BATCH_ON_CPU else 2
    with (
        ThreadPoolExecutor(threads) as pool,
        progress_bar(len(rows), "Encoding", delay=delay) as bar,
    ):
        for number in range(len(batches) + 2 * threads):
            if number < len(batches):
                pending.append(pool.submit(compute, number, batches[number]))
            if number >= 2 * threads:
                batch, outputs = batches[number - 2 * threads], pending.popleft().result()
                bar.update(len(batch))
                yield batch, outputs


def _cores() -> int:
    """Those that this process may use, which under Slurm are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
