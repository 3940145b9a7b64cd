import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

from eciton.recurrent.cells import CELL_CODES, MAX_CELL_PARAMETERS
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.program import flatten_genome
from eciton.recurrent.kernel.running import run_network
from eciton.recurrent.kernel.training import TrainerConfig, train_genome

CONFIG = TrainerConfig(epochs=60, learning_rate=0.05, weight_decay=0, max_gradient_norm=1)
NOISE = np.random.default_rng(0).standard_normal((1, 3000), np.float32)


def pack_single_series(inputs, targets):
    return pack_lanes(inputs, targets, np.array([0]), np.array([inputs.shape[1]]), 16)


def build_genome(cells, edges, parameter=0.0):
    parameters = np.full((len(cells), MAX_CELL_PARAMETERS), parameter)
    return Genome.from_arrays(
        NetworkShape(1), [CELL_CODES[cell] for cell in cells], parameters, *np.transpose(edges)
    )


def test_train_genome_learns_skip_longer_than_window():
    targets = 0.7 * np.roll(NOISE, 25)
    targets[:, :25] = np.nan
    lanes = pack_single_series(NOISE, targets)
    genome = build_genome(["linear"], [(0, 1, 25, 0), (0, 1, 0, 0.3)])
    trained, score, _ = train_genome(genome, lanes, lanes, CONFIG)
    np.testing.assert_allclose(trained.weights, [0.7, 0], atol=1e-3)
    assert score < 1e-5


def test_train_genome_keeps_initial_weights_if_validation_worsens():
    genome = build_genome(["linear"], [(0, 1, 0, 0.5)])
    identity, zeros = pack_single_series(NOISE, NOISE), pack_single_series(NOISE, 0 * NOISE)
    trained, score, _ = train_genome(genome, identity, zeros, CONFIG)
    assert trained.weights[0] == 0.5
    assert score == pytest.approx(np.mean((0.5 * NOISE) ** 2), rel=1e-5)


@pytest.mark.parametrize("rows", [1, 2, 5, 17])
def test_train_genome_fits_very_short_series(rows):
    lanes = pack_single_series(NOISE[:, :rows], 0.4 * NOISE[:, :rows] + 0.1)
    genome = build_genome(["linear"], [(0, 1, 0, 0)])
    _, score, _ = train_genome(genome, lanes, lanes, CONFIG._replace(epochs=300))
    assert score < 1e-5


def test_train_genome_scores_diverging_network_as_infinity():
    lanes = pack_single_series(NOISE, NOISE)
    genome = build_genome(["linear"], [(0, 1, 0, 1), (1, 1, 1, 9)])
    assert train_genome(genome, lanes, lanes, CONFIG).score == np.inf


def test_stop_flag_ends_training():
    lanes, unlimited = pack_single_series(NOISE, NOISE), CONFIG._replace(epochs=10**9)
    genome = build_genome(["linear"], [(0, 1, 0, 0)])
    trained, *_ = train_genome(genome, lanes, lanes, unlimited, np.array([True]))
    assert trained.weights[0] == pytest.approx(CONFIG.learning_rate)


def test_dead_nodes_are_excluded_and_keep_weights():
    minimal = build_genome(["gru", "linear"], [(0, 1, 0, 0.5), (1, 2, 0, 0.5)], 0.1)
    edges = [(0, 1, 9, 7), (0, 2, 0, 0.5), (3, 2, 1, 7), (2, 4, 0, 0.5), (3, 3, 50, 7)]
    padded = build_genome(["lstm", "gru", "delta", "linear"], edges, 0.1)
    for actual, expected in zip(
        flatten_genome(padded, 16), flatten_genome(minimal, 16), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
    lanes = pack_single_series(NOISE, NOISE)
    assert padded.weight_count == 9 + 1 + 2
    assert train_genome(padded, lanes, lanes, CONFIG)[0].weights[[0, 2, 4]].tolist() == [7, 7, 7]


def test_run_network_carries_undecayed_state_across_lanes():
    counter = build_genome(["linear"], [(0, 1, 0, 1), (1, 1, 1, 1)])
    rows = np.array([0, 999, 1000, 2999])
    counts = run_network(counter, 1 + 0 * NOISE, np.array([0, 1000]), np.array([1000, 3000]), rows)
    assert counts.tolist() == [[1, 1000, 1, 2000]]


@pytest.mark.slow
@pytest.mark.parametrize("decay", [0.5, 0.99, 0.999, 1])
def test_run_network_matches_linear_filter_for_any_decay(decay):
    leaky = build_genome(["linear"], [(0, 1, 0, 1), (1, 1, 1, decay)])
    pulses, stops = np.random.default_rng(0).integers(-3, 4, (1, 50_000)), [20_001, 50_000]
    actual = run_network(
        leaky, np.float32(pulses), np.array([0, 20_001]), np.array(stops), np.arange(50_000)
    )
    segments = np.split(pulses[0], stops[:1])
    expected = np.concatenate(
        [lfilter([1], [1, -np.float32(decay)], segment) for segment in segments]
    )
    assert actual[0] == pytest.approx(expected, abs=2e-3)


def test_saturated_lstm_memory_stays_bounded():
    genome = build_genome(["lstm", "linear"], [(0, 1, 0, 0), (1, 2, 0, 1)], 3.0)
    outputs = run_network(genome, NOISE, np.array([0]), np.array([3000]), np.arange(3000))
    assert outputs.max() == pytest.approx(4 + 3, 1e-4)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sources": [5]}, "starts at a node"),
        ({"sources": [-1]}, "starts at a node"),
        ({"targets": [0]}, "ends at an input"),
        ({"sources": [1]}, "later node"),
        ({"skips": [np.nan]}, "skip is outside"),
        ({"cells": [99]}, "unknown type"),
        ({"weights": [1, 2]}, "differ in length"),
        ({"second_port": [True]}, "second port"),
    ],
)
def test_flatten_genome_rejects_invalid_graph(change, reason):
    arrays = {name: np.array(values) for name, values in change.items()}
    genome = replace(build_genome(["linear"], [(0, 1, 0, 1)]), **arrays)
    with pytest.raises(ValueError, match=reason):
        flatten_genome(genome, 16)


@pytest.mark.slow
def test_kernel_matches_reference_on_generic_cpu(tmp_path):
    """Recompile for the oldest CPU of this architecture."""
    tests = Path(__file__).with_name("test_against_reference.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    process = subprocess.run(
        [*command, "-k", "None or adam or resets"],
        env=os.environ | generic,
        capture_output=True,
        text=True,
    )
    assert "6 passed" in process.stdout, process.stdout
