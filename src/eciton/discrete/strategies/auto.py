"""The default choice strategy: evolution guided by a Gaussian-process surrogate."""

from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.discrete.population import ScoredPoint, select_fittest
from eciton.discrete.space import Choices, ChoiceSpace
from eciton.discrete.strategies.base import ChoiceStrategy, ChoiceStrategyState, Proposal
from eciton.discrete.strategies.generational import PopulationSize
from eciton.discrete.surrogate import ChoiceFeatureEncoder, GaussianProcessSurrogate
from eciton.search.settings import Settings
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.stored_models import store_as

_MAX_SURROGATE_SAMPLES = 128  # the surrogate's cost is cubic in the sample count
_RESULTS_PER_ITERATION = 8
_PROBE_INTERVAL, _STAGNATION_RESULT_COUNT = 3, 4  # both count results


class SurrogateSearchSettings(Settings):
    initial: PopulationSize = Field(
        8, description="Number of space-filling points evaluated before the surrogate is used."
    )
    population: PopulationSize = Field(4, description="Number of best points used as parents.")
    offspring: int = Field(
        300,
        ge=1,
        le=10_000,
        description="Number of mutants that the surrogate ranks for each evaluation.",
    )


class SurrogateSearchState(ChoiceStrategyState):
    hyperparameters: Annotated[Float64Array | None, store_as("tuning")] = None  # of the surrogate


class SurrogateSearch(ChoiceStrategy):
    """The default: a surrogate ranks many mutants of the best points; the top one is evaluated."""

    settings_type = SurrogateSearchSettings
    state_type = SurrogateSearchState
    settings: SurrogateSearchSettings
    state: SurrogateSearchState

    def __init__(
        self, space: ChoiceSpace, settings: SurrogateSearchSettings, evaluations: int
    ) -> None:
        super().__init__(space, settings, evaluations)
        self._feature_encoder = ChoiceFeatureEncoder(space)
        self._option_counts = np.array(space.option_counts, np.int64)

    def propose_candidate(self, rng: Generator) -> Proposal:
        state, results = self.state, self.state.population
        if state.initial_points:
            return Proposal(self.sample_initial_point(rng))
        scores = [member.score for member in results]
        if len(state.proposed_points) < self.settings.initial or len(set(scores)) < 2:
            return Proposal(self._sample_diverse_point(rng))
        surrogate = self.fit_surrogate(results)
        state.hyperparameters = surrogate.hyperparameters
        order = np.argsort(-surrogate.fitted_values, kind="stable")
        ranked = np.array([results[index].choices for index in order])
        is_stalled = np.argmin(scores) < len(results) - _STAGNATION_RESULT_COUNT
        is_probing = is_stalled and len(state.proposed_points) % _PROBE_INTERVAL == 0
        unseen = []
        if is_probing:
            probes = self._generate_probes(ranked[: len(ranked) // 2], rng)
            unseen = self._filter_unseen_points(probes)
        if not unseen:
            parents = ranked[: self.settings.population]
            unseen = self._filter_unseen_points(self._generate_offspring(parents, rng))
        if not unseen:
            return Proposal(results[order[0]].choices)
        pending = [proposal.choices for proposal in state.pending.values()]
        gains = surrogate.compute_expected_improvement(unseen, pending[-_MAX_SURROGATE_SAMPLES:])
        return Proposal(unseen[gains.argmax()])

    def record_result(self, slot: int, member: ScoredPoint, rng: Generator) -> None:
        results = self.state.population
        results.append(member)
        if len(results) > _MAX_SURROGATE_SAMPLES:  # evict the oldest of the worse half
            median = sorted(result.score for result in results)[_MAX_SURROGATE_SAMPLES // 2]
            del results[next(i for i, result in enumerate(results) if result.score >= median)]
        if self.state.unlogged_result_count == _RESULTS_PER_ITERATION:
            self.end_iteration()

    def get_population(self) -> list[ScoredPoint]:
        return select_fittest(self.state.population, self.settings.population)

    def fit_surrogate(self, results: list[ScoredPoint]) -> GaussianProcessSurrogate:
        hyperparameters = self.state.hyperparameters
        if hyperparameters is None:
            hyperparameters = self._feature_encoder.create_initial_hyperparameters()
        choices = [result.choices for result in results]
        scores = [result.score for result in results]
        return GaussianProcessSurrogate(self._feature_encoder, choices, scores, hyperparameters)

    def _sample_diverse_point(self, rng: Generator) -> Choices:
        """At each position, choose the least used of several random options."""
        state = self.state
        points = np.array(
            [member.choices for member in state.population]
            + [proposal.choices for proposal in state.pending.values()]
        )
        draws = rng.integers(self._option_counts, size=(16, len(self._option_counts)))
        use_counts = (draws == points.reshape(-1, 1, len(self._option_counts))).sum(0)
        return tuple(draws[use_counts.argmin(0), np.arange(draws.shape[1])].tolist())

    def _filter_unseen_points(self, offspring: Int64Array) -> list[Choices]:
        seen = self.state.proposed_points
        return [child for child in map(tuple, offspring.tolist()) if child not in seen]

    def _generate_probes(self, top_points: Int64Array, rng: Generator) -> Int64Array:
        """Return copies of the best of `top_points`, each with one option that they use least.

        An option seen only alongside bad options gets a poor prediction, and would otherwise never
        be tried again.
        """
        count = self.settings.offspring
        positions = rng.choice(self.space.variable_positions, count)
        options = rng.integers(self._option_counts[positions])
        use_counts = (top_points[:, positions] == options).sum(0)
        offspring = np.tile(top_points[0], (count, 1))
        offspring[np.arange(count), positions] = options
        probes: Int64Array = offspring[use_counts == use_counts.min()]
        return probes

    def _generate_offspring(self, parents: Int64Array, rng: Generator) -> Int64Array:
        count, variable_positions = self.settings.offspring, np.array(self.space.variable_positions)
        offspring: Int64Array = parents[rng.integers(len(parents), size=count)]
        # Mutation counts are log-uniform, from one to a third of the positions (at least 3).
        max_mutations = max(len(variable_positions) // 3, 3)
        mutation_counts = ((max_mutations + 1) ** rng.random(count)).astype(np.int64)
        for step in range(max_mutations):
            rows = np.flatnonzero(mutation_counts > step)
            positions = rng.choice(variable_positions, len(rows))
            option_counts = self._option_counts[positions]
            shifted = offspring[rows, positions] + rng.integers(1, option_counts)
            offspring[rows, positions] = shifted % option_counts
        return offspring
