"""Random search, the reference for the other choice strategies."""

from collections.abc import Sequence

from numpy.random import Generator

from eciton.discrete.population import ScoredPoint
from eciton.discrete.strategies.base import ChoiceStrategy, Proposal

_RESULTS_PER_ITERATION = 16


class RandomSearch(ChoiceStrategy):
    """Samples uniformly from the points not yet proposed."""

    def propose_candidate(self, rng: Generator) -> Proposal:
        return Proposal(self.sample_initial_point(rng))

    def get_mutable_positions(self) -> Sequence[int]:
        """Return no positions, so duplicates are resampled. Neighbours would not be uniform."""
        return ()

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        self.state.population.append(member)
        if self.state.unlogged_result_count == _RESULTS_PER_ITERATION:
            self.end_iteration()
            self.state.population = []
