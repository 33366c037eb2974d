"""A search in its folder: `search.json`, a small file for each trial, and `best.json`.

It runs the trials that are still missing, beside any other process that does the same.
"""

import contextlib
import dataclasses
import functools
import json
import logging
from collections.abc import Mapping
from typing import Any

from wsc_jax import runtime
from wsc_jax.compare.search import sampling
from wsc_jax.compare.search.plan import WHOLE, Budget, Shard, Trial, best_of
from wsc_jax.compare.search.scores import default_criterion
from wsc_jax.compare.search.training import Trainer, digest_of, prepare_for_trials
from wsc_jax.config.settings import Settings
from wsc_jax.errors import FolderInUse, NotFinite, UserError
from wsc_jax.experiment.learner import build_learner
from wsc_jax.labels import LabelKind
from wsc_jax.methods.space import Space
from wsc_jax.store.folder import RunFolder, json_bytes
from wsc_jax.store.lock import exclusive, in_turn
from wsc_jax.store.written import publish

logger = logging.getLogger(__name__)

SEARCH, TRIAL, BEST = "search.json", "trial.json", "best.json"
ELSEWHERE = "To start a new search, choose another --workdir."
TRIALS_BETWEEN_CLEARINGS = 8  # of JAX's caches; the trial after one is slower


@dataclasses.dataclass(frozen=True)
class SearchFolder:
    root: RunFolder
    settings: Settings
    space: Space
    budget: Budget

    def check(self, digest: str | None = None) -> None:
        """Refuses a folder that holds anything but this search. More trials may be asked for."""
        for name, holds in (("config.json", "a single run"), ("sweep.json", "a sweep")):
            if self.root.has(name):
                raise UserError(f"{self.root.path} holds {holds}. {ELSEWHERE}")
        has_trials = self.root.has("trials")  # First, since a shard writes search.json before it.
        if not self.root.has(SEARCH):
            if has_trials:
                raise UserError(f"{self.root.path} holds trials but no {SEARCH}. {ELSEWHERE}")
            return
        stored = self._stored()
        old = Settings.from_config(stored["config"]).identity() | stored["how"]
        new = self.settings.identity() | self._how()
        if key := next((key for key in old | new if old.get(key) != new.get(key)), None):
            raise UserError(
                f"{self.root.path} holds a different search: {key} is {old.get(key)!r} there and "
                f"{new.get(key)!r} here. {ELSEWHERE}"
            )
        if digest not in (None, stored["data"]):
            raise UserError(f"{self.root.path} was searched on other data or labels. {ELSEWHERE}")

    def claim(self, digest: str, criterion: str) -> None:
        with in_turn(self.root, "search"):
            self.check(digest)
            content = {"config": self.settings.to_dict(), "how": self._how(), "data": digest}
            self.root.write_json(SEARCH, {**content, "criterion": criterion})

    def criterion(self) -> str:
        """The one that chooses, with "auto" decided by the labels."""
        return self._stored()["criterion"]

    def of_trial(self, number: int) -> RunFolder:
        return RunFolder(self.root.path / "trials" / str(number))

    def has_trial(self, number: int) -> bool:
        return self.of_trial(number).has(TRIAL)

    def trials(self) -> list[Trial]:
        """Those within the budget that have ended, whichever process ran them."""
        return [self._trial(n) for n in range(self.budget.trials) if self.has_trial(n)]

    def save_best(self, settings: Settings) -> str:
        """Returns the file's path, which is beside any `best.json` that someone has edited."""
        with in_turn(self.root, "search"):
            return str(self.root.path / publish(self.root, BEST, json_bytes(settings.to_dict())))

    def _how(self) -> dict[str, Any]:
        space = {f"the space of {key}": vars(values) for key, values in self.space.items()}
        budget = self.budget
        flags = {"--sampler": budget.sampler, "--prune": budget.prunes, "--test": budget.tests}
        return json.loads(json.dumps({**space, **flags, "--criterion": budget.criterion}))

    def _stored(self) -> dict[str, Any]:
        stored = self.root.read_json(SEARCH)
        if not {"config", "how", "data", "criterion"} <= stored.keys():
            raise UserError(f"{self.root.path / SEARCH} is damaged. {ELSEWHERE}")
        return stored

    def _trial(self, number: int) -> Trial:
        folder = self.of_trial(number)
        try:
            content = folder.read_json(TRIAL)
            trial = Trial(**{f.name: content[f.name] for f in dataclasses.fields(Trial)})
            values = {key: trial.values[key] for key in self.space}
        except (UserError, KeyError, TypeError) as error:
            raise UserError(
                f"{folder.path / TRIAL} is damaged. Delete it, and the trial runs again."
            ) from error
        tuples = {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
        return dataclasses.replace(trial, values=values | tuples)


def run_trials(search: SearchFolder, shard: Shard = WHOLE) -> None:
    search.check()
    budget, prepared = search.budget, prepare_for_trials(search.settings)
    if budget.tests and (prepared.test is None or prepared.test.targets is None):
        raise UserError("--test needs a test set with labels, and this data set has none.")
    criterion = budget.criterion
    if criterion == "auto":
        criterion = default_criterion(LabelKind(prepared.facts.kind))
    trainer = Trainer(search.settings, search.space, prepared, criterion, budget.tests)
    build_learner(search.settings, prepared.facts, "cpu")  # It refuses before a file is written.
    search.claim(digest_of(prepared), criterion)
    logger.info(
        f"Trials train on {len(prepared.train):,} rows, and are scored by their {criterion} on "
        f"{len(prepared.validation):,} held-out weak labels."
    )
    left = [number for number in shard.of(range(budget.trials)) if not search.has_trial(number)]
    for done, number in enumerate(left, 1):
        with contextlib.suppress(FolderInUse), exclusive(search.of_trial(number)):
            if not search.has_trial(number):  # Another process may have run it since.
                _run_trial(search, trainer, number)
        if done % TRIALS_BETWEEN_CLEARINGS == 0:
            runtime.forget_programs()


def winner(search: SearchFolder) -> Trial | None:
    """The best trial, or None while any is missing."""
    trials = search.trials()
    if len(trials) < search.budget.trials:
        return None
    if best := best_of(trials, search.criterion()):
        return best
    raise NotFinite(
        f"The loss was not finite in any of the {len(trials)} trials in {search.root.path}. "
        "Lower optimizer.learning_rate in the config, and search in another --workdir."
    )


def as_flags(values: Mapping[str, Any]) -> str:
    flags = (f"--config.{key}={value}".replace(", ", ",") for key, value in values.items())
    return " ".join(f"'{flag}'" if "(" in flag else flag for flag in flags)


def _run_trial(search: SearchFolder, trainer: Trainer, number: int) -> None:
    space, seed, criterion = search.space, search.settings.seed, trainer.criterion
    earlier = search.trials()
    if number == 0:
        values = {key: search.settings.identity()[key] for key in space}
    elif search.budget.sampler == "random":
        values = sampling.random_values(space, seed, number)
    else:
        values = sampling.promising_values(space, seed, number, earlier, criterion)
    is_poor = functools.partial(sampling.is_poor, earlier=earlier, criterion=criterion)
    trial = trainer.run(number, values, is_poor if search.budget.prunes else None)
    search.of_trial(number).write_json(TRIAL, dataclasses.asdict(trial))
    scored = f" with {criterion} {trial.scores[criterion]:.4f}" if trial.scores else ""
    logger.info(f"Trial {number} {trial.state}{scored}: {as_flags(values)}")
