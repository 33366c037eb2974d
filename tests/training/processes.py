"""Real processes of `wsc_jax.main`, forked from a server that has done the slow imports once."""

import atexit
import gc
import json
import multiprocessing
import multiprocessing.forkserver
import os
import socket
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from flax import traverse_util

from tests.tiny import TINY, as_flags
from wsc_jax.experiment.runs.checkpoint import Checkpoints
from wsc_jax.store.folder import RunFolder

ROOT = Path(__file__).parents[2]
PATIENCE = 600  # seconds; only a hang takes this long

_server = multiprocessing.get_context("forkserver")
_server.set_forkserver_preload(["wsc_jax.experiment", "tests.training.faults", "tensorflow"])
_scratch = tempfile.TemporaryDirectory()


def environment():
    return {
        "PYTHONPATH": str(ROOT),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
        "JAX_COMPILATION_CACHE_DIR": os.environ.get("JAX_COMPILATION_CACHE_DIR", _scratch.name),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TF_ENABLE_ONEDNN_OPTS": "0",
    }


def arguments(workdir, *layers):
    config = Path(_scratch.name, "defaults.py")
    config.write_text("from wsc_jax.config import recipe as get_config\n")
    return [f"--config={config}", f"--workdir={workdir}", *as_flags(TINY, *layers)]


class Result(NamedTuple):
    status: int
    output: str


class Process:
    """`fault`, if given, is called in the new process before it starts."""

    def __init__(self, argv, fault=None):
        with mock.patch.dict(os.environ, environment()):
            multiprocessing.forkserver.ensure_running()
        descriptor, self.log = tempfile.mkstemp(dir=_scratch.name)
        os.close(descriptor)
        self.process = _server.Process(target=_main, args=(argv, self.log, fault), daemon=True)
        self.process.start()

    def result(self):
        self.process.join(PATIENCE)
        self.process.kill()
        return Result(self.process.exitcode, Path(self.log).read_text())


def _main(argv, log, fault):
    from wsc_jax.main import main

    gc.disable()  # Collecting would copy the server's pages, and take a quarter of the time.
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    if fault:
        fault()
    status = main(argv)
    sys.stdout.flush()
    atexit._run_exitfuncs()  # As at a normal exit, where JAX takes leave of the other hosts.
    os._exit(status)


def run(argv, fault=None):
    return Process(argv, fault).result()


def run_hosts(argvs, faults=(None, None)):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        flags = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", "--num_processes=2"]
    hosts = [Process([*argvs[i], *flags, f"--process_id={i}"], faults[i]) for i in range(2)]
    return [host.result() for host in hosts]


OUR_LINES = (
    *("error: ", "warning: ", "step ", "Resuming from", "The run in", "48 training examples"),
    *("Finished at", "Stopped at", "test_accuracy", "Not all hosts see"),
)


def check(result, status, *phrases):
    """The process ended as expected, and no traceback or library wrote to its output."""
    assert result.status == status, result.output
    assert all(line.startswith(OUR_LINES) for line in result.output.splitlines()), result.output
    for phrase in phrases:
        assert phrase in result.output


def state(workdir):
    return traverse_util.flatten_dict(Checkpoints(RunFolder(workdir)).latest().arrays, sep="/")


def summary(workdir):
    return json.loads((workdir / "summary.json").read_text())


def records(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def assert_identical(workdir, unbroken):
    def bits(folder):
        return {name: (a.dtype, a.shape, a.tobytes()) for name, a in state(folder).items()}

    assert bits(workdir) == bits(unbroken)
    for name in ("metrics.jsonl", "summary.json", "task.json"):
        assert (workdir / name).read_text() == (unbroken / name).read_text()
    steps = [record["step"] for record in records(workdir)]
    assert steps == sorted(set(steps))
