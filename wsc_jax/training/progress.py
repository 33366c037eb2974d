"""How fast a run goes, and how long it has left."""

import collections
import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from typing import Any

logger = logging.getLogger(__name__)

TOO_LONG_ON_CPU = 2 * 3600


class Progress:
    def __init__(self, start: int, stop: int, batch_size: int) -> None:
        self.start, self.stop, self.batch_size = start, stop, batch_size
        self.restart()

    def restart(self) -> None:
        self.began = self.shown = time.perf_counter()
        self.seconds: dict[str, float] = collections.defaultdict(float)

    @contextlib.contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[activity] += time.perf_counter() - began

    def timed(self, batches: Iterator[Any]) -> Iterator[Any]:
        """`batches`, with the time spent waiting for each counted as input."""
        while True:
            with self.timing("input"):
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def show(self, step: int, latest: Mapping[str, float]) -> None:
        """Logs one line, every five seconds at first and every minute in the end."""
        now = time.perf_counter()
        elapsed = now - self.began
        if now - self.shown < min(max(5, elapsed / 20), 60) and step != self.stop:
            return
        self.shown = now
        rate = (step - self.start) / elapsed
        figures = "".join(f"  {name} {value:.4g}" for name, value in latest.items())
        logger.info(
            f"step {step}/{self.stop}{figures}  {rate * self.batch_size:,.0f} examples/s  "
            f"{duration((self.stop - step) / rate)} left"
        )

    def speed(self, step: int) -> dict[str, float]:
        """Seconds per step without evaluation and saving, and the share spent waiting for input."""
        training = time.perf_counter() - self.began - self.seconds["aside"]
        return {
            "steps": step - self.start,
            "seconds_per_step": training / (step - self.start),
            "input_wait_share": self.seconds["input"] / training,
        }


def warn_if_too_long_on_cpu(seconds_per_step: float, steps: int) -> None:
    if seconds_per_step * steps > TOO_LONG_ON_CPU:
        logger.warning(
            f"On this CPU the whole recipe will take about {duration(seconds_per_step * steps)}; "
            "it is meant for a GPU or TPU. For a run of minutes, try configs/fashion_nll.py, "
            "configs/fashion_pll.py or configs/digits_nll.py."
        )


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"
