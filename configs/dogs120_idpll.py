"""Stanford Dogs with instance-dependent partial labels: Tables 7 and 9 of the WSC paper.

Quoted from the paper: 79.8%.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "data.name": "dogs120",
    "wsc.beta": 240,
}


def get_config() -> ConfigDict:
    return recipe("cub200_idpll", VALUES)
