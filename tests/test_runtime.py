import os
import subprocess
import sys

import jax
import pytest

from wsc_jax import runtime

LIBRARY = " --xla_cpu_experimental_ynn_fusion_type=reduce,individual_dot"
WIDTH = " --xla_cpu_prefer_vector_width=512"


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(runtime, "_keep_freed_memory", lambda: None)
    monkeypatch.setattr(runtime, "_JAXLIB_WITH_FLAGS", (runtime._version("jaxlib"),))
    monkeypatch.setenv("XLA_FLAGS", "")
    return monkeypatch


@pytest.mark.slow
def test_the_flags_take_only_convolutions_from_the_library_and_importing_sets_none():
    program = """
import os, sys
from wsc_jax import runtime
assert "XLA_FLAGS" not in os.environ
runtime.enable_compilation_cache()
runtime._JAXLIB_WITH_FLAGS = (runtime._version("jaxlib"),)
runtime.tune_cpu_backend()
assert "ynn_fusion_type" in os.environ["XLA_FLAGS"]
assert "jax" not in sys.modules
import jax
assert jax.config.jax_compilation_cache_dir.endswith(os.path.join("wsc_jax", "xla"))
from wsc_jax.models.convolution import ordinary_convolution

def takes_the_library(function, *shapes, dtype="float32"):
    lowered = jax.jit(function).lower(*(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes))
    return "ynn_fusion" in lowered.compile().as_text()

for dtype, sums in (("float32", "float32"), ("int8", "int32")):
    product = lambda x: jax.lax.dot(x, x, preferred_element_type=sums)
    assert takes_the_library(product, (256, 256), dtype=dtype)
convolve = lambda x, kernel: ordinary_convolution(x, kernel, 1)
assert not takes_the_library(convolve, (8, 32, 32, 32), (3, 3, 32, 32))
"""
    chosen = ("XLA_FLAGS", "JAX_COMPILATION_CACHE_DIR")
    clean = {key: value for key, value in os.environ.items() if key not in chosen}
    subprocess.run([sys.executable, "-c", program], env=clean, check=True)


@pytest.mark.parametrize(
    ("own", "added"),
    [
        ("--xla_cpu_experimental_ynn_fusion_type=dot", WIDTH),
        ("flags.txt", ""),
        ("--xla_cpu_prefer_vector_width=256", LIBRARY),
        ("--xla_dump_to=x", LIBRARY + WIDTH),
    ],
)
def test_the_users_flags_win_and_nothing_is_added_twice(environment, own, added):
    environment.setenv("XLA_FLAGS", own)
    runtime.tune_cpu_backend()
    runtime.tune_cpu_backend()
    assert os.environ["XLA_FLAGS"] == own + added


def test_an_untested_jaxlib_gets_no_flags(environment):
    environment.setattr(runtime, "_JAXLIB_WITH_FLAGS", ("0.0.1",))
    runtime.tune_cpu_backend()
    assert os.environ["XLA_FLAGS"] == ""


def test_an_accelerator_gets_no_flags(environment):
    environment.setenv("JAX_PLATFORMS", "tpu,cpu")
    runtime.tune_cpu_backend()
    assert os.environ["XLA_FLAGS"] == ""


@pytest.fixture
def cache_home(tmp_path, monkeypatch):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", before)


def test_the_cache_goes_in_the_users_cache_folder(cache_home):
    runtime.enable_compilation_cache()
    assert jax.config.jax_compilation_cache_dir == str(cache_home / "wsc_jax" / "xla")


def test_a_chosen_cache_is_kept(cache_home):
    jax.config.update("jax_compilation_cache_dir", str(cache_home / "chosen"))
    runtime.enable_compilation_cache()
    assert jax.config.jax_compilation_cache_dir == str(cache_home / "chosen")


def test_a_cache_that_cannot_be_made_is_skipped(cache_home):
    (cache_home / "wsc_jax").write_text("a file in the way")
    runtime.enable_compilation_cache()
    assert jax.config.jax_compilation_cache_dir is None
