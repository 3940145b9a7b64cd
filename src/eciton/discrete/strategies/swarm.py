"""One swarm of particles, with the self-adaptive coefficients of Morgan's thesis."""

import math
from typing import Annotated, Self

import numpy as np
from numpy.random import Generator

from eciton.discrete.population import ScoredPoint
from eciton.discrete.space import ChoiceSpace
from eciton.search.strategy import SerializableState
from eciton.utils.arrays import Float64Array
from eciton.utils.stored_models import store_as

_COGNITIVE_COEFFICIENT = 2.05


def compute_adaptive_coefficients(
    fitness: float | None, best_fitness: float | None
) -> tuple[float, float]:
    """Return a particle's inertia and social coefficient. A fitness of None denotes a failure."""
    zeta = 0.0
    if best_fitness:  # equation 4.1
        zeta = 1.0 if fitness is None else min(1.0, abs((fitness - best_fitness) / best_fitness))
    gap = 1 - math.cos(math.pi * zeta / 2)
    return 0.45 + 1.8 * gap, 2.5 + 1.1 * gap  # equations 4.2 and 4.3


class ChromosomeSwarm(SerializableState):
    """The matrices are [particle, gene]."""

    positions: Float64Array
    velocities: Float64Array
    members: list[ScoredPoint]  # as last evaluated
    best_positions: Float64Array
    best_scores: list[float]
    # Its age is the number of iterations for which it has been the global best.
    global_best: Annotated[ScoredPoint, store_as("leader")]
    global_best_position: Annotated[Float64Array, store_as("leader_position")]

    @classmethod
    def from_members(cls, members: list[ScoredPoint], space: ChoiceSpace, rng: Generator) -> Self:
        """Create one particle for each of `members`, which must be sorted best first."""
        positions, velocities = rng.uniform(-1, 1, (2, len(members), space.gene_count))
        for position, member in zip(positions, members, strict=True):
            space.encode_choices_in_place(position, member.choices)
        return cls(
            positions=positions,
            velocities=velocities,
            members=members,
            best_positions=positions.copy(),
            best_scores=[member.score for member in members],
            global_best=members[0],
            global_best_position=positions[0].copy(),
        )

    def move_particles(self, rng: Generator) -> None:
        coefficients = [
            compute_adaptive_coefficients(member.fitness, self.global_best.fitness)
            for member in self.members
        ]
        inertia, social = np.array(coefficients).T[:, :, None]
        cognitive_draws, social_draws = rng.random((2, *self.positions.shape))
        velocities = (  # equation 4.4
            inertia * self.velocities
            + _COGNITIVE_COEFFICIENT * cognitive_draws * (self.best_positions - self.positions)
            + social * social_draws * (self.global_best_position - self.positions)
        )
        # The thesis has no limit, but its inertia can exceed 1. Velocities are clipped, because
        # clipped positions would tie.
        self.velocities = velocities.clip(-1, 1)
        self.positions += self.velocities

    def update_best_positions(self, max_age: float) -> None:
        scores = [member.score for member in self.members]
        for particle, score in enumerate(scores):
            if score < self.best_scores[particle]:
                self.best_scores[particle] = score
                self.best_positions[particle] = self.positions[particle]
        best = scores.index(min(scores))
        self.global_best = self.global_best.increment_age()
        if scores[best] < self.global_best.score or self.global_best.age >= max_age:
            self.global_best = self.members[best]
            self.global_best_position = self.positions[best].copy()
