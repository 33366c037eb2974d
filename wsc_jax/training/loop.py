"""The training loop, and the contract of the observers that watch it."""

import contextlib
import functools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from wsc_jax.data.feeds.base import Advance, Feed
from wsc_jax.training import hosts
from wsc_jax.training.epochs import Epochs, weights_to_draw_by
from wsc_jax.training.log import Log
from wsc_jax.training.model import Model
from wsc_jax.training.step import Learner, Metrics, TrainState

MOST_PENDING = 1000  # dispatches whose metrics stay on the device
SECONDS_A_DISPATCH_ON_CPU = 0.5


class Training:
    """A run in progress, as observers see it.

    Attributes:
      task: the run's sizes, such as `steps_per_epoch` and `total_steps`.
      step: the number of steps taken.
      stop: the step at which the loop ends. An observer may lower it, to `step` at the least.
    """

    def __init__(self, learner: Learner, feed: Feed) -> None:
        self.learner, self.feed, self.task = learner, feed, learner.method.task
        self.step, self.stop = 0, self.task.total_steps
        self.log, self.epochs = Log(), Epochs(learner, feed)
        self.compile_seconds = 0.0
        self.stepping_seconds = 0.0  # since this process began, without what observers took

    @functools.cached_property
    def state(self) -> TrainState:
        """A new state, unless an observer has put a restored one here. Each step consumes it."""
        return self.epochs.new_state(self.learner.seed)

    def model(self) -> Model:
        """A copy of the model as it is now."""
        variables = jax.tree.map(np.array, self.state.model_variables)
        return Model(self.learner, variables, self.step, list(map(dict, self.log.history)))

    def record(self, scalars: Mapping[str, float]) -> None:
        """Adds numbers to this step's line of the history."""
        if not self.log.history or self.log.history[-1]["step"] != self.step:
            self.log.history.append(self.new_record())
        self.log.history[-1].update({name: float(value) for name, value in scalars.items()})

    def new_record(self) -> dict[str, float]:
        return {"step": self.step, "epoch": self.step / self.task.steps_per_epoch}


class Observer:
    """Watches a run. Every host calls the same observers, in the order in which they are given."""

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        """Entered before the first step, and left after the last one or on an error."""
        yield

    def is_due(self, training: Training, step: int) -> bool:
        """Whether to `observe` after `step` steps; by default, at the end of each epoch.

        It is also asked about steps to come, and all hosts must give the same answer.
        """
        observes = type(self).observe is not Observer.observe
        return observes and step % training.task.steps_per_epoch == 0

    def observe(self, training: Training) -> None:
        """Called when due, after the devices have caught up."""

    def glance(self, training: Training) -> None:
        """Called after every dispatch, while the devices may still be busy. Keep it quick."""


def train(learner: Learner, feed: Feed, observers: Iterable[Observer] = ()) -> Model:
    """Trains `learner` on the batches of `feed` to the end of its schedule."""
    training, observers = Training(learner, feed), tuple(observers)
    with contextlib.ExitStack() as stack:
        for observer in observers:
            stack.enter_context(observer.around(training))
        if training.step < training.stop:
            _take_steps(training, observers)
    return training.model()


def _take_steps(training: Training, observers: Sequence[Observer]) -> None:
    learner, feed, on_cpu = training.learner, training.feed, jax.default_backend() == "cpu"
    _ = training.state  # Made here, so that it does not count as stepping.
    compiled_for = None
    pending: list[tuple[Metrics, int]] = []

    while training.step < training.stop:
        epoch, into_epoch = divmod(training.step, training.task.steps_per_epoch)
        stage = learner.stage_at(epoch)
        if not into_epoch and (stage.prepares_epochs or stage.restarts):
            began = time.perf_counter()
            training.log.absorb(pending, training.step)  # A broken loss is the cause to report.
            training.state = training.epochs.begin(training.state, epoch)
            training.stepping_seconds += time.perf_counter() - began
        if compiled_for is None or not stage.has_the_step_of(compiled_for):
            advance, compiled_for = _compile(training, learner.at_epoch(epoch)), stage
            most = 1 if on_cpu else feed.most_steps

        began = time.perf_counter()
        count = _steps_to_next_pause(training, observers, most)
        training.state, metrics = advance(training.state, training.step, count)
        training.step += count
        pending.append((metrics, count))
        if on_cpu:  # It has no device to keep busy, and must not queue minutes ahead of a signal.
            jax.block_until_ready(metrics)
            affordable = SECONDS_A_DISPATCH_ON_CPU * count / (time.perf_counter() - began)
            most = min(hosts.gather(int(np.clip(affordable, 1, feed.most_steps))))
        if training.step % training.task.steps_per_epoch == 0:
            training.state = training.epochs.end(training.state)
        if len(pending) == MOST_PENDING or _is_pause(training, observers, training.step):
            training.log.absorb(pending, training.step)
        training.stepping_seconds += time.perf_counter() - began

        for observer in observers:
            observer.glance(training)
        if _is_pause(training, observers, training.step):  # A glance may have moved the stop.
            training.log.absorb(pending, training.step)
            for observer in observers:
                if observer.is_due(training, training.step):
                    observer.observe(training)


def _compile(training: Training, learner: Learner) -> Advance:
    began = time.perf_counter()
    weights = (lambda: weights_to_draw_by(training.state)) if learner.stage.drawn_views else None
    advance = training.feed.compile(
        learner.train_step, training.state, training.step, training.stop, weights
    )
    training.compile_seconds += time.perf_counter() - began
    return advance


def _is_pause(training: Training, observers: Sequence[Observer], step: int) -> bool:
    return step >= training.stop or any(each.is_due(training, step) for each in observers)


def _steps_to_next_pause(training: Training, observers: Sequence[Observer], most: int) -> int:
    per_epoch = training.task.steps_per_epoch
    most = min(most, per_epoch - training.step % per_epoch)
    pauses = (n for n in range(1, most) if _is_pause(training, observers, training.step + n))
    return next(pauses, most)
