"""The noisy CIFAR-10 recipe with a large batch, for 16 to 64 chips.

The learning rate scales with the batch, to 0.32, and rises over five epochs (Goyal et al., 2017).
It compiles for those pods, but its accuracy has not been measured.
"""

from ml_collections import ConfigDict

from wsc_jax.config import recipe

VALUES = {
    "batch_size": 2048,
    "log_every": 24,
    "checkpoint_every": 240,
    "optimizer.reference_batch_size": 128,
    "optimizer.warmup_epochs": 5,
}


def get_config() -> ConfigDict:
    return recipe("cifar10_nll", VALUES)
