"""The features that `wsc fit` learns from: by which encoder, and from which of its layers."""

import dataclasses
import logging

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.learning import held_out_fit
from wsc_jax.fit.embedding.extractor import Extractor, new_extractor, with_layers
from wsc_jax.fit.embedding.features import checked, features_of
from wsc_jax.fit.embedding.shards import FeatureFolder
from wsc_jax.fit.intake import LabeledFolder

logger = logging.getLogger(__name__)

MOST_JUDGED = 3000  # labeled images by which "auto" chooses
STANDARD_ERRORS = 2  # by which all layers must win, since a gain by chance is a loss on new images


def embed_folder(
    folder: LabeledFolder,
    *,
    weights: str | None = None,
    image_size: int | None = None,
    fast: bool | None = None,
    layers: str | None = None,
    features: str | None = None,
    ground: str = "contrast",
    seed: int = 0,
) -> tuple[Extractor, np.ndarray]:
    """The encoder for a model of this folder, and every image's features.

    None stands for a flag that was not given. `features` is a folder that `wsc embed` has filled.
    """
    layers, count = layers or "auto", len(folder.files)
    if features is None:
        extractor = new_extractor(count, weights, image_size, fast, layers, ground)
        images = extractor.files(folder.paths)
        extractor = checked(extractor, images)
        values = features_of(extractor, images)
    else:
        stored = FeatureFolder(features)
        extractor = source = stored.extractor(weights, image_size, fast, layers)
        if source.layers == "all":
            extractor = with_layers(source, count, layers)
        values = stored.read(source, folder.root, folder.files, folder.digests, extractor.width)
    if layers != "auto" or extractor.layers == "last":
        return extractor, values

    # Before a review's corrections, so that the next fit has the scores that its page had.
    answers = folder.review.before if folder.review else folder.answers
    is_withheld = folder.split == "test"
    is_withheld |= folder.excluded & ~(folder.review.reviewed if folder.review else np.False_)
    groups = joined(folder.groups, np.unique(folder.digests, return_inverse=True)[1])
    answers = answers.where(~is_withheld[answers.row])
    if choose_layers(values, extractor.last_width, answers, groups, seed) == "all":
        logger.info("The held-out labels prefer the features of all layers.")
        return extractor, values
    logger.info("The last layer's features are used, since the inner ones bring no clear gain.")
    return dataclasses.replace(extractor, layers="last"), values[:, : extractor.last_width].copy()


def weights_of(features: str) -> str:
    """The `--weights` with which a folder of features was computed."""
    return str(FeatureFolder(features).description()["weights"])


def choose_layers(
    features: np.ndarray, last_width: int, answers: Answers, groups: np.ndarray | None, seed: int
) -> str:
    """Whether "all" features clearly beat the "last", which come first, on held-out answers."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(answers.labeled))
    rows = np.sort(rows[:MOST_JUDGED])
    answers, groups = answers.take(rows), None if groups is None else groups[rows]
    if len(np.unique(answers.candidates.indices)) < 2:
        return "last"
    last, every = (
        held_out_fit(features[rows, :width], answers, groups) for width in (last_width, None)
    )
    gains = every - last
    return "all" if gains.sum() > STANDARD_ERRORS * gains.std() * len(gains) ** 0.5 else "last"
