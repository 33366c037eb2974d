"""Every config key and its default. A section's keys are the fields of its dataclass."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from wsc_jax.data.augment import Augmentation
from wsc_jax.data.corruption import Corruption
from wsc_jax.data.sources import DataSpec
from wsc_jax.errors import UserError, check_choice, check_range, suggestion
from wsc_jax.methods import METHODS, Method
from wsc_jax.methods.wsc_options import WSCOptions
from wsc_jax.models.network import ModelSpec
from wsc_jax.store.folder import flatten
from wsc_jax.training.optimizer import OptimizerSpec

# These say where data lies and how it travels, or when to stop, log or save. They do not change
# what is trained.
FREE_KEYS = frozenset(
    {"max_steps", "log_every", "eval_every", "checkpoint_every", "profile_steps", "probe"}
    | {"data.dir", "data.label_file", "data.feed"}
)


@dataclasses.dataclass(frozen=True)
class Settings:
    """A config, checked and typed."""

    seed: int = 0
    epochs: int = 100
    batch_size: int = 128  # over all devices
    method: str = "wsc"
    add_wsc: bool = False  # add the WSC term to another method
    precision: str = "auto"  # of the network's arithmetic; "auto" is bfloat16 where that is fast
    max_steps: int = 0  # stop here, with the schedule unchanged; 0 is never
    log_every: int = 50  # steps
    eval_every: int = 1  # epochs
    checkpoint_every: int = 1000  # steps
    profile_steps: int = 0  # trace this many steps for TensorBoard
    probe: bool = False  # measure the features' linear-probe and k-NN accuracy at the end
    data: DataSpec = dataclasses.field(default_factory=DataSpec)
    labels: Corruption = dataclasses.field(default_factory=Corruption)
    augment: Augmentation = dataclasses.field(default_factory=Augmentation)
    model: ModelSpec = dataclasses.field(default_factory=ModelSpec)
    optimizer: OptimizerSpec = dataclasses.field(default_factory=OptimizerSpec)
    wsc: WSCOptions = dataclasses.field(default_factory=WSCOptions)
    options: Any = None  # the section named after `method`

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("precision", self.precision, ("auto", "float32", "bfloat16"))
        check_range("seed", self.seed, 0, 2**32 - 1)
        for name in ("epochs", "batch_size", "log_every", "eval_every", "checkpoint_every"):
            check_range(name, getattr(self, name), 1)
        for name in ("max_steps", "profile_steps"):
            check_range(name, getattr(self, name), 0)
        if self.add_wsc and self.method == "wsc":
            raise UserError("add_wsc is for other methods. Set method to one, or add_wsc=False.")

    @classmethod
    def from_config(cls, config: ConfigDict | Mapping[str, Any]) -> "Settings":
        """Checks every key. One that is absent takes its default."""
        values = dict(config.to_dict() if isinstance(config, ConfigDict) else config)
        options = {
            name: _section(METHODS[name].Options(), values.pop(name), f"{name}.")
            for name in _method_sections()
            if name in values
        }
        if "options" in values:
            raise unknown_key("options")
        settings = _section(cls(), values, "")
        chosen = options.get(settings.method, METHODS[settings.method].Options())
        return dataclasses.replace(
            settings, options=settings.wsc if settings.method == "wsc" else chosen
        )

    def to_dict(self) -> dict[str, Any]:
        """The config as plain values, without the sections of other methods."""
        values = dataclasses.asdict(self)
        options = values.pop("options")
        return {**values, self.method: options} if options else values

    def identity(self) -> dict[str, Any]:
        """The keys that make this run what it is, flattened."""
        uses_wsc = self.method == "wsc" or self.add_wsc
        has_own_views = METHODS[self.method].own_views is not Method.own_views
        ignored = FREE_KEYS if has_own_views else FREE_KEYS | {"augment.own_views"}
        return {
            key: value
            for key, value in flatten(self.to_dict()).items()
            if key not in ignored and (uses_wsc or not key.startswith("wsc."))
        }


def default_config() -> ConfigDict:
    """Every key at its default. The config is locked, so a misspelt key is an error."""
    sections = {name: dataclasses.asdict(METHODS[name].Options()) for name in _method_sections()}
    return ConfigDict({**Settings().to_dict(), **sections}).lock()


def unknown_key(key: str) -> UserError:
    keys = {**flatten(Settings().to_dict()), **flatten(default_config().to_dict())}
    inside = [known for known in keys if known.startswith(f"{key}.") or known.endswith(f".{key}")]
    hint = f" Did you mean {inside[0]!r}?" if inside else suggestion(key, keys)
    return UserError(f"There is no config key {key!r}.{hint} docs/configuration.md lists them all.")


def checked(key: str, value: Any, default: Any) -> Any:
    """`value` as the type of `default`."""
    if isinstance(default, tuple) and isinstance(value, tuple | list):
        like = default[0] if default else 0.0
        return tuple(checked(f"Each of {key}", item, like) for item in value)
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if isinstance(value, type(default)) and isinstance(value, bool) == isinstance(default, bool):
        return value
    kinds = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
    wanted = kinds.get(type(default), "a tuple, such as (1,2)")
    raise UserError(f"{key} is {value!r}, but must be {wanted}.")


def _method_sections() -> list[str]:
    names = [name for name in METHODS if name != "wsc" and vars(METHODS[name].Options())]
    for field in dataclasses.fields(Settings):
        if field.name in names:
            raise UserError(f"{field.name!r} is a config key. Give your method another name.")
    return names


def _section(defaults: Any, values: Any, prefix: str) -> Any:
    if not isinstance(values, Mapping):
        raise UserError(f"{prefix[:-1]} is a section of the config, and cannot be {values!r}.")
    changes = {}
    for name, value in values.items():
        if name not in vars(defaults):
            raise unknown_key(prefix + name)
        default = getattr(defaults, name)
        if dataclasses.is_dataclass(default):
            changes[name] = _section(default, value, f"{prefix}{name}.")
        else:
            changes[name] = checked(prefix + name, value, default)
    return dataclasses.replace(defaults, **changes)
