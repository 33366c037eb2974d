"""CUB-200 with noisy partial labels, as in the WSC authors' released config.

Table 3 of the SAT appendix uses labels.noise from 0.05 to 0.2.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 200,
    "labels.noise": 0.2,
    "optimizer.weight_decay": 0.001,
    "wsc.init_scale": 6.5,
    "wsc.weights.consistency": 1,
    "wsc.weights.volume": 0.01,
    "wsc.weights.balance": 0.4,
    "wsc.ramps.consistency": (0, 1),
}


def get_config() -> ConfigDict:
    return recipe("cub200_pll", VALUES)
