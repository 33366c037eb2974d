"""Logistic regression on soft targets."""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from wsc_jax.estimator.head import Head as Head

MOST_STEPS = 40
VALUES_AT_ONCE = 2**18  # so that a block's logits stay in the processor's cache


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


def loss_and_gradient(
    model: Linear,
    x: np.ndarray,
    likelihood: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> tuple[float, Linear]:
    """The mean over rows of `logsumexp(logits)`, less that of `logits + log(likelihood)`."""
    count, step = len(x), max(VALUES_AT_ONCE // len(model.bias), 512)
    total, kernel, bias = 0.0, np.zeros_like(model.kernel), np.zeros_like(model.bias)
    for start in range(0, count, step):
        block = x[start : start + step]
        p = model.kernel.T @ block.T + model.bias[:, None]
        if offset is not None:
            p += offset[start : start + step].T
        top = p.max(axis=0)
        p -= top
        np.exp(np.maximum(p, -40, out=p), out=p)
        sums = p.sum(axis=0)
        p /= sums
        if likelihood is None:
            total += float((np.log(sums) + top).sum(dtype=np.float64))
        else:
            joint = p * likelihood[start : start + step].T
            total -= float(np.log(joint.sum(axis=0)).sum(dtype=np.float64))
            p -= joint / joint.sum(axis=0)
        kernel += (p @ block).T
        bias += p.sum(axis=1)
    return total / count, Linear(kernel / count, bias / count)


def fit_logistic(
    x: np.ndarray,
    variances: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    start: Linear | None = None,
    likelihood: np.ndarray | None = None,
    tolerance: float = 2e-4,
    offset: np.ndarray | None = None,
) -> Linear:
    """Minimises the mean cross-entropy plus `penalty / 2` times the kernel's squared length.

    With `likelihood` `[N, C]`, a row's loss is instead `-log(probabilities @ likelihood)`. A fixed
    `offset` `[N, C]` is added to the logits. The columns of `x` should be nearly uncorrelated, with
    these `variances`.
    """
    classes = targets.shape[1]
    # Half an imagined row keeps the bias of a class that no row has finite.
    shares = ((targets.sum(axis=0) + 0.5 / classes) / (len(x) + 0.5)).astype(np.float32)
    # In these units the curvature is about the same in every direction, so few steps are needed.
    curvature = np.append(variances, 1)[:, None] * (0.3 * shares + 0.03 / classes)
    curvature[:-1] += penalty
    units = (curvature**-0.5).astype(np.float32)
    moments = np.vstack([x.T @ targets / len(x), shares]) * (likelihood is None)
    # It moves no weight, but the tolerance is relative to the loss.
    constant = 0.0 if offset is None else float(np.vdot(offset, targets)) / len(x)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.astype(np.float32).reshape(units.shape) * units
        model = Linear(weights[:-1], weights[-1])
        loss, gradient = loss_and_gradient(model, x, likelihood, offset)
        pull = penalty * weights
        pull[-1] = 0
        loss += float(((pull / 2 - moments) * weights).sum(dtype=np.float64)) - constant
        return loss, ((np.vstack(gradient) + pull - moments) * units).ravel().astype(np.float64)

    start = start or Linear(np.zeros_like(units[:-1]), np.log(shares))
    options = {"maxiter": MOST_STEPS, "maxcor": 5, "ftol": tolerance, "gtol": 0}
    best = optimize.minimize(
        objective, (np.vstack(start) / units).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    weights = best.x.astype(np.float32).reshape(units.shape) * units
    return Linear(weights[:-1], weights[-1])
