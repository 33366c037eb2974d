"""PaPi: a linear classifier whose targets guide the similarities to class prototypes."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, divergence_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective, ramp, run_views
from wsc_jax.methods.memory import ConfidenceTable
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.prototypes import Prototypes, best_candidate, momentum_at
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.section import Line, Positive, Section, Share
from wsc_jax.similarity import partial_posterior


class PaPiOptions(Section, name="papi"):
    alignment_weight: float = 1.0
    warmup: Share = 0.02  # share of the run over which that weight rises from 0
    temperature: Positive = 0.3
    target_momentum: Line = (0.95, 0.8)  # at the run's start and end
    prototype_momentum: Line = (0.9, 0.5)  # the same; applied once an example
    mixup_alpha: Positive = 8.0


class PaPi(Method):
    """Xia et al., "Towards Effective Visual Representations for Partial-Label Learning", CVPR 2023.

    The defaults are those of the authors' code. Deviations:

    - Both momenta follow their lines from the start; that code uses 0.99 in the first epoch.
    - The projector is `model.projector`. The two views share one batch norm, as do their mixtures.
    - Unlabeled rows join the alignment, but neither the classification nor the prototypes.
    """

    Options: ClassVar[type] = PaPiOptions
    space: ClassVar[Space] = {
        "alignment_weight": Between(0.1, 2),
        "target_momentum": OneOf((0.95, 0.8), (0.5, 0.5)),
    }
    accepts = PARTIAL_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        self.targets = ConfidenceTable((self.task.num_examples, self.task.num_classes))
        self.prototypes = Prototypes((self.task.num_classes, self.network.spec.projector[-1]))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, progress = self.options, self.progress(step)
        logits, features = run_views(self.network, batch, self.views)
        momentum = momentum_at(progress, options.target_momentum)
        posterior = partial_posterior(logits[0], batch.candidates)
        targets = momentum * self.targets.lookup(batch) + (1 - momentum) * posterior
        self.targets.write(batch.index, targets)

        weight = options.alignment_weight * ramp(progress, (0, options.warmup))
        terms = {
            "supervised": masked_mean(consistency_loss(logits[0], targets), batch.labeled),
            "alignment": weight * self._alignment(batch, targets),
        }
        self.prototypes.update(
            jnp.concatenate(self.network.embed(features, train=True)),
            best_candidate(logits, batch.candidates).ravel(),
            jnp.tile(batch.labeled, len(self.views)),
            momentum_at(progress, options.prototype_momentum),
        )
        return Objective({**terms, **self.added_terms(logits[0], batch, batch.labeled)}, targets)

    def added_terms(self, logits: Array, batch: Batch, rows: Array) -> dict[str, Array]:
        """A subclass's terms on the weak view of the `rows` whose candidates are trusted."""
        return {}

    def _alignment(self, batch: Batch, targets: Array) -> Array:
        mixup = Mixup.draw(self.make_rng("method"), self.options.mixup_alpha, len(targets))
        mixed = batch._replace(views={name: mixup.blend(batch.views[name]) for name in self.views})
        _, features = run_views(self.network, mixed, self.views)
        embeddings = self.network.embed(features, train=True)
        logits = self.prototypes.similarities(embeddings) / self.options.temperature
        own, other = (divergence_loss(logits, t) for t in (targets, targets[mixup.partners]))
        return jnp.sum(mixup.share * own + (1 - mixup.share) * other, axis=0).mean()
