"""The training loop: resume, step, log, evaluate, save."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from wsc_jax.errors import Interrupted
from wsc_jax.training import evaluate, hosts
from wsc_jax.training.checkpoint import Checkpoint, Checkpoints, from_arrays, to_arrays
from wsc_jax.training.log import Log, LogFiles, Record, not_finite
from wsc_jax.training.progress import Progress, warn_if_too_long_on_cpu
from wsc_jax.training.run_folder import RunFolder
from wsc_jax.training.sharding import Layout
from wsc_jax.training.step import Learner, Metrics, TrainState

logger = logging.getLogger(__name__)

LAST_EPOCHS = 5  # always evaluated, since results are quoted as their mean
STEPS_BEFORE_PROFILE = 3


@dataclasses.dataclass(frozen=True)
class Job:
    """All that the loop needs. The numbers are the config keys of the same names."""

    learner: Learner
    layout: Layout
    batches: Callable[[int, int], Iterator[Mapping[str, np.ndarray]]]  # from step, to step
    scored: Mapping[str, evaluate.Examples]  # each gives the metric "<name>_accuracy"
    watched: evaluate.Examples  # where vanished classes are looked for; may be one of `scored`
    class_names: tuple[str, ...]
    with_pretrained: Callable[[TrainState], TrainState]
    seed: int
    max_steps: int
    log_every: int
    eval_every: int
    checkpoint_every: int
    profile_steps: int


class Trainer:
    """Runs a job in a folder, from its newest checkpoint if it has one."""

    def __init__(self, job: Job, folder: RunFolder) -> None:
        self.job, self.folder = job, folder
        self.task = job.learner.method.task
        self.checkpoints = Checkpoints(folder)
        self.evaluator = evaluate.Evaluator(job.learner, job.layout)
        self.pending: list[Metrics] = []
        self.scores: dict[str, float] = {}
        self.scored_step = -1
        self.vanished: list[str] = []
        self.warned_of: set[str] = set()
        self.state, self.log, self.step = self._start()

    def _start(self) -> tuple[TrainState, Log, int]:
        job = self.job
        create = jax.jit(job.learner.initial_state, out_shardings=job.layout.replicated)
        seed = np.uint32(job.seed)
        checkpoint = hosts.on_first(lambda: self.checkpoints.latest(set_damaged_aside=True))
        if checkpoint is None:
            return job.with_pretrained(create(seed)), Log(), 0
        logger.info(f"Resuming from step {checkpoint.step}.")
        state = from_arrays(jax.eval_shape(job.learner.initial_state, seed), checkpoint.arrays)
        return job.layout.replicate(state), Log(**checkpoint.log), checkpoint.step

    def run(self) -> Record:
        """Trains to the end or to `max_steps`, and returns the results."""
        files: list[LogFiles] = []
        hosts.on_first(lambda: files.append(LogFiles(self.folder, self.log.history, self.step)))
        self._write = lambda record: hosts.on_first(lambda: files[0].add(record))
        stop = min(self.job.max_steps or self.task.total_steps, self.task.total_steps)
        try:
            if self.step < stop:
                self._train_until(stop)
            return self._results()
        finally:
            for log_files in files:  # Only the first host has any.
                log_files.flush()

    def _train_until(self, stop: int) -> None:
        job, layout = self.job, self.job.layout
        began = time.perf_counter()
        train_step = layout.compile_step(job.learner, self.state)
        compile_seconds = time.perf_counter() - began
        end_epoch = jax.jit(
            job.learner.end_epoch, out_shardings=layout.replicated, donate_argnums=0
        )
        progress = Progress(self.step, stop, self.task.batch_size)
        batches = layout.prefetch(progress.timed(job.batches(self.step, stop)))
        batch = next(batches)
        progress.restart()
        # A CPU has no device to keep busy, and must not queue minutes of work ahead of a signal.
        on_cpu = jax.default_backend() == "cpu"
        stop_signal = 0

        with hosts.stop_requests() as requested, contextlib.ExitStack() as profiler:
            while self.step < stop and not stop_signal:
                self._switch_profiler(profiler, self.step - progress.start)
                self.state, metrics = train_step(self.state, batch)
                self.pending.append(metrics)
                self.step += 1
                batch = next(batches, None)
                logs = self.step % job.log_every == 0 or self.step == self.task.total_steps
                if on_cpu or logs:
                    jax.block_until_ready(metrics)
                if on_cpu and self.step == progress.start + 1:
                    first = progress.speed(self.step)["seconds_per_step"]
                    warn_if_too_long_on_cpu(first, self.task.total_steps - self.step)
                if self.step % self.task.steps_per_epoch == 0:
                    self.state = end_epoch(self.state)
                if on_cpu or logs or jax.process_count() == 1:  # Asking other hosts is a wait.
                    stop_signal = requested()
                self._record_and_save(
                    progress, logs, must_save=self.step == stop or stop_signal > 0
                )
                if on_cpu or logs or self.step == stop:
                    progress.show(self.step, self._latest())
            stop_signal = requested()  # One that came during the last save must stop a sweep too.

        timing = {"compile_seconds": compile_seconds, **progress.speed(self.step)}
        hosts.on_first(lambda: self.folder.write_json("timing.json", timing))
        if stop_signal:
            raise Interrupted(
                f"Stopped on request and saved step {self.step}. Run the same command to continue.",
                stop_signal,
            )

    def _record_and_save(self, progress: Progress, logs: bool, must_save: bool) -> None:
        epoch, into_epoch = divmod(self.step, self.task.steps_per_epoch)
        is_due = epoch % self.job.eval_every == 0 or epoch > self.task.epochs - LAST_EPOCHS
        evaluates = into_epoch == 0 and is_due
        saves = must_save or self.step % self.job.checkpoint_every == 0
        if not (logs or evaluates or saves):
            return
        self.log.absorb(self.pending, self.step)
        self.pending = []
        with progress.timing("aside"):
            scalars = {
                **(self.log.take_means() if logs else {}),
                **(self._evaluate() if evaluates else {}),
            }
            if scalars:
                self.log.history.append(self._record(scalars))
                self._write(self.log.history[-1])
            if saves:
                hosts.on_first(self._save)

    def _record(self, scalars: Mapping[str, float]) -> Record:
        return {"step": self.step, "epoch": self.step / self.task.steps_per_epoch, **scalars}

    def _evaluate(self) -> dict[str, float]:
        def classes(examples: evaluate.Examples) -> np.ndarray:
            return self.evaluator.probabilities(self.state.variables, examples).argmax(axis=1)

        job, scores, watched = self.job, {}, None
        for name, examples in job.scored.items():
            predicted = classes(examples)
            scores[f"{name}_accuracy"] = examples.labels.agreement(predicted)
            watched = predicted if examples is job.watched else watched
        watched = classes(job.watched) if watched is None else watched
        missing = evaluate.vanished_classes(watched, self.task.class_shares)
        self.vanished = [job.class_names[index] for index in missing]
        # Early on, a network has not yet found every class.
        if self.step >= 0.1 * self.task.total_steps and not self.warned_of >= set(self.vanished):
            evaluate.warn_of_vanished(self.vanished, self.step / self.task.steps_per_epoch)
            self.warned_of.update(self.vanished)
        self.scores, self.scored_step = scores, self.step
        return scores

    def _save(self) -> None:
        arrays = to_arrays(self.state)
        for name, leaf in traverse_util.flatten_dict(arrays, sep="/").items():
            if np.isnan(leaf).any() or (name.startswith("params") and np.isinf(leaf).any()):
                raise not_finite(f"The state after step {self.step}", [f"see {name}"])
        self.checkpoints.save(Checkpoint(arrays, dataclasses.asdict(self.log)))

    def _latest(self) -> dict[str, float]:
        latest = {"loss": self.log.last_loss} if self.log.last_loss is not None else {}
        for name in self.job.scored:
            for record in reversed(self.log.history):
                if f"{name}_accuracy" in record:
                    latest[f"{name} accuracy"] = record[f"{name}_accuracy"]
                    break
        return latest

    def _switch_profiler(self, profiler: contextlib.ExitStack, steps_done: int) -> None:
        if not self.job.profile_steps or not hosts.is_first():
            return
        if steps_done == STEPS_BEFORE_PROFILE:
            profiler.enter_context(jax.profiler.trace(str(self.folder.path / "tensorboard")))
        elif steps_done == STEPS_BEFORE_PROFILE + self.job.profile_steps:
            jax.block_until_ready(self.state)
            profiler.close()

    def _results(self) -> Record:
        scores = self.scores if self.scored_step == self.step else self._evaluate()
        last = self.log.history[-1] if self.log.history else {}
        is_recorded = last.get("step") == self.step
        if not is_recorded:
            # Kept out of the history, so that a resumed run's log equals an unbroken one's.
            self._write(self._record({**self.log.means(), **scores}))
        results: dict[str, Any] = {
            "step": self.step,
            "finished": self.step == self.task.total_steps,
            "train_loss": self.log.last_loss,
            "vanished_classes": self.vanished,
        }
        for name, score in scores.items():
            series = self.log.series(name) + ([] if is_recorded and name in last else [score])
            results[name] = score
            results[f"{name}_last5"] = float(np.mean(series[-LAST_EPOCHS:]))
            results[f"{name}_best"] = max(series)
        return results
