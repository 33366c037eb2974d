"""An encoder, or any function of images, run over many of them on every core or local device."""

import collections
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from wsc_jax.fit.embedding import runtimes
from wsc_jax.fit.embedding.extractor import Extractor, is_on_cpu
from wsc_jax.images.files import scale_image
from wsc_jax.images.rows import Rows
from wsc_jax.progress import progress_bar
from wsc_jax.runtime import usable_cores

# A CPU is fastest when a batch stays in its cache, and each core has one of its own.
BATCH_ON_CPU, BATCH_ON_ACCELERATOR = 4, 32
MOST_THREADS = 16  # for XLA, which has threads of its own too
MOST_GRAPH_THREADS = 64

Batches = Iterator[tuple[np.ndarray, np.ndarray]]  # rows' numbers, and a result for each row


def computed_features(extractor: Extractor, images: Rows, rows: np.ndarray) -> Batches:
    """Batches of `rows` in order. No image's features depend on the others in its batch."""
    if not _takes_the_graph(extractor, images):
        return over_devices(extractor.apply, extractor.weights.variables, images, rows)
    batches = _through_graph(extractor, images, rows)
    return ((batch, values.reshape(len(batch), -1)) for batch, values in batches)


def computed_tokens(extractor: Extractor, images: Rows, rows: np.ndarray, blocks: int) -> Batches:
    """The same for a transformer's `Pretrained.tokens`, of images that have its size."""
    if _takes_the_graph(extractor, images):
        return _through_graph(extractor, images, rows, blocks)
    weights = extractor.weights

    def tokens(params: Any, pixels: Any) -> Any:
        return weights.tokens(params, pixels / 255, blocks, np.float32, extractor.layers)

    return over_devices(tokens, weights.variables["params"], images, rows)


def _takes_the_graph(extractor: Extractor, images: Rows) -> bool:
    """On a CPU it needs no compiling. The trainer's images of other sizes are resized in JAX."""
    fits = extractor.has_graph and images.shape[1:] == (extractor.size, extractor.size, 3)
    return extractor.fast or (fits and is_on_cpu())


def _through_graph(
    extractor: Extractor, images: Rows, rows: np.ndarray, blocks: int | None = None
) -> Batches:
    if not len(rows):
        return iter(())
    encode, size = runtimes.load(extractor, blocks), extractor.size

    def compute(_: int, batch: np.ndarray) -> np.ndarray:
        pixels: Any = images[batch]
        if images.shape[1:3] != (size, size):
            pixels = [scale_image(Image.fromarray(image), size) for image in pixels]
        return np.stack([encode(image) for image in pixels])

    threads = min(usable_cores(), MOST_GRAPH_THREADS)
    return _in_threads(compute, rows, min(BATCH_ON_CPU, -(-len(rows) // threads)), threads)


def over_devices(
    function: Callable[[Any, Any], Any], weights: Any, images: Rows, rows: np.ndarray
) -> Batches:
    """Batches of `rows` in order, each with `function(weights, its images)`, which JAX traces."""
    if not len(rows):
        return iter(())
    import jax

    size = BATCH_ON_CPU if is_on_cpu() else BATCH_ON_ACCELERATOR
    devices = jax.local_devices()[: -(-len(rows) // size)]
    traced = jax.jit(function)
    filler = np.zeros((size, *images.shape[1:]), images.dtype)

    def compiled_for(device: Any) -> Callable[[np.ndarray], Any]:
        placed = jax.device_put(weights, device)
        return functools.partial(traced.lower(placed, filler).compile(), placed)

    with ThreadPoolExecutor(len(devices)) as pool:
        programs = list(pool.map(compiled_for, devices))

    def compute(number: int, batch: np.ndarray) -> np.ndarray:
        filled = np.resize(images[batch], filler.shape)  # One shape, so one compilation.
        return np.asarray(programs[number % len(programs)](filled))[: len(batch)]

    return _in_threads(compute, rows, size, max(min(usable_cores(), MOST_THREADS), len(devices)))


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
