"""Methods that are one per-example loss."""

from collections.abc import Callable

from jax import Array

from wsc_jax import similarity
from wsc_jax.labels import LabelKind
from wsc_jax.losses.regularizers import masked_mean
from wsc_jax.methods.base import Batch, Method, Objective

PerExampleLoss = Callable[[Array, Array], Array]


def method_from_loss(
    loss: PerExampleLoss, kinds: frozenset[LabelKind] = frozenset(LabelKind)
) -> type[Method]:
    """The method that minimises `loss(logits, candidates)` over the labeled rows' weak view."""

    class Supervised(Method):
        accepts = kinds

        def __call__(self, batch: Batch, step: Array) -> Objective:
            logits, _ = self.network(batch.views["weak"], train=True)
            term = masked_mean(loss(logits, batch.candidates), batch.labeled)
            if self.task.kind == LabelKind.NOISY:
                estimate = similarity.prediction(logits)
            else:
                estimate = similarity.partial_posterior(logits, batch.candidates)
            return Objective({"supervised": term}, estimate)

    Supervised.__doc__ = loss.__doc__
    return Supervised
