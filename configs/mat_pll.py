"""Real partial labels on feature vectors, from a .mat file such as Lost or BirdSong.

    python -m wsc_jax.main --config=configs/mat_pll.py --config.data.dir=lost.mat

Each seed draws its own 90/10 split. Feng et al. (NeurIPS 2020) tune each data set on its own, and
the weight decay matters: choose it by accuracy on held-out candidate sets (`data.validation_size`).
The default suits Lost. For BirdSong, add `--config.optimizer.weight_decay=0.001`.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "method": "cc",
    "epochs": 100,
    "batch_size": 256,
    "eval_every": 50,
    "checkpoint_every": 10000,
    "data.name": "mat",
    "labels.kind": "given",
    "model.backbone": "linear",
    "optimizer.name": "adam",
    "optimizer.learning_rate": 0.01,
    "optimizer.weight_decay": 0.01,
    "optimizer.schedule": "constant",
}


def get_config() -> ConfigDict:
    return recipe(VALUES)
