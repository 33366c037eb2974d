"""FixMatch: a weak view's sure prediction is the label of a strong view."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax import similarity
from wsc_jax.labels import LabelKind
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import Batch, Method, Objective, run_views
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Section, Share


class FixMatchOptions(Section, name="fixmatch"):
    threshold: Share = 0.95  # the least probability at which a prediction becomes a label
    weight: float = 1.0  # of the loss on those labels


class FixMatch(Method):
    """Sohn et al., "FixMatch: Simplifying Semi-Supervised Learning with Consistency and
    Confidence", NeurIPS 2020, after `google-research/fixmatch` at 3ae6800.

    Cross-entropy on a second batch, drawn from the labeled rows. For every row of the first batch,
    the weak view's likeliest class, if sure enough, is the label of a strong view. The three
    views share one batch norm.

    Deviations: the two batches are equally large, where the authors have seven unlabeled rows for
    each labeled one. The views and the moving average of the weights are the recipe's. The paper
    has only right labels: here noisy ones are taken as they are, a candidate set costs minus the
    log of its probability, and if it is known to hold the true class, the prediction is
    normalised within it.
    """

    Options = FixMatchOptions
    space: ClassVar[Space] = {"weight": Between(0.3, 3), "threshold": OneOf(0.5, 0.95)}
    views = ("weak", "strong1")

    def __call__(self, batch: Batch, step: Array, drawn: Batch) -> Objective:  # type: ignore[override]
        both = batch._replace(views={**batch.views, "drawn": drawn.views["weak"]})
        (weak, strong, labeled), _ = run_views(self.network, both, (*self.views, "drawn"))
        if self.task.kind == LabelKind.PARTIAL:
            guess = similarity.partial_posterior(weak, batch.candidates)
        else:
            guess = similarity.prediction(weak)
        is_sure = guess.max(axis=1) >= self.options.threshold
        losses = consistency_loss(strong, jax.nn.one_hot(guess.argmax(axis=1), guess.shape[1]))
        terms = {
            "supervised": masked_mean(likelihood_loss(labeled, drawn.candidates), drawn.labeled),
            "consistency": self.options.weight * jnp.mean(is_sure * losses),
        }
        return Objective(terms, guess, {"kept_share": is_sure.mean()})

    def begin_epoch(self, step: Array, survey: Survey) -> Array:
        return survey.labeled.astype(jnp.float32)

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        return [Stage(drawn_views=("weak",))]
