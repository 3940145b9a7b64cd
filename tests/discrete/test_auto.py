"""The surrogate model, and the strategies that use it."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from eciton import maximize
from eciton.discrete.space import ChoiceSpace
from eciton.discrete.strategies import STRATEGIES
from eciton.discrete.strategies.auto import SurrogateSearchSettings
from eciton.discrete.strategies.growing import ExpandingSpaceSearch
from eciton.discrete.strategies.halving import SuccessiveHalving
from eciton.discrete.surrogate import ChoiceFeatureEncoder, GaussianProcessSurrogate
from tests.discrete.drivers import (
    Driver,
    create_strategy,
    hash_candidate,
    make_fake_outcome,
    make_outcome,
)

SPACE = ChoiceSpace.from_option_counts([6] * 8)
OBJECTIVES = {
    "options without order": lambda c: [3, 0, 5, 1, 4, 2][c[0]] + [0, 4, 1, 0, 4, 2][c[5]],
    "ordered options": lambda c: np.square(np.subtract(c, 2.2)).sum(),
    "one good option anywhere": lambda c: -list(c).count(3),
}


def fit_surrogate(choices, scores):
    encoder = ChoiceFeatureEncoder(SPACE)
    hyperparameters = encoder.create_initial_hyperparameters()
    for _ in range(10):
        surrogate = GaussianProcessSurrogate(encoder, choices, scores, hyperparameters)
        hyperparameters = surrogate.hyperparameters
    return surrogate


def create_halving(evaluations, rung_count=3, space=SPACE):
    return SuccessiveHalving(space, SurrogateSearchSettings(), evaluations, rung_count)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_expected_improvement_ranks_good_points_first(name):
    observed, unseen = np.random.default_rng(0).integers(6, size=(2, 70, 8))
    improvement = fit_surrogate(
        observed, [*map(OBJECTIVES[name], observed)]
    ).compute_expected_improvement(unseen, [])
    values = np.array([*map(OBJECTIVES[name], unseen)])
    assert values[np.argsort(-improvement)[:5]].mean() < values.mean() - values.std()


def test_likelihood_gradient_matches_finite_differences():
    observed = np.random.default_rng(1).integers(6, size=(20, 8))
    surrogate = fit_surrogate(observed, observed.sum(1) % 7)
    hyperparameters = np.random.default_rng(2).normal(0, 0.5, len(surrogate.hyperparameters))

    def compute_log_likelihood(hyperparameters):
        surrogate._set_hyperparameters(hyperparameters)
        log_determinant = np.linalg.slogdet(surrogate._inverse_covariance)[1]
        return log_determinant / 2 - 11 * math.log(surrogate._signal_variance)

    deltas = 1e-5 * np.eye(len(hyperparameters))
    expected = [
        (
            compute_log_likelihood(hyperparameters + delta)
            - compute_log_likelihood(hyperparameters - delta)
        )
        / 2e-5
        for delta in deltas
    ]
    surrogate._set_hyperparameters(hyperparameters)
    assert surrogate._compute_log_likelihood_gradient() == pytest.approx(expected, abs=1e-4)


def test_pending_point_has_lower_expected_improvement():
    observed, unseen = np.random.default_rng(0).integers(6, size=(2, 20, 8))
    surrogate = fit_surrogate(observed, observed.sum(1))
    top = unseen[[surrogate.compute_expected_improvement(unseen, []).argmax()]]
    while_pending = surrogate.compute_expected_improvement(top, top)
    assert while_pending < surrogate.compute_expected_improvement(top, [])


def test_auto_depends_only_on_value_order():
    def collect_choices(objective):
        return [trial.choices for trial in maximize(objective, [6] * 8, 30).history]

    assert collect_choices(sum) == collect_choices(lambda choices: 10.0 ** sum(choices))


@pytest.mark.slow
def test_auto_beats_ga_with_third_of_evaluations():
    def sum_best_values(*search):
        objective = OBJECTIVES["ordered options"]
        return sum(maximize(lambda c: -objective(c), [6] * 8, *search, s).value for s in range(4))

    assert sum_best_values(50, "auto") > sum_best_values(150, "ga")


@pytest.mark.slow
def test_auto_bounds_memory_for_large_space_and_budget():
    assert maximize(lambda c: -abs(c[0] - 7e8), [10**9, 3], 60).value > -2e7
    driver = Driver(create_strategy("auto", SPACE))
    best = min(driver.evaluate_designs(200), key=hash_candidate)
    assert len(driver.strategy.state.population) == 128
    assert driver.strategy.get_population()[0].choices == best.choices


def test_halving_promotes_best_third_regardless_of_scale():
    def evaluate(candidate):
        return make_outcome(candidate, (1 + sum(candidate.choices)) * 1000.0**candidate.stage)

    candidates = Driver(create_halving(52), evaluator=evaluate).evaluate_designs(52 + 26)
    stages = np.repeat([0, 1, 2] * 2, [36, 12, 4, 18, 6, 2])
    assert [c.stage for c in candidates] == stages.tolist()
    assert len(set(candidates)) == len(candidates)
    low, middle, top = (
        sorted(sum(c.choices) for c in candidates[:52] if c.stage == s) for s in range(3)
    )
    assert (middle, top) == (low[:12], low[:4])


def test_halving_skips_failures_and_refunds_duplicates():
    def evaluate(candidate):
        if candidate.stage == 0 and hash_candidate(candidate) < 0.2:
            return replace(make_outcome(candidate, math.inf), failure="simulated failure")
        return replace(
            make_fake_outcome(candidate),
            duplicate=candidate.stage == 0 and hash_candidate(candidate) < 0.4,
        )

    candidates = Driver(create_halving(26), evaluator=evaluate).evaluate_designs(60)
    first_round = candidates[: [c.stage for c in candidates].index(2) + 2]
    assert Counter(c.stage for c in first_round if not evaluate(c).duplicate) == {0: 18, 1: 6, 2: 2}
    assert all(hash_candidate(c) >= 0.4 for c in candidates if c.stage)


def test_halving_exhausts_small_space_on_every_rung():
    candidates = Driver(
        create_halving(13, space=ChoiceSpace.from_option_counts([4, 3])), may_end=True
    ).evaluate_designs(100)
    assert Counter(c.stage for c in candidates) == {0: 12, 1: 12, 2: 12}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STRATEGIES, "halving"])
def test_expanding_search_starts_from_best_and_round_trips(name):
    def create_expanding_search():
        def create_search(position_count):
            space = ChoiceSpace.from_option_counts([6] * position_count)
            return (
                create_halving(39, space=space)
                if name == "halving"
                else create_strategy(name, space, 39)
            )

        return ExpandingSpaceSearch(
            create_search(5), create_search(7), 39, lambda choices, rng: (*choices, 0, 0)
        )

    driver = Driver(create_expanding_search())
    small = driver.propose_designs(30)
    restored = driver.copy_with_strategy(create_expanding_search())
    later = driver.propose_designs(40)
    assert restored.propose_designs(40) == later
    assert restored.copy_with_strategy(create_expanding_search()).propose_designs(
        8
    ) == driver.propose_designs(8)
    assert [len(c.choices) for c in small + later] == [5] * 39 + [7] * 31
    best = driver.strategy._strategies[0].get_population()
    assert (*min(best, key=lambda member: member.score).choices, 0, 0) in [c.choices for c in later]
    log = driver.strategy.serialize_iterations()
    assert [row["number"] for row in log] == list(range(1, len(log) + 1))
    assert log[-1]["evaluations"] == driver.asked_count - len(driver.pending)
