"""NEPLL: training on the examples whose candidates are best told apart."""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from wsc_jax.losses.log_space import safe_log
from wsc_jax.losses.partial import non_candidate_loss
from wsc_jax.losses.regularizers import consistency_loss, masked_mean
from wsc_jax.methods.base import PARTIAL_KINDS, Batch, Objective, ramp, summed
from wsc_jax.methods.memory import ConfidenceTable, Table
from wsc_jax.methods.parts.mixing import Mixup
from wsc_jax.methods.parts.pair import TwoNetworks
from wsc_jax.methods.parts.selection import top_in_class
from wsc_jax.methods.parts.views import Changes
from wsc_jax.methods.space import Between, OneOf, Space
from wsc_jax.methods.stages import Stage, Survey
from wsc_jax.section import Positive, Section, Share
from wsc_jax.similarity import partial_posterior, sharpen

LEVEL_MOMENTUM = 0.99


class NEPLLOptions(Section, name="nepll"):
    warmup: Share = 0.133  # share of the run that is PRODEN
    ramp: Share = 0.222  # share of the run over which the added terms' weight rises
    selected_share: Share = 0.6
    widen_from: Share = 0.667  # share of the run after which sure rows join the selection
    mixup_alpha: Positive = 4.0


class NEPLL(TwoNetworks):
    """He et al., "Candidate-aware Selective Disambiguation Based On Normalized Entropy for
    Instance-dependent Partial-label Learning", ICCV 2023, after `ShuoHe1995/NE_PLL` at 3cfa81cb.

    Each of two networks learns from the examples whose entropy over their candidates is least,
    and from the others only which classes are not candidates. Late in the run, sure rows join.
    As in that code, a class's threshold is divided by the number of all selected examples, and
    the running level of entropy starts each epoch at 0.

    Deviations: the mixed pass fills its batch with repeats of the selected rows, so its batch norm
    weighs some of them more. A term with no row is 0, where the authors get NaN. RandAugment
    follows the crop. Unlabeled rows are left out.
    """

    Options = NEPLLOptions
    space: ClassVar[Space] = {"selected_share": Between(0.4, 0.9), "warmup": OneOf(0.133, 0.4)}
    accepts = PARTIAL_KINDS
    views = ("weak", "strong1")

    def setup(self) -> None:
        super().setup()
        rows, classes = self.task.num_examples, self.task.num_classes
        self.targets = [ConfidenceTable((rows, classes)) for _ in range(2)]
        self.selected, self.thresholds = Table((2, rows)), Table((2, classes))
        self.levels = Table((2,))

    def _visit(self, batch: Batch) -> tuple[list[Array], list[Array], list[Array]]:
        """Each network's logits, its posterior, and its posterior of the last visit."""
        logits = [network(batch.views["weak"], train=True)[0] for network in self.networks]
        posteriors = [partial_posterior(each, batch.candidates) for each in logits]
        earlier = [table.lookup(batch) for table in self.targets]
        for table, posterior in zip(self.targets, posteriors, strict=True):
            table.write(batch.index, posterior)
        return logits, posteriors, earlier

    def warm_up(self, batch: Batch, step: Array) -> Objective:
        logits, posteriors, earlier = self._visit(batch)
        losses = jnp.add(*map(consistency_loss, logits, earlier))
        return Objective({"supervised": masked_mean(losses, batch.labeled)}, posteriors[0])

    def __call__(self, batch: Batch, step: Array) -> Objective:
        options, task, inputs = self.options, self.task, batch.views["weak"]
        logits, posteriors, earlier = self._visit(batch)
        widens = step >= task.epoch_at(options.widen_from) * task.steps_per_epoch
        rise, terms = ramp(self.progress(step), (0, options.ramp)), []
        for k, network in enumerate(self.networks):
            rows, targets = self._widened(k, batch, posteriors, earlier[k], widens)
            mixup = Mixup.mostly_own(self.make_rng("method"), options.mixup_alpha, len(rows))
            mixup, hard = (
                mixup.among(rows),
                jax.nn.one_hot(targets.argmax(axis=1), task.num_classes),
            )
            strong, _ = network(batch.views["strong1"], train=True)
            mixed, _ = network(mixup.blend(inputs), train=True)
            excluded = non_candidate_loss(logits[k], batch.candidates)
            own = {
                "supervised": masked_mean(consistency_loss(logits[k], targets), rows),
                "strong": rise * masked_mean(consistency_loss(strong, targets), rows),
                "mixup": rise * masked_mean(consistency_loss(mixed, mixup.blend(hard)), rows),
                "non_candidates": rise * ~widens * masked_mean(excluded, batch.labeled & ~rows),
            }
            terms.append(own)
        return Objective(summed(terms), posteriors[0], {"kept_share": rows.mean()})

    def _widened(
        self, k: int, batch: Batch, posteriors: list[Array], earlier: Array, widens: Array
    ) -> tuple[Array, Array]:
        """The rows that network k learns from in this step, and their targets."""
        q, level = posteriors[k], self.levels.read()[k]
        entropy, best = normalised_entropy(q, batch.candidates), q.argmax(axis=1)
        selected = self.selected.read()[k, batch.index] > 0
        others = widens & batch.labeled & ~selected
        by_class = others & (entropy < self.thresholds.read()[k, best])
        left = others & ~by_class
        by_both = left & (entropy < level) & (best == posteriors[1 - k].argmax(axis=1))
        moved = LEVEL_MOMENTUM * level + (1 - LEVEL_MOMENTUM) * masked_mean(entropy, left)
        self.levels.write(None, self.levels.read().at[k].set(jnp.where(left.any(), moved, level)))
        targets = jnp.where(by_both[:, None], sharpen(q, 0.5), earlier)
        return selected | by_class | by_both, jnp.where(by_class[:, None], q, targets)

    def begin_epoch(self, step: Array, survey: Survey) -> None:
        count = jnp.ceil(self.options.selected_share * survey.labeled.sum() - 1e-3)

        def select(logits: Array) -> tuple[Array, Array]:
            q = partial_posterior(logits, survey.candidates)
            entropy = normalised_entropy(q, survey.candidates)
            rows = top_in_class(-entropy, jnp.where(survey.labeled, 0, -1), count)
            sums = jnp.bincount(q.argmax(axis=1), rows * entropy, length=self.task.num_classes)
            return rows, sums / jnp.maximum(count, 1)

        selected, thresholds = jax.vmap(select)(jnp.stack(survey.outputs))
        self.selected.write(None, selected)
        self.thresholds.write(None, thresholds)
        self.levels.write(None, jnp.zeros(2))

    @nn.nowrap
    def plan_stages(self) -> list[Stage]:
        warm = self.task.epoch_at(self.options.warmup)
        return [Stage(0, "warm_up", ("weak",)), Stage(warm, survey="plain")]

    @nn.nowrap
    def own_views(self, side: int) -> dict[str, Changes]:
        return {"strong1": {"policy": "randaugment", "erase": "none"}}


def normalised_entropy(q: Array, candidates: Array) -> Array:
    """The entropy of `q` as a share of the most that its candidates allow; 0 for one candidate."""
    return -jnp.sum(q * safe_log(q), axis=1) / jnp.log(candidates.sum(axis=1).clip(2))
