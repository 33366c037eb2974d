"""Imprecise label learning, which the WSC paper calls GFWS."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from wsc_jax import similarity
from wsc_jax.losses.log_space import safe_log
from wsc_jax.losses.noisy import forward_loss, observed_logits
from wsc_jax.losses.partial import non_candidate_loss
from wsc_jax.losses.regularizers import balance_loss, consistency_loss, masked_mean
from wsc_jax.methods.base import Batch, Method, Objective, run_views
from wsc_jax.methods.space import Between, Space
from wsc_jax.section import Section


class GFWSOptions(Section, name="gfws"):
    # bounds T's logits; the authors use 2 to 2.5 for 100 classes
    noise_scale: Annotated[float, 0.01, 30] = 1.0
    balance: float = 0.1  # weight of the class-balance term


class GFWS(Method):
    """Chen et al., "Imprecise Label Learning: A Unified Framework for Learning with Various
    Imprecise Label Configurations", NeurIPS 2024.

    Expectation-maximisation: the posterior of the true class, given the weak view and the label,
    is the target of a strong view. Labels that may be wrong come through a learned T.

    The terms are those of the authors' released code, which has more than the paper prints: for
    candidate sets, the non-candidate loss; for noisy labels, consistency between the predictions;
    and class balance.

    Deviations from that code: T is a softmax over rows everywhere, where its supervised term
    takes one over columns. Unlabeled rows share the batch and the mean of the labeled ones, and
    their target is the prediction, with no distribution alignment.
    """

    Options = GFWSOptions
    space: ClassVar[Space] = {"balance": Between(0.1, 3), "noise_scale": Between(1, 2.5)}

    def setup(self) -> None:
        super().setup()
        if self.task.kind.may_be_wrong:
            classes = self.task.num_classes
            self.noise_weights = self.param("gfws_noise", lambda _: jnp.eye(classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        logits, _ = run_views(self.network, batch, self.view_names())
        if self.task.kind.may_be_wrong:
            return self._with_noise(batch, *logits)
        posterior = similarity.partial_posterior(logits[0], batch.candidates)
        supervised = non_candidate_loss(logits[0], batch.candidates)
        terms = {
            "supervised": masked_mean(supervised, batch.labeled),
            "posterior": consistency_loss(logits, posterior).mean(),
            "balance": self.options.balance * balance_loss(logits[0], rows=batch.labeled),
        }
        return Objective(terms, posterior)

    def _with_noise(self, batch: Batch, weak: Array, strong: Array) -> Objective:
        transition = _transition(self.noise_weights, self.options.noise_scale)
        # log P(label | true class), a set's candidates being independent draws from T.
        given = (batch.candidates & batch.labeled[:, None]).astype(jnp.float32)
        evidence = jnp.matmul(given, safe_log(stop_gradient(transition)).T, precision="highest")
        posterior = similarity.prediction(weak + evidence)

        if self.task.kind.is_ambiguous:
            supervised = non_candidate_loss(observed_logits(weak, transition), batch.candidates)
            terms = {"posterior": consistency_loss(strong, posterior).mean()}
        else:
            supervised = forward_loss(weak, batch.candidates, transition)
            between_posteriors = consistency_loss(strong + evidence, posterior)
            terms = {
                "posterior": masked_mean(between_posteriors, batch.labeled),
                "consistency": consistency_loss(strong, similarity.prediction(weak)).mean(),
            }
        terms["supervised"] = masked_mean(supervised, batch.labeled)
        terms["balance"] = self.options.balance * balance_loss(weak, rows=batch.labeled)
        return Objective(terms, posterior, {"transition_diagonal": transition.diagonal().mean()})

    @nn.nowrap
    def view_names(self) -> tuple[str, ...]:
        return ("weak", "strong1", *(() if self.task.kind.may_be_wrong else ("strong2",)))

    @nn.nowrap
    def plain_sgd_rates(self, base_rate: float) -> Mapping[str, float]:
        return {"gfws_noise": base_rate}

    @nn.nowrap
    def learned_transition(self, variables: Mapping[str, Any]) -> Array | None:
        weights = variables["params"].get("gfws_noise")
        return None if weights is None else _transition(weights, self.options.noise_scale)


def _transition(weights: Array, scale: float) -> Array:
    """Columns and then rows of length 1, which keeps T away from the identity; then a softmax."""
    for axis in (0, 1):
        weights = weights / jnp.linalg.norm(weights, axis=axis, keepdims=True)
    return jax.nn.softmax(scale * weights)
