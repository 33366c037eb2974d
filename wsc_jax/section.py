"""A section of the config: a frozen dataclass whose annotations bound its numbers."""

import dataclasses
from typing import Annotated, Any, ClassVar, dataclass_transform

from wsc_jax.errors import UserError, check_range

# Annotated[type, least, most]. A number without bounds of its own may not be negative.
Share = Annotated[float, 0, 1]
Part = Annotated[float, 0, 0.99]  # a share that leaves something over
Momentum = Annotated[float, 0, 0.999]
Positive = Annotated[float, 0.001]
Count = Annotated[int, 1]
Line = Annotated[tuple[float, float], 0, 1]  # a share at the run's start, and one at its end


@dataclass_transform(frozen_default=True)
class Section:
    """`class ELROptions(Section, name="elr")` holds the keys `elr.*`, and checks them."""

    section: ClassVar[str]

    def __init_subclass__(cls, name: str = "") -> None:
        cls.section = name
        dataclasses.dataclass(frozen=True)(cls)

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            key, value = f"{self.section}.{field.name}", getattr(self, field.name)
            bounds = getattr(field.type, "__metadata__", (0,))
            if isinstance(value, tuple):
                for item in value:
                    check_range(f"Each of {key}", item, *bounds)
            elif isinstance(field.default, int | float | tuple):
                check_range(key, value, *bounds)
            if field.type is Line and len(value) != 2:
                raise UserError(
                    f"{key} is {value}, but must be a start and an end, such as (0.95,0.8)."
                )
