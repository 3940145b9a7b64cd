"""The state of a CANTS colony, and its update from an accepted candidate."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from eciton.recurrent.genome import Genome
from eciton.recurrent.strategies.planes import WEIGHT
from eciton.recurrent.strategies.points import MAX_PHEROMONE, PheromonePoints
from eciton.search.strategy import SerializableState
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array
from eciton.utils.stored_models import store_as


@dataclass
class AntPaths:
    """The paths of the ants that build one candidate."""

    # [ants, 4]; see `planes.sample_paths`
    ant_parameters: Annotated[Float64Array, store_as("instincts")]
    levels: Int64Array  # [ants] start level
    inputs: Int64Array  # [ants] start input
    starts: Float64Array  # [ants, 4]
    targets: Int64Array  # [ants] final target
    waypoints: Annotated[Float64Array, store_as("stops")]  # [waypoints, 4]
    ant_indices: Annotated[Int64Array, store_as("walkers")]  # [waypoints]

    def merge_paths(self, other: AntPaths, from_other: BoolArray) -> AntPaths:
        """Return these paths, with those of the ants in `from_other` taken from `other`."""
        self_mask, other_mask = ~from_other[self.ant_indices], from_other[other.ant_indices]
        ant_indices = np.append(self.ant_indices[self_mask], other.ant_indices[other_mask])
        order = np.argsort(ant_indices, kind="stable")
        return AntPaths(
            np.where(from_other[:, None], other.ant_parameters, self.ant_parameters),
            np.where(from_other, other.levels, self.levels),
            np.where(from_other, other.inputs, self.inputs),
            np.where(from_other[:, None], other.starts, self.starts),
            np.where(from_other, other.targets, self.targets),
            np.vstack([self.waypoints[self_mask], other.waypoints[other_mask]])[order],
            ant_indices[order],
        )


@dataclass
class ClusteredPaths(AntPaths):
    """Paths whose waypoints have been clustered into nodes."""

    nodes: Float64Array  # [hidden nodes, 4]
    waypoint_nodes: Annotated[Int64Array, store_as("stop_nodes")]  # [waypoints] index into `nodes`
    # [ants] index of each ant's first edge; empty until the edges are built
    first_edges: Int64Array = field(default_factory=lambda: np.zeros(0, np.int64))

    def extract_trained_nodes(self, genome: Genome, amounts: Float64Array) -> PheromonePoints:
        """Return the nodes with outgoing edges, their trained values and `amounts` of pheromone."""
        hidden = slice(genome.inputs, genome.inputs + len(self.nodes))
        out_degrees = np.bincount(genome.sources, minlength=genome.node_count)[hidden]
        weight_sums = np.bincount(genome.sources, genome.weights, genome.node_count)[hidden]
        used = np.flatnonzero(out_degrees)
        nodes = PheromonePoints.from_positions(self.nodes[used])
        nodes.positions[:, WEIGHT] = weight_sums[used] / out_degrees[used]
        nodes.pheromone = amounts[hidden][used]
        nodes.cells, nodes.parameters = genome.cells[used], genome.parameters[used].astype(float)
        return nodes


class Nest(SerializableState):
    points: PheromonePoints
    level_pheromone: Annotated[Float64Array, store_as("levels")]  # [levels]
    input_pheromone: Annotated[Float64Array, store_as("inputs")]  # [levels, inputs]
    target_pheromone: Annotated[Float64Array, store_as("targets")]  # [targets]
    input_weights: Float64Array  # [levels, inputs] weights of the edges from inputs
    radii: Float64Array  # [ants] sensing radii
    elite: list[float] = Field(default_factory=list)
    pending: Annotated[dict[int, ClusteredPaths], store_as("out")] = Field(default_factory=dict)

    def evaporate_pheromone(self, rate: float) -> None:
        """Decay by `rate`. Levels and targets decay towards 1, so each can always be chosen."""
        self.points.evaporate_pheromone(rate)
        self.input_pheromone *= 1 - rate
        self.level_pheromone += rate * (1 - self.level_pheromone)
        self.target_pheromone += rate * (1 - self.target_pheromone)

    def reinforce_endpoints(
        self, paths: ClusteredPaths, genome: Genome, amounts: Float64Array
    ) -> None:
        """Deposit each ant's amount on its level, input and target; the maximum where shared."""
        start_indices = (paths.levels, paths.inputs)
        choices = (
            (self.input_pheromone, start_indices),
            (self.level_pheromone, paths.levels),
            (self.target_pheromone, paths.targets),
        )
        for pheromone, indices in choices:
            deposits = np.zeros_like(pheromone)
            np.maximum.at(deposits, indices, amounts)
            np.minimum(pheromone + deposits, MAX_PHEROMONE, out=pheromone)
        weight_sums = self.input_weights[start_indices] + genome.weights[paths.first_edges]
        self.input_weights[start_indices] = weight_sums / 2
