"""Logistic regression on soft targets."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from wsc_jax.estimator.head import Head as Head  # Stored pickles name it by this module.

VALUES_AT_ONCE = 2**18  # so that a block of rows stays in the processor's cache


class Linear(NamedTuple):
    kernel: np.ndarray  # [K, C]
    bias: np.ndarray  # [C]

    def logits(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(x @ self.kernel + self.bias)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Overwrites `logits`, which at a thousand classes saves gigabytes."""
    logits -= logits.max(axis=1, keepdims=True)
    # Numbers too small for a float's full precision are many times slower to multiply.
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


def blocks(count: int, width: int) -> list[slice]:
    """Parts of `count` rows that are small enough to work on at once."""
    step = max(VALUES_AT_ONCE // width, 512)
    return [slice(start, start + step) for start in range(0, count, step)]


def loss_and_gradient(
    model: Linear, x: np.ndarray, likelihood: np.ndarray | None = None
) -> tuple[float, Linear]:
    """The mean over rows of `logsumexp(logits)`, less that of `logits + log(likelihood)`."""
    total, kernel, bias = 0.0, np.zeros_like(model.kernel), np.zeros_like(model.bias)
    for rows in blocks(len(x), len(model.bias)):
        p = model.kernel.T @ x[rows].T + model.bias[:, None]
        top = p.max(axis=0)
        p -= top
        np.exp(np.maximum(p, -40, out=p), out=p)
        sums = p.sum(axis=0)
        p /= sums
        if likelihood is None:
            total += float((np.log(sums) + top).sum(dtype=np.float64))
        else:
            joint = p * likelihood[rows].T
            total -= float(np.log(joint.sum(axis=0)).sum(dtype=np.float64))
            p -= joint / joint.sum(axis=0)
        kernel += (p @ x[rows]).T
        bias += p.sum(axis=1)
    return total / len(x), Linear(kernel / len(x), bias / len(x))


def fit_logistic(
    x: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    start: Linear | None = None,
    *,
    are_likelihoods: bool = False,
) -> Linear:
    """Minimises the mean cross-entropy plus `penalty / 2` times the kernel's squared length.

    A rare class's penalty shrinks with its share, or it would never be predicted.
    If `targets` `[N, C]` are likelihoods, a row's loss is `-log(probabilities @ targets)` instead.
    The columns of `x` should be nearly centred and uncorrelated.
    """
    if not len(x):
        return Linear(x.T @ targets, targets.sum(axis=0))
    classes, counts = targets.shape[1], (1 / targets.sum(axis=1)) @ targets
    # Half an imagined row keeps the bias of a class that no row has finite.
    shares = ((counts + 0.5 / classes) / (len(x) + 0.5)).astype(np.float32)
    # In these units the curvature is about the same in every direction, so few steps are needed.
    variances = np.einsum("nk,nk->k", x, x) / len(x)
    curvature = np.append(variances, 1)[:, None] * (0.3 * shares + 0.03 / classes)
    penalties = np.float32(penalty) * np.minimum(classes * shares, 1)
    curvature[:-1] += penalties
    units = (curvature**-0.5).astype(np.float32)
    moments = 0 if are_likelihoods else np.vstack([x.T @ targets / len(x), shares])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.astype(np.float32).reshape(units.shape) * units
        model = Linear(weights[:-1], weights[-1])
        loss, gradient = loss_and_gradient(model, x, targets if are_likelihoods else None)
        pull = penalties * weights
        pull[-1] = 0
        loss += float(((pull / 2 - moments) * weights).sum(dtype=np.float64))
        # Its logarithm makes the tolerance a relative one, also where the classes are separable.
        loss, slope = max(loss, 0) + 1 / len(x), (np.vstack(gradient) + pull - moments) * units
        return np.log(loss), slope.ravel().astype(np.float64) / loss

    start = start or Linear(np.zeros_like(units[:-1]), np.log(shares))
    options = {"maxiter": 40, "maxcor": 5, "ftol": 5e-4, "gtol": 0}
    best = optimize.minimize(
        objective, (np.vstack(start) / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    weights = best.x.astype(np.float32).reshape(units.shape) * units
    return Linear(weights[:-1], weights[-1])
