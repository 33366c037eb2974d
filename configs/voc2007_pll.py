"""Pascal VOC 2007 with partial labels, at the rates of the SAT appendix's Table 4.

An image's one true class is that of its largest object not marked difficult. The appendix gives
neither its own rule nor a recipe, so this is CUB's, with beta for 20 unequal classes.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "data.name": "voc2007",
    "labels.rate": 0.3,
    "wsc.alpha": 1,
    "wsc.beta": 24,
    "wsc.prior": "labels",
}


def get_config() -> ConfigDict:
    return recipe("cub200_pll", VALUES)
