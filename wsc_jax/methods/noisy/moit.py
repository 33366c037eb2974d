"""MOIT and MOIT+: multi-objective interpolation training."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss
from wsc_jax.methods.base import Batch, Objective
from wsc_jax.methods.noisy.by_neighbours import COLOUR, ByNeighbours, ByNeighboursOptions, Mixed
from wsc_jax.methods.parts.queue import Recent
from wsc_jax.methods.parts.selection import given_classes
from wsc_jax.methods.space import OneOf, Space
from wsc_jax.methods.stages import Stage
from wsc_jax.section import Count, Share
from wsc_jax.similarity import prediction


class MOITOptions(ByNeighboursOptions, name="moit"):
    select_from: Share = 0.52  # share after which only flagged examples keep their label
    queue_size: Count = 200  # for each class


class MOIT(ByNeighbours):
    """Ortego et al., "Multi-Objective Interpolation Training for Robustness to Label Noise", CVPR
    2021, after `DiegoOrtego/LabelNoiseMOIT` at f36c3e7.

    Mixed-up views are contrasted by their given labels, within the batch and against a queue. In
    the second half, a label that its neighbours do not support gives way to the prediction. With
    `fine_tune` it is MOIT+: a new classifier then trains on the flagged examples alone.

    Deviations: there are at most half as many neighbours as an average class has examples, and
    ties in their support go to the earlier example. The queue starts empty, and holds at most one
    epoch. MOIT+ is a stage of the same run and budget, with epochs of the usual length, at a share
    of the base rate. Convolutions start as the recipe's do. An unlabeled row is never flagged, and
    its only positive is its other view.
    """

    Options = MOITOptions
    space: ClassVar[Space] = {"select_from": OneOf(0.2, 0.52)}
    views = ("plain", *COLOUR)

    def setup(self) -> None:
        super().setup()
        task = self.task
        size = min(self.options.queue_size * task.num_classes, 2 * task.num_examples)
        self.queue = Recent(max(size - 2 * task.batch_size, 1))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        guesses = prediction(self.network(batch.views["plain"], train=True)[0])
        mixed, classes = self.mix(batch), given_classes(batch.candidates, batch.labeled)
        flagged = (batch.labeled & (self.flags.read()[batch.index] > 0))[:, None]
        labels = batch.candidates & batch.labeled[:, None]
        targets = flagged[mixed.own] * mixed.blend(labels, labels)
        targets += mixed.blend(~flagged * guesses, ~flagged * guesses)

        entries = {"embeddings": mixed.embeddings, "classes": classes[mixed.own]}
        in_batch = self._contrast(mixed, classes, entries, jnp.ones(len(mixed.own), bool))
        in_queue = self._contrast(mixed, classes, *self.queue(**entries))
        terms = {
            "supervised": consistency_loss(mixed.logits, targets).mean(),
            "contrast": in_batch + self.uses_queue(step) * in_queue,
        }
        is_late = step >= self.first_epochs(self.options.select_from) * self.task.steps_per_epoch
        estimate = jnp.where(flagged & is_late, labels, guesses)
        return Objective(terms, estimate, {"kept_share": flagged.mean()})

    def _contrast(
        self, mixed: Mixed, classes: Array, pool: dict[str, Array], filled: Array
    ) -> Array:
        compared, is_own, is_partner = mixed.among(filled)
        alike = (classes[:, None] == pool["classes"]) & (classes[:, None] >= 0)
        weights = alike[mixed.own] | is_own, 1.0 * alike[mixed.partner] + is_partner
        logits = mixed.embeddings @ pool["embeddings"].T / self.options.temperature
        return mixed.contrast(logits, compared, *weights).mean()

    def quota(self, agreeing: Array) -> Array:
        return jnp.sort(agreeing)[(len(agreeing) - 1) // 2]

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        selecting = Stage(self.first_epochs(self.options.select_from), survey="plain")
        return [Stage(), selecting, *self.fine_tuning()]
