"""SSR: sample selection and relabelling."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective, interleaved
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts import selection
from wsc_jax.methods.parts.heads import Head, unit
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.views import Changes
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Count, Positive, Section, Share
from wsc_jax.similarity import prediction

STRONG = ("strong1", "strong2")


class SSROptions(Section, name="ssr"):
    relabel_above: Share = 0.9  # theta_r: a prediction this sure replaces the label
    select_above: Share = 1.0  # theta_s: the label's vote, as a share of the top vote
    neighbours: Count = 200
    consistency: float = 1.0  # lambda; 1 is SSR+, and 0 is SSR
    mixup_alpha: Positive = 4.0


class SSR(Method):
    """Feng et al., "SSR: An Efficient and Robust Framework for Learning with Unknown Label Noise",
    BMVC 2022, after `MrChenFeng/SSR_BMVC2022` at 849530d.

    Before each epoch, sure predictions replace labels, and the examples whose neighbours agree with
    their label are selected. The classifier learns from a class-balanced batch of those, mixed up.
    All examples train the features of a strong view to predict those of a weak one.

    Deviations: there are at most half as many neighbours as an average class has examples. The
    selected rows are shuffled once an epoch, not each time that they run out. AutoAugment fills
    with black, not grey, and crops are padded by reflection, not with zeros. An unlabeled row has
    no vote until a prediction labels it.
    """

    Options = SSROptions
    space: ClassVar[Space] = {"consistency": Between(0.3, 3), "relabel_above": OneOf(0.5, 0.9)}
    accepts = NOISY_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        self.selected = Table((self.task.num_examples,), fill=-1.0)  # each one's class, or -1
        self.projection, self.predictor = Head((256, 128)), Head((256, 128))

    def __call__(self, batch: Batch, step: Array, drawn: Batch) -> Objective:  # type: ignore[override]
        options, selected = self.options, self.selected.read().astype(jnp.int32)
        classes = selected[drawn.index].repeat(2)
        mixup = Mixup.mostly_own(self.make_rng("method"), options.mixup_alpha, len(classes))
        logits, _ = self.network(mixup.blend(interleaved(drawn, STRONG)), train=True)
        targets = mixup.blend(jax.nn.one_hot(classes, self.task.num_classes))
        terms = {"supervised": masked_mean(consistency_loss(logits, targets), classes >= 0)}

        logits, weak = self.network(batch.views["weak"], train=bool(options.consistency))
        if options.consistency:
            wanted = jax.lax.stop_gradient(unit(self.projection(weak, train=True)))
            _, strong = self.network(batch.views["strong1"], train=True)
            guessed = unit(self.predictor(self.projection(strong, train=True), train=True))
            terms["consistency"] = -options.consistency * jnp.sum(guessed * wanted, axis=1).mean()
        return Objective(terms, prediction(logits), {"kept_share": jnp.mean(selected >= 0)})

    def begin_epoch(self, step: Array, survey: Survey) -> Array:
        options, count = self.options, self.task.num_classes
        logits, features = survey.outputs
        classes = jnp.where(
            prediction(logits).max(axis=1) > options.relabel_above,
            logits.argmax(axis=1),
            selection.given_classes(survey.candidates, survey.labeled),
        )
        voters = selection.neighbour_count(options.neighbours, len(classes), count)
        neighbours = selection.nearest(unit(features), voters, with_itself=True)
        sizes = selection.class_counts(classes, count).clip(1)
        votes = selection.votes(neighbours, classes, count) / sizes
        own = votes[jnp.arange(len(classes)), classes]
        chosen = own >= options.select_above * votes.max(axis=1)
        self.selected.write(None, jnp.where(chosen, classes, -1))
        return selection.balancing_weights(chosen, classes, count)

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        return [Stage(survey="weak", drawn_views=STRONG)]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return {name: {"policy": "autoaugment", "erase": "none"} for name in STRONG}
