"""Configs. docs/configuration.md lists the keys."""

from wsc_jax.config.files import choose, load_config, recipe
from wsc_jax.config.settings import default_config

__all__ = ["choose", "default_config", "load_config", "recipe"]
