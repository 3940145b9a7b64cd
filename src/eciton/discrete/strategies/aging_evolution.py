"""Aging evolution (Real, Aggarwal, Huang and Le, 2019), which found AmoebaNet."""

from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.schedules import MAX_POPULATION_SIZE
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.base import ChoiceStrategy, Proposal
from eciton.discrete.strategies.generational import PopulationSize
from eciton.discrete.variation import mutate_single_position
from eciton.search.settings import Settings
from eciton.search.strategy import sample_item


class AgingEvolutionSettings(Settings):
    population: PopulationSize | None = Field(
        None,
        description="Population size; the most recent results survive. Default: 20, or a third of "
        "the evaluations if that is less.",
    )
    tournament: int | None = Field(
        None,
        ge=1,
        le=MAX_POPULATION_SIZE,
        description="Tournament size. Default: a quarter of the population, and at least 2.",
    )


class AgingEvolution(ChoiceStrategy):
    """Each step mutates the winner of a tournament and removes the oldest member."""

    settings_type = AgingEvolutionSettings

    def __init__(
        self, space: ChoiceSpace, settings: AgingEvolutionSettings, evaluations: int
    ) -> None:
        super().__init__(space, settings, evaluations)
        self.population_size = settings.population or max(2, min(20, evaluations // 3))
        self.tournament_size = settings.tournament or max(2, self.population_size // 4)

    def propose_candidate(self, rng: Generator) -> Proposal:
        population = self.state.population
        if not population or len(self.state.proposed_points) < self.population_size:
            return Proposal(self.sample_initial_point(rng))
        (parent,) = select_fittest(
            [sample_item(population, rng) for _ in range(self.tournament_size)], 1
        )
        return Proposal(mutate_single_position(self.space, parent.choices, rng))

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        population = self.state.population
        population.append(member)
        del population[: -self.population_size]
        if self.state.unlogged_result_count == self.population_size:
            self.end_iteration()

    def get_population(self) -> list[ScoredPoint]:
        """Return the members, each with the number of later results as its age."""
        return [
            member._replace(age=age) for age, member in enumerate(reversed(self.state.population))
        ]
