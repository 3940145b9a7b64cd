"""The geometry of CANTS: path sampling, clustering and edge construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from eciton.recurrent.strategies.paths import EdgeBuilder
from eciton.recurrent.strategies.planes import (
    LAG,
    MAX_WAYPOINTS,
    UNIFORM_SAMPLES_PER_WAYPOINT,
    PheromoneSpace,
    Y,
    cluster_points,
    sample_paths,
)
from eciton.recurrent.strategies.points import MAX_POINTS, PheromonePoints

DISCRETE_METRIC = np.array([1, 1, 100, 0.0])


def sample_ant_waypoints(
    points=(),
    start=(0.5, 0, 0, 0),
    parameters=(0, 0.3, 0, 0),
    levels=(1,),
    metric=DISCRETE_METRIC,
    continuous=False,
):
    """Return the waypoints of 200 identical ants. A point is (x, y, lag, weight, pheromone)."""
    table = np.array(points, float).reshape(-1, 5)
    space = PheromoneSpace(
        table[:, :4].copy(), table[:, 4].copy(), np.array(levels, float), metric, continuous
    )
    uniform_samples = np.random.default_rng(0).random(
        (200, MAX_WAYPOINTS, UNIFORM_SAMPLES_PER_WAYPOINT)
    )
    waypoints, ant_indices = sample_paths(
        space,
        np.tile(np.array(start, float), (200, 1)),
        np.tile(np.array(parameters, float), (200, 1)),
        uniform_samples,
    )
    return [waypoints[ant_indices == ant] for ant in range(200)]


def sample_first_waypoints(*arguments, **options):
    return np.array([path[0] for path in sample_ant_waypoints(*arguments, **options) if len(path)])


def test_exploitation_moves_to_center_of_sensed_points():
    sensed = [(0.4, 0.4, 0, -1, 1), (0.6, 0.5, 0, 1, 3)]
    behind, far, other_level = (0.5, 0.2, 0, 0, 9), (0.5, 0.7, 0, 0, 9), (0.5, 0.4, 1, 0, 9)
    waypoints = sample_first_waypoints([*sensed, behind, far, other_level], start=(0.5, 0.3, 0, 0))
    np.testing.assert_allclose(waypoints, np.tile([0.55, 0.475, 0, 0.5], (200, 1)))


@pytest.mark.parametrize(("points", "exploration"), [([], 0), ([(0.5, 0.1, 0, 0, 1)], 1)])
def test_exploration_steps_one_radius_with_signed_weight(points, exploration):
    x, y, _, weight = sample_first_waypoints(points, parameters=(exploration, 0.3, 0, 0)).T
    np.testing.assert_allclose(np.hypot(x - 0.5, y), 0.3)
    assert (x.min(), x.max(), weight.min(), weight.max()) == pytest.approx(
        (0.2, 0.8, -1, 1), abs=0.06
    )


def test_sensing_radius_varies_with_y_by_genes():
    x, y, *_ = sample_first_waypoints(start=(0.5, 0.5, 0, 0), parameters=(1, 0.5, 0.4, 0.3)).T
    np.testing.assert_allclose(np.hypot(x - 0.5, y - 0.5), 0.5 - 0.4 / 4 - 0.3 / 2)


def test_sensing_includes_weight_only_if_metric_does():
    points = [(0.5, 0.1, 0, 0.1, 1), (0.5, 0.2, 0, 0.9, 1)]
    assert sample_first_waypoints(points)[0, Y] == pytest.approx(0.15)
    assert sample_first_waypoints(points, metric=np.array([1, 1, 100, 0.5]))[0, Y] == pytest.approx(
        0.1
    )


def test_level_choice_follows_pheromone_and_never_increases():
    lags = sample_first_waypoints(start=(0.5, 0, 2, 0), levels=(1, 8, 1, 1000))[:, LAG]
    assert set(lags) == {0, 1, 2}
    assert np.mean(lags == 1) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("continuous", [False, True])
def test_y_decreases_only_across_levels(continuous):
    paths = sample_ant_waypoints(
        start=(0.5, 0, 4, 0), levels=(1, 2, 4, 8, 16), continuous=continuous
    )
    moves = np.vstack([np.diff(path, axis=0) for path in paths])
    assert moves[:, LAG].max() <= 0
    assert moves[moves[:, Y] < 0, LAG].max() <= -1
    assert (moves[:, LAG] % 1).any() == continuous


@given(st.integers(0, 2**32), st.integers(1, 120), st.floats(0.02, 0.3), st.integers(1, 5))
def test_cluster_points_matches_sklearn_dbscan(seed, count, radius, min_points):
    waypoints, metric = np.random.default_rng(seed).random((count, 4)), np.array([1, 1, 0.2, 0.1])
    nodes, waypoint_nodes = cluster_points(waypoints, metric, radius, min_points)
    labels = DBSCAN(radius, min_samples=min_points).fit_predict(waypoints * metric)
    labels = np.where(labels < 0, -1 - np.arange(count), labels)
    np.testing.assert_array_equal(
        waypoint_nodes[:, None] == waypoint_nodes, labels[:, None] == labels
    )
    np.testing.assert_allclose(
        nodes, [waypoints[waypoint_nodes == n].mean(axis=0) for n in range(len(nodes))]
    )
    assert (np.diff(nodes[:, Y]) >= 0).all()


def test_add_path_sets_skips_to_level_differences():
    builder = EdgeBuilder({5: 3, 6: 1, 7: 3, 8: 1, 9: 0})
    builder.add_path(0, 4, [7, 7, 5, 6, 8, 9], None)
    # The repeated 7 is skipped, as is 5, a backward step within a level. 6 changes level.
    assert list(builder.edges) == [(0, 7, 1), (7, 6, 2), (6, 8, 0), (8, 9, 1)]


def deposit_at(points, positions, amount=1.0):
    nodes = PheromonePoints.from_positions(np.array(positions, float))
    nodes.pheromone[:], nodes.cells[:] = amount, 2
    points.deposit_pheromone(
        nodes, points.find_nearest_indices(nodes.positions, DISCRETE_METRIC, 0.05)
    )


def test_deposit_creates_reinforces_and_caps_points():
    points = PheromonePoints.from_positions(np.zeros((0, 4)))
    deposit_at(points, [(0.5, 0.5, 0, 1)])
    deposit_at(points, [(0.52, 0.5, 0, 0), (0.5, 0.5, 1, 0)], 2)
    assert points.positions.tolist() == [[0.5, 0.5, 0, 0.5], [0.5, 0.5, 1, 0]]
    assert (points.pheromone.tolist(), points.cell_pheromone[0, :3].tolist()) == ([3, 2], [1, 1, 4])
    deposit_at(points, [(0.5, 0.5, 0, 0)], 50)
    assert points.pheromone.tolist() == [10, 2]


def test_evaporation_decays_and_removes_weak_points():
    points = PheromonePoints.from_positions(np.zeros((3, 4)))
    points.pheromone[:] = [2, 0.055, 1]
    points.evaporate_pheromone(0.1)
    assert points.pheromone == pytest.approx([1.8, 0.9])


def test_deposit_over_limit_keeps_strongest_points():
    points = PheromonePoints.from_positions(np.zeros((MAX_POINTS + 5, 4)))
    points.pheromone[:] = 1 + np.arange(MAX_POINTS + 5) / 1000
    deposit_at(points, [(0.5, 0.5, 0, 0)], 0.5)
    assert (len(points.cells), points.pheromone.min()) == (MAX_POINTS, 1.005)
