"""IDGP: one network for the class, and one for how candidates come about."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from wsc_jax.losses.log_space import safe_log, softmax_over
from wsc_jax.losses.regularizers import consistency_loss, divergence_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective, ramp, run_views
from wsc_jax.methods.memory import ConfidenceTable, Table
from wsc_jax.methods.parts.views import Changes, autoaugment_view
from wsc_jax.methods.space import OneOf, Space
from wsc_jax.section import Positive, Section, Share
from wsc_jax.similarity import partial_posterior

UNSEEN = -1.0


class IDGPOptions(Section, name="idgp"):
    warmup: Share = 0.02  # share of the run in which the two networks learn apart
    ramp: Share = 0.2  # share of the run, after that, over which the divergences' weight rises
    class_temperature: Positive = 1.0
    candidate_temperature: Positive = 1.0
    alpha: float = 1.0  # weight of the class network's own targets
    beta: float = 1.0  # of the targets that it gets from the candidate network
    theta: float = 1.0  # of the candidate network's own targets
    gamma: float = 1.0  # of the candidates, and of what it gets from the class network


class IDGP(Method):
    """Qiao et al., "Decompositional Generation Process for Instance-Dependent Partial Label
    Learning", ICLR 2023, after `palm-ml/idgp` at e8052499.

    The second network gives each class's chance of being a false candidate. A candidate that it
    cannot explain becomes the first network's target, and the first network predicts.

    Deviations: both networks have the run's optimizer, where the authors give each a rate and a
    decay for each data set. Their weights and temperatures only suit those rates, so the defaults
    are PLENCH's (Wang et al., ICLR 2025), which are all 1. There is no early stopping, which the
    authors do by true labels. The three views share one batch norm, and the cutout follows
    AutoAugment. Unlabeled rows are left out.
    """

    Options = IDGPOptions
    space: ClassVar[Space] = {"warmup": OneOf(0.02, 0.3)}
    accepts = PARTIAL_KINDS
    views = ("plain", "strong1", "strong2")

    def setup(self) -> None:
        super().setup()
        shape = (self.task.num_examples, self.task.num_classes)
        self.peer = self.make_network()
        self.targets, self.chances = ConfidenceTable(shape), Table(shape, fill=UNSEEN)

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, candidates = self.options, batch.candidates
        raw_f, raw_g = (run_views(n, batch, self.views)[0] for n in (self.network, self.peer))
        f, g = raw_f / options.class_temperature, raw_g / options.candidate_temperature
        targets, chances = self.targets.lookup(batch), self.chances.read(batch.index)
        chances = jnp.where(chances == UNSEEN, candidates, chances)
        posteriors = jax.vmap(partial_posterior, (0, None))(f, candidates)
        self.targets.write(batch.index, posteriors[0])
        self.chances.write(batch.index, candidates * jax.nn.sigmoid(g[0]))

        is_best = jax.nn.one_hot(targets.argmax(axis=1), targets.shape[1], dtype=bool)
        explained = softmax_over(jnp.where(is_best, g, -g), candidates)
        of_candidates = optax.sigmoid_binary_cross_entropy(g, candidates.astype(jnp.float32))
        of_candidates -= posteriors * jax.nn.log_sigmoid(-g)
        divergence = chances * (safe_log(chances) - jax.nn.log_sigmoid(raw_g))
        losses = {
            "supervised": consistency_loss(f, targets),
            "explained": jax.vmap(consistency_loss)(f, explained),
            "chances": optax.sigmoid_binary_cross_entropy(g, chances).sum(axis=2),
            "candidates": of_candidates.sum(axis=2),
            "divergence": divergence_loss(raw_f, targets) + divergence.sum(axis=2),
        }
        since = step // self.task.steps_per_epoch - self.task.epoch_at(options.warmup)
        rise = ramp(since / self.task.epochs, (0, options.ramp))
        late = jnp.array([options.alpha, options.beta, options.theta, options.gamma, rise])
        weights = jnp.where(since >= 0, late, jnp.array([1.0, 0.0, 1.0, 0.0, 0.0]))
        terms = {
            name: weight * masked_mean(loss.sum(axis=0), batch.labeled)
            for (name, loss), weight in zip(losses.items(), weights, strict=True)
        }
        return Objective(terms, posteriors[0])

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return dict.fromkeys(self.views[1:], autoaugment_view(side))
