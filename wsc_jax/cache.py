"""Where results that can be computed again are kept between runs."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path | None:
    """A writable folder in the user's cache, or None: a read-only home should only cost time."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "wsc_jax", name)
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
