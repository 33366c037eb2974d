"""CUB-200 with instance-dependent partial labels: Tables 7 and 9 of the WSC paper.

Quoted from the paper: 68.9%. It states no rate; 0.1 is our choice.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 500,
    "labels.kind": "instance_partial",
    "labels.rate": 0.1,
    "model.backbone": "resnet34",
    "model.pretrained": "timm/resnet34.a1_in1k",
}


def get_config() -> ConfigDict:
    return recipe("cub200_pll", VALUES)
