"""Whether fine-tuning is worth suggesting, and about how long it takes. It loads no JAX."""

import numpy as np

from wsc_jax.estimator.learning import Learnt
from wsc_jax.fit.embedding.batches import usable_cores
from wsc_jax.fit.embedding.extractor import is_on_cpu
from wsc_jax.fit.inputs import FitOptions, LabeledFeatures

WEAK_BELOW, FEWEST_LABELS = 0.85, 200
# The whole command's, by `benchmarks.fit.fine_tuning`, for each token and squared unit of width.
SECONDS_A_BLOCK_TRAINED, SECONDS_A_BLOCK_FROZEN = 9e-10, 6e-10
USEFUL_CORES = 8


def advice(data: LabeledFeatures, learnt: Learnt, options: FitOptions) -> str:
    """A sentence if the frozen model is weak, and else nothing."""
    rows, weights = np.flatnonzero(data.taught.labeled), data.extractor.weights
    if options.fine_tune or len(rows) < FEWEST_LABELS:
        return ""
    # Against the likely classes, since no model should agree with wrong labels.
    if learnt.verdict.posterior[rows, learnt.predicted[rows]].mean() >= WEAK_BELOW:
        return ""
    suggestion = "The model is often unsure, and fine-tuning may do better"
    if not (weights.is_transformer and is_on_cpu()):
        return f"{suggestion}."
    trained = SECONDS_A_BLOCK_TRAINED * options.fine_tune_blocks * options.epochs
    work = len(rows) * (data.extractor.size // weights.patch * weights.architecture.width) ** 2
    seconds = work * (trained + SECONDS_A_BLOCK_FROZEN * len(weights.blocks))
    minutes = max(seconds / 60 / min(usable_cores(), USEFUL_CORES), 2)
    time = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:,.0f} hours"
    return f"{suggestion}. It takes about {time} here."
