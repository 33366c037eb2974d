"""How fast a run goes, and how long it has left."""

import contextlib
import logging
import time
from collections.abc import Iterator

import jax

from wsc_jax.training.loop import Observer, Training

logger = logging.getLogger(__name__)

TOO_LONG_ON_CPU = 2 * 3600


class ShowProgress(Observer):
    """Logs the step, the latest loss and accuracies, the rate and the time left."""

    @contextlib.contextmanager
    def around(self, training: Training) -> Iterator[None]:
        self._start, self._began = training.step, 0.0
        yield
        if self._began:
            self._show(training)

    def glance(self, training: Training) -> None:
        if not self._began:
            self._shown, self._stop = time.perf_counter(), training.stop
            self._began = self._shown - training.stepping_seconds
            if jax.default_backend() == "cpu":
                left = training.task.total_steps - training.step
                _warn_if_too_long(left * training.stepping_seconds / (training.step - self._start))
        if training.step < training.stop:
            self._show(training)

    def _show(self, training: Training) -> None:
        """Every five seconds at first, every minute in the end, and at the last step."""
        now, step, stop = time.perf_counter(), training.step, self._stop
        if step != stop and now - self._shown < min(max(5, (now - self._began) / 20), 60):
            return
        self._shown, rate = now, (step - self._start) / (now - self._began)
        figures = "".join(f"  {name} {value:.4g}" for name, value in _latest(training).items())
        logger.info(
            f"step {step}/{stop}{figures}  {rate * training.task.batch_size:,.0f} examples/s  "
            f"{duration((stop - step) / rate)} left"
        )


def _latest(training: Training) -> dict[str, float]:
    log = training.log
    latest = {} if log.last_loss is None else {"loss": log.last_loss}
    for record in log.history:
        latest |= {k.replace("_", " "): v for k, v in record.items() if k.endswith("_accuracy")}
    return latest


def _warn_if_too_long(seconds: float) -> None:
    if seconds > TOO_LONG_ON_CPU:
        logger.warning(
            f"On this CPU the whole recipe will take about {duration(seconds)}; "
            "it is meant for a GPU or TPU. For a run of minutes, try configs/fashion_nll.py, "
            "configs/fashion_pll.py or configs/digits_nll.py."
        )


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"
