"""The ant species of ANTS: walks over the superstructure, and the network built from them."""

from typing import ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.cells import HIDDEN_CELL_CODES, HIDDEN_CELLS, HiddenCell
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import (
    initialize_cells,
    repeat_output_edges,
    sample_initial_weights,
    sample_roulette,
)
from eciton.recurrent.strategies.superstructure import PheromoneTrails, Superstructure
from eciton.search.settings import CommaSeparated, SettingConditions, Settings
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

_MAX_WALK_STEPS = 200  # after this many, a standard ant takes only feed-forward links


class AntSwarmSettings(Settings):
    layers: int = Field(
        3, ge=1, le=16, description="Number of hidden layers in the superstructure."
    )
    width: int = Field(12, ge=1, le=128, description="Nodes per hidden layer.")
    max_skip: int = Field(4, ge=1, le=100, description="Maximum skip of a recurrent edge, in rows.")
    cells: CommaSeparated[HiddenCell] = Field(
        HIDDEN_CELLS, description="Cell types that nodes may have."
    )
    ants: int = Field(
        50,
        ge=1,
        le=1000,
        description="Number of ants per candidate. Each social species adds half as many.",
    )
    species: Literal["standard", "explorer", "forward-social", "backward-social", "social"] = Field(
        "forward-social",
        description="Ant species. Social ants add recurrent edges between the explorers' nodes; "
        "`social` uses both forward and backward ones.",
    )
    jumping: bool = Field(True, description="Allow links that skip layers.")
    forward_bias: bool = Field(
        True, description="Increase the probability that standard ants move towards the outputs."
    )

    setting_conditions: ClassVar[SettingConditions] = {"forward_bias": ("species", "standard")}


class AntSwarm:
    def __init__(self, shape: NetworkShape, settings: AntSwarmSettings) -> None:
        self.shape, self.settings = shape, settings
        self.superstructure = graph = Superstructure(
            shape, settings.layers, settings.width, settings.max_skip
        )
        self._allowed_link_mask = graph.link_mask & (
            settings.jumping | (np.abs(graph.layer_offsets) == 1)
        )
        self._allowed_cell_mask = np.isin(HIDDEN_CELLS, settings.cells)

    def build_genome(
        self, trails: PheromoneTrails, rng: Generator, shared_weights: Float64Array | None = None
    ) -> Genome:
        """Return the union of all walks. Unused nodes cost nothing, so they keep their indices.

        Weights are random, or are read from `shared_weights[source, target - inputs, skip]`.
        """
        graph = self.superstructure
        sources, targets, skips = np.nonzero(self.sample_links(trails, rng))
        edge_indices, targets = repeat_output_edges(
            targets + graph.input_count, graph.first_output, self.shape
        )
        sources, skips = sources[edge_indices], skips[edge_indices]
        cell_indices = sample_roulette(trails.cells * self._allowed_cell_mask, rng)
        cells, parameters = initialize_cells(HIDDEN_CELL_CODES[cell_indices], self.shape, rng)
        if shared_weights is None:
            weights = sample_initial_weights(rng, len(sources))
        else:
            weights = shared_weights[sources, targets - graph.input_count, skips]
        return Genome.from_arrays(self.shape, cells, parameters, sources, targets, skips, weights)

    def sample_links(self, trails: PheromoneTrails, rng: Generator) -> BoolArray:
        """Return a mask of the links that the ants traverse."""
        graph, species = self.superstructure, self.settings.species
        traversed = np.zeros(graph.link_mask.shape, np.bool_)
        if species != "standard":
            choice_weights = trails.links * (self._allowed_link_mask & graph.feed_forward_mask)
        elif self.settings.forward_bias:
            choice_weights = self.apply_forward_bias(trails.links)
        else:
            choice_weights = trails.links * self._allowed_link_mask
        self._sample_walks(self.settings.ants, trails.starts, choice_weights, traversed, rng)
        for target in np.flatnonzero(~traversed[:, graph.hidden_count :].any(axis=(0, 2))):
            # Add one ant that can end only at this unreached target.
            restricted = choice_weights.copy()
            is_target = np.arange(self.shape.target_count) == target
            restricted[:, graph.hidden_count :] *= is_target[:, None]
            self._sample_walks(1, trails.starts, restricted, traversed, rng)

        visited = traversed.any(axis=(1, 2)) | (graph.layer_indices == graph.last_layer)
        layers = [
            np.flatnonzero(visited & (graph.layer_indices == layer))
            for layer in range(graph.last_layer + 1)
        ]
        if species in ("forward-social", "social"):
            self._add_social_links(layers, trails, traversed, rng, backward=False)
        if species in ("backward-social", "social"):
            self._add_social_links(layers[:0:-1], trails, traversed, rng, backward=True)
        return traversed

    def apply_forward_bias(self, links: Float64Array) -> Float64Array:
        """Where forward links are outnumbered, scale their total pheromone up to the others'."""
        graph = self.superstructure
        choice_weights: Float64Array = links * self._allowed_link_mask
        for favoured, ratio in ((graph.layer_offsets > 0, 0.75), (graph.feed_forward_mask, 1.0)):
            masks = (self._allowed_link_mask & favoured, self._allowed_link_mask & ~favoured)
            count, other_count = (mask.sum(axis=(1, 2)) for mask in masks)
            total, other_total = ((choice_weights * mask).sum(axis=(1, 2)) for mask in masks)
            needs_scaling = (count > 0) & (count < ratio * other_count) & (total < other_total)
            factors = np.divide(other_total, total, out=np.ones_like(total), where=needs_scaling)
            choice_weights = np.where(
                favoured, choice_weights * factors[:, None, None], choice_weights
            )
        return choice_weights

    def _sample_walks(
        self,
        ant_count: int,
        starts: Float64Array,
        choice_weights: Float64Array,
        traversed: BoolArray,
        rng: Generator,
    ) -> None:
        """Walk `ant_count` ants from the inputs to an output, marking links in `traversed`."""
        graph = self.superstructure
        current = sample_roulette(np.broadcast_to(starts, (ant_count, len(starts))), rng)
        step_count = 0
        while len(current):
            if (step_count := step_count + 1) == _MAX_WALK_STEPS:
                choice_weights = choice_weights * graph.feed_forward_mask
            chosen, skips = _sample_step(choice_weights[current], rng)
            traversed[current, chosen, skips] = True
            current = chosen[chosen < graph.hidden_count] + graph.input_count

    def _add_social_links(
        self,
        layers: list[Int64Array],
        trails: PheromoneTrails,
        traversed: BoolArray,
        rng: Generator,
        backward: bool,
    ) -> None:
        """Add recurrent links between the explorers' nodes, in one pass for each layer stride."""
        input_count, ant_count = self.superstructure.input_count, max(self.settings.ants // 2, 1)
        starts = np.ones(len(layers[0])) if backward else trails.starts[layers[0]]
        for stride in range(1, len(layers) if self.settings.jumping else 2):
            route = [nodes for nodes in [*layers[:-1:stride], layers[-1]] if len(nodes)]
            chosen = sample_roulette(np.broadcast_to(starts, (ant_count, len(starts))), rng)
            current = layers[0][chosen]
            for nodes in route[1:]:
                if backward:  # use the pheromone of the reverse link
                    choice_weights = trails.links[nodes, current[:, None] - input_count, 1:]
                else:
                    choice_weights = trails.links[current[:, None], nodes - input_count, 1:]
                chosen, skips = _sample_step(choice_weights, rng)
                traversed[current, nodes[chosen] - input_count, skips + 1] = True
                current = nodes[chosen]


def _sample_step(choice_weights: Float64Array, rng: Generator) -> tuple[Int64Array, Int64Array]:
    """Sample a node and a skip for each ant, from weights of shape [ants, nodes, skips]."""
    flat_indices = sample_roulette(choice_weights.reshape(len(choice_weights), -1), rng)
    return np.divmod(flat_indices, choice_weights.shape[2])
