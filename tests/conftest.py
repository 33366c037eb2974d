import gc
import os
import tempfile
from importlib import metadata
from pathlib import Path
from unittest import mock

import pytest

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Each test worker has a core.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["WSC_FAST_ARITHMETIC"] = "int8"  # The same on a processor with AMX.
# Only profilers read these names and places, and tracing is quicker without them.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = os.environ["FLAX_PROFILE"] = "0"
gc.set_threshold(100_000, 20, 100)  # Tracing makes millions of objects, and few cycles.
if metadata.version("jaxlib").startswith("0.10."):
    # The older code generator compiles three times as fast. Later versions abort on the flag.
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    )


def pytest_configure(config):
    """One cache of compiled programs, which the workers and their subprocesses inherit."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


@pytest.fixture(scope="session")
def shared_data():
    """Real data that may not be redistributed, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"needs the real data in {folder}")
    return folder


@pytest.fixture
def quick_compilation():
    """For tiny programs, where compiling takes far longer than running."""
    import jax

    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def own_registrations_are_forgotten():
    from wsc_jax.methods import METHODS
    from wsc_jax.models.encoders import ENCODERS

    with mock.patch.dict(METHODS), mock.patch.dict(ENCODERS):
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """Keeps programs and features out of the user's cache, but shares downloaded models."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(user_cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
