"""Training an encoder's last blocks and a linear head on stored tokens."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from wsc_jax.estimator.head import Head
from wsc_jax.fit.fine_tuning.tokens import VIEWS, Tokens
from wsc_jax.models import transformer
from wsc_jax.models.flax_transformer import JaxOps
from wsc_jax.models.pretrained import Pretrained
from wsc_jax.progress import progress_bar

BATCH_SIZE, SMOOTHING = 32, 0.1
WARM_UP = 12  # steps; a first one at the full rate undoes what was pretrained
# At their peaks. A matrix moves by this share of its own norm, so one rate suits every encoder.
RATES = {"matrices": 0.014, "head": 3e-3, "rest": 6e-4}
MOMENTUM, MEMORY, DAMPING, STEPS_A_ROOT = 0.85, 0.9, 0.02, 12  # of `whitened_momentum`
FIRST_KEPT, LATER_KEPT = 2, 4  # in training, one patch in so many leaves a block

Params = dict[str, Any]  # each trained block by its name, and "linear", the head
Objective = Callable[[Array, Array, Array], Array]  # of a batch's logits, features and targets


def cross_entropy(logits: Array, features: Array, targets: Array) -> Array:
    return optax.softmax_cross_entropy(logits, optax.smooth_labels(targets, SMOOTHING)).mean()


@dataclasses.dataclass(frozen=True, eq=False)
class LastBlocks:
    """The blocks from number `depth` on. A ResNet's batch norm keeps its published statistics."""

    weights: Pretrained
    depth: int
    centre: np.ndarray  # [F], of the frozen features
    objective: Objective = cross_entropy
    views_a_step: int = 1  # of each image; a batch has all first views, then all second ones

    def start(self, head: Head) -> Params:
        params, bias = self.weights.variables["params"], head.logits(self.centre[None])[0]
        blocks = {name: params[name] for name in self.weights.blocks[self.depth :]}
        return {**blocks, "linear": {"kernel": np.float32(head.kernel), "bias": np.float32(bias)}}

    def parted(self, params: Params) -> tuple[Pretrained, Head]:
        variables = _with_blocks(self.weights.variables, params)
        head = Head(self.centre, **params["linear"])
        return dataclasses.replace(self.weights, variables=variables), head

    def train(
        self,
        params: Params,
        tokens: Tokens,
        rows: np.ndarray,
        targets: np.ndarray,
        offsets: np.ndarray,
        epochs: float,
        rng: np.random.Generator,
    ) -> tuple[Params, np.ndarray]:
        """The trained `params`, and each step's loss. `targets` and `offsets`, which are added to
        the logits, are `[N, C]` for all images, of which `rows` are trained on."""
        size = BATCH_SIZE // self.views_a_step
        steps = int(np.ceil(epochs * len(rows) / size))
        order = np.concatenate(
            [rng.permutation(rows) for _ in range(steps * size // len(rows) + 1)]
        )
        # An image comes back in another view.
        turns = rng.integers(VIEWS, size=len(targets))[order] + np.arange(len(order)) // len(rows)
        params = jax.tree.map(jnp.array, params)
        state, losses = _optimizer().init(params), []
        with progress_bar(steps, "Fine-tuning", "steps") as bar:
            for step in range(steps):
                part = slice(step * size, (step + 1) * size)
                batch = np.tile(order[part], self.views_a_step)
                views = (turns[part] + np.arange(self.views_a_step)[:, None]).ravel() % VIEWS
                x = tokens.read(batch, views)
                if self.weights.is_transformer:  # Shuffled, so that any first few are a fair draw.
                    draws = rng.random(x.shape[:2]) * (np.arange(x.shape[1]) > 0)
                    x = x[np.arange(len(x))[:, None], draws.argsort(axis=1)]
                rate = min((step + 1) / WARM_UP, (steps - step) / max(steps - WARM_UP, WARM_UP))
                inputs = (self._frozen, x, np.float32(targets[batch]), offsets[batch], rate)
                params, state, loss = self._step(params, state, *inputs)
                losses.append(float(loss))
                bar.update()
        return jax.device_get(params), np.array(losses)

    def logits(self, params: Params, tokens: Tokens, rows: np.ndarray) -> np.ndarray:
        """`[len(rows), C]`, from every patch of the images themselves."""
        params = jax.device_put(params)
        batches = np.resize(rows, (-(-len(rows) // BATCH_SIZE), BATCH_SIZE))
        logits = [np.asarray(self._whole(params, self._frozen, tokens.read(x))) for x in batches]
        return np.concatenate(logits)[: len(rows)]

    @functools.cached_property
    def _frozen(self) -> Any:
        return jax.device_put(self.weights.variables)

    @functools.cached_property
    def _whole(self) -> Callable[..., Array]:
        return jax.jit(lambda *inputs: self._apply(*inputs, drops=False)[0])

    @functools.cached_property
    def _step(self) -> Callable[..., Any]:
        def loss_of(params: Params, frozen: Any, x: Array, targets: Array, offsets: Array) -> Array:
            logits, features = self._apply(params, frozen, x, drops=True)
            return self.objective(logits + offsets, features, targets)

        def step(params: Params, state: Any, *inputs: Any) -> Any:
            loss, gradient = jax.value_and_grad(loss_of)(params, *inputs[:-1])
            updates, state = _optimizer().update(gradient, state, params)
            return optax.tree.add_scale(params, -inputs[-1], updates), state, loss

        return jax.jit(step, donate_argnums=(0, 1))

    def _apply(self, params: Params, frozen: Any, x: Array, *, drops: bool) -> tuple[Array, Array]:
        weights, variables, x = self.weights, _with_blocks(frozen, params), x.astype(jnp.float32)
        if weights.is_transformer:
            ops, patches, last = JaxOps(weights.architecture), x.shape[1], transformer.DEPTH - 1
            for number in range(self.depth, last):
                kept = 1 + patches // (FIRST_KEPT if number == self.depth else LATER_KEPT)
                x = transformer.block(
                    ops, params[f"block{number}"], x, kept=kept if drops else None
                )
            features = weights.features_after(variables["params"], x, last)
        else:
            features = weights.features(variables, x / 255)
        features -= self.centre
        return features @ params["linear"]["kernel"] + params["linear"]["bias"], features


def _with_blocks(variables: Any, params: Params) -> dict[str, Any]:
    blocks = {name: params.get(name, each) for name, each in variables["params"].items()}
    return {**variables, "params": blocks}


def _optimizer() -> optax.GradientTransformation:
    def kind(path: Any, leaf: Array) -> str:
        return "head" if path[0].key == "linear" else "matrices" if leaf.ndim > 1 else "rest"

    whitened = optax.chain(whitened_momentum(), optax.scale_by_trust_ratio())
    rules = {
        name: optax.chain(
            whitened if name == "matrices" else optax.scale_by_adam(b2=0.99), optax.scale(rate)
        )
        for name, rate in RATES.items()
    }
    kinds = functools.partial(jax.tree.map_with_path, kind)
    return optax.chain(optax.clip_by_global_norm(1.0), optax.partition(rules, kinds))


def whitened_momentum() -> optax.GradientTransformation:
    """Momentum times `(sum G G')^(-1/2)` on each matrix's shorter side: a one-sided Shampoo
    (Gupta et al., 2018). A few directions swamp a pretrained encoder's gradients, and under Adam
    the others hardly move in a few hundred steps."""

    def wide(x: Array) -> Array:
        x = x.reshape(-1, x.shape[-1])
        return x.T if len(x) > x.shape[1] else x

    def inverse_root(gram: Array) -> Array:
        values, vectors = jnp.linalg.eigh(gram)
        return vectors * (values.clip(0) + DAMPING * values.mean() + 1e-20) ** -0.5 @ vectors.T

    def whitened(x: Array, root: Array) -> Array:
        flat = x.reshape(-1, x.shape[-1])
        return (flat @ root if len(flat) > flat.shape[1] else root @ flat).reshape(x.shape)

    def init(params: Any) -> Any:
        squares = functools.partial(jax.tree.map, lambda x: jnp.zeros((len(wide(x)),) * 2))
        return jnp.int32(0), optax.tree.zeros_like(params), squares(params), squares(params)

    def update(gradient: Any, state: Any, params: Any = None) -> Any:
        step, momentum, grams, roots = state
        momentum = optax.tree.add_scale(gradient, MOMENTUM, momentum)
        grams = jax.tree.map(lambda old, g: MEMORY * old + wide(g) @ wide(g).T, grams, gradient)
        is_due = (step % STEPS_A_ROOT == 0) | (step == 3)  # The first root knows a single batch.
        roots = jax.lax.cond(is_due, lambda: jax.tree.map(inverse_root, grams), lambda: roots)
        return jax.tree.map(whitened, momentum, roots), (step + 1, momentum, grams, roots)

    return optax.GradientTransformation(init, update)
