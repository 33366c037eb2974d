"""A trained run, opened from its folder alone."""

import functools
import os
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jax import Array

from wsc_jax.config import recipe
from wsc_jax.data.dataset import Rows
from wsc_jax.errors import UserError
from wsc_jax.experiment.build import build_learner
from wsc_jax.experiment.facts import Facts, dtype_of
from wsc_jax.experiment.frozen import Extractor
from wsc_jax.experiment.identity import stored_settings
from wsc_jax.labels import WeakLabels
from wsc_jax.training.checkpoint import Checkpoints
from wsc_jax.training.run_folder import RunFolder
from wsc_jax.transition import transition_matrix

BATCH_SIZE = 32


class Run:
    """The newest checkpoint of a run, on this host's first device.

    Attributes:
      config: the run's config.
      class_names: in the order of the columns of `predict` and `labels`.
      labels: the weak labels that it was given.
      example_shape: the shape of one input.
      step: the number of steps trained.
      variables: the Flax variables, as NumPy arrays.
      history: the records of `metrics.jsonl` up to `step`.
    """

    def __init__(self, folder: RunFolder) -> None:
        settings = stored_settings(folder)
        checkpoint = Checkpoints(folder).latest()
        if checkpoint is None:
            raise UserError(f"{folder.path} has no checkpoint yet. Train for longer first.")
        self._facts = Facts.from_json(folder.read_json("task.json"))
        self._learner = build_learner(settings, self._facts, jax.default_backend())
        self._extractor = None
        if settings.model.frozen:
            self._extractor = Extractor.from_arrays(folder.read_arrays("frozen.npz"))
        labels, arrays = folder.read_arrays("labels.npz"), checkpoint.arrays
        self.config = recipe(settings.to_dict())
        self.class_names = tuple(self._facts.class_names)
        self.labels = WeakLabels(labels["candidates"], labels["labeled"])
        self.example_shape = tuple(self._facts.example_shape)
        self.step = checkpoint.step
        self.variables = {"params": arrays["params"], **arrays.get("collections", {})}
        self.history: list[dict[str, float]] = checkpoint.log["history"]

    @property
    def transition(self) -> np.ndarray | None:
        """The learned `T[true, observed]`, if the method learns one."""
        for path, weights in traverse_util.flatten_dict(self.variables["params"]).items():
            if path[-1] == "transition":
                return np.asarray(transition_matrix(weights))
        return None

    def predict(self, inputs: Rows) -> np.ndarray:
        """Class probabilities `[N, C]` of examples like those it was trained on.

        Images are `uint8[N, H, W, channels]`, and feature vectors `float32[N, F]`.
        """
        shape, count = self.example_shape, inputs.shape[0]
        dtype = dtype_of(list(shape))
        if inputs.shape[1:] != shape or not np.can_cast(inputs.dtype, dtype, "same_kind"):
            raise UserError(
                f"This run takes {dtype} examples of shape {shape}, not {inputs.dtype} ones of "
                f"shape {inputs.shape[1:]}."
            )
        parts = [np.zeros((0, len(self.class_names)), np.float32)]
        for start in range(0, count, BATCH_SIZE):
            batch = inputs[np.arange(start, min(start + BATCH_SIZE, count))].astype(dtype)
            filled = np.resize(batch, (BATCH_SIZE, *shape))  # One shape, so one compilation.
            parts.append(np.asarray(self._compiled(filled))[: len(batch)])
        return np.concatenate(parts)

    def apply(self, inputs: Array) -> Array:
        """`predict` for one batch, as a pure JAX function."""
        return self._probabilities(self._weights(), inputs)

    @functools.cached_property
    def _compiled(self) -> Any:
        weights = jax.device_put(self._weights(), jax.local_devices()[0])
        return functools.partial(jax.jit(self._probabilities), weights)

    def _weights(self) -> tuple[Any, Any]:
        return self.variables, self._extractor and self._extractor.weights.variables

    def _probabilities(self, weights: tuple[Any, Any], inputs: Array) -> Array:
        if self._extractor:
            inputs = self._extractor.apply(weights[1], inputs)
        return self._learner.predict(weights[0], inputs)[0]


def load_run(workdir: str | os.PathLike[str]) -> Run:
    """Opens a run folder of this version or any earlier one. It needs neither data nor network."""
    return Run(RunFolder(workdir))
