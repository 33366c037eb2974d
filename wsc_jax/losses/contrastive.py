"""The weakly-supervised contrastive loss (Zhou et al., ICML 2025), computed from moments."""

import functools
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec
from jax.typing import ArrayLike

ESTIMATORS = ("reference", "paper")


class WSCTerms(NamedTuple):
    """The loss and its parts: `-2 alpha alignment - 2 beta attraction + repulsion spread`."""

    loss: Array
    alignment: Array
    attraction: Array
    spread: Array


@functools.partial(jax.jit, static_argnames=("estimator", "axis_name"))
def wsc_loss(
    z1: Array,
    z2: Array,
    s: Array,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike,
    repulsion: ArrayLike = 1.0,
    labeled: Array | None = None,
    prior: Array | None = None,
    estimator: str = "reference",
    axis_name: Hashable | None = None,
) -> Array:
    """The WSC loss, `-2 alpha alignment - 2 beta attraction + repulsion spread`.

    Alignment pulls together the two views of a row, attraction pulls together rows i and j in
    proportion to `<s_i, s_j>`, and spread penalises the squared inner product of every pair.
    Time and memory are linear in N.

    Add it to your own loss as `own + weight * wsc_loss(...)`, and raise the weight from zero over
    the run, since `s` means nothing at first. Against wrong labels, choose the final weight so
    that the term's gradient on the layers that both losses share is 10 to 30 times as long as
    your own loss's. Beside a mean cross-entropy that is a weight of 30 to 100. The reason is that
    wrong labels never stop pulling on those layers, so a term that does not outweigh them there
    changes little. The classifier sees only your loss, and still learns. This assumes Adam, whose
    steps do not grow with the weight; SGD's do, so with it stay near 10. On clean labels,
    where there is nothing to outweigh, stay near 1. docs/method.md measures this in an example.

    >>> import jax.numpy as jnp
    >>> z = jnp.eye(2)
    >>> round(float(wsc_loss(z, z, jnp.eye(2), beta=4.0)), 4)
    1.0

    Args:
      z1: `[N, D]` embeddings of one view, usually of unit length.
      z2: `[N, D]` embeddings of another view of the same rows.
      s: `[N, C]` estimate of each row's class, such as softmax outputs. It is used as it is,
        negative entries too, and carries no gradient. For class numbers, pass
        `jax.nn.one_hot(labels, C)`.
      alpha: weight of the self-supervised graph.
      beta: weight of the label graph. The paper uses one to three times C.
      repulsion: weight of the spread.
      labeled: `bool[N]`, all true by default. Other rows of `s` are ignored.
      prior: `[C]` class probabilities, for classes of unequal size.
      estimator: `"reference"` leaves out each row's pair with itself, as the authors' code does;
        `"paper"` follows Algorithms 1 and 2.
      axis_name: under `pmap` or `shard_map`, the axis over which the batch is split. Every device
        then gets the loss of the global batch.

    Returns:
      A float32 scalar.
    """
    return wsc_terms(
        z1,
        z2,
        s,
        alpha=alpha,
        beta=beta,
        repulsion=repulsion,
        labeled=labeled,
        prior=prior,
        estimator=estimator,
        axis_name=axis_name,
    ).loss


def wsc_terms(
    z1: Array,
    z2: Array,
    s: Array,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike,
    repulsion: ArrayLike = 1.0,
    labeled: Array | None = None,
    prior: Array | None = None,
    estimator: str = "reference",
    axis_name: Hashable | None = None,
) -> WSCTerms:
    """`wsc_loss` with its separate terms, for logging."""
    _check_is_not_labels(jnp.asarray(s))
    chex.assert_rank([z1, z2, s], 2)
    chex.assert_equal_shape([z1, z2])
    chex.assert_equal_shape_prefix([z1, s], 1)
    chex.assert_rank([jnp.asarray(weight) for weight in (alpha, beta, repulsion)], 0)
    if labeled is None:
        labeled = jnp.ones_like(s[:, 0], bool)
    chex.assert_shape(labeled, s.shape[:1])
    if prior is not None:
        prior = jnp.asarray(prior, jnp.float32)
        chex.assert_shape(prior, s.shape[1:])
    if estimator not in ESTIMATORS:
        raise ValueError(f"estimator must be one of {ESTIMATORS}, not {estimator!r}")

    def over_devices(sums: Any) -> Any:
        return sums if axis_name is None else jax.lax.psum(sums, axis_name)

    z1, z2, alpha, beta, repulsion = (
        jnp.asarray(x, jnp.float32) for x in (z1, z2, alpha, beta, repulsion)
    )
    labeled = labeled.astype(bool)
    s = jax.lax.stop_gradient(jnp.where(labeled[:, None], s.astype(jnp.float32), 0.0))
    n = over_devices(float(len(s)))
    m = over_devices(jnp.sum(labeled, dtype=jnp.float32))
    if prior is None:
        w = jnp.full_like(s[:, 0], alpha + jnp.where(m > 0, beta / s.shape[1], 0.0))
    else:
        w = alpha + beta * n / jnp.maximum(m, 1) * _row_dot(s, prior)

    cross = _row_dot(z1, z2)
    alignment = over_devices(cross.sum()) / n
    by_class1, by_class2 = over_devices((_moment(s, z1), _moment(s, z2)))
    second1, second2 = _moment(w[:, None] * z1, z1), _moment(w[:, None] * z2, z2)

    if estimator == "paper":
        second1, second2 = over_devices((second1, second2))
        attraction = jnp.sum(by_class1 * by_class2) / jnp.maximum(m, 1) ** 2
        spread = jnp.sum(second1 * second2) / n**2
    else:
        norm1, norm2 = _row_dot(z1, z1), _row_dot(z2, z2)
        second, self_attraction, self_spread = over_devices(
            (
                second1 + second2,
                jnp.sum(_row_dot(s, s) * (cross + norm1 + norm2)),
                jnp.sum(w**2 * (norm1**2 + norm2**2)),
            )
        )
        all_pairs = jnp.sum(by_class1 * by_class2 + by_class1**2 + by_class2**2)
        pair_count = jnp.maximum(m * (m - 1), 1)
        attraction = jnp.where(m > 1, (all_pairs - self_attraction) / (3 * pair_count), 0.0)
        spread = (jnp.sum(second**2) - self_spread) / (2 * n * (2 * n - 1))

    loss = -2 * alpha * alignment - 2 * beta * attraction + repulsion * spread
    return WSCTerms(loss, alignment, attraction, spread)


def _check_is_not_labels(s: Array) -> None:
    if s.ndim > 1 and s.shape[1:] != (1,):
        return
    message = (
        f"s is {s.dtype}{list(s.shape)}, but must be [N, C], with a column for each class. For "
        "class numbers, pass jax.nn.one_hot(labels.reshape(-1), num_classes); for logits, "
        "jax.nn.softmax(logits)."
    )
    if s.ndim < 2 or not jnp.issubdtype(s.dtype, jnp.floating):
        raise ValueError(message)
    # One column of floats may be a placeholder, where beta is 0.
    warnings.warn(message, stacklevel=3)


def _row_dot(a: Array, b: Array) -> Array:
    return jnp.sum(a * b, axis=-1)


def _moment(a: Array, b: Array) -> Array:
    """`a.T @ b`, a sum over the batch."""
    # A mesh with Explicit axes refuses to sum over a sharded axis unless told where the sum goes.
    sharded = [s for s in (jax.typeof(a).sharding, jax.typeof(b).sharding) if any(s.spec)]
    replicated = sharded[0].update(spec=PartitionSpec()) if sharded else None
    return jnp.einsum("na,nb->ab", a, b, precision="highest", out_sharding=replicated)
