"""Compares a method, on a linear network, with a slow definition in NumPy."""

import flax.linen as nn
import jax
import numpy as np

from wsc_jax.labels import LabelKind
from wsc_jax.methods.base import Batch, Task

EXAMPLES, ROWS, CLASSES, FEATURES, EPOCHS, STEPS_PER_EPOCH = 16, 8, 3, 2, 20, 2
INDEX = np.array([9, 2, 14, 5, 0, 11, 7, 12], np.int32)
LABELED = [0, 1, 2, 4, 5, 7]
RATES = np.array([[0.6, 0.3, 0.1], [0.1, 0.5, 0.4], [0.2, 0.4, 0.4]])


class Linear(nn.Module):
    @nn.compact
    def __call__(self, inputs, train):
        return inputs @ self.param("w", nn.initializers.zeros, (FEATURES, CLASSES)), inputs


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


class Case:
    """A method with random parameters and one batch. Tests may edit `params` and `memory`."""

    def __init__(self, method, kind=LabelKind.NOISY, rates=RATES, **options):
        self.rng = rng = np.random.default_rng(0)
        task = Task(kind, CLASSES, EXAMPLES, ROWS, EPOCHS, np.full(CLASSES, 1 / 3), 1.0, rates)
        self.method = method(Linear, task, method.Options(**options))
        self.labels = rng.integers(CLASSES, size=ROWS)
        candidates = np.eye(CLASSES, dtype=bool)[self.labels]
        if kind.is_ambiguous:
            candidates |= rng.random(candidates.shape) < 0.3
        labeled = np.isin(np.arange(ROWS), LABELED)
        views = {name: rng.normal(size=(ROWS, FEATURES)) for name in self.method.view_names()}
        self.batch = Batch(views, candidates | ~labeled[:, None], labeled, INDEX)

        def start(batch):
            keys = dict.fromkeys(("params", "method"), jax.random.key(0))
            variables = self.method.init(keys, batch, 0)
            return variables.get("memory", {}), variables["params"]

        shapes = jax.eval_shape(start, self.batch)[1]
        self.params = jax.tree.map(lambda like: rng.normal(size=like.shape), shapes)
        self.memory = jax.tree.map(np.array, jax.jit(lambda b: start(b)[0])(self.batch))
        self._gradient = jax.jit(jax.value_and_grad(self._loss, has_aux=True))
        self._end_epoch = jax.jit(self._ended)

    def p(self, params, row, view="weak", network="network"):
        return softmax(self.batch.views[view][row] @ params[network]["w"])

    def check(self, definition, step=0):
        """Runs a step and returns its estimate.

        `definition(params, fixed)` is the loss, with `fixed` used wherever no gradient passes.
        """
        (loss, (estimate, memory)), gradient = self._gradient(
            self.params, self.memory, self.batch, step
        )
        np.testing.assert_allclose(loss, definition(self.params, self.params), rtol=1e-5, atol=1e-5)
        moved = jax.tree.map(np.copy, self.params)
        for leaf, found in zip(jax.tree.leaves(moved), jax.tree.leaves(gradient), strict=True):
            expected = np.zeros(leaf.shape)
            for at in np.ndindex(leaf.shape):
                for sign in (1, -1):
                    leaf[at] += sign * 1e-6
                    expected[at] += sign * definition(moved, self.params) / 2e-6
                    leaf[at] -= sign * 1e-6
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-5)
        self.memory = jax.tree.map(np.array, memory)
        return np.asarray(estimate)

    def end_epoch(self, step):
        self.memory = jax.tree.map(np.array, self._end_epoch(self.params, self.memory, step))

    def _loss(self, params, memory, batch, step):
        variables, rngs = {"params": params, "memory": memory}, {"method": jax.random.key(0)}
        objective, state = self.method.apply(variables, batch, step, rngs=rngs, mutable="memory")
        return sum(objective.terms.values()), (objective.estimate, state["memory"])

    def _ended(self, params, memory, step):
        variables = {"params": params, "memory": memory}
        return self.method.apply(variables, step, method="end_epoch", mutable="memory")[1]["memory"]
