"""Evolutionary eXploration of Augmenting Memory Models (Ororbia, ElSaid and Desell, 2019)."""

import bisect
import math
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from eciton.recurrent.cells import CELL_CODES, HIDDEN_CELLS, HiddenCell
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.problem import TrainingSettings
from eciton.recurrent.strategies.base import RecurrentStrategy, sample_initial_weights, sample_item
from eciton.recurrent.strategies.crossover import cross_genotypes
from eciton.recurrent.strategies.genotype import Genotype
from eciton.recurrent.strategies.mutations import MUTATION_OPERATORS, Mutation, MutationOperator
from eciton.search.settings import CommaSeparated, SettingConditions, Settings
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.stored_models import store_as

_MAX_ATTEMPTS = 20  # to find a mutation that applies, or a child whose outputs are all live
_GRACE_PERIOD = 5  # repopulations for which a cleared island is exempt
_MAX_DISABLED_NODES = 10  # see `_prune_disabled_nodes`

Repopulation = Literal["global-best", "random-parents", "best-parents", "best-island"]


class ExammSettings(Settings):
    islands: int = Field(
        10,
        ge=1,
        le=1000,
        description="Number of islands, which produce candidates in round-robin order.",
    )
    island_size: int = Field(10, ge=1, le=1000, description="Maximum population of an island.")
    crossover: float = Field(
        0.2, ge=0, le=1, description="Probability of crossover within an island."
    )
    island_crossover: float = Field(
        0.1, ge=0, le=1, description="Probability of crossover with another island's best member."
    )
    mutations: int = Field(
        2, ge=1, le=100, description="Number of mutations applied to each mutated child."
    )
    operators: CommaSeparated[MutationOperator] = Field(
        MUTATION_OPERATORS, description="Mutation operators, sampled uniformly."
    )
    max_skip: int = Field(
        10, ge=1, le=1000, description="Maximum skip of a recurrent edge, in rows."
    )
    cells: CommaSeparated[HiddenCell] = Field(
        HIDDEN_CELLS, description="Cell types that new nodes may have."
    )
    parsimony: float = Field(
        0.0005,
        ge=0,
        le=1,
        description="Size penalty: the fraction of the loss added for each weight.",
    )
    lamarckian: bool = Field(
        True, description="Initialise children with their parents' trained weights."
    )
    repopulation: Literal["off", Repopulation] = Field(
        "off",
        description="How to choose the parents that refill a cleared island; `off` never clears "
        "one.",
    )
    repopulate_every: int = Field(
        150, ge=1, description="Number of candidates between repopulations."
    )
    repopulated_islands: int = Field(
        1, ge=1, description="Number of worst islands cleared at each repopulation."
    )
    repeat_repopulation: bool = Field(
        False, description="Allow clearing an island again without a grace period."
    )

    setting_conditions: ClassVar[SettingConditions] = dict.fromkeys(
        ("repopulate_every", "repopulated_islands", "repeat_repopulation"),
        ("repopulation", *get_args(Repopulation)),
    )

    @model_validator(mode="after")
    def _validate_crossover_probabilities(self) -> Self:
        if self.crossover + self.island_crossover > 1:
            raise ValueError(
                "crossover and island_crossover add up to more than 1; reduce one of them"
            )
        return self


class ExammTrainingSettings(TrainingSettings):
    learning_rate: float = Field(
        0.01,
        gt=0,
        description="Adam's learning rate; low by default, to preserve inherited weights.",
    )


class IslandMember(NamedTuple):
    score: float
    structure_hash: int  # a hash of the active edges
    genes: Genotype


@dataclass
class ExammIsland:
    members: list[IslandMember] = field(default_factory=list)  # best first
    repopulation_count: Annotated[int, store_as("emptied")] = 0
    grace_period: Annotated[int, store_as("shelter")] = 0


class PendingOffspring(NamedTuple):
    island: int
    repopulation_count: int  # of the island, when the candidate was proposed
    genes: Genotype


class ExammState(SerializableState):
    islands: list[ExammIsland]
    next_node_id: Annotated[int, store_as("next_node")]
    outcome_count: Annotated[int, store_as("told")] = 0
    pending: Annotated[dict[int, PendingOffspring], store_as("out")] = Field(default_factory=dict)


class ExammStrategy(RecurrentStrategy):
    """Island evolution from minimal networks, in which children inherit trained weights."""

    settings_type = ExammSettings
    training_type = ExammTrainingSettings
    settings: ExammSettings
    state: ExammState

    def __init__(self, shape: NetworkShape, settings: ExammSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        self.state = ExammState(
            islands=[ExammIsland() for _ in range(settings.islands)],
            next_node_id=shape.input_count + shape.output_count,
        )

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        island_index = candidate_id % self.settings.islands
        island = self.state.islands[island_index]
        for _ in range(_MAX_ATTEMPTS):
            genes = self._create_offspring(island, rng)
            genome = genes.to_genome(self.shape)
            if genome.is_connected:
                break
        else:
            genes = self._create_minimal_genotype(rng)
            genome = genes.to_genome(self.shape)
        if not self.settings.lamarckian:
            genome = genome.with_live_weights(
                sample_initial_weights(rng, genome.weight_count).astype(np.float32)
            )
        self.state.pending[candidate_id] = PendingOffspring(
            island_index, island.repopulation_count, genes
        )
        return genome

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        island_index, repopulation_count, genes = self.state.pending.pop(candidate_id)
        island = self.state.islands[island_index]
        score = self.get_fitness(outcome) * (1 + self.settings.parsimony * outcome.size)
        if score < math.inf and repopulation_count == island.repopulation_count:
            genes.update_weights(outcome.design)
            structure_hash = hash(frozenset(genes.get_active_links()))
            self._insert_member(IslandMember(score, structure_hash, genes), island)
        self.state.outcome_count += 1
        if (
            self.settings.repopulation != "off"
            and self.state.outcome_count % self.settings.repopulate_every == 0
        ):
            self._clear_worst_islands()

    def _insert_member(self, member: IslandMember, island: ExammIsland) -> None:
        """Insert `member` by score. Of two members with the same structure, keep the fitter."""
        members = island.members
        bisect.insort(members, member, key=lambda other: other.score)
        hashes = [other.structure_hash for other in members]
        duplicates = [index for index, value in enumerate(hashes) if value == member.structure_hash]
        if duplicates[1:]:
            del members[duplicates[1]]
        del members[self.settings.island_size :]

    def _create_offspring(self, island: ExammIsland, rng: Generator) -> Genotype:
        settings, members = self.settings, island.members
        others = [other for other in self.state.islands if other is not island and other.members]
        if len(members) < settings.island_size:
            if island.repopulation_count and others:
                return self._mutate_genotype(self._select_repopulation_parent(others, rng), rng)
            if members:
                return self._mutate_genotype(sample_item(members, rng).genes, rng)
            return self._create_minimal_genotype(rng)
        draw = rng.random()
        if draw < settings.crossover and len(members) > 1:
            return self._cross_parents([members[i] for i in rng.permutation(len(members))[:2]], rng)
        if settings.crossover <= draw < settings.crossover + settings.island_crossover and others:
            return self._cross_parents(
                [sample_item(members, rng), sample_item(others, rng).members[0]], rng
            )
        return self._mutate_genotype(sample_item(members, rng).genes, rng)

    def _select_repopulation_parent(self, others: list[ExammIsland], rng: Generator) -> Genotype:
        method = self.settings.repopulation
        best = min(others, key=lambda island: island.members[0].score)
        if method == "global-best":
            return best.members[0].genes
        if method == "best-island":
            return sample_item(best.members, rng).genes
        populations = [others[i].members for i in np.resize(rng.permutation(len(others)), 2)]
        return self._cross_parents(
            [
                members[0] if method == "best-parents" else sample_item(members, rng)
                for members in populations
            ],
            rng,
        )

    def _clear_worst_islands(self) -> None:
        """Clear the worst islands that have no grace period, but never the best island."""
        ranked = sorted(
            (island for island in self.state.islands if island.members),
            key=lambda island: island.members[0].score,
        )
        eligible = [island for island in ranked[1:] if not island.grace_period]
        for island in self.state.islands:
            island.grace_period = max(island.grace_period - 1, 0)
        for island in eligible[-self.settings.repopulated_islands :]:
            island.members, island.repopulation_count = [], island.repopulation_count + 1
            island.grace_period = 0 if self.settings.repeat_repopulation else _GRACE_PERIOD

    def _create_minimal_genotype(self, rng: Generator) -> Genotype:
        size = (self.shape.input_count, self.shape.output_count)
        return Genotype.create_minimal(
            self.shape, rng.uniform(-1, 1, size) * math.sqrt(6 / sum(size))
        )

    def _cross_parents(self, parents: list[IslandMember], rng: Generator) -> Genotype:
        fitter, weaker = sorted(parents, key=lambda member: member.score)
        return _prune_disabled_nodes(cross_genotypes(fitter.genes, weaker.genes, self.shape, rng))

    def _mutate_genotype(self, parent: Genotype, rng: Generator) -> Genotype:
        settings, weights = self.settings, np.array(parent.get_weights())
        mean, std = weights.mean(), weights.std()
        mutation = Mutation(
            parent.copy(),
            self.shape,
            rng,
            lambda: rng.normal(mean, std),
            self._allocate_node_id,
            [CELL_CODES[name] for name in settings.cells],
            settings.max_skip,
        )
        for _ in range(settings.mutations):
            mutation = replace(mutation)  # a new instance discards the cached live subgraph
            any(
                mutation.apply_operator(sample_item(settings.operators, rng))
                for _ in range(_MAX_ATTEMPTS)
            )
        return _prune_disabled_nodes(mutation.genes)

    def _allocate_node_id(self) -> int:
        self.state.next_node_id += 1
        return self.state.next_node_id - 1


def _prune_disabled_nodes(genes: Genotype) -> Genotype:
    """Remove the oldest disabled hidden nodes, which crossover would otherwise accumulate."""
    disabled_ids = sorted(
        node_id for node_id, node in genes.nodes.items() if node.depth and not node.enabled
    )
    if not (removed_ids := set(disabled_ids[:-_MAX_DISABLED_NODES])):
        return genes
    return Genotype(
        {node_id: node for node_id, node in genes.nodes.items() if node_id not in removed_ids},
        {link: edge for link, edge in genes.edges.items() if removed_ids.isdisjoint(link[:2])},
    )
