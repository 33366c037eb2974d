"""Clothing1M's web labels: Tables 4 and 5 of the WSC paper.

Quoted from the paper, at the best epoch: 74.8%.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "epochs": 15,
    "batch_size": 64,
    "data.name": "clothing1m",
    "labels.kind": "given",
    "labels.name": "noisy",
    "labels.rate": 0,
    "augment.crop": "resized",
    "augment.size": 224,
    "augment.policy": "randaugment",
    "augment.erase": "cutout",
    "augment.cutout": 0,
    "model.backbone": "resnet50",
    "model.pretrained": "timm/resnet50.a1_in1k",
    "model.train_projector": True,
    "optimizer.learning_rate": 0.002,
    "optimizer.schedule": "steps",
    "optimizer.drops": (7 / 15,),
    "wsc.beta": 28,
}


def get_config() -> ConfigDict:
    return recipe("cifar10_nll", VALUES)
