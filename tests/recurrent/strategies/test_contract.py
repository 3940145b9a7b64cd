"""The contract between the search loop and every recurrent strategy."""

import json
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eciton import Forecaster
from eciton.recurrent.cells import CELL_CODES
from eciton.recurrent.genome import NetworkShape
from eciton.recurrent.strategies import STRATEGIES
from tests.drivers import call_in_subprocess
from tests.plant import make_plant_frame
from tests.recurrent.strategies.drivers import (
    VARIANTS,
    Driver,
    create_strategy,
    hash_genomes,
    make_fake_outcome,
)

pytestmark = pytest.mark.slow

parametrize_variants = pytest.mark.parametrize("variant", VARIANTS)


def assert_valid(genome, shape):
    genome.validate_graph()
    first_output = genome.node_count - genome.outputs
    assert (genome.inputs, genome.outputs) == (shape.input_count, shape.output_count)
    assert genome.reachable_nodes[first_output:].all()
    assert math.isfinite(genome.get_live_weights().sum())
    # These two conditions keep every state bounded.
    assert list(genome.cells == CELL_CODES["linear"]) == [
        n >= first_output for n in range(shape.input_count, genome.node_count)
    ]
    assert not ((genome.sources >= first_output) & (genome.targets >= first_output)).any()


def compute_search_digests():
    """Return digests of a real search with each strategy, and of each variant's proposals."""
    digests = {}
    for name in STRATEGIES:
        small_settings = {"neat": {"population": 10}, "examm": {"islands": 2, "island_size": 3}}
        options = {"strategy": name, "settings": small_settings.get(name), "epochs": 2, "seed": 3}
        fitted = Forecaster("heat", 2, evaluations=30, workers=2, **options).fit(
            make_plant_frame(300)
        )
        assert (fitted.summary_["evaluations"], fitted.summary_["failures"]) == (30, 0)
        digests[name] = (
            [entry.score for entry in fitted.run_.journal],
            hash_genomes([fitted.run_.model.genome]),
        )
    return digests | {
        variant: hash_genomes(Driver(create_strategy(variant)).propose_designs(60))
        for variant in VARIANTS
    }


def test_variants_cover_every_strategy():
    assert {variant.partition(":")[0] for variant in VARIANTS} == set(STRATEGIES)


def test_same_seed_in_fresh_process_gives_same_result():
    assert call_in_subprocess(compute_search_digests) == json.loads(
        json.dumps(compute_search_digests())
    )


@parametrize_variants
def test_state_with_pending_candidates_round_trips(variant):
    driver = Driver(create_strategy(variant))
    for steps in (1, 30, 100):
        driver.propose_designs(steps)
        restored = driver.copy_with_strategy(create_strategy(variant, seed=99))
        assert restored.strategy.save_state() == driver.strategy.save_state()
        assert hash_genomes(restored.propose_designs(25)) == hash_genomes(
            driver.propose_designs(25)
        )


@parametrize_variants
@pytest.mark.parametrize("fraction", [0.4, 1])
def test_failures_and_nan_scores_keep_genomes_valid(variant, fraction):
    def evaluate(genome):
        draw = genome.compute_digest()[1]
        if draw / 256 >= fraction:
            return make_fake_outcome(genome)
        nan_outcome = make_fake_outcome(
            genome.with_live_weights(genome.get_live_weights() * math.nan), math.nan
        )
        return (
            replace(nan_outcome, score=math.inf, failure="simulated failure")
            if draw % 2
            else nan_outcome
        )

    strategy = create_strategy(variant)
    for genome in Driver(strategy, evaluator=evaluate).propose_designs(80):
        assert_valid(genome, strategy.shape)
    strategy.load_state(strategy.save_state())
    assert "NaN" not in json.dumps(json.loads(strategy.save_state()), indent=0).split()


@parametrize_variants
def test_out_of_order_outcomes_keep_genomes_valid(variant):
    driver = Driver(create_strategy(variant), max_pending=40)
    for _ in range(4):
        for genome in driver.propose_designs(30):
            assert_valid(genome, driver.strategy.shape)
        driver.pending.reverse()


@parametrize_variants
@settings(max_examples=4)
@given(
    st.builds(NetworkShape, st.integers(1, 9), st.integers(1, 3), st.integers(1, 3)),
    st.integers(0, 99),
)
def test_proposed_genomes_are_valid_for_any_shape(variant, shape, seed):
    strategy = create_strategy(variant, shape, seed)
    for genome in Driver(strategy).propose_designs(150):
        assert_valid(genome, shape)
        assert genome.skips.max() <= strategy.longest_skip
