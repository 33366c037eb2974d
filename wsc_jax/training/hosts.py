"""Agreement between the processes of a run. With one process, none of it communicates."""

import contextlib
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from wsc_jax.errors import TrainingError, UserError

T = TypeVar("T")


def connect(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the other processes. Without a coordinator, asks the cluster where they are."""
    # JAX's own SIGTERM handling would compete with `stop_requests`.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UserError(
                f"--distributed found no cluster ({error}). Outside a TPU pod or a Slurm job, "
                "give --coordinator, --num_processes and --process_id instead."
            ) from error
    else:
        is_local = coordinator.startswith(("127.", "localhost:", "[::1]"))
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if is_local else None,
        )
    gather(None)  # Opens the connections now, before slow work lets the hosts drift apart.


def is_first() -> bool:
    return jax.process_index() == 0


def gather(value: T) -> list[T]:
    """Every host's small `value`, in order of host."""
    if jax.process_count() == 1:
        return [value]
    data = pickle.dumps(value)
    size = int(multihost_utils.process_allgather(np.int32(len(data))).max())
    rows = multihost_utils.process_allgather(_words(data, size))
    return [pickle.loads(row.tobytes()) for row in rows]


def on_first(function: Callable[[], T]) -> T:
    """Runs `function` on the first host alone. Every host gets its result, or its error."""
    if jax.process_count() == 1:
        return function()
    data = pickle.dumps(_outcome(function)) if is_first() else b""
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(data))))
    words = multihost_utils.broadcast_one_to_all(_words(data, size))
    result, error = pickle.loads(words.tobytes())
    if error is not None:
        raise error
    return result


def on_each(function: Callable[[], T]) -> T:
    """Runs `function` on every host. If one fails, all stop, instead of waiting for it."""
    if jax.process_count() == 1:
        return function()
    result, own_error = _outcome(function)
    for host, error in enumerate(gather(own_error)):
        if error is not None:
            raise type(error)(f"On host {host}: {error}")
    return result


def _outcome(function: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return function(), None
    except (UserError, TrainingError) as error:
        return None, error


def _words(data: bytes, size: int) -> np.ndarray:
    # Few distinct lengths, since each is compiled. Pickle ignores what follows its data.
    return np.frombuffer(data.ljust(size + -size % 1024, b"\0"), np.uint32)


@contextlib.contextmanager
def stop_requests() -> Iterator[Callable[[], int]]:
    """Catches SIGTERM and Ctrl-C. Yields a call that gives the signal any host has had, or 0."""
    received = [0]
    previous = {}

    def note(number: int, _: Any) -> None:
        if number == received[0] == signal.SIGINT:
            raise KeyboardInterrupt
        received[0] = number

    if threading.current_thread() is threading.main_thread():
        previous = {n: signal.signal(n, note) for n in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield lambda: max(gather(received[0]))
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
