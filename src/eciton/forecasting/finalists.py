"""The finalists of a search: its best networks, ensembles of them, and the baselines."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from eciton.forecasting.dataset import PreparedDataset
from eciton.forecasting.refits.designs import ModelDesign
from eciton.forecasting.refits.training_data import TrainingData
from eciton.forecasting.summary import ModelKind
from eciton.recurrent.ensembles import EnsemblePool
from eciton.recurrent.genome import Genome
from eciton.recurrent.priors import LinearGraph
from eciton.recurrent.problem import CODECS, FittingMethod
from eciton.search.object_store import ObjectStore
from eciton.search.state import SearchState
from eciton.timeseries.baselines.graphs import (
    UNFITTED_BASELINES,
    build_baseline_models,
    enforce_weight_limit,
)
from eciton.timeseries.baselines.skip_connections import LinearSkipConnections

MAX_PARETO_FRONT_SIZE = 10
_ENSEMBLE_SIZE_FRACTIONS = 1 / 6, 1 / 3, 2 / 3, 1  # of the maximum ensemble size
# Parent selection, early stopping and ensemble selection all use the validation rows. Together
# they overfit those like a non-adaptive choice among this power of the number of candidates.
_ADAPTIVITY_EXPONENT = 3


class Finalist(NamedTuple):
    model_id: int
    design: ModelDesign
    origin: str  # see `ModelKind`
    comparison_count: int  # the number of candidates that it was selected from


def build_baseline_finalists(dataset: PreparedDataset, max_weights: float) -> list[Finalist]:
    """Return the baselines, simplest first. `FinalistTracker` assigns their IDs."""
    models = build_baseline_models(
        dataset.encoding,
        dataset.linear_graphs,
        dataset.linear_baseline,
        dataset.mean_reversion,
        dataset.trend,
    )
    finalists = []
    for name, genome, comparisons in enforce_weight_limit(models, max_weights, dataset.training):
        if name in UNFITTED_BASELINES:
            design = ModelDesign(members=[genome], fitting_method="none")
        else:
            genome = dataset.fit_to_metric(LinearGraph(genome)).genome
            design = ModelDesign.from_members([genome], "least-squares", dataset.training_data)
        finalists.append(Finalist(0, design, name, comparisons))
    return finalists


class FinalistTracker:
    """Collects a search's finalists. IDs of ensembles and baselines follow the candidate IDs."""

    def __init__(
        self,
        search_state: SearchState[Genome],
        linear_skip_connections: LinearSkipConnections,
        ensemble_size: int,
        max_weights: float,
        fitting_method: FittingMethod,
        training_data: TrainingData,
    ) -> None:
        self._search_state, self._max_weights = search_state, max_weights
        self._linear_skip_connections = linear_skip_connections
        self._ensemble_pool = EnsemblePool[Genome](ensemble_size=ensemble_size)
        # A strategy that draws all weights itself has no way to fit them to other rows.
        method = "least-squares" if fitting_method == "none" else fitting_method
        self._template = ModelDesign.from_members([], method, training_data)
        # The selected networks of a finished run that is being extended, before their refit.
        self.incumbent_members: list[Genome] = []

    def add_new_outcomes(self) -> None:
        if self._ensemble_pool.ensemble_size > 1:
            for candidate_id, outcome in self._search_state.new_outcomes.items():
                self._ensemble_pool.add_candidate(candidate_id, outcome, outcome.scored_design)

    def keep_incumbent(self, model_id: int, baselines: Sequence[Finalist]) -> None:
        """Keep the current finalist `model_id`, if it is a network, for the rest of the search."""
        networks, _ = self.build_finalists(baselines)
        matches = (model.design.members for model in networks if model.model_id == model_id)
        self.incumbent_members = next(matches, [])

    def build_finalists(
        self, baselines: Sequence[Finalist]
    ) -> tuple[list[Finalist], list[Finalist]]:
        """Return the Pareto front's networks plus ensembles of a few sizes, and the baselines."""
        front, add_skips = (
            self._search_state.pareto_front,
            self._linear_skip_connections.merge_genome,
        )
        model_ids = count(self._search_state.next_candidate_id)
        members_by_id = {
            candidate_id: [add_skips(front.outcomes[candidate_id].scored_design)]
            for candidate_id in front.select_by_crowding(MAX_PARETO_FRONT_SIZE)
        }
        for members in self._iterate_ensembles():
            members_by_id[next(model_ids)] = [*map(add_skips, members)]
        baselines = [baseline._replace(model_id=next(model_ids)) for baseline in baselines]
        if self.incumbent_members:
            members_by_id[next(model_ids)] = self.incumbent_members
        comparisons, networks = self._search_state.evaluations**_ADAPTIVITY_EXPONENT, []
        for model_id, members in members_by_id.items():
            design = self._template.model_copy(update={"members": members})
            is_single = len(members) == 1
            origin = ModelKind.NETWORK if is_single else f"{ModelKind.ENSEMBLE} of {len(members)}"
            # Merging adds a node for each output that a member feeds back.
            if (
                is_single
                or math.isinf(self._max_weights)
                or design.build_genome().weight_count <= self._max_weights
            ):
                networks.append(Finalist(model_id, design, str(origin), comparisons))
        return networks, baselines

    def save_state(self, object_store: ObjectStore) -> EnsemblePool[int]:
        object_ids = {
            candidate_id: object_store.put_object(genome, CODECS.design)
            for candidate_id, genome in self._ensemble_pool.items.items()
        }
        return EnsemblePool[int](**dict(self._ensemble_pool) | {"items": object_ids})

    def load_state(self, saved: EnsemblePool[int], object_store: ObjectStore) -> None:
        genomes = {
            candidate_id: object_store.get_object(object_id, CODECS.design)
            for candidate_id, object_id in saved.items.items()
        }
        self._ensemble_pool = EnsemblePool[Genome](**dict(saved) | {"items": genomes})

    def _iterate_ensembles(self) -> Iterator[list[Genome]]:
        pool = self._ensemble_pool
        sizes = {math.ceil(pool.ensemble_size * fraction) for fraction in _ENSEMBLE_SIZE_FRACTIONS}
        ensembles = (
            tuple(pool.select_ensemble(size, self._max_weights / size)) for size in sorted(sizes)
        )
        for member_ids in dict.fromkeys(ensembles):
            if len(member_ids) > 1:
                yield [pool.items[member_id] for member_id in member_ids]
