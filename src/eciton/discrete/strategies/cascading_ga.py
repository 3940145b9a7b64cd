"""The cascading genetic algorithm of Morgan's thesis (table 4.1)."""

from pydantic import Field

from eciton.discrete.schedules import Cascade, CascadeStep, count_cascade_members, scale_cascade
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.ga import BaseGa, SurvivalSettings

_THESIS_CASCADE = (
    CascadeStep(100, 3),
    CascadeStep(50, 4),
    CascadeStep(25, 8),
    CascadeStep(12, 16),
    CascadeStep(6, 19),
)
# The thesis gives the cascade a maximum age of 6, the default for this population size.
_MAX_AGE_REFERENCE_POPULATION = 16


class CascadingSettings(SurvivalSettings):
    cascade: Cascade | None = Field(
        None,
        description="Population schedule, as POPULATIONxITERATIONS steps. Default: "
        "100x3,50x4,25x8,12x16,6x19, scaled to the budget.",
    )


class CascadingGa(BaseGa):
    """The genetic algorithm with a population that shrinks in steps."""

    settings_type = CascadingSettings

    def __init__(self, space: ChoiceSpace, settings: CascadingSettings, evaluations: int) -> None:
        super().__init__(space, settings, evaluations)
        scale = evaluations / count_cascade_members(_THESIS_CASCADE)
        self.cascade = settings.cascade or scale_cascade(_THESIS_CASCADE, scale, min_size=2)
        self.initial_count = self.cascade[0].population
        self.elitism = settings.elitism
        self.max_age = settings.resolve_max_age(_MAX_AGE_REFERENCE_POPULATION)
