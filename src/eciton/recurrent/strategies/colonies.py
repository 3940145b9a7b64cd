"""Multiple CANTS colonies whose hyperparameters evolve."""

from copy import deepcopy
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import RecurrentStrategy
from eciton.recurrent.strategies.cants import CantsSettings, CantsSpaceSettings, CantsStrategy
from eciton.recurrent.strategies.nest import Nest
from eciton.search.settings import SettingConditions
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.arrays import Float64Array
from eciton.utils.stored_models import store_as

# The state stores each hyperparameter normalised to [0, 1] within its range.
HYPERPARAMETER_RANGES = {
    "ants": (10, 100),
    "mortality": (0.01, 0.1),
    "evaporation": (0.05, 0.85),
    "exploration": (0.1, 0.9),
    "sensing_radius": (0.5, 3.0),
}
_INERTIA, _ACCELERATION_COEFFICIENT = 0.5, 1.7


class ColoniesSettings(CantsSpaceSettings):
    colonies: int = Field(
        6,
        ge=2,
        le=1000,
        description="Number of colonies, which propose candidates in round-robin order.",
    )
    exchange_every: int = Field(
        15, ge=1, description="Number of candidates per colony between hyperparameter updates."
    )
    exchange: Literal["genetic", "swarm"] = Field(
        "genetic",
        description="Update the colonies' hyperparameters by a genetic algorithm or a particle "
        "swarm.",
    )
    mutation: float = Field(
        0.1,
        ge=0,
        le=1,
        description="Standard deviation of a hyperparameter mutation, as a fraction of its range.",
    )

    setting_conditions: ClassVar[SettingConditions] = CantsSpaceSettings.setting_conditions | {
        "mutation": ("exchange", "genetic")
    }


class ColoniesState(SerializableState):
    nests: list[Nest]
    # [colonies, hyperparameters], as are `velocities` and `best_hyperparameters`
    hyperparameters: Annotated[Float64Array, store_as("traits")]
    velocities: Float64Array
    best_hyperparameters: Annotated[Float64Array, store_as("best_traits")]
    best_scores: Float64Array  # [colonies]
    outcome_count: Annotated[int, store_as("told")] = 0


class ColoniesStrategy(RecurrentStrategy):
    """CANTS colonies that evolve their size, mortality, evaporation, exploration and radius."""

    settings_type = ColoniesSettings
    settings: ColoniesSettings
    state: ColoniesState

    def __init__(self, shape: NetworkShape, settings: ColoniesSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        shared = CantsSettings(**settings.model_dump(include=set(CantsSpaceSettings.model_fields)))
        self._colonies = [CantsStrategy(shape, shared, rng) for _ in range(settings.colonies)]
        values = rng.random((settings.colonies, len(HYPERPARAMETER_RANGES)))
        self.state = ColoniesState(
            nests=[colony.state for colony in self._colonies],
            hyperparameters=values,
            velocities=np.zeros_like(values),
            best_hyperparameters=values.copy(),
            best_scores=np.full(settings.colonies, np.inf),
        )

    @property
    def longest_skip(self) -> int:
        return self.settings.levels

    def get_colony(self, index: int) -> CantsStrategy:
        """Return colony `index`, updated with its current nest and hyperparameters."""
        low, high = np.transpose(list(HYPERPARAMETER_RANGES.values()))
        values = low + self.state.hyperparameters[index] * (high - low)
        overrides = dict(zip(HYPERPARAMETER_RANGES, values.tolist(), strict=True))
        colony = self._colonies[index]
        colony.settings = colony.settings.model_copy(
            update=overrides | {"ants": round(overrides["ants"])}
        )
        colony.state = self.state.nests[index]
        return colony

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        return self.get_colony(candidate_id % self.settings.colonies).ask(candidate_id, rng)

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        self.get_colony(candidate_id % self.settings.colonies).tell(candidate_id, outcome, rng)
        self.state.outcome_count += 1
        if self.state.outcome_count % (self.settings.colonies * self.settings.exchange_every) == 0:
            scores = np.array([np.mean(nest.elite or np.inf) for nest in self.state.nests])
            if self.settings.exchange == "genetic":
                self._apply_genetic_exchange(scores, rng)
            else:
                self._apply_swarm_exchange(scores, rng)

    def _apply_genetic_exchange(self, scores: Float64Array, rng: Generator) -> None:
        """Replace the worst third of the colonies with offspring of the others."""
        values, nests = self.state.hyperparameters, self.state.nests
        ranked = np.argsort(scores, kind="stable")
        survivor_count = len(ranked) - max(len(ranked) // 3, 1)
        for child in ranked[survivor_count:]:
            fitter, other = ranked[np.sort(rng.integers(survivor_count, size=(2, 2)).min(axis=1))]
            crossed = np.where(
                rng.random(len(HYPERPARAMETER_RANGES)) < 0.5, values[fitter], values[other]
            )
            values[child] = np.clip(rng.normal(crossed, self.settings.mutation), 0, 1)
            # The child copies its parent's nest, so scores compare only their hyperparameters.
            nests[child] = deepcopy(nests[fitter]).model_copy(
                update={"pending": nests[child].pending}
            )

    def _apply_swarm_exchange(self, scores: Float64Array, rng: Generator) -> None:
        """Move hyperparameters towards the personal and global bests. Nests are unchanged."""
        state = self.state
        improved = scores < state.best_scores
        state.best_scores[improved] = scores[improved]
        state.best_hyperparameters[improved] = state.hyperparameters[improved]
        state.velocities *= _INERTIA
        global_best = state.best_hyperparameters[state.best_scores.argmin()]
        for best in (state.best_hyperparameters, global_best):
            coefficients = _ACCELERATION_COEFFICIENT * rng.random(state.hyperparameters.shape)
            state.velocities += coefficients * (best - state.hyperparameters)
        moved = state.hyperparameters + state.velocities
        state.hyperparameters = np.where((moved < 0) | (moved > 1), rng.random(moved.shape), moved)
