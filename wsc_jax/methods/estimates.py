"""The constructions of S as modules, each with the state that it needs."""

from collections.abc import Mapping
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from wsc_jax import similarity
from wsc_jax.errors import UserError
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.methods.base import Batch, Task
from wsc_jax.methods.memory import ConfidenceTable, Table
from wsc_jax.methods.wsc_options import WSCOptions
from wsc_jax.transition import anchor_transition, estimate_sigma


class Evidence(NamedTuple):
    """What one step knows of its rows."""

    batch: Batch
    logits: Array  # [N, C], of the weak view
    pooled_logits: Array  # [N, C], of the views that tables follow
    features: Array  # [N, F], of the weak view
    transition: Array  # [C, C], the identity if none is learned


Estimate = tuple[Array, Mapping[str, Array]]


class Construction(nn.Module):
    """Maps evidence to S, and to any loss terms that train the construction itself."""

    task: Task
    options: WSCOptions

    def __call__(self, evidence: Evidence) -> Estimate:
        raise NotImplementedError

    def end_epoch(self) -> None:
        pass


class Prediction(Construction):
    def __call__(self, evidence: Evidence) -> Estimate:
        return similarity.prediction(evidence.logits), {}


class Remembered(Construction):
    """The posterior from the example's last visit, on its candidates or on every class."""

    def setup(self) -> None:
        self.table = ConfidenceTable((self.task.num_examples, self.task.num_classes))

    def __call__(self, evidence: Evidence) -> Estimate:
        batch = evidence.batch
        s = self.table.lookup(batch)
        allowed = batch.candidates | (self.options.similarity == "unmasked_table")
        self.table.write(batch.index, similarity.partial_posterior(evidence.pooled_logits, allowed))
        return s, {}


class Bootstrap(Construction):
    """Trusts a label as far as its loss in the last epoch was among the low ones."""

    def setup(self) -> None:
        self.losses = Table((self.task.num_examples,), fill=-1.0)
        self.reliability = Table((self.task.num_examples,))

    def __call__(self, evidence: Evidence) -> Estimate:
        batch = evidence.batch
        losses = jnp.maximum(likelihood_loss(evidence.logits, batch.candidates), 0.0)
        self.losses.write(batch.index, jnp.where(batch.labeled, losses, -1.0))
        reliability = self.reliability.read(batch.index)
        return similarity.bootstrap(evidence.logits, batch.candidates, reliability), {}

    def end_epoch(self) -> None:
        losses = self.losses.read()
        self.reliability.write(None, similarity.low_loss_posterior(losses, losses >= 0))


class FromTransition(Construction):
    """The posterior or the inverse for noisy labels, with a learned, known or anchored T."""

    def setup(self) -> None:
        if self.options.environment == "estimated":
            self.observed = Table((self.task.num_examples, self.task.num_classes))
            self.anchored = self.variable("memory", "anchored", jnp.eye, self.task.num_classes)

    def __call__(self, evidence: Evidence) -> Estimate:
        batch, transition = evidence.batch, evidence.transition
        if self.options.environment == "known":
            transition = jnp.asarray(known_rates(self.task), jnp.float32)
        elif self.options.environment == "estimated":
            self.observed.write(batch.index, similarity.prediction(evidence.logits) @ transition)
            transition = self.anchored.value
        if self.options.similarity == "inverse":
            return similarity.noisy_inverse(batch.candidates, transition), {}
        return similarity.noisy_posterior(evidence.logits, batch.candidates, transition), {}

    def end_epoch(self) -> None:
        if self.options.environment == "estimated":
            observed = self.observed.read()
            self.anchored.value = anchor_transition(observed, observed.any(axis=1))


class FromSigma(Construction):
    """The posterior or the inverse for partial labels, with an equal, known or estimated sigma."""

    def setup(self) -> None:
        classes = self.task.num_classes
        start = np.full(classes, (self.task.mean_candidates - 1) / (classes - 1))
        if self.options.environment == "known":
            rates = known_rates(self.task)
            start = (rates.sum(axis=0) - rates.diagonal()) / (classes - 1)
        self.sigma = self.variable("memory", "sigma", jnp.asarray, start, jnp.float32)
        if self.options.environment == "estimated":
            self.predictions = Table((self.task.num_examples, classes))
            self.candidates = Table((self.task.num_examples, classes))

    def __call__(self, evidence: Evidence) -> Estimate:
        batch, sigma = evidence.batch, self.sigma.value
        if self.options.environment == "estimated":
            self.predictions.write(batch.index, similarity.prediction(evidence.logits))
            self.candidates.write(batch.index, batch.candidates & batch.labeled[:, None])
        if self.options.similarity == "inverse":
            return similarity.partial_inverse(batch.candidates, sigma), {}
        return similarity.partial_posterior(evidence.logits, batch.candidates, sigma), {}

    def end_epoch(self) -> None:
        if self.options.environment == "estimated":
            candidates = self.candidates.read() > 0
            self.sigma.value = estimate_sigma(
                self.predictions.read(), candidates, candidates.any(axis=1)
            )


def known_rates(task: Task) -> np.ndarray:
    if task.candidate_rates is None:
        raise UserError(
            "wsc.environment=known needs true training labels, and this data set has none. "
            "Use wsc.environment=estimated."
        )
    return task.candidate_rates
