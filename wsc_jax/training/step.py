"""The train state, and the pure functions that create it, advance it and predict from it."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import optax
from flax import struct, traverse_util
from flax.training import train_state
from jax import Array

from wsc_jax.data.feeds.placement import Placement
from wsc_jax.errors import UserError
from wsc_jax.methods.base import Batch, Method
from wsc_jax.methods.stages import Stage, Survey, lengths, stages_that_run

# "inputs", "candidates", "labeled" and "index", as a feed gives them. Where a stage draws a second
# batch, every second row belongs to that one.
RawBatch = Mapping[str, Array]
Function = TypeVar("Function", bound=Callable)
MUTABLE = ("batch_stats", "memory")
# Folded into the views' key where an epoch is otherwise, and beyond any epoch.
DRAWN_VIEWS, SURVEY_VIEWS, NEIGHBOURS = 2**31 - 1, 2**31 - 2, 2**31 - 3


class TrainState(train_state.TrainState):
    """Everything that changes during a run."""

    collections: dict[str, Any]  # batch statistics, the method's memory, and weights to draw by
    key: Array  # raw key data, from which each step's randomness is derived
    average: dict[str, Any]  # the moving average of `params`; empty if none is kept

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.collections}

    @property
    def model_variables(self) -> dict[str, Any]:
        """Those that predict."""
        return {**self.variables, "params": self.average or self.params}


class Metrics(struct.PyTreeNode):
    """A step's scalars in one array, which is one transfer instead of a dozen."""

    names: tuple[str, ...] = struct.field(pytree_node=False)
    values: Array


def _at_own_precision(function: Function) -> Function:
    """Traces a learner's method with its `matmul_precision`, unless the user has set JAX's."""

    @functools.wraps(function)
    def traced(learner: "Learner", *args: Any, **kwargs: Any) -> Any:
        chosen = jax.config.values["jax_default_matmul_precision"]
        with jax.default_matmul_precision(chosen or learner.matmul_precision):
            return function(learner, *args, **kwargs)

    return cast(Function, traced)


@dataclasses.dataclass(frozen=True, eq=False)
class Learner:
    """A method with its optimizer, its views and its starting point."""

    method: Method
    optimizer: optax.GradientTransformation
    schedule: optax.Schedule
    # (key, epoch, index, inputs, names) -> views; without names, the method's usual ones
    make_views: Callable[..., Mapping[str, Array]]
    evaluation_view: Callable[[Array], Array]
    example: jax.ShapeDtypeStruct  # of one input
    seed: int = 0  # draws the weights, the views and the method's randomness
    average_momentum: float = 0.0  # the share of the weights' average that a step keeps; 0 is none
    # The backbone's starting variables, by collection. Empty leaves them random.
    pretrained: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    epoch: int | None = None  # whose stage `train_step` belongs to; None is the longest stage
    neighbours: int = 0  # that come with each row, one of which gives its last strong view
    # "highest" for true float32 products. Left to itself, a GPU takes TF32 and a TPU bfloat16.
    matmul_precision: str | None = None

    @functools.cached_property
    def stages(self) -> tuple[Stage, ...]:
        return stages_that_run(self.method.plan_stages(), self.method.task.epochs)

    @property
    def stage(self) -> Stage:
        if self.epoch is not None:
            return self.stage_at(self.epoch)
        epochs = lengths(self.stages, self.method.task.epochs)
        return self.stages[epochs.index(max(epochs))]

    def stage_at(self, epoch: int) -> Stage:
        return next(stage for stage in reversed(self.stages) if stage.start <= epoch)

    def at_epoch(self, epoch: int) -> "Learner":
        return dataclasses.replace(self, epoch=epoch)

    def batch_shapes(self) -> dict[str, jax.ShapeDtypeStruct]:
        task = self.method.task
        size, classes = task.batch_size * (2 if self.stage.drawn_views else 1), task.num_classes
        shapes = {
            "inputs": jax.ShapeDtypeStruct((size, *self.example.shape), self.example.dtype),
            "candidates": jax.ShapeDtypeStruct((size, classes), bool),
            "labeled": jax.ShapeDtypeStruct((size,), bool),
            "index": jax.ShapeDtypeStruct((size,), jnp.int32),
        }
        if self.neighbours:
            shape = (size, self.neighbours, *self.example.shape)
            shapes["neighbours"] = jax.ShapeDtypeStruct(shape, self.example.dtype)
        return shapes

    def initial_state(self, seed: Array) -> TrainState:
        params_key, run_key = jax.random.split(jax.random.key(seed))
        step = jnp.zeros((), jnp.int32)
        rngs = {"params": params_key, "method": run_key, "dropout": run_key}
        variables = self.method.init(rngs, step, method=self._visit_stages)
        collections = {name: variables[name] for name in MUTABLE if name in variables}
        if any(stage.drawn_views for stage in self.stages):
            collections["draws"] = {"weights": jnp.ones(self.method.task.num_examples, jnp.float32)}
        state = TrainState.create(
            apply_fn=self.method.apply,
            params=variables["params"],
            tx=self.optimizer,
            collections=collections,
            key=jax.random.key_data(run_key),
            average=variables["params"] if self.average_momentum else {},
        )
        return state.replace(step=step)

    def _visit_stages(self, method: Method, step: Array) -> None:
        """Calls all that will be called, so that the state has one shape from start to end."""
        task = method.task

        def ones(count: int, tree: Any) -> Any:
            return jax.tree.map(lambda like: jnp.ones((count, *like.shape[1:]), like.dtype), tree)

        raw = ones(task.batch_size, self.batch_shapes())
        # Only the views' shape matters here, and tracing the real ones takes a while.
        view = self.evaluation_view(raw["inputs"])
        for number, stage in enumerate(self.stages):
            if not any(map(stage.has_the_step_of, self.stages[:number])):
                names = [self._view_names(stage), *filter(None, [stage.drawn_views])]
                batch, *drawn = (_batch(raw, dict.fromkeys(each, view)) for each in names)
                method.stage_objective(stage, batch, step, *drawn)
        for surveys in sorted({bool(each.survey) for each in self.stages if each.prepares_epochs}):
            known = Survey(method.survey(view) if surveys else None, *_labels(raw))
            method.begin_epoch(step, ones(task.num_examples, known))

    def _view_names(self, stage: Stage) -> tuple[str, ...]:
        return self.method.view_names() if stage.views is None else stage.views

    def with_pretrained(self, state: TrainState, placement: Placement) -> TrainState:
        """`state` with each of its backbones set to the pretrained variables."""

        def replaced(collection: str) -> Any:
            flat = traverse_util.flatten_dict(self.pretrained[collection])

            def leaf(path: tuple[Any, ...], value: Any) -> Any:
                if "backbone" not in path:
                    return value
                return placement.replicate(flat[path[path.index("backbone") + 1 :]].copy())

            return traverse_util.path_aware_map(leaf, state.variables[collection])

        variables = {**state.variables, **{name: replaced(name) for name in self.pretrained}}
        return state.replace(params=variables.pop("params"), collections=variables)

    @_at_own_precision
    def train_step(self, state: TrainState, raw: RawBatch) -> tuple[TrainState, Metrics]:
        stage, step_key = self.stage, jax.random.fold_in(_keys(state)[1], state.step)
        batch, *drawn = self._batches(state, raw)

        def losses(params: Any) -> tuple[Any, Any]:
            objective, collections = state.apply_fn(
                {"params": params, **state.collections},
                stage,
                batch,
                state.step,
                *drawn,
                method="stage_objective",
                mutable=list(state.collections),
                rngs={"method": step_key, "dropout": jax.random.fold_in(step_key, 1)},
            )
            logged = {f"loss/{name}": term for name, term in objective.terms.items()}
            logged = {"train_loss": sum(logged.values()), **logged, **objective.metrics}
            return dict(objective.terms), (collections, logged)

        grads, (collections, scalars) = gradient_of_sum(losses, state.params, stage.clipped)
        scalars["learning_rate"] = self.schedule(state.step)
        metrics = Metrics(tuple(scalars), jnp.array(list(scalars.values()), jnp.float32))
        state = state.apply_gradients(grads=grads, collections=collections)
        return self._with_average(state), metrics

    def _batches(self, state: TrainState, raw: RawBatch) -> list[Batch]:
        """The batch, and the drawn one if the stage has it."""
        stage, key = self.stage, _keys(state)[0]
        epoch = jnp.asarray(state.step) // self.method.task.steps_per_epoch
        drawn = []
        if stage.drawn_views:
            raw, second = (
                {name: x.reshape(-1, 2, *x.shape[1:])[:, half] for name, x in raw.items()}
                for half in (0, 1)
            )
            # An example may be drawn many times an epoch, so its views go by step and place.
            places = jnp.arange(len(second["index"]))
            own_key = jax.random.fold_in(key, DRAWN_VIEWS)
            views = self.make_views(
                own_key, state.step, places, second["inputs"], stage.drawn_views
            )
            is_wanted = state.collections["draws"]["weights"][second["index"]] > 0
            drawn = [_batch({**second, "labeled": second["labeled"] & is_wanted}, views)]
        names = self._view_names(stage)
        strong = [name for name in ("strong1", "strong2") if name in names and self.neighbours]
        own = tuple(name for name in names if name not in strong[-1:])
        views = self.make_views(key, epoch, raw["index"], raw["inputs"], own)
        if strong:
            inputs = _one_neighbour(key, epoch, raw)
            views = {**views, **self.make_views(key, epoch, raw["index"], inputs, (strong[-1],))}
        return [_batch(raw, views), *drawn]

    def _with_average(self, state: TrainState) -> TrainState:
        if not self.average_momentum:
            return state
        # Corrected as Adam's moments are, so that the starting weights have no share in it.
        rate = optax.tree.bias_correction(
            jnp.float32(1 - self.average_momentum), self.average_momentum, state.step
        )
        return state.replace(average=optax.incremental_update(state.params, state.average, rate))

    @_at_own_precision
    def survey(self, view: str, state: TrainState, first: Array, inputs: Array) -> Any:
        """The method's survey of `inputs`, which are the examples from index `first` on."""
        key, index = jax.random.fold_in(_keys(state)[0], SURVEY_VIEWS), jnp.arange(len(inputs))
        views = self.make_views(key, state.step, first + index, inputs, (view,))
        return state.apply_fn(state.variables, views[view], method="survey")

    @_at_own_precision
    def begin_epoch(
        self, state: TrainState, known: tuple[Any, Array, Array], draws: bool
    ) -> TrainState:
        weights, collections = state.apply_fn(
            state.variables,
            state.step,
            Survey(*known),
            method="begin_epoch",
            mutable=list(state.collections),
        )
        if draws:
            if weights is None or jnp.shape(weights) != (self.method.task.num_examples,):
                raise UserError(
                    "A stage of the method draws a second batch, so its begin_epoch must return "
                    "one weight for each example."
                )
            collections["draws"] = {"weights": weights.astype(jnp.float32)}
        return state.replace(collections=collections)

    @_at_own_precision
    def end_epoch(self, state: TrainState) -> TrainState:
        _, collections = state.apply_fn(
            state.variables, state.step, method="end_epoch", mutable=list(state.collections)
        )
        return state.replace(collections=collections)

    @_at_own_precision
    def predict(self, variables: Mapping[str, Any], inputs: Array) -> tuple[Array, Array]:
        """Class probabilities and features."""
        outputs: Any = self.method.apply(variables, self.evaluation_view(inputs), method="predict")
        return jax.nn.softmax(outputs[0]), outputs[1]


def gradient_of_sum(
    losses: Callable[[Any], tuple[dict[str, Array], Any]], params: Any, clipped: Mapping[str, float]
) -> tuple[Any, Any]:
    """The gradient of the terms' sum, with that of each `clipped` term cut to its length first."""

    def groups(params: Any) -> tuple[list[Any], Any]:
        terms, rest = losses(params)
        if missing := set(clipped) - set(terms):
            raise UserError(f"A stage clips {min(missing)!r}, but the method has no such term.")
        whole = sum(term for name, term in terms.items() if name not in clipped)
        return [whole, *(terms[name] for name in clipped)], rest

    values, pull_back, rest = jax.vjp(groups, params, has_aux=True)
    grads, *apart = (
        pull_back([jnp.full_like(value, at == chosen) for at, value in enumerate(values)])[0]
        for chosen in range(len(values))
    )
    for part, length in zip(apart, clipped.values(), strict=True):
        scale = length / jnp.maximum(optax.tree.norm(part), length)
        grads = optax.tree.add_scale(grads, scale, part)
    return grads, rest


def _keys(state: TrainState) -> Array:
    """One for the views, and one for the method."""
    return jax.random.split(jax.random.wrap_key_data(state.key))


def _one_neighbour(key: Array, epoch: Array, raw: RawBatch) -> Array:
    """Like a view, it is a function of the seed, the epoch and the row's index."""
    epoch_key = jax.random.fold_in(jax.random.fold_in(key, NEIGHBOURS), epoch)

    def choose(index: Array, neighbours: Array) -> Array:
        return jax.random.choice(jax.random.fold_in(epoch_key, index), neighbours)

    return jax.vmap(choose)(raw["index"], raw["neighbours"])


def _labels(raw: RawBatch) -> tuple[Array, Array]:
    return raw["candidates"], raw["labeled"]


def _batch(raw: RawBatch, views: Mapping[str, Array]) -> Batch:
    return Batch(views, *_labels(raw), raw["index"])
