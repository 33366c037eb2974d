"""PRODEN: the cross-entropy to the posterior from each example's last visit."""

from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import ConfidenceTable
from wsc_jax.similarity import partial_posterior


class Proden(Method):
    """Lv et al., "Progressive Identification of True Labels for Partial-Label Learning", ICML 2020.

    The new weights come from the forward pass that gave the loss. Unlabeled rows are left out.
    """

    accepts = PARTIAL_KINDS

    def setup(self) -> None:
        super().setup()
        self.targets = ConfidenceTable((self.task.num_examples, self.task.num_classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = self.network(batch.views["weak"], train=True)
        losses = consistency_loss(logits, self.targets.lookup(batch))
        posterior = partial_posterior(logits, batch.candidates)
        self.targets.write(batch.index, posterior)
        return Objective({"supervised": masked_mean(losses, batch.labeled)}, posterior)
