"""TCL: twin contrastive learning."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import log_probabilities, safe_log
from wsc_jax.losses.mixture import low_posterior, scaled
from wsc_jax.losses.regularizers import consistency_loss
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective, interleaved
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts.contrast import contrast_loss
from wsc_jax.methods.parts.heads import Head, unit
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.views import Changes, colour_view
from wsc_jax.methods.space import OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Positive, Section, Share
from wsc_jax.similarity import prediction

HIDDEN, EMBEDDING = 512, 256


class TCLOptions(Section, name="tcl"):
    warmup: Share = 0.095  # share of the run in which every target is the label
    temperature: Positive = 0.25
    dropout: Share = 0.25  # in the classifier
    mixup_alpha: Positive = 1.0
    mixture_by_class: bool = False  # one mixture for each given class
    scale_mixed: bool = True  # whether the clean share also weakens the labels of mixed rows


class TCL(Method):
    """Huang et al., "Twin Contrastive Learning with Noisy Labels", CVPR 2023, after `Hzzone/TCL`
    at 86fc890.

    Before each epoch, a label is trusted as far as its example lies near that class's prototype.
    Each view's target blends the label with the other view's prediction. Mixed-up rows train both
    the classifier and the similarities to the prototypes, beside an instance contrast.

    Deviations: the backbone is the recipe's, with no added batch norm before its pooling. Mixing
    and the mean prediction span the global batch, not each device's rows. The mixture's k-means
    starts from a split at the mean, not at random. An unlabeled row's label has no weight.
    """

    Options = TCLOptions
    space: ClassVar[Space] = {"warmup": OneOf(0.095, 0.3)}
    accepts = NOISY_KINDS
    views = ("weak", "strong1", "strong2")

    def setup(self) -> None:
        super().setup()
        task = self.task
        self.head = Head((HIDDEN, task.num_classes), last_norm=True, dropout=self.options.dropout)
        self.projection = Head((HIDDEN, EMBEDDING), last_norm=True)
        self.prototypes = Table((task.num_classes, EMBEDDING))
        self.clean, self.clean_share = Table((task.num_examples,)), Table(())

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, rows = self.options, len(batch.index)
        inputs = interleaved(batch, self.views)
        mixup = Mixup.mostly_own(self.make_rng("method"), options.mixup_alpha, len(inputs))
        both = jnp.stack([inputs, mixup.blend(inputs)], axis=1).reshape(-1, *inputs.shape[1:])
        # Each is [rows, view, unmixed or mixed, ...].
        logits, z = (x.reshape(rows, 3, 2, -1) for x in self._outputs(both, train=True)[:2])
        first, second = logits[:, 1, 0], logits[:, 2, 0]
        mixed, mixed_z = (x[:, :, 1].reshape(3 * rows, -1) for x in (logits, z))

        share, p1, p2 = self.clean_share.read(), prediction(first), prediction(second)
        target = functools.partial(self._target, batch, step)
        estimate = target((p1 + p2) / 2, share if options.scale_mixed else 1.0)
        mixed_targets = mixup.blend(estimate.repeat(3, axis=0))
        crossed = consistency_loss(first, target(p2, share))
        crossed += consistency_loss(second, target(p1, share))
        to_prototypes = mixed_z @ self.prototypes.read().T / options.temperature
        terms = {
            "supervised": crossed.mean(),
            "mixup": consistency_loss(mixed, mixed_targets).mean(),
            "alignment": consistency_loss(to_prototypes, mixed_targets).mean(),
            "contrast": _instance_contrast(z[:, 1:, 0].reshape(2 * rows, -1), options.temperature),
            "entropy": _entropy_gap(jnp.concatenate([first, second, mixed])),
        }
        return Objective(terms, target((p1 + p2) / 2, share), {"kept_share": share})

    def _outputs(self, inputs: Array, train: bool) -> tuple[Array, Array, Array]:
        _, features = self.network(inputs, train=train)
        return self.head(features, train), unit(self.projection(features, train)), features

    def _target(self, batch: Batch, step: Array, guess: Array, scale: Array | float) -> Array:
        is_warm = step >= self.task.epoch_at(self.options.warmup) * self.task.steps_per_epoch
        trust = batch.labeled * jnp.where(is_warm, scale * self.clean.read()[batch.index], 1.0)
        return trust[:, None] * batch.candidates + (1 - trust[:, None]) * guess

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        logits, _, features = self._outputs(inputs, train=False)
        return logits, features

    def survey(self, inputs: Array) -> tuple[Array, ...]:
        return self._outputs(inputs, train=False)[:2]

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        logits, z = survey.outputs
        prototypes = unit(prediction(logits).T @ z)
        nearness = jax.nn.softmax(z @ prototypes.T / self.options.temperature)
        doubt = -jnp.sum(nearness * survey.candidates, axis=1)
        groups = survey.labeled & (survey.candidates.T if self.options.mixture_by_class else True)

        def fit(rows: Array) -> Array:
            values = scaled(doubt, rows)
            return low_posterior(values, rows, rounds=100, tolerance=1e-3, added_variance=1e-6)

        clean = jax.vmap(fit)(jnp.atleast_2d(groups)).sum(axis=0)
        self.prototypes.write(None, prototypes)
        self.clean.write(None, clean)
        self.clean_share.write(None, jnp.sum(clean > 0.5) / survey.labeled.sum().clip(1))

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        return [Stage(survey="plain")]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return dict.fromkeys(self.views[1:], colour_view(0.2, "colour_solarise"))


def _instance_contrast(z: Array, temperature: float) -> Array:
    """InfoNCE, where rows 2i and 2i + 1 are two views of one example."""
    rows = jnp.arange(len(z))
    same_example = rows[:, None] // 2 == rows // 2
    return contrast_loss(z @ z.T / temperature, rows[:, None] != rows, same_example).mean()


def _entropy_gap(logits: Array) -> Array:
    """The mean entropy of the predictions, less the entropy of their mean."""
    log_p = log_probabilities(logits)
    mean = jnp.exp(log_p).mean(axis=0)
    return jnp.sum(mean * safe_log(mean)) - jnp.sum(jnp.exp(log_p) * log_p, axis=1).mean()
