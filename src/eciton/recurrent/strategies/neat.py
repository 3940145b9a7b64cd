"""NeuroEvolution of Augmenting Topologies (Stanley and Miikkulainen, 2002), without gradients."""

import math
from typing import Annotated

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.cells import CELL_CODES
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import RecurrentStrategy, sample_item
from eciton.recurrent.strategies.genotype import ZERO_PARAMETERS, EdgeGene, Genotype, Link, NodeGene
from eciton.recurrent.strategies.species import (
    WEIGHT_COEFFICIENT,
    ScoredGenotype,
    Species,
    assign_species,
)
from eciton.search.settings import Settings
from eciton.search.strategy import Outcome, SerializableState
from eciton.utils.stored_models import store_as

_PARENT_FRACTION = 0.2  # of each species
_INHERIT_DISABLED_PROBABILITY = 0.75
_THRESHOLD_STEP = 1.2


class NeatSettings(Settings):
    population: int = Field(150, ge=2, le=10_000, description="Number of networks per generation.")
    species: int = Field(
        8,
        ge=1,
        description="Target number of species, to which the compatibility threshold adapts.",
    )
    staleness: int = Field(
        15, ge=1, description="Generations without improvement after which a species is removed."
    )
    crossover: float = Field(
        0.75, ge=0, le=1, description="Probability that a child is produced by crossover."
    )
    weight_mutation: float = Field(
        0.8, ge=0, le=1, description="Probability of perturbing a child's weights."
    )
    step: float = Field(
        0.1,
        gt=0,
        description="Maximum standard deviation of a weight perturbation; also scales new weights.",
    )
    add_edge: float = Field(
        0.1, ge=0, le=1, description="Probability of adding an edge to a child."
    )
    add_node: float = Field(
        0.03, ge=0, le=1, description="Probability of splitting an edge of a child with a new node."
    )
    max_skip: int = Field(
        1, ge=1, le=1000, description="Maximum skip of a recurrent edge, in rows."
    )


class NeatState(SerializableState):
    unevaluated: Annotated[list[Genotype], store_as("unborn")]
    pending: Annotated[dict[int, Genotype], store_as("out")] = Field(default_factory=dict)
    scored: list[ScoredGenotype] = Field(default_factory=list)
    species: list[Species] = Field(default_factory=list)
    threshold: float
    next_node_id: Annotated[int, store_as("next_node")]


def cross_neat_genotypes(fitter: Genotype, weaker: Genotype, rng: Generator) -> Genotype:
    """Return a child with the structure of `fitter`, and each matching gene from either parent."""
    child = fitter.copy()
    draws = rng.random(len(fitter.edges)).tolist()
    for (link, fitter_edge), draw in zip(fitter.edges.items(), draws, strict=True):
        if weaker_edge := weaker.edges.get(link):
            both_enabled = fitter_edge.enabled and weaker_edge.enabled
            enabled = both_enabled or rng.random() >= _INHERIT_DISABLED_PROBABILITY
            child.edges[link] = EdgeGene(
                (fitter_edge if draw < 0.5 else weaker_edge).weight, enabled
            )
    for node_id, node in fitter.nodes.items():
        if node.depth and node_id in weaker.nodes and rng.random() < 0.5:
            child.nodes[node_id] = weaker.nodes[node_id]
    return child


class NeatStrategy(RecurrentStrategy):
    """Generational evolution of topology and weights, with speciation and no gradients."""

    settings_type = NeatSettings
    training_type = None
    fitting_method = "none"
    settings: NeatSettings
    state: NeatState

    def __init__(self, shape: NetworkShape, settings: NeatSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        # Small initial weights, because an output of zero is the last-value forecast.
        std = settings.step / math.sqrt(shape.input_count)
        size = (shape.input_count, shape.output_count)
        self.state = NeatState(
            unevaluated=[
                Genotype.create_minimal(shape, rng.normal(0, std, size))
                for _ in range(settings.population)
            ],
            threshold=2 * WEIGHT_COEFFICIENT * std,
            next_node_id=shape.input_count + shape.output_count,
        )

    def ask(self, candidate_id: int, rng: Generator) -> Genome | None:
        state = self.state
        if not state.unevaluated:
            if state.pending:
                return None
            state.species = assign_species(state.scored, state.species, state.threshold, rng)
            direction = int(np.sign(len(state.species) - self.settings.species))
            state.threshold *= _THRESHOLD_STEP**direction
            self._create_next_generation(rng)
        state.pending[candidate_id] = state.unevaluated.pop()
        return state.pending[candidate_id].to_genome(self.shape)

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        self.state.scored.append(
            ScoredGenotype(self.get_fitness(outcome), self.state.pending.pop(candidate_id))
        )

    def _create_next_generation(self, rng: Generator) -> None:
        state = self.state
        ranking = np.sort([organism.fitness for organism in state.scored])
        best_species = min(state.species, key=lambda species: species.members[0].fitness)
        state.species = [
            s
            for s in state.species
            if s is best_species or s.stagnation_count < self.settings.staleness
        ]
        # Champions survive unchanged and are not evaluated again.
        state.scored = [
            s.members[0] for s in state.species if s is best_species or len(s.members) > 5
        ]
        # Fitness sharing: offspring counts follow a species' mean rank, regardless of its size.
        rank_scores = np.array(
            [
                len(ranking) - np.searchsorted(ranking, [m.fitness for m in species.members]).mean()
                for species in state.species
            ]
        )
        offspring_counts = rng.multinomial(
            self.settings.population - len(state.scored), rank_scores / rank_scores.sum()
        )
        innovations: dict[Link, int] = {}
        for species, offspring_count in zip(state.species, offspring_counts, strict=True):
            parents = species.members[: math.ceil(_PARENT_FRACTION * len(species.members))]
            state.unevaluated += [
                self._create_offspring(parents, innovations, rng) for _ in range(offspring_count)
            ]
            species.members = []

    def _create_offspring(
        self, parents: list[ScoredGenotype], innovations: dict[Link, int], rng: Generator
    ) -> Genotype:
        settings = self.settings
        fitter, weaker = (parents[i].genes for i in sorted(rng.integers(len(parents), size=2)))
        do_crossover, do_perturb, do_add_edge, do_add_node = rng.random(4) < (
            settings.crossover,
            settings.weight_mutation,
            settings.add_edge,
            settings.add_node,
        )
        genes = cross_neat_genotypes(fitter, weaker, rng) if do_crossover else fitter.copy()
        lost_edge = do_crossover and any(
            fitter.edges[link].enabled > edge.enabled for link, edge in genes.edges.items()
        )
        if lost_edge and not genes.to_genome(self.shape).is_connected:
            genes = fitter.copy()
        if do_perturb:
            self._perturb_weights(genes, rng)
        if do_add_edge:
            self._add_edge(genes, rng)
        if do_add_node:
            self._add_node(genes, innovations, rng)
        return genes

    def _perturb_weights(self, genes: Genotype, rng: Generator) -> None:
        """Perturb a random number of weights at a random scale: no scale suits a whole search."""
        links = list(genes.edges)
        non_input_ids = [node_id for node_id, node in genes.nodes.items() if node.depth]
        gene_count = len(links) + len(non_input_ids)
        perturbed_count = round(gene_count ** rng.random())
        std = self.settings.step * 10 ** rng.uniform(-1, 0)
        deltas = rng.normal(0, std / math.sqrt(perturbed_count), perturbed_count).tolist()
        for index, delta in zip(rng.permutation(gene_count).tolist(), deltas, strict=False):
            if index < len(links):
                weight, enabled = genes.edges[links[index]]
                genes.edges[links[index]] = EdgeGene(weight + delta, enabled)
            else:
                node = genes.nodes[node_id := non_input_ids[index - len(links)]]
                genes.nodes[node_id] = node._replace(
                    parameters=(node.parameters[0] + delta, *ZERO_PARAMETERS[1:])
                )

    def _add_edge(self, genes: Genotype, rng: Generator) -> None:
        """Connect two random nodes: with a feed-forward edge if allowed, else a recurrent one."""
        node_ids = list(genes.nodes)
        endpoints = (
            sample_item(node_ids, rng),
            sample_item([node_id for node_id in node_ids if genes.nodes[node_id].depth], rng),
        )
        for skip in (0, int(rng.integers(1, self.settings.max_skip + 1))):
            if (link := Link(*endpoints, skip)) not in genes.edges and genes.is_link_allowed(link):
                genes.edges[link] = EdgeGene(rng.normal(0, self.settings.step))
                return

    def _add_node(self, genes: Genotype, innovations: dict[Link, int], rng: Generator) -> None:
        """Split a random edge. Splits of the same edge within a generation share one node ID."""
        link = sample_item(genes.get_active_links(), rng)
        depth = (genes.nodes[link.source].depth + genes.nodes[link.target].depth) / 2
        if not genes.nodes[link.source].depth < depth < genes.nodes[link.target].depth:
            return
        if link not in innovations:
            innovations[link] = self.state.next_node_id
            self.state.next_node_id += 1
        node, weight = innovations[link], genes.edges[link].weight
        genes.nodes[node] = NodeGene(depth, CELL_CODES["simple"])
        genes.edges[link] = EdgeGene(weight, enabled=False)
        genes.edges[Link(link.source, node, link.skip)] = EdgeGene(1.0)
        genes.edges[Link(node, link.target)] = EdgeGene(weight)
