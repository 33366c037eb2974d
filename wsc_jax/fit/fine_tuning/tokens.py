"""The frozen blocks' output for a few views of each image, computed once and kept on disk."""

import dataclasses
import shutil
import tempfile

import numpy as np
from PIL import Image

from wsc_jax.errors import UserError
from wsc_jax.fit.embedding.batches import computed_tokens
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images.rows import Rows
from wsc_jax.store.folder import RunFolder

VIEWS = 3  # the image itself, and two that are moved
DEGREES, SHIFT, ZOOM, STRETCH = 12, 0.06, (-0.2, 0.1), 0.08  # the last two are logarithms


@dataclasses.dataclass(frozen=True)
class Views:
    """Row `VIEWS * i + v` is view v of image i. None is mirrored: a left arrow must stay one."""

    images: Rows
    seed: int
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return (VIEWS * self.images.shape[0], *self.images.shape[1:])

    def __getitem__(self, index: np.ndarray, /) -> np.ndarray:
        rows, at = np.unique(index // VIEWS, return_inverse=True)
        views = self.images[rows][at]
        for place in np.flatnonzero(index % VIEWS):
            views[place] = _moved(views[place], np.random.default_rng([self.seed, index[place]]))
        return views


def _moved(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side, angle = len(image), np.radians(rng.uniform(-DEGREES, DEGREES))
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix *= np.exp(rng.uniform(*ZOOM) + rng.uniform(-STRETCH, STRETCH, 2))
    margin, centre = side // 2, np.full(2, side / 2)
    origin = margin + centre + side * rng.uniform(-SHIFT, SHIFT, 2) - matrix @ centre
    padded = Image.fromarray(np.pad(image, ((margin,), (margin,), (0,)), "edge"))
    affine = Image.Transform.AFFINE, np.c_[matrix, origin].ravel().tolist()
    return np.asarray(padded.transform((side, side), *affine, Image.Resampling.BICUBIC))


@dataclasses.dataclass(frozen=True)
class Tokens:
    values: np.ndarray  # float16[M, tokens, width]; for a ResNet, the views' own pixels
    views: np.ndarray  # int[M], ascending: which rows of `Views` they are

    def read(self, rows: np.ndarray, view: np.ndarray | int = 0) -> np.ndarray:
        return self.values[np.searchsorted(self.views, VIEWS * rows + view)]


def store_tokens(
    extractor: Extractor, views: Views, counts: np.ndarray, depth: int, folder: RunFolder
) -> Tokens:
    """After `depth` blocks, of each image's first `counts[i]` views. The file has no name, so it
    goes with the process, and the system keeps as much of it in memory as fits."""
    wanted = np.flatnonzero(np.arange(VIEWS) < counts[:, None])
    if extractor.weights.is_transformer:
        states = (x.astype(np.float16) for _, x in computed_tokens(extractor, views, wanted, depth))
    else:
        states = (views[part] for part in np.array_split(wanted, len(wanted) // 32 + 1))
    place = tempfile.gettempdir() if folder.is_remote else str(folder.path)
    with folder.writing("the stored tokens"), tempfile.TemporaryFile(dir=place) as file:
        state = next(states)
        if (needed := state[0].nbytes * len(wanted)) > shutil.disk_usage(place).free:
            raise UserError(
                f"Fine-tuning needs {needed / 1e9:,.1f} GB on the disk of {place}, which has less "
                "free. Free some space, or use another --workdir with a smaller --image-size."
            )
        file.write(state.tobytes())
        file.writelines(each.tobytes() for each in states)
        file.flush()
        return Tokens(np.memmap(file, state.dtype, "r", 0, (len(wanted), *state.shape[1:])), wanted)
