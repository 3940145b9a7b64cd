"""The graph that every recurrent strategy proposes and the kernel trains."""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eciton.recurrent.cells import (
    CELL_CODES,
    CELLS,
    HAS_SECOND_PORT,
    MAX_CELL_PARAMETERS,
    PARAMETER_COUNTS,
)
from eciton.utils.arrays import BoolArray, Float32Array, Float64Array, Int64Array

MAX_SKIP = 10_000


@dataclass(frozen=True)
class NetworkShape:
    """The input and output dimensions. Outputs are ordered by forecast step, then by target."""

    input_count: int
    target_count: int = 1
    horizon: int = 1

    @property
    def output_count(self) -> int:
        return self.target_count * self.horizon


@dataclass(frozen=True, eq=False)
class Genome:
    """Nodes are indexed in evaluation order: inputs, hidden nodes, outputs.

    An edge adds `weight` times its source's value `skip` rows ago to a weighted sum of its target.
    With a skip below 1 it must end at a later node. A fractional skip interpolates two rows.
    """

    inputs: int
    outputs: int
    cells: Int64Array  # [nodes - inputs] indices into CELLS
    parameters: Float32Array  # [nodes - inputs, MAX_CELL_PARAMETERS]; a cell uses a prefix
    sources: Int64Array  # [edges], as are the remaining fields
    targets: Int64Array
    skips: Float64Array
    weights: Float32Array
    second_port: BoolArray  # feeds the `y` of a cell that has one

    @classmethod
    def from_arrays(
        cls,
        shape: NetworkShape,
        cells: ArrayLike,
        parameters: ArrayLike,
        sources: ArrayLike,
        targets: ArrayLike,
        skips: ArrayLike,
        weights: ArrayLike,
        second_port: ArrayLike = False,
    ) -> Self:
        """Build a genome from sequences of any numeric type."""
        return cls(
            shape.input_count,
            shape.output_count,
            np.asarray(cells, np.int64),
            np.asarray(parameters, np.float32),
            np.asarray(sources, np.int64),
            np.asarray(targets, np.int64),
            np.asarray(skips, np.float64),
            np.asarray(weights, np.float32),
            np.full(np.shape(sources), second_port, np.bool_),
        )

    @classmethod
    def from_linear_model(
        cls,
        shape: NetworkShape,
        biases: ArrayLike = 0,
        sources: ArrayLike = (),
        outputs: ArrayLike = (),
        skips: ArrayLike = (),
        weights: ArrayLike = (),
    ) -> Self:
        """Build a genome without hidden nodes. With no edges, it forecasts the last value."""
        parameters = np.zeros((shape.output_count, MAX_CELL_PARAMETERS))
        parameters[:, 0] = biases
        cells = [CELL_CODES["linear"]] * shape.output_count
        targets = np.add(outputs, shape.input_count)
        return cls.from_arrays(shape, cells, parameters, sources, targets, skips, weights)

    @property
    def node_count(self) -> int:
        return self.inputs + len(self.cells)

    @property
    def first_output_index(self) -> int:
        return self.node_count - self.outputs

    @cached_property
    def reachable_nodes(self) -> BoolArray:
        """[nodes] Whether each node is reachable from an input."""
        is_input = np.arange(self.node_count) < self.inputs
        return _find_reachable_nodes(is_input, self.sources, self.targets)

    @property
    def is_connected(self) -> bool:
        """Whether a path leads from some input to every output."""
        return bool(self.reachable_nodes[-self.outputs :].all())

    @cached_property
    def live_nodes(self) -> BoolArray:
        """[nodes] The nodes on a path from an input to an output, plus all outputs."""
        is_output = np.arange(self.node_count) >= self.first_output_index
        reaches_output = _find_reachable_nodes(is_output, self.targets, self.sources)
        return reaches_output & self.reachable_nodes | is_output

    @cached_property
    def live_edges(self) -> BoolArray:
        return self.reachable_nodes[self.sources] & self.live_nodes[self.targets]

    @cached_property
    def live_parameters(self) -> BoolArray:
        """[nodes - inputs, MAX_CELL_PARAMETERS] The parameters that live cells use."""
        counts = PARAMETER_COUNTS[self.cells] * self.live_nodes[self.inputs :]
        live: BoolArray = np.arange(MAX_CELL_PARAMETERS) < counts[:, None]
        return live

    @property
    def weight_count(self) -> int:
        """The number of live cell parameters and edge weights."""
        return int(np.count_nonzero(self.live_parameters) + np.count_nonzero(self.live_edges))

    def compute_node_strengths(self) -> Float64Array:
        """Return, for each node, the sum of the absolute weights of its live outgoing edges."""
        magnitudes = np.abs(self.weights) * self.live_edges
        return np.bincount(self.sources, magnitudes, self.node_count).astype(np.float64)

    def get_live_weights(self) -> Float32Array:
        """Return the vector that the kernel trains: live cell parameters, then edge weights."""
        return np.concatenate(
            [self.parameters[self.live_parameters], self.weights[self.live_edges]]
        )

    def with_live_weights(self, vector: Float32Array) -> Self:
        parameters, weights = self.parameters.copy(), self.weights.copy()
        split = np.count_nonzero(self.live_parameters)
        parameters[self.live_parameters] = vector[:split]
        weights[self.live_edges] = vector[split:]
        return replace(self, parameters=parameters, weights=weights)

    def compute_digest(self) -> bytes:
        """Return a digest that is equal for genomes with the same nodes, edges and weights."""
        parts = (np.asarray(getattr(self, field.name)).tobytes() for field in fields(self))
        return hashlib.sha256(b"".join(parts)).digest()

    def validate_graph(self) -> None:
        """Raise ValueError unless the kernel, which checks no bounds, can run this graph."""
        edge_arrays = (self.sources, self.targets, self.skips, self.weights, self.second_port)
        if any(array.shape != (len(self.sources),) for array in edge_arrays):
            raise ValueError("the edge arrays differ in length")
        if self.parameters.shape != (len(self.cells), MAX_CELL_PARAMETERS):
            raise ValueError("each cell needs one row of parameters")
        if not 0 < self.outputs <= len(self.cells) or self.inputs < 1:
            raise ValueError("a network needs inputs and outputs")
        if not _is_in_range(self.cells, 0, len(CELLS)):
            raise ValueError("a cell is of an unknown type")
        if not _is_in_range(self.sources, 0, self.node_count):
            raise ValueError("an edge starts at a node that does not exist")
        if not _is_in_range(self.targets, self.inputs, self.node_count):
            raise ValueError("an edge ends at an input, or at a node that does not exist")
        if not _is_in_range(self.skips, 0, MAX_SKIP + 1):
            raise ValueError(f"a skip is outside 0 to {MAX_SKIP}")
        if ((self.skips < 1) & (self.sources >= self.targets)).any():
            raise ValueError("an edge with a skip below 1 does not run to a later node")
        if not HAS_SECOND_PORT[self.cells[self.targets[self.second_port] - self.inputs]].all():
            raise ValueError("an edge feeds a second port that its cell lacks")


def _is_in_range(values: NDArray[Any], low: int, stop: int) -> bool:
    return len(values) == 0 or bool(low <= values.min() and values.max() < stop)


def _find_reachable_nodes(
    start_nodes: BoolArray, sources: Int64Array, targets: Int64Array
) -> BoolArray:
    reached, count = start_nodes.copy(), -1
    while count != (count := int(np.count_nonzero(reached))):
        reached[targets[reached[sources]]] = True
    return reached
