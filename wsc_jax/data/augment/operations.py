"""The AutoAugment and RandAugment operations, with Pillow's arithmetic.

Under `vmap` a switch would run all fifteen on every image. So an image goes through one warp, one
lookup table and one blend, and the two that its operation doesn't need are the identity.
"""

import enum

import jax
import jax.numpy as jnp

from wsc_jax.data.augment import indexing


class Op(enum.IntEnum):
    """An operation. The comments say what its magnitude is."""

    IDENTITY = 0
    SHEAR_X = 1  # slope
    SHEAR_Y = 2
    TRANSLATE_X = 3  # share of the side
    TRANSLATE_Y = 4
    ROTATE = 5  # degrees anticlockwise
    INVERT = 6
    AUTOCONTRAST = 7
    EQUALIZE = 8
    SOLARIZE = 9  # the level from which to invert
    POSTERIZE = 10  # bits kept, rounded down
    BRIGHTNESS = 11  # factor; 1 changes nothing
    CONTRAST = 12
    COLOR = 13
    SHARPNESS = 14


def apply_operations(image: jax.Array, ops: jax.Array, magnitudes: jax.Array) -> jax.Array:
    """Applies a sequence of operations to one uint8 [H, W, C] image."""

    def stage(planes: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        return _warp(_map_levels(_enhance(planes, *step), *step), *step), None

    # Channels first: three channels are too few to vectorise over.
    planes, _ = jax.lax.scan(stage, image.transpose(2, 0, 1), (ops, magnitudes))
    return planes.transpose(1, 2, 0)


def _warp(planes: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Nearest-neighbour sampling in 16.16 fixed point, with black outside the image."""
    _, height, width = planes.shape

    def amount(of: Op) -> jax.Array:
        return jnp.where(op == of, magnitude, 0.0)

    def source(per_column: jax.Array, per_row: jax.Array, offset: jax.Array) -> jax.Array:
        terms = jnp.stack([per_column, per_row, offset + (per_column + per_row) / 2])
        across, down, start = jnp.round(terms * 65536).astype(jnp.int32)
        return (across * jnp.arange(width) + down * jnp.arange(height)[:, None] + start) >> 16

    angle = jnp.deg2rad(amount(Op.ROTATE))
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    left = amount(Op.TRANSLATE_X) * width + ((1 - cos) * width + sin * height) / 2
    top = amount(Op.TRANSLATE_Y) * height + ((1 - cos) * height - sin * width) / 2
    x = source(cos, amount(Op.SHEAR_X) - sin, left)
    y = source(amount(Op.SHEAR_Y) + sin, cos, top)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    moved = indexing.take_pixels(planes, y.clip(0, height - 1), x.clip(0, width - 1))
    return jnp.where(inside, moved, 0)


def _map_levels(planes: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    def map_plane(plane: jax.Array) -> jax.Array:
        return indexing.look_up(_level_table(indexing.histogram(plane), op, magnitude), plane)

    return jax.vmap(map_plane)(planes)


def _level_table(counts: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    levels = jnp.arange(256)
    darkest = jnp.where(counts > 0, levels, 255).min()
    brightest = jnp.where(counts > 0, levels, 0).max()
    span = brightest - darkest
    step = jnp.where(levels < brightest, counts, 0).sum() // 255
    darker = jnp.cumsum(counts) - counts
    dropped_bits = 8 - magnitude.astype(jnp.int32).clip(0, 8)

    equalize = (op == Op.EQUALIZE) & (step > 0)
    stretch = (op == Op.AUTOCONTRAST) & (span > 0)
    invert = (op == Op.INVERT) | ((op == Op.SOLARIZE) & (levels >= magnitude))
    table = jnp.where(invert, 255 - levels, levels)
    table = jnp.where(op == Op.POSTERIZE, levels >> dropped_bits << dropped_bits, table)
    table = jnp.where(stretch, (levels - darkest) * 255, table)
    table = jnp.where(equalize, darker + step // 2, table)
    divisor = jnp.where(equalize, step, jnp.where(stretch, span, 1))
    return jax.lax.div(table, divisor).clip(0, 255).astype(jnp.uint8)


def _enhance(planes: jax.Array, op: jax.Array, magnitude: jax.Array) -> jax.Array:
    """Blends with a dull version of the image: black, its mean, its grey or its blur."""
    values = planes.astype(jnp.float32)
    grey = _grey(planes)
    mean = (grey.sum() + grey.size // 2) // grey.size
    dull = jnp.where(op == Op.CONTRAST, mean, jnp.where(op == Op.COLOR, grey, 0))
    dull = jnp.where(op == Op.SHARPNESS, _smooth(values), dull)
    factor = jnp.where(op >= Op.BRIGHTNESS, magnitude, 1.0)
    return (dull + factor * (values - dull)).clip(0, 255).astype(jnp.uint8)


def _grey(planes: jax.Array) -> jax.Array:
    if len(planes) == 1:
        return planes[0].astype(jnp.int32)
    red, green, blue = planes.astype(jnp.int32)
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16


def _smooth(values: jax.Array) -> jax.Array:
    """A 3x3 blur that weighs the centre five times, and leaves the border as it is."""
    _, height, width = values.shape
    padded = jnp.pad(values, ((0, 0), (1, 1), (1, 1)))
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    y, x = jnp.arange(height)[:, None], jnp.arange(width)
    interior = (y > 0) & (y < height - 1) & (x > 0) & (x < width - 1)
    return jnp.where(interior, jnp.floor((box + 4 * values) / 13 + 0.5), values)
