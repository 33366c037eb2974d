"""CORES and CORES*: a sieve of examples under a confidence regularizer."""

from typing import ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import divergence_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective, ramp, run_views
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts import selection
from wsc_jax.methods.parts.views import Changes
from wsc_jax.methods.space import Between, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Part, Section
from wsc_jax.similarity import prediction

# In epochs of the authors' sieve, which has 100, and whose first 41 are all that CORES* uses.
SIEVE_EPOCHS, EPOCHS_BEFORE_RETRAINING = 100, 41
BETA_RISES, KEEPS_ALL_UNTIL = (10, 39), 30


class CORESOptions(Section, name="cores"):
    beta: float = 2.0  # the confidence regularizer's final weight
    retrain: Part = 0.0  # share of the run for a new network; above 0 it is CORES*
    consistency: float = 0.4  # that network's weight on the examples that the sieve dropped


class CORES(Method):
    """Cheng et al., "Learning with Instance-Dependent Label Noise: A Sample Sieve Approach", ICLR
    2021, after `UCSC-REAL/cores` at cf0945e.

    The loss rewards confidence, and drops the rows whose label costs more than the average class.
    The learning rate is divided by `1 + beta`. With `retrain`, a new network then learns from the
    rows that were kept, and only consistency between views from the rest.

    Deviations: both stages have the run's optimizer and schedule, where the authors' sieve has no
    momentum or decay, and their second stage Nesterov momentum and clipping. The sieve's own
    timetable is scaled to its share of the run. A step of the second stage takes a batch of kept
    rows and the dropped rows of an ordinary batch, not 320 and 80 to 240, in one pass with that
    batch's other rows; its epoch has the usual length. The cutout is black, and follows the
    recipe's side. Unlabeled rows are always dropped.
    """

    Options = CORESOptions
    space: ClassVar[Space] = {"beta": Between(0.3, 4)}
    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        self.kept = Table((self.task.num_examples,), fill=1.0)
        self.counts, self.shares = Table((self.task.num_classes,)), Table((self.task.num_classes,))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        losses = likelihood_loss(logits, batch.candidates)
        costs = -jnp.log(jnp.exp(log_probabilities(logits)) + 1e-8)
        is_early = self._sieve_epoch(step) <= KEEPS_ALL_UNTIL
        kept = batch.labeled & (is_early | (losses <= costs.mean(axis=1)))
        self.kept.write(batch.index, kept)
        self.counts.write(None, self.counts.read() + (batch.candidates & kept[:, None]).sum(axis=0))

        shares = jnp.where(self.shares.read().any(), self.shares.read(), self.task.class_shares)
        terms = {
            "supervised": masked_mean(losses, kept),
            "confidence": -self._beta(step) * masked_mean(jnp.sum(shares * costs, axis=1), kept),
        }
        return Objective(terms, prediction(logits), {"kept_share": kept.mean()})

    def end_epoch(self, step: Array) -> None:
        counts = self.counts.read()
        shares = jnp.where(counts.any(), counts / counts.sum().clip(1), self.shares.read())
        self.shares.write(None, shares)
        self.counts.write(None, jnp.zeros_like(counts))

    def retrain(self, batch: Batch, step: Array, drawn: Batch) -> Objective:
        views = {**batch.views, "kept": drawn.views["strong1"]}
        names = ("weak", "strong1", "kept")
        (weak, strong, kept), _ = run_views(self.network, batch._replace(views=views), names)
        dropped = ~batch.labeled | (self.kept.read()[batch.index] == 0)
        divergence = masked_mean(divergence_loss(strong, prediction(weak)), dropped)
        terms = {
            "supervised": masked_mean(likelihood_loss(kept, drawn.candidates), drawn.labeled),
            "consistency": self.options.consistency * divergence,
        }
        return Objective(terms, prediction(weak), {"kept_share": 1 - dropped.mean()})

    def begin_epoch(self, step: Array, survey: Survey) -> Array:
        classes = selection.given_classes(survey.candidates, survey.labeled)
        return selection.balancing_weights(self.kept.read() > 0, classes, self.task.num_classes)

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        views, drawn = ("weak", "strong1"), ("strong1",)
        return [
            Stage(rate_factor=lambda step: 1 / (1 + self._beta(step))),
            Stage(self._sieve_length(), "retrain", views, drawn_views=drawn, restarts=("network",)),
        ]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return {"strong1": {"policy": "autoaugment", "erase": "cutout"}}

    @nn.nowrap
    def _sieve_length(self) -> int:
        return max(self.task.epochs - self.task.epoch_at(self.options.retrain), 1)

    @nn.nowrap
    def _sieve_epoch(self, step: Array) -> Array:
        """Where the authors' sieve would be."""
        theirs = EPOCHS_BEFORE_RETRAINING if self.options.retrain else SIEVE_EPOCHS
        return step // self.task.steps_per_epoch * theirs // self._sieve_length()

    @nn.nowrap
    def _beta(self, step: Array) -> Array:
        return self.options.beta * ramp(self._sieve_epoch(step), BETA_RISES)
