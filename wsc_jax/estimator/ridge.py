"""Ridge regression that predicts each group of rows from all the others, exactly."""

import dataclasses
import functools

import numpy as np
from scipy.linalg.blas import strmm

from wsc_jax.estimator.comparing import climb
from wsc_jax.estimator.logistic import Linear, blocks
from wsc_jax.estimator.spaces import NEGLIGIBLE, Space, inverse_root


@dataclasses.dataclass(frozen=True, eq=False)
class Ridge:
    """Minimises the weighted mean squared error plus `strength` times `|kernel|^2`."""

    x: np.ndarray  # float32[N, K], nearly centred
    weights: np.ndarray  # float32[N], with a sum of 1. A row of weight 0 is only predicted.
    groups: np.ndarray  # int[N], numbered from 0
    strength: float
    covariance: np.ndarray | None = None  # of the weighted rows, if it is known already

    def weighted(self, weights: np.ndarray) -> "Ridge":
        shares = (weights / weights.sum()).astype(np.float32)
        return type(self)(self.x, shares, self.groups, self.strength)

    def fit(self, targets: np.ndarray) -> Linear:
        """The model of all rows, less their mean target."""
        weighted = self.weights[:, None] * (targets - self.weights @ targets)
        kernel = self._root @ (self._root.T @ (self.x.T @ weighted))
        return Linear(kernel, -self._mean @ kernel)

    def held_out(self, targets: np.ndarray) -> np.ndarray:
        """Each row's prediction by a fit without its group, less that fit's mean target."""
        predicted, mean = self.fit(targets).logits(self.x), self.weights @ targets
        for rows, inverse in self._blocks:
            own, weights = targets[rows] - mean, self.weights[rows][:, :, None]
            shift = weights / np.maximum(1 - weights.sum(axis=1, keepdims=True), NEGLIGIBLE)
            if rows.shape[1] == 1:
                predicted[rows] = inverse * predicted[rows] + (1 + shift - inverse) * own
                continue
            residual = own - predicted[rows]
            if rows.shape[1] > inverse.shape[1]:
                scaled = self._scaled(rows)
                residual += scaled @ (inverse @ (scaled.mT @ (weights * residual)))
            else:
                residual = inverse @ residual
            predicted[rows] = own - residual + shift.mT @ own
        return predicted

    @functools.cached_property
    def _blocks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Groups of one size, `int[G, size]`, and for each the inverse of its block of `I - H`."""
        sizes = np.bincount(self.groups) * (np.bincount(self.groups, self.weights) > 0)
        order, found = np.argsort(self.groups, kind="stable"), []
        for size in np.unique(sizes[sizes > 0]):
            members = order[sizes[self.groups[order]] == size].reshape(-1, size)
            parts = min(len(blocks(members.size, self.x.shape[1])), len(members))
            for rows in np.array_split(members, parts):
                hat = self._hat(rows)
                # A group that holds every label leaves nothing to learn from, and a singular block.
                rest = (1 + NEGLIGIBLE / 10) * np.eye(hat.shape[1], dtype=np.float32) - hat
                found.append((rows, 1 / rest if size == 1 else np.linalg.inv(rest)))
        return found

    def _hat(self, rows: np.ndarray) -> np.ndarray:
        """Each group's block of the hat matrix `H`; with more rows than axes, Woodbury's form."""
        scaled = self._scaled(rows)
        weighted = scaled * self.weights[rows][:, :, None]
        return weighted.mT @ scaled if rows.shape[1] > scaled.shape[2] else scaled @ weighted.mT

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        scaled = strmm(1, self._root, (self.x[rows.ravel()] - self._mean).T, trans_a=1).T
        return np.column_stack([scaled, np.ones(rows.size, np.float32)]).reshape(*rows.shape, -1)

    @functools.cached_property
    def _mean(self) -> np.ndarray:
        return self.weights @ self.x

    @functools.cached_property
    def _root(self) -> np.ndarray:
        covariance = (
            _covariance(self.x, self.weights) if self.covariance is None else self.covariance
        )
        return inverse_root(covariance, self.strength)


class DualRidge(Ridge):
    """The same regression, where `x` holds the kernel between every two rows."""

    def fit(self, targets: np.ndarray) -> Linear:
        solved = self._root @ (self._root.T @ (targets - self.weights @ targets))
        bias = solved.sum(axis=0) / self._of_ones.sum()
        return Linear(solved - np.outer(self._of_ones, bias), bias)

    def _hat(self, rows: np.ndarray) -> np.ndarray:
        root, ones = self._root[rows], self._of_ones[rows][:, :, None]
        inverse = root @ root.mT - ones * ones.mT / self._of_ones.sum()
        return np.eye(rows.shape[1], dtype=np.float32) - self._slack[rows][:, :, None] * inverse

    @functools.cached_property
    def _slack(self) -> np.ndarray:
        return np.float32(self.strength) / np.maximum(self.weights, np.float32(NEGLIGIBLE**2))

    @functools.cached_property
    def _root(self) -> np.ndarray:
        return inverse_root(self.x, self._slack)

    @functools.cached_property
    def _of_ones(self) -> np.ndarray:
        return self._root @ self._root.sum(axis=0)


def tuned_ridge(space: Space, targets: np.ndarray, known: np.ndarray, groups: np.ndarray) -> Ridge:
    """On the `known` rows, at the strength whose held-out predictions best follow their targets."""
    x, weights = space.coordinates, (known / known.sum()).astype(np.float32)
    variance = 1 - float(x.mean()) if space.is_dual else float(np.vdot(x, x)) / len(x)
    usual, wanted = variance / min(x.shape[1], known.sum()) / 2, targets[known] - weights @ targets
    covariance = None if space.is_dual else _covariance(x, weights)

    @functools.cache
    def ridge(power: int) -> Ridge:
        form = DualRidge if space.is_dual else Ridge
        return form(x, weights, groups, usual * 4**power, covariance)

    @functools.cache
    def fit(power: int) -> float:
        """The Gaussian log-likelihood, at the predictions' best scale."""
        predicted = ridge(power).held_out(targets)[known]
        lengths = float(np.linalg.norm(predicted) * np.linalg.norm(wanted)) + 1e-20
        correlation = np.clip(float(np.vdot(predicted, wanted)) / lengths, 0, 1 - NEGLIGIBLE)
        return -(wanted.size - len(wanted)) / 2 * float(np.log1p(-(correlation**2)))

    return ridge(climb(fit, least=-3))  # Below it, rounding would let a row's own target through.


def _covariance(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    used, mean = np.flatnonzero(weights), weights @ x
    parts = (used[part] for part in blocks(len(used), x.shape[1] // 8 + 1))
    scaled = ((x[rows] - mean) * np.sqrt(weights[rows, None]) for rows in parts)
    return np.asarray(sum(part.T @ part for part in scaled))
