"""Objectives for fine-tuning at equal arithmetic, on clean, noisy and partial labels.

    python -m benchmarks.fit.fine_tuning_objectives numerals numerals.csv

Each trains on two thirds of the sheet's training rows, and is scored on the published labels of
the other third. An objective that needs two views of an image gets half as many epochs.
"""

import argparse
import dataclasses
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from benchmarks.helpers.measuring import print_table
from wsc_jax import runtime, wsc_loss
from wsc_jax.answers import Answers
from wsc_jax.estimator.groups import deal_folds
from wsc_jax.estimator.learning import distil, learn
from wsc_jax.fit.fine_tuning.tokens import VIEWS, Views, store_tokens
from wsc_jax.fit.fine_tuning.training import LastBlocks, Objective, cross_entropy
from wsc_jax.fit.intake import read_folder
from wsc_jax.fit.layers import embed_folder
from wsc_jax.store.folder import RunFolder

SHARE = 0.3  # of the labels that are made wrong, or of the wrong classes that join a label


def likelihood(logits: Array, features: Array, chances: Array) -> Array:
    """Its gradient is that of -log <p, chances>, where those are of the label, by class."""
    posterior = jax.nn.softmax(jax.lax.stop_gradient(logits) + jnp.log(chances))
    return cross_entropy(logits, features, posterior)


def two_views(weight: float) -> Objective:
    """The likelihood, consistency between the views, and `weight` times the WSC term."""

    def objective(logits: Array, features: Array, chances: Array) -> Array:
        p = jax.nn.softmax(jax.lax.stop_gradient(logits))
        consistency = optax.softmax_cross_entropy(logits, jnp.roll(p, len(p) // 2, 0)).mean()
        z1, z2 = jnp.split(features / jnp.linalg.norm(features, axis=1, keepdims=True), 2)
        term = wsc_loss(z1, z2, sum(jnp.split(p, 2)) / 2, beta=1.2 * p.shape[1])
        return likelihood(logits, features, chances) + 0.25 * consistency + weight * term

    return objective


# The loss, the views of an image in a step, and the targets.
OBJECTIVES = {
    "cross-entropy to the labels": (cross_entropy, 1, "labels"),
    "cross-entropy to the posterior": (cross_entropy, 1, "posterior"),
    "likelihood": (likelihood, 1, "likelihood"),
    "WSC objective": (two_views(0.1), 2, "likelihood"),
    "WSC objective without its term": (two_views(0.0), 2, "likelihood"),
}


def corrupted(truth: np.ndarray, classes: int) -> dict[str, np.ndarray]:
    rng, eye = np.random.default_rng(0), np.eye(classes, dtype=bool)
    other = (truth + rng.integers(1, classes, len(truth))) % classes
    noisy = np.where(rng.permutation(len(truth)) < SHARE * len(truth), other, truth)
    partial = eye[truth] | (rng.random((len(truth), classes)) < SHARE)
    return {"clean": eye[truth], "noisy": eye[noisy], "partial": partial}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("sheet", type=Path)
    parser.add_argument("--image-size", type=int, default=112)
    parser.add_argument("--blocks", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    runtime.tune_cpu_backend()
    folder = read_folder(args.images, args.sheet)
    extractor, features = embed_folder(folder, image_size=args.image_size, layers="last")
    published, depth = folder.answers.plurality(), len(extractor.weights.blocks) - args.blocks
    truth, used = published.candidates.argmax(axis=1), published.labeled & (folder.split != "test")
    held = used & (deal_folds(folder.answers, folder.groups, 3, 0) == 0)
    rows, scored = np.flatnonzero(used & ~held), np.flatnonzero(held)
    with tempfile.TemporaryDirectory() as place:
        views, counts = Views(extractor.files(folder.paths), 0), held + VIEWS * (used & ~held)
        tokens = store_tokens(extractor, views, counts, depth, RunFolder(place))
    plain = LastBlocks(extractor.weights, depth, features[rows].mean(axis=0))
    models = {
        name: dataclasses.replace(plain, objective=loss, views_a_step=count)
        for name, (loss, count, _) in OBJECTIVES.items()
    }
    table = {name: {"objective": name, "CPU seconds": None} for name in ("frozen", *OBJECTIVES)}
    for kind, sets in corrupted(truth, len(folder.class_names)).items():
        answers = Answers.from_sets(sets.shape, rows, map(np.flatnonzero, sets[rows]))
        learnt = learn(features, answers, withheld=~used | held, groups=folder.groups)
        table["frozen"][kind] = f"{np.mean(learnt.predicted[scored] == truth[scored]):.1%}"
        posterior, zeros = learnt.verdict.posterior, np.zeros(sets.shape, np.float32)
        labels = sets / sets.sum(axis=1, keepdims=True)
        targets = {"labels": labels, "posterior": posterior, "likelihood": learnt.given.likelihood}
        start = plain.start(distil(features[rows], posterior[rows]))
        for name, (_, count, target) in OBJECTIVES.items():
            began, rng, epochs = time.process_time(), np.random.default_rng(0), args.epochs / count
            params, _ = models[name].train(start, tokens, rows, targets[target], zeros, epochs, rng)
            table[name]["CPU seconds"] = f"{time.process_time() - began:.0f}"
            predicted = plain.logits(params, tokens, scored).argmax(axis=1)
            table[name][kind] = f"{np.mean(predicted == truth[scored]):.1%}"
            print(table[name], flush=True)
    print_table(list(table.values()))


if __name__ == "__main__":
    main()
