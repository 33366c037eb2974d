"""Changing a config by dotted keys, from Python values or from command-line text."""

import ast
import contextlib
import functools
from collections.abc import Mapping, Sequence
from operator import getitem
from typing import Any

from ml_collections import ConfigDict

from wsc_jax.config.settings import checked, flatten, unknown_key
from wsc_jax.errors import UserError

PREFIX = "--config."


def set_values(config: ConfigDict, values: Mapping[str, Any]) -> None:
    current = flatten(config.to_dict())
    for key, value in values.items():
        if key not in current:
            raise unknown_key(key)
        *sections, name = key.split(".")
        functools.reduce(getitem, sections, config)[name] = checked(key, value, current[key])


def apply_overrides(config: ConfigDict, overrides: Mapping[str, str]) -> None:
    """Sets each key from its text, read as the type that the key has."""
    current = flatten(config.to_dict())
    set_values(config, {key: _parse(text, current.get(key)) for key, text in overrides.items()})


def parse_overrides(arguments: Sequence[str]) -> dict[str, str]:
    """The keys and texts of `--config.KEY=VALUE` or `--config.KEY VALUE`. The last one wins."""
    overrides, rest = {}, list(arguments)
    while rest:
        argument = rest.pop(0)
        if not argument.startswith(PREFIX):
            raise UserError(
                f"Unknown argument {argument!r}. Set a config key with --config.KEY=VALUE, "
                "or see --help."
            )
        key, equals, text = argument.removeprefix(PREFIX).partition("=")
        if not equals:
            text = rest.pop(0) if rest and not rest[0].startswith("--") else "True"
        overrides[key] = text
    return overrides


def _parse(text: str, current: Any) -> Any:
    if isinstance(current, str):
        return text
    if isinstance(current, bool):
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    with contextlib.suppress(ValueError, SyntaxError):
        value = ast.literal_eval(text)
        return (value,) if isinstance(current, tuple) and type(value) in (int, float) else value
    return text
