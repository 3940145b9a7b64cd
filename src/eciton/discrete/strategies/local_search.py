"""The cascading mutation-only search of Morgan's thesis (algorithm 12 and table 5.4)."""

from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.schedules import (
    MAX_POPULATION_SIZE,
    Cascade,
    CascadeStep,
    count_cascade_members,
    get_population_size,
    scale_cascade,
    scale_population_size,
)
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.base import Proposal
from eciton.discrete.strategies.generational import GenerationalStrategy
from eciton.discrete.variation import mutate_choices
from eciton.search.settings import Settings

_THESIS_INITIAL_COUNT = 16
_THESIS_CASCADE = (CascadeStep(10, 5), CascadeStep(5, 5), CascadeStep(3, 8))


class LocalSearchSettings(Settings):
    starts: int | None = Field(
        None,
        ge=1,
        le=MAX_POPULATION_SIZE,
        description="Number of initial points of the local search. Default: 16, scaled to the "
        "budget.",
    )
    cascade: Cascade | None = Field(
        None,
        description="Population schedule of the local search, as POPULATIONxITERATIONS steps. "
        "Default: 10x5,5x5,3x8, scaled to the budget.",
    )
    children: int = Field(
        3, ge=1, le=100, description="Number of mutants per member in each iteration."
    )


class LocalSearch(GenerationalStrategy):
    """Mutation-only search from a shrinking population of the best points."""

    settings_type = LocalSearchSettings
    settings: LocalSearchSettings

    def __init__(self, space: ChoiceSpace, settings: LocalSearchSettings, evaluations: int) -> None:
        super().__init__(space, settings, evaluations)
        scale = evaluations / (
            _THESIS_INITIAL_COUNT + settings.children * count_cascade_members(_THESIS_CASCADE)
        )
        self.cascade = settings.cascade or scale_cascade(_THESIS_CASCADE, scale, min_size=1)
        self.initial_count = settings.starts or max(
            self.cascade[0].population,
            scale_population_size(_THESIS_INITIAL_COUNT, scale, min_size=2),
        )

    @property
    def population_size(self) -> int:
        # Generation 0 evaluates the initial points, and precedes the cascade.
        return get_population_size(self.cascade, self.state.generation_count - 1)

    def generate_offspring(self, rng: Generator) -> list[Proposal]:
        state = self.state
        state.population = [
            member.increment_age()
            for member in select_fittest(state.population, self.population_size)
        ]
        return [
            Proposal(mutate_choices(self.space, parent.choices, rng))
            for parent in state.population
            for _ in range(self.settings.children)
        ]

    def get_population(self) -> list[ScoredPoint]:
        return select_fittest(
            self.state.evaluated_offspring + self.state.population, self.population_size
        )
