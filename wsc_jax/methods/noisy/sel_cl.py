"""Sel-CL and Sel-CL+: selective-supervised contrastive learning."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import Batch, Objective
from wsc_jax.methods.memory import Table
from wsc_jax.methods.noisy import by_neighbours
from wsc_jax.methods.noisy.by_neighbours import COLOUR, ByNeighbours, ByNeighboursOptions, Mixed
from wsc_jax.methods.parts.average import MovingAverage, momentum_over
from wsc_jax.methods.parts.contrast import instance_loss
from wsc_jax.methods.parts.heads import unit
from wsc_jax.methods.parts.queue import Recent
from wsc_jax.methods.parts.selection import rank_in_class
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage
from wsc_jax.section import Count, Share
from wsc_jax.similarity import prediction

SIMILARITY_CLIP = 0.25
PAIRED_IN_A_CLASS = 128  # flagged examples whose pairs estimate the threshold
NO_PAIR = 2.0  # a threshold above every cosine


class SelCLOptions(ByNeighboursOptions, name="sel_cl"):
    warmup: Share = 0.004  # share of instance contrast alone
    alpha: Share = 0.5  # quantile of the classes' agreeing examples that is flagged in each
    beta: Share = 0.25  # quantile of the flagged pairs' cosines from which other pairs count
    similarity_weight: float = 0.01
    key_horizon: Share = 0.01  # share of the run that the weights' average covers
    queue_size: Count = 20000  # of mixed rows
    keys_size: Count = 10000  # of the instance contrast's keys


class SelCL(ByNeighbours):
    """Li et al., "Selective-Supervised Contrastive Learning with Noisy Labels", CVPR 2022, after
    `ShikunLi/Sel-CL` at 98cc41e.

    Examples are flagged as in `MOIT`. Two with one label are contrasted as a pair if both are
    flagged or they lie close, and an example with no such pair has an instance contrast. The
    classifier learns from a second batch, of flagged examples. With `fine_tune` it is Sel-CL+.

    Deviations: those of `MOIT`'s neighbours, queue and fine-tuning. An example is not its own
    neighbour, which the authors' `_v2` also mends. The threshold comes from the pairs among 128
    flagged examples of each class, not all. The average's momentum is `1 - 1 / (key_horizon *
    steps)`, the authors' 0.999 in their 250 epochs. The second batch covers the flagged examples
    evenly, where theirs is drawn with replacement. Unlabeled rows have only the instance contrast.
    """

    Options = SelCLOptions
    space: ClassVar[Space] = {"similarity_weight": Between(0.001, 0.1), "alpha": OneOf(0.15, 0.5)}
    views = COLOUR

    def setup(self) -> None:
        super().setup()
        task, options = self.task, self.options
        size = min(options.queue_size, 2 * task.num_examples)
        self.queue = Recent(max(size - 2 * task.batch_size, 1))
        self.keys = Recent(min(options.keys_size, task.num_examples))
        self.network_average, self.projection_average = MovingAverage(), MovingAverage()
        self.surveyed = Table((task.num_examples, by_neighbours.EMBEDDING))
        self.classes, self.threshold = Table((task.num_examples,)), Table(())

    def warm_up(self, batch: Batch, step: Array) -> Objective:
        logits, instance, _, _ = self._instances_and_queue(batch, step, self.mix(batch))
        return Objective({"instance": instance.mean()}, prediction(logits))

    def __call__(self, batch: Batch, step: Array, drawn: Batch) -> Objective:  # type: ignore[override]
        mixed, uses_queue = self.mix(batch), self.uses_queue(step)
        logits, instance, queue, filled = self._instances_and_queue(batch, step, mixed)
        p, index = jax.nn.softmax(mixed.logits), batch.index[mixed.own]
        own = {"embeddings": mixed.embeddings, "p": p, "index": index}
        contrast, similarity, pairs = jax.tree.map(
            lambda in_batch, in_queue: in_batch + uses_queue * in_queue,
            self._against(batch, mixed, own, jnp.ones(len(index), bool)),
            self._against(batch, mixed, queue, filled),
        )
        kept = self.mix(drawn)
        losses = consistency_loss(kept.logits, kept.blend(drawn.candidates, drawn.candidates))
        terms = {
            "supervised": masked_mean(losses, drawn.labeled[kept.own]),
            "contrast": contrast,
            # A partner in the batch has two rows, so this allows only one, in the queue.
            "instance": jnp.mean(instance * (pairs < 2)),
            "similarity": self.options.similarity_weight * similarity,
        }
        return Objective(terms, prediction(logits), {"kept_share": self.flags.read().mean()})

    def _instances_and_queue(
        self, batch: Batch, step: Array, mixed: Mixed
    ) -> tuple[Array, Array, dict[str, Array], Array]:
        """The first view's logits and instance losses, and the queue once the batch has entered."""
        logits, queries = self.encode(batch.views[COLOUR[0]])
        momentum = momentum_over(self.options.key_horizon, self.task.total_steps)
        network = self.network_average(self.network, momentum, step)
        projection = self.projection_average(self.projection, momentum, step)

        def averaged(inputs: Array) -> tuple[Array, Array]:
            logits, features = network(inputs, train=True)
            return prediction(logits), unit(projection(features, train=True))

        keys, filled = self.keys(embeddings=averaged(batch.views[COLOUR[1]])[1])
        losses = instance_loss(queries, keys["embeddings"], filled, self.options.temperature)
        p, z = map(jnp.concatenate, zip(*map(averaged, mixed.inputs), strict=True))
        return logits, losses, *self.queue(embeddings=z, p=p, index=batch.index[mixed.own])

    def _against(
        self, batch: Batch, mixed: Mixed, pool: dict[str, Array], filled: Array
    ) -> tuple[Array, Array, Array]:
        """The contrast and the similarity loss against a pool, and each example's pairs in it."""
        compared, is_own, is_partner = mixed.among(filled)
        selected = self._selected(batch.index, pool["index"]) & filled
        pairs = jnp.sum(selected[mixed.own] & ~is_own, axis=1)
        weights = selected[mixed.own] | is_own, 1.0 * selected[mixed.partner] + is_partner
        logits = mixed.embeddings @ pool["embeddings"].T / self.options.temperature
        contrast = jnp.mean((pairs > 0) * mixed.contrast(logits, compared, *weights))

        alike = jnp.matmul(jax.nn.softmax(mixed.logits), pool["p"].T, precision="highest")
        wanted = mixed.share[:, None] * weights[0] + (1 - mixed.share[:, None]) * weights[1]
        unlike = jnp.maximum(1 - alike, 0)  # Rounding can take a product of two sure ones past 1.
        errors = -wanted * jnp.log(alike + 1e-7) - (1 - wanted) * jnp.log(unlike + 1e-7)
        similarity = errors.sum(where=compared) / (len(errors) * filled.sum())
        return contrast, similarity, pairs[: len(batch.index)]

    def _selected(self, rows: Array, others: Array) -> Array:
        flags, classes, z = self.flags.read() > 0, self.classes.read(), self.surveyed.read()
        is_close = jnp.matmul(z[rows], z[others].T, precision="highest") >= self.threshold.read()
        alike = (classes[rows, None] == classes[others]) & (classes[others] >= 0)
        return alike & (is_close | (flags[rows, None] & flags[others]))

    def select(self, embeddings: Array, classes: Array) -> Array:
        flags = super().select(embeddings, classes)
        self.surveyed.write(None, embeddings)
        self.classes.write(None, classes)
        count = self.task.num_classes
        flagged = jnp.where(flags, classes, count)  # out of range, so that the others are dropped
        places = rank_in_class(jnp.zeros(len(classes)), flagged)
        members = jnp.full(
            (count, min(PAIRED_IN_A_CLASS, len(classes)), embeddings.shape[1]), jnp.nan
        )
        members = members.at[flagged, places].set(embeddings, mode="drop")
        cosines = jnp.einsum("cid,cjd->cij", members, members, precision="highest")
        threshold = jnp.nanquantile(cosines, self.options.beta)
        self.threshold.write(None, jnp.where(flags.any(), threshold, NO_PAIR))
        return flags

    def quota(self, agreeing: Array) -> Array:
        return jnp.floor(jnp.quantile(agreeing, self.options.alpha) + 1e-3)

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        warm, clipped = self.first_epochs(self.options.warmup), {"similarity": SIMILARITY_CLIP}
        selecting = Stage(warm, survey="plain", drawn_views=COLOUR, clipped=clipped)
        return [Stage(0, "warm_up"), selecting, *self.fine_tuning()]
