"""The model of `wsc fit`, opened from its folder alone: a fixed encoder and a linear head."""

import dataclasses
import functools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wsc_jax.errors import UserError
from wsc_jax.estimator.head import Head
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import feature_batches, features_of
from wsc_jax.fit.names import Names
from wsc_jax.fit.novelty import Reference
from wsc_jax.images.decoding import PLAIN, Decoding
from wsc_jax.images.files import ScaledImages
from wsc_jax.images.rows import Rows
from wsc_jax.images.sources import Source
from wsc_jax.labels import WeakLabels
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.upgrade import UNSTAMPED
from wsc_jax.store.written import was_replaced

if TYPE_CHECKING:
    from jax import Array

logger = logging.getLogger(__name__)

MODEL_FILES = ("frozen.npz", "head.npz")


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
            if lacks_labels(folder):
                raise UserError(
                    f"{folder.path} has no model yet. Label some images on its review page, and "
                    "run the command that the page gives."
                )
            raise UserError(
                f"{folder.path} has no {missing[0]}, so it holds no model. Restore it from a copy, "
                "or run the same `wsc fit` again."
            )
        self._stored, labels = folder.read_json("config.json"), folder.read_arrays("labels.npz")
        frozen, head = map(folder.read_arrays, MODEL_FILES)
        _check_are_one_run(folder, labels, frozen, head)
        self._folder, self._extractor = folder, Extractor.from_arrays(frozen)
        self.extractors: tuple[Extractor, ...] = (self._extractor,)
        self._head, self._names = Head.from_arrays(head), None
        if self._head.evidence_weight:
            if (names := folder.read_arrays("names.npz")).get("stamp") != head["stamp"]:
                raise of_another_run(folder, "names.npz")
            self._names = Names.from_arrays(names)
            self.extractors += (self._names.extractor,)
        self.class_names = tuple(labels["class_names"].tolist())
        if head["kernel"].shape != (self._extractor.width, len(self.class_names)):
            raise of_another_run(folder, "head.npz")
        self.labels = WeakLabels(labels["candidates"], labels["labeled"])
        self.transition: np.ndarray = head["transition"]
        self.step = int(head["step"])
        self.history = read_history(folder)
        side = max(extractor.size for extractor in self.extractors)
        self.example_shape: tuple[int, ...] = (side, side, 3)
        parts: list[Any] = [head.get(f"reference_{name}") for name in Reference._fields]
        self.reference = None if parts[0] is None else Reference(*parts)
        encoder = self._extractor.weights.variables
        self.variables = {
            **encoder,
            "params": {"backbone": encoder["params"], "head": self._head.to_arrays()},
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

    def predict_files(self, paths: Sequence[Source]) -> np.ndarray:
        return self.predict(self._extractor.files(paths))

    def accept_above(self, max_error: float) -> float | None:
        """The confidence above which at most this share of the answers is wrong, with 95%
        certainty. It is None if the run's labels cannot support that, and the log says why."""
        from wsc_jax.fit.beliefs import read_beliefs  # SciPy would delay every prediction.
        from wsc_jax.fit.guarantees import announced

        return announced(read_beliefs(self._folder)[2].trials(self.labels), max_error)

    def apply(self, inputs: "Array") -> "Array":
        """`predict` for one batch, as a pure JAX function."""
        features = [each.apply(each.weights.variables, inputs) for each in self.extractors]
        return self.from_features(features)[0]

    def from_features(self, features: Sequence[Any]) -> tuple[Any, Any]:
        """The probabilities and the novelty, which may be None, from the features `[B, F]` of each
        of `extractors`. They may be NumPy's arrays or JAX's."""
        logits = self._head.logits(features[0], self._names and self._names.evidence(features[1]))
        xp = logits.__array_namespace__()
        odds = xp.exp(logits - xp.max(logits, axis=1, keepdims=True))
        novelty = None if self.reference is None else self.reference.novelty(features[0])
        return odds / xp.sum(odds, axis=1, keepdims=True), novelty

    def _classify(self, images: Any) -> Iterator[Classified]:
        others = [
            features_of(each, dataclasses.replace(images, size=each.size))
            for each in self.extractors[1:]
        ]
        for rows, features in feature_batches(self._extractor, images):
            probabilities, novelty = self.from_features([features, *(x[rows] for x in others)])
            unfamiliar = self.reference and novelty > self.reference.threshold
            yield Classified(rows, probabilities, novelty, unfamiliar)


def lacks_labels(run: RunFolder) -> bool:
    """Whether a fit has ended with a page to label on, and with no model."""
    return run.has("summary.json") and "lacks_labels" in run.read_json("summary.json")


# What follows takes a trainer's run too.


def decoding_of(model: Any) -> Decoding:
    return model.extractors[0].decoding if isinstance(model, FittedRun) else PLAIN


def accept_above(model: Any, max_error: float) -> float | None:
    if not isinstance(model, FittedRun):
        raise UserError("--max-error needs the held-out answers that only `wsc fit` keeps.")
    return model.accept_above(max_error)


def classify_files(model: Any, paths: Sequence[Source], decoding: Decoding) -> Iterator[Classified]:
    """In batches that come in any order, so that no more than one's features are held."""
    if isinstance(model, FittedRun):
        images = dataclasses.replace(model.extractors[0].files(paths), decoding=decoding)
        yield from model._classify(images)
    else:
        yield Classified(np.arange(len(paths)), model.predict_files(paths))


def _check_are_one_run(folder: RunFolder, *arrays: Mapping[str, np.ndarray]) -> None:
    """`arrays` are those of `labels.npz`, `frozen.npz` and `head.npz`."""
    stamps = [int(each["stamp"]) for each in arrays]
    for name, stamp in zip(("labels.npz", *MODEL_FILES), stamps, strict=True):
        if stamps.count(stamp) == 1:
            raise of_another_run(folder, name)
    if was_replaced(folder, "head.npz"):
        raise of_another_run(folder, "head.npz")
    if stamps[0] != UNSTAMPED:
        return
    names = arrays[0]["class_names"].tolist()
    if folder.has("task.json") and folder.read_json("task.json").get("class_names") != names:
        raise of_another_run(folder, "labels.npz")
    if was_replaced(folder, "frozen.npz"):  # The same weights, saved anew, differ in their bytes.
        logger.warning(
            f"{folder.path / 'frozen.npz'} is not the file that `wsc fit` wrote. If it is from "
            "another run, the answers are wrong."
        )


def of_another_run(folder: RunFolder, name: str) -> UserError:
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
