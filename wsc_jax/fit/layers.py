"""The features that `wsc fit` learns from: by which encoder, and from which of its layers."""

import dataclasses
import logging

import numpy as np

from wsc_jax.answers import Answers
from wsc_jax.estimator.comparing import is_clear_gain
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.learning import held_out_fit
from wsc_jax.fit.embedding.extractor import Extractor, new_extractor, with_layers
from wsc_jax.fit.embedding.features import checked_features
from wsc_jax.fit.embedding.shards import FeatureFolder
from wsc_jax.fit.intake import LabeledFolder

logger = logging.getLogger(__name__)

MOST_JUDGED = 3000  # labeled images by which "auto" chooses


def embed_folder(
    folder: LabeledFolder,
    *,
    weights: str | None = None,
    image_size: int | None = None,
    fast: bool | None = None,
    layers: str | None = None,
    features: str | None = None,
    ground: str = "contrast",
) -> tuple[Extractor, np.ndarray]:
    """An encoder for this folder, and every image's features: with "auto", those to choose from.

    None stands for a flag that was not given. `features` is a folder that `wsc embed` has filled.
    """
    layers, count = layers or "auto", len(folder.files)
    if features is None:
        decoding = dataclasses.replace(folder.decoding, ground=ground)
        extractor = new_extractor(count, weights, image_size, fast, layers, decoding)
        return checked_features(extractor, extractor.files(folder.paths), folder.digests)
    stored = FeatureFolder(features)
    extractor = source = stored.extractor(weights, image_size, fast, layers, folder.decoding.pages)
    if source.layers == "all":
        extractor = with_layers(source, count, layers)
    values = stored.read(source, folder.root, folder.files, folder.digests, extractor.width)
    return extractor, values


def weights_of(features: str) -> str:
    """The `--weights` with which a folder of features was computed."""
    return str(FeatureFolder(features).description()["weights"])


def with_chosen_layers(
    extractor: Extractor,
    features: np.ndarray,
    answers: Answers,
    groups: np.ndarray,
    seed: int,
    layers: str = "auto",
) -> tuple[Extractor, np.ndarray]:
    if layers == "auto" and len(answers) and extractor.layers == "all":
        layers = choose_layers(features, extractor.last_width, answers, groups, seed)
        logger.info(
            "The held-out labels prefer the features of all layers."
            if layers == "all"
            else "The last layer's features are used, since the inner ones bring no clear gain."
        )
    if layers == "all" or extractor.layers == "last":
        return extractor, features
    return dataclasses.replace(extractor, layers="last"), features[:, : extractor.last_width].copy()


def choose_layers(
    features: np.ndarray, last_width: int, answers: Answers, groups: np.ndarray | None, seed: int
) -> str:
    """Whether "all" features clearly beat the "last", which come first, on held-out answers."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(answers.labeled))
    rows = np.sort(rows[:MOST_JUDGED])
    answers, groups = answers.take(rows), joined(groups, count=len(features))[rows]
    if len(np.unique(answers.candidates.indices)) < 2:
        return "last"
    last, every = (
        held_out_fit(features[rows, :width], answers, groups) for width in (last_width, None)
    )
    return "all" if is_clear_gain(every - last, groups) else "last"
