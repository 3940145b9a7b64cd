"""Continuous Ant-based Neural Topology Search (ElSaid and others, 2021)."""

from typing import ClassVar, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from eciton.recurrent.cells import CELLS, HAS_SECOND_PORT, HIDDEN_CELLS, HiddenCell
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.strategies.base import (
    RecurrentStrategy,
    initialize_cells,
    repeat_output_edges,
    sample_initial_weights,
    sample_roulette,
)
from eciton.recurrent.strategies.elite import (
    CREDIT_HELP,
    CreditMode,
    assign_credit,
    insert_if_elite,
)
from eciton.recurrent.strategies.nest import AntPaths, ClusteredPaths, Nest
from eciton.recurrent.strategies.paths import EdgeBuilder
from eciton.recurrent.strategies.planes import (
    LAG,
    MAX_WAYPOINTS,
    MIN_SENSING_RADIUS,
    UNIFORM_SAMPLES_PER_WAYPOINT,
    WEIGHT,
    PheromoneSpace,
    X,
    cluster_points,
    sample_paths,
)
from eciton.recurrent.strategies.points import PheromonePoints
from eciton.search.settings import CommaSeparated, SettingConditions, Settings
from eciton.search.strategy import Outcome
from eciton.utils.arrays import BoolArray, Float64Array, Int64Array

PRIMITIVE_CELLS = ("total", "product", "logistic", "simple")
_INPUT_PHEROMONE_OFFSET = 1e-3  # keeps inputs selectable on a level without pheromone
_DISCRETE_LEVEL_DISTANCE = 100.0  # exceeds every sensing radius


class CantsSpaceSettings(Settings):
    levels: int = Field(5, ge=1, le=100, description="Number of planes, one for each lag from 0.")
    cluster_radius: float = Field(
        0.1,
        gt=0,
        le=1,
        description="Neighbourhood radius (ε) with which DBSCAN clusters waypoints into nodes.",
    )
    cluster_points: int = Field(
        2, ge=1, description="Minimum neighbourhood size of a DBSCAN core point."
    )
    deposit: float = Field(
        1.0, ge=0, description="Amount of pheromone that an accepted candidate deposits."
    )
    elite: int = Field(
        10,
        ge=1,
        description="Elite size: a candidate is accepted if its score is among this many best.",
    )
    credit: CreditMode = Field("weight", description=CREDIT_HELP)
    carry_over: bool = Field(
        True, description="Initialise weights from the values stored at pheromone points."
    )
    time: Literal["discrete", "continuous"] = Field(
        "discrete",
        description="Whether lags are integers (`discrete`) or may be fractional (`continuous`).",
    )
    cells: CommaSeparated[HiddenCell] = Field(
        HIDDEN_CELLS, description="Cell types that nodes may have."
    )
    primitives: bool = Field(
        False, description="Use only sum, product, sigmoid and tanh nodes, instead of `cells`."
    )

    setting_conditions: ClassVar[SettingConditions] = {"cells": ("primitives", False)}


class CantsSettings(CantsSpaceSettings):
    ants: int = Field(
        60, ge=1, le=1000, description="Number of ants, and so of paths, per candidate."
    )
    sensing_radius: float = Field(
        2.0,
        ge=MIN_SENSING_RADIUS,
        le=4,
        description="Maximum sensing radius. Each ant's radius is uniform between 0.1 and this.",
    )
    exploration: float = Field(
        0.5, ge=0, le=1, description="Probability that a step ignores pheromone."
    )
    evaporation: float = Field(
        0.1, ge=0, le=1, description="Fraction of pheromone removed before each deposit."
    )
    mortality: float = Field(
        1.0,
        ge=0,
        le=1,
        description="Fraction of ants that get a new sensing radius for each candidate.",
    )


class CantsStrategy(RecurrentStrategy):
    """Ants cross a stack of continuous planes, and their paths are clustered into a network."""

    settings_type: ClassVar[type[Settings]] = CantsSettings
    settings: CantsSettings
    state: Nest
    weight_distance = 0.0  # scale of the weight axis in distances

    def __init__(self, shape: NetworkShape, settings: CantsSettings, rng: Generator) -> None:
        super().__init__(shape, settings, rng)
        self.state = Nest(
            points=PheromonePoints.from_positions(np.zeros((0, 4))),
            level_pheromone=np.ones(settings.levels),
            input_pheromone=np.zeros((settings.levels, shape.input_count)),
            target_pheromone=np.ones(shape.target_count),
            input_weights=sample_initial_weights(rng, settings.levels, shape.input_count),
            radii=np.zeros(0),
        )
        self._is_time_continuous = settings.time == "continuous"
        lag_distance = 1 / settings.levels if self._is_time_continuous else _DISCRETE_LEVEL_DISTANCE
        self.metric = np.array([1, 1, lag_distance, self.weight_distance])
        allowed = PRIMITIVE_CELLS if settings.primitives else settings.cells
        self._allowed_cell_mask = np.array([cell.name in allowed for cell in CELLS])

    @property
    def longest_skip(self) -> int:
        return self.settings.levels

    def ask(self, candidate_id: int, rng: Generator) -> Genome:
        paths = self.sample_clustered_paths(rng)
        edge_builder, paths.first_edges = self._build_edges(paths, rng)
        self.state.pending[candidate_id] = paths
        return self._build_genome(paths, edge_builder, rng)

    def tell(self, candidate_id: int, outcome: Outcome[Genome], rng: Generator) -> None:
        nest, settings, genome = self.state, self.settings, outcome.design
        paths = nest.pending.pop(candidate_id)
        if not insert_if_elite(nest.elite, self.get_fitness(outcome), settings.elite):
            return
        nest.evaporate_pheromone(settings.evaporation)
        edge_credit, node_credit = assign_credit(genome, settings.credit == "weight")
        nodes = paths.extract_trained_nodes(genome, settings.deposit * node_credit)
        nest.points.deposit_pheromone(nodes, self._find_nearest_point_indices(nodes.positions))
        input_credit = edge_credit[paths.first_edges]
        nest.reinforce_endpoints(
            paths, genome, settings.deposit * input_credit / (input_credit.max() or 1)
        )

    def sample_ant_parameters(self, rng: Generator) -> Float64Array:
        """Return [ants, 4] parameters; see `sample_paths`. Surviving ants keep their radius."""
        settings, previous_radii = self.settings, self.state.radii[: self.settings.ants]
        radii = rng.uniform(MIN_SENSING_RADIUS, settings.sensing_radius, settings.ants)
        survives = rng.random(len(previous_radii)) >= settings.mortality
        radii[: len(previous_radii)][survives] = previous_radii[survives]
        self.state.radii = radii
        ant_parameters = np.zeros((settings.ants, 4))
        ant_parameters[:, 0], ant_parameters[:, 1] = settings.exploration, radii
        return ant_parameters

    def sample_clustered_paths(self, rng: Generator) -> ClusteredPaths:
        paths, settings = self.sample_ant_paths(rng), self.settings
        nodes, waypoint_nodes = cluster_points(
            paths.waypoints, self.metric, settings.cluster_radius, settings.cluster_points
        )
        return ClusteredPaths(**vars(paths), nodes=nodes, waypoint_nodes=waypoint_nodes)

    def sample_ant_paths(self, rng: Generator) -> AntPaths:
        nest, settings, ant_parameters = self.state, self.settings, self.sample_ant_parameters(rng)
        ant_count = len(ant_parameters)
        is_exploring = rng.random(ant_count) < ant_parameters[:, 0]
        levels = sample_roulette(
            np.broadcast_to(nest.level_pheromone, (ant_count, settings.levels)), rng
        )
        input_pheromone = nest.input_pheromone[levels] + _INPUT_PHEROMONE_OFFSET
        inputs = sample_roulette(np.where(is_exploring[:, None], 1, input_pheromone), rng)
        starts = np.zeros((ant_count, 4))
        starts[:, X] = (inputs + 0.5) / self.shape.input_count
        jitter = self._is_time_continuous * rng.uniform(-0.5, 0.5, ant_count)
        starts[:, LAG] = np.clip(levels + jitter, 0, settings.levels - 1)
        starts[:, WEIGHT] = self.choose_input_weights(
            nest.input_weights[levels, inputs], is_exploring, rng
        )

        points = nest.points
        space = PheromoneSpace(
            points.positions,
            points.pheromone,
            nest.level_pheromone,
            self.metric,
            self._is_time_continuous,
        )
        uniform_samples = rng.random((ant_count, MAX_WAYPOINTS, UNIFORM_SAMPLES_PER_WAYPOINT))
        waypoints, ant_indices = sample_paths(space, starts, ant_parameters, uniform_samples)
        targets = sample_roulette(
            np.broadcast_to(nest.target_pheromone, (ant_count, self.shape.target_count)), rng
        )
        return AntPaths(ant_parameters, levels, inputs, starts, targets, waypoints, ant_indices)

    def _build_edges(self, paths: ClusteredPaths, rng: Generator) -> tuple[EdgeBuilder, Int64Array]:
        input_count, ant_count = self.shape.input_count, len(paths.starts)
        first_output = input_count + len(paths.nodes)
        lags = [*paths.nodes[:, LAG].tolist(), *[0.0] * self.shape.target_count]
        edge_builder = EdgeBuilder(dict(enumerate(lags, input_count)))
        node_paths: list[list[int]] = [[] for _ in range(ant_count)]
        waypoint_nodes = paths.waypoint_nodes.tolist()
        for ant, node in zip(paths.ant_indices.tolist(), waypoint_nodes, strict=True):
            node_paths[ant].append(input_count + node)
        # A target that no ant chose is connected through a random ant's path.
        unreached = sorted(set(range(self.shape.target_count)) - set(paths.targets.tolist()))
        routes = [
            *enumerate(paths.targets.tolist()),
            *((int(rng.integers(ant_count)), target) for target in unreached),
        ]
        sources, start_lags = paths.inputs.tolist(), paths.starts[:, LAG].tolist()
        loop_rng = rng if self.settings.primitives else None
        first_edges = [
            edge_builder.add_path(
                sources[ant], start_lags[ant], [*node_paths[ant], first_output + target], loop_rng
            )
            for ant, target in routes
        ]
        return edge_builder, np.array(first_edges[:ant_count])

    def _build_genome(
        self, paths: ClusteredPaths, edge_builder: EdgeBuilder, rng: Generator
    ) -> Genome:
        shape, points, hidden_count = self.shape, self.state.points, len(paths.nodes)
        point_indices = self._find_nearest_point_indices(paths.nodes)
        matched = np.flatnonzero(point_indices >= 0)
        cell_weights = np.ones((hidden_count, len(CELLS)))
        cell_weights[matched] = points.cell_pheromone[point_indices[matched]]
        cells, parameters = initialize_cells(
            sample_roulette(cell_weights * self._allowed_cell_mask, rng), shape, rng
        )
        edges = np.array(list(edge_builder.edges))
        sources, targets = edges[:, :2].T.astype(np.int64)

        weights = sample_initial_weights(rng, len(edges))
        if self.settings.carry_over:
            inheriting = matched[cells[matched] == points.cells[point_indices[matched]]]
            parameters[inheriting] = points.parameters[point_indices[inheriting]]
            node_weights = self.get_node_weights(paths.nodes, point_indices)
            weights = np.append(np.zeros(shape.input_count), node_weights)[sources]
            weights[paths.first_edges] = paths.starts[:, WEIGHT]

        edge_indices, targets = repeat_output_edges(
            targets, shape.input_count + hidden_count, shape
        )
        ports = _mark_alternate_edges(targets) & HAS_SECOND_PORT[cells[targets - shape.input_count]]
        return Genome.from_arrays(
            shape,
            cells,
            parameters,
            sources[edge_indices],
            targets,
            edges[edge_indices, 2],
            weights[edge_indices],
            ports,
        )

    def choose_input_weights(
        self, stored_weights: Float64Array, is_exploring: BoolArray, rng: Generator
    ) -> Float64Array:
        """Return the initial weight of each ant's first edge, of shape [ants]."""
        return stored_weights

    def get_node_weights(self, nodes: Float64Array, point_indices: Int64Array) -> Float64Array:
        """Return each node's initial outgoing weight: its nearest point's, or else its own."""
        weights = nodes[:, WEIGHT].copy()
        matched = point_indices >= 0
        weights[matched] = self.state.points.positions[point_indices[matched], WEIGHT]
        return weights

    def _find_nearest_point_indices(self, positions: Float64Array) -> Int64Array:
        return self.state.points.find_nearest_indices(
            positions, self.metric, self.settings.cluster_radius
        )


def _mark_alternate_edges(targets: Int64Array) -> BoolArray:
    """Return a mask of every second edge into each node."""
    order = np.argsort(targets, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    return (rank % 2).astype(np.bool_)
