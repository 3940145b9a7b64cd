"""Two consecutive searches: the second, in a larger space, starts from the first's population."""

import json
from collections.abc import Callable
from typing import Any

from numpy.random import Generator

from eciton.discrete.population import select_fittest
from eciton.discrete.space import ChoiceCandidate, Choices
from eciton.discrete.strategies.base import ChoiceStrategy
from eciton.search.strategy import Outcome, Strategy


class ExpandingSpaceSearch(Strategy[ChoiceCandidate]):
    """Both searches have the same stages, so scores compare and the best may come from either."""

    def __init__(
        self,
        first: ChoiceStrategy,
        second: ChoiceStrategy,
        first_evaluations: int,
        expand_choices: Callable[[Choices, Generator], Choices],
    ) -> None:
        self._strategies = (first, second)
        self._first_evaluation_count = first_evaluations
        self._expand_choices = expand_choices
        self.stage_count = first.stage_count
        self._is_expanded = False

    def save_state(self) -> str:
        return json.dumps(
            [self._is_expanded, *(strategy.save_state() for strategy in self._strategies)]
        )

    def load_state(self, saved: str) -> None:
        self._is_expanded, *states = json.loads(saved)
        for strategy, state in zip(self._strategies, states, strict=True):
            strategy.load_state(state)

    def ask(self, candidate_id: int, rng: Generator) -> ChoiceCandidate | None:
        first, second = self._strategies
        if not self._is_expanded:
            proposed_count = first.state.evaluation_count + len(first.state.pending)
            has_budget = proposed_count < self._first_evaluation_count
            if has_budget and (candidate := first.ask(candidate_id, rng)):
                return candidate
            if first.state.pending:
                return None
            members = select_fittest(first.get_population(), len(first.get_population()))
            second.state.initial_points = [
                self._expand_choices(member.choices, rng) for member in reversed(members)
            ]
            self._is_expanded = True
        return second.ask(candidate_id, rng)

    def tell(self, candidate_id: int, outcome: Outcome[ChoiceCandidate], rng: Generator) -> None:
        self._strategies[self._is_expanded].tell(candidate_id, outcome, rng)

    def get_stage(self, design: ChoiceCandidate) -> int:
        return design.stage

    def serialize_iterations(self) -> list[dict[str, Any]]:
        first, second = (strategy.serialize_iterations() for strategy in self._strategies)
        offsets = {"number": len(first), "evaluations": self._strategies[0].state.evaluation_count}
        return first + [
            row | {key: row[key] + offset for key, offset in offsets.items()} for row in second
        ]
