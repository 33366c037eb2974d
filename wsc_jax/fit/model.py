"""The model of `wsc fit`, opened from its folder alone: a fixed encoder and a linear head."""

import dataclasses
import functools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import feature_batches
from wsc_jax.fit.novelty import Reference
from wsc_jax.images.files import ScaledImages
from wsc_jax.images.rows import Rows
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder, holds_a_fit
from wsc_jax.store.written import was_replaced

if TYPE_CHECKING:
    from jax import Array

    from wsc_jax.estimator.logistic import Head

logger = logging.getLogger(__name__)

MODEL_FILES = ("frozen.npz", "head.npz")


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A model that is yet to be saved."""

    extractor: Extractor
    head: "Head"
    features: np.ndarray  # of every image
    history: Sequence[Mapping[str, float]] = ()
    tuning: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for the summary


class Classified(NamedTuple):
    """Some of the images that a model was given."""

    rows: np.ndarray  # int[B], their positions
    probabilities: np.ndarray  # [B, C]
    novelty: np.ndarray | None = None  # [B]; None if the model cannot tell
    unfamiliar: np.ndarray | None = None  # bool[B]


class FittedRun:
    """It has the members of any other run. `predict` takes images of any size."""

    sees_whole_images = True

    def __init__(self, folder: RunFolder) -> None:
        if missing := [name for name in MODEL_FILES if not folder.has(name)]:
            raise UserError(
                f"{folder.path} has no {missing[0]}, so it holds no model. Restore it from a copy, "
                "or run the same `wsc fit` again."
            )
        self._stored, labels = folder.read_json("config.json"), folder.read_arrays("labels.npz")
        frozen, head = map(folder.read_arrays, MODEL_FILES)
        _check_are_one_run(folder, labels, frozen, head)
        self._extractor = Extractor.from_arrays(frozen)
        self._head = {name: head[name] for name in ("centre", "kernel", "bias")}
        self.class_names = tuple(labels["class_names"].tolist())
        if head["kernel"].shape != (self._extractor.width, len(self.class_names)):
            raise _of_another_run(folder, "head.npz")
        self.labels = WeakLabels(labels["candidates"], labels["labeled"])
        self.transition: np.ndarray = head["transition"]
        self.step = int(head["step"])
        self.history = read_history(folder)
        self.example_shape: tuple[int, ...] = (self._extractor.size, self._extractor.size, 3)
        self.ground = self._extractor.ground
        parts: list[Any] = [head.get(f"reference_{name}") for name in Reference._fields]
        self.reference = None if parts[0] is None else Reference(*parts)
        encoder = self._extractor.weights.variables
        self.variables = {
            **encoder,
            "params": {"backbone": encoder["params"], "head": self._head},
        }

    @functools.cached_property
    def config(self) -> Any:
        from wsc_jax.config import recipe  # It loads every method.

        data = {"data.name": "folder", "data.image_size": self._extractor.size}
        model = {"model.frozen": self._stored["fit"]["weights"], "model.backbone": "linear"}
        return recipe({"seed": self._stored["seed"], "labels.kind": "given", **data, **model})

    def predict(self, inputs: Rows) -> np.ndarray:
        """Class probabilities `[N, C]` of images `uint8[N, H, W, 3]`."""
        if isinstance(inputs, np.ndarray):
            inputs = ScaledImages(inputs, self._extractor.size)
        probabilities = np.empty((inputs.shape[0], len(self.class_names)), np.float32)
        for batch in self._classify(inputs):
            probabilities[batch.rows] = batch.probabilities
        return probabilities

    def predict_files(self, paths: Sequence[Path]) -> np.ndarray:
        return self.predict(self._extractor.files(paths))

    def apply(self, inputs: "Array") -> "Array":
        """`predict` for one batch, as a pure JAX function."""
        return self._traced(inputs)[0]

    def apply_with_novelty(self, inputs: "Array") -> tuple["Array", "Array"]:
        if self.reference is None:
            raise UserError("This model does not know what is unfamiliar. Fit it again.")
        probabilities, features = self._traced(inputs)
        return probabilities, self.reference.novelty(features)

    def _logits(self, features: Any) -> Any:
        # Not by the estimator's `Head`, whose imports take longer than the rest of a prediction.
        return (features - self._head["centre"]) @ self._head["kernel"] + self._head["bias"]

    def _traced(self, inputs: "Array") -> tuple["Array", "Array"]:
        import jax

        features = self._extractor.apply(self._extractor.weights.variables, inputs)
        return jax.nn.softmax(self._logits(features)), features

    def _classify(self, images: Rows) -> Iterator[Classified]:
        for rows, features in feature_batches(self._extractor, images):
            logits = self._logits(features)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            probabilities = odds / odds.sum(axis=1, keepdims=True)
            if self.reference is None:
                yield Classified(rows, probabilities)
            else:
                novelty = self.reference.novelty(features)
                yield Classified(rows, probabilities, novelty, novelty > self.reference.threshold)


def open_model(run: RunFolder) -> Any:
    """`load_run`, which reaches the trainer only for a folder that it trained."""
    if holds_a_fit(run):
        return FittedRun(run)
    from wsc_jax.experiment import load_run

    return load_run(run.path)


def classify_files(model: Any, paths: Sequence[Path]) -> Iterator[Classified]:
    """In batches that come in any order, so that no more than one's features are held."""
    if isinstance(model, FittedRun):
        yield from model._classify(model._extractor.files(paths))
    else:
        yield Classified(np.arange(len(paths)), model.predict_files(paths))


def _check_are_one_run(folder: RunFolder, *arrays: Mapping[str, np.ndarray]) -> None:
    """`arrays` are those of `labels.npz`, `frozen.npz` and `head.npz`."""
    stamps = [int(each.get("stamp", -1)) for each in arrays]
    for name, stamp in zip(("labels.npz", *MODEL_FILES), stamps, strict=True):
        if stamps.count(stamp) == 1:
            raise _of_another_run(folder, name)
    if was_replaced(folder, "head.npz"):
        raise _of_another_run(folder, "head.npz")
    if stamps[0] >= 0:
        return
    # Format 2 has no stamps.
    names = arrays[0]["class_names"].tolist()
    if folder.has("task.json") and folder.read_json("task.json").get("class_names") != names:
        raise _of_another_run(folder, "labels.npz")
    if was_replaced(folder, "frozen.npz"):  # The same weights, saved anew, differ in their bytes.
        logger.warning(
            f"{folder.path / 'frozen.npz'} is not the file that `wsc fit` wrote. If it is from "
            "another run, the answers are wrong."
        )


def _of_another_run(folder: RunFolder, name: str) -> UserError:
    return UserError(
        f"{folder.path / name} belongs to another run, or was edited. Restore this one's from a "
        "copy, or move it away and run the same `wsc fit` again."
    )


def read_history(folder: RunFolder) -> list[dict[str, Any]]:
    """The records of `metrics.jsonl`, if there is one."""
    path = folder.path / "metrics.jsonl"
    try:
        records = list(map(json.loads, path.read_bytes().splitlines())) if path.exists() else []
        if not all(isinstance(record, dict) and "epoch" in record for record in records):
            raise ValueError("a line is not a record")
    except ValueError as error:
        raise UserError(
            f"{path} is cut short or damaged ({error}). Restore it from a copy, or remove it."
        ) from error
    return records
