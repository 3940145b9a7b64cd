"""The kernel's outputs and gradients, against the float64 reference and finite differences."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton.recurrent.cells import CELLS
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.losses import compute_losses, load_window, score_loaded_window
from eciton.recurrent.kernel.passes import allocate_workspace, run_backward_pass
from eciton.recurrent.kernel.program import flatten_genome
from eciton.recurrent.kernel.running import run_network
from eciton.recurrent.kernel.training import TrainerConfig, train_genome
from tests.recurrent.graphs import concatenate_series, sample_genome, sample_series
from tests.recurrent.reference import ReferenceNetwork

for_each_cell = pytest.mark.parametrize("cell", [None, *(cell.name for cell in CELLS)])
seeds = st.integers(0, 2**32)
lengths = st.lists(st.integers(1, 48), min_size=1, max_size=3)


@numba.njit
def compute_window_gradient(program, workspace, weights, lanes, window):
    gradient = np.empty_like(weights)
    load_window(program, workspace.tape, lanes, window)
    score_loaded_window(program, workspace, weights, lanes, window)
    run_backward_pass(program, workspace, weights, gradient)
    return gradient


def compute_kernel_gradient(genome, lanes):
    program, weights = flatten_genome(genome, lanes.window_length), genome.get_live_weights()
    workspace = allocate_workspace(program)
    return sum(
        compute_window_gradient(program, workspace, weights, lanes, w)
        for w in range(len(lanes.target_counts))
    )


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual, expected, atol=tolerance * max(1, np.abs(expected).max()))


@pytest.mark.slow
@for_each_cell
@settings(max_examples=10)
@given(seeds, lengths)
def test_outputs_match_reference(cell, seed, lengths):
    rng = np.random.default_rng(seed)
    genome = sample_genome(rng, cell)
    series, reference = sample_series(rng, genome, [*lengths, 70]), ReferenceNetwork(genome)
    inputs, _, starts, stops = concatenate_series(series)
    expected = np.hstack([reference.compute_outputs(pair[0])[:, :, 0] for pair in series])
    assert_close(run_network(genome, inputs, starts, stops, np.arange(stops[-1])), expected, 2e-5)
    np.testing.assert_array_equal(genome.get_live_weights(), reference.weights)


@pytest.mark.slow
@for_each_cell
@settings(max_examples=10)
@given(seeds, lengths)
def test_full_gradients_match_reference_and_finite_differences(cell, seed, lengths):
    rng = np.random.default_rng(seed)
    genome = sample_genome(rng, cell)
    series, reference = sample_series(rng, genome, [*lengths, 45]), ReferenceNetwork(genome)
    actual = compute_kernel_gradient(genome, pack_lanes(*concatenate_series(series), window=48))
    assert_close(actual, reference.compute_gradient(series))
    assert_close(actual, reference.compute_finite_differences(series))


@pytest.mark.slow
@for_each_cell
@settings(max_examples=10)
@given(seeds, st.lists(st.integers(1, 32), min_size=1, max_size=3), st.sampled_from([4, 8, 16]))
def test_truncated_gradients_match_reference(cell, seed, lengths, window):
    """Up to 32 rows, the warm-up rows give every lane the full history of its series."""
    rng = np.random.default_rng(seed)
    genome = sample_genome(rng, cell)
    series = sample_series(rng, genome, lengths)
    actual = compute_kernel_gradient(genome, pack_lanes(*concatenate_series(series), window))
    assert_close(actual, ReferenceNetwork(genome).compute_gradient(series, window))


@pytest.mark.slow
@settings(max_examples=5)
@given(seeds)
def test_state_resets_between_series_in_one_lane(seed):
    rng = np.random.default_rng(seed)
    genome = sample_genome(rng)
    series, reference = (
        sample_series(rng, genome, rng.integers(1, 14, 80)),
        ReferenceNetwork(genome),
    )
    inputs, targets, starts, stops = concatenate_series(series)
    expected = np.hstack([reference.compute_outputs(pair[0])[:, :, 0] for pair in series])
    lanes = pack_lanes(inputs, targets, starts, stops, 8)
    assert_close(run_network(genome, inputs, starts, stops, np.arange(stops[-1])), expected, 2e-5)
    assert_close(compute_kernel_gradient(genome, lanes), reference.compute_gradient(series, 8))
    (score,) = compute_losses(genome, lanes)
    assert score == pytest.approx(np.nanmean((expected - targets) ** 2), rel=1e-4)


@pytest.mark.parametrize("clip", [0.05, 100.0])
def test_training_matches_reference_clipped_adam(clip):
    rng = np.random.default_rng(5)
    genome = sample_genome(rng, "gru")
    series, reference = sample_series(rng, genome, [16, 9, 12]), ReferenceNetwork(genome)
    count = sum(np.isfinite(targets).sum() for _, targets in series)
    weights, mean, square, epochs = reference.weights, 0, 0, 12
    for step in range(1, epochs + 1):
        gradient = 2 / count * reference.compute_gradient(series, weights=weights)
        gradient *= min(1, clip / np.linalg.norm(gradient))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        rate = 0.01 * (1 - (step - 1) / epochs)
        change = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        weights = (1 - rate * 0.1) * weights - rate * change

    lanes = pack_lanes(*concatenate_series(series), 16)
    trained, score, _ = train_genome(genome, lanes, lanes, TrainerConfig(epochs, 0.01, 0.1, clip))
    np.testing.assert_allclose(trained.get_live_weights(), weights, atol=2e-5)
    assert score == pytest.approx(
        2 * reference.compute_loss(series, weights[:, None])[0] / count, rel=1e-4
    )
