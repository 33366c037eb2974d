"""What an export computes, in whichever format, and that as a `jax.export` model."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from wsc_jax.data.dataset import dtype_of
from wsc_jax.fit.embedding.extractor import Extractor


@dataclasses.dataclass(frozen=True)
class Portable:
    """The input is scaled to each of `shapes`, and goes through the extractors if there are any.
    `finish` takes those batches, and gives the probabilities and maybe the novelty."""

    shapes: Sequence[tuple[int, ...]]
    extractors: Sequence[Extractor]
    finish: Callable[[Sequence[Array]], Sequence[Array]]
    whole: bool  # whether an image is squeezed to the shape, or else cut to its centre

    @classmethod
    def of(cls, run: Any, *, novelty: bool = False, exact: bool = False) -> "Portable":
        if not hasattr(run, "extractors"):  # The trainer's.
            return cls([run.example_shape], [], lambda xs: [run.apply(*xs)], run.sees_whole_images)
        extractors = [each.exact() if exact else each for each in run.extractors]
        shapes = [(each.size, each.size, 3) for each in extractors]
        return cls(shapes, extractors, lambda xs: run.from_features(xs)[: 1 + novelty], True)

    @property
    def input_shape(self) -> tuple[Any, ...]:
        shape = self.shapes[0]
        return ("batch", "height", "width", shape[2]) if len(shape) == 3 else ("batch", *shape)


def serialise_jax(model: Portable) -> bytes:
    """It needs JAX alone, and has the exact encoder."""

    def outputs(inputs: Array) -> Any:
        xs = [resize(inputs, x, whole=model.whole) if len(x) == 3 else inputs for x in model.shapes]
        for at, extractor in enumerate(model.extractors):
            xs[at] = extractor.apply(extractor.weights.variables, xs[at])
        first, *others = model.finish(xs)
        return (first, *others) if others else first

    sizes = jax.export.symbolic_shape(", ".join(map(str, model.input_shape)))
    inputs = jax.ShapeDtypeStruct(sizes, dtype_of(model.shapes[0]))
    with jax.default_matmul_precision("highest"):  # Or an accelerator would round its products.
        exported = jax.export.export(jax.jit(outputs), platforms=("cpu", "cuda", "tpu"))(inputs)
    return bytes(exported.serialize())


def resize(images: Array, to: tuple[int, ...], *, whole: bool) -> Array:
    """As `load_image` does with Pillow, which rounds to bytes after each axis, across first."""
    given = jnp.array([jnp.array(side, jnp.float32) for side in images.shape[1:3]])
    wanted = np.array(to[:2], np.float32)
    scale = wanted / given if whole else jnp.full(2, (wanted / given).max())
    start = jnp.floor((scale * given - wanted) / 2 + 1e-4)
    x = images.astype(jnp.float32)
    for axis, side in ((2, to[1]), (1, to[0])):
        shape, one = (*x.shape[:axis], side, *x.shape[axis + 1 :]), slice(axis - 1, axis)
        x = jax.image.scale_and_translate(x, shape, (axis,), scale[one], -start[one], "cubic")
        x = jnp.floor(x + 0.5).clip(0, 255)
    return x.astype(jnp.uint8)
