"""What a GPU or TPU would be asked to do, as far as a CPU can show it."""

import argparse
import importlib.util
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from tests.compare.folders import pretend_to_train, wsc
from tests.tiny import NOISY, tiny_config
from wsc_jax.config.settings import Settings
from wsc_jax.data.feeds.placement import Placement
from wsc_jax.experiment import assemble
from wsc_jax.experiment.compile import assumed_facts
from wsc_jax.experiment.learner import build_learner

ROOT = Path(__file__).parents[2]
CONVOLVING = {"method": "ce", "model.backbone": "convnet", "model.hidden": (4, 4)}


def learner_of(platform, *layers):
    settings = Settings.from_config(tiny_config(*layers))
    return build_learner(settings, assumed_facts(settings), platform)


def products(function, *arguments, platform="tpu"):
    """The lines of the lowered program that multiply float32 matrices or convolve."""
    text = jax.jit(function).trace(*arguments).lower(lowering_platforms=(platform,)).as_text()
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*f32>, .*f32>\) ->.*", text)


@pytest.mark.parametrize(("backend", "platform"), [("gpu", "cuda"), ("tpu", "tpu")])
def test_float32_is_asked_of_every_product(backend, platform):
    learner = learner_of(backend, CONVOLVING, {"precision": "float32"})
    state, batch = jax.eval_shape(learner.initial_state, np.uint32(0)), learner.batch_shapes()
    for lines in (
        products(learner.train_step, state, batch, platform=platform),
        products(learner.predict, state.variables, batch["inputs"], platform=platform),
    ):
        assert any("convolution" in line for line in lines)
        assert all(line.count("HIGHEST") == 2 for line in lines)


def test_the_users_own_matmul_precision_wins():
    learner = learner_of("gpu", {"method": "ce", "precision": "float32"})
    variables = jax.eval_shape(learner.initial_state, np.uint32(0)).variables
    with jax.default_matmul_precision("tensorfloat32"):
        lines = products(learner.predict, variables, learner.batch_shapes()["inputs"])
    assert {found for line in lines for found in re.findall(r"HIGH\w*", line)} == {"HIGH"}


@pytest.mark.parametrize(
    ("platform", "capability", "dtype", "precision"),
    [
        ("cpu", None, "float32", None),
        ("tpu", None, "bfloat16", None),
        ("gpu", "7.0", "float32", "highest"),
        ("gpu", "7.5", "float32", "highest"),
        ("gpu", "8.0", "bfloat16", None),
        ("gpu", "12.0", "bfloat16", None),
        ("gpu", "gfx942", "bfloat16", None),
    ],
)
def test_auto_takes_bfloat16_where_it_is_fast(monkeypatch, platform, capability, dtype, precision):
    monkeypatch.setattr(jax, "devices", lambda: [SimpleNamespace(compute_capability=capability)])
    learner = learner_of(platform)
    assert (learner.method.make_network().dtype, learner.matmul_precision) == (dtype, precision)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "loops"), [("gpu", False), ("tpu", True)])
def test_the_device_feed_gives_a_gpu_no_loop_for_the_host_to_run(monkeypatch, backend, loops):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    learner, feed = assemble(tiny_config(NOISY, {"data.feed": "device"}))
    programs = []

    def lower(placement, function, *arguments):
        traced = jax.jit(function).trace(*arguments)
        programs.append((str(traced.jaxpr), traced.lower(lowering_platforms=("cuda",)).as_text()))
        return SimpleNamespace(compile=lambda: print)

    monkeypatch.setattr(Placement, "lower", lower)
    feed.compile(learner.train_step, jax.eval_shape(learner.initial_state, np.uint32(0)), 0, 6)
    ((jaxpr, program),) = programs
    assert ("stablehlo.while" in program) == loops == (feed.most_steps > 1)
    # It would wait for a branch too, but for one between platforms, which lowering decides.
    assert jaxpr.count(" cond[") == jaxpr.count("branches_platforms=")


@pytest.mark.parametrize(("own", "used"), [(None, "false"), ("true", "true")])
def test_a_sweep_leaves_gpu_memory_for_a_second_process(tmp_path, monkeypatch, own, used):
    name, seen = "XLA_PYTHON_CLIENT_PREALLOCATE", []
    monkeypatch.setenv(name, own or "")
    if own is None:
        del os.environ[name]
    monkeypatch.setattr("wsc_jax.cli.sweep.start_jax", lambda: seen.append(os.environ[name]))
    pretend_to_train(monkeypatch)
    assert wsc("sweep", "--config=digits_nll", "--workdir", tmp_path) == 0
    assert seen == [used]


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_the_benchmark_gives_a_tpu_one_process_at_a_time(tmp_path, monkeypatch, platform):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    spec = importlib.util.spec_from_file_location("benchmark", ROOT / "benchmarks/accelerator.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    running, at_once = set(), []

    class Process:
        exitcode = 0

        def __init__(self, target, args):
            pass

        def start(self):
            running.add(self)
            at_once.append(len(running))

        def is_alive(self):
            return running.discard(self)

    monkeypatch.setattr(module, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(module, "_describe_machine", lambda: {"platform": platform})
    monkeypatch.setattr(module.spawn, "Process", Process)
    args = argparse.Namespace(workdir=tmp_path, data="", partial_epochs=0, noisy_epochs=0)
    benchmark = module.Benchmark(args, time.monotonic() + 600)
    for stage in ("steps", "partial"):
        benchmark.run(stage)
    assert len(at_once) == len(module.RECIPES) + len(module.ROWS)
    assert max(at_once) == (1 if platform == "tpu" else len(module.ROWS))
