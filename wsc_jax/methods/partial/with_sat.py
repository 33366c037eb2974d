"""PiCO+ and PaPi with the SAT loss.

The SAT paper's appendix reports both (its Tables 3 and 4), but not how the loss joins them. We
chose to add it to the host's terms, on the weak view, so that `sat_weight=0` is the host.
"""

from typing import ClassVar

from jax import Array

from wsc_jax.losses.partial import sat_loss
from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import Batch
from wsc_jax.methods.partial.papi import PaPi, PaPiOptions
from wsc_jax.methods.partial.pico_plus import PiCOPlus, PiCOPlusOptions
from wsc_jax.methods.space import Between, Space


class PiCOPlusSATOptions(PiCOPlusOptions, name="pico_plus_sat"):
    sat_weight: float = 1.0


class PaPiSATOptions(PaPiOptions, name="papi_sat"):
    sat_weight: float = 1.0


class PiCOPlusSAT(PiCOPlus):
    """`PiCOPlus` plus the SAT loss of its reliable rows.

    The SAT paper's appendix doesn't say how the two join; adding them is our choice.
    """

    Options = PiCOPlusSATOptions
    space: ClassVar[Space] = {**PiCOPlus.space, "sat_weight": Between(0.3, 3)}

    def added_terms(self, logits: Array, batch: Batch, rows: Array) -> dict[str, Array]:
        return _sat_term(self.options.sat_weight, logits, batch, rows)


class PaPiSAT(PaPi):
    """`PaPi` plus the SAT loss of the labeled rows.

    The SAT paper's appendix doesn't say how the two join; adding them is our choice.
    """

    Options = PaPiSATOptions
    space: ClassVar[Space] = {**PaPi.space, "sat_weight": Between(0.3, 3)}

    def added_terms(self, logits: Array, batch: Batch, rows: Array) -> dict[str, Array]:
        return _sat_term(self.options.sat_weight, logits, batch, rows)


def _sat_term(weight: float, logits: Array, batch: Batch, rows: Array) -> dict[str, Array]:
    return {"sat": weight * masked_mean(sat_loss(logits, batch.candidates), rows)}
