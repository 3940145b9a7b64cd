"""Backpropagation-free CANTS (ElSaid, Ricanek, Lyu, Ororbia and Desell, 2023)."""

import bisect
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.cells import CELL_CODES, HiddenCell
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import sample_item
from eciton.recurrent.strategies.cants import CantsSettings, CantsStrategy
from eciton.recurrent.strategies.nest import AntPaths, ClusteredPaths, Nest
from eciton.recurrent.strategies.planes import MIN_SENSING_RADIUS, WEIGHT
from eciton.search.settings import CommaSeparated, SettingConditions
from eciton.search.strategy import Outcome
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array
from eciton.utils.stored_models import store_as

_ARCHIVE_SIZE, _RESAMPLE_PROBABILITY, _WEIGHT_PERTURBATION_STD = 10, 0.15, 0.02
# An ant's genes: its exploration probability, and r, a and b of its sensing radius.
_GENE_LOWER_BOUNDS, _GENE_UPPER_BOUNDS = (0, MIN_SENSING_RADIUS, -1, -1), (1, 1, 1, 1)


class BpFreeSettings(CantsSettings):
    ants: int = Field(
        10, ge=1, le=1000, description="Number of ants, and so of paths, per candidate."
    )
    cells: CommaSeparated[HiddenCell] = Field(
        ("simple",), description="Cell types that nodes may have."
    )
    outputs: Literal["ants", "least-squares"] = Field(
        "ants", description="Whether the ants or a least-squares fit set the output weights."
    )
    fidelity: float = Field(
        0.85,
        ge=0,
        le=1,
        description="Probability that an ant replays its path from one of the best candidates.",
    )
    evolve_ants: bool = Field(
        True, description="Evolve each ant's exploration probability and sensing radius."
    )

    setting_conditions: ClassVar[SettingConditions] = (
        CantsSettings.setting_conditions
        | dict.fromkeys(("exploration", "sensing_radius", "mortality"), ("evolve_ants", False))
    )


class EvolvingNest(Nest):
    # (fitness, paths), best first
    path_archive: Annotated[list[tuple[float, ClusteredPaths]], store_as("memory")] = Field(
        default_factory=list
    )


class BpFreeCantsStrategy(CantsStrategy):
    """CANTS with weight as a fourth coordinate. No gradient is ever computed."""

    settings_type = BpFreeSettings
    training_type = None
    settings: BpFreeSettings
    state: EvolvingNest
    weight_distance = 0.5  # weights span two units, and the other axes one

    def __init__(self, shape: NetworkShape, settings: BpFreeSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        self.state = EvolvingNest(**dict(self.state))
        self.fitting_method = "none" if settings.outputs == "ants" else "least-squares"

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        genome = super().ask(candidate_id, rng)
        # Without training, a random bias would permanently shift the forecast.
        parameters = np.where(genome.cells[:, None] == CELL_CODES["simple"], 0, genome.parameters)
        return replace(genome, parameters=parameters)

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        archive, fitness = self.state.path_archive, self.get_fitness(outcome)
        if fitness < np.inf:
            bisect.insort(
                archive, (fitness, self.state.pending[candidate_id]), key=lambda entry: entry[0]
            )
            del archive[_ARCHIVE_SIZE:]
        super().tell(candidate_id, outcome, rng)

    def sample_ant_paths(self, rng: Generator) -> AntPaths:
        """Sample paths, most of which replay an archived one with a perturbed input weight.

        A centre of mass averages weights, so pheromone alone would never reproduce a good network.
        """
        paths, archive = super().sample_ant_paths(rng), self.state.path_archive
        if len(archive) < _ARCHIVE_SIZE:
            return paths
        is_replaying = rng.random(self.settings.ants) < self.settings.fidelity
        paths = paths.merge_paths(sample_item(archive, rng)[1], is_replaying)
        paths.starts[:, WEIGHT] += is_replaying * rng.normal(
            0, _WEIGHT_PERTURBATION_STD, len(is_replaying)
        )
        return paths

    def choose_input_weights(
        self, stored_weights: Float64Array, is_exploring: BoolArray, rng: Generator
    ) -> Float64Array:
        return np.where(is_exploring, rng.uniform(-1, 1, len(is_exploring)), stored_weights)

    def get_node_weights(self, nodes: Float64Array, point_indices: Int64Array) -> Float64Array:
        return nodes[:, WEIGHT]

    def sample_ant_parameters(self, rng: Generator) -> Float64Array:
        """Give each ant random genes, or a blend of its genes in two archived candidates."""
        if not self.settings.evolve_ants:
            return super().sample_ant_parameters(rng)
        ant_count = self.settings.ants
        sampled = rng.uniform(_GENE_LOWER_BOUNDS, _GENE_UPPER_BOUNDS, (ant_count, 4))
        if len(self.state.path_archive) < _ARCHIVE_SIZE:
            return sampled
        archived = np.array([paths.ant_parameters for _, paths in self.state.path_archive])
        first, second = archived[
            rng.integers(_ARCHIVE_SIZE, size=(2, ant_count)), np.arange(ant_count)
        ]
        blended = first + rng.random((ant_count, 1)) * (second - first)
        return np.where(rng.random((ant_count, 1)) < _RESAMPLE_PROBABILITY, sampled, blended)
