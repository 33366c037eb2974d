"""Stanford Cars with instance-dependent partial labels: Tables 7 and 9 of the WSC paper.

Quoted from the paper: 87.9%.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "data.name": "cars196",
    "wsc.beta": 400,
}


def get_config() -> ConfigDict:
    return recipe("cub200_idpll", VALUES)
