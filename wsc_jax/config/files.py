"""Config files: finding and running them, and building one recipe on another."""

import contextlib
import inspect
import json
import os
import runpy
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from wsc_jax.config.overrides import set_values
from wsc_jax.config.settings import default_config, flatten
from wsc_jax.errors import UserError, check_choice, suggestion
from wsc_jax.methods import METHODS
from wsc_jax.store.upgrade import upgraded

Values = Mapping[str, Any]


def packaged_recipes() -> Path:
    """The folder `configs`: inside the package if installed from a wheel, else beside it."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def recipe(*layers: str | Values) -> ConfigDict:
    """The defaults, changed by each layer in turn.

    A layer is a dict from dotted keys to values, or the name of a packaged recipe.
    """
    config = default_config()
    for layer in layers:
        if isinstance(layer, str):
            name, _, chosen = layer.partition(":")
            layer = _run(packaged(name, layer), chosen).to_dict()
        set_values(config, flatten(layer))
    return config


def choose(variant: str, variants: Mapping[str, Values]) -> Values:
    """The values of one variant of a recipe."""
    check_choice("The variant", variant, variants)
    return variants[variant]


def load_config(name: str) -> ConfigDict:
    """The config of `file.py`, `file.py:variant` or a run's `config.json`.

    Packaged recipes need not exist here.
    """
    if _is_stored(name):
        return _stored(epath.Path(os.path.expanduser(name)))
    path, variant = split_variant(name)
    if _is_stored(str(path)):
        raise UserError(f"{path} has no variants. Leave out ':{variant}'.")
    if (path / "config.json").is_file():
        raise UserError(f"{path} is a folder. To repeat its run, give {path / 'config.json'}.")
    if not path.is_file():
        if str(path.parent) not in (".", "configs"):
            raise UserError(f"The config file {path} does not exist. Check the path.")
        path = packaged(path.stem, str(path))
    return recipe(_run(path, variant).to_dict())


def split_variant(name: str) -> tuple[Path, str]:
    file, colon, variant = name.rpartition(":")
    has_variant = colon and not variant.endswith(".py") and not _is_stored(variant)
    return (Path(file), variant) if has_variant else (Path(name), "")


def short_name(name: str) -> str:
    """What to call a folder for runs of this config."""
    path, variant = split_variant(name)
    if path.name == "config.json":
        return f"{path.resolve().parent.name}_repeat"
    return f"{path.stem}_{variant}" if variant else path.stem


def _is_stored(name: str) -> bool:
    return name.lower().endswith(".json")


def _stored(path: epath.Path) -> ConfigDict:
    """A config that is data, so nothing in it is run."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            names = [name for name, _ in pairs]
            raise ValueError(f"it sets {max(names, key=names.count)!r} twice")
        return values

    try:
        values = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
        if not isinstance(values, dict):
            raise ValueError("it must hold one object of keys and values")
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read the config {path}: {error}. Give a run's config.json."
        ) from error
    if "fit" in values:
        raise UserError(f"{path} is from `wsc fit`, not a recipe. Run that command again instead.")
    if "format_version" in values:  # Without one it is the user's own, and takes today's defaults.
        values = upgraded("config.json", values, path)
    method = values.get("method", "wsc")
    if isinstance(method, str) and method not in METHODS:
        raise UserError(
            f"{path} names the method {method!r}, which is not built in. For a method of your own, "
            f"give --config the Python file that registers it.{suggestion(method, METHODS)}"
        )
    try:
        return recipe(values)
    except UserError as error:
        raise UserError(f"In {path}: {error}") from error


def packaged(name: str, asked: str, kind: str = "config") -> Path:
    """The packaged recipe of this name or, if `kind` is "sweep", the sweep."""
    folder, called = ("sweeps", "sweeps") if kind == "sweep" else ("", "recipes")
    files = {path.stem: path for path in sorted((packaged_recipes() / folder).glob("[!_]*.py"))}
    if name not in files:
        raise UserError(
            f"The {kind} file {asked} does not exist.{suggestion(name, files)} "
            f"The packaged {called} are: {', '.join(files)}."
        )
    return files[name]


@contextlib.contextmanager
def running(path: Path) -> Iterator[dict[str, Any]]:
    """The names that a user's Python file defines. A fault in its code becomes one message."""
    try:
        yield runpy.run_path(str(path))
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        where = f"{path}{lines[-1] if lines else ''}"
        raise UserError(f"{where}: {type(error).__name__}: {error}") from error


def _run(path: Path, variant: str) -> ConfigDict:
    with running(path) as names:
        if (get_config := names.get("get_config")) is None:
            raise UserError(f"{path} must define get_config().")
        if variant and not inspect.signature(get_config).parameters:
            raise UserError(f"{path} has no variants. Leave out ':{variant}'.")
        config = get_config(variant) if variant else get_config()
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() in {path} must return a ConfigDict, such as recipe(...).")
    return config
