"""What a search is asked to do, and what is kept of a trial. No JAX, so `--help` is quick."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from wsc_jax.errors import UserError, check_choice, check_range

CRITERIA = ("likelihood", "covering_rate", "approximated_accuracy")
SAMPLERS = ("tpe", "random")

Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True)
class Budget:
    trials: int
    sampler: str = "tpe"
    prunes: bool = True
    criterion: str = "auto"  # the covering rate for candidate sets, and otherwise the likelihood
    tests: bool = False  # also measure each finished trial on the test set

    def __post_init__(self) -> None:
        check_range("The number of trials", self.trials, 1)
        check_choice("--sampler", self.sampler, SAMPLERS)
        check_choice("--criterion", self.criterion, ("auto", *CRITERIA))

    def in_words(self) -> str:
        how = [self.sampler, "with pruning" if self.prunes else "without pruning"]
        how += [f"by {self.criterion}"] * (self.criterion != "auto")
        return f"{self.trials} trial{'s' * (self.trials > 1)} ({', '.join(how)})"


@dataclasses.dataclass(frozen=True)
class Shard:
    """One of `count` machines, which takes every `count`-th piece of work."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
        if not match or int(match[1]) >= int(match[2]):
            raise UserError(
                f"--shard is {text!r}, but must be I/N with I from 0 to N - 1. "
                "Two machines take 0/2 and 1/2."
            )
        return cls(int(match[1]), int(match[2]))

    def of(self, work: Sequence[Item]) -> Sequence[Item]:
        return work[self.index :: self.count]


WHOLE = Shard()


@dataclasses.dataclass(frozen=True)
class Trial:
    number: int
    values: dict[str, Any]  # by config key
    state: str  # "finished", "pruned" or "failed"
    scores: dict[str, float]  # by criterion, where it ended; none if it failed
    checks: list[float]  # the search's criterion at each point where it might have been pruned
    test_accuracy: float | None = None  # only if asked for, and never part of a choice


def best_of(trials: Iterable[Trial], criterion: str) -> Trial | None:
    """The finished trial with the highest score; of equals, the earliest."""
    finished = [trial for trial in trials if trial.state == "finished"]
    return max(finished, key=lambda trial: (trial.scores[criterion], -trial.number), default=None)
