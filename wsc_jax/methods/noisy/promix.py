"""ProMix: a selection of clean examples that widens, with debiased semi-supervised training."""

import math
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities, safe_log
from wsc_jax.losses.partial import likelihood_loss
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Objective, ramp, summed
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts import selection
from wsc_jax.methods.parts.heads import Head
from wsc_jax.methods.parts.mixing import Mixup, smooth_mask
from wsc_jax.methods.parts.pair import TwoNetworks
from wsc_jax.methods.parts.views import Changes
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Section, Share
from wsc_jax.similarity import prediction

MOST_TRUSTED = 0.9  # share of a batch up to which guessed rows join
UNTRUSTED_WEIGHT, UNTRUSTED_UNTIL = 0.1, 1 / 6  # It rises over that share of the run, then is 0.
MIXUP_ALPHA, FMIX_ALPHA = 4.0, 1.0


class ProMixOptions(Section, name="promix"):
    warmup: Share = 0.0167  # share of the run of plain cross-entropy
    confidence_penalty: float = 0.0  # of the warm-up; the authors have 1 for asymmetric noise
    base_share: Share = 0.5  # rho: the share of the examples that low losses select
    threshold: Share = 0.99  # tau: a label or a guess this sure is trusted too
    debias: float = 0.8  # the weight of the classes' log shares in the logits
    share_momentum: Share = 0.9999  # the part of those shares that a step keeps
    ramp: Share = 0.0833  # share of the run over which the strong and mixed terms rise
    guess_from: Share = 0.585  # share of the run after which guesses are trusted


class ProMix(TwoNetworks):
    """Xiao et al., "ProMix: Combating Label Noise via Maximizing Clean Sample Utility", IJCAI 2023,
    after `Justherozen/ProMix` at 40d8378.

    Each network trusts each class's examples of least loss, the labels that it is sure of and,
    late in the run, sure guesses that both networks share. Those rows train two heads with mixup
    and FMix. The other rows train only the auxiliary head, which never predicts.

    Deviations: a mixed pass fills its batch with repeats of the trusted rows, so its batch norm
    weighs some of them more. The warm-up's entropy does not floor the logits at 0. A batch with no
    trusted or no untrusted row adds 0 and leaves the shares alone, where the authors get NaN.
    RandAugment and the cutout follow the crop, which is padded by reflection, not with zeros.
    FMix's masks use the whole spectrum, where the authors' use its first two rows. Unlabeled rows
    can be trusted only as guesses.
    """

    Options = ProMixOptions
    space: ClassVar[Space] = {"debias": Between(0.3, 1), "base_share": OneOf(0.2, 0.5)}
    accepts = NOISY_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        rows, classes = self.task.num_examples, self.task.num_classes
        self.auxiliary = [Head((classes,)), Head((classes,))]
        self.base = Table((2, rows))
        # Among each network's trusted rows, and among its others.
        self.shares = [Table((2, classes), fill=1 / classes) for _ in range(2)]

    def warm_up(self, batch: Batch, step: Array) -> Objective:
        terms = []
        for network in reversed(self.networks):
            logits, _ = network(batch.views["weak"], train=True)
            log_p = log_probabilities(logits)
            confidence = self.options.confidence_penalty * jnp.sum(jnp.exp(log_p) * log_p, axis=1)
            losses = likelihood_loss(logits, batch.candidates) + confidence
            terms.append({"supervised": masked_mean(losses, batch.labeled)})
        return Objective(summed(terms), prediction(logits))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        weak = [self._heads(k, batch.views["weak"]) for k in range(2)]
        p, terms = jnp.stack([prediction(logits[0]) for logits in weak]), []
        for k in (1, 0):
            bias = self.options.debias * safe_log(self.shares[k].read())
            trusted, targets = self._trusted(k, batch, step, p, weak[k][0] - bias[0])
            terms.append(self._terms(k, batch, step, weak[k], trusted, targets, bias))
            groups = jnp.stack([trusted, ~trusted])
            sizes, kept = groups.sum(axis=1, keepdims=True), self.options.share_momentum
            old = self.shares[k].read()
            new = kept * old + (1 - kept) * (groups @ p[k]) / sizes.clip(1)
            self.shares[k].write(None, jnp.where(sizes > 0, new, old))
        estimate = jnp.where(trusted[:, None], targets, p[0])
        return Objective(summed(terms), estimate, {"kept_share": trusted.mean()})

    def _heads(self, k: int, inputs: Array) -> Array:
        logits, features = self.networks[k](inputs, train=True)
        return jnp.stack([logits, self.auxiliary[k](features, train=True)])

    def _trusted(
        self, k: int, batch: Batch, step: Array, p: Array, debiased: Array
    ) -> tuple[Array, Array]:
        """The rows that network k trusts, and their targets."""
        options = self.options
        is_sure = jnp.sum(p[k] * batch.candidates, axis=1) > options.threshold
        given = batch.labeled & ((self.base.read()[k, batch.index] > 0) | is_sure)
        top, classes = p.max(axis=2), p.argmax(axis=2)
        shared = ~given & (classes[0] == classes[1]) & (top.min(axis=0) > options.threshold)
        shared &= step >= self.task.epoch_at(options.guess_from) * self.task.steps_per_epoch
        room = math.floor(MOST_TRUSTED * len(given)) - given.sum()
        guessed = selection.top_in_class(top.mean(axis=0), jnp.where(shared, 0, -1), room)
        guesses = jax.nn.one_hot(debiased.argmax(axis=1), self.task.num_classes)
        return given | guessed, jnp.where(given[:, None], batch.candidates, guesses)

    def _terms(
        self,
        k: int,
        batch: Batch,
        step: Array,
        weak: Array,
        trusted: Array,
        targets: Array,
        bias: Array,
    ) -> dict[str, Array]:
        inputs, progress = batch.views["weak"], self.progress(step)
        strong, rise = (
            self._heads(k, batch.views["strong1"]),
            ramp(progress, (0, self.options.ramp)),
        )

        def on_trusted(logits: Array, targets: Array) -> Array:
            return masked_mean(consistency_loss(logits + bias[0], targets), trusted)

        terms = []
        for head in range(2):
            mixup = Mixup.mostly_own(self.make_rng("method"), MIXUP_ALPHA, len(inputs))
            fmix = Mixup.draw(self.make_rng("method"), FMIX_ALPHA, len(inputs))
            mask = smooth_mask(self.make_rng("method"), fmix.share, inputs.shape[1:])
            own = {"supervised": on_trusted(weak[head], targets)}
            own["strong"] = rise * on_trusted(strong[head], targets)
            for name, mix, share in (("mixup", mixup, None), ("fmix", fmix, mask)):
                mix = mix.among(trusted)
                logits = self._heads(k, mix.blend(inputs, share))[head]
                own[name] = rise * on_trusted(logits, mix.blend(targets))
            terms.append(own)

        guesses = prediction(2 * (weak[0] - bias[1]))
        losses = consistency_loss(jnp.stack([weak[1], strong[1]]) + bias[1], guesses)
        weight = UNTRUSTED_WEIGHT * progress / UNTRUSTED_UNTIL * (progress < UNTRUSTED_UNTIL - 1e-6)
        untrusted = weight * masked_mean(losses[0] + rise * losses[1], ~trusted)
        return {**summed(terms), "untrusted": untrusted}

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        classes = selection.given_classes(survey.candidates, survey.labeled)
        count = jnp.ceil(self.options.base_share * survey.labeled.sum() / self.task.num_classes)
        losses = [likelihood_loss(logits, survey.candidates) for logits in survey.outputs]
        self.base.write(
            None, jnp.stack([selection.top_in_class(-x, classes, count) for x in losses])
        )

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        warm = self.task.epoch_at(self.options.warmup)
        return [Stage(0, "warm_up", ("weak",)), Stage(warm, survey="plain")]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return {"strong1": {"policy": "randaugment", "erase": "cutout", "cutout": 0}}
