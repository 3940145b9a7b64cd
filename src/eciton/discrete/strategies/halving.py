"""Successive halving (Jamieson and Talwalkar, 2016), with `auto` on its lowest rung."""

import math
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.space import ChoiceCandidate, Choices, ChoiceSpace
from eciton.discrete.strategies.auto import (
    SurrogateSearch,
    SurrogateSearchSettings,
    SurrogateSearchState,
)
from eciton.discrete.strategies.base import Proposal
from eciton.search.strategy import Outcome
from eciton.utils.stored_models import store_as

# The ratio between adjacent rungs, both of training lengths and of candidate counts.
REDUCTION_FACTOR = 3
_MAX_RERANKED_COUNT = 256


def compute_rung_sizes(evaluations: int, rung_count: int) -> list[int]:
    """Return the candidate count of each rung, lowest first, so that rungs cost about the same."""
    weights = [REDUCTION_FACTOR**rung for rung in reversed(range(rung_count))]
    upper_sizes = [max(round(evaluations * weight / sum(weights)), 1) for weight in weights[1:]]
    return [max(evaluations - sum(upper_sizes), 1), *upper_sizes]


class SuccessiveHalvingState(SurrogateSearchState):
    round_count: Annotated[int, store_as("rounds")] = 0  # completed rounds
    # Evaluations of the current rung in this round.
    rung_evaluation_count: Annotated[int, store_as("spent")] = 0
    results: dict[int, list[ScoredPoint]] = Field(default_factory=dict)  # by rung
    promoted: dict[int, list[Choices]] = Field(default_factory=dict)  # by the rung promoted from
    # A stack: the last point is evaluated next.
    promotion_queue: Annotated[list[Choices], store_as("due")] = Field(default_factory=list)


class SuccessiveHalving(SurrogateSearch):
    """Each rung is a stage. The first round uses `evaluations`.

    Every later round uses `later_evaluations`, which defaults to half as many.
    """

    state_type = SuccessiveHalvingState
    state: SuccessiveHalvingState

    def __init__(
        self,
        space: ChoiceSpace,
        settings: SurrogateSearchSettings,
        evaluations: int,
        rung_count: int,
        later_evaluations: int | None = None,
    ) -> None:
        super().__init__(space, settings, evaluations)
        self.stage_count = rung_count
        self._rung_sizes = (
            compute_rung_sizes(evaluations, rung_count),
            compute_rung_sizes(later_evaluations or evaluations // 2, rung_count),
        )

    def ask(self, candidate_id: int, rng: Generator) -> ChoiceCandidate | None:
        state = self.state
        for _ in range(self.stage_count + 1):
            has_more = state.promotion_queue if state.stage else not self.is_exhausted
            rung_size = self._rung_sizes[state.round_count > 0][state.stage]
            if has_more and state.rung_evaluation_count < rung_size:
                state.rung_evaluation_count += 1
                if not state.stage:
                    return super().ask(candidate_id, rng)
                choices = state.promotion_queue.pop()
                state.promoted.setdefault(state.stage - 1, []).append(choices)
                state.pending[candidate_id] = Proposal(choices)
                return ChoiceCandidate(choices, state.stage)
            if state.pending:
                break
            self._advance_rung()
        return None

    def tell(self, candidate_id: int, outcome: Outcome[ChoiceCandidate], rng: Generator) -> None:
        state = self.state
        state.rung_evaluation_count -= outcome.duplicate
        if not outcome.duplicate:
            member = ScoredPoint.from_outcome(state.pending[candidate_id].choices, outcome)
            state.results.setdefault(state.stage, []).append(member)
        super().tell(candidate_id, outcome, rng)

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        """Record only the lowest rung, because scores of different rungs are not comparable."""
        if not self.state.stage:
            super().record_result(slot, member, rng)

    def get_population(self) -> list[ScoredPoint]:
        state = self.state
        return select_fittest(
            state.results.get(state.stage, state.population), self.settings.population
        )

    def _advance_rung(self) -> None:
        state, previous_rung = self.state, self.state.stage
        if state.unlogged_result_count:
            self.end_iteration()
        state.stage, state.rung_evaluation_count = (previous_rung + 1) % self.stage_count, 0
        state.round_count += not state.stage
        promoted = set(state.promoted.get(previous_rung, ()))
        ranked = self._rank_results(state.results.get(previous_rung, [])) if state.stage else []
        state.promotion_queue = [
            result.choices for result in reversed(ranked) if result.choices not in promoted
        ]

    def _rank_results(self, results: list[ScoredPoint]) -> list[ScoredPoint]:
        """Sort the successful `results` best first, by the surrogate's denoised values."""
        ranked = select_fittest(
            (result for result in results if math.isfinite(result.score)), len(results)
        )
        if head := ranked[:_MAX_RERANKED_COUNT]:
            order = np.argsort(-self.fit_surrogate(head).fitted_values, kind="stable")
            ranked[: len(head)] = [head[index] for index in order]
        return ranked
