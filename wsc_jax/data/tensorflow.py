"""The one way TensorFlow is imported: late, quietly and without the accelerators."""

import contextlib
import functools
import os
from typing import Any


@functools.cache
def import_tensorflow() -> Any:
    """TensorFlow, for input only. It would otherwise reserve the GPU memory that JAX needs."""
    # JAX sets level 1, at which tf.data warns of every batch that waits its turn.
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1") == "1":
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Unused by tf.data, and prints a notice.
    import tensorflow as tf

    # A caller who has already started TensorFlow's devices has made their own choice.
    with contextlib.suppress(RuntimeError):
        for kind in ("GPU", "TPU"):
            tf.config.set_visible_devices([], kind)
    return tf
