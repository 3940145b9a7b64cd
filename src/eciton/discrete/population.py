"""Evaluated individuals: survivor selection and per-iteration statistics."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from eciton.discrete.space import ChoiceCandidate, Choices
from eciton.search.strategy import TRUNCATED_STAGE, Outcome


class ScoredPoint(NamedTuple):
    choices: Choices
    score: float  # lower is better, and infinite for a failure
    fitness: float | None  # higher is better, and None for a failure
    age: int = 0

    @classmethod
    def from_outcome(cls, choices: Choices, outcome: Outcome[ChoiceCandidate]) -> Self:
        score, fitness = outcome.score, outcome.fitness
        if outcome.failure or outcome.stage == TRUNCATED_STAGE or not math.isfinite(score):
            return cls(choices, math.inf, None)
        if fitness is None or not math.isfinite(fitness):
            fitness = -score
        return cls(choices, float(score), float(fitness))

    def increment_age(self) -> ScoredPoint:
        return ScoredPoint(self.choices, self.score, self.fitness, self.age + 1)


class IterationRecord(NamedTuple):
    number: int  # from 1, which is the random initial population
    stage: int
    evaluations: int  # cumulative
    population: int
    best: float | None  # fitness; None for a failure
    worst: float | None
    similarity: float
    max_age: int
    mean_age: float


def select_fittest(
    members: Iterable[ScoredPoint], count: int, max_age: float = math.inf
) -> list[ScoredPoint]:
    """Return the best `count` members not older than `max_age`, best first.

    The younger member wins a tie, which lets a search cross plateaus.
    """
    eligible = (member for member in members if member.age <= max_age)
    return sorted(eligible, key=lambda member: (member.score, member.age))[:count]


def compute_similarity(members: Sequence[ScoredPoint], positions: Sequence[int]) -> float:
    """Return the fraction of `positions` at which two members agree, averaged over all pairs."""
    columns = list(zip(*(member.choices for member in members), strict=True))
    comparisons = math.comb(len(members), 2) * len(positions)
    agreements = sum(math.comb(n, 2) for p in positions for n in Counter(columns[p]).values())
    return agreements / comparisons if comparisons else 1.0
