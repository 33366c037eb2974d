"""RCR: supervision on the non-candidates, and consistency on the candidates."""

from typing import ClassVar

from jax import Array

from wsc_jax.losses.log_space import log_probabilities
from wsc_jax.losses.partial import non_candidate_loss
from wsc_jax.losses.regularizers import divergence_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective, ramp, run_views
from wsc_jax.methods.memory import ConfidenceTable
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Section, Share
from wsc_jax.similarity import partial_posterior


class RCROptions(Section, name="rcr"):
    consistency_weight: float = 1.0  # the paper's lambda
    warmup: Share = 0.5  # share of the run over which that weight rises from 0


class RCR(Method):
    """Wu et al., "Revisiting Consistency Regularization for Deep Partial Label Learning", 2022.

    As in the authors' code for that ICML paper, the targets are those of the example's last
    visit. Here the three views share one batch norm, and unlabeled rows join the consistency.
    """

    Options = RCROptions
    space: ClassVar[Space] = {"consistency_weight": Between(0.3, 3)}
    accepts = PARTIAL_KINDS
    views = ("weak", "strong1", "strong2")

    def setup(self) -> None:
        super().setup()
        self.targets = ConfidenceTable((self.task.num_examples, self.task.num_classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = run_views(self.network, batch, self.views)
        supervised = masked_mean(non_candidate_loss(logits[0], batch.candidates), batch.labeled)
        consistency = divergence_loss(logits, self.targets.lookup(batch)).sum(axis=0).mean()
        rise = ramp(self.progress(step), (0, self.options.warmup))
        targets = partial_posterior(log_probabilities(logits).mean(axis=0), batch.candidates)
        self.targets.write(batch.index, targets)
        weight = self.options.consistency_weight * rise
        return Objective({"supervised": supervised, "consistency": weight * consistency}, targets)
