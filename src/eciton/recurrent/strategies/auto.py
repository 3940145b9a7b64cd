"""The default strategy: ants choose the inputs, and evolution tunes the hyperparameters."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.candidate import CandidateNetwork, Hyperparameters
from eciton.recurrent.ensembles import EnsemblePool
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.merging import merge_genomes
from eciton.recurrent.priors import InputPriors
from eciton.recurrent.problem import TrainingSchedule
from eciton.recurrent.strategies.base import (
    BaselineFallbackFlag,
    EnsembleSize,
    MovingAverageFeaturesFlag,
    PipelineSettings,
    RecurrentStrategy,
    sample_item,
)
from eciton.recurrent.strategies.hyperparameters import (
    Genes,
    decode_hyperparameters,
    get_default_genes,
    recombine_genes,
    sample_random_genes,
)
from eciton.recurrent.strategies.network_builder import build_network
from eciton.search.settings import Settings
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.stored_models import store_as

_PARENT_COUNT = 12
_INITIAL_RANDOM_COUNT = 12
_REFERENCE_ROW_COUNT = 30_000  # the row count at which the grid's `updates` applies unscaled
# Cost is weight count times update count. A candidate may use a fraction of the total cost so far,
# which suits any time budget without reading the clock.
_INITIAL_COST_LIMIT, _COST_FRACTION = 1.5e6, 1 / 40
# Every twelfth candidate is pruned to one of these sizes, for the small end of the Pareto front.
_SMALL_CANDIDATE_INTERVAL, _SMALL_WEIGHT_COUNTS = 12, (20, 50, 120, 300)
_DEPOSIT_RATE = 0.15
_HEURISTIC_THRESHOLD, _MAX_HEURISTIC_WEIGHT = 4.0, 8.0
_TARGET_INPUT_WEIGHT = 2.0
_EARLY_STOP_RATIO = 1.04  # times the score of the worst parent


class RecurrentAutoSettings(Settings):
    max_skip: int = Field(24, ge=1, le=1000, description="Maximum lag of an input link, in rows.")
    scouts: float = Field(
        0.15,
        ge=0,
        le=1,
        description="Fraction of candidates with random hyperparameters instead of inherited ones.",
    )
    pheromone: bool = Field(
        True, description="Deposit pheromone on the input links of the best networks."
    )


class AutoPipelineSettings(PipelineSettings):
    members: EnsembleSize = 12
    plain: BaselineFallbackFlag = True
    trends: MovingAverageFeaturesFlag = True


class PendingCandidate(NamedTuple):
    genes: Genes
    links: Int64Array  # the flat (input, skip) index of each edge from an input


class AutoState(SerializableState):
    pheromone: Float64Array  # [inputs, skips]
    elite: EnsemblePool[Genes]
    parents: list[int] = Field(default_factory=list)
    total_cost: Annotated[float, store_as("effort")] = 0.0
    pending: Annotated[dict[int, PendingCandidate], store_as("out")] = Field(default_factory=dict)


class RecurrentAutoStrategy(RecurrentStrategy):
    """The default: an ensemble, whose inputs ants choose and whose hyperparameters evolve."""

    settings_type = RecurrentAutoSettings
    training_type = TrainingSchedule
    pipeline_settings_type = AutoPipelineSettings
    settings: RecurrentAutoSettings
    state: AutoState
    uses_input_priors = True
    pending_per_worker = 5  # candidates vary widely in cost
    cache_size = 0  # candidates never repeat

    def __init__(
        self, shape: NetworkShape, settings: RecurrentAutoSettings, rng: Generator
    ) -> None:
        super().__init__(shape, settings, rng)
        self.input_priors = InputPriors.create_uniform(shape, settings.max_skip + 1)
        self.state = AutoState(
            pheromone=np.ones(self.input_priors.heuristic_information.shape),
            elite=EnsemblePool[Genes](ensemble_size=_PARENT_COUNT),
        )

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        genes = self._propose_genes(candidate_id, rng)
        values, priors = decode_hyperparameters(genes), self.input_priors
        link_weights = self._compute_link_probabilities(values, rng)
        network = build_network(self.shape, values, link_weights, rng)
        links, _ = self._get_input_links(network)
        self.state.pending[candidate_id] = PendingCandidate(genes, links)

        max_weights = priors.max_weights
        base = priors.base_models[int(values["base_model"]) % len(priors.base_models)]
        if is_small := candidate_id % _SMALL_CANDIDATE_INTERVAL == _SMALL_CANDIDATE_INTERVAL - 1:
            base = priors.base_models[0]
            small_size = sample_item(_SMALL_WEIGHT_COUNTS, rng) + 2 * self.shape.output_count
            max_weights = min(max_weights, small_size)
        genome = merge_genomes([base.genome, network], [1, base.residual_scale])
        pruned_count = (1 - values["retained_fraction"]) * network.weight_count
        max_weights = min(max_weights, math.ceil(genome.weight_count - pruned_count))

        cost_limit = max(_INITIAL_COST_LIMIT, _COST_FRACTION * self.state.total_cost)
        cost_per_update = (genome.weight_count + max_weights) / 2
        scale = np.clip(math.sqrt(priors.row_count / _REFERENCE_ROW_COUNT), 0.1, 2)
        update_count = math.ceil(min(values["updates"] * scale, cost_limit / cost_per_update))
        self.state.total_cost += update_count * cost_per_update
        hyperparameters = Hyperparameters(
            update_count,
            values["learning_rate"],
            values["weight_decay"],
            values["dropout"],
            values["huber_delta"],
            residual_scale=base.residual_scale,
            early_stop_threshold=math.inf if is_small else self._compute_early_stop_threshold(),
            max_weights=int(max_weights),
            seed=int(rng.integers(2**32)),
        )
        noise_std = np.where(
            priors.target_inputs, values["target_noise_std"], values["input_noise_std"]
        )
        is_base_input = base.genome.live_nodes[: self.shape.input_count]
        noise_std *= (priors.input_roles == "level") & ~is_base_input
        return CandidateNetwork.from_genome(genome, hyperparameters, noise_std.astype(np.float32))

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        state, (genes, proposed_links) = self.state, self.state.pending.pop(candidate_id)
        state.elite.add_candidate(candidate_id, outcome, genes)
        # The parents are the current best ensemble, which preserves diverse lineages when
        # `ensemble_size` exceeds 1.
        state.parents = state.elite.select_ensemble(
            _PARENT_COUNT, diversity_weight=1 - 1 / self.input_priors.ensemble_size
        )
        if candidate_id in state.parents and self.settings.pheromone:
            self._deposit_pheromone(outcome.scored_design, proposed_links)

    def _propose_genes(self, candidate_id: int, rng: Generator) -> Genes:
        parents, elite = self.state.parents, self.state.elite.items
        if candidate_id == 0:
            return get_default_genes()
        if len(parents) < _INITIAL_RANDOM_COUNT or rng.random() < self.settings.scouts:
            return sample_random_genes(rng)
        # Squaring biases the draw towards the first ensemble members.
        first, second = (elite[parents[int(rng.random() ** 2 * len(parents))]] for _ in range(2))
        return recombine_genes(first, second, rng)

    def _compute_early_stop_threshold(self) -> float:
        parents, entries = self.state.parents, self.state.elite.entries
        scores = [entry.score for entry in entries if entry.candidate_id in parents]
        return _EARLY_STOP_RATIO * max(scores) if len(scores) == _PARENT_COUNT else math.inf

    def _compute_link_probabilities(self, values: dict[str, float], rng: Generator) -> Float64Array:
        """Return unnormalised probabilities of shape [inputs, skips].

        Any input may be read at skip 0, but only first differences at longer skips.
        """
        priors = self.input_priors
        is_change = priors.input_roles == "change"
        weights = np.outer(is_change, values["lag_prior"] / np.arange(1, self.longest_skip + 1))
        weights = np.column_stack([np.ones(len(weights)), weights])
        heuristic = np.maximum(priors.heuristic_information - _HEURISTIC_THRESHOLD, 0) * (
            weights > 0
        )
        heuristic[~is_change] = 0
        heuristic = np.square(heuristic / max(heuristic.max(), _HEURISTIC_THRESHOLD))
        weights += heuristic * _MAX_HEURISTIC_WEIGHT * min(values["pheromone_exponent"], 1)
        is_eligible = priors.allowed_inputs & (
            priors.target_inputs | (rng.random(len(weights)) < values["input_fraction"])
        )
        is_eligible[0] = True
        weights *= (is_eligible * np.where(priors.target_inputs, _TARGET_INPUT_WEIGHT, 1))[:, None]
        choice_weights: Float64Array = (
            weights * self.state.pheromone ** values["pheromone_exponent"]
        )
        return choice_weights

    def _deposit_pheromone(self, trained: Genome, proposed_links: Int64Array) -> None:
        """Move each proposed link's pheromone towards the mean magnitude of its trained weights."""
        links, magnitudes = self._get_input_links(trained)
        pheromone = self.state.pheromone.reshape(-1)
        counts = np.bincount(proposed_links, minlength=len(pheromone))
        totals = np.bincount(links, magnitudes, len(pheromone))
        strengths = totals * len(proposed_links) / (magnitudes.sum() or 1)
        # A link with more edges gives a better estimate, so it moves further.
        pheromone += _DEPOSIT_RATE * (strengths - counts * pheromone) / (counts + 1)

    def _get_input_links(self, genome: Genome) -> tuple[Int64Array, Float64Array]:
        """Return link indices and weight magnitudes of the live input-to-hidden edges."""
        mask = genome.live_edges & (genome.sources < genome.inputs)
        mask &= genome.targets < genome.first_output_index
        links = genome.sources[mask] * (self.longest_skip + 1) + genome.skips[mask].astype(np.int64)
        return links, np.abs(genome.weights[mask], dtype=np.float64)
