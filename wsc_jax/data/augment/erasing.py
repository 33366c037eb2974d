"""Ways to hide a rectangle of one float [H, W, C] image."""

import jax
import jax.numpy as jnp

from wsc_jax.data.augment.draws import Draws
from wsc_jax.data.augment.geometry import draw_box

# The mean colour of natural images, which normalisation takes to about zero.
GREY = (125.0, 123.0, 114.0)


def random_erasing(draws: Draws, image: jax.Array) -> jax.Array:
    """Zhong et al. (2020): half of the time, a grey box of 2% to 33% of the area."""
    corner, size, fitted = draw_box(draws, image.shape, area=(0.02, 0.33), aspect=(0.3, 3.3))
    size = jnp.where(fitted & (draws.uniform() < 0.5), size, 0)
    return _fill(image, corner, size, GREY)


def cutout(draws: Draws, image: jax.Array, side: int) -> jax.Array:
    """DeVries and Taylor (2017): a black square around any pixel, clipped by the border.

    With `side` 0 it is FixMatch's: grey, of a random side up to half of the image's.
    """
    centre = draws.below(jnp.array(image.shape[:2]), 2)
    if side:
        return _fill(image, centre - side // 2, side, (0.0, 0.0, 0.0))
    drawn = 1 + draws.below(max(min(image.shape[:2]) // 2, 1))
    return _fill(image, jnp.maximum(centre - drawn // 2, 0), drawn, GREY)


def _fill(
    image: jax.Array, corner: jax.Array, size: jax.Array | int, colour: tuple[float, ...]
) -> jax.Array:
    height, width, channels = image.shape
    (top, left), (bottom, right) = corner, corner + size
    y, x = jnp.arange(height)[:, None, None], jnp.arange(width)[:, None]
    inside = (y >= top) & (y < bottom) & (x >= left) & (x < right)
    return jnp.where(inside, jnp.array(colour[:channels], jnp.float32), image)
