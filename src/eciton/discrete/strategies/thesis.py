"""The whole search of Morgan's thesis: a global phase, then a local one (section 5.2)."""

from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.space import ChoiceCandidate, ChoiceSpace
from eciton.discrete.strategies.base import ChoiceStrategy, Proposal
from eciton.discrete.strategies.ga import Ga, SurvivalSettings, resolve_ga_settings
from eciton.discrete.strategies.generational import (
    GenerationalState,
    GenerationalStrategy,
    PopulationSizeSettings,
)
from eciton.discrete.strategies.local_search import LocalSearch, LocalSearchSettings


class ThesisSettings(LocalSearchSettings, SurvivalSettings, PopulationSizeSettings):
    global_evaluations: int | None = Field(
        None,
        ge=1,
        description="Number of evaluations before the local search. Default: about 77% of the "
        "budget (1,000 of 1,300).",
    )


def _compute_global_evaluation_count(evaluations: int) -> int:
    # The thesis states 1,000 of 1,300, but its tables sum to 1,010 of 1,323. This reproduces both.
    global_count = max(
        min(round(evaluations * 1000 / 1300), 1000), round(evaluations * 1010 / 1323)
    )
    return max(1, min(global_count, evaluations - 1))


class ThesisSearch(ChoiceStrategy):
    """The genetic algorithm, then a local search from its best, evaluated more thoroughly."""

    settings_type = ThesisSettings
    stage_count = 2
    state_type = GenerationalState
    state: GenerationalState

    def __init__(self, space: ChoiceSpace, settings: ThesisSettings, evaluations: int) -> None:
        super().__init__(space, settings, evaluations)
        global_count = self.global_evaluation_count = (
            settings.global_evaluations or _compute_global_evaluation_count(evaluations)
        )
        self._phases = (
            Ga(space, resolve_ga_settings(settings, global_count), global_count),
            LocalSearch(space, settings, max(1, evaluations - global_count)),
        )

    @property
    def _active_phase(self) -> GenerationalStrategy:
        """The current stage's algorithm, bound to `self.state`, which `load_state` replaces."""
        phase = self._phases[self.state.stage]
        phase.state = self.state
        return phase

    def ask(self, candidate_id: int, rng: Generator) -> ChoiceCandidate | None:
        state = self.state
        is_budget_used = state.evaluation_count + len(state.pending) >= self.global_evaluation_count
        if state.stage == 0 and (is_budget_used or self.is_exhausted):
            # A pending candidate may be a duplicate, which would free a global evaluation.
            if state.pending:
                return None
            self._start_local_phase(rng)
        return super().ask(candidate_id, rng)

    def propose_candidate(self, rng: Generator) -> Proposal | None:
        return self._active_phase.propose_candidate(rng)

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        self._active_phase.record_result(slot, member, rng)

    def get_population(self) -> list[ScoredPoint]:
        return self._active_phase.get_population()

    def _start_local_phase(self, rng: Generator) -> None:
        """Carry over only the choices, because scores of the two stages are not comparable."""
        if self.state.offspring:
            self._active_phase.end_generation(rng)
        state = self.state
        finalists = select_fittest(state.population, self._phases[1].initial_count)
        self.state = GenerationalState(
            stage=1,
            evaluation_count=state.evaluation_count,
            iteration_log=state.iteration_log,
            unevaluated=[
                Proposal(member.choices)
                for member in reversed(finalists)
                if member.fitness is not None
            ],
        )
