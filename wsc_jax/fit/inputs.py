"""What `wsc fit` learns from: its flags, and the features and labels of a folder."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.errors import check_choice, check_range
from wsc_jax.estimator.learning import Learnt, learn
from wsc_jax.fit.audit.checks import Inspection, inspect_images
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.grouping import Examples, among_twin_photos, group_images, hints_in
from wsc_jax.fit.intake import TEST, LabeledFolder
from wsc_jax.fit.layers import embed_folder, weights_of, with_chosen_layers
from wsc_jax.fit.names import Names, read_names
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """What is None is left to the encoder, or to the folder of `features`."""

    image_size: int | None = None
    weights: str | None = None
    fast: bool | None = None
    layers: str | None = None
    ground: str | None = None
    pages: str | None = None
    features: str | None = None
    fine_tune: bool = False
    epochs: int = 5
    fine_tune_blocks: int = 4
    groups: str = "auto"
    searched_layers: str | None = None  # for look-alikes, before `layers` was chosen among them
    use_names: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.image_size is not None:
            check_range("--image-size", self.image_size, 14, 1024)
        check_choice("--groups", self.groups, ("auto", "none"))
        check_range("--seed", self.seed, 0, 2**32 - 1)
        check_range("--epochs", self.epochs, 1)
        check_range("--fine-tune-blocks", self.fine_tune_blocks, 1)

    def to_config(self, data: "LabeledFeatures") -> dict[str, Any]:
        """With every choice settled. `method` and `seed` stand where `wsc report` looks."""
        extractor = data.extractor
        values = {
            "image_size": self.image_size or extractor.size,
            "weights": self.weights
            or (weights_of(self.features) if self.features else DEFAULT_WEIGHTS),
            # As it was asked for, so that the same command continues a run that had to be exact.
            "fast": extractor.fast if self.fast is None else self.fast,
            "layers": extractor.layers,
            "ground": extractor.decoding.ground,
            "pages": extractor.decoding.pages,
            "fine_tune": self.fine_tune,
            "groups": self.groups,
            "searched_layers": data.examples.layers,
            "use_names": self.use_names,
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
    groups: np.ndarray  # int[N]: shared by images that are held out together; -1 for one alone
    group_note: str
    examples: Examples
    seed: int
    names: Names | None = None
    evidence: np.ndarray | None = None  # [N, C]: what `names` say of each image

    @classmethod
    def embed(cls, folder: LabeledFolder, options: FitOptions) -> "LabeledFeatures":
        names, evidence = None, None
        if options.use_names:  # First, since it may refuse the classes.
            names, evidence = read_names(
                folder.class_names, folder.paths, folder.decoding, folder.digests, fast=options.fast
            )
        flags = ("weights", "image_size", "fast", "features", "ground")
        given = {name: value for name in flags if (value := getattr(options, name)) is not None}
        extractor, features = embed_folder(
            folder, layers=options.searched_layers or options.layers, **given
        )
        data = cls.inspected(folder, extractor, features, options.seed, options.groups == "auto")
        logger.info(data.group_note)
        extractor, features = with_chosen_layers(
            extractor, features, data.taught, data.groups, options.seed, options.layers or "auto"
        )
        return dataclasses.replace(
            data, extractor=extractor, features=features, names=names, evidence=evidence
        )

    @classmethod
    def inspected(
        cls,
        folder: LabeledFolder,
        extractor: Extractor,
        features: np.ndarray,
        seed: int,
        searches: bool = True,
    ) -> "LabeledFeatures":
        """With its twins and outliers, and with its look-alikes if it `searches`."""
        last_layer, hints = features[:, : extractor.last_width], hints_in(folder)
        inspection = inspect_images(last_layer, folder.digests, folder.paths, folder.decoding)
        twins = among_twin_photos(inspection.duplicate_group, folder.files)
        inspection = inspection._replace(duplicate_group=twins)
        taught = folder.answers.where(~_withheld(folder)[folder.answers.row])
        given = (features, taught, inspection, folder.groups, folder.files, hints)
        groups, note = group_images(*given, searches=searches, last_width=extractor.last_width)
        examples = Examples.of(features, extractor.layers, inspection.outlines, hints)
        return cls(folder, extractor, features, inspection, groups, note, examples, seed)

    @functools.cached_property
    def answers(self) -> Answers:
        """Those that are judged, which the test images' are too."""
        return self.folder.answers.where(~self.folder.excluded[self.folder.answers.row])

    @functools.cached_property
    def withheld(self) -> np.ndarray:
        return _withheld(self.folder)

    @functools.cached_property
    def taught(self) -> Answers:
        return self.answers.where(~self.withheld[self.answers.row])

    def can_teach(self) -> bool:
        """Whether the labels are enough for a model. It warns of what one would lack."""
        if self.names:
            return True
        named = {self.folder.class_names[at] for at in np.unique(self.taught.candidates.indices)}
        if len(named) < 2 or self.taught.labeled.sum() < 2:
            logger.warning(
                "A model needs labeled images of two classes, so there is none yet. Label some on "
                "the page, give a sheet with --labels, or put each class in a subfolder of its own."
            )
            return False
        if unseen := sorted({*self.folder.class_names} - named):
            logger.warning(
                f"No image that is trained on has the class {', '.join(map(repr, unseen[:5]))}, so "
                "the model will never predict it."
            )
        return True

    def learn(self, without: np.ndarray | bool = False) -> Learnt:
        """`without` marks more rows, of which nothing is learnt."""
        return learn(
            self.features,
            self.answers,
            trusted=self.folder.checked,
            copies=self.inspection.duplicate_group,
            withheld=self.withheld | without,
            seed=self.seed,
            groups=self.groups,
            review=self.folder.review,
            evidence=self.evidence,
        )


def _withheld(folder: LabeledFolder) -> np.ndarray:
    return (folder.split == TEST) | folder.excluded
