"""The genetic algorithm of Morgan's thesis (algorithms 9 and 10)."""

from typing import ClassVar, Literal

from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.schedules import (
    CascadeStep,
    compute_default_initial_count,
    compute_default_population_size,
    get_population_size,
)
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.base import Proposal
from eciton.discrete.strategies.generational import (
    AgingSettings,
    GenerationalStrategy,
    PopulationSize,
    PopulationSizeSettings,
)
from eciton.discrete.variation import apply_crossover, mutate_choices
from eciton.search.settings import Settings
from eciton.search.strategy import sample_item


class SurvivalSettings(AgingSettings):
    elitism: Literal["global", "parent"] = Field(
        "global",
        description="Survivor selection: the best overall (`global`), or the best two of each two "
        "parents and their children (`parent`).",
    )


class GaSettings(SurvivalSettings, PopulationSizeSettings):
    population: PopulationSize = Field(16, description="Number of individuals per generation.")


class BaseGa(GenerationalStrategy):
    """Random pairs of parents produce two children each, by crossover and then mutation."""

    cascade: tuple[CascadeStep, ...]
    max_age: float
    elitism: str

    @property
    def population_size(self) -> int:
        return get_population_size(self.cascade, self.state.generation_count)

    def generate_offspring(self, rng: Generator) -> list[Proposal]:
        best = select_fittest(self.state.population, self.population_size)
        # After this shuffle, adjacent members of the population form a pair.
        parents = self.state.population = [
            best[i].increment_age() for i in rng.permutation(len(best))
        ]
        offspring = []
        for family, pair in enumerate(_split_into_pairs(parents)):
            mate = pair[1] if pair[1:] else sample_item(parents[:-1] or parents, rng)
            children = apply_crossover(self.space, pair[0].choices, mate.choices, rng)[: len(pair)]
            offspring += [
                Proposal(mutate_choices(self.space, child, rng), family) for child in children
            ]
        return offspring

    def get_population(self) -> list[ScoredPoint]:
        state = self.state
        if self.elitism == "global" or not state.generation_count:
            return select_fittest(
                state.evaluated_offspring + state.population, self.population_size, self.max_age
            )
        pairs = _split_into_pairs(state.population)
        families = [list(pair) for pair in pairs]
        for family, child in state.offspring:
            families[family].append(child)
        return [
            survivor
            for pair, family in zip(pairs, families, strict=True)
            for survivor in select_fittest(family, len(pair), self.max_age)
        ]


class Ga(BaseGa):
    """A genetic algorithm, in which parents compete with their children."""

    settings_type: ClassVar[type[Settings]] = GaSettings

    def __init__(self, space: ChoiceSpace, settings: GaSettings, evaluations: int) -> None:
        super().__init__(space, settings, evaluations)
        self.initial_count = settings.initial or compute_default_initial_count(
            evaluations, settings.population
        )
        self.cascade = (CascadeStep(settings.population, 1),)
        self.elitism, self.max_age = settings.elitism, settings.resolve_max_age(settings.population)


def resolve_ga_settings(settings: PopulationSizeSettings, evaluations: int) -> GaSettings:
    """Extract the GA's settings from `settings`, scaling an unset population to `evaluations`."""
    default_size = compute_default_population_size(evaluations)
    population = settings.population or min(default_size, settings.initial or default_size)
    values = settings.model_dump(include=set(GaSettings.model_fields))
    return GaSettings.parse_values(values | {"population": population})


def _split_into_pairs(members: list[ScoredPoint]) -> list[list[ScoredPoint]]:
    """Return adjacent pairs. With an odd count, the last list has one member."""
    return [members[start : start + 2] for start in range(0, len(members), 2)]
