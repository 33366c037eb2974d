"""Process-wide settings. Entry points call these before JAX starts; imports never do."""

import contextlib
import ctypes
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from wsc_jax.cache import cache_folder

_FLAGS = {
    # What XLA hands to the kernel library YNNPACK, which is fast at reductions and matrix products.
    # Only convolutions are left out, since it is slow at their gradients.
    "xla_cpu_experimental_ynn_fusion_type": "reduce,individual_dot",
    "xla_cpu_prefer_vector_width": "512",  # where the processor has such vectors
}
# XLA aborts on a flag it doesn't know. Add a version once tests/test_runtime.py passes on it.
_JAXLIB_WITH_FLAGS = ("0.10.2", "0.11.2", "0.12.2")

_ACCELERATOR_DEVICES = ("accel*", "vfio/[0-9]*", "nvidia*", "kfd", "dxg")

# glibc's mallopt parameters, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def tune_cpu_backend() -> None:
    """Set up XLA and the allocator for training on CPU. The user's own settings win.

    Does nothing where JAX may use an accelerator, whose runtime parses the same flags.
    """
    if not runs_on_cpu():
        return
    _keep_freed_memory()
    flags = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = flags and not flags.startswith("-")
    if _version("jaxlib") in _JAXLIB_WITH_FLAGS and not names_a_file:
        ours = [f"--{name}={value}" for name, value in _FLAGS.items() if name not in flags]
        os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()


def enable_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has chosen a place for them."""
    jax, key = sys.modules.get("jax"), "jax_compilation_cache_dir"
    chosen = jax.config.values[key] if jax else os.environ.get(key.upper())
    if chosen is not None or not (folder := cache_folder("xla")):
        return
    for name, value in ((key, str(folder)), ("jax_persistent_cache_min_compile_time_secs", 0.2)):
        if jax:
            jax.config.update(name, value)
        else:  # JAX reads these as it loads, and a command that needs no JAX never loads it.
            os.environ.setdefault(name.upper(), str(value))


def share_gpu_memory() -> None:
    """Take a GPU's memory as needed. JAX would take 75% at once, and starve a second process."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def has_fast_bfloat16(platform_name: str) -> bool:
    """A TPU has, and NVIDIA's GPUs from Ampere on. A T4 or V100 would only get the rounding."""
    if platform_name != "gpu":
        return platform_name == "tpu"
    import jax

    major = str(getattr(jax.devices()[0], "compute_capability", "")).partition(".")[0]
    return not major.isdecimal() or int(major) >= 8


def forget_programs() -> None:
    """Each run compiles programs of its own, which JAX would keep for good."""
    import jax

    jax.clear_caches()
    gc.collect()


@contextlib.contextmanager
def ignoring_late_transfers() -> Iterator[None]:
    """When one array fails, Orbax closes its event loop, and the rest complain as they finish."""
    report = sys.unraisablehook

    def hook(error: Any) -> None:
        if error.object is not None or str(error.exc_value) != "Event loop is closed":
            report(error)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = report


@contextlib.contextmanager
def sparing_the_root_logger() -> Iterator[None]:
    """absl, with which Orbax and TFDS log, configures a root logger that has no handler. The
    caller's own `logging.basicConfig` would then do nothing."""
    stand_in = logging.StreamHandler()
    stand_in.setLevel(logging.WARNING)
    if not logging.root.handlers:
        logging.root.addHandler(stand_in)
    try:
        yield
    finally:
        logging.root.removeHandler(stand_in)


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def runs_on_cpu() -> bool:
    """Whether JAX will use the CPU, found without loading it."""
    if platforms := os.environ.get("JAX_PLATFORMS"):
        return platforms == "cpu"
    has_plugin = _version("libtpu") or metadata.entry_points(group="jax_plugins")
    return not (has_plugin and any(any(Path("/dev").glob(name)) for name in _ACCELERATOR_DEVICES))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's buffers to the kernel and faulting them in again."""
    chosen = "GLIBC_TUNABLES" in os.environ or any(key.startswith("MALLOC_") for key in os.environ)
    if chosen or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)  # Only the main arena can hold a block above 64 MB.
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
