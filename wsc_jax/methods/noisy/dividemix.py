"""DivideMix."""

import functools
import math
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from wsc_jax import similarity
from wsc_jax.losses.log_space import log_probabilities
from wsc_jax.losses.mixture import low_posterior, scaled
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import balance_loss, consistency_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Objective, interleaved, ramp, run_views, summed
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts.pair import TwoNetworks
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Count, Positive, Section, Share


class DivideMixOptions(Section, name="dividemix"):
    warmup: Share = 0.033  # share of the epochs, at least one, of plain cross-entropy
    confidence_penalty: float = 0.0  # of the warm-up; the paper has 1 for asymmetric noise
    threshold: Share = 0.5  # a label is kept if its probability of being clean is above this
    temperature: Positive = 0.5  # sharpens the targets
    mixup: Positive = 4.0  # both parameters of the beta distribution
    unlabeled_weight: float = 25.0  # the paper's lambda_u
    ramp: Share = 0.053  # share of the run, after the warm-up, over which that weight rises
    loss_epochs: Count = 1  # the mixture is fitted to the mean loss of this many; 5 at 90% noise


class DivideMix(TwoNetworks):
    """Li et al., "DivideMix: Learning with Noisy Labels as Semi-supervised Learning", ICLR 2020.

    After a warm-up, a Gaussian mixture on each network's losses says which labels the other keeps.
    A kept label is refined by the network's own prediction, the other rows are guessed by both
    networks, and all are sharpened and mixed up. Prediction averages the two networks' logits.

    Deviations: the networks train at once on the same batches, not in turns. A batch holds kept
    and guessed rows in their natural shares, not in equal numbers, and an epoch covers all rows,
    not the kept ones. The mixture's k-means starts from a split at the mean, not at random. Both
    networks guess with the batch's own statistics. As in the released code, the squared error is a
    mean over the classes. Unlabeled rows are always guessed.
    """

    Options = DivideMixOptions
    space: ClassVar[Space] = {"unlabeled_weight": Between(2, 150), "warmup": OneOf(0.033, 0.25)}
    accepts = NOISY_KINDS
    views = ("weak", "weak2")

    def setup(self) -> None:
        super().setup()
        self.warmup_steps = self._warmup_epochs() * self.task.steps_per_epoch
        # Each has a column for each network.
        self.earlier_losses = Table((self.options.loss_epochs - 1, self.task.num_examples, 2))
        self.clean = Table((self.task.num_examples, 2))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, networks = self.options, self.networks
        logits = stop_gradient(jnp.stack([run_views(n, batch, self.views)[0] for n in networks]))

        # The first axis is the network, and each goes by the other's division.
        predictions = jnp.exp(log_probabilities(logits)).mean(axis=1)
        clean = self.clean.read(batch.index).T[::-1, :, None]
        kept = clean > options.threshold
        refined = clean * batch.candidates + (1 - clean) * predictions
        targets = jnp.where(kept, refined, predictions.mean(axis=0))
        targets = similarity.sharpen(targets, options.temperature)

        # The warm-up is the same pass with every label kept as it is, and nothing mixed in.
        warming = step < self.warmup_steps
        estimate = jnp.where(warming, predictions[0], targets[0])
        targets = jnp.where(warming, batch.candidates, targets)
        kept = jnp.where(warming, batch.labeled, kept[..., 0])
        shares, partners = draw_mixup(self.make_rng("method"), options.mixup, 2 * len(batch.index))
        shares = jnp.where(warming, 1.0, shares)

        inputs, terms = interleaved(batch, self.views), []
        for k, network in enumerate(networks):
            mixed_inputs, mixed_targets = (
                shares[k] * x + (1 - shares[k]) * x[partners[k]]
                for x in (inputs, targets[k].repeat(2, axis=0))
            )
            terms.append(self._terms(network, mixed_inputs, mixed_targets, kept[k].repeat(2), step))
        return Objective(summed(terms), estimate, {"kept_share": kept.mean()})

    def _terms(
        self, network: Any, inputs: Array, targets: Array, kept: Array, step: Array
    ) -> dict[str, Array]:
        options, warming = self.options, step < self.warmup_steps
        logits, _ = network(inputs, train=True)
        log_p = log_probabilities(logits)
        squared_error = jnp.mean((jnp.exp(log_p) - targets) ** 2, axis=1)
        rise = ramp((step - self.warmup_steps) / self.task.total_steps, (0.0, options.ramp))
        terms = {
            "supervised": masked_mean(consistency_loss(logits, targets), kept),
            "unlabeled": rise * options.unlabeled_weight * masked_mean(squared_error, ~kept),
            "balance": ~warming * (balance_loss(logits) - math.log(self.task.num_classes)),
        }
        if options.confidence_penalty:
            confidence = masked_mean(jnp.sum(jnp.exp(log_p) * log_p, axis=1), kept)
            terms["confidence"] = warming * options.confidence_penalty * confidence
        return terms

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        each = [likelihood_loss(logits, survey.candidates) for logits in survey.outputs]
        losses = jnp.stack([scaled(x, survey.labeled) for x in each], axis=1)
        if self.options.loss_epochs > 1:
            recent = jnp.concatenate([losses[None], self.earlier_losses.read()])
            self.earlier_losses.write(None, recent[:-1])
            surveys = (step - self.warmup_steps) // self.task.steps_per_epoch + 1
            losses = recent.sum(axis=0) / jnp.clip(surveys, 1, len(recent))
        divide = functools.partial(
            low_posterior, rows=survey.labeled, rounds=10, tolerance=1e-2, added_variance=5e-4
        )
        self.clean.write(None, jax.vmap(divide, 1, 1)(losses))

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        return [Stage(), Stage(self._warmup_epochs(), survey="plain")]

    @nn.nowrap
    def _warmup_epochs(self) -> int:
        return max(self.task.epoch_at(self.options.warmup), 1)


def draw_mixup(key: Array, concentration: float, rows: int) -> tuple[Array, Array]:
    """For each network, the share that a row keeps of itself, `[2]`, and partners, `[2, rows]`."""
    share_key, partner_key = jax.random.split(key)
    shares = jax.random.beta(share_key, concentration, concentration, (2,))
    partners = jax.random.uniform(partner_key, (2, rows)).argsort(axis=1)
    return jnp.maximum(shares, 1 - shares), partners
