"""The genetic algorithms, local search, the thesis's two-phase search, and aging evolution."""

from dataclasses import replace

import numpy as np
import pytest

from eciton.discrete.population import ScoredPoint
from eciton.discrete.space import ChoiceSpace
from tests.discrete.drivers import (
    Driver,
    create_strategy,
    find_differences,
    hash_candidate,
    make_fake_outcome,
    make_outcome,
)


def collect_log_field(variant, evaluations, field, evaluate=make_fake_outcome):
    strategy = create_strategy(variant, ChoiceSpace.from_option_counts([9] * 12), evaluations)
    Driver(strategy, evaluator=evaluate).evaluate_designs(evaluations)
    return [getattr(iteration, field) for iteration in strategy.iteration_log]


def select_survivor_scores(settings, parents, children):
    """Return the surviving scores. `parents` are (score, age), and `children` (family, score)."""
    strategy = create_strategy(f"ga:population={len(parents)},{settings}")
    state = strategy.state
    state.generation_count = 1
    state.population = [ScoredPoint((), score, -score, age) for score, age in parents]
    state.offspring = [(family, ScoredPoint((), score, -score)) for family, score in children]
    return sorted(member.score for member in strategy.get_population())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("elitism=global", [1, 2, 3, 4]),
        ("elitism=parent", [1, 2, 5, 6]),
        ("elitism=global,aging=true,max_age=2", [2, 3, 4, 5]),
        ("elitism=parent,aging=true,max_age=2", [2, 3, 5, 6]),
    ],
)
def test_survivors_follow_elitism_and_aging(settings, expected):
    parents, children = [(1, 3), (3, 2), (5, 1), (8, 1)], [(0, 2), (0, 4), (1, 6), (1, 7)]
    assert select_survivor_scores(settings, parents, children) == expected


def test_unpaired_parent_competes_with_its_single_child():
    driver = Driver(create_strategy("ga:population=3,initial=3"))
    driver.evaluate_designs(3)
    proposals = driver.strategy.generate_offspring(np.random.default_rng(0))
    assert [proposal.slot for proposal in proposals] == [0, 0, 1]
    parents, children = [(1, 1), (2, 1), (9, 1)], [(0, 3), (0, 4), (1, 8)]
    assert select_survivor_scores("elitism=parent", parents, children) == [1, 2, 8]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("population", "generations", "total", "max_age"),
    [(10, 95, 1000, 5), (16, 60, 1010, 6), (20, 47, 990, 7)],
)
def test_ga_sizes_and_ages_match_thesis_table(population, generations, total, max_age):
    variant = f"ga:population={population},aging=true"
    assert collect_log_field(variant, total, "evaluations") == [
        50 + population * generation for generation in range(generations + 1)
    ]
    assert max(collect_log_field(variant, total, "max_age")) == max_age


def test_ga_without_aging_keeps_best():
    best = collect_log_field("ga", 300, "best")
    assert best == sorted(best)
    assert max(collect_log_field("ga", 300, "max_age")) > 7


def test_cascade_matches_thesis_table_then_continues():
    strategy = create_strategy(
        "cascading-ga:aging=true", ChoiceSpace.from_option_counts([9] * 12), 1000
    )
    Driver(strategy).evaluate_designs(1006 + 12)
    sizes = [100] * 3 + [50] * 4 + [25] * 8 + [12] * 16 + [6] * (19 + 2)
    assert [iteration.population for iteration in strategy.iteration_log] == sizes
    assert [iteration.evaluations for iteration in strategy.iteration_log] == np.cumsum(
        sizes
    ).tolist()
    assert max(iteration.max_age for iteration in strategy.iteration_log) == 6


@pytest.mark.parametrize("evaluations", [30, 200, 3000])
def test_scaled_cascade_matches_budget(evaluations):
    cascade = create_strategy("cascading-ga", evaluations=evaluations).cascade
    assert sum(size * count for size, count in cascade) == pytest.approx(evaluations, rel=0.05)


def test_local_search_schedule_matches_thesis():
    assert (
        collect_log_field("local-search", 313, "population") == [10] * (1 + 5) + [5] * 5 + [3] * 8
    )
    evaluation_counts = np.diff(
        [0, *collect_log_field("local-search", 313, "evaluations")]
    ).tolist()
    assert evaluation_counts == [16] + [30] * 5 + [15] * 5 + [9] * 8


def test_local_search_member_has_three_mutants():
    driver = Driver(create_strategy("local-search", ChoiceSpace.from_option_counts([99] * 12), 313))
    parents = sorted(driver.evaluate_designs(16), key=hash_candidate)[:10]
    for index, child in enumerate(driver.evaluate_designs(30)):
        assert len(find_differences(child.choices, parents[index // 3].choices)) == 1


@pytest.mark.parametrize(
    ("evaluations", "global_count", "reevaluated_count"),
    [(1323, 1010, 16), (1300, 1000, 16), (100, 77, 3), (30, 23, 2), (2, 1, 1)],
)
def test_thesis_reevaluates_best_before_mutating(evaluations, global_count, reevaluated_count):
    candidates = Driver(create_strategy("thesis", evaluations=evaluations)).evaluate_designs(
        evaluations
    )
    assert [stage for _, stage in candidates] == [0] * global_count + [1] * (
        evaluations - global_count
    )
    best = [choices for choices, _ in sorted(candidates[:global_count], key=hash_candidate)]
    local = [choices for choices, _ in candidates[global_count:]]
    assert local[:reevaluated_count] == best[:reevaluated_count]
    assert not set(local[reevaluated_count:]) & set(best[:20])


def test_thesis_never_compares_scores_across_stages():
    def run_search(offset):
        def evaluate(candidate):
            return make_outcome(candidate, hash_candidate(candidate) + offset * candidate.stage)

        return Driver(
            create_strategy("thesis", evaluations=200), evaluator=evaluate
        ).evaluate_designs(200)

    assert run_search(-10) == run_search(10)


def test_duplicates_do_not_shorten_global_phase():
    def evaluate(candidate):
        return replace(make_fake_outcome(candidate), duplicate=hash_candidate(candidate) > 0.6)

    candidates = Driver(
        create_strategy("thesis", evaluations=130), evaluator=evaluate
    ).evaluate_designs(250)
    assert sum(hash_candidate(c) <= 0.6 for c in candidates if c.stage == 0) == 100


def test_aging_evolution_removes_oldest_even_if_best():
    scores = iter([0, 3, 1, 2])
    strategy = create_strategy(
        "aging-evolution:population=3,tournament=99", ChoiceSpace.from_option_counts([99] * 5)
    )
    driver = Driver(strategy, evaluator=lambda c: make_outcome(c, next(scores, 9)), max_pending=1)
    oldest, _, second_best, child = driver.evaluate_designs(4)
    assert len(find_differences(child.choices, oldest.choices)) == 1
    assert [(member.score, member.age) for member in strategy.get_population()] == [
        (2, 0),
        (1, 1),
        (3, 2),
    ]
    assert len(find_differences(driver.evaluate_designs(1)[0].choices, second_best.choices)) == 1
