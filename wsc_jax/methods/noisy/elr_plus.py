"""ELR+: early-learning regularization with two networks, weight averaging and mixup."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Objective, summed
from wsc_jax.methods.memory import Table
from wsc_jax.methods.noisy.elr import clipped_probabilities
from wsc_jax.methods.parts.average import MovingAverage
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.pair import TwoNetworks
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Momentum, Positive, Section, Share
from wsc_jax.similarity import prediction


class ELRPlusOptions(Section, name="elr_plus"):
    weight: float = 3.0  # of the regularizer; the paper's lambda
    ramp: Share = 0.0  # share of the run over which that weight rises
    momentum: Momentum = 0.7  # share of a target that each visit keeps; the paper's beta
    average: Share = 0.997  # share of the weights' average that a step keeps, in the end
    average_ramp: Share = 0.51  # share of the run over which that rises
    refine_labels: bool = False  # multiply the label by the target, as the authors do on CIFAR-100
    mixup_alpha: Positive = 1.0


class ELRPlus(TwoNetworks):
    """Liu et al., "Early-Learning Regularization Prevents Memorization of Noisy Labels", NeurIPS
    2020: ELR+, after `shengliu66/ELR` at 934af53.

    It is `ELR` on mixed-up rows for two networks, each with targets that follow the predictions of
    a moving average of the other's weights.

    Deviations: the networks train at once on the same batches, not in turns, so a teacher moves
    within the epoch. The ramps are shares of the run, not 40,000 steps. The labels are refined
    by an option, not by the number of classes. Unlabeled rows are left out.
    """

    Options = ELRPlusOptions
    space: ClassVar[Space] = {"weight": Between(1, 12), "average": Between(0.9, 0.997)}
    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        self.targets = [Table((self.task.num_examples, self.task.num_classes)) for _ in range(2)]
        self.averages = [MovingAverage(), MovingAverage()]

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, inputs, done = self.options, batch.views["weak"], step / self.task.total_steps
        mixups = [
            Mixup.mostly_own(self.make_rng("method"), options.mixup_alpha, len(inputs))
            for _ in "ab"
        ]
        mixups = [mixup.among(batch.labeled) for mixup in mixups]
        logits = [self.networks[k](mixups[k].blend(inputs), train=True)[0] for k in range(2)]
        momentum, terms = options.average * _rise(done, options.average_ramp), []
        for k in (1, 0):
            teacher = self.averages[1 - k](self.networks[1 - k], momentum, step)
            targets = options.momentum * self.targets[k].read(batch.index)
            targets += (1 - options.momentum) * prediction(teacher(inputs, train=True)[0])
            self.targets[k].write(batch.index, targets)

            labels, mixed = mixups[k].blend(batch.candidates), mixups[k].blend(targets)
            if options.refine_labels:
                labels = _normalised(labels * mixed)
            agreement = jnp.sum(clipped_probabilities(logits[k]) * mixed, axis=1)
            losses = {
                "supervised": consistency_loss(logits[k], labels),
                "early_learning": options.weight
                * _rise(done, options.ramp)
                * jnp.log1p(-agreement),
            }
            terms.append({name: masked_mean(x, batch.labeled) for name, x in losses.items()})
        return Objective(summed(terms), _normalised(targets))


def _rise(done: Array, share: float) -> Array | float:
    """Laine and Aila's ramp, from nearly 0 at the start to 1 after a `share` of the run."""
    return jnp.exp(-5 * (1 - jnp.minimum(done / share, 1)) ** 2) if share else 1.0


def _normalised(values: Array) -> Array:
    return values / jnp.maximum(values.sum(axis=1, keepdims=True), 1e-30)
