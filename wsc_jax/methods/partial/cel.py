"""CEL: an embedding for each class of each example."""

import functools
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.errors import UserError
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Method, Objective, summed
from wsc_jax.methods.memory import ConfidenceTable, Table
from wsc_jax.methods.parts.heads import dense, unit
from wsc_jax.methods.parts.prototypes import best_candidate
from wsc_jax.methods.parts.views import Changes, colour_and_randaugment
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Count, Section, Share
from wsc_jax.similarity import partial_posterior

HEADS = 8


class CELOptions(Section, name="cel"):
    alpha: float = 0.5  # weight of the loss that associates an example's candidates
    gamma1: float = 1.0  # within it, of keeping them apart from its other classes
    beta: float = 1.0  # weight of the loss that draws the best candidate to its prototype
    gamma2: float = 1.0  # within it, of keeping that apart from the other prototypes
    prototypes_from: Share = 0.5  # share of the run after which that loss counts
    width: Count = 512  # of the embeddings; at most the backbone's own is used
    dropout: Share = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % HEADS:
            raise UserError(f"cel.width is {self.width}, but must be a multiple of {HEADS}.")


class ClassWiseHead(nn.Module):
    """One fixed query for each class attends to the feature map, and gives a logit and an
    embedding."""

    num_classes: int
    width: int
    dropout: float

    @nn.compact
    def __call__(self, places: Array, train: bool) -> tuple[Array, Array]:
        width = min(self.width, -(-places.shape[2] // HEADS) * HEADS)
        shape = (self.num_classes, width)
        drop = nn.Dropout(self.dropout, deterministic=not train)
        norm = functools.partial(nn.LayerNorm, epsilon=1e-5)
        # In the memory, where no weight decay reaches them.
        queries = self.variable(
            "memory", "queries", lambda: jax.random.normal(self.make_rng("params"), shape)
        )
        h = jnp.broadcast_to(queries.value, (places.shape[0], *shape))
        h = norm()(h + drop(h))
        attention = nn.MultiHeadAttention(
            HEADS, dropout_rate=self.dropout, broadcast_dropout=False, deterministic=not train
        )
        h = norm()(h + drop(attention(h, nn.relu(dense(width)(places)))))
        hidden = drop(nn.relu(dense(4 * width)(h)))
        h = norm()(h + drop(dense(width)(hidden)))
        weights = self.param("weights", nn.initializers.normal((2 / sum(shape)) ** 0.5), shape)
        bias = self.param("bias", nn.initializers.zeros, shape[:1])
        return jnp.sum(h * weights, axis=2) + bias, unit(h)


class CEL(Method):
    """Yang et al., "Mixed Blessing: Class-Wise Embedding guided Instance-Dependent Partial Label
    Learning", KDD 2025, after `Yangfc-ML/CEL` at 4b7e066c.

    It is PRODEN with a head that embeds each class. An example's candidates are drawn together
    and away from its other classes. Later, its best candidate is also drawn to a prototype.

    Deviations: the released code cannot finish a step, gives all of a batch's classes one
    prototype, and can pick a non-candidate as the best, so this follows the authors' diagram in
    those places. The head is no wider than the backbone's features, its feed-forward layer is four
    times that width, not always 2048, and its attention starts as Flax's does. A backbone with no
    feature map gives it one place to attend to. Unlabeled rows are left out.
    """

    Options = CELOptions
    space: ClassVar[Space] = {"alpha": Between(0.1, 1), "beta": Between(0.3, 2)}
    accepts = PARTIAL_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        self.head = ClassWiseHead(self.task.num_classes, self.options.width, self.options.dropout)
        self.targets = ConfidenceTable((self.task.num_examples, self.task.num_classes))

    @nn.compact
    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, task = self.options, self.task
        maps = [self.network.feature_map(batch.views[name], train=True) for name in self.views]
        outputs = [self.head(places, train=True) for places in maps]
        logits, embeddings = outputs[0]
        targets, posterior = self.targets.lookup(batch), partial_posterior(logits, batch.candidates)
        self.targets.write(batch.index, posterior)

        best = jax.nn.one_hot(best_candidate(logits, batch.candidates), task.num_classes)
        table = Table(embeddings.shape[1:], name="prototypes")
        added = jnp.einsum("nc,ncd->cd", best * batch.labeled[:, None], embeddings)
        prototypes = jax.lax.stop_gradient(unit(table.read() + added))
        table.write(None, prototypes)

        is_late = step >= task.epoch_at(options.prototypes_from) * task.steps_per_epoch
        terms = []
        for logits, embeddings in outputs:
            cosines = jnp.einsum("nc,ncd,kd->nk", best, embeddings, prototypes)
            apart = jnp.sum((1 - best) * jnp.abs(cosines), axis=1) / (task.num_classes - 1)
            distance = 1 - jnp.sum(best * cosines, axis=1) + options.gamma2 * apart
            association = _association(embeddings, batch.candidates, options.gamma1)
            losses = {
                "supervised": consistency_loss(logits, targets),
                "association": options.alpha * association,
                "prototypes": is_late * options.beta * distance,
            }
            terms.append({name: masked_mean(x, batch.labeled) for name, x in losses.items()})
        return Objective(summed(terms), posterior)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        places = self.network.feature_map(inputs, train=False)
        return self.head(places, train=False)[0], places.mean(axis=1)

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return colour_and_randaugment(side)


def _association(embeddings: Array, candidates: Array, apart_weight: float) -> Array:
    cosines = jnp.einsum("nad,nbd->nab", embeddings, embeddings)

    def mean(values: Array, pairs: Array) -> Array:
        return values.sum(axis=(1, 2), where=pairs) / pairs.sum(axis=(1, 2)).clip(1)

    inside = candidates[:, :, None] & candidates[:, None] & ~jnp.eye(cosines.shape[1], dtype=bool)
    across = candidates[:, :, None] & ~candidates[:, None]
    return 1 - mean(cosines, inside) + apart_weight * mean(jnp.abs(cosines), across)
