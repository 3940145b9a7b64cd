"""Random search, over the same networks as ANTS."""

import numpy as np
from numpy.random import Generator

from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import RecurrentStrategy
from eciton.recurrent.strategies.swarm import AntSwarm, AntSwarmSettings


class RandomWalkStrategy(RecurrentStrategy):
    """Random search: ANTS with uniform pheromone and new weights for every candidate."""

    settings_type = AntSwarmSettings

    def __init__(self, shape: NetworkShape, settings: AntSwarmSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        self._swarm = AntSwarm(shape, settings)
        graph = self._swarm.superstructure
        self._trails = graph.get_trail_views(np.ones(graph.choice_count))

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        return self._swarm.build_genome(self._trails, rng)
