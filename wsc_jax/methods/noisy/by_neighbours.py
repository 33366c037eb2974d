"""What MOIT and Sel-CL share: selection by neighbours, mixed contrast, and the fine-tuning."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import NOISY_KINDS, Batch, Method, Objective
from wsc_jax.methods.memory import Table
from wsc_jax.methods.parts import selection
from wsc_jax.methods.parts.contrast import contrast_loss
from wsc_jax.methods.parts.heads import Head, unit
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.views import Changes, colour_view
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Count, Part, Positive, Section, Share
from wsc_jax.similarity import prediction

COLOUR = ("strong1", "strong2")
EMBEDDING = 128
BOOTSTRAP_FROM, BOOTSTRAP_WEIGHT = 30 / 70, 0.2  # of the fine-tuning, and of the predicted class


class ByNeighboursOptions(Section):
    """A share is one of the epochs before the fine-tuning, but for `fine_tune` itself."""

    neighbours: Count = 250
    temperature: Positive = 0.1
    mixup_alpha: Positive = 1.0
    queue_from: Share = 0.012  # share after which the contrast also uses the queue
    fine_tune: Part = 0.0  # share of the run on the selected examples alone; the authors' is 0.22
    fine_tune_rate: float = 0.05  # its constant learning rate, as a share of the base rate


class Mixed(NamedTuple):
    """Two colour views of B examples, each under a mixup of its own: 2B rows."""

    inputs: list[Array]  # of each view
    logits: Array
    embeddings: Array
    share: Array  # [2B], of the larger part
    own: Array  # int[2B], that part's row in the batch
    partner: Array  # int[2B], the smaller part's

    def blend(self, of_own: Array, of_partner: Array) -> Array:
        share = self.share[:, None]
        return share * of_own[self.own] + (1 - share) * of_partner[self.partner]

    def among(self, filled: Array) -> tuple[Array, Array, Array]:
        """For a pool that starts with these rows: which entries each row is compared with, which
        are mostly its own example, and which are mostly its partner."""
        rows = jnp.pad(self.own, (0, len(filled) - len(self.own)), constant_values=-1)
        compared = filled & ~jnp.eye(len(self.own), len(filled), dtype=bool)
        return compared, self.own[:, None] == rows, self.partner[:, None] == rows

    def contrast(self, logits: Array, compared: Array, of_own: Array, of_partner: Array) -> Array:
        """Each row's interpolated contrastive loss, given each part's weights on the pool."""
        own, other = (contrast_loss(logits, compared, weights) for weights in (of_own, of_partner))
        return self.share * own + (1 - self.share) * other


class ByNeighbours(Method):
    """A method that trusts, in each class, the examples whose neighbours agree with them most."""

    accepts = NOISY_KINDS

    def setup(self) -> None:
        super().setup()
        self.projection = Head((EMBEDDING,))
        self.flags = Table((self.task.num_examples,), fill=1.0)

    def encode(self, inputs: Array, train: bool = True) -> tuple[Array, Array]:
        logits, features = self.network(inputs, train=train)
        return logits, unit(self.projection(features, train))

    def mix(self, batch: Batch) -> Mixed:
        rows, alpha = len(batch.index), self.options.mixup_alpha
        mixups = [Mixup.mostly_own(self.make_rng("method"), alpha, rows) for _ in COLOUR]
        inputs = [mix.blend(batch.views[name]) for mix, name in zip(mixups, COLOUR, strict=True)]
        logits, embeddings = map(jnp.concatenate, zip(*map(self.encode, inputs), strict=True))
        share = jnp.stack([mixup.share for mixup in mixups]).repeat(rows)
        partner = jnp.concatenate([mixup.partners for mixup in mixups])
        return Mixed(inputs, logits, embeddings, share, jnp.tile(jnp.arange(rows), 2), partner)

    def survey(self, inputs: Array) -> Array:
        return self.encode(inputs, train=False)[1]

    def begin_epoch(self, step: Array, survey: Survey) -> Array:
        if survey.outputs is not None:
            self.select(survey.outputs, selection.given_classes(survey.candidates, survey.labeled))
        return self.flags.read()

    def select(self, embeddings: Array, classes: Array) -> Array:
        """Flags as many examples in each class as `quota` allows, and returns the flags."""
        count = self.task.num_classes
        voters = selection.neighbour_count(self.options.neighbours, len(classes), count)
        neighbours = selection.nearest(embeddings, voters, with_itself=False)
        first = selection.votes(neighbours, classes, count)
        corrected = jnp.where(first.any(axis=1), first.argmax(axis=1), -1)
        votes = selection.votes(neighbours, corrected, count)
        agreeing = jnp.where(votes.argmax(axis=1) == classes, classes, -1)
        support = (votes[jnp.arange(len(classes)), classes] / voters).clip(0.01, 0.99)
        quota = self.quota(selection.class_counts(agreeing, count))
        flags = selection.top_in_class(support, classes, quota)
        self.flags.write(None, flags)
        return flags

    def quota(self, agreeing: Array) -> Array:
        """How many to flag in each class, given how many of each agree with their neighbours."""
        raise NotImplementedError

    def fine_tune(self, batch: Batch, step: Array, drawn: Batch) -> Objective:
        task, first = self.task, self.first_epochs()
        estimate = prediction(self.network(batch.views["plain"], train=False)[0])
        guesses = self.network(drawn.views["plain"], train=True)[0].argmax(axis=1)
        late = first + round(BOOTSTRAP_FROM * (task.epochs - first))
        weight = BOOTSTRAP_WEIGHT * (step >= late * task.steps_per_epoch)
        targets = (1 - weight) * drawn.candidates + weight * jax.nn.one_hot(
            guesses, task.num_classes
        )
        mixup = Mixup.mostly_own(self.make_rng("method"), self.options.mixup_alpha, len(targets))
        logits, _ = self.network(mixup.blend(drawn.views["weak"]), train=True)
        term = masked_mean(consistency_loss(logits, mixup.blend(targets)), drawn.labeled)
        return Objective({"supervised": term}, estimate)

    @nn.nowrap
    def first_epochs(self, share: float = 1.0) -> int:
        """The number of epochs before the fine-tuning, or a share of it."""
        epochs = max(self.task.epochs - self.task.epoch_at(self.options.fine_tune), 1)
        return dataclasses.replace(self.task, epochs=epochs).epoch_at(share)

    @nn.nowrap
    def uses_queue(self, step: Array) -> Array:
        return step >= self.first_epochs(self.options.queue_from) * self.task.steps_per_epoch

    @nn.nowrap
    def fine_tuning(self) -> list[Stage]:
        """Its first epoch makes the last selection, and gets a new classifier."""
        later = Stage(
            self.first_epochs() + 1,
            "fine_tune",
            ("plain",),
            drawn_views=("plain", "weak"),
            constant_rate=True,
            rate_factor=lambda step: self.options.fine_tune_rate,
        )
        opening = {"start": later.start - 1, "survey": "plain", "restarts": ("classifier",)}
        return [dataclasses.replace(later, **opening), later]  # type: ignore[arg-type]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return dict.fromkeys(COLOUR, colour_view(0.08))
