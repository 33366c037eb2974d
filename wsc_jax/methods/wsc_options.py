"""The config section `wsc`."""

import dataclasses
from typing import Annotated

from wsc_jax.errors import UserError, check_choice
from wsc_jax.labels import LabelKind
from wsc_jax.losses import partial
from wsc_jax.losses.contrastive import ESTIMATORS
from wsc_jax.methods.supervised import PerExampleLoss
from wsc_jax.section import Section

SUPERVISED_LOSSES: dict[str, PerExampleLoss] = {
    "likelihood": partial.likelihood_loss,
    "non_candidate": partial.non_candidate_loss,
    "sat": partial.sat_loss,
    "average": partial.average_loss,
}

Temperature = Annotated[float, 0.01]

_CHOICES = {
    "supervised": tuple(SUPERVISED_LOSSES),
    "transition": ("learned", "none"),
    "targets": ("prediction", "table"),
    "table_update": ("weak", "geometric"),
    "similarity": (
        "prediction",
        "posterior",
        "inverse",
        "bootstrap",
        "table",
        "unmasked_table",
        "enhancement",
    ),
    "environment": ("known", "estimated"),
}


class Weights(Section, name="wsc.weights"):
    """Each term's full weight. At 0 the term is not computed."""

    supervised: float = 1.0
    consistency: float = 1.0
    wsc: float = 1.0
    volume: float = 0.0
    balance: float = 0.0


@dataclasses.dataclass(frozen=True)
class Ramps:
    """(start, end), as shares of the epochs, of each weight's linear rise from 0."""

    supervised: tuple[float, float] = (0.0, 0.0)
    consistency: tuple[float, float] = (0.0, 0.0)
    wsc: tuple[float, float] = (0.0, 1.0)
    volume: tuple[float, float] = (0.0, 0.0)
    balance: tuple[float, float] = (0.0, 0.0)
    beta: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        for name, span in vars(self).items():
            if len(span) != 2 or not 0 <= span[0] <= span[1] <= 1:
                raise UserError(
                    f"wsc.ramps.{name} is {span}, but must be (start, end) with "
                    "0 <= start <= end <= 1. For a constant weight, use (0,0)."
                )


class WSCOptions(Section, name="wsc"):
    """The objective. "auto" stands for the released recipe for the kind of labels."""

    alpha: float = 1.0
    beta: float = 12.0
    repulsion: float = 1.0
    estimator: str = "reference"
    prior: str = "uniform"  # or "labels": the class shares of the weak labels
    supervised: str = "auto"
    transition: str = "auto"  # whether predictions pass through a learned T
    init_scale: Annotated[float, -10, 100] = 0.5  # T's weights start at minus this
    targets: str = "auto"  # what consistency pulls the views towards
    consistency_through_transition: bool = True  # whether a table is compared with p T, or with p
    target_temperature: Temperature = 1.0  # below 1 sharpens predictions that serve as targets
    table_update: str = "auto"  # tables follow the weak view, or the three views' geometric mean
    similarity: str = "auto"  # the construction of S
    environment: str = "auto"  # the T or sigma that S uses
    temperature: Temperature = 1.0  # below 1 sharpens S
    weights: Weights = Weights()
    ramps: Ramps = Ramps()
    contrast: str = "wsc"  # or "supcon", which then takes the WSC term's place, weight and ramp
    supcon_temperature: Temperature = 0.07

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("wsc.estimator", self.estimator, ESTIMATORS)
        check_choice("wsc.contrast", self.contrast, ("wsc", "supcon"))
        check_choice("wsc.prior", self.prior, ("uniform", "labels"))
        for name, choices in _CHOICES.items():
            check_choice(f"wsc.{name}", getattr(self, name), ("auto", *choices))
        if self.similarity == "inverse" and self.temperature != 1:
            raise UserError("An inverse S has negative entries, so wsc.temperature must be 1.")

    def resolved(self, kind: LabelKind) -> "WSCOptions":
        """These options with each "auto" decided, but for `environment`."""
        released = {
            "supervised": "non_candidate" if kind.is_ambiguous else "likelihood",
            "transition": "learned" if kind.may_be_wrong else "none",
            "targets": "table" if kind.is_ambiguous else "prediction",
            "table_update": "geometric" if kind == LabelKind.NOISY_PARTIAL else "weak",
            "similarity": "prediction" if kind == LabelKind.NOISY else "table",
        }
        decided = {name: value for name, value in released.items() if getattr(self, name) == "auto"}
        return dataclasses.replace(self, **decided)  # type: ignore[arg-type]
