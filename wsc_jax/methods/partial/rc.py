"""RC: the cross-entropy to confidences that are recomputed after each update."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import ConfidenceTable
from wsc_jax.similarity import partial_posterior


class RC(Method):
    """Feng et al., "Provably Consistent Partial-Label Learning", NeurIPS 2020: the RC method.

    It differs from PRODEN in that a batch's confidences come from a second forward pass, after
    the update. Here that pass opens the next step. The risk's constant factor of 1/2 is dropped,
    and unlabeled rows are left out.
    """

    accepts = PARTIAL_KINDS

    def setup(self) -> None:
        super().setup()
        self.targets = ConfidenceTable((self.task.num_examples, self.task.num_classes))

    @nn.compact
    def __call__(self, batch: Batch, step: Array) -> Objective:
        current = {
            "inputs": batch.views["weak"].astype(jnp.float32),
            "candidates": batch.candidates,
            "index": batch.index,
        }
        previous = self.variable("memory", "previous", jax.tree.map, jnp.zeros_like, current)
        # The first step has no batch before it: it passes its own, and writes nothing of it.
        last = jax.tree.map(lambda a, b: jnp.where(step > 0, a, b), previous.value, current)
        last_logits, _ = self.network(last["inputs"], train=True)
        confidences = partial_posterior(last_logits, last["candidates"])
        self.targets.write(last["index"], jnp.where(step > 0, confidences, 0.0))
        if not self.is_initializing():
            previous.value = current

        logits, _ = self.network(current["inputs"], train=True)
        term = masked_mean(consistency_loss(logits, self.targets.lookup(batch)), batch.labeled)
        return Objective({"supervised": term}, partial_posterior(logits, batch.candidates))
