from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.least_squares import solve_output_weights
from tests.recurrent.graphs import concatenate_series, sample_genome, sample_series
from tests.recurrent.reference import ReferenceNetwork


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_solve_output_weights_reaches_minimum_loss(seed):
    rng = np.random.default_rng(seed)
    genome = sample_genome(rng)
    first_output = genome.node_count - genome.outputs
    is_retained = genome.sources < first_output
    edge_fields = ("sources", "targets", "skips", "weights", "second_port")
    genome = replace(genome, **{name: getattr(genome, name)[is_retained] for name in edge_fields})
    # Targets that other output weights reproduce exactly.
    into_outputs = genome.targets >= first_output
    is_output = np.arange(len(genome.cells)) >= first_output - genome.inputs
    parameters = genome.parameters + is_output[:, None]
    teacher = replace(genome, weights=genome.weights + into_outputs, parameters=parameters)
    series = []
    for inputs, partial_targets in sample_series(rng, genome, [48, 30, 41]):
        outputs = ReferenceNetwork(teacher).compute_outputs(inputs)[:, :, 0]
        series.append(
            (inputs, np.where(np.isnan(partial_targets), np.nan, outputs).astype(np.float32))
        )
    solved = solve_output_weights(genome, pack_lanes(*concatenate_series(series), 16))
    before, after = (
        network.compute_loss(series, network.weights[:, None])[0]
        for network in (ReferenceNetwork(genome), ReferenceNetwork(solved))
    )
    assert after < 1e-4 * before
    np.testing.assert_array_equal(solved.weights[~into_outputs], genome.weights[~into_outputs])
