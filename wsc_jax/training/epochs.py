"""What a method's stage asks for between two epochs: a survey, weights to draw by, a restart."""

import functools
from typing import Any

import jax
import numpy as np
import optax
from flax import traverse_util

from wsc_jax.data.feeds import Feed
from wsc_jax.errors import UserError
from wsc_jax.methods.stages import Stage
from wsc_jax.training.log import not_finite
from wsc_jax.training.step import Learner, TrainState

MOMENTS = (optax.TraceState, optax.ScaleByAdamState)


class Epochs:
    """Begins and ends epochs.

    An epoch is begun just before its first step, so after any checkpoint of the step before. A run
    that resumes from there begins it again, with the same result.
    """

    def __init__(self, learner: Learner, feed: Feed) -> None:
        self.learner, self.feed = learner, feed
        placed = functools.partial(jax.jit, out_shardings=feed.placement.replicated)
        self._create = placed(learner.initial_state)
        self._survey = placed(learner.survey, static_argnums=0)
        self._begin = placed(learner.begin_epoch, donate_argnums=0, static_argnums=2)
        self.end = placed(learner.end_epoch, donate_argnums=0)

    def new_state(self, seed: int) -> TrainState:
        return self.learner.with_pretrained(self._create(np.uint32(seed)), self.feed.placement)

    def begin(self, state: TrainState, epoch: int) -> TrainState:
        stage = self.learner.stage_at(epoch)
        if stage.prepares_epochs:
            outputs = self._survey_all(state, stage.survey) if stage.survey else None
            labels = (np.asarray(self.feed.columns[name]) for name in ("candidates", "labeled"))
            known = self.feed.placement.replicate((outputs, *labels))
            state = self._begin(state, known, bool(stage.drawn_views))
        if stage.restarts and epoch == stage.start > 0:
            state = self._restarted(state, stage)
        return state

    def _survey_all(self, state: TrainState, view: str) -> Any:
        feed = self.feed
        parts = [
            self._survey(view, state, np.int32(number * feed.batch_size), inputs)
            for number, inputs in enumerate(feed.in_order(feed.inputs))
        ]
        count = feed.inputs.shape[0]
        return jax.tree.map(lambda *each: np.concatenate(each)[:count], *jax.device_get(parts))

    def _restarted(self, state: TrainState, stage: Stage) -> TrainState:
        seed = np.random.default_rng([self.learner.seed, stage.start]).integers(2**32)
        new = self.new_state(int(seed))
        names = {name for path in traverse_util.flatten_dict(state.params) for name in path}
        if missing := set(stage.restarts) - names:
            raise UserError(f"A stage restarts {min(missing)!r}, but no submodule has that name.")

        def renewed(old: Any, fresh: Any) -> Any:
            def leaf(path: Any, kept: Any, other: Any) -> Any:
                # A copy, since a step cannot consume an array that the state holds twice.
                return other.copy() if any(key.key in stage.restarts for key in path) else kept

            return jax.tree.map_with_path(leaf, old, fresh)

        collections = {
            name: renewed(old, new.collections[name]) if name == "batch_stats" else old
            for name, old in state.collections.items()
        }
        opt_state = jax.tree.map(
            lambda old, fresh: fresh if isinstance(old, MOMENTS) else old,
            state.opt_state,
            new.opt_state,
            is_leaf=lambda node: isinstance(node, MOMENTS),
        )
        return state.replace(
            params=renewed(state.params, new.params),
            average=state.average and renewed(state.average, new.params),
            collections=collections,
            opt_state=opt_state,
        )


def weights_to_draw_by(state: TrainState) -> np.ndarray:
    """Those of the epoch that `state` is in, on the host."""
    weights = np.asarray(state.collections["draws"]["weights"])
    if not np.isfinite(weights).all():
        raise not_finite("The draw of a second batch", ["see the weights from begin_epoch"])
    if (weights < 0).any():
        raise UserError("The method's begin_epoch gave a negative weight. Give 0 to skip a row.")
    return weights
