"""A trained run, opened from its folder alone."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import numpy as np
from jax import Array

from wsc_jax.config import recipe
from wsc_jax.errors import UserError
from wsc_jax.experiment.learner import build_learner
from wsc_jax.experiment.runs.checkpoint import Checkpoints
from wsc_jax.experiment.runs.identity import NotRegistered, stored_settings
from wsc_jax.experiment.training_data import Facts
from wsc_jax.fit.embedding.batches import over_devices
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images.files import ImageFiles
from wsc_jax.labels import WeakLabels
from wsc_jax.methods.base import Method
from wsc_jax.store.folder import RunFolder, holds_a_fit
from wsc_jax.training.model import Model

if TYPE_CHECKING:
    from wsc_jax.fit.model import FittedRun

AnyRun: TypeAlias = "Run | FittedRun"


class Run(Model):
    """The model in a run's newest checkpoint. Its `history` is that of `metrics.jsonl`.

    Attributes:
      config: the run's config.
      class_names: in the order of the columns of `predict` and `labels`.
      labels: the weak labels that it was given.
    """

    def __init__(self, folder: RunFolder) -> None:
        settings = stored_settings(folder)
        checkpoint = Checkpoints(folder).latest()
        if checkpoint is None:
            raise _no_checkpoint(folder, is_fit=settings.data.name == "folder")
        facts = Facts.from_json(folder.read_json("task.json"))
        super().__init__(
            build_learner(settings, facts, jax.default_backend()),
            checkpoint.variables,
            checkpoint.step,
            checkpoint.log["history"],
        )
        self._extractor = None
        if settings.model.frozen:
            self._extractor = Extractor.from_arrays(folder.read_arrays("frozen.npz"))
        labels = folder.read_arrays("labels.npz")
        self.config = recipe(settings.to_dict())
        self.class_names = tuple(facts.class_names)
        self.labels = WeakLabels(labels["candidates"], labels["labeled"])
        self.example_shape = tuple(facts.example_shape)

    @property
    def sees_whole_images(self) -> bool:
        """Whether an image file is squeezed to a square, or else cut to its centre."""
        return bool(self.config.data.get("crop") == "whole")

    def predict_files(self, paths: Sequence[Path]) -> np.ndarray:
        size = self.example_shape[0]
        if self.example_shape != (size, size, 3):
            raise UserError(
                f"This run takes examples of shape {self.example_shape}, not square colour images. "
                "Use wsc_jax.experiment.load_run(...).predict(array) from Python."
            )
        images = ImageFiles(paths, size, self.sees_whole_images, exact=True)
        batches = over_devices(self._probabilities, self._weights(), images, np.arange(len(paths)))
        return np.concatenate([np.zeros((0, len(self.class_names))), *(p for _, p in batches)])

    def _weights(self) -> tuple[Any, Any]:
        return self.variables, self._extractor and self._extractor.weights.variables

    def _probabilities(self, weights: tuple[Any, Any], inputs: Array) -> Array:
        if self._extractor:
            inputs = self._extractor.apply(weights[1], inputs)
        return super()._probabilities(weights[0], inputs)


def _no_checkpoint(folder: RunFolder, *, is_fit: bool) -> UserError:
    if not folder.has("summary.json"):
        return UserError(f"{folder.path} has no checkpoint yet. Train for longer first.")
    again = "run the same `wsc fit` again" if is_fit else "train again in another --workdir"
    return UserError(
        f"{folder.path} was trained, but its checkpoints are gone. Restore "
        f"{folder.path / 'checkpoints'} from a copy, or {again}."
    )


def stored_transition(folder: RunFolder) -> np.ndarray | None:
    """A run's learned T. Without the code of a user's own method, it is where methods keep it."""
    try:
        return Run(folder).transition
    except NotRegistered:
        checkpoint, any_method = Checkpoints(folder).latest(), Method.__new__(Method)
        learned = checkpoint and any_method.learned_transition(checkpoint.variables)
        return None if learned is None else np.asarray(learned)


def load_run(workdir: str | os.PathLike[str]) -> AnyRun:
    """Opens a run folder of this version or any earlier one. It needs neither data nor network."""
    folder = RunFolder(workdir)
    if not holds_a_fit(folder):
        return Run(folder)
    from wsc_jax.fit.model import FittedRun  # Training has no need of the estimator.

    return FittedRun(folder)
