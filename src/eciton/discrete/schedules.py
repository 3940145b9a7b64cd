"""The population sizes of Morgan's thesis, and their scaling to other evaluation budgets."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from eciton.search.settings import CommaSeparated

MAX_POPULATION_SIZE = 10_000
_BUDGET_SCALE_TOLERANCE = 0.1  # a budget this close to the thesis's uses its schedule unscaled


class CascadeStep(NamedTuple):
    population: int
    iterations: int


def _parse_cascade_step(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    population, _, iterations = value.partition("x")
    if not (population.isdecimal() and iterations.isdecimal()):
        raise ValueError("write POPULATIONxITERATIONS for each step, such as 10x5,5x5,3x8")
    return int(population), int(iterations)


def _validate_cascade(cascade: tuple[CascadeStep, ...]) -> tuple[CascadeStep, ...]:
    if min(map(min, cascade)) < 1 or cascade[0].population > MAX_POPULATION_SIZE:
        raise ValueError(f"each step needs an iteration, and 1 to {MAX_POPULATION_SIZE:,} members")
    if any(earlier.population < later.population for earlier, later in pairwise(cascade)):
        raise ValueError("the population must not grow from one step to the next")
    return cascade


Cascade = Annotated[
    CommaSeparated[Annotated[CascadeStep, BeforeValidator(_parse_cascade_step)]],
    AfterValidator(_validate_cascade),
]


def get_population_size(cascade: Sequence[CascadeStep], iteration: int) -> int:
    """Return the size at the zero-based `iteration`. The last step continues indefinitely."""
    for population, iterations in cascade:
        if (iteration := iteration - iterations) < 0:
            return population
    return cascade[-1].population


def count_cascade_members(cascade: Sequence[CascadeStep]) -> int:
    return sum(population * iterations for population, iterations in cascade)


def scale_population_size(population: int, scale: float, min_size: int) -> int:
    """Return the size for `scale` times the budget. It shrinks sublinearly and never grows."""
    if scale >= 1 - _BUDGET_SCALE_TOLERANCE:
        return population
    return max(min_size, round(population * math.pow(scale, 2 / 3)))


def scale_cascade(
    cascade: Sequence[CascadeStep], scale: float, min_size: int
) -> tuple[CascadeStep, ...]:
    """Scale `cascade` so that each step keeps its fraction of the budget, up to rounding."""
    if abs(scale - 1) <= _BUDGET_SCALE_TOLERANCE:
        return tuple(cascade)
    sizes = [scale_population_size(step.population, scale, min_size) for step in cascade]
    return tuple(
        CascadeStep(size, max(1, round(scale * count_cascade_members([step]) / size)))
        for step, size in zip(cascade, sizes, strict=True)
    )


def compute_default_population_size(evaluations: int) -> int:
    """Return an even size: 4 for 24 evaluations, 8 for 100, and the thesis's 16 from 734."""
    return min(16, 2 * math.ceil(math.pow(evaluations, 0.4) / 2))


def compute_default_initial_count(evaluations: int, population: int) -> int:
    """Return 9 for 24 evaluations, 17 for 100 and the thesis's 50 from 865.

    The result is at least `population`.
    """
    return max(population, min(50, math.ceil(math.sqrt(evaluations) * 5 / 3)))


def compute_default_max_age(population: int) -> int:
    """Return the thesis's 5, 6 or 7 for the nearest population size of 10, 16 or 20."""
    return 5 if population <= 13 else 6 if population <= 18 else 7
