"""The continuous search space of CANTS: path sampling, and clustering of waypoints into nodes.

A position is (x, y, lag, weight). Inputs lie along y = 0 and outputs along y = 1. Each axis is
multiplied by its entry in `metric` before distances are computed.
"""

import math
from typing import NamedTuple

import numpy as np

from eciton.recurrent.kernel.compiling import jit_entry_point
from eciton.utils.arrays import Float64Array, Int64Array

X, Y, LAG, WEIGHT = range(4)
MAX_WAYPOINTS = 12  # after this many, an ant moves directly to an output
UNIFORM_SAMPLES_PER_WAYPOINT = 5
MIN_SENSING_RADIUS = 0.1


class PheromoneSpace(NamedTuple):
    positions: Float64Array  # [points, 4]
    pheromone: Float64Array  # [points]
    level_pheromone: Float64Array  # [levels], one for each integer lag
    metric: Float64Array  # [4]
    is_time_continuous: bool


def sample_paths(
    space: PheromoneSpace,
    starts: Float64Array,
    ant_parameters: Float64Array,
    uniform_samples: Float64Array,
) -> tuple[Float64Array, Int64Array]:
    """Return the waypoints of all ants, grouped by ant, and the ant index of each waypoint.

    `starts` is [ants, 4]. `ant_parameters` is [ants, 4]: the exploration probability, and r, a and
    b of the sensing radius r - a·y² - b·y. `uniform_samples` is [ants, MAX_WAYPOINTS,
    UNIFORM_SAMPLES_PER_WAYPOINT], uniform on [0, 1).
    """
    waypoints, counts = np.empty((len(starts) * MAX_WAYPOINTS, 4)), np.zeros(len(starts), np.int64)
    total_count = _sample_waypoints(
        space, starts, ant_parameters, uniform_samples, waypoints, counts
    )
    return waypoints[:total_count], np.repeat(np.arange(len(starts)), counts)


@jit_entry_point
def _sample_waypoints(
    space: PheromoneSpace,
    starts: Float64Array,
    ant_parameters: Float64Array,
    uniform_samples: Float64Array,
    waypoints: Float64Array,
    counts: Int64Array,
) -> int:
    positions, metric, total_count = space.positions, space.metric, 0
    for ant in range(len(starts)):
        x, y, lag, weight = starts[ant, X], starts[ant, Y], starts[ant, LAG], starts[ant, WEIGHT]
        exploration, base_radius = ant_parameters[ant, 0], ant_parameters[ant, 1]
        for step in range(MAX_WAYPOINTS):
            draws = uniform_samples[ant, step]
            radius = base_radius - ant_parameters[ant, 2] * y * y - ant_parameters[ant, 3] * y
            radius = max(radius, min(base_radius, MIN_SENSING_RADIUS))

            # Sample the next level by pheromone, from the current one and those of lower lag.
            level, threshold = int(lag + 0.5), 0.0
            for lower_level in range(level + 1):
                threshold += space.level_pheromone[lower_level]
            threshold *= draws[0]
            while level > 0 and threshold >= space.level_pheromone[level]:
                threshold -= space.level_pheromone[level]
                level -= 1
            next_lag = min(max(level + space.is_time_continuous * (draws[1] - 0.5), 0.0), lag)

            mass = sum_x = sum_y = sum_lag = sum_weight = 0.0
            for point in range(len(positions) if draws[2] >= exploration else 0):
                position = positions[point]
                # Decreasing y requires a delay of at least one row, or it would form a cycle.
                if position[LAG] <= lag and (position[Y] > y + 1e-9 or position[LAG] <= lag - 1):
                    distance = (position[X] - x) ** 2 + (position[Y] - y) ** 2
                    distance += (metric[LAG] * (position[LAG] - next_lag)) ** 2
                    distance += (metric[WEIGHT] * (position[WEIGHT] - weight)) ** 2
                    if distance <= radius * radius:
                        pheromone = space.pheromone[point]
                        mass += pheromone
                        sum_x += pheromone * position[X]
                        sum_y += pheromone * position[Y]
                        sum_lag += pheromone * position[LAG]
                        sum_weight += pheromone * position[WEIGHT]
            if mass > 0:
                x, y, weight = sum_x / mass, sum_y / mass, sum_weight / mass
                lag = min(sum_lag / mass, lag) if space.is_time_continuous else next_lag
            else:
                angle = draws[3] * math.pi * (2 if next_lag <= lag - 1 else 1)
                x = min(max(x + radius * math.cos(angle), 0.0), 1.0)
                y = abs(y + radius * math.sin(angle))
                lag, weight = next_lag, 2 * draws[4] - 1
            if y >= 1:
                break
            waypoints[total_count, X], waypoints[total_count, Y] = x, y
            waypoints[total_count, LAG], waypoints[total_count, WEIGHT] = lag, weight
            counts[ant] += 1
            total_count += 1
    return total_count


def cluster_points(
    waypoints: Float64Array, metric: Float64Array, radius: float, min_points: int
) -> tuple[Float64Array, Int64Array]:
    """Return the node positions, sorted by y, and the node index of each waypoint.

    A node is the mean of a DBSCAN cluster, or a waypoint that belongs to no cluster.
    """
    labels = np.full(len(waypoints), -1)
    scratch = np.zeros((2, len(waypoints)), np.int64)
    count = _run_dbscan(waypoints * metric, radius, min_points, labels, scratch)
    centres = np.zeros((count, 4))
    np.add.at(centres, labels, waypoints)
    centres /= np.bincount(labels, minlength=count)[:, None]
    order = np.argsort(centres[:, Y], kind="stable")
    return centres[order], np.argsort(order)[labels]


@jit_entry_point
def _run_dbscan(
    points: Float64Array, radius: float, min_points: int, labels: Int64Array, scratch: Int64Array
) -> int:
    """Fill `labels` and return the cluster count. A noise point forms its own cluster.

    A call to scikit-learn's DBSCAN takes longer than scoring a BP-free candidate.
    """

    def is_neighbor(first: int, second: int) -> bool:
        distance = 0.0
        for axis in range(4):
            distance += (points[first, axis] - points[second, axis]) ** 2
        return distance <= radius * radius

    neighbor_counts, stack, cluster_count = scratch[0], scratch[1], 0
    for point in range(len(points)):
        for other in range(len(points)):
            neighbor_counts[point] += is_neighbor(point, other)
    for seed in range(len(points)):
        if labels[seed] < 0 and neighbor_counts[seed] >= min_points:
            labels[seed], stack[0], stack_size = cluster_count, seed, 1
            while stack_size:
                stack_size -= 1
                core = stack[stack_size]
                for other in range(len(points)):
                    if labels[other] < 0 and is_neighbor(core, other):
                        labels[other] = cluster_count
                        if neighbor_counts[other] >= min_points:
                            stack[stack_size] = other
                            stack_size += 1
            cluster_count += 1
    for point in range(len(points)):
        if labels[point] < 0:
            labels[point] = cluster_count
            cluster_count += 1
    return cluster_count
