"""LWS: a sigmoid loss that raises the candidates' logits and lowers the others'."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import Table
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Section
from wsc_jax.similarity import partial_posterior


class LWSOptions(Section, name="lws"):
    beta: float = 1.0  # weight of the non-candidates; the paper uses 1 and 2


class LWS(Method):
    """Wen et al., "Leveraged Weighted Loss for Partial Label Learning", ICML 2021, with a sigmoid.

    The new weights come from the forward pass that gave the loss, not from a second one after
    the update. They start at 1/C for every class. Unlabeled rows are left out.
    """

    Options = LWSOptions
    space: ClassVar[Space] = {"beta": Between(0.5, 4)}
    accepts = PARTIAL_KINDS

    def setup(self) -> None:
        super().setup()
        classes = self.task.num_classes
        self.weights = Table((self.task.num_examples, classes), fill=1 / classes)

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        costs = jnp.where(
            batch.candidates, jax.nn.sigmoid(-logits), self.options.beta * jax.nn.sigmoid(logits)
        )
        losses = jnp.sum(self.weights.read(batch.index) * costs, axis=1)
        inside = partial_posterior(logits, batch.candidates)
        outside = partial_posterior(logits, ~batch.candidates)
        self.weights.write(batch.index, jnp.where(batch.candidates, inside, outside))
        return Objective({"supervised": masked_mean(losses, batch.labeled)}, inside)
