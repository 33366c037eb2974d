"""What `wsc fit` learns from: its flags, and the features and labels of a folder."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.errors import UserError, check_range
from wsc_jax.estimator.learning import Learnt, learn
from wsc_jax.fit.audit.checks import Inspection, inspect_images
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.intake import TEST, LabeledFolder
from wsc_jax.fit.layers import embed_folder, weights_of
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS

logger = logging.getLogger(__name__)

# How a folder that names none of these sees its images.
ENCODER_OF_FORMAT_2 = {"fast": False, "layers": "last", "ground": "white"}


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """What is None is left to the encoder, or to the folder of `features`."""

    image_size: int | None = None
    weights: str | None = None
    fast: bool | None = None
    layers: str | None = None
    ground: str | None = None
    features: str | None = None
    fine_tune: bool = False
    epochs: int = 5
    fine_tune_blocks: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        if self.image_size is not None:
            check_range("--image-size", self.image_size, 32, 1024)
        check_range("--seed", self.seed, 0, 2**32 - 1)
        check_range("--epochs", self.epochs, 1)
        check_range("--fine-tune-blocks", self.fine_tune_blocks, 1)

    def to_config(self, extractor: Extractor) -> dict[str, Any]:
        """With every choice settled. `method` and `seed` stand where `wsc report` looks."""
        values = {
            "image_size": self.image_size or extractor.size,
            "weights": self.weights
            or (weights_of(self.features) if self.features else DEFAULT_WEIGHTS),
            # As it was asked for, so that the same command continues a run that had to be exact.
            "fast": extractor.fast if self.fast is None else self.fast,
            "layers": extractor.layers,
            "ground": extractor.ground,
            "fine_tune": self.fine_tune,
        }
        if self.fine_tune:
            values |= {"epochs": self.epochs, "fine_tune_blocks": self.fine_tune_blocks}
        return {"method": "fit", "seed": self.seed, "fit": values}


@dataclasses.dataclass(frozen=True, eq=False)
class LabeledFeatures:
    """A folder as the estimator sees it."""

    folder: LabeledFolder
    extractor: Extractor
    features: np.ndarray
    inspection: Inspection
    seed: int

    @classmethod
    def embed(cls, folder: LabeledFolder, options: FitOptions) -> "LabeledFeatures":
        names = ("weights", "image_size", "fast", "layers", "features", "seed", "ground")
        given = {name: value for name in names if (value := getattr(options, name)) is not None}
        return cls.inspected(folder, *embed_folder(folder, **given), options.seed)

    @classmethod
    def inspected(
        cls, folder: LabeledFolder, extractor: Extractor, features: np.ndarray, seed: int
    ) -> "LabeledFeatures":
        last_layer = features[:, : extractor.last_width]
        inspection = inspect_images(last_layer, folder.digests, folder.paths)
        return cls(folder, extractor, features, inspection, seed)

    @functools.cached_property
    def answers(self) -> Answers:
        answers = self.folder.answers
        return answers.where(~self.folder.excluded[answers.row])

    @functools.cached_property
    def withheld(self) -> np.ndarray:
        return (self.folder.split == TEST) | self.folder.excluded

    def learn(self, without: np.ndarray | bool = False) -> Learnt:
        """`without` marks more rows, of which nothing is learnt."""
        return learn(
            self.features,
            self.answers,
            trusted=self.folder.checked,
            copies=self.inspection.duplicate_group,
            withheld=self.withheld | without,
            seed=self.seed,
            groups=self.folder.groups,
            review=self.folder.review,
        )


def check_classes(folder: LabeledFolder) -> None:
    answers = folder.answers
    used = answers.where(((folder.split != TEST) & ~folder.excluded)[answers.row])
    named = np.unique(used.candidates.indices)
    if len(named) < 2 or used.labeled.sum() < 2:
        raise UserError(
            "Training needs labeled images of at least two classes. Give a sheet with --labels, "
            "or put each class in a subfolder of its own."
        )
    if unseen := sorted({*folder.class_names} - {folder.class_names[at] for at in named}):
        logger.warning(
            f"No image that is trained on has the class {', '.join(map(repr, unseen[:5]))}, so the "
            "model will never predict it."
        )
