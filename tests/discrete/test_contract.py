"""The contract between the search loop and every choice strategy."""

import json
import math
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings

from eciton.api.maximize import maximize
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies import STRATEGIES
from tests.discrete.drivers import (
    CELL_SPACE,
    THESIS_VARIANTS,
    VARIANTS,
    Driver,
    create_strategy,
    hash_candidate,
    make_fake_outcome,
    make_outcome,
    spaces,
)
from tests.drivers import call_in_subprocess, parse_variant

parametrize_variants = pytest.mark.parametrize("variant", VARIANTS)


def assert_valid_and_unique(candidates, strategy):
    assert len(set(candidates)) == len(candidates)
    for choices, stage in candidates:
        assert stage in range(strategy.stage_count)
        assert all(type(choice) is int for choice in choices)
        assert all(0 <= c < n for c, n in zip(choices, strategy.space.option_counts, strict=True))


def run_search(variant, choices, evaluations, objective=sum, **options):
    name, overrides = parse_variant(variant)
    return maximize(objective, choices, evaluations, name, settings=overrides, **options)


def collect_histories():
    return {
        variant: repr(run_search(variant, [4] * 8, 60, seed=3, workers=2).history)
        for variant in VARIANTS
    }


@pytest.mark.slow
def test_variants_cover_every_strategy_and_thesis_configuration():
    assert {parse_variant(variant)[0] for variant in VARIANTS} == set(STRATEGIES)
    traces = {
        tuple(
            Driver(
                create_strategy(variant, ChoiceSpace.from_option_counts([9] * 6))
            ).propose_designs(700)
        )
        for variant in THESIS_VARIANTS
    }
    assert len(traces) == 28


@pytest.mark.slow
def test_same_seed_in_fresh_process_gives_same_result():
    assert call_in_subprocess(collect_histories) == collect_histories()


@pytest.mark.slow
@parametrize_variants
@settings(max_examples=6)
@given(spaces)
def test_candidates_are_valid_and_unique(variant, space):
    strategy = create_strategy(variant, space, evaluations=60)
    candidates = Driver(strategy, may_end=True).propose_designs(60)
    assert_valid_and_unique(candidates, strategy)
    assert len(candidates) >= min(60, space.point_count)


@pytest.mark.slow
@parametrize_variants
@pytest.mark.parametrize("options", [[1], [40], [1, 30, 1], [5, 5, 3]])
def test_small_space_is_exhausted(variant, options):
    strategy = create_strategy(variant, ChoiceSpace.from_option_counts(options), evaluations=100)
    candidates = Driver(strategy, may_end=True).evaluate_designs(1000)
    assert_valid_and_unique(candidates, strategy)
    assert len(candidates) == strategy.stage_count * math.prod(options)


@pytest.mark.slow
@parametrize_variants
def test_converged_search_uses_exact_budget(variant):
    calls = []
    result = run_search(
        variant, [5] * 6, 200, lambda choices: calls.append(choices) or sum(choices)
    )
    assert result.evaluations == len(calls) == result.iterations[-1]["evaluations"] == 200


@pytest.mark.slow
@parametrize_variants
def test_state_with_pending_candidates_round_trips(variant):
    driver = Driver(create_strategy(variant, evaluations=100))
    for steps in (1, 20, 20):
        driver.propose_designs(steps)
        restored = driver.copy_with_strategy(create_strategy(variant, evaluations=100))
        assert restored.strategy.save_state() == driver.strategy.save_state()
        assert restored.propose_designs(22) == driver.propose_designs(22)
        assert restored.strategy.serialize_iterations() == driver.strategy.serialize_iterations()


@pytest.mark.slow
@parametrize_variants
@pytest.mark.parametrize("fraction", [0.4, 1])
def test_failures_and_nan_scores_keep_state_valid(variant, fraction):
    def evaluate(candidate):
        outcome = make_fake_outcome(candidate)
        if hash_candidate(candidate) >= fraction:
            return replace(outcome, fitness=math.nan) if candidate.choices[0] else outcome
        if candidate.choices[1]:
            return make_outcome(candidate, math.nan)
        return replace(outcome, score=math.inf, failure="simulated failure")

    driver = Driver(create_strategy(variant, evaluations=80), evaluator=evaluate)
    assert_valid_and_unique(driver.propose_designs(80), driver.strategy)
    restored = driver.copy_with_strategy(create_strategy(variant, evaluations=80))
    assert len(restored.propose_designs(10)) == 10
    assert not re.search(r"[:,\[]NaN", restored.strategy.save_state())
    log = json.loads(json.dumps(restored.strategy.serialize_iterations(), allow_nan=False))
    assert all(row["best"] is None for row in log) == (fraction == 1)


@pytest.mark.slow
@parametrize_variants
def test_out_of_order_outcomes_keep_candidates_valid(variant):
    driver, candidates = Driver(create_strategy(variant, evaluations=100), max_pending=40), []
    for _ in range(15):
        candidates += driver.propose_designs(7)
        driver.pending.reverse()
    assert len(candidates) == 105
    assert_valid_and_unique(candidates, driver.strategy)


@pytest.mark.slow
@parametrize_variants
def test_log_includes_finished_and_current_iterations(variant):
    def evaluate(candidate):
        return replace(make_fake_outcome(candidate), fitness=100 - hash_candidate(candidate))

    driver = Driver(create_strategy(variant, CELL_SPACE, evaluations=100), evaluator=evaluate)
    assert driver.strategy.serialize_iterations() == []
    for total in (1, 51, 101):
        driver.evaluate_designs(total - driver.asked_count)
        log = driver.strategy.serialize_iterations()
        assert log[-1]["evaluations"] == total
    assert len(log) > 3
    assert [row["number"] for row in log] == list(range(1, len(log) + 1))
    assert len({row["evaluations"] for row in log}) == len(log)
    for row in log:
        assert 99 <= row["worst"] <= row["best"] <= 100
        assert 0 < row["similarity"] <= 1 <= row["population"]
        assert 0 <= row["mean_age"] <= row["max_age"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in STRATEGIES if name != "random"])
def test_evolution_beats_random_search(name):
    def sum_best_values(strategy):
        return sum(run_search(strategy, [6] * 12, 200, seed=seed).value for seed in range(3))

    assert sum_best_values(name) > sum_best_values("random") + 3 * 3
