"""DIRK and DIRK-REF: self-distillation, with every candidate kept above the other classes."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import LOG_ZERO, log_probabilities, log_sum_over, softmax_over
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective
from wsc_jax.methods.parts import views
from wsc_jax.methods.parts.average import MovingAverage
from wsc_jax.methods.parts.contrast import contrast_loss, instance_loss
from wsc_jax.methods.parts.heads import Head, unit
from wsc_jax.methods.parts.queue import Recent
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Count, Positive, Section, Share

DISTILLED, QUERY, KEY = "strong2", "strong1", "weak"
EMBEDDING = 128


class DIRKOptions(Section, name="dirk"):
    momentum: Share = 0.99  # share of the teacher's weights that a step keeps
    contrast_weight: float = 0.0  # 1 is DIRK-REF
    temperature: Positive = 0.07
    target_temperature: Positive = 0.4  # of the positives' weights
    queue_size: Count = 4096


class DIRK(Method):
    """Wu et al., "Distilling Reliable Knowledge for Instance-Dependent Partial Label Learning",
    AAAI 2024, after `wu-dd/DIRK` at 948f847f.

    The target is the prediction of a moving average of the network, rescaled so that no other
    class outranks a candidate. With `contrast_weight` it is DIRK-REF, which also pulls together
    examples that have the same best class and a candidate in common.

    Deviations: the teacher starts as a copy of the student, not from weights of its own. The queue
    starts empty, not random, and is no longer than the data set. The cutout follows AutoAugment.
    Unlabeled rows join only the contrast.
    """

    Options = DIRKOptions
    space: ClassVar[Space] = {"momentum": Between(0.9, 0.999)}
    accepts = PARTIAL_KINDS

    def setup(self) -> None:
        super().setup()
        self.teacher, self.projection_average = MovingAverage(), MovingAverage()
        self.queue = Recent(min(self.options.queue_size, self.task.num_examples))

    @nn.compact
    def __call__(self, batch: Batch, step: Array) -> Objective:
        options = self.options
        logits, features = self.network(batch.views[DISTILLED], train=True)
        teacher = self.teacher(self.network, options.momentum, step)
        targets = rectified(teacher(batch.views[DISTILLED], train=True)[0], batch.candidates)
        terms = {"supervised": masked_mean(consistency_loss(logits, targets), batch.labeled)}
        if options.contrast_weight:
            head = Head((features.shape[1], EMBEDDING), hidden_norm=False, name="projection")
            queries = head(self.network(batch.views[QUERY], train=True)[1], train=True)
            averaged = self.projection_average(head, options.momentum, step)
            keys = averaged(teacher(batch.views[KEY], train=True)[1], train=True)
            contrast = self._contrast(unit(queries), unit(keys), targets, batch.candidates, step)
            terms["contrast"] = options.contrast_weight * contrast.mean()
        return Objective(terms, targets)

    def _contrast(
        self, queries: Array, keys: Array, targets: Array, candidates: Array, step: Array
    ) -> Array:
        options = self.options
        earlier, filled = self.queue(z=keys, targets=targets, candidates=candidates)
        own = {"z": queries, "targets": targets, "candidates": candidates}
        pool = {name: jnp.concatenate([own[name], earlier[name]]) for name in own}
        compared = jnp.pad(filled, (len(keys), 0), constant_values=True)
        compared &= ~jnp.eye(len(keys), len(compared), dtype=bool)

        positives = compared & (targets.argmax(axis=1)[:, None] == pool["targets"].argmax(axis=1))
        positives &= (1.0 * candidates) @ pool["candidates"].T > 0
        likeness = unit(targets) @ unit(pool["targets"]).T / options.target_temperature
        logits = queries @ pool["z"].T / options.temperature
        return jnp.where(
            step < self.task.steps_per_epoch,
            instance_loss(queries, earlier["z"], filled, options.temperature),
            contrast_loss(logits, compared, softmax_over(likeness, positives)),
        )

    @nn.nowrap
    def view_names(self) -> tuple[str, ...]:
        return (DISTILLED, QUERY, KEY) if self.options.contrast_weight else (DISTILLED,)

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, views.Changes]:
        return {DISTILLED: views.autoaugment_view(side), **views.colour_and_randaugment(side)}


def rectified(logits: Array, candidates: Array) -> Array:
    """The prediction, with its mass on and off the candidates set so that the weakest candidate
    has `1 / m` times the strongest other class, where m is the candidates' predicted mass."""
    log_p = log_probabilities(logits)
    weakest = log_p.min(axis=1, where=candidates, initial=0.0)
    strongest = log_p.max(axis=1, where=~candidates, initial=LOG_ZERO)
    strongest -= log_sum_over(log_p, ~candidates)
    inside = jnp.where(candidates.all(axis=1), 1.0, jax.nn.sigmoid(strongest - weakest))[:, None]
    on, off = (softmax_over(log_p, mask) for mask in (candidates, ~candidates))
    return jax.lax.stop_gradient(inside * on + (1 - inside) * off)
