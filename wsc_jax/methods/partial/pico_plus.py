"""PiCO+: PiCO on the examples near their prototypes, and guessed labels on the rest."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import Batch, Objective
from wsc_jax.methods.memory import Table
from wsc_jax.methods.partial.pico import Encoded, PiCO, PiCOOptions
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.prototypes import best_candidate
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Count, Positive, Share

UNSEEN = -2.0  # below every cosine


class PiCOPlusOptions(PiCOOptions, name="pico_plus"):
    warmup: Share = 0.3  # share of the run that is PiCO's warm-up; rounds up to whole epochs
    reliable_share: Share = 0.6  # delta, the share of labeled rows whose candidates are trusted
    reliable_weight: float = 2.0  # alpha
    unreliable_weight: float = 0.1  # beta
    neighbours: Count = 16  # positives of an unreliable row
    neighbours_from: Share = 0.125  # share of the run after which they count
    mixup_alpha: Positive = 4.0


class PiCOPlus(PiCO):
    """Wang et al., "PiCO+: Contrastive Label Disambiguation for Robust Partial Label Learning".

    IEEE TPAMI, 2024. As in the authors' code, alpha weighs only the classification, the
    contrastive terms are means over the whole batch, and a row keeps the larger share in mixup.
    It has `PiCO`'s deviations, and these:

    - The warm-up is 0.3 of the run, where the authors' is 5 of 800 epochs on CIFAR-10
      (`warmup=0.00625`) and 50 on CIFAR-100. In a short run, so early a selection makes whole
      classes vanish.
    - The contrast has its final weights from the start; that code uses 1 until neighbours count.
    - A query is not one of its own neighbours.
    - Unlabeled rows are always unreliable, so they learn from guessed labels.
    """

    Options: ClassVar[type] = PiCOPlusOptions
    space: ClassVar[Space] = {**PiCO.space, "reliable_share": Between(0.5, 1)}

    def setup(self) -> None:
        super().setup()
        self.closeness = Table((self.task.num_examples,), fill=UNSEEN)
        self.selected = Table((self.task.num_examples,), fill=1.0)

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options = self.options
        reliable = batch.labeled & (self.selected.read(batch.index) > 0)
        encoded = logits, similarities, targets, _, is_warm = self.encode(batch, step, reliable)
        predicted = best_candidate(logits, batch.candidates)
        closeness = similarities[jnp.arange(len(logits)), predicted]
        self.closeness.write(batch.index, jnp.where(batch.labeled, closeness, UNSEEN))

        guesses = jax.nn.softmax(similarities / options.temperature)
        targets = jnp.where(reliable[:, None], targets, guesses)
        losses = consistency_loss(logits, targets)
        weight = jnp.where(is_warm, options.reliable_weight, 1.0)
        terms = {
            "supervised": weight * masked_mean(losses, reliable),
            "guessed": is_warm * options.unreliable_weight * masked_mean(losses, ~reliable),
            "mixup": is_warm * self._mixup(batch.views["weak"], targets),
            "contrast": self._contrast(encoded, reliable, step),
        }
        return Objective({**terms, **self.added_terms(logits, batch, reliable)}, targets)

    def added_terms(self, logits: Array, batch: Batch, rows: Array) -> dict[str, Array]:
        """A subclass's terms on the weak view of the `rows` whose candidates are trusted."""
        return {}

    def _mixup(self, inputs: Array, targets: Array) -> Array:
        mixup = Mixup.mostly_own(self.make_rng("method"), self.options.mixup_alpha, len(inputs))
        logits, _ = self.network(mixup.blend(inputs), train=True)
        return consistency_loss(logits, mixup.blend(targets)).mean()

    def _contrast(self, encoded: Encoded, reliable: Array, step: Array) -> Array:
        options, pool, is_warm = self.options, encoded.pool, encoded.is_warm
        scores = jnp.where(pool.others, jax.lax.stop_gradient(pool.logits), -jnp.inf)
        nearest, _ = jax.lax.top_k(scores, min(options.neighbours, scores.shape[1]))
        neighbours = scores >= nearest.min(axis=1, keepdims=True)
        neighbours &= self.progress(step) >= options.neighbours_from
        positives = jnp.where(reliable[:, None], pool.same_class() & pool.reliable, neighbours)
        weights = jnp.where(reliable | ~is_warm, options.contrast_weight, options.unreliable_weight)
        by_class = is_warm * options.unreliable_weight * pool.losses(pool.same_class(), is_warm)
        return jnp.mean(weights * pool.losses(positives, is_warm) + by_class)

    def end_epoch(self, step: Array) -> None:
        closeness = self.closeness.read()
        rank = jnp.argsort(jnp.argsort(-closeness))
        is_near = rank < jnp.round(self.options.reliable_share * jnp.sum(closeness > UNSEEN))
        self.selected.write(None, is_near | (self.progress(step) < self.options.warmup))
