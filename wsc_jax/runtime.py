"""Process-wide settings for speed. Entry points call these before JAX starts; imports never do."""

import os
from pathlib import Path

YNN_FLAG = "xla_cpu_experimental_ynn_fusion_type"


def tune_cpu_backend() -> None:
    """Turn off XLA's YNNPACK fusions, whose convolution gradients are several times slower."""
    flags = os.environ.get("XLA_FLAGS", "")
    if YNN_FLAG not in flags and _jaxlib_knows(YNN_FLAG):
        os.environ["XLA_FLAGS"] = f"{flags} --{YNN_FLAG}=".strip()


def _jaxlib_knows(flag: str) -> bool:
    from importlib.metadata import version

    return version("jaxlib").startswith("0.10.")


def enable_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has chosen a place for them."""
    import jax

    if jax.config.jax_compilation_cache_dir is not None:
        return
    try:
        folder = (
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wsc_jax" / "xla"
        )
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
