"""WSC with a judged S. It is this project's method, not the paper's."""

from typing import ClassVar

import flax.linen as nn
from jax import Array

from wsc_jax import similarity
from wsc_jax.losses.contrastive import wsc_loss
from wsc_jax.losses.log_space import safe_log
from wsc_jax.losses.partial import non_candidate_loss
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import Batch, Method, Objective, run_views
from wsc_jax.methods.memory import Table
from wsc_jax.methods.space import Between, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Section


class WSCPlusOptions(Section, name="wsc_plus"):
    weight: float = 0.5  # that the WSC term rises to; at 0 it is not computed
    beta_per_class: float = 1.5  # times the number of classes is beta; alpha is 1
    repulsion: float = 3.0


class WSCPlus(Method):
    """Before each epoch, `similarity.judge` weighs every label against the other rows' features.
    Its posterior is S in the WSC term, and the target of all three views."""

    Options = WSCPlusOptions
    space: ClassVar[Space] = {"weight": Between(0.03, 3)}
    views = ("weak", "strong1", "strong2")

    def setup(self) -> None:
        super().setup()
        self.judged = Table((self.task.num_examples, self.task.num_classes))

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, ramp, s = self.options, self.progress(step), self.judged.read(batch.index)
        logits, features = run_views(self.network, batch, self.views)
        if self.task.kind.may_be_wrong:
            terms = {"judged": consistency_loss(logits, s).sum(axis=0).mean()}
        else:  # The network can have learnt no wrong label, so its own prediction counts too.
            targets = similarity.partial_posterior(logits[0] + safe_log(s) / 2, batch.candidates)
            ruled_out = non_candidate_loss(logits[0], batch.candidates)
            terms = {
                "supervised": masked_mean(ruled_out, batch.labeled),
                "judged": ramp * consistency_loss(logits, targets).sum(axis=0).mean(),
            }
        if options.weight:
            z1, z2 = self.network.embed(features, train=True)[1:]
            beta = options.beta_per_class * self.task.num_classes
            term = wsc_loss(z1, z2, s, beta=beta, repulsion=options.repulsion)
            terms["wsc"] = options.weight * ramp * term
        kept = masked_mean((s * batch.candidates).sum(axis=1), batch.labeled)
        return Objective(terms, s, {"kept_share": kept})

    def survey(self, inputs: Array) -> Array:
        return self.predict(inputs)[1]

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        self.judged.write(None, similarity.judge(*survey, may_be_wrong=self.task.kind.may_be_wrong))

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        return [Stage(survey="plain")]
