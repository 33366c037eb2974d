"""PiCO: contrast by predicted class, with targets that drift to the nearest prototype."""

from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import ConfidenceTable
from wsc_jax.methods.partial.moco import Pool, Queue
from wsc_jax.methods.parts.average import MovingAverage, momentum_over
from wsc_jax.methods.parts.prototypes import Prototypes, best_candidate, momentum_at
from wsc_jax.methods.parts.views import Changes, colour_and_randaugment
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.section import Count, Line, Positive, Section, Share


class PiCOOptions(Section, name="pico"):
    contrast_weight: float = 0.5  # the paper's lambda
    temperature: Positive = 0.07
    warmup: Share = 0.00125  # share of the run with uniform targets; rounds up to whole epochs
    target_momentum: Line = (0.95, 0.8)  # phi, at the run's start and end
    prototype_momentum: Share = 0.99  # gamma, applied once an example
    key_horizon: Share = 0.0064  # share of the run that the momentum encoder averages over
    queue_size: Count = 8192  # at most the number of examples is used


class Encoded(NamedTuple):
    logits: Array  # [N, C], of the weak view
    similarities: Array  # [N, C], of the queries to the prototypes
    targets: Array  # [N, C]
    pool: Pool
    is_warm: Array


class PiCO(Method):
    """Wang et al., "PiCO: Contrastive Label Disambiguation for Partial Label Learning", ICLR 2022.

    As in the authors' code, the warm-up uses MoCo's loss, prototypes are normalised once a batch,
    the query is a colour view, and the key has RandAugment. Deviations:

    - The key momentum is `1 - 1 / (key_horizon * steps)`, the paper's 0.999 in its 800 epochs of
      CIFAR-10. In a short run, 0.999 would leave the keys to an untrained network.
    - The queue starts empty, not random, and is no longer than the data set.
    - The projector is `model.projector`, and batch norm is over the global batch, unshuffled.
    - Unlabeled rows join the contrast, but neither the classification nor the prototypes.
    """

    Options: ClassVar[type] = PiCOOptions
    space: ClassVar[Space] = {
        "contrast_weight": Between(0.05, 1),
        "target_momentum": OneOf((0.95, 0.8), (0.5, 0.5)),
    }
    accepts = PARTIAL_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        task, options = self.task, self.options
        self.targets = ConfidenceTable((task.num_examples, task.num_classes))
        self.prototypes = Prototypes((task.num_classes, self.network.spec.projector[-1]))
        self.key_encoder = MovingAverage()
        self.queue = Queue(min(options.queue_size, task.num_examples), options.temperature)

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _, targets, pool, is_warm = self.encode(batch, step, batch.labeled)
        contrast = pool.losses(pool.same_class(), is_warm).mean()
        terms = {
            "supervised": masked_mean(consistency_loss(logits, targets), batch.labeled),
            "contrast": self.options.contrast_weight * contrast,
        }
        return Objective(terms, targets)

    def encode(self, batch: Batch, step: Array, reliable: Array) -> Encoded:
        """Runs both encoders and advances the memory, trusting the `reliable` rows' candidates."""
        options, progress = self.options, self.progress(step)
        logits, features = self.network(batch.views["weak"], train=True)
        queries = self.network.embed(features, train=True)
        key_momentum = momentum_over(options.key_horizon, self.task.total_steps)
        averaged = self.key_encoder(self.network, key_momentum, step)
        _, key_features = averaged(batch.views["strong1"], train=True)
        keys = averaged(key_features, train=True, method="embed")
        classes = best_candidate(logits, batch.candidates | ~reliable[:, None])

        similarities = jax.lax.stop_gradient(self.prototypes.similarities(queries))
        self.prototypes.update(queries, classes, reliable, options.prototype_momentum)

        is_warm = progress >= options.warmup
        nearest = jax.nn.one_hot(best_candidate(similarities, batch.candidates), logits.shape[1])
        momentum = jnp.where(is_warm, momentum_at(progress, options.target_momentum), 1.0)
        targets = momentum * self.targets.lookup(batch) + (1 - momentum) * nearest
        self.targets.write(batch.index, targets)
        pool = self.queue(queries, keys, classes, reliable)
        return Encoded(logits, similarities, targets, pool, is_warm)

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return colour_and_randaugment(side)
