"""Variational label enhancement, as a construction of S."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.scipy.special import digamma, gammaln

from wsc_jax import similarity
from wsc_jax.losses.log_space import safe_log
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.estimates import Construction, Estimate, Evidence

NEIGHBOURS = 3
HIDDEN = 128


class Enhancement(Construction):
    """VALEN (Xu et al., "Instance-Dependent Partial Label Learning", NeurIPS 2021).

    A graph network infers a Dirichlet over each example's label distribution. It is trained to
    explain the candidates and the neighbour graph, and to agree with the classifier.

    Deviations: the graph is that of the batch, on the current features, with no warm-up stage;
    each layer also sees the row itself, since neighbours within a batch are far apart; the prior
    is flat; the bound is averaged over classes; and S is the Dirichlet's mean on the candidates.
    """

    @nn.compact
    def __call__(self, evidence: Evidence) -> Estimate:
        batch, classes = evidence.batch, self.task.num_classes
        features = jax.lax.stop_gradient(evidence.features)
        edges = neighbour_graph(features, NEIGHBOURS)
        scale = jax.lax.rsqrt(edges.sum(axis=1))
        smoothing = scale[:, None] * edges * scale

        def graph_layer(x: Array, width: int) -> Array:
            return nn.Dense(width)(jnp.concatenate([x, smoothing @ x], axis=1))

        inputs = jnp.concatenate([nn.standardize(features), batch.candidates], axis=1)
        hidden = nn.relu(graph_layer(inputs, HIDDEN))
        concentration = nn.softplus(graph_layer(hidden, classes)) + 0.01
        draw = jax.nn.softmax(jax.random.loggamma(self.make_rng("method"), concentration))

        decoded = nn.Dense(classes)(nn.relu(nn.Dense(HIDDEN)(draw)))
        candidate_error = optax.sigmoid_binary_cross_entropy(decoded, batch.candidates)
        graph_error = (edges - nn.sigmoid(draw @ draw.T)) ** 2
        log_mean = safe_log(concentration)
        classifier = similarity.partial_posterior(evidence.logits, batch.candidates)
        loss = (
            candidate_error.mean(axis=1)
            + graph_error.mean(axis=1)
            + divergence_from_flat(concentration) / classes
            + consistency_loss(log_mean, classifier)
        )
        s = similarity.partial_posterior(log_mean, batch.candidates)
        return s, {"enhancement": masked_mean(loss, batch.labeled)}


def neighbour_graph(features: Array, neighbours: int) -> Array:
    """Symmetric 0/1 edges from each row to itself and its nearest rows by cosine."""
    unit = features * jax.lax.rsqrt(jnp.sum(features**2, axis=1, keepdims=True) + 1e-12)
    size = len(features)
    _, nearest = jax.lax.top_k(unit @ unit.T + 2 * jnp.eye(size), min(neighbours + 1, size))
    edges = jax.nn.one_hot(nearest, size).sum(axis=1)
    return jnp.maximum(edges, edges.T)


def divergence_from_flat(concentration: Array) -> Array:
    """`KL(Dirichlet(concentration) || Dirichlet(1))` for each row."""
    total = concentration.sum(axis=1)
    expected_log = digamma(concentration) - digamma(total)[:, None]
    by_class = (concentration - 1) * expected_log - gammaln(concentration)
    return by_class.sum(axis=1) + gammaln(total) - gammaln(float(concentration.shape[1]))
