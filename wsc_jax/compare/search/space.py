"""Which keys a search may change, and between which values."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from wsc_jax.config import recipe
from wsc_jax.config.overrides import apply_overrides
from wsc_jax.config.settings import Settings, flatten
from wsc_jax.errors import UserError
from wsc_jax.methods import METHODS
from wsc_jax.methods.space import Between, OneOf, Space

# Trials that differed in these would not be scored on the same labels, or by the same method.
NEVER_SEARCHED = (
    *("data.", "labels.", "seed", "method"),
    *("model.frozen", "model.mirror", "model.pretrained"),
)


def space_of(settings: Settings, fixed: Collection[str] = (), more: Space | None = None) -> Space:
    """The optimizer's rate and decay and the method's own keys, less `fixed`, and then `more`."""
    rate, decay = settings.optimizer.learning_rate, settings.optimizer.weight_decay
    space: dict[str, Between | OneOf] = {
        "optimizer.learning_rate": Between(rate / 10, rate * 10) if rate else Between(1e-3, 0.1),
        "optimizer.weight_decay": Between(decay / 10, decay * 30) if decay else Between(1e-5, 0.01),
    }
    for name, values in METHODS[settings.method].space.items():
        space[f"{settings.method}.{name}"] = values
    if settings.add_wsc:
        space["wsc.weights.wsc"] = METHODS["wsc"].space["weights.wsc"]
    space = {key: values for key, values in space.items() if key not in fixed} | dict(more or {})
    if not space:
        raise UserError("Every key of the search is fixed. Free one, or add one with --space.")
    return {key: _checked(key, values, settings) for key, values in space.items()}


def parse_space(texts: Sequence[str], settings: Settings) -> Space:
    """From flags such as `--space KEY=LOW:HIGH` and `--space KEY=A,B`."""
    space: dict[str, Between | OneOf] = {}
    for text in texts:
        key, _, values = text.partition("=")
        low, colon, high = values.partition(":")
        try:
            ends = [float(low), float(high)] if colon or not values else []
        except ValueError:
            raise UserError(
                f"--space {text} must be KEY=LOW:HIGH for a range of numbers, or KEY=A,B."
            ) from None
        choices = re.split(r",(?![^(\[]*[)\]])", values)  # Commas in brackets belong to a tuple.
        space[key] = Between(*ends) if ends else OneOf(*(_read(key, c, settings) for c in choices))
    return space


def with_values(settings: Settings, values: Mapping[str, Any]) -> Settings:
    return Settings.from_config(recipe(settings.to_dict(), values))


def _read(key: str, text: str, settings: Settings) -> Any:
    config = recipe(settings.to_dict())
    apply_overrides(config, {key: text.strip()})
    return flatten(config.to_dict())[key]


def _checked(key: str, values: Between | OneOf, settings: Settings) -> Between | OneOf:
    if key.startswith(NEVER_SEARCHED):
        raise UserError(f"{key} cannot be searched. To compare its values, use wsc sweep --grid.")
    if not isinstance(values, Between | OneOf):
        raise UserError(f"The space of {key} is {values!r}, but must be a Between or a OneOf.")
    own = settings.identity().get(key)
    if isinstance(values, Between) and own is not None and not isinstance(own, float):
        raise UserError(f"{key} takes no fractions, so list its values, as in {key}=A,B.")
    for value in (values.low, values.high) if isinstance(values, Between) else values.values:
        with_values(settings, {key: value})
    if own is None:
        raise UserError(f"{key} has no effect on method={settings.method}, so it is not searched.")
    return values
