"""Base class of strategies that start from random points and evaluate one generation at a time."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from numpy.random import Generator
from pydantic import Field, model_validator

from eciton.discrete.population import ScoredPoint
from eciton.discrete.schedules import MAX_POPULATION_SIZE, compute_default_max_age
from eciton.discrete.strategies.base import ChoiceStrategy, ChoiceStrategyState, Proposal
from eciton.search.settings import SettingConditions, Settings
from eciton.utils.stored_models import store_as

PopulationSize = Annotated[int, Field(ge=2, le=MAX_POPULATION_SIZE)]


class PopulationSizeSettings(Settings):
    population: PopulationSize | None = Field(
        None,
        description="Number of individuals per generation. Default: 16, or fewer on a small "
        "budget.",
    )
    initial: PopulationSize | None = Field(
        None,
        description="Number of random points from which the first population is selected. "
        "Default: 50, or fewer on a small budget.",
    )

    @model_validator(mode="after")
    def _validate_initial_count(self) -> Self:
        if self.initial and self.population and self.initial < self.population:
            raise ValueError(f"initial must be at least the population of {self.population}")
        return self


class AgingSettings(Settings):
    aging: bool = Field(
        False, description="Discard members that exceed `max_age`, regardless of their score."
    )
    max_age: int | None = Field(
        None,
        ge=1,
        description="Maximum age, in iterations. Default: 5, 6 or 7 for a population of 10, 16 or "
        "20; 6 for a cascade.",
    )

    setting_conditions: ClassVar[SettingConditions] = {"max_age": ("aging", True)}

    def resolve_max_age(self, population: int) -> float:
        return (self.max_age or compute_default_max_age(population)) if self.aging else math.inf


class GenerationalState(ChoiceStrategyState):
    # Generations completed in this stage, including the random initial one.
    generation_count: Annotated[int, store_as("broods")] = 0
    # A stack: the last proposal is evaluated next.
    unevaluated: Annotated[list[Proposal], store_as("unborn")] = Field(default_factory=list)
    # (slot, result) for the current generation.
    offspring: Annotated[list[tuple[int, ScoredPoint]], store_as("brood")] = Field(
        default_factory=list
    )

    @property
    def evaluated_offspring(self) -> list[ScoredPoint]:
        return [member for _, member in self.offspring]


class GenerationalStrategy(ChoiceStrategy):
    state_type = GenerationalState
    state: GenerationalState
    initial_count: int  # size of the random initial generation
    generations_per_iteration = 1

    @abstractmethod
    def generate_offspring(self, rng: Generator) -> list[Proposal]:
        """Return the proposals of the next generation."""

    def select_survivors(self, rng: Generator) -> None:
        """Merge the evaluated offspring into the population."""
        self.state.population = self.get_population()

    def propose_candidate(self, rng: Generator) -> Proposal | None:
        state = self.state
        if not state.unevaluated:
            if state.pending:
                return None
            if state.generation_count:
                state.unevaluated = self.generate_offspring(rng)[::-1]
            else:
                state.unevaluated = [
                    Proposal(self.sample_initial_point(rng)) for _ in range(self.initial_count)
                ]
        return state.unevaluated.pop()

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        state = self.state
        state.offspring.append((slot, member))
        if not state.unevaluated and not state.pending:
            self.end_generation(rng)

    def end_generation(self, rng: Generator) -> None:
        state = self.state
        self.select_survivors(rng)
        state.unevaluated, state.offspring = [], []
        if state.generation_count % self.generations_per_iteration == 0:
            self.end_iteration()
        state.generation_count += 1
