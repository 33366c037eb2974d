"""Which of the images that a model is scored on share a group with one that it was trained on."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import joined
from wsc_jax.estimator.look_alikes import merged
from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.fit.beliefs import read_beliefs
from wsc_jax.fit.embedding.features import features_of
from wsc_jax.fit.grouping import Examples, group_images, hints_in
from wsc_jax.fit.intake import TEST, LabeledFolder
from wsc_jax.images.sources import source_at
from wsc_jax.store.folder import RunFolder

NOT_LOOKED_FOR = (
    "This run keeps no features of its images, so their twins and look-alikes among these were not "
    "looked for. A new `wsc fit` keeps them."
)


class Leaks(NamedTuple):
    groups: np.ndarray  # int[M]
    is_leaked: np.ndarray  # bool[M]
    notes: list[str]


def find_leaks(run: RunFolder, model: Any, folder: LabeledFolder, rows: np.ndarray) -> Leaks:
    """Of these `rows` of the folder. They are grouped as the run's own images were."""
    own = joined(folder.groups, np.unique(folder.digests, return_inverse=True)[1])[rows]
    beliefs = None
    if run.has("beliefs.npz"):
        listing, labels, beliefs = read_beliefs(run)
    if beliefs is None or beliefs.digests is None:
        unknown = "It is not known whether the model was trained on any of these images."
        return Leaks(own, np.zeros(len(rows), bool), [unknown])

    # From here on, the run's images come first and the scored ones follow.
    old, notes = len(beliefs.digests), []
    digests = np.append(beliefs.digests, np.array(folder.digests, beliefs.digests.dtype)[rows])
    copies = np.unique(digests, return_inverse=True)[1]
    names = np.append(
        _names(beliefs.named_groups, beliefs.group_names, old),
        _names(folder.groups, folder.group_names, len(folder.files))[rows],
    )
    found = joined(copies, np.append(joined(beliefs.groups, count=old), np.full(len(rows), -1)))
    given = joined(
        np.append(np.arange(old), old + own),
        np.where(names == "", -1, np.unique(names, return_inverse=True)[1]),
    )
    is_new = ~np.isin(copies[old:], copies[:old])
    if is_new.any() and not run.has("examples.npz"):
        notes.append(NOT_LOOKED_FOR)
    elif is_new.any():
        # Exact copies of the run's images are left out, as they would crowd their neighbours.
        new, kept = rows[is_new], np.append(np.ones(old, bool), is_new)
        examples, paths = Examples.read(run, beliefs.stamp), folder.paths
        sources = [paths[row] for row in new]
        extractor = dataclasses.replace(model.extractors[0], layers=examples.layers)
        images = dataclasses.replace(extractor.files(sources), decoding=folder.decoding)
        features = np.concatenate([examples.features, features_of(extractor, images)])
        inspection = inspect_images(
            features[:, : extractor.last_width],
            digests[kept].tolist(),
            [source_at(listing["root"], file) for file in listing["files"]] + sources,
            folder.decoding,
            examples.outlines,
        )
        more, hints = np.full(len(found), -1), {n: x[new] for n, x in hints_in(folder).items()}
        more[kept] = group_images(
            features,
            _answers(labels, len(features)),
            inspection,
            found[kept],
            listing["files"] + [folder.files[row] for row in new],
            examples.hints_with(hints, folder.answers.take(new)),
            searches=run.read_json("config.json")["fit"]["groups"] == "auto",
            searched=old,
            last_width=extractor.last_width,
        ).groups
        found = joined(found, more)
    is_trained = labels["labeled"] & (beliefs.split != TEST) & ~beliefs.excluded
    groups = merged(given, found)
    is_leaked = [np.isin(each[old:], each[:old][is_trained]) for each in (found, groups)]
    return Leaks(groups[old:], np.any(is_leaked, axis=0), notes)


def _names(numbers: np.ndarray | None, names: Any, count: int) -> np.ndarray:
    return np.full(count, "") if numbers is None else np.array([*names, ""])[numbers]


def _answers(labels: dict[str, np.ndarray], count: int) -> Answers:
    """The run's labels alone, so that those which are scored have no say in what is."""
    rows = np.flatnonzero(labels["labeled"])
    sets = scipy.sparse.csr_array(labels["candidates"][rows])
    return Answers(count, rows, sets, np.zeros_like(rows), np.ones(len(rows)))
