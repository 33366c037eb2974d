"""Baselines for labels that may be wrong."""

from wsc_jax.methods.base import Method
from wsc_jax.methods.noisy.coteaching import Coteaching
from wsc_jax.methods.noisy.dividemix import DivideMix
from wsc_jax.methods.noisy.elr import ELR
from wsc_jax.methods.noisy.forward import Forward
from wsc_jax.methods.noisy.gfws import GFWS
from wsc_jax.methods.noisy.sop import SOP

NOISY_METHODS: dict[str, type[Method]] = {
    "forward": Forward,
    "elr": ELR,
    "sop": SOP,
    "coteaching": Coteaching,
    "dividemix": DivideMix,
    "gfws": GFWS,
}
