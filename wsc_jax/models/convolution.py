"""A convolution that is XLA's own on accelerators and made of matrix products on CPU.

Stride-1 3x3 layers use Winograd's F(4x4, 3x3) (Lavin and Gray, 2016): a quarter of the
multiplications, at a relative error near 1e-5. Strided layers multiply their patches, because XLA
computes their gradients on a grid that is three quarters zeros. Both compute in float32 and round
once, whatever the operands' type: Winograd's transforms would magnify the error of bfloat16.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from wsc_jax.runtime import usable_cores

# Along one axis, 4 outputs = OUTPUT @ ((KERNEL @ 3 taps) * (INPUT @ 6 inputs)).
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)

# Rows of one matrix product: enough to run at full speed, few enough for the cores' own caches.
_CHUNK_ROWS = min(96 * usable_cores(), 768)
_LEAST_WORK = 2**25


def convolve(x: Array, kernel: Array, stride: int) -> Array:
    """`ordinary_convolution`, by the fastest route on the platform being compiled for."""
    if _cpu_algorithm(x, kernel, stride) is None:
        return ordinary_convolution(x, kernel, stride)
    return _convolve(x, kernel, stride)


def ordinary_convolution(x: Array, kernel: Array, stride: int) -> Array:
    """NHWC images with a square HWIO kernel, padded by half the kernel on every side."""
    padding = [(len(kernel) // 2,) * 2] * 2
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=layout)


def _cpu_algorithm(x: Array, kernel: Array, stride: int) -> tuple[Callable, Callable] | None:
    """The functions for the value and the gradients, or None where XLA's are as good."""
    if any(jax.export.is_symbolic_dim(size) for size in x.shape) or x.size == 0:
        return None
    size, _, inputs, outputs = kernel.shape
    # XLA is some fifty times slower on an image that is smaller than the kernel.
    if (size, stride) == (1, 1) or min(x.shape[1:3]) < size == 3:
        value = partial(_by_patches, stride=stride)
        return value, lambda x, kernel, dy: jax.vjp(value, x, kernel)[1](dy)
    # Less work than this repays neither the kernel's transform nor the longer compilation.
    large = x.size // inputs >= 512 and x.size * outputs >= _LEAST_WORK
    if (size, stride) == (3, 1) and large and min(inputs, outputs) >= 16:
        return _winograd, _winograd_gradients
    if size in (1, 3) and stride == 2:
        return partial(ordinary_convolution, stride=2), _halving_gradients
    return None


def _in_float32(function: Callable) -> Callable:
    def wrapped(*arrays: Array) -> Array:
        results = function(*(array.astype(jnp.float32) for array in arrays))
        return jax.tree.map(lambda result: result.astype(arrays[0].dtype), results)

    return wrapped


@partial(jax.jit, static_argnums=2)
def _value(x: Array, kernel: Array, stride: int) -> Array:
    algorithm = _cpu_algorithm(x, kernel, stride)
    assert algorithm is not None
    ordinary = partial(ordinary_convolution, stride=stride)
    return lax.platform_dependent(x, kernel, cpu=_in_float32(algorithm[0]), default=ordinary)


@partial(jax.jit, static_argnums=0)
def _gradients(stride: int, saved: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    def ordinary(x: Array, kernel: Array, dy: Array) -> tuple[Array, Array]:
        return jax.vjp(partial(ordinary_convolution, stride=stride), x, kernel)[1](dy)

    algorithm = _cpu_algorithm(*saved, stride)
    assert algorithm is not None
    return lax.platform_dependent(*saved, dy, cpu=_in_float32(algorithm[1]), default=ordinary)


_convolve = jax.custom_vjp(_value, nondiff_argnums=(2,))
_convolve.defvjp(lambda x, kernel, stride: (_value(x, kernel, stride), (x, kernel)), _gradients)


def _in_chunks(step: Callable, arrays: Sequence[Array], images: int) -> tuple[Array, Any]:
    """Run `step(*chunks) -> (per-image result, summand or None)` on `images` or more at a time."""
    batch, least = len(arrays[0]), images * jax.device_count()
    size = next(n for n in range(min(least, batch), batch + 1) if batch % n == 0)
    count = batch // size
    if count == 1:
        return step(*arrays)
    # A chunk is every count-th image, so that a sharded batch stays sharded within each chunk.
    grouped = [array.reshape(size, count, *array.shape[1:]) for array in arrays]
    result, summand = jax.eval_shape(step, *(array[:size] for array in arrays))
    # dx overwrites a dy of its shape, which is in the cache, and spares the filling of new memory.
    in_place = len(arrays) == 2 and result.shape[1:] == arrays[1].shape[1:]

    def body(index: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        sources = [grouped[0], carry[0]] if in_place else grouped
        result, summand = step(*(lax.dynamic_index_in_dim(a, index, 1, False) for a in sources))
        results = lax.dynamic_update_index_in_dim(carry[0], result, index, 1)
        return results, jax.tree.map(jnp.add, carry[1], summand)

    start = grouped[1] if in_place else jnp.zeros((size, count, *result.shape[1:]))
    results, total = lax.fori_loop(0, count, body, (start, jax.tree.map(jnp.zeros_like, summand)))
    return results.reshape(batch, *result.shape[1:]), total


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`matrix @ parts` along a new axis, written out so that the zeros cost nothing."""
    rows = []
    for row in matrix.tolist():
        terms = [part if c == 1 else c * part for c, part in zip(row, parts, strict=True) if c]
        rows.append(sum(terms[1:], terms[0]))
    # Without the barrier XLA recomputes this pass inside the next one.
    return lax.optimization_barrier(jnp.stack(rows, axis))


def _pad_to_tiles(x: Array, border: int) -> Array:
    padding = [(border, border + -size % 4) for size in x.shape[1:3]]
    return jnp.pad(x, [(0, 0), *padding, (0, 0)])


def _to_tiles(x: Array) -> Array:
    """Transform the 6x6 windows that start every 4 pixels, into `[36, tiles, C]`."""

    def windows(x: Array, axis: int) -> list[Array]:
        return [lax.slice_in_dim(x, i, i + x.shape[axis] - 5, 4, axis) for i in range(6)]

    x = _mix(_INPUT, windows(lax.optimization_barrier(_pad_to_tiles(x, 1)), 1), 0)
    return _mix(_INPUT, windows(x, 3), 1).reshape(36, -1, x.shape[-1])


def _from_tiles_transposed(x: Array) -> Array:
    """The adjoint of `_from_tiles`, as `[36, C, tiles]`: Eigen transposes slower than this."""
    x = _pad_to_tiles(x, 0)
    _, _, width, channels = x.shape
    x = x.reshape(-1, 4, width // 4, 4, channels).transpose(1, 3, 4, 0, 2)
    x = lax.optimization_barrier(x.reshape(4, 4, channels, -1))
    x = _mix(_OUTPUT.T, [x[i] for i in range(4)], 0)
    return _mix(_OUTPUT.T, [x[:, i] for i in range(4)], 1).reshape(36, channels, -1)


def _from_tiles(tiles: Array, shape: tuple[int, ...]) -> Array:
    images, height, width, _ = shape
    down, across = -(-height // 4), -(-width // 4)
    y = tiles.reshape(6, 6, images, down, across, -1)
    y = _mix(_OUTPUT, [y[i] for i in range(6)], 3)
    y = _mix(_OUTPUT, [y[i] for i in range(6)], 4)
    return y.reshape(images, 4 * down, 4 * across, -1)[:, :height, :width]


def _transform_kernel(kernel: Array, matrix: np.ndarray) -> Array:
    return jnp.tensordot(np.kron(matrix, matrix), kernel.reshape(9, *kernel.shape[2:]), 1)


def _winograd_chunk(x: Array) -> int:
    # Wide layers take more, since every chunk reads the whole transformed kernel.
    rows = max(_CHUNK_ROWS, x.shape[3] ** 2 // 128)
    return max(1, rows * 16 // (x.shape[1] * x.shape[2]))


def _winograd(x: Array, kernel: Array) -> Array:
    weights = _transform_kernel(kernel, _KERNEL)

    def step(x: Array) -> tuple[Array, None]:
        return _from_tiles(_to_tiles(x) @ weights, x.shape), None

    return _in_chunks(step, [x], _winograd_chunk(x))[0]


def _winograd_gradients(x: Array, kernel: Array, dy: Array) -> tuple[Array, Array]:
    """dx convolves dy with the flipped kernel, and the kernel's gradient reuses dy's tiles."""
    flipped = _KERNEL[:, ::-1]
    weights = lax.optimization_barrier(_transform_kernel(kernel.mT, flipped))

    def step(x: Array, dy: Array) -> tuple[Array, Array]:
        tiles = _to_tiles(dy)
        dx = _from_tiles(tiles @ weights, x.shape)
        return dx, _from_tiles_transposed(x) @ tiles

    dx, dweights = _in_chunks(step, [x, dy], _winograd_chunk(x))
    return dx, jnp.tensordot(np.kron(flipped, flipped).T, dweights, 1).reshape(kernel.shape)


def _by_patches(x: Array, kernel: Array, stride: int) -> Array:
    size, (_, height, width, _) = len(kernel), x.shape
    x = jnp.pad(x, [(0, 0), *[(size // 2,) * 2] * 2, (0, 0)])
    taps = [
        x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(size, size)
    ]
    patches = jnp.concatenate(taps, axis=3)
    rows = patches.reshape(-1, patches.shape[3]) @ kernel.reshape(patches.shape[3], -1)
    return rows.reshape(*patches.shape[:3], -1)


def _halving_gradients(x: Array, kernel: Array, dy: Array) -> tuple[Array, Array]:
    """The gradients of a 1x1 or 3x3 convolution of stride 2, one matrix product for each tap."""
    size = len(kernel)
    _, height, width, _ = x.shape
    _, down, across, outputs = dy.shape
    # For even and for odd pixels along an axis: which tap reads them, for which output from here.
    readers = [[(1, 0)], [(2, 0), (0, 1)]] if size == 3 else [[(0, 0)], []]

    def step(x: Array, dy: Array) -> tuple[Array, Array]:
        x = lax.optimization_barrier(jnp.pad(x, [(0, 0), *[(size // 2,) * 2] * 2, (0, 0)]))
        x = jnp.stack([x[:, i : i + 2 * down - 1 : 2] for i in range(size)], 3)
        patches = jnp.stack([x[:, :, j : j + 2 * across - 1 : 2] for j in range(size)], 4)
        rows = dy.reshape(-1, outputs)
        dkernel = patches.reshape(len(rows), -1).T @ rows
        spread = (rows @ kernel.reshape(-1, outputs).T).reshape(*dy.shape[:3], size, size, -1)

        def read(i: int, below: int, j: int, right: int) -> Array:
            part = spread[:, below:, right:, i, j]
            return jnp.pad(part, [(0, 0), (0, below), (0, right), (0, 0)])

        zeros = jnp.zeros_like(spread[:, :, :, 0, 0])
        lines = [
            jnp.stack([sum((read(*a, *b) for a in v for b in h), zeros) for h in readers], 3)
            for v in readers
        ]
        dx = jnp.stack(lax.optimization_barrier(lines), 2).reshape(len(x), 2 * down, 2 * across, -1)
        return dx[:, :height, :width], dkernel

    images = max(1, 4 * max(_CHUNK_ROWS, outputs) // (down * across))
    dx, dkernel = _in_chunks(step, [x, dy], images)
    return dx, dkernel.reshape(kernel.shape)
