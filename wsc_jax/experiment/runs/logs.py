"""What a run reports: `metrics.jsonl`, TensorBoard's events, its summary, timing and profile."""

import contextlib
import io
import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wsc_jax.files import FORMAT_VERSION
from wsc_jax.store.folder import RunFolder, json_bytes
from wsc_jax.store.written import publish
from wsc_jax.training import hosts
from wsc_jax.training.evaluate import Evaluate
from wsc_jax.training.log import Record
from wsc_jax.training.loop import Observer, Training

UPLOAD_SECONDS = 30.0
STEPS_BEFORE_PROFILE = 3


class WriteLogs(Observer):
    """Writes what the observers before it have recorded."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._files: LogFiles  # on the first host only
        self._written = 0

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        def open_files() -> None:
            self._files = LogFiles(self.folder, training.log.history, training.step)

        hosts.on_first(open_files)
        self._written = len(training.log.history)
        try:
            yield
        finally:
            if hosts.is_first():
                self._files.flush()

    def is_due(self, training: Training, step: int) -> bool:
        return len(training.log.history) > self._written

    def observe(self, training: Training) -> None:
        for record in training.log.history[self._written :]:
            self.write(record)
        self._written = len(training.log.history)

    def write(self, record: Record) -> None:
        hosts.on_first(lambda: self._files.add(record))


class LogFiles:
    """`metrics.jsonl` and the TensorBoard events, taken back to `history` when opened.

    An object store cannot append, and limits how often an object changes. There, the files are
    kept in memory and uploaded whole now and then.
    """

    def __init__(self, folder: RunFolder, history: Sequence[Record], step: int) -> None:
        self.folder = folder
        self.events = f"tensorboard/events.out.tfevents.{time.time():.6f}.wsc"
        lines = b"".join(map(_line, history))
        self.contents = {"metrics.jsonl": bytearray(lines), self.events: bytearray()}
        self.uploaded = time.monotonic()
        folder.write("metrics.jsonl", lines)
        with folder.writing("tensorboard"):
            (folder.path / "tensorboard").mkdir(exist_ok=True)
        self._event(file_version="brain.Event:2")
        # Tells TensorBoard to forget what an interrupted run logged past its checkpoint.
        self._event(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def add(self, record: Record) -> None:
        self._append("metrics.jsonl", _line(record))
        values = [Summary.Value(tag=k, simple_value=v) for k, v in record.items() if k != "step"]
        self._event(step=record["step"], summary=Summary(value=values))
        if time.monotonic() - self.uploaded > UPLOAD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self.folder.is_remote:
            for name, content in self.contents.items():
                self.folder.write(name, bytes(content))
        self.uploaded = time.monotonic()

    def _append(self, name: str, content: bytes) -> None:
        if self.folder.is_remote:
            self.contents[name] += content
        else:
            self.folder.append(name, content)

    def _event(self, **fields: Any) -> None:
        framed = io.BytesIO()
        RecordWriter(framed).write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._append(self.events, framed.getvalue())


def _line(record: Record) -> bytes:
    return (json.dumps(record) + "\n").encode()


class Summarise(Observer):
    """Ends a run with `summary.json`, which `more` adds to, and keeps that as `summary`."""

    def __init__(
        self,
        folder: RunFolder,
        evaluate: Evaluate,
        logs: WriteLogs,
        more: Callable[[Training], dict[str, Any]],
    ) -> None:
        self.folder, self.evaluate, self.logs, self.more = folder, evaluate, logs, more
        self.summary: dict[str, Any] = {}

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        yield
        log, scores = training.log, self.evaluate.scores(training)
        if not log.history or log.history[-1]["step"] != training.step:
            # Kept out of the history, so that a resumed run's log equals an unbroken one's.
            self.logs.write({**training.new_record(), **log.means(), **scores})
        self.summary = {
            "format_version": FORMAT_VERSION,
            "step": training.step,
            "finished": training.step == training.task.total_steps,
            "train_loss": log.last_loss,
            **self.evaluate.results(training),
            **self.more(training),
        }
        hosts.on_first(lambda: self.folder.write_json("summary.json", self.summary))


class WriteTiming(Observer):
    """Ends with `timing.json`: a step's time without evaluation and saving, since this start."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        start = training.step
        yield
        if steps := training.step - start:
            timing = {
                "compile_seconds": training.compile_seconds,
                "steps": steps,
                "seconds_per_step": training.stepping_seconds / steps,
                "input_wait_share": training.feed.seconds_waited / training.stepping_seconds,
            }
            hosts.on_first(lambda: publish(self.folder, "timing.json", json_bytes(timing)))


class Profile(Observer):
    """Traces so many steps, after the first few, for TensorBoard's profiler."""

    def __init__(self, folder: RunFolder, steps: int) -> None:
        self.folder, self.steps = folder, steps

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        self._first = training.step + STEPS_BEFORE_PROFILE
        with contextlib.ExitStack() as self._tracing:
            yield

    def is_due(self, training: Training, step: int) -> bool:
        return self.steps > 0 and step in (self._first, self._first + self.steps)

    def observe(self, training: Training) -> None:
        if training.step > self._first:
            self._tracing.close()
        elif hosts.is_first():
            self._tracing.enter_context(jax.profiler.trace(str(self.folder.path / "tensorboard")))
