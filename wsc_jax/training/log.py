"""A run's metrics: kept on the device between logging steps, then checked and written."""

import dataclasses
import io
import json
import math
import time
from collections.abc import Sequence
from typing import Any

import jax
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from wsc_jax.errors import NotFinite
from wsc_jax.training.run_folder import RunFolder
from wsc_jax.training.step import Metrics

Record = dict[str, Any]

UPLOAD_SECONDS = 30.0


@dataclasses.dataclass
class Log:
    """The part of a checkpoint that lets the metrics go on as if never interrupted."""

    history: list[Record] = dataclasses.field(default_factory=list)
    sums: dict[str, float] = dataclasses.field(default_factory=dict)  # since the last record
    count: int = 0
    last_loss: float | None = None

    def absorb(self, pending: Sequence[Metrics], last_step: int) -> None:
        """Fetches the metrics of the steps up to `last_step`. This waits for the devices."""
        for step, metrics in enumerate(jax.device_get(pending), last_step - len(pending) + 1):
            scalars = dict(zip(metrics.names, metrics.values.tolist(), strict=True))
            if not math.isfinite(scalars["train_loss"]):
                raise not_finite(f"The loss at step {step}", _broken_terms(scalars))
            for name, value in scalars.items():
                self.sums[name] = self.sums.get(name, 0.0) + value
            self.count += 1
            self.last_loss = scalars["train_loss"]

    def means(self) -> dict[str, float]:
        return {name: self.sums[name] / self.count for name in sorted(self.sums)}

    def take_means(self) -> dict[str, float]:
        means = self.means()
        self.sums, self.count = {}, 0
        return means

    def series(self, name: str) -> list[float]:
        return [record[name] for record in self.history if name in record]


def _broken_terms(scalars: dict[str, float]) -> list[str]:
    return [
        f"term {name.removeprefix('loss/')!r} is {value}"
        for name, value in scalars.items()
        if name.startswith("loss/") and not math.isfinite(value)
    ]


def not_finite(what: str, details: Sequence[str]) -> NotFinite:
    return NotFinite(
        f"{what} is not finite: {', '.join(details) or 'it overflows'}. The last good checkpoint, "
        "if any, is kept. Try a lower optimizer.learning_rate, or a lower weight for the term."
    )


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
