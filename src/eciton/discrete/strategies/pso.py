"""The global-best particle swarm of Morgan's thesis (section 4.3.3)."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.schedules import compute_default_initial_count
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies.base import Proposal
from eciton.discrete.strategies.generational import (
    AgingSettings,
    GenerationalState,
    GenerationalStrategy,
    PopulationSize,
    PopulationSizeSettings,
)
from eciton.discrete.strategies.swarm import ChromosomeSwarm
from eciton.errors import InputError

_MAX_GENE_COUNT = 10_000_000  # over all particles


class PsoSettings(AgingSettings, PopulationSizeSettings):
    population: PopulationSize = Field(
        10, description="Total number of particles, over all swarms."
    )


class PsoState(GenerationalState):
    swarms: list[ChromosomeSwarm] = Field(default_factory=list)


class Pso(GenerationalStrategy):
    """Particle swarm optimisation: particles move towards their personal and global bests."""

    settings_type = PsoSettings
    state_type = PsoState
    settings: PsoSettings
    state: PsoState

    def __init__(self, space: ChoiceSpace, settings: PsoSettings, evaluations: int) -> None:
        super().__init__(space, settings, evaluations)
        if space.gene_count * settings.population > _MAX_GENE_COUNT:
            raise InputError(
                f"{settings.population:,} particles with a gene for each of {space.gene_count:,} "
                f"options exceed the limit of {_MAX_GENE_COUNT:,} genes. "
                "Use another strategy, such as ga."
            )
        self.initial_count = settings.initial or compute_default_initial_count(
            evaluations, settings.population
        )
        self.swarm_subspaces = self.partition_positions(space)
        self.generations_per_iteration = len(self.swarm_subspaces)
        genes = np.arange(space.gene_count)
        self._swarm_gene_indices = [
            np.array([gene for p in subspace for gene in genes[space.gene_slices[p]]], np.int64)
            for subspace in self.swarm_subspaces
        ]

    @staticmethod
    def partition_positions(space: ChoiceSpace) -> list[Sequence[int]]:
        """Return the positions that each swarm optimises. Swarms run in round-robin order."""
        return [space.variable_positions]

    @property
    def _active_swarm_index(self) -> int:
        return (self.state.generation_count - 1) % len(self.swarm_subspaces)

    def get_mutable_positions(self) -> Sequence[int]:
        return self.swarm_subspaces[self._active_swarm_index]

    def generate_offspring(self, rng: Generator) -> list[Proposal]:
        swarm = self.state.swarms[self._active_swarm_index]
        swarm.move_particles(rng)
        for partner, genes in zip(self.state.swarms, self._swarm_gene_indices, strict=True):
            if partner is not swarm:
                swarm.positions[:, genes] = partner.global_best_position[genes]
        return [
            Proposal(self.space.decode_chromosome(row), slot)
            for slot, row in enumerate(swarm.positions)
        ]

    def select_survivors(self, rng: Generator) -> None:
        state, population = self.state, self.settings.population
        if not state.swarms:
            swarm_count = len(self.swarm_subspaces)
            sizes = [
                max(1, len(range(index, population, swarm_count))) for index in range(swarm_count)
            ]
            state.swarms = [
                ChromosomeSwarm.from_members(
                    select_fittest(state.evaluated_offspring, size), self.space, rng
                )
                for size in sizes
            ]
            return
        swarm = state.swarms[self._active_swarm_index]
        for slot, member in state.offspring:
            swarm.members[slot] = member
            # If its point was a duplicate, move the particle to the neighbour evaluated instead.
            self.space.encode_choices_in_place(swarm.positions[slot], member.choices)
        swarm.update_best_positions(self.settings.resolve_max_age(population))

    def get_population(self) -> list[ScoredPoint]:
        """Return each particle's last evaluated point, with the age of its swarm's global best."""
        state = self.state
        if not state.swarms:
            return select_fittest(state.evaluated_offspring, self.settings.population)
        moved = {(self._active_swarm_index, slot): member for slot, member in state.offspring}
        return [
            moved.get((swarm_index, slot), member)._replace(age=swarm.global_best.age)
            for swarm_index, swarm in enumerate(state.swarms)
            for slot, member in enumerate(swarm.members)
        ]
