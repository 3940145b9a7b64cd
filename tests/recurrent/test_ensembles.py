"""Merging networks, selecting an ensemble, and pruning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton.recurrent.ensembles import EnsemblePool
from eciton.recurrent.genome import Genome, NetworkShape
from eciton.recurrent.kernel.lanes import pack_lanes
from eciton.recurrent.kernel.losses import compute_loss_and_sketch
from eciton.recurrent.kernel.running import run_network
from eciton.recurrent.merging import merge_genomes
from eciton.recurrent.pruning import prune_genome
from eciton.search.strategy import Outcome
from tests.recurrent.graphs import sample_genome

seeds = st.integers(0, 2**32)


def sample_genomes_of_one_shape(rng, count):
    genomes = [sample_genome(rng)]
    while len(genomes) < count:
        other = sample_genome(rng)
        if (other.inputs, other.outputs) == (genomes[0].inputs, genomes[0].outputs):
            genomes.append(other)
    return genomes


def compute_outputs(genome, row_count=60):
    inputs = np.random.default_rng(0).standard_normal((genome.inputs, row_count), np.float32)
    return run_network(genome, inputs, np.array([0]), np.array([row_count]), np.arange(row_count))


@pytest.mark.slow
@settings(max_examples=30)
@given(seeds, st.lists(st.floats(-2, 2), min_size=1, max_size=4))
def test_merge_genomes_outputs_weighted_sum(seed, coefficients):
    genomes = sample_genomes_of_one_shape(np.random.default_rng(seed), len(coefficients))
    merged = merge_genomes(genomes, coefficients)
    merged.validate_graph()
    expected = sum(
        coefficient * compute_outputs(genome)
        for coefficient, genome in zip(coefficients, genomes, strict=True)
    )
    tolerance = 1e-4 * (1 + np.abs(expected).max())
    np.testing.assert_allclose(compute_outputs(merged), expected, atol=tolerance)


def test_merge_genomes_combines_equal_edges_and_biases():
    linear = Genome.from_linear_model(NetworkShape(2), 1, [0, 1], [0, 0], [0, 3], [0.5, 2])
    merged = merge_genomes([linear] * 3, [1, 1, 2])
    assert merged.get_live_weights().tolist() == [4, 2, 8]


@settings(max_examples=30)
@given(seeds, st.integers(3, 60))
def test_prune_genome_keeps_most_salient_edges_within_limit(seed, limit):
    genome = sample_genome(np.random.default_rng(seed))
    saliency = np.abs(genome.weights)
    pruned = prune_genome(genome, saliency, lambda candidate: candidate.weight_count <= limit)
    ranked = np.sort(saliency[genome.live_edges])[::-1]
    assert pruned.weight_count <= limit
    assert sorted(np.abs(pruned.weights), reverse=True) == ranked[: len(pruned.weights)].tolist()
    one_more = prune_genome(
        genome, saliency, lambda candidate: len(candidate.weights) <= len(pruned.weights) + 1
    )
    assert one_more.weight_count > limit or pruned.weight_count == genome.weight_count


@pytest.mark.parametrize("row_count", [500, 60_000])
def test_sketch_preserves_distance_between_networks(row_count):
    inputs = np.random.default_rng(0).standard_normal((1, row_count), np.float32) + 1
    lanes = pack_lanes(inputs, inputs, np.array([0]), np.array([row_count]), 16)
    first, second = (
        Genome.from_linear_model(NetworkShape(1), 0, [0], [0], [0], [weight])
        for weight in (0.8, 0.3)
    )
    _, first_sketch = compute_loss_and_sketch(first, lanes)
    _, second_sketch = compute_loss_and_sketch(second, lanes)
    distance = np.square(first_sketch - second_sketch).sum()
    assert distance == pytest.approx(np.mean(np.square(0.5 * inputs)), rel=0.1)


def build_pool(errors, ensemble_size):
    pool = EnsemblePool[str](ensemble_size=ensemble_size)
    for candidate_id, sketch in enumerate(np.float32(errors)):
        outcome = Outcome(None, float(sketch @ sketch), 10 + candidate_id, sketch=sketch)
        pool.add_candidate(candidate_id, outcome, "")
    return pool


def test_select_ensemble_prefers_diverse_errors_to_better_duplicate():
    pool = build_pool([[1, 0], [1.01, 0], [0, 1.2]], 2)
    assert pool.select_ensemble(2) == [0, 2]
    assert pool.select_ensemble(2, diversity_weight=0) == [0, 1]
    assert pool.select_ensemble(3, max_size=11) == [0, 1]


@settings(max_examples=20)
@given(seeds)
def test_select_ensemble_greedily_minimizes_loss_of_mean(seed):
    errors = np.random.default_rng(seed).normal(0.5, 1, (12, 20))
    ensemble = build_pool(errors, 5).select_ensemble(5)
    for size, member in enumerate(ensemble):
        losses = np.square(errors[ensemble[:size]].sum(axis=0) + errors).sum(axis=1)
        losses[ensemble[:size]] = np.inf
        assert member == losses.argmin()


def test_full_pool_retains_weak_ensemble_member():
    pool = build_pool([[0, 1.2], *([1, 0.001 * n] for n in range(300))], 2)
    assert len(pool.items) == len(pool.distances) == 128
    assert 0 in pool.select_ensemble(2)
