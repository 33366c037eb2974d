"""Trains one trial in memory, and scores it on the held-out weak labels."""

import dataclasses
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wsc_jax.compare.search.plan import Trial
from wsc_jax.compare.search.scores import score
from wsc_jax.compare.search.shared_step import sharing_learner_and_feed
from wsc_jax.compare.search.space import with_values
from wsc_jax.config.settings import Settings
from wsc_jax.errors import NotFinite
from wsc_jax.experiment.learner import weak_labels_in_memory
from wsc_jax.experiment.training_data import Prepared, hold_out, load_examples, prepare
from wsc_jax.methods.space import Between, Space
from wsc_jax.training import Observer, train
from wsc_jax.training.loop import Training
from wsc_jax.training.model import Model
from wsc_jax.training.progress import ShowProgress
from wsc_jax.training.signals import StopAt

HELD_OUT_SHARE = 0.1  # of the labeled rows, where the config holds out none
CHECKS_AT = (0.5, 0.75)  # shares of the epochs. Earlier, a high rate would always look best.


def prepare_for_trials(settings: Settings) -> Prepared:
    dataset = load_examples(settings)
    labels, kind = weak_labels_in_memory(settings, dataset)
    own = dataset.given_validation.get(settings.labels.name or next(iter(dataset.given), ""))
    size = settings.data.validation_size
    # The data's own validation split serves only with weak labels. Its true ones would flatter.
    if size or settings.labels.kind != "given" or not (own and own.labeled.any()):
        dataset = dataclasses.replace(dataset, validation=None)
        size = size or max(round(HELD_OUT_SHARE * labels.labeled.sum()), 1)
    return prepare(settings, dataset, labels, kind, hold_out(labels, size, settings.seed))


def digest_of(prepared: Prepared) -> str:
    """Of what decides the scores, which leaves out the test set."""
    labels = b"".join(part.tobytes() for part in (*prepared.labels, *prepared.validation_labels))
    return hashlib.sha256(prepared.facts.inputs_digest.encode() + labels).hexdigest()[:12]


@dataclasses.dataclass(frozen=True)
class Trainer:
    settings: Settings
    space: Space
    prepared: Prepared
    criterion: str
    tests: bool

    def run(
        self, number: int, values: dict[str, Any], is_poor: Callable[[Sequence[float]], bool] | None
    ) -> Trial:
        settings = with_values(self.settings, values)
        numbers = [key for key, allowed in self.space.items() if isinstance(allowed, Between)]
        parts = sharing_learner_and_feed(settings, self.prepared, numbers)
        pruning = _Prune(self._scores, self.criterion, is_poor)
        try:
            model = train(*parts, [StopAt(settings.max_steps), pruning, ShowProgress()])
            scores = pruning.pruned_with or self._scores(model)
        except NotFinite:
            return Trial(number, values, "failed", {}, [])
        if pruning.pruned_with:
            return Trial(number, values, "pruned", scores, pruning.checks)
        return Trial(number, values, "finished", scores, pruning.checks, self._test_accuracy(model))

    def _scores(self, model: Model) -> dict[str, float]:
        probabilities = model.predict(self.prepared.validation.inputs)
        if not np.isfinite(probabilities).all():
            raise NotFinite("The predictions are not finite.")
        return score(probabilities, self.prepared.validation_labels)

    def _test_accuracy(self, model: Model) -> float | None:
        test = self.prepared.test
        if not self.tests or test is None:
            return None
        return float((model.predict(test.inputs).argmax(axis=1) == test.targets).mean())


@dataclasses.dataclass
class _Prune(Observer):
    scores: Callable[[Model], dict[str, float]]
    criterion: str
    is_poor: Callable[[Sequence[float]], bool] | None
    checks: list[float] = dataclasses.field(default_factory=list)
    pruned_with: dict[str, float] = dataclasses.field(default_factory=dict)

    def is_due(self, training: Training, step: int) -> bool:
        steps = [training.task.epoch_at(at) * training.task.steps_per_epoch for at in CHECKS_AT]
        return self.is_poor is not None and step in steps and step < training.stop

    def observe(self, training: Training) -> None:
        scores = self.scores(training.model())
        self.checks.append(scores[self.criterion])
        if self.is_poor and self.is_poor(self.checks):
            training.stop, self.pruned_with = training.step, scores
