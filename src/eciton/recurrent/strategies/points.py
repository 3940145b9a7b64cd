"""The pheromone points of CANTS, which also store the trained values of the nodes near them."""

from dataclasses import dataclass, fields
from typing import Annotated, Self

import numpy as np

from eciton.recurrent.cells import CELLS, MAX_CELL_PARAMETERS
from eciton.recurrent.strategies.planes import WEIGHT
from eciton.utils.arrays import Float64Array, Int64Array
from eciton.utils.stored_models import store_as

MAX_PHEROMONE, MIN_PHEROMONE = 10.0, 0.05
MAX_POINTS = 1000  # the strongest are kept, which bounds time and memory per candidate


@dataclass
class PheromonePoints:
    positions: Annotated[Float64Array, store_as("places")]  # [points, 4]
    pheromone: Float64Array  # [points]
    cell_pheromone: Float64Array  # [points, cell types]
    cells: Int64Array  # [points] the cell type last trained at this point
    parameters: Float64Array  # [points, MAX_CELL_PARAMETERS] that cell's parameters

    @classmethod
    def from_positions(cls, positions: Float64Array) -> Self:
        """Create points without pheromone at `positions`, of shape [points, 4]."""
        count = len(positions)
        return cls(
            positions,
            np.zeros(count),
            np.ones((count, len(CELLS))),
            np.full(count, -1),
            np.zeros((count, MAX_CELL_PARAMETERS)),
        )

    def find_nearest_indices(
        self, positions: Float64Array, metric: Float64Array, radius: float
    ) -> Int64Array:
        """Return the index of the nearest point within `radius` of each position, or -1."""
        if not len(self.positions):
            return np.full(len(positions), -1)
        squared_distances = np.zeros((len(positions), len(self.positions)))
        for axis in np.flatnonzero(metric):
            squared_distances += (
                metric[axis] * (positions[:, axis, None] - self.positions[:, axis])
            ) ** 2
        return np.where(
            squared_distances.min(axis=1) <= radius**2, squared_distances.argmin(axis=1), -1
        )

    def deposit_pheromone(self, nodes: PheromonePoints, point_indices: Int64Array) -> None:
        """Reinforce the point at each node's `point_indices` entry, creating one where it is -1."""
        is_new = point_indices < 0
        point_indices = np.where(is_new, len(self.positions) + np.cumsum(is_new) - 1, point_indices)
        new_points = self.from_positions(nodes.positions[is_new])
        for field in fields(self):
            arrays = getattr(self, field.name), getattr(new_points, field.name)
            setattr(self, field.name, np.concatenate(arrays))
        np.add.at(self.pheromone, point_indices, nodes.pheromone)
        np.add.at(self.cell_pheromone, (point_indices, nodes.cells), nodes.pheromone)
        for pheromone in (self.pheromone, self.cell_pheromone):
            np.minimum(pheromone, MAX_PHEROMONE, out=pheromone)
        weight_sums = self.positions[point_indices, WEIGHT] + nodes.positions[:, WEIGHT]
        self.positions[point_indices, WEIGHT] = weight_sums / 2
        self.cells[point_indices], self.parameters[point_indices] = nodes.cells, nodes.parameters
        self._retain_points(np.sort(np.argsort(-self.pheromone, kind="stable")[:MAX_POINTS]))

    def evaporate_pheromone(self, evaporation: float) -> None:
        self.pheromone *= 1 - evaporation
        self.cell_pheromone += evaporation * (1 - self.cell_pheromone)
        self._retain_points(np.flatnonzero(self.pheromone >= MIN_PHEROMONE))

    def _retain_points(self, indices: Int64Array) -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name)[indices])
