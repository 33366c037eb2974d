"""Config files: finding and running them, and building one recipe on another."""

import inspect
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from wsc_jax.config.overrides import set_values
from wsc_jax.config.settings import default_config, flatten
from wsc_jax.errors import UserError, check_choice, suggestion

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
            layer = _run(_packaged(name, layer), chosen).to_dict()
        set_values(config, flatten(layer))
    return config


def choose(variant: str, variants: Mapping[str, Values]) -> Values:
    """The values of one variant of a recipe."""
    check_choice("The variant", variant, variants)
    return variants[variant]


def load_config(name: str) -> ConfigDict:
    """The config of `file.py` or `file.py:variant`. Packaged recipes need not exist here."""
    path, variant = split_variant(name)
    if not path.is_file():
        if str(path.parent) not in (".", "configs"):
            raise UserError(f"The config file {path} does not exist. Check the path.")
        path = _packaged(path.stem, str(path))
    return recipe(_run(path, variant).to_dict())


def split_variant(name: str) -> tuple[Path, str]:
    file, colon, variant = name.rpartition(":")
    has_variant = colon and not variant.endswith(".py")
    return (Path(file), variant) if has_variant else (Path(name), "")


def _packaged(name: str, asked: str) -> Path:
    recipes = {path.stem: path for path in sorted(packaged_recipes().glob("[!_]*.py"))}
    if name not in recipes:
        raise UserError(
            f"The config file {asked} does not exist.{suggestion(name, recipes)} "
            f"The packaged recipes are: {', '.join(recipes)}."
        )
    return recipes[name]


def _run(path: Path, variant: str) -> ConfigDict:
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise UserError(f"{path} must define get_config().")
        if variant and not inspect.signature(get_config).parameters:
            raise UserError(f"{path} has no variants. Leave out ':{variant}'.")
        config = get_config(variant) if variant else get_config()
    except UserError:
        raise
    except Exception as error:  # The file is the user's own code.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        where = f"{path}{lines[-1] if lines else ''}"
        raise UserError(f"{where}: {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() in {path} must return a ConfigDict, such as recipe(...).")
    return config
